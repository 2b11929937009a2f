"""The `approvals` section: who decides held calls, and how they hear of them."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from toolrein.rules.formats import Digests, Variable, upstream_url
from toolrein.rules.sections import Section
from toolrein.rules.values import Duration, Flag, Name, Names, OneOrMany, word


def _not_zero(seconds: float) -> float:
    if not seconds:
        raise ValueError("leaves nobody time to decide; give a length of time, such as 24h")
    return seconds


def _console_url(text: str) -> str:
    try:
        return upstream_url(text)
    except ValueError:
        message = "expected a URL such as https://toolrein.example.com, with no credentials, ? or #"
        raise ValueError(message) from None


class Approver(Section):
    groups: Names = Field(
        default=(), description="Members of these groups decide, each under their own name."
    )
    token_sha256: Digests = Field(
        default=(),
        description="The SHA-256 of their token, or a list while tokens rotate. No two people or agents may share one.",
    )
    user: Names = Field(
        default=(),
        description="The names under which this person signs in, and under which their calls come.",
    )
    for_users: Names | None = Field(
        default=None, description="Globs of the users they decide for. Absent: all."
    )
    slack: Name | None = Field(default=None, description="Their Slack member id, for buttons in chat.")
    feishu: Name | None = Field(default=None, description="Their Feishu `open_id`, for buttons in chat.")


class Channel(Section):
    kind: Annotated[
        Literal["webhook", "slack", "dingtalk", "feishu"], word("webhook", "slack", "dingtalk", "feishu")
    ] = Field(description="The format to send.")
    url_env: Variable | None = Field(default=None, description="The variable that holds a webhook's URL.")
    secret_env: Variable | None = Field(
        default=None, description="The variable that holds its signing secret."
    )
    details: Flag = Field(default=True, description="`false` sends only a link.")
    channel: Name | None = Field(
        default=None,
        description="The id of the Slack channel or Feishu chat where an app posts cards with buttons.",
    )
    bot_token_env: Variable | None = Field(
        default=None, description="The variable that holds a Slack app's bot token."
    )
    signing_secret_env: Variable | None = Field(
        default=None, description="The variable that holds a Slack app's signing secret."
    )
    app_token_env: Variable | None = Field(
        default=None, description="The variable that holds a Slack app-level token, for Socket Mode."
    )
    app_id: Name | None = Field(default=None, description="A Feishu app's App ID.")
    app_secret_env: Variable | None = Field(
        default=None, description="The variable that holds a Feishu app's App Secret."
    )
    encrypt_key_env: Variable | None = Field(
        default=None, description="The variable that holds a Feishu app's Encrypt Key."
    )
    api_url: Annotated[Name, AfterValidator(upstream_url)] | None = Field(
        default=None, description="The root of an app's API. Absent: Slack's or Feishu's own."
    )

    @property
    def is_app(self) -> bool:
        return self.url_env is None


class Approvals(Section):
    hold: Duration = Field(
        default=45.0,
        description="How long a reply waits for a decision. `0` answers at once that the call is waiting.",
    )
    expires: Annotated[Duration, AfterValidator(_not_zero)] = Field(
        default=86_400.0, description="How long a call can be decided, and then used."
    )
    resume: Annotated[Literal["model", "automatic"], word("model", "automatic")] = Field(
        default="model", description="Who restarts a call that was approved late."
    )
    self_approval: Flag = Field(default=True, description="`false`: the user of a call may not approve it.")
    max_pending: int = Field(default=10, ge=1, description="Calls of one session that may wait at once.")
    console_url: Annotated[Name, AfterValidator(_console_url)] | None = Field(
        default=None, description="How people reach the admin port, for links."
    )
    approvers: dict[Name, Approver] | None = Field(
        default=None, description="Who decides. Absent: the admin token, as one person."
    )
    notify: Annotated[tuple[Channel, ...], OneOrMany] = Field(
        default=(), description="Where to announce calls."
    )
