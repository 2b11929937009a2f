"""CEL conditions: checked when the rules load, and evaluated for each call within a budget of steps.

The `cel` library copies a list or a map at every use, in one call that holds the GIL and has no budget.
So we walk the expression here, handle lists and maps ourselves, and give the library only single
operations on scalars. It still decides what is valid syntax and what a literal means.
"""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any

from pydantic_core import SchemaValidator, core_schema

from toolrein.rules.values import NotOneOf

MAX_STEPS = 2_000_000  # a step is about a microsecond of work
_CHARACTERS_PER_STEP = 16
_REPEAT_COUNT = re.compile(r"\{(?:\d*,)?(\d{1,6})")

_VARIABLES = ["args", "tool", "agent", "user", "verified", "groups", "task", "now"]
_TYPES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type", "type"}
_LOOPS = ("all", "exists", "exists_one", "existsOne", "map", "filter")
_TEXT_FUNCTIONS = ("lowerAscii", "upperAscii", "trim", "split")
_FUNCTIONS = [
    *("size", "contains", "startsWith", "endsWith", "matches", *_TEXT_FUNCTIONS),
    *("int", "uint", "double", "string", "bytes", "type", "dyn", "timestamp", "duration"),
    *("getFullYear", "getMonth", "getDate", "getDayOfMonth", "getDayOfWeek", "getDayOfYear"),
    *("getHours", "getMinutes", "getSeconds", "getMilliseconds"),
]
_PRECEDENCE = (["||"], ["&&"], ["==", "!=", "<", "<=", ">", ">=", "in"], ["+", "-"], ["*", "/", "%"])
_TOKEN = re.compile(
    r"""//[^\n]*|(?P<literal>[bB]?[rR](?P<raw>'{3}|"{3}|['"])(?s:.*?)(?P=raw)"""
    r"""|[bB]?(?P<quote>'{3}|"{3}|['"])(?s:\\.|.)*?(?P=quote)"""
    r"|0x[\da-fA-F]+[uU]?|(?:\d*\.)?\d+(?:[eE][-+]?\d+|[uU])?|(?:true|false|null)\b)|\w+|[=!<>]=|&&|\|\||\S"
)

# An operator or a function's name, then its operands. A method's name starts with a dot.
_Node = tuple[Any, ...]


class ConditionError(Exception):
    """A condition could not be decided. The message is for the model."""


class _Uint(int):
    """CEL's unsigned integer, which the library hands to Python as a plain one."""


@dataclass(frozen=True)
class _Type:
    name: str


@dataclass(frozen=True)
class _Time:
    """A timestamp or a duration as CEL writes it, since Python's own types would drop its nanoseconds."""

    kind: str
    text: str


def checked_condition(text: str) -> str:
    """Return `text`, or raise ValueError if it is not CEL or uses an unknown name."""
    try:
        compiled = _program(text)
        _parse(text)
    except ValueError as error:
        place = re.search(r"<input>:\d+:(\d+)", str(error))
        raise ValueError("not a CEL expression" + (f"; see column {place[1]}" if place else "")) from None
    known = {*_VARIABLES, *_TYPES, *re.findall(rf"\.\s*(?:{'|'.join(_LOOPS)})\s*\(\s*(\w+)", text)}
    for name in compiled.variables():
        if name not in known and not name.startswith("@"):
            message = f"unknown name `{name}`; a rule sees {', '.join(_VARIABLES)}, and text needs quotes"
            raise NotOneOf(name, _VARIABLES, message)
    for name in compiled.functions():
        if name.isidentifier() and name not in _FUNCTIONS:  # the others are operators
            raise NotOneOf(name, _FUNCTIONS, f"unknown function `{name}`")
    return text


def variables_in(condition: str) -> set[str]:
    """The names that a condition reads, apart from those that its own loops bind."""

    def names(node: _Node) -> set[str]:
        match node:
            case ("name", name):
                return {name}
            case (method, items, ("name", bound), *bodies) if method[1:] in _LOOPS:
                return names(items) | (names(("list", *bodies)) - {bound})
        return {name for part in node[1:] if isinstance(part, tuple) for name in names(part)}

    return names(_parse(condition))


def holds(condition: str, variables: dict[str, Any], now: datetime) -> bool:
    """Whether a condition is true of a call. Raises ConditionError if that cannot be decided."""
    local = now.astimezone(timezone(now.utcoffset() or timedelta()))  # CEL takes no named zone
    try:
        _check_input(variables)
        result = _Evaluator().value(_parse(condition), {**variables, "now": local})
    except ConditionError:
        raise
    except KeyError as error:
        field = ascii(str(error.args[0]))[:80]
        raise ConditionError(f"it reads the field {field}, which is absent") from None
    except Exception:  # the library's messages are about CEL, which the model did not write
        raise ConditionError("an argument has a type or a value that it cannot work with") from None
    if not isinstance(result, bool):
        raise ConditionError("it gave neither true nor false")
    return result


@lru_cache(maxsize=1024)
def condition_effort(condition: str) -> int:
    """The CPU time for each byte of arguments, in units of 20 ns."""
    return 24 + _loop_effort(_parse(condition), in_loop=False)


def _loop_effort(node: _Node, in_loop: bool) -> int:
    """Within a loop over the arguments, each node may run once for every two bytes, as in `[1,2,3]`."""
    name, *parts = node
    parts = [part for part in parts if isinstance(part, tuple)]
    loops = name[1:] in _LOOPS and parts[0][0] != "list"
    scans = loops or (name == "in" and parts[1][0] != "list")
    if (in_loop and scans) or (name == ".matches" and "('name'," in repr(parts[1:])):
        return 4096  # the cost may grow with the square of the size, or the call may supply a pattern
    inner = sum(_loop_effort(part, in_loop or (loops and n > 0)) for n, part in enumerate(parts))
    return inner + (32 if in_loop or scans else 0)


def _check_input(value: Any) -> None:
    if isinstance(value, dict | list):
        for each in (*value, *value.values()) if isinstance(value, dict) else value:
            _check_input(each)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        # CEL would round it to a double, and then take its neighbours for it.
        raise ConditionError("an argument holds an integer beyond 64 bits")
    elif isinstance(value, str) and not value.isascii():
        value.encode()  # fails on half of a surrogate pair, which CEL's text cannot hold


@lru_cache(maxsize=1024)
def _program(expression: str) -> Any:
    import cel  # slow to import, and many rule sets have no condition

    return cel.compile(expression)


@lru_cache(maxsize=128)
def _pattern(text: str) -> SchemaValidator:
    """Pydantic has the same regex engine as the library, which would compile the pattern at every use."""
    return SchemaValidator(core_schema.str_schema(pattern=text, strict=True, regex_engine="rust-regex"))


@lru_cache(maxsize=1024)
def _parse(condition: str) -> _Node:
    """The tree of a condition. The library has accepted its syntax, so brackets are known to match."""
    tokens = [token for token in _TOKEN.finditer(condition) if not token[0].startswith("//")][::-1]

    def take(*texts: str) -> str | None:
        return tokens.pop()[0] if tokens and tokens[-1][0] in texts else None

    def until(closer: str) -> list[_Node]:
        items = []
        while not take(closer):
            items += [] if take(",", ":") else [expression()]
        return items

    def expression() -> _Node:
        test = binary(0)
        return ("?", test, *until(":"), expression()) if take("?") else test

    def binary(level: int) -> _Node:
        if level == len(_PRECEDENCE):
            return unary()
        node = binary(level + 1)
        while operator := take(*_PRECEDENCE[level]):
            is_chain = node[0] == operator in ("||", "&&")  # kept flat, as it may have hundreds of terms
            node = (*(node if is_chain else (operator, node)), binary(level + 1))
            if operator == "in" and (members := _plain_set(node[2])):
                node = ("member", node[1], members)
        return node

    def unary() -> _Node:
        sign = take("!", "-") or ""
        if sign and tokens[-1][0] in ("!", "-"):
            return unary() if take(sign) else (sign, unary())
        token = tokens.pop()
        text = token[0]
        node: _Node
        if token["literal"]:
            if sign == "-" and text[0] in ".0123456789" and text[-1] not in "uU":
                sign, text = "", sign + text  # the lowest integer has no positive twin
            value = _program(text).execute()
            node = ("literal", _Uint(value) if text[-1] in "uU" else value)
        elif text == "(":
            [node] = until(")")
        elif text in "[{":
            node = ("list", *until("]")) if text == "[" else ("dict", *until("}"))
        else:
            node = (text, *until(")")) if take("(") else ("name", text)
        while step := take(".", "["):
            if step == "[":
                node = ("index", node, *until("]"))
            else:
                name = tokens.pop()[0]
                node = (f".{name}", node, *until(")")) if take("(") else ("index", node, ("literal", name))
        return (sign, node) if sign else node

    tree = expression()
    if tokens:
        raise ValueError("a protobuf message or a name with a leading dot, which no condition can use")
    return tree


def _plain_set(node: _Node) -> frozenset[str | int] | None:
    """The items of a list of literal texts and small integers. An allow-list then takes one step to search."""
    values = [item[1] if item[0] == "literal" else None for item in node[1:]] if node[0] == "list" else [None]
    is_plain = all(type(each) is str or (type(each) is int and abs(each) < 2**53) for each in values)
    return frozenset(each for each in values if each is not None) if is_plain else None


class _Evaluator:
    """One evaluation of a condition. It counts its work in steps, so a verdict never depends on a clock."""

    def __init__(self) -> None:
        self._steps = 0
        self._patterns: dict[str, tuple[SchemaValidator, int]] = {}

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            message = "the arguments are too large for it; send fewer items or less text in a call"
            raise ConditionError(message)

    def value(self, node: _Node, names: dict[str, Any]) -> Any:
        self._spend(1)
        match node:
            case ("literal", value):
                return value
            case ("name", name):
                return names[name] if name in names else _Type(_program(name).execute())
            case ("index", container, key):
                return _item(self.value(container, names), self.value(key, names))
            case ("member", item, members):
                return type(found := self.value(item, names)) in (str, int, _Uint, float) and found in members
            case ("&&" | "||" as operator, *sides):
                return self._logic(operator == "||", sides, names)
            case ("?", test, yes, no):
                return self.value(yes if _boolean(self.value(test, names)) else no, names)
            case ("has", ("index", container, (_, key))):
                return dict.__contains__(self.value(container, names), key)
            case (method, items, ("name", name), *bodies) if method[1:] in _LOOPS:
                return self._loop(method[1:], self.value(items, names), name, bodies, dict(names))
        return self._apply(node[0], [self.value(each, names) for each in node[1:]])

    def _logic(self, decisive: bool, sides: list[_Node], names: dict[str, Any]) -> bool:
        """`&&` and `||`. A side that decides the result outweighs an error on the other side."""
        failed = None
        for side in sides:
            try:
                if _boolean(self.value(side, names)) is decisive:
                    return decisive
            except Exception:
                self._spend(10)  # raises again if the error was the budget's
                failed = failed or side
        if failed:
            _boolean(self.value(failed, names))  # raises again; a kept exception would keep its frames alive
        return not decisive

    def _loop(self, kind: str, items: Any, name: str, bodies: list[_Node], names: dict[str, Any]) -> Any:
        if not isinstance(items, list | dict):
            raise TypeError(kind)
        kept = []
        for item in items:
            names[name] = item
            passes = (kind == "map" and len(bodies) == 1) or _boolean(self.value(bodies[0], names))
            if kind == ("exists" if passes else "all"):
                return passes
            if passes:
                kept.append(self.value(bodies[-1], names) if kind == "map" else item)
        return {"all": True, "exists": False, "map": kept, "filter": kept}.get(kind, len(kept) == 1)

    def _equal(self, one: Any, other: Any) -> bool:
        self._spend(1 + (len(one) // 256 if isinstance(one, str | bytes) else 0))
        if {type(one), type(other)} <= {int, _Uint, float}:
            return bool(float(one) == float(other) if float in (type(one), type(other)) else one == other)
        if _Time in (type(one), type(other)):
            return bool(_by_library("==", [one, other]))
        if type(one) is not type(other):
            return False
        if isinstance(one, list):
            return len(one) == len(other) and all(map(self._equal, one, other))
        if isinstance(one, dict):
            return len(one) == len(other) and all(k in other and self._equal(one[k], other[k]) for k in one)
        return bool(one == other)

    def _matches(self, text: str, pattern: str) -> bool:
        if pattern not in self._patterns:
            size = len(pattern) + sum(map(int, _REPEAT_COUNT.findall(pattern)))
            self._spend(min(100 * size, 100_000) + len(pattern))  # for compiling it
            self._patterns[pattern] = _pattern(pattern), 1 + size // 64
        compiled, weight = self._patterns[pattern]
        self._spend(len(text) * weight // _CHARACTERS_PER_STEP)
        return compiled.isinstance_python(text)

    def _apply(self, name: str, values: list[Any]) -> Any:
        match name, *values:
            case ("==" | "!=", one, other):
                return self._equal(one, other) is (name == "==")
            case ("in", item, list(items)):
                return any(self._equal(item, each) for each in items)
            case ("in", str() | int() as key, dict(items)):
                return key in items
            case ("size" | ".size", list(items) | dict(items)):
                return len(items)
            case ("+", list(items), list(more) | dict(more)):
                self._spend((len(items) + len(more)) // 4)
                return [*items, *more]
            case ("dyn", value):
                return value
            case ("list", *items):
                return items
            case ("dict", *items) if all(isinstance(key, str | int) for key in items[::2]):
                return dict(zip(items[::2], items[1::2], strict=True))
            case (".matches", str(text), str(pattern)):
                return self._matches(text, pattern)
        if name.lstrip(".") in _TEXT_FUNCTIONS:
            from cel.stdlib import STDLIB_FUNCTIONS

            self._spend(sum(len(each) for each in values if isinstance(each, str | list | dict)) // 8)
            operands = (each.name if isinstance(each, _Type) else each for each in values)
            return STDLIB_FUNCTIONS[name.lstrip(".")](*operands)
        characters = sum(len(each) for each in values if isinstance(each, str | bytes))
        self._spend(3 + characters // _CHARACTERS_PER_STEP)
        return _by_library(name, values)


def _by_library(name: str, values: list[Any]) -> Any:
    """Apply one operator or function. Of a list or a map only the type can matter here, so it goes empty."""
    variables: dict[str, Any] = {}
    operands = []
    for letter, value in zip("abc", values, strict=False):
        if isinstance(value, _Time):
            variables[letter] = value.text
        elif not isinstance(value, _Type):
            variables[letter] = type(value)() if isinstance(value, list | dict) else value
        conversion = value.kind if isinstance(value, _Time) else "uint" if isinstance(value, _Uint) else ""
        operands.append("type" if isinstance(value, _Type) else f"{conversion}({letter})")
    if name.startswith("."):
        source = f"{operands[0]}{name}({','.join(operands[1:])})"
    else:
        is_infix = len(operands) == 2 and not name.isidentifier()
        source = name.join(operands) if is_infix else f"{name}({','.join(operands)})"
    result = _program(source).execute(variables)
    if isinstance(result, datetime | timedelta):
        kind = "timestamp" if isinstance(result, datetime) else "duration"
        return _Time(kind, _program(f"string({source})").execute(variables).replace("µ", "u"))
    if type(result) is int and (name == "uint" or (name in "+-*/%" and _Uint in map(type, values))):
        return _Uint(result)
    return _Type(result) if name == "type" else result


def _item(container: Any, key: Any) -> Any:
    is_position = isinstance(container, list) and type(key) in (int, _Uint) and key >= 0
    if not is_position and not (isinstance(container, dict) and isinstance(key, str | int)):
        raise TypeError("index")
    return container[key]


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError("boolean")
    return value
