"""The types and fields that a schema allows at one place in the arguments, with `$ref` and unions resolved.

Repairs and error messages need this, and the validator does not expose it. A shape may allow more than the
schema does, never less, so whatever it rules out is certainly invalid.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from toolrein.core.cache import lazy
from toolrein.policy.schemas.normalize import NOTHING, NormalizedSchema
from toolrein.policy.schemas.references import Node

Option = tuple[Node, ...]  # a value must satisfy every node of at least one option

_MAX_OPTIONS = 64
_ANYTHING: list[Option] = [()]
_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
}
_ALL_TYPES = frozenset(_TYPE_NAMES.values())
_CONDITIONAL = frozenset({"if", "dependentSchemas", "patternProperties", "propertyNames"})


def type_of(value: Any) -> str:
    return "integer" if type(value) is float and value.is_integer() else _TYPE_NAMES[type(value)]


class ShapeBuilder:
    def __init__(self, schema: NormalizedSchema) -> None:
        self._schema = schema
        self._options: dict[int, list[Option]] = {}
        self.root = Shape(self, self.options(schema.root))

    def options(self, node: Node) -> list[Option]:
        if not node:
            return _ANYTHING
        if id(node) not in self._options:
            own: list[Option] = [] if node is NOTHING else [(node,)]
            factors = [own, *map(self.options, node.get("allOf", ()))]
            if "$ref" in node:
                factors.append(self.options(self._schema.targets[node["$ref"]]))
            factors += [_union(map(self.options, node[k])) for k in ("anyOf", "oneOf") if k in node]
            self._options[id(node)] = _intersection(factors)
        return self._options[id(node)]


@dataclass(eq=False)
class Shape:
    builder: ShapeBuilder
    options: list[Option]

    @lazy
    def types(self) -> frozenset[str]:
        return frozenset[str]().union(*map(_types, self.options))

    @lazy
    def fields(self) -> frozenset[str]:
        return frozenset(name for node in self._nodes for name in node.get("properties", ()))

    @lazy
    def required(self) -> frozenset[str]:
        return frozenset(name for node in self._nodes for name in node.get("required", ()))

    @lazy
    def lists_fields(self) -> bool:
        """Whether `fields` is all that the schema declares here."""
        return (
            bool(self.options)
            and all(any(node.get("properties") for node in option) for option in self.options)
            and all(_CONDITIONAL.isdisjoint(node) for node in self._nodes)
        )

    @lazy
    def takes_extra_keys(self) -> bool:
        return not self.lists_fields or any(
            node.get("additionalProperties", NOTHING) is not NOTHING for node in self._nodes
        )

    @lazy
    def positions(self) -> int:
        """How many leading items have a schema of their own."""
        return max((len(node.get("prefixItems", ())) for node in self._nodes), default=0)

    @lazy
    def discriminators(self) -> tuple[str, ...]:
        """The fields by whose values `narrowed` may choose a branch."""
        fields = (each for node in self._nodes for each in node.get("properties", {}).items())
        return tuple({key for key, field in fields if _members(field)})

    @property
    def _nodes(self) -> Iterable[Node]:
        return (node for option in self.options for node in option)

    def narrowed(self, value: Any) -> "Shape":
        """Keep the branches of a union that fit this object's or array's type and discriminator fields."""
        if len(self.options) == 1:
            return self
        typed = [option for option in self.options if type_of(value) in _types(option)]
        tagged = [
            option for option in typed if isinstance(value, dict) and self._discriminators_fit(option, value)
        ]
        return Shape(self.builder, tagged or typed)

    def field(self, key: str) -> "Shape":
        return self._child(lambda node: _field(node, key))

    def item(self, index: int) -> "Shape":
        return self._child(lambda node: _item(node, index))

    def _child(self, pick: Callable[[Node], Node]) -> "Shape":
        each = (_intersection(self.builder.options(pick(node)) for node in option) for option in self.options)
        return Shape(self.builder, _union(each))

    def _discriminators_fit(self, option: Option, value: dict[str, Any]) -> bool:
        return all(
            value[key] in members
            for node in option
            for key, field in node.get("properties", {}).items()
            if isinstance(value.get(key), str) and (members := _members(field))
            if all(isinstance(member, str) for member in members)
        )


class ShapeCache:
    """Steps from shape to shape, each worked out once. The items of a long array all take the same ones."""

    def __init__(self) -> None:
        self._steps: dict[tuple[object, ...], Shape] = {}
        self._by_options: dict[tuple[tuple[int, ...], ...], Shape] = {}

    def narrowed(self, shape: Shape, value: dict[str, Any] | list[Any]) -> Shape:
        if len(shape.options) == 1:
            return shape
        tags = map(value.get, shape.discriminators) if isinstance(value, dict) else ()
        step = shape, type(value), *[tag if isinstance(tag, str) else None for tag in tags]
        return self._steps.get(step) or self._add(step, shape.narrowed(value))

    def field(self, shape: Shape, key: str) -> Shape:
        step = shape, key if key in shape.fields else None
        return self._steps.get(step) or self._add(step, shape.field(key))

    def item(self, shape: Shape, index: int) -> Shape:
        step = shape, min(index, shape.positions)
        return self._steps.get(step) or self._add(step, shape.item(index))

    def _add(self, step: tuple[object, ...], shape: Shape) -> Shape:
        """Equal shapes become one, or a recursive schema would have a new one at each place in a tree."""
        options = tuple(tuple(map(id, option)) for option in shape.options)
        known = self._steps[step] = self._by_options.setdefault(options, shape)
        return known


def _field(node: Node, key: str) -> Node:
    rest = {} if "patternProperties" in node else node.get("additionalProperties", {})
    found: Node = node.get("properties", {}).get(key, rest)
    return found


def _item(node: Node, index: int) -> Node:
    leading = node.get("prefixItems", ())
    found: Node = leading[index] if index < len(leading) else node.get("items", {})
    return found


def _members(node: Node) -> list[Any]:
    return [node["const"]] if "const" in node else node.get("enum", [])


def _types(option: Option) -> frozenset[str]:
    allowed = _ALL_TYPES
    for node in option:
        if names := node.get("type"):
            allowed &= {*names, "integer"} if "number" in names else {*names}
        if members := _members(node):
            allowed &= set(map(type_of, members))
    return allowed


def _union(choices: Iterable[list[Option]]) -> list[Option]:
    options = {tuple(map(id, option)): option for choice in choices for option in choice}
    return list(options.values()) if len(options) <= _MAX_OPTIONS else _ANYTHING


def _intersection(factors: Iterable[list[Option]]) -> list[Option]:
    options = _ANYTHING
    for factor in factors:
        if len(options) * len(factor) > _MAX_OPTIONS:
            return _ANYTHING
        options = [tuple({id(node): node for node in a + b}.values()) for a in options for b in factor]
    return options
