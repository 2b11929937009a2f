"""One `tools/call`: judged, held if it must be, sent to its server, and recorded with its outcome."""

import asyncio
import secrets
import time
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from toolrein.approvals.views import shown_arguments
from toolrein.core import jsonio
from toolrein.core.conversation import Call, Result, new_call_id
from toolrein.core.errors import StoreDown
from toolrein.dialects.fields import object_of, text_of
from toolrein.enforcement.call_history import Reading
from toolrein.enforcement.direct_calls import DirectCalls, RunningCall
from toolrein.gateway.services import Services
from toolrein.mcp import results
from toolrein.mcp.definitions import Definitions, NotListed
from toolrein.mcp.exchange import Exchange
from toolrein.mcp.messages import INVALID_PARAMS, Message, ServerFailed, notification
from toolrein.mcp.tasks import Tasks
from toolrein.policy.advice import advice_for, advice_to_repeat
from toolrein.policy.decision import Decision, Verdicts
from toolrein.policy.fingerprints import exact_fingerprint
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation

# Clients give up without a word, and a call that ran after that would have run behind the model's back.
_HOLD_SECONDS = 3  # some wait for 5
_HOLD_SECONDS_WITH_PROGRESS = 30  # those that ask for progress wait for 60, in which the tool must run too
_PROGRESS_SECONDS = 2
_OUR_STATE = "toolrein."
_CLAUDE_CALL_ID = "claudecode/toolUseId"
_CHANGED = Violation("not_offered", "its definition has changed, and an operator has not accepted that yet")


class Calls:
    def __init__(
        self, services: Services, direct: DirectCalls, definitions: Definitions, tasks: Tasks
    ) -> None:
        self._services = services
        self._direct = direct
        self._definitions = definitions
        self._tasks = tasks

    async def handle(self, exchange: Exchange) -> Message:
        name, arguments = exchange.params.get("name"), exchange.params.get("arguments")
        if not isinstance(name, str):
            return exchange.error(INVALID_PARAMS, "`params.name` must be the name of a tool.")
        text = "{}" if arguments is None else jsonio.dump_text(arguments)
        call = Call(new_call_id(), exchange.tool_name(name), text)
        try:
            return await self._govern(exchange, call)
        except NotListed as failure:
            if self._services.policy.shadow:
                return await exchange.forward()
            return {"jsonrpc": "2.0", "id": exchange.request.get("id"), "error": failure.error}
        except StoreDown:
            return exchange.tool_error("This call was not run: toolrein's store is down. Try again later.")

    async def _govern(self, exchange: Exchange, call: Call) -> Message:
        listing, params = await self._definitions.with_tool(exchange, call.name), exchange.params
        barriers = (_CHANGED,) if call.name in listing.changed else ()
        tools, state = list(listing.tools.values()), text_of(params.get("requestState"))
        is_repeat = bool(state) or "inputResponses" in params
        if is_repeat and (running := await self._direct.recall(_repeat_key(exchange, state), once=True)):
            session = await self._direct.open(running.continued_by(exchange.identity), tools, barriers)
            if await self._direct.is_usable(session, call.name):
                return await self._run(exchange, session, running, _repeated(params, running, call))
        elif state.startswith(_OUR_STATE):
            return exchange.error(
                INVALID_PARAMS, "This `requestState` was used already, or is another call's."
            )
        else:
            model_call_id = text_of(exchange.meta.get(_CLAUDE_CALL_ID)) or None
            session = await self._direct.open(exchange.identity, tools, barriers, call, model_call_id)

        async with self._direct.one_at_a_time(session, call) as session:
            # Only a client that is still connected may use a grant, whether it was given before or in the hold.
            deciding = self._direct.decide(session, call)
            may_use_grant = any(each.is_open for each in session.approvals) and not session.policy.shadow
            verdicts = await (exchange.while_connected(deciding) if may_use_grant else deciding)
            if verdicts.is_held:
                verdicts = await exchange.while_connected(self._hold(exchange, verdicts))
            [decision], session = verdicts, verdicts.session
            if not decision.released:
                is_known = call.name in listing.tools or bool(session.barriers)
                return self._refusal(exchange, session, decision, is_known)
            identity, released = exchange.identity, decision.call
            running = RunningCall(
                identity.agent,
                identity.owner,
                call.name,
                released.id,
                released.arguments,
                _note(session, decision),
                is_handed_over=session.handoff is not None and not session.handoff.in_script,
                session=session.caller.session,
                task=session.identity.task,
            )
            if released.arguments != call.arguments and not session.policy.shadow:
                params = params | {"arguments": decision.arguments}
            return await self._run(exchange, session, running, params)

    def _refusal(self, exchange: Exchange, session: Session, decision: Decision, is_known: bool) -> Message:
        if decision.state == "pending" and decision.approval:
            return exchange.tool_error(advice_to_repeat(session.policy, decision, self._services.admin_url))
        # Each client has its own prefix for a server's tools, so the model knows them best by their bare names.
        advice = advice_for(session, decision).replace("`" + exchange.tool_name(""), "`")
        return exchange.tool_error(advice) if is_known else exchange.error(INVALID_PARAMS, advice)

    async def _hold(self, exchange: Exchange, verdicts: Verdicts) -> Verdicts:
        token, emit, sent = exchange.meta.get("progressToken"), exchange.emit, 0
        if token is None:
            return await self._services.enforcer.wait(verdicts, _HOLD_SECONDS)
        words = " ".join(f"Waiting for approval {each.approval.id}." for each in verdicts if each.approval)

        async def report() -> None:
            nonlocal sent
            while True:
                sent += 1
                await emit(notification("progress", progressToken=token, progress=sent - 1, message=words))
                await asyncio.sleep(_PROGRESS_SECONDS)

        async def above_ours(message: Message) -> None:
            params = object_of(message.get("params"))
            for key in ("progress", "total") if message.get("method") == "notifications/progress" else ():
                if isinstance(params.get(key), int | float):
                    params[key] += sent
            await emit(message)

        exchange.emit, reporting = above_ours, asyncio.create_task(report())
        try:
            return await self._services.enforcer.wait(verdicts, _HOLD_SECONDS_WITH_PROGRESS)
        finally:
            reporting.cancel()

    async def _run(
        self, exchange: Exchange, session: Session, running: RunningCall, params: dict[str, Any]
    ) -> Message:
        try:
            response = await exchange.forward(params)
        except BaseException as error:
            if running.is_handed_over:  # the model's door records what the client makes of this
                raise
            nothing = Result(None, running.call_id, "", flagged_error=True)
            unanswered = not isinstance(error, ServerFailed) or error.may_have_reached
            with suppress(StoreDown):
                await self._direct.finish(
                    session, Reading(running.tool, "", [nothing], running.began, time.time(), unanswered)
                )
            raise
        result = object_of(response.get("result"))
        try:
            if result.get("resultType") == "input_required" and not results.has_content(result):
                theirs = result.get("requestState")
                if not session.policy.shadow:
                    result["requestState"] = _OUR_STATE + secrets.token_urlsafe(24)
                key = _repeat_key(exchange, text_of(result.get("requestState")))
                await self._direct.keep(key, replace(running, state=theirs and str(theirs)))
            elif not await self._tasks.keep(exchange, running, result):
                await results.deliver(self._direct, session, running, response)
        except StoreDown:
            return exchange.tool_error(
                "This call reached its tool, but the answer is withheld: toolrein's store is down. "
                "Do not repeat it. Tell the user."
            )
        return response


def _repeat_key(exchange: Exchange, state: str) -> str:
    """Only the same caller, with the same tool, arguments and state, continues a call after `input_required`."""
    identity, params = exchange.identity, exchange.params
    call = [identity.agent, identity.owner, params["name"], params.get("arguments") or {}, state]
    return exact_fingerprint(exchange.server, call)


def _repeated(params: dict[str, Any], running: RunningCall, call: Call) -> dict[str, Any]:
    """A server may bind its state to the arguments, so it gets the released ones again."""
    params = {key: value for key, value in params.items() if key != "requestState"}
    if running.arguments != call.arguments:
        params["arguments"] = jsonio.loads(running.arguments)
    return params if running.state is None else params | {"requestState": running.state}


def _note(session: Session, decision: Decision) -> str:
    if not (decision.approval and decision.approval.revision):
        return ""
    shown = jsonio.dump_text(
        shown_arguments(session.policy.redactor, decision.arguments or {}, decision.redact)
    )
    return f"[toolrein] A person edited this call, and it ran with these arguments: {shown} Do not undo that."
