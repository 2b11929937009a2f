import json
import os
import subprocess
import sys

from support.audit_records import append, verdict
from toolrein.store.audit import feed
from toolrein.store.audit.feed import Feed


def test_one_process_at_a_time_exports_and_the_next_goes_on_from_there(store):
    one, other = Feed(store), Feed(store)
    append(store, verdict(1), verdict(2), verdict(3))
    assert (one.backlog(), other.backlog(), one.backlog()) == (3, 0, 3)
    one.mark_sent(one.unsent(2)[1])
    assert (other.backlog(), one.backlog()) == (1, 0)
    assert [json.loads(body)["ref"] for body in other.unsent(9)[0]] == ["3"]


def test_a_lapsed_lease_is_taken_over_and_its_holder_cannot_turn_the_cursor_back(store, monkeypatch):
    monkeypatch.setattr(feed, "LEASE_SECONDS", -1)
    slow, other = Feed(store), Feed(store)
    append(store, verdict(1), verdict(2))
    assert slow.backlog() == other.backlog() == 2
    other.mark_sent(2)
    slow.mark_sent(1)
    assert other.backlog() == 0


def test_the_lease_of_a_dead_process_is_not_waited_for(store, monkeypatch):
    dead, other = Feed(store), Feed(store)
    append(store, verdict(1))
    with subprocess.Popen([sys.executable, "-Sc", ""]) as ended, monkeypatch.context() as patch:
        ended.wait()
        patch.setattr(os, "getpid", lambda: ended.pid)
        assert dead.backlog() == 1
    assert other.backlog() == 1


def test_a_lease_dated_far_ahead_does_not_stop_export(store, monkeypatch):
    first, second = Feed(store), Feed(store)
    append(store, verdict(1))
    next_month = feed.time.time() + 30 * 86_400
    with monkeypatch.context() as patch:
        patch.setattr(feed.time, "time", lambda: next_month)
        assert first.backlog() == 1
    assert second.backlog() == 1
