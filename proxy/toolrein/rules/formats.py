"""Text with a fixed form: URLs, hosts, digests, time zones and RE2 patterns. No error repeats its input."""

import hashlib
import ipaddress
import os
import re
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

import re2
from pydantic import AfterValidator, BeforeValidator

from toolrein.core.errors import SetupError
from toolrein.rules.diagnostics import may_be_secret
from toolrein.rules.values import Name, NotOneOf, OneOrMany

_EGRESS_ENTRY = re.compile(
    r"(?:(?P<name>\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*\.?)|\[(?P<v6>[0-9a-fA-F:.]+)\])(?::(?P<port>[0-9]{1,5}))?"
)


def canonical_host(host: str) -> str:
    """One spelling for each host: lower case, ASCII, no last dot."""
    host = host.strip("[]").removesuffix(".").lower()
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host if host.isascii() else host.encode("idna").decode()
    return str(getattr(address, "ipv4_mapped", None) or address)


def _parse_egress(text: str) -> tuple[str, int | None]:
    found = _EGRESS_ENTRY.fullmatch(text)
    if not found or not 0 < int(found["port"] or 1) < 2**16:
        raise ValueError("expected a host, such as github.com, *.github.com or db.internal:5432, not a URL")
    return canonical_host(found["name"] or found["v6"]), int(found["port"] or 0) or None


def _egress_entry(text: str) -> str:
    _parse_egress(text)
    return text


def is_listed(entries: tuple[str, ...], host: str, port: int) -> bool:
    """Whether `egress` allows this. Each entry is a host, `*.domain` or `*`, with or without a port."""
    for pattern, only_port in map(_parse_egress, entries):
        name = canonical_host(host)
        is_named = name.endswith(pattern[1:]) if pattern.startswith("*") else name == pattern
        if is_named and only_port in (None, port):
            return True
    return False


@lru_cache(maxsize=1024)
def compiled_pattern(text: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    return re2.compile(text, options)


def valid_pattern(text: str) -> str:
    try:
        compiled_pattern(text)
    except re2.error as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        cause = detail.partition(":")[0]
        raise ValueError(f"not an RE2 pattern: {cause} (RE2 has no look-around or back-references)") from None
    return text


def key_digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


def upstream_url(text: str) -> str:
    """Check the URL of a provider and drop its last slash. Raises ValueError if it cannot be used."""
    expected = "expected an http:// or https:// URL, such as https://api.openai.com/v1"
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        raise ValueError(expected) from None
    if "@" in url.netloc:
        raise ValueError("a URL may not hold credentials; name the key's variable in api_key_env")
    if not usable or " " in text or not text.isprintable():
        raise ValueError(expected)
    if "?" in text or "#" in text:
        raise ValueError("routes are added to this URL, so it cannot have a ?query or a #fragment")
    return url.geturl().rstrip("/")


KEY_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
_FRAMING_HEADERS = (
    "host",
    "connection",
    "content-length",
    "content-encoding",
    "transfer-encoding",
    "accept-encoding",
)


def _headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII) or not value.isprintable():
            raise ValueError("expected header names, such as x-title, each with one line of text")
        if name.lower() in KEY_HEADERS:
            raise ValueError(
                f"{name} carries a key, which rules may not hold; name its variable in api_key_env"
            )
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"toolrein sets {name} itself")
    return {name.lower(): value for name, value in headers.items()}


def _region(text: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", text.lower()):
        raise ValueError("expected a region, such as us-east-1, us-central1 or global")
    return text.lower()


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text) or may_be_secret(text):
        raise ValueError("expected the name of an environment variable, such as OPENAI_API_KEY, not a key")
    return text


def bearer_token(variable: str, place: str | None) -> str:
    """The token in a variable that the rules name at `place`. Raises SetupError if no header could carry it."""
    token = os.environ.get(variable, "").strip()
    if token and token.isascii() and token.isprintable():
        return token
    problem = "holds more than one line of ASCII" if token else "is not set"
    raise SetupError(f"{place}: the variable {variable} {problem}.")


def _digest(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError("expected a key's SHA-256 as 64 hex digits, not the key; see `toolrein key`")
    if text.lower() == key_digest(""):
        raise ValueError("is the SHA-256 of an empty key; make one with `toolrein key new`")
    return text.lower()


def _timezone(text: str) -> str:
    zones = {zone.casefold(): zone for zone in available_timezones()}
    if zone := zones.get(text.casefold()):
        return zone
    raise NotOneOf(text, sorted(zones.values()), "expected a time zone, such as UTC or Asia/Shanghai")


def _pattern(text: str) -> str:
    if compiled_pattern(valid_pattern(text)).search(""):
        raise ValueError("the pattern matches empty text; make it need at least one character")
    return text


def _one_or_many_patterns(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _route(text: str) -> str:
    if not text.startswith("/"):
        raise ValueError("expected a path that starts with /, such as /v1/audio/*")
    return text


Url = Annotated[Name, AfterValidator(upstream_url)]
Headers = Annotated[dict[Name, Name], AfterValidator(_headers)]
Region = Annotated[Name, AfterValidator(_region)]
Variable = Annotated[Name, AfterValidator(_variable)]
Digests = Annotated[tuple[Annotated[Name, AfterValidator(_digest)], ...], OneOrMany]
Timezone = Annotated[Name, AfterValidator(_timezone)]
Pattern = Annotated[str, AfterValidator(_pattern)]
Patterns = Annotated[tuple[Pattern, ...], BeforeValidator(_one_or_many_patterns)]
Routes = Annotated[tuple[Annotated[Name, AfterValidator(_route)], ...], OneOrMany]
Egress = Annotated[tuple[Annotated[Name, AfterValidator(_egress_entry)], ...], OneOrMany]
