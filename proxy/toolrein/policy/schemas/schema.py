from itertools import islice
from typing import Any

from toolrein.core import jsonio
from toolrein.core.cache import SizedCache
from toolrein.policy.paths import steps
from toolrein.policy.schemas.effort import Effort
from toolrein.policy.schemas.engine import Unusable, validator_for, without_surrogates
from toolrein.policy.schemas.problems import Problem, Wording
from toolrein.policy.schemas.repairs import Mender
from toolrein.policy.schemas.rewriting import Rewritten
from toolrein.policy.schemas.shapes import Shapes

MAX_PROBLEMS = 5
MAX_REPAIRS = 20

_TOO_INVOLVED = Problem(
    "the input is too large or too deeply nested to check",
    "the input is too large or too deeply nested to check against the tool's schema; send something simpler",
)


class Schema:
    """With a `fault`, which says why the client's schema did not compile, it accepts everything."""

    def __init__(self, source: Any, fault: str | None = None) -> None:
        self.fault = fault
        rewritten = Rewritten(source)
        self._effort = Effort(rewritten)
        self._validator = validator_for(rewritten.document())
        self._shape = Shapes(rewritten).root
        self._field_names = rewritten.field_names

    def repair(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The arguments with their slips mended, and the repairs. Problems may remain."""
        if not self._effort.allows(arguments):
            return arguments, []
        mender = Mender(keys_only=self._is_valid(arguments))
        try:
            mended = mender.repair(self._shape, arguments, "")
            if mender.repairs:
                jsonio.check_depth(mended)
        except (RecursionError, jsonio.TooDeep):
            return arguments, []
        return mended, list(dict.fromkeys(mender.repairs))[:MAX_REPAIRS]

    def problems(self, arguments: dict[str, Any]) -> list[Problem]:
        if not self._effort.allows(arguments):
            return [_TOO_INVOLVED]
        if self._is_valid(arguments):
            return []
        readable = without_surrogates(arguments)
        wording = Wording(self._shape, self._field_names, readable)
        found = wording.problems(self._validator.iter_errors(readable))
        return list(dict.fromkeys(islice(found, MAX_PROBLEMS)))

    def declares(self, path: str) -> bool:
        """False only if the schema lists the fields at some level of a guard's path, without this one."""
        shape = self._shape
        for step in steps(path):
            if step == "[]":
                shape = shape.given([])
                if shape.positions:
                    return True
                shape = shape.item(0)
                continue
            shape = shape.given({})
            names = [name for name in shape.fields | shape.required if name.casefold() == step.casefold()]
            if not names and shape.lists_fields:
                return False
            shape = shape.field(step if step in names else min(names, default=step))
        return True

    def _is_valid(self, arguments: dict[str, Any]) -> bool:
        try:
            return self._validator.is_valid(arguments)
        except UnicodeEncodeError:
            return self._validator.is_valid(without_surrogates(arguments))


def _compile(schema_json: bytes) -> Schema:
    try:
        source = jsonio.loads(schema_json) if schema_json else None
        jsonio.check_depth(source)
        return Schema(True if source is None else without_surrogates(source))
    except Unusable as error:
        return Schema(True, str(error))
    except (RecursionError, jsonio.TooDeep):
        return Schema(True, "it is nested too deeply")
    except jsonio.BadJson:
        return Schema(True, "it is not valid JSON")
    except (TypeError, AttributeError):  # a keyword holds the wrong kind of value
        return Schema(True, "it is not valid JSON Schema")


compile_schema = SizedCache(_compile, budget=40 << 20, growth=40)
