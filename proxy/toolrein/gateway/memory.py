"""What a reply leaves behind for the requests that will follow it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from toolrein.core.approvals import Approval
from toolrein.core.conversation import ModelTurn
from toolrein.core.errors import StoreDown
from toolrein.dialects.base import Reply
from toolrein.gateway import detours, lost_ids
from toolrein.gateway.context import Context
from toolrein.gateway.legacy import Legacy, Prefix
from toolrein.policy.limits import SESSION_LIFE
from toolrein.store import Transaction

MASKED = "masked"


async def remember(
    context: Context, reply: Reply, delivered: ModelTurn | None, told: Sequence[Approval] = ()
) -> None:
    """`delivered` is None if the client got no turn that it could go on from."""
    request, caller, session = context.request, context.caller, context.session
    entries: dict[str, Any] = dict(context.to_journal)
    saved_states = reply.saved_states()
    if masker := context.masker:
        is_stored = bool(saved_states) and not request.may_sign
        values = list(masker.table.values()) if is_stored else masker.known_by_context
        if len(values) > len(session.journal.get(MASKED, ())):
            entries[MASKED] = values
    marks: dict[str, str] = {}
    if delivered:
        if request.appended:
            detour = {"dialect": request.dialect, "messages": request.appended, "shown": reply.shown}
            entries[detours.name_for(request.history, delivered)] = detour
        if (entries or session.journal.keys() - {"task"}) and not (delivered.calls or session.is_followable):
            marks[detours.conversation_mark([*request.history, delivered], caller.user) or ""] = (
                caller.session
            )
        if request.ids_are_optional and delivered.calls:
            marks |= lost_ids.marks_for(request.history, delivered, caller.user)
    if not (entries or marks or saved_states or told):
        return
    prefix = Prefix(sorted(context.withheld), list(context.selection.offered), context.edits_version)

    def write(tx: Transaction) -> None:
        expires = time.time() + SESSION_LIFE
        for name, value in entries.items():
            tx.journal.write(caller.agent, caller.session, name, value, expires)
        for mark, value in marks.items():
            tx.lookups.put(caller.agent, mark, value, expires)
        for key, state in saved_states.items():
            # In shadow mode nothing was kept from the client, so nothing is owed.
            legacy = Legacy(
                caller.session, None if context.policy.shadow else state, prefix if request.may_sign else None
            )
            legacy.write(tx, caller.agent, key, expires)
        for approval in filter(None, (tx.approvals.get(each.id) for each in told)):
            approval.told = True
            tx.approvals.put(approval)

    with suppress(StoreDown):  # the calls are released by now, and must not be lost over this
        await context.transact(write)
