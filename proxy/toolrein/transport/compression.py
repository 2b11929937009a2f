"""Compressed request bodies, opened no further than the size limit."""

import asyncio
import gzip
import io
import sys
import zlib
from collections.abc import Callable

from toolrein.core.errors import BadRequest, TooLarge

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_BODY_BYTES = 64 * 2**20
TOO_LARGE = f"The request body is over {MAX_BODY_BYTES >> 20} MiB."

_OPENERS: dict[str, Callable[[io.BytesIO], io.BufferedIOBase]] = {
    "gzip": gzip.open,
    "x-gzip": gzip.open,
    "zstd": zstd.ZstdFile,
}


async def decompress(data: bytes, content_encoding: str) -> bytes:
    encoding = content_encoding.strip().lower()
    if encoding in ("", "identity"):
        return data
    if encoding not in _OPENERS:
        raise BadRequest("The request's Content-Encoding is not supported. Use gzip, zstd or none.")
    return await asyncio.to_thread(_read, data, encoding)


def _read(data: bytes, encoding: str) -> bytes:
    try:
        with _OPENERS[encoding](io.BytesIO(data)) as file:
            plain = file.read(MAX_BODY_BYTES + 1)
    except (OSError, EOFError, zlib.error, zstd.ZstdError):
        raise BadRequest(f"The request body is not valid {encoding}.") from None
    if len(plain) > MAX_BODY_BYTES:
        raise TooLarge(TOO_LARGE.replace(".", " once decompressed."))
    return plain
