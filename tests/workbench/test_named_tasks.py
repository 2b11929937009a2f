"""Shadow mode lets a request go on without the task that it named. The log keeps the name."""

import pytest
from msgspec.structs import replace

from support.agent import Agent
from support.provider import call, reply
from support.proxy import eventually, json_lines, sha256
from toolrein.core.records import RequestRecord
from toolrein.rules.loader import load_rules
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.recorded import records_in

RULES = f"""
mode: shadow
tasks: {{docs: {{}}, closed: {{}}}}
agents: {{bot: {{key_sha256: "{sha256("client-key")}", tasks: [docs]}}}}
"""
TOKEN = "ghp" + "_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
SESSIONS = {
    "unknown": {"task": "billing"},
    "streamed": {"prefix": "/t/refunds", "stream": True},
    "forbidden": {"task": "closed"},
    "known": {"task": "DOCS"},
    "default": {},
    "secret": {"task": TOKEN},
    "long": {"task": "word-" * 400},
}


@pytest.fixture(scope="module")
def log(proxy, shared_provider):
    shared_provider.reset()
    for session, options in SESSIONS.items():
        shared_provider.script(reply(call("search", q=session)))
        Agent(proxy, "search", session=session, **options).say()
    eventually(lambda: len(proxy.audit()) == len(SESSIONS))
    with open_store(str(proxy.store)) as store:
        return list(records_in(store, AuditQuery()))


def replayed(proxy, rules, *args):
    rows = json_lines(proxy.cli("replay", "--rules", rules, "--json", *args).stdout)
    return {(row["kind"], row["session"]): row["now"] and row["now"]["verdict"] for row in rows}


def test_the_name_is_recorded_fit_to_be_kept_and_grants_nothing(proxy, log):
    named = {record.session: record.named_task for record in log if isinstance(record, RequestRecord)}
    assert [named[each] for each in ("unknown", "streamed", "default")] == ["billing", "refunds", None]
    assert len(named["long"]) == 256
    assert TOKEN not in repr(log) + proxy.log
    assert {record.task for record in log} == {"docs"}
    assert "billing" not in proxy.metrics()


def test_learn_drafts_the_named_tasks_and_counts_those_that_it_cannot(proxy, log, tmp_path):
    draft = tmp_path / "rules.yaml"
    result = proxy.cli("learn", "--output", draft)
    assert set(load_rules(draft).rules.tasks) == {"billing", "refunds", "closed", "docs"}
    assert "tasks: [docs, billing, closed, refunds]" in draft.read_text()
    for text in (result.stderr, draft.read_text()):
        assert "those requests are refused (2)" in text
    assert replayed(proxy, draft) == {
        **{("request", session): "allowed" for session in ("unknown", "streamed", "forbidden")},
        **{("call", session): None for session in ("secret", "long")},
    }


def test_replay_refuses_the_calls_of_a_request_whose_task_is_lacking(proxy, log, tmp_path):
    (tmp_path / "new.yaml").write_text("tasks: {docs: {}, billing: {tools: [other]}}")
    changed = replayed(proxy, tmp_path / "new.yaml", "--tool", "search")
    assert {session for (_, session), now in changed.items() if now == "denied"} == {
        "unknown",
        "streamed",
        "forbidden",
    }
    assert replayed(proxy, proxy.rules) == {}


def test_a_log_from_before_names_were_recorded_is_warned_of(proxy, log, tmp_path):
    old = [replace(record, named_task=None) for record in log if record.session == "unknown"]
    with open_store(str(tmp_path / "old.db")) as store:
        store.run_sync(lambda tx: tx.audit.append(old))
    where, draft = ("--store", tmp_path / "old.db"), tmp_path / "rules.yaml"
    assert "those requests are refused (1)" in proxy.cli("learn", *where, "--output", draft).stderr
    assert replayed(proxy, draft, *where) == {("call", "unknown"): None}
