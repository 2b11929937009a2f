"""A compiled schema, and the messages for arguments that do not match it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from jsonschema_rs import Draft202012Validator, ValidationError

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache, lazy
from toolrein.core.text import clip
from toolrein.policy.paths import steps
from toolrein.policy.schemas.normalize import FORMATS, NormalizedSchema, without_surrogates
from toolrein.policy.schemas.references import UnusableSchema
from toolrein.policy.schemas.repairs import Repairer
from toolrein.policy.schemas.shapes import Shape, ShapeBuilder
from toolrein.policy.schemas.work_limit import WorkLimit

MAX_PROBLEMS = 5
MAX_REPAIRS = 20

Path = Sequence[str | int]

_TYPE_PHRASES = {
    "string": "a string",
    "number": "a number",
    "integer": "an integer",
    "boolean": "true or false",
    "array": "an array",
    "object": "an object",
    "null": "null",
}
# For each keyword: what end users are told is wrong, and what the model is told the value must do.
_MESSAGES = {
    "minimum": ("is too small", "be at least {}"),
    "maximum": ("is too large", "be at most {}"),
    "exclusiveMinimum": ("is too small", "be more than {}"),
    "exclusiveMaximum": ("is too large", "be less than {}"),
    "multipleOf": ("is not an allowed multiple", "be a multiple of {}"),
    "minLength": ("is too short", "have at least {} characters"),
    "maxLength": ("is too long", "have at most {} characters"),
    "minItems": ("has too few items", "have at least {} items"),
    "maxItems": ("has too many items", "have at most {} items"),
    "minProperties": ("has too few fields", "have at least {} fields"),
    "maxProperties": ("has too many fields", "have at most {} fields"),
    "uniqueItems": ("has the same item twice", "not repeat an item"),
    "enum": ("is not one of the allowed values", "be one of {}"),
    "const": ("is not the allowed value", "be {}"),
    "pattern": ("is not in the expected form", "match the pattern {}"),
    "falseSchema": ("is not allowed", "be left out"),
    "anyOf": ("fits none of the allowed forms", "fit one of the forms in the tool's schema"),
    "oneOf": ("does not fit exactly one allowed form", "fit exactly one of the forms in the tool's schema"),
}
_OTHER = ("does not fit the schema", "fit the tool's schema")


class Mismatch(NamedTuple):
    words: str  # the message for end users and the audit log: it quotes no value or pattern
    advice: str  # the message for the model, which quotes both


_TOO_COMPLEX = Mismatch(
    "the input is too large or too deeply nested to check",
    "the input is too large or too deeply nested to check against the tool's schema; send something simpler",
)


class Schema:
    """Validates and repairs arguments. One that did not compile accepts everything, and `fault` says why."""

    def __init__(self, source: Any, fault: str | None = None, ascii_only: bool = False) -> None:
        self._ascii_only = ascii_only
        self.fault = fault
        normalized = self._normalized = NormalizedSchema(source)
        self._work_limit = WorkLimit(normalized)
        self._validator = normalized.validator()
        self._shape = ShapeBuilder(normalized).root
        self._field_names = normalized.field_names

    def repair(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The repaired arguments, which may still be invalid, and a description of each repair."""
        if not self._work_limit.allows(arguments):
            return arguments, []
        repairer = Repairer(keys_only=self._is_valid(arguments))
        try:
            repaired = repairer.repair(self._shape, arguments, "")
            if repairer.repairs:
                jsonio.check_depth(repaired)
        except (RecursionError, jsonio.TooDeep):
            return arguments, []
        return repaired, list(dict.fromkeys(repairer.repairs))[:MAX_REPAIRS]

    def problems(self, arguments: dict[str, Any]) -> list[Mismatch]:
        if not self._work_limit.allows(arguments):
            return [_TOO_COMPLEX]
        if self._is_valid(arguments):
            return []
        readable = without_surrogates(arguments)
        validator, as_written = self._in_unicode
        describer = _ErrorDescriber(self._shape, self._field_names, readable, as_written)
        found = describer.problems((validator or self._validator).iter_errors(readable))
        return list(dict.fromkeys(islice(found, MAX_PROBLEMS)))

    def ambiguous_keys(self, arguments: dict[str, Any]) -> list[Mismatch]:
        """Keys that a parser which ignores case, as Go's does, would take for another field.

        Below the top, keys that the schema does not name may be a map's, such as `http_proxy` and `HTTP_PROXY`.
        """

        def find(shape: Shape, value: Any, is_top: bool) -> Iterator[Mismatch]:
            if isinstance(value, list):
                shape = shape.narrowed(value)
                for index, item in enumerate(value):
                    if isinstance(item, dict | list):
                        yield from find(shape.item(index), item, False)
            elif isinstance(value, dict):
                shape = shape.narrowed(value)
                declared = shape.fields | shape.required
                spellings = {name.casefold(): name for name in (*(value if is_top else ()), *declared)}
                for key, child in value.items():
                    if key not in declared and (name := spellings.get(key.casefold(), key)) != key:
                        advice = (
                            f"{_shown(key, 80)} differs from {_shown(name, 80)} only in case; send one key"
                        )
                        yield Mismatch("a key differs from another field's name only in case", advice)
                    if isinstance(child, dict | list):
                        yield from find(shape.field(key), child, False)

        return list(islice(find(self._shape, arguments, True), MAX_PROBLEMS))

    def declares(self, path: str) -> bool:
        """Whether a guard's path can exist. False only if the schema lists the fields and omits this one."""
        shape = self._shape
        for step in steps(path):
            if step == "[]":
                shape = shape.narrowed([])
                if shape.positions:
                    return True
                shape = shape.item(0)
                continue
            shape = shape.narrowed({})
            names = [name for name in shape.fields | shape.required if name.casefold() == step.casefold()]
            if not names and shape.lists_fields:
                return False
            shape = shape.field(step if step in names else min(names, default=step))
        return True

    @lazy
    def _in_unicode(self) -> tuple[Draft202012Validator | None, dict[str, str]]:
        """Compiled only once a call fails JSON Schema's own reading of the patterns. See patterns.py."""
        return (None, {}) if self._ascii_only else self._normalized.in_unicode()

    def _is_valid(self, arguments: dict[str, Any]) -> bool:
        if _accepts(self._validator, arguments):
            return True
        validator, _ = self._in_unicode
        return validator is not None and _accepts(validator, arguments)


def _accepts(validator: Draft202012Validator, arguments: dict[str, Any]) -> bool:
    try:
        return validator.is_valid(arguments)
    except UnicodeEncodeError:
        return validator.is_valid(without_surrogates(arguments))


def _compile(schema_json: bytes, ascii_only: bool = False) -> Schema:
    try:
        source = jsonio.loads(schema_json) if schema_json else None
        jsonio.check_depth(source)
        return Schema(True if source is None else without_surrogates(source), ascii_only=ascii_only)
    except UnusableSchema as error:
        return Schema(True, str(error))
    except (RecursionError, jsonio.TooDeep):
        return Schema(True, "it is nested too deeply")
    except jsonio.BadJson:
        return Schema(True, "it is not valid JSON")
    except (TypeError, AttributeError):  # a keyword holds the wrong kind of value
        return Schema(True, "it is not valid JSON Schema")


compile_schema = SizedCache(_compile, budget=40 << 20, growth=40)
# A schema in the rules is a guard, so its patterns have JSON Schema's one reading.
compile_rule_schema = SizedCache(partial(_compile, ascii_only=True), budget=40 << 20, growth=40)


class _ErrorDescriber:
    def __init__(
        self, root: Shape, field_names: Set[str], arguments: dict[str, Any], patterns: Mapping[str, str]
    ) -> None:
        self._root = root
        self._patterns = patterns  # as the schema has them, by their Unicode spelling
        self._field_names = field_names
        self._arguments = arguments

    def problems(self, errors: Iterable[ValidationError]) -> Iterator[Mismatch]:
        for error in errors:
            path, keyword, detail = error.instance_path, error.kind.name, error.kind.as_dict()
            if keyword == "required":
                yield self._missing(path, detail["property"])
            elif keyword == "additionalProperties":
                yield self._unexpected(path, detail["unexpected"])
            elif keyword == "type":
                yield self._wrong_type(error, detail["types"])
            elif keyword == "format":
                yield self._mismatch(error, f"is not a valid {detail['format']}", FORMATS[detail["format"]])
            elif "context" in detail:
                yield from self._union(error, detail["context"])
            else:
                fault, demand = _MESSAGES.get(keyword, _OTHER)
                limit = next(iter(detail.values()), None) if "{}" in demand else None
                if keyword == "pattern":
                    shown = clip(self._patterns.get(str(limit), str(limit)), 400)
                else:
                    shown = _shown(limit, 400)
                yield self._mismatch(error, fault, demand.format(shown))

    def _union(self, error: ValidationError, branches: list[list[ValidationError]]) -> Iterator[Mismatch]:
        """Report the errors of the branch that the model meant, if its type or a discriminator shows which."""
        depth = len(error.instance_path)
        typed = [b for b in branches if not any(_fails(e, "type", depth) for e in b)]
        tagged = [b for b in typed if not any(_fails(e, "const", depth + 1) for e in b)]
        if not typed:
            failures = (each for branch in branches for each in branch if _fails(each, "type", depth))
            yield self._wrong_type(
                error, (name for each in failures for name in each.kind.as_dict()["types"])
            )
        elif len(meant := tagged or typed) == 1 and all(branches):
            yield from self.problems(meant[0])
        else:
            yield self._mismatch(error, *_MESSAGES.get(error.kind.name, _OTHER))

    def _wrong_type(self, error: ValidationError, wanted: Iterable[str]) -> Mismatch:
        return self._mismatch(error, "has the wrong type", f"be {_type_names(set(wanted))}")

    def _missing(self, path: Path, key: str) -> Mismatch:
        types = self._shape([*path, key]).types
        kind = f" ({_type_names(types)})" if 0 < len(types) < len(_TYPE_PHRASES) else ""
        words = f"{self._name([*path, key], private=True)} is missing"
        return Mismatch(words, f"{self._name([*path, key])} is required{kind}")

    def _unexpected(self, path: Path, keys: list[str]) -> Mismatch:
        fields = ", ".join(f"`{name}`" for name in sorted(self._shape(path).fields))
        return Mismatch(
            f"{self._name(path, private=True)} has a field that the schema does not allow",
            f"{self._name(path)} must not have {_shown(keys, 200)}"
            + (f"; its fields are {clip(fields, 400)}" if fields else ""),
        )

    def _mismatch(self, error: ValidationError, fault: str, demand: str) -> Mismatch:
        path = error.instance_path
        advice = f"{self._name(path)} must {demand}; you sent {_shown(error.instance, 80)}"
        return Mismatch(f"{self._name(path, private=True)} {fault}", advice)

    def _name(self, path: Path, *, private: bool = False) -> str:
        """The path as text. `private` hides undeclared keys, which may be as sensitive as values."""
        name = ""
        value: Any = self._arguments
        for step in path:
            if isinstance(value, list):
                name += f"[{step}]"
            else:
                name += ".*" if private and str(step) not in self._field_names else f".{step}"
            value = _at(value, step)
        return f"`{clip(name.removeprefix('.'), 120)}`" if path else "the input"

    def _shape(self, path: Path) -> Shape:
        shape = self._root
        value: Any = self._arguments
        for step in path:
            shape = shape.narrowed(value)
            shape = shape.item(int(step)) if isinstance(value, list) else shape.field(str(step))
            value = _at(value, step)
        return shape.narrowed(value) if value is not None else shape


def _at(value: Any, step: str | int) -> Any:
    if isinstance(value, list):
        return value[int(step)]
    return value.get(str(step)) if isinstance(value, dict) else None


def _fails(error: ValidationError, keyword: str, depth: int) -> bool:
    return error.kind.name == keyword and len(error.instance_path) == depth


def _type_names(types: Set[str]) -> str:
    names = types - {"integer"} if "number" in types else types
    return " or ".join(words for name, words in _TYPE_PHRASES.items() if name in names)


def _shown(value: Any, length: int) -> str:
    return repr(clip(value, length)) if isinstance(value, str) else clip(jsonio.dump_text(value), length)
