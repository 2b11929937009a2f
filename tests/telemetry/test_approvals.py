import io

from toolrein.core.records import SwitchRecord
from toolrein.telemetry import Telemetry
from toolrein.telemetry.encoding import encode_spans


def test_each_vote_is_counted_and_each_wait_once(make, total):
    telemetry = Telemetry(None)
    telemetry.emit([make.decision(status="pending"), make.decision()])
    telemetry.observe_pending(3, 12.5)
    assert total(telemetry, "approval_decisions_total", decision="approved") == 2
    assert total(telemetry, "approval_wait_seconds_sum") == 7
    assert (total(telemetry, "approvals_pending"), total(telemetry, "approvals_oldest_seconds")) == (3, 12.5)


def test_lines_give_the_approval_id_and_who_acted(make):
    telemetry = Telemetry(stream := io.StringIO())
    switch = SwitchRecord(time=1.0, scope="tool", name="send", stopped=True, by="admin", why="a\nb")
    telemetry.emit([make.verdict(verdict="pending", approval_id="apr_1"), make.decision(), switch])
    telemetry.close()
    pending, approved, stopped = stream.getvalue().splitlines()
    assert "apr_1" in pending
    assert approved.endswith("apr_1 by alice after 7 s")
    assert stopped.endswith(r"stopped  tool send  by admin: a\nb")


def test_a_span_covers_the_wait_and_holds_no_arguments(make):
    decision = make.decision(edited_arguments={"to": "somebody"})
    (span,) = encode_spans({}, [decision]).resource_spans[0].scope_spans[0].spans
    assert span.end_time_unix_nano - span.start_time_unix_nano == 7 * 10**9
    assert {each.key: each.value.bool_value for each in span.attributes}["toolrein.approval.edited"]
    assert b"somebody" not in span.SerializeToString()
