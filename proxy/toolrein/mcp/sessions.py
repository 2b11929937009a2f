"""The sessions that one process keeps for HTTP clients, and the limits on them and on their programs."""

import asyncio
import secrets
import time
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from toolrein.core.errors import UnknownRoute
from toolrein.core.identity import Identity
from toolrein.gateway.app import Overloaded
from toolrein.gateway.services import Services
from toolrein.mcp.door import Door
from toolrein.mcp.headers import MirroredHeaders
from toolrein.mcp.messages import ServerFailed
from toolrein.mcp.session import Session

MAX_SESSIONS = 4096
MAX_CHILDREN = 64  # of each server
IDLE_SECONDS = 30 * 60


class UnknownSession(UnknownRoute):
    def __init__(self) -> None:
        super().__init__("This session has ended. Begin another with `initialize`.", code="unknown_session")


class _Key(NamedTuple):
    """The caller is part of it, so that a session's id is of no use to anyone else."""

    server: str
    agent: str
    owner: str = ""
    id: str = ""  # none for the one that an agent's clients of revision 2026-07-28 share


class Sessions:
    def __init__(self, services: Services) -> None:
        self.mirrored: dict[str, MirroredHeaders] = defaultdict(MirroredHeaders)
        self._services = services
        self._door = Door(services)
        self._all: dict[_Key, Session] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def begin(self, server: str, identity: Identity, prefix: str) -> tuple[str, Session]:
        session_id = prefix + secrets.token_hex(16)
        return session_id, self._add(_Key(server, identity.agent, identity.owner, session_id))

    def shared(self, server: str, identity: Identity) -> Session:
        key = _Key(server, identity.agent)
        return self._all.get(key) or self._add(key)

    def find(self, server: str, identity: Identity, session_id: str) -> Session:
        if session := self._all.get(_Key(server, identity.agent, identity.owner, session_id)):
            return session
        raise UnknownSession

    def end(self, session: Session) -> None:
        self._all = {key: each for key, each in self._all.items() if each is not session}
        task = asyncio.create_task(session.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def tend(self) -> None:
        """Stop the servers that are idle or outdated. Their sessions stay, and start them again if used."""
        idle_since = time.monotonic() - IDLE_SECONDS
        for session in self._all.values():
            if session.link.channel:
                session.link.follow_rules()
                if session.link.last_used < idle_since and not (session.running or session.listener):
                    session.link.stop("was idle")

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(session.close() for session in self._all.values()))

    def _add(self, key: _Key) -> Session:
        if len(self._all) >= MAX_SESSIONS:
            if not (spare := _least_needed(list(self._all.values()))):
                raise Overloaded("toolrein has too many MCP sessions. Try again shortly.")
            self.end(spare)
        session = Session(
            self._services, self._door, key.server, self.mirrored[key.server], shared=not key.id
        )
        session.link.before_start = partial(self._make_room, key.server)
        self._all[key] = session
        return session

    def _make_room(self, server: str) -> None:
        started = [each for each in self._all.values() if each.server == server and each.link.channel]
        if len(started) >= MAX_CHILDREN:
            if not (spare := _least_needed(started)):
                problem = f"is already running for {MAX_CHILDREN} busy sessions. Try again shortly"
                raise ServerFailed(server, problem, may_have_reached=False, code="overloaded")
            spare.link.stop("was idle")


def _least_needed(sessions: list[Session]) -> Session | None:
    idle = (each for each in sessions if not each.running)
    return min(idle, key=lambda each: (each.listener is not None, each.link.last_used), default=None)
