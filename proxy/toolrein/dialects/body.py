"""A request body whose untouched members go on byte for byte."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.errors import BadRequest
from toolrein.dialects.sse import BOM

T = TypeVar("T")

_KINDS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "an array",
    dict: "an object",
}


def expect(value: object, kind: type[T], where: str) -> T:
    if type(value) is not kind:
        raise BadRequest(f"`{where}` must be {_KINDS[kind]}.")
    return value


def optional(value: object, kind: type[T], where: str) -> T | None:
    return None if value is None else expect(value, kind, where)


def unusable(what: str, error: jsonio.BadJson) -> BadRequest:
    return BadRequest(f"{what} is not usable JSON: {error}.")


@contextmanager
def reading(what: str) -> Iterator[None]:
    try:
        yield
    except jsonio.BadJson as error:
        raise unusable(what, error) from None


def parse(raw: bytes | Raw, depth: int) -> Any:
    value = jsonio.loads(raw)
    if len(raw) > jsonio.MAX_DEPTH:
        jsonio.check_depth(value, depth)
    return value


class Body:
    def __init__(self, data: bytes, unparsed: tuple[str, ...]) -> None:
        """`unparsed` names the members to leave unparsed, because the dialect reads them through a cache."""
        data = data.removeprefix(BOM)
        try:
            self._members = jsonio.members(data)
            self._values = {key: parse(raw, 1) for key, raw in self._members.items() if key not in unparsed}
        except jsonio.BadJson as error:
            raise unusable("The request body", error) from None
        self._as_sent = data
        self._edits: dict[str, Raw | list[Raw] | None] = {}
        self._encoded: bytes | None = None

    def get(self, key: str) -> Any:
        """The value that the client sent. Like every getter here, it ignores our edits."""
        return self._values.get(key)

    def raw(self, key: str) -> bytes:
        return bytes(self._members.get(key, b"null"))

    def elements(self, key: str) -> list[Raw]:
        """The JSON of each element of an array. Empty if the member is not an array."""
        raw = self._members.get(key)
        return jsonio.elements(raw) if raw and memoryview(raw)[0] == ord("[") else []

    def optional(self, key: str, kind: type[T]) -> T | None:
        return optional(self._values.get(key), kind, key)

    def count(self, key: str, most: int = 10**9) -> int | None:
        if (value := self._values.get(key)) is None:
            return None
        if type(value) is float and value.is_integer():
            value = int(value)
        number = optional(value, int, key)
        if number is not None and number > most:
            raise BadRequest(f"`{key}` must be at most {most}.")
        return number if number and number > 0 else None  # local servers take -1 for "no limit"

    def set(self, key: str, value: Any) -> None:
        self._edits[key] = Raw(jsonio.dumps(value))
        self._encoded = None

    def set_elements(self, key: str, elements: list[Raw]) -> None:
        self._edits[key] = elements
        self._encoded = None

    def remove(self, *keys: str) -> None:
        self._edits.update((key, None) for key in keys if key in self._members or key in self._edits)
        self._encoded = None

    def reset(self, *keys: str) -> None:
        """Undo our edits of these members."""
        for key in keys if self._edits else ():
            self._edits.pop(key, None)
        self._encoded = None

    def size(self) -> int:
        """The length of `encode()`. Before any edit, that of the body as sent, which may repeat a member."""
        return len(self.encode() if self._edits else self._encoded or self._as_sent)

    def encode(self) -> bytes:
        if self._encoded is None and not self._edits and jsonio.has_no_repeats(self._as_sent, self._members):
            self._encoded = self._as_sent
        if self._encoded is None:
            self._encoded = jsonio.dumps(
                {key: raw for key, raw in (self._members | self._edits).items() if raw is not None}
            )
        return self._encoded
