"""A held call, from the moment it is held until it is released or given up."""

from typing import Any, Literal

from msgspec import Struct, field

from toolrein.core import jsonio
from toolrein.core.records import ApprovalStatus, Scope, VerdictRecord
from toolrein.core.risk import Risk

APPROVAL_ID = r"apr_[0-9a-f]{12}"


class Vote(Struct, frozen=True):
    by: str
    time: float
    groups: tuple[str, ...] | None = None  # of a voter who signed in, as they were then. None for a token


class Edit(Struct, frozen=True):
    """The fields that an approver changed, as approvers may see them. An added field is only in `after`."""

    by: str
    before: dict[str, Any]
    after: dict[str, Any]


class Approval(Struct, kw_only=True):
    id: str
    created: float
    expires: float
    record: VerdictRecord  # the pending verdict: agent, session, user, task, tool, risk, rule
    why: list[str]  # each reason that it is held. A grant waives only these
    request: str  # the user's last message, as approvers may see it
    arguments: dict[str, Any] | None  # the real ones, with any edit. None once the approval has ended
    shown: dict[str, Any]  # as approvers may see them
    redact: list[str]  # the tool's `redact` fields
    free_text: bool  # `arguments` is {"input": text}
    needed: int  # different approvers
    approver_lists: list[list[str]]  # whoever decides must be on each of these

    status: ApprovalStatus = "pending"
    votes: list[Vote] = field(default_factory=list)
    revision: int = 0  # counts edits
    edits: list[Edit] = field(default_factory=list)  # the latest, oldest first
    explained: dict[str, str] = field(default_factory=dict)  # plainer words for some of `why`
    rejection: Vote | None = None
    rejection_reason: str | None = None
    # What became of an approved call. Until this is set, it is a grant.
    outcome: Literal["released", "refused"] | None = None
    refusal: str | None = None  # why it was refused after it was approved
    waiter: str = ""  # the process in which a reply waits for it: its first client's, or a retry's

    # The client's definition of the tool, by which an edit is judged.
    schema: str = ""
    asks_approval: bool = False
    declared_risk: Risk | None = None

    # What a grant for the rest of the session would cover, by key. Empty if none is offered, or it has ended.
    covers: dict[str, str] = field(default_factory=dict)
    scope: Scope = "once"
    revocation: Vote | None = None

    # Only enforcement reads these.
    tool: str = ""  # its real name; the record's is redacted
    fingerprint: str = ""  # of the call as the model made it
    request_digest: str = ""  # of the client's request
    user_turn: str = ""  # a digest of the user's last message
    text: str = ""  # the arguments as the model wrote them, with digits that a float would lose
    answered: bool = False  # its client got a reply
    holder: str = ""  # the process in which its client is waiting
    told: bool = False  # the model has been told how it ended
    subjects: list[str] = field(default_factory=list)  # of the violations behind `why` that have one
    once_keys: list[str] = field(default_factory=list)  # to tell approvers of a pending duplicate

    @property
    def is_open(self) -> bool:
        return self.status == "pending" or (self.status == "approved" and self.outcome is None)

    def text_of(self, arguments: dict[str, Any]) -> str:
        """Arguments, such as an approver's edit, as a call to this tool carries them."""
        return str(arguments.get("input", "")) if self.free_text else jsonio.dump_text(arguments)

    def covers_session(self, now: float) -> bool:
        """Whether it is a session grant that is in force."""
        return (
            self.scope == "session" and self.status == "approved" and bool(self.covers) and now < self.expires
        )

    def end(self) -> None:
        """Erase what the audit log would not hold."""
        self.arguments, self.shown, self.request, self.text = None, self.record.arguments, "", ""
        self.edits, self.schema = [], ""
        if self.record.redacted or self.revision:
            self.explained = {}
        if self.scope == "once" or self.status != "approved":
            self.covers = {}
