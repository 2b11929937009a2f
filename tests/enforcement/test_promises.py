"""Random mixes of features, driven through the enforcer and checked against a simple model of the promises."""

import asyncio
import json
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    precondition,
    rule,
    run_state_machine_as_test,
)
from msgspec.structs import replace

from support.guards import load
from toolrein.approvals import deciding
from toolrein.approvals.people import THE_ADMIN
from toolrein.approvals.stops import set_switch
from toolrein.core.conversation import Call, Message, ModelTurn, Result, Tool, Usage
from toolrein.core.errors import StoreDown
from toolrein.core.identity import Identity
from toolrein.core.records import RequestRecord
from toolrein.enforcement import backlog, budgets, commit, grants
from toolrein.enforcement.enforcer import Enforcer
from toolrein.enforcement.records import common_fields
from toolrein.policy.advice import advice_for, note_for
from toolrein.policy.masking import Masker
from toolrein.policy.policy import Policy
from toolrein.policy.session import Conversation
from toolrein.store import open_store

SECRET = "ghp_" + "Zq7Lm2Xc9Vb4Nk8Rt5Yw1Hs6Df3Gj0PaUe4K"
NAMES = ["search", "refund", "deploy", "login"]
TOOLS = [Tool(name) for name in NAMES]
RATE = 2


def policy_for(banned=None, tight=False):
    tools = {
        "search": {"rate": f"{RATE}/second", "retry": {"max": 9, "strategy": "exponential_backoff"}},
        "refund": {"requires_approval": True, "once": ["order"]},
        "deploy": {"serial": True},
        "login": {
            "requires_approval": True,
            "unmask": True,
            "args": {"token": {"max_length": 9 if tight else 99}},
        },
    }
    if banned:
        tools[banned]["deny"] = True
    limits = [{"per": "all", "tokens": 10**9}]
    rules = {"tools": tools, "limits": limits, "redact": {"upstream": ["secrets"]}, "loops": {"repeats": 20}}
    return Policy(load(json.dumps(rules)))


class RolledBack(Exception):
    pass


class World:
    """The clock, the people and the store's faults, all under the test's control."""

    def __init__(self, store):
        self.store, self.time = store, 1.8e9
        self.faults = {}  # by task: what befalls its next transaction
        self.sleepers, self.holds = [], []

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.sleepers.append((self.time + seconds, woken := asyncio.Event()))
        await woken.wait()

    async def wait(self, approval_ids, seconds):
        self.holds.append((asyncio.current_task(), approval_ids, woken := asyncio.Event()))
        await woken.wait()

    async def read(self, work):
        return await self.store.read(work)

    async def keep_in_step(self):
        await asyncio.sleep(0)  # as a busy store does

    async def run(self, work):
        """A fault strikes after the work has been done once, as a failed COMMIT does."""

        def in_vain(tx):
            work(tx)
            raise RolledBack

        fault = self.faults.pop(asyncio.current_task(), None)
        if fault:
            with suppress(RolledBack):
                await self.store.run(in_vain)
        if fault in (StoreDown, RuntimeError):
            raise fault("injected")
        return await self.store.run(work)

    def committed(self, committed):
        assert SECRET[:8] not in repr(committed.records)

    def store_failed(self):
        pass


@dataclass
class Model:
    """What has happened, kept without the code under test."""

    banned: str | None = None
    tight: bool = False
    stopped: str | None = None
    searches: list = field(default_factory=list)  # the times of the releases
    refunded: set = field(default_factory=set)  # orders
    approved: dict = field(default_factory=dict)  # by id: the arguments, and the reasons that were shown
    requests: int = 0
    denied: set = field(default_factory=set)  # call ids


calls = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=1, max_size=3)
words = st.sampled_from(["approve"] * 4 + ["edit", "reject", None])
seldom_a_name = st.sampled_from([None] * 8 + NAMES)
faults = st.sampled_from([*[None] * 8, "busy", StoreDown, RuntimeError])


class Promises(RuleBasedStateMachine):
    def __init__(self, names):
        super().__init__()
        self.names = names
        self.closing = ExitStack()
        self.path = Path(self.closing.enter_context(TemporaryDirectory()), "store.db")
        self.loop = self.closing.enter_context(asyncio.Runner()).get_loop()
        self.world = World(open_store(str(self.path)))
        self.enforcer = Enforcer(self.world, policy_for(), self.world, self.world, self.world)
        self.model, self.tasks, self.made = Model(), [], 0

    def teardown(self):
        with self.closing:
            try:
                self.shut_down()
            finally:
                self.world.store.close()

    def settle(self):
        async def spin():
            for _ in range(40):
                await asyncio.sleep(0)

        self.loop.run_until_complete(spin())
        done, self.tasks = [t for t in self.tasks if t.done()], [t for t in self.tasks if not t.done()]
        for error in [task.exception() for task in done]:
            if error:
                raise error

    def query(self, sql):
        return self.world.store.read_sync(lambda tx: tx.db.execute(sql).fetchall())

    def verdicts(self):
        records = [
            json.loads(body) for (body,) in self.query("SELECT body FROM audit WHERE kind = 'verdict'")
        ]
        return [(each["call_id"], each["verdict"]) for each in records]

    async def door(self, wanted, is_retry, fault):
        enforcer, policy = self.enforcer, self.enforcer.policy
        masker = Masker(policy.scanner, b"key", "default")
        history = [Message("user", f"Use {SECRET}")]
        placeholder = masker.mask(history[0].text).split()[-1]
        made = []
        for name, n in wanted:
            self.made += 1
            arguments = {"refund": {"order": n, "ref": self.made}, "login": {"token": placeholder, "n": n}}
            made.append(Call(f"call_{self.made}", name, json.dumps(arguments.get(name, {}))))
        if is_retry:
            failed = Call("failed", "search", "{}")
            history += [ModelTurn("", [failed]), Result(failed, "failed", "Error: busy")]
        session = await enforcer.open(policy, Identity("default", "s"), Conversation(TOOLS, history))
        session, usage, verdicts = replace(session, masker=masker), Usage(10, 5), None
        about = dict.fromkeys(["dialect", "provider", "server", "model", "parent_span_id"], "")
        record = RequestRecord(
            **common_fields(session),
            **about,
            time=0,
            stream=False,
            tools_offered=(),
            tools_hidden=(),
            usage=usage,
        )
        with enforcer.reservation(None, usage) as reservation:
            await enforcer.reserve(session, reservation, usage)
            self.model.requests += 1
            spend, self.world.faults[asyncio.current_task()] = budgets.Spend(record, reservation), fault
            try:
                verdicts = await enforcer.decide(session, [made], spend)
                if verdicts.is_held:
                    assert not any(each.released for each in verdicts)
                    verdicts = await enforcer.wait(verdicts)
            except (StoreDown, RuntimeError, asyncio.CancelledError) as error:
                if verdicts is None:
                    await enforcer.abandon(session, [made], spend, error)
                    self.model.denied |= {call.id for call in made}
            else:
                self.deliver(verdicts, placeholder)

    def deliver(self, verdicts, placeholder):
        model, now, on_record = self.model, self.world.time, self.verdicts()
        assert sum(each.released and each.call.name == "deploy" for each in verdicts) <= 1
        for decision in verdicts:
            name, in_window = decision.call.name, sum(time > now - 1 for time in model.searches)
            if not decision.released:
                said = advice_for(verdicts.session, decision) + note_for(self.enforcer.policy, decision, "")
                assert SECRET[:8] not in said, "a secret was quoted"
                assert decision.violation.reason != "rate" or in_window == RATE, "refused below the rate"
                if decision.state == "denied" and decision.violation.reason != "rejected":
                    model.denied.add(decision.call.id)
                continue
            arguments = json.loads(decision.call.arguments)
            assert on_record.count((decision.call.id, "allowed")) == 1, "released unrecorded"
            assert name not in (model.banned, model.stopped) and not (name == "login" and model.tight)
            if name in ("refund", "login"):
                approved, shown = model.approved.pop(decision.approval.id)
                assert arguments == approved
            else:
                assert arguments == json.loads(decision.original.arguments.replace(placeholder, SECRET))
            if name == "search":
                assert in_window < RATE, "released above the rate"
                model.searches.append(now)
            if name == "refund":
                assert arguments["order"] not in model.refunded or "released before" in shown, (
                    "an unseen duplicate"
                )
                model.refunded.add(arguments["order"])

    @rule(wanted=calls, is_retry=st.booleans(), fault=faults, clients=st.integers(1, 3))
    def reply(self, wanted, is_retry, fault, clients):
        wanted = [(self.names[pick % len(self.names)], n) for pick, n in wanted]
        self.tasks += [self.loop.create_task(self.door(wanted, is_retry, fault)) for _ in range(clients)]
        self.settle()

    @rule(seconds=st.sampled_from([0.25, 1, 8]))
    def let_time_pass(self, seconds):
        self.world.time += seconds
        for until, woken in self.world.sleepers:
            if until <= self.world.time:
                woken.set()
                self.settle()
        self.world.sleepers = [each for each in self.world.sleepers if not each[1].is_set()]

    @precondition(lambda self: self.world.holds)
    @rule(
        endings=st.lists(st.tuples(st.integers(0, 3), words, faults), min_size=1, max_size=4),
        tight=st.booleans(),
    )
    def end_holds(self, endings, tight):
        self.reload(self.model.banned, tight)
        for ending in endings:
            if self.world.holds:
                self.end_a_hold(*ending)

    def end_a_hold(self, pick, word, fault):
        task, ids, woken = self.world.holds.pop(pick % len(self.world.holds))
        policy, now = self.enforcer.policy, self.world.time

        def decide(tx):
            for approval in map(tx.approvals.get, ids if word else ()):
                about = tx, policy.ruleset, policy.redactor, THE_ADMIN, approval.id, now
                if approval.status == "pending" and word == "reject":
                    deciding.reject(*about)
                elif approval.status == "pending":
                    edit = {"note": "edited"} if word == "edit" else {}
                    deciding.approve(*about, approval.shown | edit)
                    self.model.approved[approval.id] = approval.arguments | edit, " ".join(approval.why)

        self.world.store.run_sync(decide)
        self.world.faults[task] = fault
        woken.set()
        self.settle()

    @precondition(lambda self: self.tasks)
    @rule(pick=st.integers(0, 3))
    def hang_up(self, pick):
        self.tasks[pick % len(self.tasks)].cancel()
        self.settle()

    @rule(banned=seldom_a_name, tight=st.booleans())
    def reload(self, banned, tight):
        self.enforcer.policy, self.model.banned, self.model.tight = policy_for(banned, tight), banned, tight

    @rule(name=seldom_a_name)
    def move_the_stop(self, name):
        self.model.stopped = name
        for each in NAMES:
            about = "tool", each, each == name, "admin", None, self.world.time
            self.world.store.run_sync(lambda tx, about=about: set_switch(tx, *about))

    @rule()
    def restart(self):
        self.shut_down()
        self.world.store.close()
        self.world.store = open_store(str(self.path))
        self.enforcer = Enforcer(self.world, self.enforcer.policy, self.world, self.world, self.world)

    def shut_down(self):
        self.world.holds, self.world.sleepers = [], []
        for task in self.tasks:
            task.cancel()
        self.settle()
        self.loop.run_until_complete(self.enforcer.close())
        assert self.query("SELECT COUNT(*) FROM reservations") == [(0,)], "a reservation was left"
        assert self.query("SELECT COUNT(*) FROM audit WHERE kind = 'request'") == [(self.model.requests,)], (
            "unrecorded"
        )
        assert {(each, "denied") for each in self.model.denied} <= set(self.verdicts()), (
            "a denial is unrecorded"
        )

        assert not any(SECRET[:12].encode() in path.read_bytes() for path in self.path.parent.iterdir())


# A run that keeps to one tool gets further with it.
MIXES = {"all": NAMES, "retries": ["search"], "refunds": ["refund"], "secrets": ["login"]}


def explore(mix):
    chosen = settings(
        max_examples=40,
        stateful_step_count=40,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(seed(1)(lambda: Promises(MIXES[mix])), settings=chosen)


@pytest.mark.parametrize("mix", MIXES)
def test_the_promises_hold_in_any_mix_of_features(mix):
    explore(mix)


def window_fixed_before_the_back_off(patch):
    charges_at, run, waited = commit.limits.charges_at, commit.Commit.run, [0]
    patch(
        commit.Commit, "run", lambda self, *args: (waited.append(self.verdicts.waited), run(self, *args))[1]
    )
    patch(
        commit.limits, "charges_at", lambda policy, claims, now: charges_at(policy, claims, now - waited[-1])
    )


def unmasked_call_judged_as_if_the_model_wrote_it(patch):
    judge_again = grants.judge_again

    def forgetful(verdicts, *rest):
        by_choice = [
            [replace(each, call=replace(each.call)) for each in choice] for choice in verdicts.by_choice
        ]
        for decision in (each for choice in by_choice for each in choice):
            decision.original.arguments = decision.call.arguments
        return judge_again(replace(verdicts, by_choice=by_choice), *rest)

    patch(grants, "judge_again", forgetful)


def grant_waives_everything(patch):
    patch(grants.Grants, "_was_seen", lambda *_: True)


def denial_dropped_while_the_store_is_down(patch):
    without_store = commit.Commit.without_store

    def forgetful(self):
        verdicts, records, write = without_store(self)
        del records[1:]
        return verdicts, records, write

    patch(commit.Commit, "without_store", forgetful)


def backlog_lost_at_shutdown(patch):
    patch(backlog.Backlog, "close", lambda self: asyncio.sleep(0))


def reservation_kept_after_a_failed_commit(patch):
    without_store = commit.Commit.without_store

    def forgetful(self):
        self.spend = self.spend and replace(self.spend, reservation=None)
        return without_store(self)

    patch(commit.Commit, "without_store", forgetful)
    patch(budgets.Reservation, "__exit__", lambda *_: None)


def commit_edits_its_decisions(patch):
    run = commit.Commit.run

    def editing(self, tx, now):
        self.verdicts, committed = run(self, tx, now)
        return self.verdicts, committed

    patch(commit.Commit, "run", editing)


@pytest.mark.parametrize(
    ("bug", "mix", "complaint"),
    [
        (window_fixed_before_the_back_off, "retries", "released above the rate"),
        (unmasked_call_judged_as_if_the_model_wrote_it, "secrets", "a secret was quoted"),
        (grant_waives_everything, "refunds", "an unseen duplicate"),
        (denial_dropped_while_the_store_is_down, "all", "a denial is unrecorded"),
        (backlog_lost_at_shutdown, "all", "a reservation was left"),
        (reservation_kept_after_a_failed_commit, "all", "a reservation was left"),
        (commit_edits_its_decisions, "all", "unrecorded"),
    ],
)
def test_the_model_notices_a_broken_promise(monkeypatch, bug, mix, complaint):
    bug(monkeypatch.setattr)
    with pytest.raises(AssertionError, match=complaint):
        explore(mix)
