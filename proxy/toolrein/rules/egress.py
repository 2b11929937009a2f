"""The entries of `egress`: a host, `*.domain` or `*`, each with or without a port."""

import ipaddress
import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator

from toolrein.rules.values import Name, OneOrMany

_ENTRY = re.compile(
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


class _AllowedHost(NamedTuple):
    host: str
    port: int | None

    def allows(self, host: str, port: int) -> bool:
        named = host.endswith(self.host[1:]) if self.host.startswith("*") else host == self.host
        return named and self.port in (None, port)


def _parse(text: str) -> _AllowedHost:
    found = _ENTRY.fullmatch(text)
    if not found or not 0 < int(found["port"] or 1) < 2**16:
        raise ValueError("expected a host, such as github.com, *.github.com or db.internal:5432, not a URL")
    return _AllowedHost(canonical_host(found["name"] or found["v6"]), int(found["port"] or 0) or None)


def _checked(text: str) -> str:
    _parse(text)
    return text


def is_listed(entries: tuple[str, ...], host: str, port: int) -> bool:
    return any(_parse(entry).allows(canonical_host(host), port) for entry in entries)


Egress = Annotated[tuple[Annotated[Name, AfterValidator(_checked)], ...], OneOrMany]
