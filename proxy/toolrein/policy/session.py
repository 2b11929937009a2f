"""A session as one request finds it. Besides the call itself, this is all that a verdict depends on."""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from msgspec import Struct, field

from toolrein.core.approvals import Approval
from toolrein.core.conversation import History, LoopState, Origin, Tool
from toolrein.core.errors import Refused
from toolrein.core.identity import Caller, Identity
from toolrein.core.records import ReleasedCall, SwitchRecord, VerdictRecord
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.provenance import Taint
from toolrein.policy.selection import Selection
from toolrein.policy.violations import Violation


class Conversation(Struct, frozen=True):
    """What a request shows of its conversation, in no protocol's terms."""

    tools: Sequence[Tool] = ()
    history: History = field(default_factory=list)
    callable: Set[str] | None = None  # if set, the client forbids calls to any other tool
    size: int = 0  # in bytes, which decides whether work on it leaves the event loop
    digest: Callable[[], str] = str  # of the request's body, to recognise it if it is sent again
    is_unseen: bool = False  # the door sees calls and results alone, so the history is empty


class Handoff(Struct, frozen=True):
    """What the model's door did about a call that it released, for the MCP door not to do again."""

    call_id: str  # as the client got it
    expires: float
    in_script: bool  # the call is one that the script `call_id` makes
    settled: frozenset[str]  # the keys of its counters and `once` claims, and the names of its own checks
    secret_fields: tuple[str, ...]
    shadow_violation: Violation | None
    record: VerdictRecord  # without its arguments

    @property
    def was_approved(self) -> bool:
        return bool(self.record.approval_id or self.record.session_grants)


class Session(Struct, frozen=True, eq=False):
    policy: Policy  # the version of the rules that the rest was worked out under
    identity: Identity
    caller: Caller
    selection: Selection
    conversation: Conversation = field(default_factory=Conversation)
    loops: LoopState = field(default_factory=LoopState)
    taint: Taint | None = None
    origins: Sequence[Origin] = ()  # oldest first
    lacks_origins: bool = False  # they have yet to be read from the store
    masker: Masker | None = None
    journal: Mapping[str, Any] = {}  # what earlier requests saved, by name
    released: Mapping[str, ReleasedCall] = {}  # the history's calls that we released, by id
    approvals: Sequence[Approval] = ()
    task_was_matched: bool = False  # the user's words chose the task
    refusal: Refused | None = None  # of the whole request, for its task or by a stop switch
    stop: SwitchRecord | None = None  # the switch that `refusal` is for
    barriers: tuple[Violation, ...] = ()  # what the door knows against the request's call
    # Offered tools that are stopped or out of limits. A commit that refuses a call fills it, for the advice.
    unavailable: Set[str] = frozenset()
    # True if a header, a call id or a stored reply identifies this session, so no lookup key need be saved.
    is_followable: bool = False
    handoff: Handoff | None = None  # at the MCP door, if the model's door released the call
