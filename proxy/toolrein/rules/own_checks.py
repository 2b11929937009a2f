"""The `checks` section: HTTP services of the team's own that are asked about calls."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from toolrein.core.errors import SetupError
from toolrein.rules.diagnostics import Finding, KeyPath, nearest
from toolrein.rules.durations import Duration
from toolrein.rules.formats import Variable, upstream_url
from toolrein.rules.sections import Section
from toolrein.rules.values import Name


def _url(text: str) -> str:
    """Unlike an upstream's, it is used as written: with its last slash, and any query."""
    try:
        upstream_url(text.partition("?")[0])
    except ValueError:
        raise ValueError(
            "expected an http:// or https:// URL with no credentials, which go in `token_env`"
        ) from None
    return text


def _timeout(seconds: float) -> float:
    if not seconds:
        raise ValueError("expected more than 0, or every call would be refused")
    return seconds


class OwnCheck(Section):
    url: Annotated[Name, AfterValidator(_url)] = Field(description="Where a call is posted.")
    timeout: Annotated[Duration, AfterValidator(_timeout)] = Field(
        default=2.0, description="How long it may take. After that the call is refused."
    )
    token_env: Variable | None = Field(default=None, description="The variable that holds its bearer token.")

    def token(self) -> str | None:
        """Raises SetupError if the environment lacks it, or a header could not carry it."""
        if self.token_env is None:
            return None
        token = os.environ.get(self.token_env, "").strip()
        if token and token.isascii() and token.isprintable():
            return token
        problem = "holds more than one line of ASCII" if token else "is not set"
        raise SetupError(f"{self.at('token_env')}: the variable {self.token_env} {problem}.")


def unknown_checks(known: Mapping[str, OwnCheck], path: KeyPath, names: Iterable[str]) -> Iterator[Finding]:
    for n, name in enumerate(names):
        if name not in known:
            yield Finding((*path, "checks", n), "not in `checks`", name, nearest(name, list(known)))
