"""Masking that is remembered from earlier turns gives what masking afresh would."""

import json
import random

import pytest

from toolrein.dialects.base import Address
from toolrein.dialects.registry import DIALECTS
from toolrein.policy.masking import Masker, Scanner
from toolrein.policy.redaction import Redactor

WORDS = ["plum" + "-Harbour" + "-71", "fig" + "-Quay" + "-9042"]
TEXTS = ["hello", "mei@example.com", *WORDS, *(f"password: {word}" for word in WORDS)]
BODIES = {
    "chat": lambda texts: {"messages": [{"role": "user", "content": text} for text in texts]},
    "anthropic": lambda texts: {
        "system": texts[0],
        "messages": [{"role": "user", "content": text} for text in texts],
    },
    "responses": lambda texts: {"input": [{"role": "user", "content": text} for text in texts]},
    "converse": lambda texts: {"messages": [{"role": "user", "content": [{"text": text}]} for text in texts]},
    "gemini": lambda texts: {"contents": [{"role": "user", "parts": [{"text": text}]} for text in texts]},
}


def new_scanner():
    return Scanner(Redactor(), ("secrets", "pii"))


def masked(dialect, texts, scanner, agent="one"):
    body = json.dumps({"model": "m", "max_tokens": 9, **BODIES[dialect.name](texts)}).encode()
    request = dialect.read(body, Address("/v1beta/models/m:generateContent", ""))
    masker = Masker(scanner, b"k" * 32, agent, dialect.name)
    request.use_mask_memory(masker)
    request.mask(masker.mask)
    first = request.encode()
    request.append([])  # as a re-ask does, which has all messages written again
    assert request.encode() == first
    return first, masker.table, masker.known_by_context


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_what_other_conversations_left_in_memory_changes_nothing(dialect):
    rng, shared = random.Random(1), new_scanner()
    openings = [[], rng.choices(TEXTS[:4], k=14), rng.choices(TEXTS, k=31)]
    for _ in range(90):
        texts = rng.choice(openings) + rng.choices(TEXTS, k=rng.randint(1, 6))
        agent = rng.choice(["one", "two"])
        assert masked(dialect, texts, shared, agent) == masked(dialect, texts, new_scanner(), agent)


def test_each_turn_of_a_growing_conversation_begins_with_the_turn_before():
    texts, scanner, before = random.Random(2).choices(TEXTS, k=40), new_scanner(), []
    for length in range(1, 41):
        messages = json.loads(masked(DIALECTS[0], texts[:length], scanner)[0])["messages"]
        assert (messages[:-1], len(messages)) == (before, length)
        assert ("[[" in messages[-1]["content"]) >= (texts[length - 1] not in ("hello", *WORDS))
        before = messages


def test_a_text_that_comes_again_after_its_secret_was_named_is_masked():
    body, _, _ = masked(DIALECTS[0], [WORDS[0], f"password: {WORDS[0]}", WORDS[0]], new_scanner())
    before, _, after = (message["content"] for message in json.loads(body)["messages"])
    assert before == WORDS[0]
    assert after.startswith("[[password:")
