"""Applies the rules to the requests that clients send to MCP servers."""

import re

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.dialects.fields import object_of, text_of
from toolrein.enforcement.direct_calls import DirectCalls, RunningCall
from toolrein.gateway.services import Services
from toolrein.mcp import results
from toolrein.mcp.calls import Calls
from toolrein.mcp.definitions import Definitions, definitions_on
from toolrein.mcp.exchange import Exchange
from toolrein.mcp.messages import INVALID_REQUEST, Message, params_of
from toolrein.mcp.tasks import Tasks
from toolrein.policy.output_schemas import with_room_for_edits
from toolrein.policy.selection import select

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Door:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._direct = DirectCalls(services.enforcer, services.mask_key)
        self._definitions = Definitions(services.enforcer)
        self._tasks = Tasks(self._direct)
        self._calls = Calls(services, self._direct, self._definitions, self._tasks)

    async def handle(self, exchange: Exchange) -> Message:
        """The response to a client's request, whatever its method."""

        async def watch(message: Message) -> None:
            self.notice(exchange.server, message)
            is_task = message.get("method") == "notifications/tasks"
            if not is_task or await self._tasks.may_pass(exchange, params_of(message)) or shadow:
                await emit(message)

        shadow, identity, emit = self._services.policy.shadow, exchange.identity, exchange.emit
        exchange.emit = watch
        # Codex's thread is its session, as at the other door.
        if not identity.session and _UUID.fullmatch(thread := text_of(exchange.meta.get("threadId"))):
            exchange.identity = replace(identity, session=thread + identity.owner)
        method = exchange.request["method"]
        if method == "tools/call":
            return await self._calls.handle(exchange)
        if method == "tools/list":
            return await self._list(exchange)
        if method in ("resources/read", "prompts/get"):
            return await self._read(exchange, exchange.tool_name(method))
        if method.startswith("tasks/"):
            return await self._tasks.handle(exchange, shadow)
        return await exchange.forward()

    def notice(self, server: str, message: Message) -> None:
        """Take note of a message from a server, on whichever stream it came."""
        if message.get("method") == "notifications/tools/list_changed":
            self._definitions.forget(server)

    async def _list(self, exchange: Exchange) -> Message:
        """Stops and limits hide nothing here: clients keep a list for long, and would not see the tool come back."""
        policy = self._services.policy
        session = await self._services.enforcer.open_without_history(policy, exchange.identity)
        if session.refusal and not policy.shadow:
            raise session.refusal
        response = await exchange.forward()
        if "tools" not in (page := object_of(response.get("result"))):
            return response
        tools = (await self._definitions.on_page(exchange, page)).tools
        if not policy.shadow:
            usable = set(select(policy, session.caller, list(tools.values())).usable)
            named = [(exchange.tool_name(each["name"]), each) for each in definitions_on(page)]
            page["tools"] = [each for name, each in named if name in usable]
            for name, each in named:
                if name in usable and (schema := each.get("outputSchema")):
                    each["outputSchema"] = with_room_for_edits(policy, session.caller, tools[name], schema)
            if "cacheScope" in page:
                page["cacheScope"] = "private"
        return response

    async def _read(self, exchange: Exchange, name: str) -> Message:
        """A resource or a prompt is no call, but the entries that match `name` can ban it, and treat its text."""
        session, identity = await self._direct.open(exchange.identity), exchange.identity
        if not session.policy.shadow:
            if session.refusal:
                raise session.refusal
            entries = session.policy.tool_rules(session.caller, Tool(name)).entries
            if ban := next((each.entry for each in entries if each.entry.deny and not each.shadow), None):
                return exchange.error(INVALID_REQUEST, ban.say or f"The rules do not allow `{name}`.")
        running = RunningCall(
            identity.agent, identity.owner, name, arguments=jsonio.dump_text(exchange.params)
        )
        response = await exchange.forward()
        result = object_of(response.get("result"))
        if result.get("resultType") != "input_required" or results.has_content(result):
            await results.deliver(self._direct, session, running, response)
        if session.masker and "cacheScope" in result:  # its placeholders are this agent's
            result["cacheScope"] = "private"
        return response
