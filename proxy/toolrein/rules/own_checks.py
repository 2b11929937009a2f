"""The `checks` section: HTTP services of the team's own that are asked about calls."""

from pydantic import Field

from toolrein.rules.durations import Duration
from toolrein.rules.formats import Url, Variable
from toolrein.rules.sections import Section


class OwnCheck(Section):
    url: Url = Field(description="Where a call is posted.")
    timeout: Duration = Field(
        default=2.0, description="How long it may take. After that the call is refused."
    )
    token_env: Variable | None = Field(default=None, description="The variable that holds its bearer token.")
