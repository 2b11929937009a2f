"""Small helpers for text."""

import hashlib
import random
import time

_ASCII_SPACES = bytes(code for code in range(128) if chr(code).isspace())


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def digest(*parts: str | bytes, key: bytes = b"") -> str:
    """32 hex digits that stand for `parts`."""
    hashed = hashlib.blake2b(digest_size=16, key=key)
    for part in parts:
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()


def random_id(size: int) -> str:
    """`size` random bytes in hex, for an id that is no secret. `secrets` would cost a system call."""
    return random.getrandbits(8 * size).to_bytes(size).hex()


def ordered_id(unique: bytes) -> str:
    """The time in 8 hex digits, then `unique` in hex. An index keeps new ones together, so few pages are written."""
    return f"{int(time.time()) % 2**32:08x}{unique.hex()}"


def without_spaces(text: str) -> str | bytes:
    """For `digest`. Clients join and trim a reply's text in their own ways, so spaces cannot be relied on."""
    return text.encode().translate(None, _ASCII_SPACES) if text.isascii() else "".join(text.split())


def visible(text: str) -> str:
    """Spell out controls, direction marks and lone surrogates as escapes, so that no terminal obeys them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def printable(text: str, limit: int) -> str:
    """`visible`, and cut short."""
    if len(text) <= limit and text.isprintable():
        return text
    return clip(visible(text[: limit + 1]), limit)
