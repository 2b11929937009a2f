"""Who makes a request: as it says itself, and as the rules see it."""

from msgspec import Struct

from toolrein.core.risk import Risk

DEFAULT_AGENT = "default"  # the only agent, where the rules name none
MAX_LABEL_LENGTH = 256  # of a user's or a session's name


class Identity(Struct, frozen=True):
    """What a request says about itself. `agent` is verified, and with a token so are `user` and `groups`."""

    agent: str
    session: str | None = None
    user: str | None = None
    task: str | None = None
    max_risk: Risk | None = None
    key: str | None = None  # the agent's, which is never forwarded
    request_id: str = ""
    trace_id: str | None = None
    parent_span_id: str | None = None
    is_retry: bool = False  # an SDK is sending this request again
    user_verified: bool = False
    groups: tuple[str, ...] = ()


class Caller(Struct, frozen=True):
    """An identity with its session found, and the task and risk ceiling that the rules give it."""

    agent: str
    session: str
    user: str | None
    task: str | None
    ceiling: Risk
    ceiling_rule: str | None = None
    user_verified: bool = False
    groups: tuple[str, ...] = ()
