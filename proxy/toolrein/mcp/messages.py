"""JSON-RPC messages, and the interface through which they reach a server.

A message stays a plain dict, so that fields which toolrein does not know survive.
"""

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

Message = dict[str, Any]
Emit = Callable[[Message], Awaitable[None]]  # sends to the client, on the stream of the request in hand


class Connection(Protocol):
    """One client's way to one server."""

    async def request(self, message: Message, emit: Emit) -> Message:
        """Send a request and return its response. What the server sends about it meanwhile goes to `emit`."""
