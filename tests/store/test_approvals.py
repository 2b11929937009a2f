import asyncio

from support.held import hold
from toolrein.store.tables.approvals import KEPT_SECONDS


def test_an_approval_comes_back_as_it_was_put(store):
    held = hold(store, {"big": 10**30, "cut": "\ud83d", "\ud83d": 1}, request="\ud83d")
    assert store.read_sync(lambda tx: tx.approvals.get(held.id)) == held


def test_each_query_finds_only_what_concerns_it(store):
    pending = hold(store, request_digest="r")
    grant = hold(store, request_digest="r", status="approved", told=True)
    untold = hold(store, request_digest="r", status="expired")
    rejected = hold(store, status="rejected", told=True)
    used = hold(store, status="approved", outcome="released", told=True)
    other = hold(store, session="s2")

    def check(tx):
        table = tx.approvals
        assert table.in_session("default", "s1") == [pending, grant, untold, rejected]
        assert table.in_session("another", "s1") == table.by_request("another", "r") == []
        assert table.by_request("default", "r") == [pending, grant]
        assert table.pending_ids() == {pending.id, other.id}
        assert (table.pending(1), table.granted(5)) == ([pending], [grant])
        assert table.pending_summary(pending.created + 8) == (2, 8)
        assert table.recently_ended(2) == [used, rejected]

    store.read_sync(check)


def test_only_ended_approvals_are_swept_a_week_after_their_expiry(store):
    pending, ended = hold(store), hold(store, status="expired")
    for offset, left in [(-1, [pending, ended]), (1, [pending])]:
        asyncio.run(store.maintain(ended.expires + KEPT_SECONDS + offset))
        assert store.read_sync(lambda tx: tx.approvals.in_session("default", "s1")) == left
