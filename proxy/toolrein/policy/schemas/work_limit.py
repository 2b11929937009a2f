"""Limits the validator's work. It cannot be interrupted, so its steps are counted before it runs."""

import math
from collections.abc import Iterator
from typing import Any

from toolrein.policy.schemas.normalize import NormalizedSchema
from toolrein.policy.schemas.references import Node, UnusableSchema

MAX_STEPS = 200_000
_MAX_IN_PLACE = 2_000
_MAX_IN_PLACE_DEPTH = 24
_SMALL = 2_000  # up to this expanded size, a schema needs no step count for each call


class WorkLimit:
    def __init__(self, schema: NormalizedSchema) -> None:
        self._schema = schema
        self._in_place_sizes: dict[int, tuple[int, int]] = {}
        self._sizes: dict[int, float] = {}
        self._small = self._expanded_size(schema.root) <= _SMALL

    def allows(self, arguments: Any) -> bool:
        if self._small:
            return True
        steps = 0
        waiting = [(self._schema.root, arguments)]
        while waiting and steps <= MAX_STEPS:
            node, value = waiting.pop()
            more = [*((part, value) for part in self._in_place(node)), *_applied_to_children(node, value)]
            steps += len(more)
            waiting += (step for step in more if step[0])  # an empty schema looks no deeper
        return steps <= MAX_STEPS

    def _in_place(self, node: Node) -> Iterator[Node]:
        """The subschemas that apply to the same value as `node`."""
        if "$ref" in node:
            yield self._schema.targets[node["$ref"]]
        for keyword in ("allOf", "anyOf", "oneOf"):
            yield from node.get(keyword, ())
        yield from (node[keyword] for keyword in ("not", "if", "then", "else") if keyword in node)
        yield from node.get("dependentSchemas", {}).values()

    def _expanded_size(self, node: Node) -> float:
        """The number of subschemas with every `$ref` expanded, which is infinite for a recursive schema."""
        if id(node) not in self._sizes:
            self._measure_in_place(node, 0)
            self._sizes[id(node)] = math.inf
            parts = (*self._in_place(node), *_child_schemas(node))
            self._sizes[id(node)] = 1.0 + sum(map(self._expanded_size, parts))
        return self._sizes[id(node)]

    def _measure_in_place(self, node: Node, above: int) -> tuple[int, int]:
        """How many subschemas apply to one value, and how deeply they nest. Raises past either limit."""
        if id(node) not in self._in_place_sizes and above <= _MAX_IN_PLACE_DEPTH:
            below = [self._measure_in_place(part, above + 1) for part in self._in_place(node)]
            deepest = max((depth for _, depth in below), default=0)
            self._in_place_sizes[id(node)] = 1 + sum(count for count, _ in below), 1 + deepest
        parts, depth = self._in_place_sizes.get(id(node), (0, above))
        if depth > _MAX_IN_PLACE_DEPTH:
            raise UnusableSchema("its references go round in a circle, or nest too deeply")
        if parts > _MAX_IN_PLACE:
            raise UnusableSchema("it would take too long to check")
        return parts, depth


def _child_schemas(node: Node) -> Iterator[Node]:
    yield from (node[k] for k in ("items", "contains", "additionalProperties", "propertyNames") if k in node)
    yield from node.get("prefixItems", ())
    yield from node.get("properties", {}).values()
    yield from node.get("patternProperties", {}).values()


def _applied_to_children(node: Node, value: Any) -> Iterator[tuple[Node, Any]]:
    """Each child of `value` with each subschema that may apply to it."""
    if isinstance(value, list):
        yield from zip(node.get("prefixItems", ()), value, strict=False)
        yield from ((node[k], child) for k in ("items", "contains") if k in node for child in value)
    elif isinstance(value, dict):
        for key, child in value.items():
            yield node.get("properties", {}).get(key, node.get("additionalProperties", {})), child
            yield from ((part, child) for part in node.get("patternProperties", {}).values())
            if "propertyNames" in node:
                yield node["propertyNames"], key
