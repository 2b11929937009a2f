"""The guards on host names: `hosts` for a URL, and `domains` for every mail address in a recipient line.

Names are never looked up. We cannot know the tool's parser, so we accept only the forms that all parsers
read alike. Hosts in rules and in calls are normalised by the same functions, so that they can be compared.
"""

import re
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from typing import Any

import idna

from toolrein.rules.guards.check import Check, list_of

_URL = re.compile(r"(?:(?P<scheme>[A-Za-z][A-Za-z0-9+.-]*)://)?(?P<authority>[^/?#]*)(?P<rest>.*)", re.DOTALL)
_CONTROL = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
_PORTS = {"http": 80, "https": 443}
_LOCAL_ENDINGS = (
    *(".localhost", ".localdomain", ".local", ".internal", ".intranet", ".private"),
    *(".lan", ".home", ".corp", ".svc", ".arpa"),
    *(
        ".localdomain4",
        ".localdomain6",
        ".localnet",
        ".intra",
        ".priv",
        ".domain",
        ".router",
        ".onion",
        ".alt",
    ),
    *(".consul", ".nomad", ".docker", ".cluster", ".default", ".kube-system", ".mshome.net", ".novalocal"),
    *(".openstacklocal", ".metadata.goog"),
    # Public names that lead to loopback, or to whatever address is spelt in them.
    *(
        ".localtest.me",
        ".lvh.me",
        ".vcap.me",
        ".localhost.direct",
        ".nip.io",
        ".sslip.io",
        ".xip.io",
        ".traefik.me",
    ),
)
# Cloud platforms serve their own machines here, though Python may call the addresses global.
_PLATFORM_NETWORKS = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_LONGEST_NAME = 253
_NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[^:\[\]]+)(?::([0-9]{1,5}))?")

_LONGEST_LINE = 4000  # the parser's time grows with the square of this
# Line breaks start a new header, and an encoded word may decode to another address.
_HIDES_AN_ADDRESS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]|=\?")
_AFTER_AN_AT = re.compile(r"""@([^\s<>(),;"']+)""")


def hosts_problem(url: str, allowed: tuple[str, ...]) -> str | None:
    places = " or ".join("a public host" if pattern == "public" else pattern for pattern in allowed)
    expected = f"must be an http or https URL on {places}"
    parts = _URL.fullmatch(url)
    if not parts or _CONTROL.search(url):
        return f"{expected}, without control characters"
    scheme, rest = (parts["scheme"] or "").lower(), parts["rest"]
    # Without a scheme, a tool may take a later // for the start of the host.
    if scheme not in _PORTS and (scheme or "//" in rest):
        return f"{expected}, starting with https://"
    # Lax parsers end the host only at a slash. `?email=a@b` passes, as common ones agree that it is a query.
    before_path = rest.partition("/")[0]
    if "@" in parts["authority"] + (
        before_path.partition("=")[0] if rest.startswith("?") and scheme else before_path
    ):
        return f"{expected}, with no @ before its path"
    found = host_and_port(parts["authority"])
    if not found or re.search(r"\s\S*//", rest):
        return f"{expected}, with one plainly spelt host"
    host, port = found[0], found[1] or _PORTS[scheme or "https"]
    return None if any(_admits(pattern, host, port) for pattern in allowed) else expected


def _host_of(url: str, _: object) -> list[str]:
    """Only of a URL that would pass if its host were allowed."""
    found = host_and_port(parts["authority"]) if (parts := _URL.fullmatch(url)) else None
    host = found and found[0] + (f":{found[1]}" if found[1] else "")
    return [f"being a URL on {host}"] if host and hosts_problem(url, (host,)) is None else []


def name_matches(pattern: str, name: str) -> bool:
    return name.endswith(pattern[1:]) if pattern.startswith("*.") else name == pattern


def _admits(pattern: str, host: str, port: int) -> bool:
    if pattern == "public":
        return _is_public(host)
    return name_matches(pattern, host) or name_matches(pattern, f"{host}:{port}")


def _is_public(host: str) -> bool:
    if domain_name(host):
        return "." in host and not f".{host}".endswith(_LOCAL_ENDINGS)
    if host.startswith("["):
        # The other ranges are local, or carry an IPv4 address within.
        six = IPv6Address(host[1:-1])
        return six in _GLOBAL_UNICAST and six.is_global and not (six.sixtofour or six.teredo)
    four = IPv4Address(host)
    return four.is_global and not four.is_multicast and not any(four in each for each in _PLATFORM_NETWORKS)


def domain_name(text: str) -> str | None:
    """A DNS name in lower-case ASCII. None if it is invalid, or if programs would read it differently."""
    if len(text) > _LONGEST_NAME:
        return None
    if not text.isascii():
        try:
            # The two IDNA standards send some names, such as faß.de, to different hosts.
            if (encoded := idna.encode(text, uts46=True)) != text.encode("idna").lower():
                return None
        except UnicodeError:
            return None
        text = encoded.decode()
    name = text.lower().removesuffix(".")
    # Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all as the same one.
    return name if _NAME.fullmatch(name) and not _ENDS_IN_NUMBER.fullmatch(name) else None


def host_and_port(text: str) -> tuple[str, int | None] | None:
    """A name or an IP address in its one usual spelling, and the port if there is one."""
    parts = _HOST_AND_PORT.fullmatch(text)
    if not parts or (parts[2] and not 0 < int(parts[2]) < 2**16):
        return None
    host, port = parts[1], int(parts[2]) if parts[2] else None
    try:
        if host.startswith("["):
            return f"[{IPv6Address(host[1:-1])}]", port
        return str(IPv4Address(host)), port
    except ValueError:
        return (name, port) if (name := domain_name(host)) else None


def host_pattern(text: str) -> str:
    bare = text.removeprefix("*.")
    found = host_and_port(bare)
    if not found or (bare != text and not domain_name(found[0])):
        raise ValueError("expected a host without a scheme or path, as in example.com, or *.example.com")
    return text.removesuffix(bare) + found[0] + (f":{found[1]}" if found[1] else "")


def domains_problem(line: str, allowed: tuple[str, ...]) -> str | None:
    expected = f"must hold only mail addresses at {' or '.join(allowed)}"
    if len(line) > _LONGEST_LINE:
        return f"{expected}, in at most {_LONGEST_LINE} characters"
    if _HIDES_AN_ADDRESS.search(line):
        return f"{expected}, on one line and not encoded"
    addresses = _addresses(line)
    # A relay may read user%host and host!user as a route to that host.
    if addresses is None or any(not re.fullmatch(r"[^@%!,<>]+", each.username) for each in addresses):
        return f"{expected}, written as name@domain with commas between them"
    # A tool that merely splits at commas would also send to an address within a name or a comment.
    for domain in [each.domain for each in addresses] + _AFTER_AN_AT.findall(line):
        name = domain_name(domain)
        if not name or not any(name_matches(pattern, name) for pattern in allowed):
            return expected
    return None


def _addresses(line: str) -> tuple[Any, ...] | None:
    from email import errors, policy  # slow to import

    if not line.strip():
        return ()  # as in an unused `cc`
    try:
        # People also put semicolons between addresses; after a colon, one ends a group.
        header = policy.default.header_factory("to", line if ":" in line else line.replace(";", ","))
    except Exception:  # on broken input the parser raises errors of many kinds
        return None
    harmless = (errors.ObsoleteHeaderDefect, errors.NonASCIILocalPartDefect)
    if not all(isinstance(defect, harmless) for defect in header.defects):
        return None
    return getattr(header, "addresses", None) or None


def domain_pattern(text: str) -> str:
    bare = text.removeprefix("*.")
    if not (name := domain_name(bare)):
        raise ValueError("expected what follows the @, as in example.com or *.example.com")
    return text.removesuffix(bare) + name


CHECKS = [
    Check(
        "hosts",
        list_of(host_pattern),
        "Hosts that a URL may name, or `public`.",
        hosts_problem,
        "is not an allowed web address",
        effort=64,
        is_allow_list=True,
        scopes=_host_of,
    ),
    Check(
        "domains",
        list_of(domain_pattern),
        "Domains that mail addresses may have.",
        domains_problem,
        "is not an allowed mail address",
        effort=512,
        is_allow_list=True,
    ),
]
