"""The `checks` section: HTTP services of the team's own that are asked about calls."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from toolrein.rules.diagnostics import Finding, KeyPath, nearest
from toolrein.rules.formats import Variable, bearer_token, upstream_url
from toolrein.rules.sections import Section
from toolrein.rules.values import Duration, Name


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
        return None if self.token_env is None else bearer_token(self.token_env, self.at("token_env"))


def unknown_checks(known: Mapping[str, OwnCheck], path: KeyPath, names: Iterable[str]) -> Iterator[Finding]:
    for n, name in enumerate(names):
        if name not in known:
            yield Finding((*path, "checks", n), "not in `checks`", name, nearest(name, list(known)))
