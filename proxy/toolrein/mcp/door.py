"""Applies the rules to the requests that clients send to MCP servers."""

from toolrein.core.identity import Identity
from toolrein.gateway.services import Services
from toolrein.mcp.messages import Connection, Emit, Message


class Door:
    def __init__(self, services: Services) -> None:
        self._services = services

    async def handle(
        self, server: str, identity: Identity, request: Message, connection: Connection, emit: Emit
    ) -> Message:
        """The response to a client's request, whatever its method."""
        return await connection.request(request, emit)
