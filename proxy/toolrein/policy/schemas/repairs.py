"""Repairs to values, made only where the schema leaves one reading and nothing is lost."""

import re
from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any

from toolrein.core.text import clip
from toolrein.policy.arguments import Malformed, parse_value
from toolrein.policy.schemas.shapes import Shape, type_of

_NUMBER = re.compile(r"(?!-0$)-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,99})?")
_SEPARATORS = re.compile(r"(?<=[^\W_])[-_ ](?=[^\W_])")  # not a leading one: `_id` is not `id`


class Mender:
    """Gives back the very object that it was given wherever nothing changed."""

    def __init__(self, *, keys_only: bool) -> None:
        self.repairs: list[str] = []
        self._keys_only = keys_only

    def repair(self, shape: Shape, value: Any, path: str) -> Any:
        if isinstance(value, str) and not self._keys_only and "string" not in shape.types:
            meant = _unquoted(value)
            if meant is not None and type_of(meant) in shape.types:
                value = meant
                self.repairs.append(f"converted {_named(path)} from a string to {type_of(meant)}")
        if isinstance(value, dict):
            return self._object(shape.given(value), value, path)
        if isinstance(value, list):
            return self._array(shape.given(value), value, path)
        return value

    def _may_change(self, value: Any) -> bool:
        return not self._keys_only or isinstance(value, dict | list)

    def _array(self, shape: Shape, value: list[Any], path: str) -> list[Any]:
        before, rest = len(self.repairs), shape.item(shape.positions)
        mended = [
            self.repair(shape.item(index) if index < shape.positions else rest, item, f"{path}[]")
            if self._may_change(item)
            else item
            for index, item in enumerate(value)
        ]
        return mended if len(self.repairs) > before else value

    def _object(self, shape: Shape, value: dict[str, Any], path: str) -> dict[str, Any]:
        before, names, mended = len(self.repairs), _declared_names(shape, value), {}
        for sent, child in value.items():
            key = names.get(sent, sent)
            if key == sent and not self._may_change(child):
                mended[key] = child
                continue
            field, declared = shape.field(key), key in shape.fields
            where = f"{path}.{key if declared else '*'}"
            if key != sent:
                self._keys_only = False  # under its new name, the value has yet to be checked
                self.repairs.append(f"renamed a key to {_named(where)}")
            if child is None and declared and key not in shape.required and "null" not in field.types:
                self.repairs.append(f"dropped a null {_named(where)}")
            else:
                mended[key] = self.repair(field, child, where)
        return mended if len(self.repairs) > before else value


def _named(path: str) -> str:
    return f"`{clip(path.removeprefix('.'), 120)}`"


def _plain(key: str) -> str:
    return _SEPARATORS.sub("", key).lower()


def _declared_names(shape: Shape, value: dict[str, Any]) -> dict[str, str]:
    """The declared name for each key that is another spelling of it."""
    strays = value.keys() - shape.fields - shape.required
    if not strays or shape.takes_extra_keys:
        return {}
    declared = defaultdict(list)
    for name in shape.fields:
        declared[_plain(name)].append(name)
    sent = Counter(map(_plain, value))
    return {key: declared[p][0] for key in strays if len(declared[p := _plain(key)]) == sent[p] == 1}


def _unquoted(text: str) -> Any:
    """The value that a string spells, or None."""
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
