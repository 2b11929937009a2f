"""Who makes a request: as it says itself, and as the rules see it."""

import re

from msgspec import Struct

from toolrein.core.risk import Risk
from toolrein.core.text import digest

DEFAULT_AGENT = "default"  # the only agent, where the rules name none
MAX_LABEL_LENGTH = 256  # of a user's or a session's name

_OWNER = re.compile(r"~u[0-9a-f]{20}\Z")


def owner_suffix(user: str) -> str:
    """What ends the id of each session of a verified user.

    Many users share an agent. Everything that the store keeps for a session is filed under its id, so with
    the owner in the id, no header that another user sends can name it.
    """
    return "~u" + digest("owner", user)[:20]


def owner_of(session: str) -> str:
    """The `owner_suffix` of a session's id, or "" if it is no verified user's."""
    found = "~u" in session and _OWNER.search(session)
    return found[0] if found else ""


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
    owner: str = ""  # the `owner_suffix` of a verified user

    def owns(self, session: str) -> bool:
        """Whether this request may use a session of its agent."""
        return session == self.session or owner_of(session) == self.owner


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
