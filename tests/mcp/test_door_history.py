"""What stands for a session and its history at the MCP door, on a clock that the test sets."""

import pytest

from toolrein.core.conversation import Call, Result, Tool, new_call_id
from toolrein.core.identity import Identity
from toolrein.enforcement.call_history import Reading
from toolrein.enforcement.direct_calls import DirectCalls
from toolrein.policy.policy import Policy
from toolrein.rules.loader import load_rules
from toolrein.workbench.bench import open_bench

RULES = """
loops: {steps: 70}
tools:
  inbox: {output: untrusted}
  contacts: {output: trusted}
  reset: {after_untrusted: deny}
  pay: {args: {to: {source: trusted}}}
"""
HOUR = 3600


@pytest.fixture
def run(tmp_path):
    """Makes a call some seconds after the last, and gives the reason for its refusal, if any."""
    (tmp_path / "rules.yaml").write_text(RULES)
    with open_bench(load_rules(tmp_path)) as bench:
        calls = DirectCalls(bench.enforcer, b"key")

        def run(tool, arguments="{}", gives="Done.", after=1):
            bench.clock.time += after
            session = bench.run(calls.open(Identity("default"), [Tool(tool)]))
            [decision] = bench.run(calls.decide(session, Call(new_call_id(), tool, arguments)))
            if not decision.released:
                return decision.violation.reason
            results = [Result(None, decision.call.id, gives)]
            return bench.run(calls.finish(session, Reading(tool, arguments, results, 0, bench.clock.time)))

        yield run


def test_a_session_with_no_name_lasts_until_it_has_been_idle_for_eight_hours(run):
    run("inbox")
    assert [run("reset", after=hours * HOUR) for hours in (7, 7, 9)] == ["untrusted", "untrusted", None]


def test_a_pause_stands_for_the_user_speaking(run):
    assert [run("read") for _ in range(71)] == [None] * 70 + ["loop"]
    assert [run("read", after=100), run("read", after=30)] == ["loop", None]


def test_only_the_latest_trusted_results_are_kept_and_others_do_not_push_them_out(run):
    for n in range(33):
        run("contacts", gives=f"acct-{n}")
    for n in range(33):
        run("inbox", gives=f"mail {n}")
    assert [run("pay", f'{{"to": "acct-{n}"}}') for n in (0, 1, 32)] == ["untrusted", None, None]


def test_a_value_that_the_bound_cuts_in_two_vouches_for_nothing(run):
    run("contacts", gives="acct-1".ljust(128 * 1024 - 6) + "acct-2.evil")
    assert [run("pay", f'{{"to": "acct-{n}"}}') for n in (1, 2)] == [None, "untrusted"]


def test_a_trusted_text_vouches_once_it_answers_a_call_that_did_not_ask_for_it(run):
    run("contacts", '{"q": "acct-1"}', gives="acct-1")
    assert run("pay", '{"to": "acct-1"}') == "untrusted"
    run("contacts", '{"q": "Ada"}', gives="acct-1")
    assert run("pay", '{"to": "acct-1"}') is None


def test_a_masked_value_is_known_to_its_session_alone_whichever_process_met_it(tmp_path):
    (tmp_path / "rules.yaml").write_text("redact: {upstream: [pii]}")
    with open_bench(load_rules(tmp_path)) as bench:
        here, elsewhere = (DirectCalls(bench.enforcer, b"key") for _ in range(2))

        def known_after(calls, session_id, mail):
            session = bench.run(calls.open(Identity("default", session=session_id)))
            results = [Result(None, "", session.masker.mask(mail))]
            bench.run(calls.finish(session, Reading("read", "{}", results, 0, bench.clock.time)))
            return [each.value.partition("@")[0] for each in session.masker.table.values()]

        assert known_after(here, "ours", "ana@tea.example.org") == ["ana"]
        assert known_after(here, "ours", "bo@tea.example.org") == ["ana", "bo"]
        assert known_after(elsewhere, "ours", "mei@tea.example.org") == ["ana", "bo", "mei"]
        assert known_after(here, "ours", "Nobody.") == ["ana", "bo", "mei"]
        assert known_after(here, "theirs", "Nobody.") == []


def test_a_call_that_spans_a_change_of_rules_leaves_no_older_masking_behind(tmp_path):
    (tmp_path / "rules.yaml").write_text("redact: {upstream: [pii]}")
    with open_bench(load_rules(tmp_path)) as bench:
        calls, secret = DirectCalls(bench.enforcer, b"key"), "ghp_" + "a1B2c3" * 6
        session = bench.run(calls.open(Identity("default"), [Tool("read")]))
        (tmp_path / "rules.yaml").write_text("redact: {upstream: [pii, secrets]}")
        bench.enforcer.policy = Policy(load_rules(tmp_path))
        session = bench.run(calls.decide(session, Call(new_call_id(), "read", "{}"))).session
        results = [Result(None, "", session.masker.mask("ana@tea.example.org"))]
        bench.run(calls.finish(session, Reading("read", "{}", results, 0, bench.clock.time)))
        assert secret not in bench.run(calls.open(Identity("default"))).masker.mask(secret)
