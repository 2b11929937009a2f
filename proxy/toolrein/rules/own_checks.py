"""The `checks` section: HTTP services of the team's own that are asked about calls."""

from collections.abc import Iterable, Iterator, Mapping

from pydantic import Field

from toolrein.rules.diagnostics import Finding, KeyPath, nearest
from toolrein.rules.durations import Duration
from toolrein.rules.formats import Url, Variable
from toolrein.rules.sections import Section


class OwnCheck(Section):
    url: Url = Field(description="Where a call is posted.")
    timeout: Duration = Field(
        default=2.0, description="How long it may take. After that the call is refused."
    )
    token_env: Variable | None = Field(default=None, description="The variable that holds its bearer token.")


def unknown_checks(known: Mapping[str, OwnCheck], path: KeyPath, names: Iterable[str]) -> Iterator[Finding]:
    for n, name in enumerate(names):
        if name not in known:
            yield Finding((*path, "checks", n), "not in `checks`", name, nearest(name, list(known)))
