"""The sessions that one process keeps for HTTP clients, and the limits on them and on their programs."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from toolrein.core.errors import UnknownRoute
from toolrein.gateway.app import Overloaded
from toolrein.gateway.services import Services
from toolrein.mcp.door import Door
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import ServerFailed
from toolrein.mcp.session import Session

MAX_SESSIONS = 4096
MAX_CHILDREN = 64  # of each server


class Key(NamedTuple):
    """The caller is part of it, so that nobody else can use a session's id or see what its program remembers."""

    server: str
    agent: str
    owner: str
    id: str  # empty for the session that a caller's clients of revision 2026-07-28 share


class Sessions:
    def __init__(self, services: Services) -> None:
        self.all: dict[Key, Session] = {}
        self._new = partial(Session, services, Door(services))
        self._mirrored: dict[str, MirroredHeaders] = defaultdict(MirroredHeaders)

    def find(self, key: Key) -> Session:
        if key not in self.all:
            raise UnknownRoute(
                "This session has ended. Begin another with `initialize`.", code="unknown_session"
            )
        return self.all[key]

    async def open(self, key: Key) -> Session:
        if key not in self.all and len(self.all) >= MAX_SESSIONS:
            if not (spare := self._least_needed(self.all)):
                raise Overloaded("toolrein has too many MCP sessions. Try again shortly.")
            await self.end(spare)
        if key not in self.all:
            make_room = partial(self._make_room, key.server)
            self.all[key] = self._new(key.server, self._mirrored[key.server], make_room, is_shared=not key.id)
        return self.all[key]

    async def end(self, key: Key) -> None:
        if session := self.all.pop(key, None):
            await session.close()

    def _make_room(self, server: str) -> None:
        started = [key for key, each in self.all.items() if key.server == server and each.channel]
        if len(started) >= MAX_CHILDREN:
            if not (spare := self._least_needed(started)):
                problem = f"is already running for {MAX_CHILDREN} busy sessions. Try again shortly"
                raise ServerFailed(server, problem, may_have_reached=False)
            self.all[spare].stop("was idle")

    def _least_needed(self, keys: Iterable[Key]) -> Key | None:
        idle = (key for key in keys if not self.all[key].running)
        return min(idle, key=lambda key: (bool(self.all[key].streams), self.all[key].last_used), default=None)
