import json
import logging
import os
import time

import pytest
from pydantic import ValidationError

from support.audit_records import append, sql, verdict
from support.proxy import eventually
from toolrein.rules.audit import Audit
from toolrein.server import retention
from toolrein.server.retention import Retention
from toolrein.store.audit import pruning
from toolrein.store.audit.feed import Feed
from toolrein.store.audit.log import AuditLog
from toolrein.store.audit.verification import verify

DAY = 86_400


def add(store, *ages):
    append(store, *(verdict(f"{n}-{age}", time=time.time() - age * DAY) for n, age in enumerate(ages)))


def calls(path):
    return [seq for (seq,) in sql(path, "SELECT seq FROM audit WHERE kind = 'verdict' ORDER BY seq")]


def prunes(path):
    rows = sql(path, "SELECT body FROM audit WHERE kind = 'prune' ORDER BY seq")
    return [json.loads(body) for (body,) in rows]


def move_clock(patch, days):
    real = time.time
    patch.setattr(time, "time", lambda: real() + days * DAY)


@pytest.mark.parametrize(("written", "days"), [("400d", 400), ("7y", 2555), ("2 Years", 730), ("24h", 1)])
def test_keep_takes_days_and_years(written, days):
    assert Audit(keep=written).keep == days * DAY


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (0, "leave `keep` out"),
        ("1m", "minutes"),
        (90, "unit"),
        (10**6, "unit"),
        ("6mo", "unit"),
        ("", "unit"),
    ],
)
def test_keep_refuses_what_looks_like_a_slip(written, said):
    with pytest.raises(ValidationError, match=said):
        Audit(keep=written)


def test_a_pass_verifies_only_what_it_removes(store, path, monkeypatch):
    add(store, *[50] * 5, *[1] * 100)
    checked, is_authentic = [], AuditLog.is_authentic
    monkeypatch.setattr(retention, "ROUND_ROWS", 3)
    with monkeypatch.context() as patch:
        patch.setattr(AuditLog, "is_authentic", lambda *each: checked.append(1) or is_authentic(*each))
        Retention(None).make_pass(store, 30 * DAY)
    assert calls(path) == list(range(6, 106))
    assert [each["through"] for each in prunes(path)] == [3, 5]
    assert len(checked) < 10
    assert verify(store).intact


def test_only_the_holder_of_the_lease_prunes(store, path):
    holder, other = Retention(None), Retention(None)
    holder.make_pass(store, 30 * DAY)
    add(store, 50, 1)
    other.make_pass(store, 30 * DAY)
    assert calls(path) == [1, 2]
    holder.make_pass(store, 30 * DAY)
    assert calls(path) == [2]


def test_an_old_prune_record_alone_is_left(store, path, monkeypatch):
    with monkeypatch.context() as patch:
        move_clock(patch, -50)
        add(store, 1)
        pruning.prune(store, time.time())
    Retention(None).make_pass(store, 30 * DAY)
    assert [each["through"] for each in prunes(path)] == [1]


@pytest.mark.parametrize("seq", [2, 3])
@pytest.mark.parametrize("damage", ["UPDATE audit SET tool = 'x'", "DELETE FROM audit"])
def test_damage_after_an_earlier_prune_is_kept(store, path, damage, seq):
    add(store, 90, 50, 50, 50, 1)
    pruning.prune(store, time.time() - 60 * DAY)
    sql(path, f"{damage} WHERE seq = ?", seq)
    with pytest.raises(pruning.WouldDiscardEvidence, match=f"Record {seq} "):
        Retention(None).make_pass(store, 30 * DAY)
    assert 4 in calls(path)


def test_a_prune_that_another_overtook_is_not_taken_for_tampering(store, path):
    add(store, 90, 70, 50, 1)
    at_the_prompt = pruning.plan(store, time.time() - 80 * DAY)
    pruning.prune(store, time.time() - 60 * DAY)
    pruning.carry_out(store, at_the_prompt)
    Retention(None).make_pass(store, 30 * DAY)
    assert (calls(path), verify(store).intact) == ([4], True)


def test_discarded_evidence_outlives_the_record_that_stated_it(store, path, monkeypatch):
    with monkeypatch.context() as patch:
        move_clock(patch, -50)
        add(store, 1)
        sql(path, "UPDATE audit SET tool = 'x'")
        pruning.prune(store, time.time(), discard_evidence=True)
    add(store, 40, 1)
    Retention(None).make_pass(store, 30 * DAY)
    assert calls(path) == [4]
    assert verify(store).discarded_evidence == ["Record 1 was edited or forged."]


def test_records_wait_for_export(store, path, caplog):
    feed, server = Feed(store), Retention(None)
    add(store, 50, 50, 50, 1)
    feed.mark_sent(1)
    server.make_pass(store, 30 * DAY)
    assert calls(path) == [2, 3, 4]
    assert "until they are exported: 2" in caplog.text
    feed.mark_sent(4)
    server.make_pass(store, 30 * DAY)
    assert calls(path) == [4]


def test_records_do_not_wait_for_export_that_was_switched_off(store, path, caplog, monkeypatch):
    with monkeypatch.context() as patch:
        move_clock(patch, -8)
        Feed(store)
    add(store, 50, 50, 1)
    Retention(None).make_pass(store, 30 * DAY)
    assert (calls(path), prunes(path)[0]["unexported"]) == ([3], 2)
    assert "never sent: 2" in caplog.text


def test_a_clock_that_leaps_ahead_removes_nothing_early(store, path, monkeypatch):
    add(store, 50, 20, 1)
    Retention(None).make_pass(store, 30 * DAY)
    move_clock(monkeypatch, 1000)
    add(store, 0)
    for _ in range(3):
        move_clock(monkeypatch, 1)
        Retention(None).make_pass(store, 30 * DAY)
    assert calls(path) == [2, 3, 5]


@pytest.mark.parametrize("path", ["sqlite"], indirect=True)
def test_a_server_that_takes_over_at_a_leap_does_not_trust_it(store, path, monkeypatch):
    add(store, 20, 1)
    holder, real = Retention(None), time.monotonic
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: real() - 100 * DAY)
        standby = Retention(None)
    holder.make_pass(store, 30 * DAY)
    standby.make_pass(store, 30 * DAY)
    move_clock(monkeypatch, 1000)
    standby.make_pass(store, 30 * DAY)
    assert calls(path) == [1, 2]


@pytest.mark.parametrize("path", ["sqlite"], indirect=True)
def test_a_long_stop_is_logged_until_the_clock_is_confirmed(store, path, monkeypatch, caplog):
    server = Retention(None)
    add(store, 20, 1)
    server.make_pass(store, 30 * DAY)
    move_clock(monkeypatch, 20)
    with caplog.at_level(logging.WARNING):
        server.make_pass(store, 30 * DAY)
    assert (calls(path), "run `toolrein audit prune --before 30d`" in caplog.text) == ([1, 2], True)
    pruning.trust_clock(store)
    server.make_pass(store, 30 * DAY)
    assert calls(path) == [2]


@pytest.mark.parametrize("path", ["sqlite"], indirect=True)
def test_a_server_follows_a_reload_and_stops_in_the_middle_of_a_pass(store, path, start_proxy):
    add(store, *[500] * 20_000, 1)
    proxy = start_proxy("{}", args=["--store", path])
    assert proxy.edit_rules("audit: {keep: 400d}")
    eventually(lambda: prunes(path))
    proxy.stop()
    assert "audit.keep pruned" in proxy.log
    assert len(calls(path)) > 1
    assert verify(store).intact


@pytest.mark.parametrize("path", ["postgres"], indirect=True)
def test_one_of_two_nodes_prunes_and_the_totals_stay_whole(store, path, start_proxy):
    add(store, *[50] * 600, 1)
    env = {"TOOLREIN_SECRET": os.environ["TOOLREIN_SECRET"]}
    nodes = [start_proxy("{}", args=["--store", path], env=env) for _ in range(2)]
    for node in nodes:
        node.write_rules("audit: {keep: 30d}")
    eventually(lambda: all("Rules reloaded" in node.log for node in nodes) and calls(path) == [601])
    for node in nodes:
        node.stop()
    assert sorted("audit.keep pruned" in node.log for node in nodes) == [False, True]
    assert (len(prunes(path)), verify(store).intact) == (1, True)
    report = nodes[0].cli("report", "--by", "tool", "--json", "--store", path)
    assert json.loads(report.stdout)["calls"] == 601
