"""Lists the tool calls in a code-mode script: JavaScript whose only way out is the global `tools`.

So the script may compute as it likes, if it names `tools` only to call one with literal arguments, and uses nothing
that could reach `tools` another way, such as `eval`, `globalThis` or a property whose name is computed.
"""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

from toolrein.policy.effects.catalogue import table
from toolrein.policy.effects.report import Unclear

MAX_CODE = 200_000
MAX_CALLS = 64
_MAX_NODES = 6000
_MAX_DEPTH = 40
_JAVASCRIPT = Language(tree_sitter_javascript.language())
_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,6}\}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_CONSTANTS = {"true": True, "false": False, "null": None}
_REPEATS = ("arrow_function", "for_statement", "for_in_statement")
_COMPUTED = "a script that gives a tool computed arguments"
_UNUSUAL = "a script that does more than call tools and show their results"


def calls_in(code: str) -> list[tuple[str, Any]]:
    """Each call's tool and argument, in the order written. Raises Unclear."""
    # JavaScript ends a comment at these, and has HTML's comments too.
    if len(code) > MAX_CODE or re.search(r"[\0\u2028\u2029\ud800-\udfff]|\r(?!\n)", code):
        raise Unclear(_UNUSUAL)
    root = Parser(_JAVASCRIPT).parse(code.replace("\r\n", "\n").encode()).root_node
    if root.has_error:
        raise Unclear("a script that is not valid JavaScript")
    return _Script(root).calls()


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""


def _children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def _unescaped(found: re.Match[str]) -> str:
    escape = found[1]
    if len(escape) > 1 and (point := int(escape[1:].strip("{}"), 16)) <= 0x10FFFF:
        return chr(point)
    if len(escape) > 1 or escape in "0123456789ux":
        raise Unclear(_UNUSUAL)
    return _ESCAPES.get(escape, escape)


class _Script:
    def __init__(self, root: Node) -> None:
        self.nodes = list(self._walk(root))
        self.declared: Counter[str] = Counter()
        self.constants: dict[str, Node] = {}
        self.counters: set[str] = set()  # variables that only ever hold a number
        self.characters = 2 * MAX_CODE
        for node, parent, _ in self.nodes:
            self._note_binding(node, parent)

    @staticmethod
    def _walk(root: Node) -> Iterator[tuple[Node, Node, bool]]:
        """Each node, its parent, and whether it may run more than once."""
        todo = [(root, root, False)]
        for _ in range(_MAX_NODES):
            if not todo:
                return
            yield (each := todo.pop())
            node, _, repeats = each
            if node.type != "string":
                inner = repeats or node.type in _REPEATS
                once = node.child_by_field_name("right") if node.type == "for_in_statement" else None
                todo += [
                    (child, node, repeats if child == once else inner)
                    for child in reversed(node.named_children)
                    if child.type not in ("string_fragment", "escape_sequence", "comment")
                ]
        raise Unclear("a script with so many steps")

    def _note_binding(self, node: Node, parent: Node) -> None:
        if node.type not in ("identifier", "shorthand_property_identifier_pattern"):
            return
        fields = ("name", "left", "parameter")
        binds = parent.type.endswith(("_pattern", "formal_parameters")) or (
            parent.type != "binary_expression"
            and any(parent.child_by_field_name(each) == node for each in fields)
        )
        if not binds:
            return
        self.declared[name := _text(node)] += 1
        if parent.type == "variable_declarator" and (value := parent.child_by_field_name("value")):
            if value.type == "number":
                self.counters.add(name)
            if parent.parent and _text(parent.parent.child(0)) == "const":
                self.constants[name] = value

    def calls(self) -> list[tuple[str, Any]]:
        known, calls = table("javascript"), []
        for node, parent, repeats in self.nodes:
            kind = node.type
            if kind not in known["syntax"]:
                raise Unclear(_UNUSUAL)
            if "identifier" in kind:
                name = _text(node)
                if name == "tools" and kind != "property_identifier":
                    if repeats:
                        raise Unclear("a script that calls a tool in a loop or a function")
                    calls.append(self._call(parent))
                elif not self._is_harmless(name, kind, parent):
                    raise Unclear(_UNUSUAL)
            elif kind == "subscript_expression":
                index = node.child_by_field_name("index")
                is_counter = _text(index) in self.counters and self.declared[_text(index)] == 1
                if not index or not (index.type == "number" or is_counter):
                    raise Unclear(_UNUSUAL)
            elif kind.endswith("assignment_expression") or kind in ("pair_pattern", "for_in_statement"):
                target = node.child_by_field_name("key" if kind == "pair_pattern" else "left")
                if not target or not target.type.endswith(("identifier", "_pattern")):
                    raise Unclear(_UNUSUAL)
            elif parent.type.endswith("_pattern") and kind.endswith("_expression"):
                raise Unclear(_UNUSUAL)
        if len(calls) > MAX_CALLS:
            raise Unclear("a script with so many calls")
        return calls

    def _is_harmless(self, name: str, kind: str, parent: Node) -> bool:
        known = table("javascript")
        if "\\" in name or name.startswith("__") or name in known["forbidden"]:
            return False
        if kind == "property_identifier":
            return True
        if name == "Object":
            return _text(parent) in ("Object.keys", "Object.values", "Object.entries")
        if name in known["globals"]:
            return name not in ("String", "JSON") or name not in self.declared
        return name in self.declared

    def _call(self, member: Node) -> tuple[str, Any]:
        call = member.parent
        if member.type != "member_expression" or not call or call.child_by_field_name("function") != member:
            raise Unclear(_UNUSUAL)
        arguments = call.child_by_field_name("arguments")
        if not arguments or arguments.type != "arguments" or len(given := _children(arguments)) > 1:
            raise Unclear(_COMPUTED)
        return _text(member.child_by_field_name("property")), self._literal(given[0], 0) if given else {}

    def _literal(self, node: Node, depth: int) -> Any:
        kind = node.type
        self.characters -= 16 + (node.end_byte - node.start_byte if "string" in kind else 0)
        if depth > _MAX_DEPTH or self.characters < 0:
            raise Unclear(_COMPUTED)
        if kind in ("string", "template_string"):
            return self._string(node, depth, raw=False)
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == "number" and re.fullmatch(r"(0|[1-9](_?[0-9]){0,14})(\.[0-9]+)?", text := _text(node)):
            return float(text) if "." in text else int(text)
        children = _children(node)
        if kind == "array":
            return [self._literal(child, depth + 1) for child in children]
        if kind == "object":
            return dict(self._property(child, depth + 1) for child in children)
        if kind.endswith("identifier") and self.declared[name := _text(node)] == 1 and name in self.constants:
            value = self._literal(self.constants[name], depth + 1)
            if not isinstance(value, list | dict):  # those could be changed before the call
                return value
        elif kind == "binary_expression" and _text(node.child_by_field_name("operator")) == "+":
            left, right = (self._literal(child, depth + 1) for child in children)
            if isinstance(left, str) and isinstance(right, str):
                return left + right
        elif (
            kind == "call_expression"
            and _text(children[0]) == "String.raw"
            and children[1].type == "template_string"
        ):
            return self._string(children[1], depth, raw=True)
        raise Unclear(_COMPUTED)

    def _property(self, node: Node, depth: int) -> tuple[str, Any]:
        if node.type == "shorthand_property_identifier":
            return _text(node), self._literal(node, depth)
        if node.type != "pair":
            raise Unclear(_COMPUTED)
        key, value = _children(node)
        name = _text(key) if key.type == "property_identifier" else self._literal(key, depth)
        if not isinstance(name, str) or name == "__proto__":
            raise Unclear(_COMPUTED)
        return name, self._literal(value, depth)

    def _string(self, node: Node, depth: int, raw: bool) -> str:
        source, at, pieces = node.text or b"", 1, []
        for child in [*(each for each in node.named_children if each.type == "template_substitution"), None]:
            text = source[at : child.start_byte - node.start_byte if child else -1].decode()
            pieces.append(text if raw else _ESCAPE.sub(_unescaped, text))
            if child:
                if not isinstance(value := self._literal(_children(child)[0], depth + 1), str):
                    raise Unclear(_COMPUTED)
                pieces.append(value)
                at = child.end_byte - node.start_byte
        try:
            return "".join(pieces).encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            raise Unclear(_UNUSUAL) from None
