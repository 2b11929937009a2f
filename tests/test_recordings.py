"""The replay of recordings must notice a leak or a change, or its figures would mean nothing."""

import pytest
from benchmarks.recordings.differences import differences, explanation, model_mistake
from benchmarks.recordings.replies import SeenCall, calls_in, stray_pieces

SCHEMA = {"type": "object", "required": ["path"]}


@pytest.mark.parametrize(
    "holder",
    [
        {"tool_calls": [{"function": {"arguments": '{"pa'}}]},
        {"function_call": {"name": "read"}},
        {"type": "custom_tool_call", "call_id": "call_1", "name": "read"},
        {"type": "tool_use", "name": "read"},
        {"functionCall": {"name": "read"}},
        {"toolUse": {"name": "read"}},
    ],
)
def test_a_call_is_found_in_any_dialect_at_any_depth(holder):
    assert len(calls_in([{"anywhere": [holder]}])) == 1


def test_arguments_without_their_call_are_a_leak():
    assert stray_pieces([{"type": "response.function_call_arguments.delta", "delta": "{", "output_index": 0}])


@pytest.mark.parametrize(
    ("recorded", "seen", "is_meant"),
    [
        ({"id": "used"}, {"id": "new"}, True),
        ({"id": "fresh"}, {"id": "new"}, False),
        ({"extra": None}, {}, True),
        ({"extra": "signature"}, {}, False),
        ({"custom": {"name": "read"}}, {}, False),
    ],
)
def test_only_the_changes_that_are_meant_are_explained(recorded, seen, is_meant):
    (change,) = differences("reply.choices[0].message.tool_calls[0]", recorded, seen)
    assert bool(explanation(change, {"used"}, None)) == is_meant


@pytest.mark.parametrize(
    ("name", "arguments", "is_mistake"),
    [("read", '{"path": "a"}', False), ("read", "{}", True), ("read", '{"pa', True), ("wipe", "{}", True)],
)
def test_a_refusal_is_right_only_for_a_models_mistake(name, arguments, is_mistake):
    request = {"tools": [{"name": "read", "parameters": SCHEMA}]}
    assert bool(model_mistake(SeenCall("id", name, arguments), request)) == is_mistake
