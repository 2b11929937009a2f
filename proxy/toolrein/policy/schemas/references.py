"""Finds the part of a schema that a reference names. Only the schema's own document is searched."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urljoin

Node = dict[str, Any]

MAX_URI_LENGTH = 2048
# Each keyword whose target depends on how the validator got there, with the keyword that marks its targets.
DYNAMIC_REFERENCES = {"$dynamicRef": "$dynamicAnchor", "$recursiveRef": "$recursiveAnchor"}

_HOLD_DATA = ("const", "enum", "default", "example", "examples")
_HOLD_NAMES = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")


class UnusableSchema(ValueError):
    """A schema that cannot be compiled. The message says why, and quotes nothing from the schema."""


class References:
    """An index of one document's `$id`s and anchors. A subschema with an `$id` is called a resource."""

    def __init__(self, root: Node) -> None:
        self._root = root
        self._bases: dict[int, str] = {}  # the URI of the resource that each subschema is in
        self._named: dict[tuple[str, str], Node] = {("", ""): root}  # by URI and anchor
        self._dynamic: dict[tuple[str, str | bool], dict[str, Node]] = {}  # by keyword and value, then URI
        self._is_draft_4 = "draft-04" in str(root.get("$schema"))
        self._is_before_2019 = "/draft-0" in str(root.get("$schema"))
        waiting: list[tuple[Any, str]] = [(root, "")]
        while waiting:
            value, base = waiting.pop()
            if isinstance(value, list):
                waiting += ((child, base) for child in value)
            elif isinstance(value, dict):
                base = self._add(value, base)
                for keyword, child in value.items():
                    if keyword in _HOLD_NAMES and isinstance(child, dict):
                        waiting.append((list(child.values()), base))
                    elif keyword not in _HOLD_DATA:
                        waiting.append((child, base))

    def _add(self, node: Node, base: str) -> str:
        for keyword in ("id", "$id"):
            if isinstance(node.get(keyword), str):
                uri, anchor = _joined(base, node[keyword])
                self._named.setdefault((uri, anchor), node)
                # After draft 4, generators still write `id`, but only as a label.
                is_label = keyword == "id" and not self._is_draft_4
                is_ignored = self._is_before_2019 and "$ref" in node
                if node is self._root or not (is_label or is_ignored):
                    base = uri
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(node.get(keyword), str):
                self._named[base, node[keyword]] = node
        for keyword in DYNAMIC_REFERENCES.values():
            if isinstance(node.get(keyword), str | bool):
                self._dynamic.setdefault((keyword, node[keyword]), {})[base] = node
        self._bases[id(node)] = base
        return base

    def target(self, holder: Node, keyword: str = "$ref") -> Any:
        """The subschema that `holder[keyword]` names."""
        written = holder[keyword]
        uri, fragment = _joined(self._bases.get(id(holder), ""), written)
        if (uri, "") not in self._named:
            raise UnusableSchema("it refers to another document, which is never fetched")
        # Generators put an `$id` on a definition, and still mean the whole document by `#/$defs/...`.
        for resource in (uri, self._bases[id(self._root)]) if written.startswith("#") else (uri,):
            with suppress(LookupError, TypeError, ValueError):
                return self._find(resource, fragment)
        raise UnusableSchema("it refers to a part that it does not have")

    def dynamic_target(self, holder: Node, keyword: str) -> Any:
        """The subschema that a dynamic reference names, or None if that differs from path to path."""
        try:
            target = self.target(holder, keyword)
        except UnusableSchema:
            return None
        marker = DYNAMIC_REFERENCES[keyword]
        name = holder[keyword].partition("#")[2] if keyword == "$dynamicRef" else True
        if not isinstance(target, dict) or target.get(marker) != name:
            return target
        rivals = self._dynamic.get((marker, name), {})
        # The outermost resource wins, and every path begins at the root.
        return rivals.get(self._bases[id(self._root)], target if len(rivals) == 1 else None)

    def _find(self, uri: str, fragment: str) -> Any:
        if not fragment.startswith("/"):
            return self._named[uri, fragment]
        target: Any = self._named[uri, ""]
        for step in fragment.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
        return target


def _joined(base: str, written: str) -> tuple[str, str]:
    """The absolute URI and the fragment of a reference or an `$id`."""
    document, _, fragment = written.partition("#")
    try:
        uri = urljoin(base, document) if document else base
    except ValueError:
        raise UnusableSchema("it is not valid JSON Schema") from None
    if len(uri) > MAX_URI_LENGTH:
        raise UnusableSchema("it is too large")
    return uri, unquote(fragment)
