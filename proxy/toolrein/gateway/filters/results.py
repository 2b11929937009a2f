"""Cuts long tool results short, and marks empty ones."""

from toolrein.core.concurrency import QUICK_PASS, offload_if_large
from toolrein.core.conversation import Result, Shaping, Tool
from toolrein.gateway.flow import Filter
from toolrein.policy.results import shaped, shaping_for

_UNCHANGED = Shaping()


class ResultShaping(Filter):
    async def request(self) -> None:
        session = self.flow.session
        if session.released or session.policy.shapes_results:
            await offload_if_large(session.conversation.size // QUICK_PASS, self._shape)

    def _shape(self) -> None:
        request, session = self.flow.request, self.flow.session
        policy = session.policy
        by_tool: dict[str, Shaping] = {}
        for result in request.history:
            if not isinstance(result, Result):
                continue
            # The rules that held when a result first came go on holding for it.
            if known := session.released.get(result.call_id):
                shaping = known.context.shaping
            else:
                name = result.call.name if result.call else ""
                if name not in by_tool:
                    by_tool[name] = shaping_for(policy, policy.tool_rules(session.caller, Tool(name)))
                shaping = by_tool[name]
            if shaping != _UNCHANGED and (text := shaped(policy, result, shaping)) is not None:
                request.rewrite(result, text)
