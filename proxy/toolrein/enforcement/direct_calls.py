"""The `Enforcer` for a door that passes each call to its tool itself, and sees no conversation."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec import Struct, convert, field
from msgspec.structs import replace

from toolrein.approvals.stops import stop_for
from toolrein.core import jsonio
from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Call, Tool
from toolrein.core.errors import StoreDown
from toolrein.core.identity import Identity
from toolrein.core.records import Record
from toolrein.core.text import random_id
from toolrein.enforcement import call_history, grants, handoff, sessions
from toolrein.enforcement.backlog import is_first
from toolrein.enforcement.call_history import Reading
from toolrein.enforcement.commit import Committed
from toolrein.enforcement.enforcer import Enforcer
from toolrein.enforcement.session_maskers import SessionMaskers
from toolrein.policy.decision import Batch, Decision, Verdicts
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.policy.judge import judge
from toolrein.policy.limits import SESSION_LIFE
from toolrein.policy.provenance import taint_after
from toolrein.policy.runaways import SerialCalls
from toolrein.policy.session import Conversation, Session
from toolrein.policy.violations import Violation
from toolrein.store import Transaction

_SERIAL_SECONDS = 300  # the longest that one `serial` call keeps others out, in case its process has died


class RunningCall(Struct, frozen=True):
    """A released call whose result is still to come, perhaps in answer to a later request."""

    agent: str
    owner: str  # the `owner_suffix` of a verified user
    tool: str
    call_id: str = ""
    arguments: str = ""  # as they were released
    note: str = ""  # for the model, after the result
    is_handed_over: bool = False  # the model's door released it, and will cut and mask its result
    session: str | None = None
    task: str | None = None
    began: float = field(default_factory=time.time)
    state: str | None = None  # the server's, to be sent back to it

    def belongs_to(self, identity: Identity) -> bool:
        return (self.agent, self.owner) == (identity.agent, identity.owner)

    def continued_by(self, identity: Identity) -> Identity:
        """A later request is in the call's session and task, unless it names its own."""
        return replace(identity, session=identity.session or self.session, task=identity.task or self.task)


class DirectCalls:
    """For each call: `open`, `decide`, `Enforcer.wait` if it is held, and `finish` before its result goes on."""

    def __init__(self, enforcer: Enforcer, mask_key: bytes) -> None:
        self._enforcer = enforcer
        self._now = enforcer.clock.now
        self._maskers = SessionMaskers(mask_key)

    async def open(
        self,
        identity: Identity,
        tools: Sequence[Tool] = (),
        barriers: tuple[Violation, ...] = (),
        call: Call | None = None,
        model_call_id: str | None = None,
    ) -> Session:
        """If the model's door released `call`, the session is that of the model, and has the handoff."""
        policy, conversation = self._enforcer.policy, Conversation(tools, is_unseen=True)

        def load(tx: Transaction) -> Session:
            now = self._now()
            taken = handoff.take(tx, policy, identity, call, model_call_id, now) if call else None
            return call_history.load(tx, policy, identity, conversation, taken, now)

        loaded = await self._enforcer.transact(policy, load)
        session = await self._enforcer.with_origins(
            loaded or sessions.without_store(policy, identity, conversation)
        )
        if (refusal := session.refusal) and not session.stop:  # the commit finds a stop by itself
            barriers += (Violation("task", refusal.message, refusal.rule),)
        masker = self._maskers.take(session) if policy.masking_version and not policy.shadow else None
        return sessions.complete(replace(session, barriers=barriers, masker=masker))

    async def decide(self, session: Session, call: Call) -> Verdicts:
        """A repeat of a call that was approved with an edit is decided as the edited call."""
        edits = [each for each in session.approvals if each.revision and each.is_open]
        if edits and not (session.policy.shadow or session.handoff):
            judged = await offload_if_large(
                len(call.arguments), lambda: judge(Batch(session, self._now()), call)
            )
            as_made = exact_fingerprint(call.name, judged.arguments)
            if approval := next((each for each in edits if each.fingerprint == as_made), None):
                call = grants.approved_call(approval)
        return await self._enforcer.decide(session, [[call]])

    @asynccontextmanager
    async def one_at_a_time(self, session: Session, call: Call) -> AsyncIterator[Session]:
        """For as long as a call is in hand. If it is `serial` and so is another, the session given bars it."""
        policy, caller = session.policy, session.caller
        tool = session.selection.offered.get(call.name) or Tool("")
        decision, going = Decision(call, call, tool, policy.tool_rules(caller, tool)), SerialCalls()
        going.add(decision)
        key = f"serial:{caller.session}"

        def take(tx: Transaction) -> bool:
            if is_free := tx.lookups.get(caller.agent, key, self._now()) is None:
                tx.lookups.put(caller.agent, key, call.id, self._now() + _SERIAL_SECONDS)
            return is_free

        def give_back(tx: Transaction) -> None:
            if tx.lookups.get(caller.agent, key, self._now()) == call.id:
                tx.lookups.put(caller.agent, key, "", 0)

        if (violation := going.violation_for(decision)) is None:
            yield session
        elif await self._enforcer.transact(policy, take) is False:
            yield replace(session, barriers=(*session.barriers, violation))
        else:
            try:
                yield session
            finally:
                try:
                    await self._enforcer.outage.run(policy, give_back)
                except StoreDown:
                    self._enforcer.outage.write_later(policy, give_back)

    async def is_usable(self, session: Session, tool: str) -> bool:
        """Whether a call that was released may go on: its tool has not been hidden or stopped since."""
        if session.policy.shadow:
            return True
        stops = await self._enforcer.transact(session.policy, lambda tx: tx.stops.all()) or []
        is_barred = session.barriers or stop_for(stops, session.caller.agent, tool, session.policy.names)
        return tool in session.selection.usable and not is_barred

    async def finish(self, session: Session, reading: Reading) -> None:
        """Raises StoreDown if the result must be withheld, since the session could not be marked as having read it."""
        policy, outage, observer = session.policy, self._enforcer.outage, self._enforcer.observer
        taint = taint_after(policy, session.caller, session.taint, [reading.tool])
        needs_store = bool(taint and taint != session.taint and not (taint.shadow or policy.shadow))
        # A call takes only its first outcome. Anything else needs a receipt to be recorded once.
        receipt = random_id(12) if reading.unanswered or not reading.results[0].call_id else None

        def write(tx: Transaction) -> list[Record]:
            if receipt and not is_first(tx, receipt, self._now()):
                return []
            return call_history.add(tx, session, reading)

        def report(records: list[Record]) -> None:
            observer.committed(Committed(session, records))

        try:
            report(await outage.run(policy, write, insist=needs_store))
            self._maskers.give_back(session)
        except StoreDown:
            observer.store_failed()
            size = sum(len(each.text) + len(each.media) for each in reading.results)
            outage.write_later(policy, write, size, report)
            if needs_store:
                raise

    async def keep(self, key: str, running: RunningCall) -> None:
        """Keep a call, encrypted, for the request that will bring its result."""
        text, expires = jsonio.dump_text(running), self._now() + SESSION_LIFE
        await self._enforcer.transact(
            self._enforcer.policy, lambda tx: tx.lookups.put("", f"running:{key}", text, expires)
        )

    async def recall(self, key: str, *, once: bool) -> RunningCall | None:
        def read(tx: Transaction) -> str | None:
            if (text := tx.lookups.get("", f"running:{key}", self._now())) and once:
                tx.lookups.put("", f"running:{key}", "", 0)
            return text

        text = await self._enforcer.transact(self._enforcer.policy, read)
        return convert(jsonio.loads(text), RunningCall) if text else None
