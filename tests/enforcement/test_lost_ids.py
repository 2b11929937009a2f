"""Calls that a Gemini client sends back without their ids, on two nodes that share PostgreSQL."""

import json

import pytest

from toolrein.core.conversation import Call, ModelTurn, Result
from toolrein.core.identity import Identity
from toolrein.dialects.base import Address
from toolrein.dialects.gemini.request import GeminiRequest
from toolrein.enforcement.session_lookup import call_keys, recover_ids
from toolrein.store import open_store
from toolrein.store.postgres.pool import Pool

AGENT = Identity("default")


@pytest.fixture
def nodes(database):
    with open_store(database) as first, open_store(database) as second:
        yield first, second


def history_of(turns):
    polled = [
        {"role": "model", "parts": [{"functionCall": {"name": "poll", "args": {}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "poll", "response": {}}}]},
    ]
    contents = [{"role": "user", "parts": [{"text": "Wait for it."}]}, *polled * turns]
    body = json.dumps({"contents": contents}).encode()
    return GeminiRequest(body, Address("/v1beta/models/m:generateContent", "")).history


def recovered(node, turns):
    history = history_of(turns)
    node.run_sync(lambda tx: recover_ids(tx, AGENT, history, 0))
    return history


def ids_in(history):
    ids = [call.id for item in history if isinstance(item, ModelTurn) for call in item.calls]
    assert ids == [item.call_id for item in history if isinstance(item, Result)]
    return ids


def play(node, ids):
    for turn, call_id in enumerate(ids):
        keys = call_keys(recovered(node, turn), ModelTurn("", [Call(call_id, "poll", "{}")]), None)
        node.run_sync(lambda tx, keys=keys: [tx.lookups.put("default", *each, 9) for each in keys.items()])


def test_an_id_from_rows_that_were_out_of_date_does_not_stay(nodes):
    first, second = nodes
    play(first, ["a1", "a2"])
    play(second, ["b1"])  # a run that is alike takes the first key over
    assert ids_in(recovered(first, 2)) == ["b1", ids_in(history_of(2))[1]]


def test_a_node_finds_a_long_run_that_it_has_not_seen_in_a_few_round_trips(nodes, monkeypatch):
    first, second = nodes
    ids, sent, query = [f"a{number}" for number in range(30)], [], Pool.query
    play(first, ids)
    recovered(second, 0)
    monkeypatch.setattr(Pool, "query", lambda *each: sent.append(each[1]) or query(*each))
    assert ids_in(recovered(second, 30)) == ids
    assert len(sent) == 3
    assert ids_in(recovered(second, 30)) == ids
    assert len(sent) == 4


def test_a_client_that_keeps_its_ids_gets_no_hints():
    history = [ModelTurn("", [Call("a1", "poll", "{}")])]
    assert list(call_keys(history, ModelTurn("", [Call("a2", "poll", "{}")]), None).values()) == ["a2"]
