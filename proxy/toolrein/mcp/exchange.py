"""A client's request to an MCP server, with all that is needed to answer it."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

from toolrein.core.identity import Identity
from toolrein.mcp.messages import INVALID_REQUEST, Connection, Emit, Message, is_stateless, meta_of, params_of
from toolrein.policy.decision import Verdicts


@dataclass(slots=True)
class Exchange:
    server: str
    identity: Identity
    request: Message
    connection: Connection
    emit: Emit
    left: asyncio.Future[None] | None  # done once the client hangs up, where that does not cancel by itself

    @property
    def params(self) -> dict[str, Any]:
        return params_of(self.request)

    @property
    def meta(self) -> dict[str, Any]:
        return meta_of(self.request)

    def tool_name(self, name: str) -> str:
        """What the rules and the audit log call one of the server's tools."""
        return f"mcp.{self.server}.{name}"

    async def forward(self, params: dict[str, Any] | None = None) -> Message:
        request = self.request if params is None else self.request | {"params": params}
        return await self.connection.request(request, self.emit)

    async def while_connected(self, work: Awaitable[Verdicts]) -> Verdicts:
        """Await `work`, and cancel the request if its client hangs up meanwhile, or has already."""
        if self.left is None or (task := asyncio.current_task()) is None:
            return await work
        self.left.add_done_callback(task.cancel)
        try:
            return await work
        finally:
            self.left.remove_done_callback(task.cancel)

    def error(self, code: int, message: str) -> Message:
        return {"jsonrpc": "2.0", "id": self.request.get("id"), "error": {"code": code, "message": message}}

    def tool_error(self, text: str) -> Message:
        """A result that the model reads. A client that asked for a task takes only that, or an error."""
        if self.params.get("task") is not None:
            return self.error(INVALID_REQUEST, text)
        result = {"content": [{"type": "text", "text": text}], "isError": True}
        if is_stateless(self.request):
            result["resultType"] = "complete"
        return {"jsonrpc": "2.0", "id": self.request.get("id"), "result": result}


def objects_in(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
