"""Detects a tunnel's protocol from its first bytes."""

import re
from typing import Literal

_METHODS = (b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS ")
_TLS_HANDSHAKE = b"\x16"
_MOST_BYTES = 2**16


def protocol_of(data: bytes) -> Literal["tls", "http", "other"] | None:
    """The protocol, or None until there are enough bytes, so that how they were split never matters."""
    if data.startswith(_TLS_HANDSHAKE):
        return "tls"
    line, ended, _ = data.lstrip(b"\r\n").upper().partition(b"\n")
    if ended:
        return "http" if re.search(rb"\sHTTP/1\.\d\s*$", line) else "other"
    if any(method.startswith(line[: len(method)]) for method in _METHODS):
        return None if len(data) < _MOST_BYTES else "http"
    return "other"
