"""A reply is given back copies of its calls, and knows each by its `native` alone."""

import json
import secrets
from random import Random

import pytest
from fuzz import seeds
from fuzz.requests import BY_NAME, read
from msgspec.structs import replace

from support import converse, gemini
from support.script import call, reply
from toolrein.dialects.base import Ending, ReplyOptions

TURN = reply(call("look", at="door"), call("wipe", at="disk"), reasoning="Hm.")

pytestmark = [
    pytest.mark.parametrize("dialect", BY_NAME),
    pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"]),
]


def upstream_bytes(dialect, streamed):
    if dialect == "converse":
        return b"".join(converse.render(TURN, seeds.REQUESTS[dialect], streamed).parts)
    if dialect == "gemini":
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        return b"".join(gemini.render(TURN, f"models/m:{method}").parts)
    return b"".join(seeds.MOCKS[dialect].render(TURN, json.loads(seeds.requests(dialect)[streamed])).parts)


def received(dialect, streamed, data):
    """The closed reply, and what the client has had of it."""
    method = "streamGenerateContent" if streamed else "generateContent"
    answer = read(dialect, seeds.requests(dialect)[streamed], method, "alt=sse").reply(
        streamed, ReplyOptions()
    )
    return answer, answer.feed(data) + answer.close()


def test_copies_give_what_the_originals_do(monkeypatch, dialect, streamed):
    data = upstream_bytes(dialect, streamed)

    def outcome(copy):
        monkeypatch.setattr(secrets, "token_bytes", Random(0).randbytes)
        answer, _ = received(dialect, streamed, data)
        ((look, wipe),) = answer.calls()
        transcript = answer.transcript([(copy(look), "No."), (copy(wipe), "No.")])
        rest = answer.finish([Ending([copy(look)], ["No."])])
        return transcript, rest, answer.saved_states(), answer.shown, answer.delivered_text

    assert outcome(replace) == outcome(lambda original: original)


def test_the_client_gets_the_id_and_arguments_of_the_copy(dialect, streamed):
    answer, sent = received(dialect, streamed, upstream_bytes(dialect, streamed))
    ((look, _),) = answer.calls()
    sent += answer.finish([Ending([replace(look, id="call_edited", arguments='{"at":"gate"}')], ["No."])])

    ((delivered,),) = received(dialect, streamed, sent)[0].calls()
    assert (delivered.id, delivered.name) == ("call_edited", "look")
    assert json.loads(delivered.arguments) == {"at": "gate"}
    assert json.loads(look.arguments) == {"at": "door"}
