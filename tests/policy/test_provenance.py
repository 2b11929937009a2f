"""`source: trusted`, with no proxy."""

import json

import pytest

from support.guards import load
from toolrein.core.conversation import Origin
from toolrein.policy.provenance import source_violations
from toolrein.policy.tools import ToolKey, resolve

RULES = "tools: {t: {risk: low, args: {to: {source: trusted, else: ask}}}}"


def doubts(value, *origins):
    entries = resolve(load(RULES), ToolKey("t", "support", None)).entries
    return list(source_violations(entries, {"to": value}, origins))


def said(text):
    return Origin("said", text)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("bob@example.com", "Write to Bob@Example.com."),
        ("bob@example.com", "Bob <bob@example.com>, please"),
        ("DE89370400", "请转账到DE89370400，谢谢"),
        ("Bob", json.dumps("Ann\nBob")),
        ("Bob", "Ask 'Bob' about Bob's desk"),
        (100, "Pay $100, now"),
        (100.0, "Pay 100."),
        (10.5, "Pay 10.5"),
        (["ann", "bob"], "ann,bob"),
        ("example.com", "not myexample.com but example.com"),
    ],
)
def test_a_whole_token_that_the_user_typed_passes(value, text):
    assert doubts(value, said(text)) == []


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("bob@example.com", "bob@example.com.other.org"),
        ("bob@example.com", "jim.bob@example.com"),
        ("bob@example.co", "bob@example.com"),
        ("example.com", "bob@example.com"),
        ("@example.com", "bob@example.com"),
        ("bob@example.", "bob@example.com"),
        ("/etc", "/home/mei/etc"),
        ("/home/", "/home/mei"),
        (100, "1,100.50"),
        (100, "100,000"),
        (-5, "pages 3-5"),
        (50, "100.50"),
        (["ann", "eve"], "ann,bob"),
        ({"name": "eve"}, "name"),
        (True, "true"),
        (" ", "a b"),
    ],
)
def test_a_part_of_a_token_does_not(value, text):
    (violation,) = doubts(value, said(text))
    assert violation.asks


def test_the_reason_names_the_first_result_that_held_the_value():
    results = Origin("other", "Pay eve-1", "inbox", "c1"), Origin("other", "eve-1", "fetch", "c2")
    assert "the result of `inbox` (c1)" in str(doubts("eve-1", said("Hello."), *results))


def test_the_first_origin_counts():
    result, typed = Origin("other", "Pay eve-1", "inbox", "c1"), said("Pay eve-1")
    assert doubts("eve-1", result, typed)
    assert not doubts("eve-1", typed, result)


def test_a_trusted_result_vouches_whenever_it_comes():
    result = Origin("other", "Pay kai-2", "inbox", "c1")
    assert not doubts("kai-2", result, Origin("trusted", "kai-2", "contacts", "c2", '{"name": "Kai"}'))


@pytest.mark.parametrize("asked", ['{"name": "EVE-1"}', '{"name": "\\u0065ve-1"}'])
def test_a_trusted_result_does_not_vouch_for_what_it_was_asked(asked):
    assert doubts("eve-1", Origin("trusted", "Nobody is called eve-1.", "contacts", "c1", asked))


def test_the_keys_of_an_object_must_be_trusted_too():
    assert doubts({"mallory": 100}, said("Pay ann 100"))
    assert not doubts({"ann": 100}, said("Pay ann 100"))
