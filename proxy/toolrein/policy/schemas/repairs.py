"""Repairs a model's arguments: first their JSON text, then values that the schema rejects.

A repair is made only if it is unambiguous, loses nothing, and adds nothing that the model did not write.
"""

import json
import re
from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any

from toolrein.core.json_text import with_escapes
from toolrein.core.text import clip
from toolrein.policy.arguments import Malformed, parse_value, split_values
from toolrein.policy.schemas.shapes import Shape, ShapeCache, type_of

_FENCE = re.compile(r"```(?:json[c5]?)?(.*)```", re.DOTALL | re.IGNORECASE)
# Strings are matched so as to be skipped. The comma must follow a value: `[,]` is not repaired.
_STRING_OR_TRAILING_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?|[\[{]\s*+,)|,(?=\s*+[\]}])', re.DOTALL)

_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")
_SEPARATORS = re.compile(r"(?<=[^\W_])[-_ ](?=[^\W_])")  # not a leading one: `_id` is not `id`


def read_arguments(text: str) -> tuple[dict[str, Any], list[str]]:
    """The parsed arguments, and a description of each repair that their text needed."""
    value, repairs = _read(text)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value, inner = _read(value)
        repairs = [*repairs, "decoded JSON that was encoded twice", *inner]
    if not isinstance(value, dict):
        raise Malformed("are not a JSON object")
    return value, repairs


def _read(text: str) -> tuple[Any, list[str]]:
    try:
        return parse_value(text), []
    except Malformed:
        repairs = []
        for description, repair in _TEXT_REPAIRS.items():
            if (repaired := repair(text)) != text:
                text = repaired
                repairs.append(description)
        if not repairs:
            raise
    return parse_value(text), repairs


def _without_fence(text: str) -> str:
    return fenced[1] if (fenced := _FENCE.fullmatch(text.strip())) else text


def _without_trailing_commas(text: str) -> str:
    return _STRING_OR_TRAILING_COMMA.sub(r"\1", text)


def _without_empty_opening(text: str) -> str:
    """Some servers open a streamed call with `{}`, and then send its arguments."""
    first, *rest = split_values(text)
    return "".join(rest) if rest and parse_value(first) == {} and rest[0].startswith("{") else text


def _without_repeats(text: str) -> str:
    """Some servers end a streamed call by sending all of its arguments again."""
    values = split_values(text)
    # Compared as JSON, since Python takes `true` for 1.
    is_repeated = len(values) > 1 and len({json.dumps(parse_value(v), sort_keys=True) for v in values}) == 1
    return values[0] if is_repeated else text


_TEXT_REPAIRS = {
    "removed a code fence": _without_fence,
    "removed a trailing comma": _without_trailing_commas,
    "escaped a tab or line break in a string": with_escapes,
    "removed an empty object before the arguments": _without_empty_opening,
    "removed a second copy of the arguments": _without_repeats,
}


class Repairer:
    """Copies only what it changes. `keys_only` is for valid arguments, where a key may yet be misspelt."""

    def __init__(self, *, keys_only: bool) -> None:
        self.repairs: list[str] = []
        self._keys_only = keys_only
        self._shapes = ShapeCache()
        self._spellings: dict[Shape, dict[str, list[str]]] = {}  # each shape's fields, by folded spelling

    def repair(self, shape: Shape, value: Any, path: str) -> Any:
        if isinstance(value, str) and not self._keys_only and "string" not in shape.types:
            parsed = _unquoted(value)
            if parsed is not None and type_of(parsed) in shape.types:
                value = parsed
                self.repairs.append(f"converted {_quoted_path(path)} from a string to {type_of(parsed)}")
        if isinstance(value, dict):
            return self._object(self._shapes.narrowed(shape, value), value, path)
        if isinstance(value, list):
            return self._array(self._shapes.narrowed(shape, value), value, path)
        return value

    def _may_change(self, value: Any) -> bool:
        return not self._keys_only or isinstance(value, dict | list)

    def _array(self, shape: Shape, value: list[Any], path: str) -> list[Any]:
        before, where = len(self.repairs), f"{path}[]"
        repaired = [
            self.repair(self._shapes.item(shape, index), item, where) if self._may_change(item) else item
            for index, item in enumerate(value)
        ]
        return repaired if len(self.repairs) > before else value

    def _object(self, shape: Shape, value: dict[str, Any], path: str) -> dict[str, Any]:
        before, names, repaired = len(self.repairs), self._declared_names(shape, value), {}
        for sent, child in value.items():
            key = names.get(sent, sent)
            if key == sent and not self._may_change(child):
                repaired[key] = child
                continue
            field, declared = self._shapes.field(shape, key), key in shape.fields
            where = f"{path}.{key if declared else '*'}"
            if key != sent:
                self._keys_only = False  # under its new name, the value has yet to be checked
                self.repairs.append(f"renamed a key to {_quoted_path(where)}")
            if child is None and declared and key not in shape.required and "null" not in field.types:
                self.repairs.append(f"dropped a null {_quoted_path(where)}")
            else:
                repaired[key] = self.repair(field, child, where)
        return repaired if len(self.repairs) > before else value

    def _declared_names(self, shape: Shape, value: dict[str, Any]) -> dict[str, str]:
        """Maps each undeclared key, such as `userId`, to the one declared field that it stands for."""
        undeclared = [key for key in value if key not in shape.fields and key not in shape.required]
        if not undeclared or shape.takes_extra_keys:
            return {}
        if (declared := self._spellings.get(shape)) is None:
            declared = self._spellings[shape] = defaultdict(list)
            for name in shape.fields:
                declared[_fold_spelling(name)].append(name)
        sent = Counter(map(_fold_spelling, value))
        return {
            key: declared[p][0]
            for key in undeclared
            if len(declared[p := _fold_spelling(key)]) == sent[p] == 1
        }


def _quoted_path(path: str) -> str:
    return f"`{clip(path.removeprefix('.'), 120)}`"


def _fold_spelling(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


def _unquoted(text: str) -> Any:
    """The boolean, number, array or object that is written inside a string, or None."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NUMBER.fullmatch(text):
        exact = Decimal(text)
        if exact == exact.to_integral_value():
            return int(exact)
        return float(text) if Decimal(repr(float(text))) == exact else None
    if text.lstrip().startswith(("[", "{")):
        try:
            return parse_value(text)
        except Malformed:
            return None
    return None
