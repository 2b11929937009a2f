"""What happened, as facts. The audit log stores these, and telemetry is derived from them.

Whoever makes a record redacts it first. None holds a prompt or a result.
Times are seconds since the epoch; money is in millionths of a dollar.
"""

from typing import Any, ClassVar, Literal

from msgspec import UNSET, Struct, UnsetType, field

from toolrein.core.conversation import CallContext, Usage

Reason = Literal[
    "not_offered",
    "banned",
    "task",
    "risk",
    "malformed",
    "schema",
    "guard",
    "rule",
    "check",
    "rate",
    "budget",
    "loop",
    "retry",
    "duplicate",
    "serial",
    "untrusted",
    "secret",
    "approval",
    "rejected",
    "expired",
    "error",
]
Outcome = Literal["ok", "error", "empty"]
RunBy = Literal["client", "provider", "toolrein"]
VerdictWord = Literal["allowed", "denied", "pending"]


class Record(Struct, kw_only=True, tag_field="kind"):
    time: float


class TrafficRecord(Record, kw_only=True):
    request_id: str
    trace_id: str  # 32 hex digits
    span_id: str  # 16 hex digits
    parent_span_id: str | None
    session: str
    agent: str
    user: str | None
    task: str | None
    user_verified: bool = False  # a token named the user; otherwise the client did


class HiddenTool(Struct, frozen=True, cache_hash=True):
    tool: str
    reason: Reason | Literal["relevance"]
    rule: str | None
    shadow: bool = False  # it would have been hidden, and was shown


class Refusal(Struct):
    """Why a request was not sent on."""

    reason: str
    message: str
    rule: str | None
    shadow: bool = False  # it would have been refused, and was sent


class RequestRecord(TrafficRecord, kw_only=True, tag="request"):
    """One request to a model, or one that was refused. `time` is when it began."""

    dialect: str  # chat
    provider: str  # the upstream's name in the rules
    server: str  # its host and port
    model: str
    stream: bool
    rules_version: str
    tools_offered: tuple[str, ...]
    tools_hidden: tuple[HiddenTool, ...]
    named_task: str | None = None  # by the path or the header, whether or not the rules granted it
    attempt: int = 0  # counts up when one client request takes several model requests
    reask: Literal["mended", "answered", "refused", "failed"] | None = None  # how a further attempt went
    status: int = 200  # 499 if the client left
    error: str | None = None  # a short code, never text from the upstream
    refusal: Refusal | None = None
    upstream_retries: int = 0
    fallback_for: str | None = None  # the upstream that `provider` stood in for
    failed_over_to: str | None = None  # the upstream that was tried next, after this one failed
    response_id: str | None = None
    response_model: str | None = None
    finish_reasons: tuple[str, ...] = ()
    usage: Usage | None = None
    cost_micro_usd: int | None = None  # None if the model has no known price
    saved_tokens: int = 0  # by pruning: an estimate, as is its price
    saved_micro_usd: int = 0
    masked: int = 0  # different values
    without_store: bool = (
        False  # the store was down for some of it, and `defaults.without_store` let it go on
    )
    duration_ms: float = 0.0
    upstream_ms: float | None = None  # from sending the request to the reply's last byte
    first_chunk_ms: float | None = None  # from sending the request to the reply's first byte


class VerdictRecord(TrafficRecord, kw_only=True, tag="verdict"):
    """What was decided about one call. A later verdict with the same `ref` supersedes it."""

    ref: str  # our own id of the call, which is unique where the provider's is not
    model: str | None  # None for a call that came to the MCP door
    tool: str
    call_id: str
    risk: str
    arguments: dict[str, Any]
    redacted: list[str]  # the kind of each value removed from `arguments`
    verdict: VerdictWord
    reason: Reason | None
    detail: str | None  # the reason in words
    rule: str | None
    shadow: bool  # the verdict was not enforced: the call was released
    cost_micro_usd: int
    rules_version: str
    attempt: int = 0  # that of its request
    named_task: str | None = None  # likewise
    run_by: RunBy = "client"
    approval_id: str | None = None
    session_grants: tuple[str, ...] = ()  # the approvals that let it out without asking again
    groups: tuple[str, ...] = ()  # the user's, by their token
    repairs: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # anything else an operator should know about this call
    hinted_risk: str | UnsetType = UNSET  # what its MCP server's annotations said, if anything
    handed_off: bool = False  # the MCP door's verdict on a call that the model's door had released
    script_ref: str | None = None  # if that was a script which makes this call, the script's `ref`

    @property
    def only_confirms(self) -> bool:
        """Whether it lets through a call that has already been counted as released."""
        return self.handed_off and not self.script_ref and (self.verdict == "allowed" or self.shadow)


class ResultRecord(TrafficRecord, kw_only=True, tag="result"):
    """A released call's result came back. The trace is that of the request which made the call."""

    ref: str
    tool: str
    call_id: str
    outcome: Outcome
    duration_ms: float  # from release to `time`
    unanswered: bool | UnsetType = UNSET  # its MCP server failed or its client left, so it may have run


ApprovalStatus = Literal["pending", "approved", "rejected", "expired"]
Scope = Literal["once", "session"]
DecisionWord = Literal["approved", "rejected", "expired", "revoked"]


class DecisionRecord(TrafficRecord, kw_only=True, tag="decision"):
    """One approver's decision on a held call, its expiry, or the revocation of a session grant."""

    ref: str
    approval_id: str
    tool: str
    decision: DecisionWord
    by: str | None
    status: ApprovalStatus  # of the approval, after this
    deciders: tuple[str, ...]  # all whose decisions count, after this
    why: str | None = None
    edited_arguments: dict[str, Any] | None = None
    waited_ms: float = 0.0
    scope: Scope = "once"
    covers: tuple[str, ...] = ()  # what a session grant waives


class SwitchRecord(Record, kw_only=True, tag="switch"):
    """A stop switch was turned on or off, or was given a new reason."""

    ref: ClassVar[str] = "switch"  # the audit log indexes `ref`, so it finds these without a scan

    scope: Literal["tool", "agent", "all"]
    name: str  # empty for `all`
    stopped: bool
    by: str
    why: str | None = None

    def is_for(self, scope: str, name: str) -> bool:
        """Whether this is the switch of that name. A tool's name may be in any letter case."""
        if scope != self.scope:
            return False
        return (
            self.name.casefold() == name.casefold()
            if scope == "tool"
            else scope == "all" or self.name == name
        )


class PinRecord(Record, kw_only=True, tag="pin"):
    """Some of an MCP server's tools were first pinned, were found to differ from their pins, or were accepted."""

    server: str
    tools: tuple[str, ...]
    state: Literal["pinned", "changed", "accepted"]


class ReleasedCall(Struct, frozen=True):
    """A call that was handed to a client. It is kept to follow its session and to count its result once."""

    agent: str
    call_id: str
    tool: str
    ref: str
    session: str
    user: str | None
    task: str | None
    request_id: str
    trace_id: str
    span_id: str
    released_at: float
    outcome: Outcome | None = None
    context: CallContext = field(default_factory=CallContext)
