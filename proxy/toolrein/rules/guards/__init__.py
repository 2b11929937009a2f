"""Guards: what a rule file may say under `args`. Each module here implements one or more of its keys."""

import re
from functools import cached_property
from importlib import import_module
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, create_model, model_validator

from toolrein.rules.guards.check import Check, NotEmpty
from toolrein.rules.sections import Section
from toolrein.rules.values import Flag, Name, OneOrMany, word

# To add a guard, name its module here. Checks run in this order, so that `max_length` spares the parsers.
_MODULES = ["scalars", "folders", "hosts", "sql", "commands"]

CHECKS: list[Check] = [check for name in _MODULES for check in import_module(f"{__name__}.{name}").CHECKS]
_FIELDS: dict[str, Any] = {
    check.key: (check.setting | None, Field(default=None, description=check.description)) for check in CHECKS
}
Outcome = Annotated[Literal["deny", "ask"], word("deny", "ask")]


class Guard(create_model("Checks", __base__=Section, **_FIELDS), Section):  # type: ignore[misc]
    """Checks on one argument. All of them must pass."""

    source: Annotated[Literal["trusted"], word("trusted")] | None = Field(
        default=None,
        description="`trusted`: it must come from the user, the system prompt or a trusted tool.",
    )
    mentions: Annotated[Literal["typed"], word("typed")] | None = Field(
        default=None,
        description="`typed`: each link, secret and personal datum in it must come from the user or system prompt.",
    )
    required: Flag = Field(default=False, description="Fail if the argument is absent or null.")
    else_: Outcome = Field(default="deny", alias="else", description="What a failure leads to.")
    say: str | None = Field(default=None, description="The reason to give when it fails.")

    @cached_property
    def settings(self) -> list[tuple[Check, Any]]:
        """The checks that this guard uses, each with its setting."""
        return [(check, setting) for check in CHECKS if (setting := getattr(self, check.key)) is not None]

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if not self.required and not self.model_fields_set - {"required", "else_", "say"}:
            raise ValueError("checks nothing; add a check such as `max` or `one_of`, or remove it")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`, so no value could pass")
        return self


_STEP = r"[^.\[\]*\s]([^.\[\]*]*[^.\[\]*\s])?(\[\])*"


def _path(text: str) -> str:
    if not re.fullmatch(rf"{_STEP}(\.{_STEP})*", text) or text.startswith("$."):
        raise ValueError("expected a path into the arguments, such as amount, a.b, to[] or items[].price")
    return text


def _result_path(text: str) -> str:
    if not re.fullmatch(rf"({_STEP}|(\[\])+)(\.{_STEP})*", text) or text.startswith(("$.", "$[")):
        raise ValueError('expected a path into the result, such as owner.email, "items[].id" or "[].sender"')
    return text


ArgGuards = dict[Annotated[Name, AfterValidator(_path)], Annotated[tuple[Guard, ...], OneOrMany, NotEmpty]]
ResultPaths = Annotated[tuple[Annotated[Name, AfterValidator(_result_path)], ...], OneOrMany]
