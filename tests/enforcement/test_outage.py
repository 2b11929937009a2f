"""What the enforcer owes the store after an outage, with failures at moments that the test chooses."""

import asyncio
import json

import pytest

from support.audit_records import request
from support.guards import load
from toolrein.core.conversation import Call, Result, Tool
from toolrein.core.errors import StoreDown
from toolrein.core.identity import Identity
from toolrein.enforcement import backlog
from toolrein.enforcement.budgets import Spend
from toolrein.enforcement.call_history import Reading
from toolrein.enforcement.direct_calls import DirectCalls
from toolrein.enforcement.enforcer import Enforcer
from toolrein.enforcement.journal import JournalChanges
from toolrein.policy.policy import Policy
from toolrein.policy.session import Conversation
from toolrein.store import open_store

WHO, TOOLS = Identity("default", "s"), [Tool("look")]


class Rig:
    """An enforcer, its observer, and a store that can be down, or commit and lose the answer."""

    def __init__(self, store, without_store):
        self.store, self.fault, self.tries, self.reported, self.meanwhile = store, None, 0, [], []
        self.policy = Policy(load(json.dumps({"defaults": {"without_store": without_store}})))
        self.enforcer = Enforcer(self, self.policy, self, None)
        self.direct = DirectCalls(self.enforcer, b"key")

    async def keep_in_step(self):
        pass

    async def run(self, work):
        self.tries += 1
        if self.meanwhile:
            await self.meanwhile.pop(0)()
        result = None if self.fault == "down" else await self.store.run(work)
        if self.fault:
            raise StoreDown("injected")
        return result

    def committed(self, committed):
        self.reported += [type(each).__name__ for each in committed.records]

    def store_failed(self):
        pass

    async def go_down(self):
        self.fault = "down"
        with pytest.raises(StoreDown):
            await self.enforcer.catch_up()

    async def come_back(self):
        self.fault = None
        await self.enforcer.catch_up()

    async def reading(self, kind):
        session, call_id = await self.direct.open(WHO, TOOLS), ""
        if kind != "resource":
            [decision] = await self.direct.decide(session, Call(call_id := "c1", "look", "{}"))
            assert decision.released
        now = self.enforcer.clock.now()
        return session, Reading(
            "look", "{}", [Result(None, call_id, "Seen.")], now, now, kind == "unanswered"
        )

    def recorded(self, kind):
        query = "SELECT count(*) FROM audit WHERE kind = ?"
        return self.store.read_sync(lambda tx: tx.db.execute(query, (kind,)).fetchone()[0])


@pytest.fixture
def play(tmp_path):
    with open_store(str(tmp_path / "store.db")) as store:
        yield lambda scene, without_store="text": asyncio.run(scene(Rig(store, without_store)))


@pytest.mark.parametrize("without_store", ["refuse", "text"])
@pytest.mark.parametrize("kind", ["answered", "unanswered", "resource"])
def test_an_mcp_result_is_recorded_once_though_commits_lose_their_answers(play, kind, without_store):
    async def scene(rig):
        session, reading = await rig.reading(kind)
        rig.fault = "answer lost"
        await rig.direct.finish(session, reading)
        with pytest.raises(StoreDown):
            await rig.enforcer.catch_up()
        await rig.come_back()
        assert rig.recorded("result") == 1

    play(scene, without_store)


def test_an_mcp_result_does_not_wait_for_a_store_that_is_down_and_reaches_telemetry_later(play):
    async def scene(rig):
        session, reading = await rig.reading("answered")
        await rig.go_down()
        tries = rig.tries
        await rig.direct.finish(session, reading)
        assert rig.tries == tries
        await rig.come_back()
        assert rig.reported.count("ResultRecord") == rig.recorded("result") == 1

    play(scene)


def test_open_requests_with_tools_are_recorded_though_text_has_filled_the_backlog(play, monkeypatch):
    async def scene(rig):
        session, reading = await rig.reading("answered")
        chat = await rig.enforcer.open(rig.policy, WHO, Conversation(TOOLS))
        await rig.go_down()
        monkeypatch.setattr(backlog, "_MOST_WRITES", 0)
        await rig.direct.finish(session, reading)
        await rig.enforcer.decide(chat, [[]], Spend(request()))
        await rig.come_back()
        assert (rig.recorded("result"), rig.recorded("request")) == (1, 1)

    play(scene)


def test_a_call_released_as_the_store_comes_back_keeps_its_journal(play):
    async def scene(rig):
        session = await rig.enforcer.open(rig.policy, WHO, Conversation(TOOLS))
        await rig.go_down()
        rig.fault = None
        [decision] = await rig.enforcer.decide(session, [[Call("c1", "look", "{}")]])
        assert decision.released
        await rig.enforcer.save(session, JournalChanges({"note": 1}), None)
        await rig.come_back()
        assert await rig.enforcer.journal_of(rig.policy, "default", "s") == {"note": 1}

    play(scene)


def test_tools_are_served_again_only_behind_all_that_was_owed(play, monkeypatch):
    monkeypatch.setattr(backlog, "_WRITES_PER_COMMIT", 1)

    async def scene(rig):
        text = await rig.enforcer.open(rig.policy, WHO, Conversation())

        async def serve_text():
            for name in "abcdefgh":
                await rig.enforcer.save(text, JournalChanges({name: 1}), None)

        await rig.go_down()
        rig.meanwhile.append(serve_text)
        recovery = asyncio.create_task(rig.come_back())
        while rig.enforcer.outage.is_down(rig.policy):  # noqa: ASYNC110
            await asyncio.sleep(0)
        session = await rig.enforcer.open(rig.policy, WHO, Conversation(TOOLS))
        await recovery
        assert set("abcdefgh") <= session.journal.keys()

    play(scene)
