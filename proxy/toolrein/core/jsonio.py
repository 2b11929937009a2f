"""JSON that survives the trip: big integers, lone surrogates, and untouched parts byte for byte.

msgspec does the work. The standard library takes over for the little that it turns down.
"""

import gc
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

MAX_DEPTH = 200

_decode = msgspec.json.Decoder().decode
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode
_decode_elements = msgspec.json.Decoder(list[Raw]).decode
_encode = msgspec.json.Encoder().encode
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_BEFORE_KEY = re.compile(rb"\s*[{,]\s*")
_BEFORE_VALUE = re.compile(rb"\s*:\s*")
_GAP = re.compile(r"[\s,:]*")


class BadJson(ValueError):
    """The message says what is wrong and where, and quotes nothing."""


class TooDeep(BadJson):
    def __init__(self) -> None:
        super().__init__(f"it is nested more than {MAX_DEPTH} levels deep")


def loads(data: bytes | Raw | str) -> Any:
    if isinstance(data, str):
        data = data.encode("utf-8", "backslashreplace")  # a lone surrogate becomes its JSON escape
    try:
        return _decode(data)
    except RecursionError:
        raise TooDeep from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if isinstance(error, msgspec.ValidationError) or _SURROGATE_ESCAPE.search(bytes(data)):
            return _loads_slowly(bytes(data))
        raise BadJson(_describe(error)) from None


def reader_of(kind: Any) -> Callable[[str], Any]:
    """Reads JSON as a msgspec type, or gives None for what is not one."""
    decode = msgspec.json.Decoder(kind).decode

    def read(text: str) -> Any:
        try:
            return decode(text)
        except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
            pass
        try:
            return msgspec.convert(loads(text), kind)  # a lone surrogate needs the slower reader
        except (msgspec.DecodeError, ValueError, TypeError):
            return None

    return read


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _dumps_slowly(value)


def dump_text(value: Any) -> str:
    return dumps(value).decode()


def members(data: bytes | Raw) -> dict[str, Raw]:
    """An object's values, left as they were written."""
    try:
        return _decode_members(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        parts = _split_slowly(bytes(data), dict)
        return {loads(key): value for key, value in zip(parts, parts, strict=False)}


def elements(data: bytes | Raw) -> list[Raw]:
    """An array's values, left as they were written."""
    try:
        return _decode_elements(data)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return list(_split_slowly(bytes(data), list))


def has_no_repeats(data: bytes, found: dict[str, Raw]) -> bool:
    """Whether `data` is just the members `found`, so that every parser reads it as we did."""
    position = 0
    for key, raw in found.items():
        for gap, part in ((_BEFORE_KEY, dumps(key)), (_BEFORE_VALUE, memoryview(raw))):
            if not (skipped := gap.match(data, position)) or not data.startswith(part, skipped.end()):
                return False
            position = skipped.end() + len(part)
    return not found or data[position:].strip() == b"}"


def check_depth(value: Any, above: int = 0) -> None:
    """Of parsed JSON."""
    level = [value]
    for _ in range(MAX_DEPTH - above):
        # What the lists and dicts of a level hold, found ten times as fast as by a loop.
        if not (level := gc.get_referents(*level)):
            return
    if any(type(each) in (dict, list) for each in level):
        raise TooDeep


def _describe(error: Exception) -> str:
    return "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else str(error)


def _refuse_constant(name: str) -> None:
    raise BadJson(f"{name} is not JSON")


def _loads_slowly(data: bytes) -> Any:
    try:
        return json.loads(data.decode(), parse_constant=_refuse_constant)
    except RecursionError:
        raise TooDeep from None
    except ValueError as error:
        raise BadJson(_describe(error)) from None


def _split_slowly(data: bytes, container: type) -> Iterator[Raw]:
    if type(loads(data)) is not container:
        raise BadJson(f"expected {'an object' if container is dict else 'an array'}")
    text = data.decode().strip()
    scan = json.JSONDecoder().raw_decode
    position = 1
    while (gap := _GAP.match(text, position)) and gap.end() < len(text) - 1:
        _, position = scan(text, gap.end())
        yield Raw(text[gap.end() : position].encode())


def _dumps_slowly(value: Any) -> bytes:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False).encode("utf-8", "backslashreplace")
    if isinstance(value, msgspec.Struct):
        return _dumps_slowly(msgspec.to_builtins(value))
    if isinstance(value, dict):
        return b"{%b}" % b",".join(_dumps_slowly(str(k)) + b":" + _dumps_slowly(v) for k, v in value.items())
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(map(_dumps_slowly, value))
    return _encode(value)
