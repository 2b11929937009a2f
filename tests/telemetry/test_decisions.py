import io
import os
import re
import subprocess
import sys

from toolrein.core.records import HiddenTool, Refusal
from toolrein.telemetry import Telemetry


def show(stream, *records):
    telemetry = Telemetry(stream)
    telemetry.emit(records)
    telemetry.close()
    return telemetry


def lines(*records):
    stream = io.StringIO()
    show(stream, *records)
    return [re.fullmatch(r"\d\d:\d\d:\d\d  (.*)", line)[1] for line in stream.getvalue().splitlines()]


def test_each_decision_is_one_line(make):
    denied = {"verdict": "denied", "reason": "rate", "detail": "over 10 a minute", "rule": "a.yaml:9"}
    assert lines(
        make.request(),
        make.verdict(),
        make.result(),
        make.verdict(**denied),
        make.verdict(**denied, shadow=True, task=None),
        make.request(status=403, refusal=Refusal("budget", "$2 is spent", "a.yaml:2")),
        make.request(status=504, error="upstream_timeout"),
        make.request(status=499),
    ) == [
        "allowed  db_query  support/db/s1",
        "denied   db_query  support/db/s1  over 10 a minute  (a.yaml:9)",
        "denied   [shadow]  db_query  support/-/s1  over 10 a minute  (a.yaml:9)",
        "refused  request for small  support/db/s1  $2 is spent  (a.yaml:2)",
        "failed   request for small  support/db/s1  504 upstream_timeout (upstream local)",
        "left     request for small  support/db/s1  the client hung up",
    ]


def test_hidden_tools_are_told_once_a_session_and_when_they_change(make):
    one = [HiddenTool("drop", "banned", "a.yaml:1")]
    two = [*one, HiddenTool("wipe", "banned", "a.yaml:1")]
    assert lines(
        make.request(tools_hidden=one),
        make.request(tools_hidden=one),
        make.request(tools_hidden=one, session="s2"),
        make.request(tools_hidden=two),
    ) == [
        "hidden   drop  support/db/s1  banned  (a.yaml:1)",
        "hidden   drop  support/db/s2  banned  (a.yaml:1)",
        "hidden   drop, wipe  support/db/s1  banned  (a.yaml:1)",
    ]


def test_many_hidden_tools_are_summed_up(make):
    hidden = [HiddenTool(f"t{n}", "risk", f"a.yaml:{n}") for n in range(100)]
    *_, last = shown = lines(make.request(tools_hidden=hidden))
    assert len(shown) == 3
    assert last.endswith("t6, t7 and 92 more  support/db/s1  above the risk ceiling  (98 rules)")


def test_names_cannot_steer_the_terminal(make):
    [line] = lines(make.verdict(tool="a\x1b[2J\r\n\u202e\x9b\ud83d查"))
    assert r"a\x1b[2J\r\n\u202e\x9b\ud83d查" in line


def test_a_terminal_gets_colour(make, monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    screen, device = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as reader, os.fdopen(device, "w") as stream:
        show(stream, make.verdict())
        assert b"\x1b[32mallowed" in reader.read(1000)


def test_a_file_gets_no_colour_and_only_what_its_encoding_holds(make, tmp_path):
    with (tmp_path / "log").open("w", encoding="ascii") as stream:
        show(stream, make.verdict(tool="查"))
    assert (tmp_path / "log").read_text().endswith("  allowed  \\u67e5  support/db/s1\n")


def test_a_closed_pipe_is_counted(make, total):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as stream:
        telemetry = show(stream, make.verdict())
    assert total(telemetry, "telemetry_dropped_total", signal="decisions", cause="failed") == 1


def test_a_process_whose_output_nobody_reads_still_ends_cleanly():
    program = """
import sys
from toolrein.telemetry import Telemetry, telemetry as module
module.CLOSE_SECONDS = 0.5
telemetry = Telemetry(sys.stdout)
for _ in range(20_000):
    telemetry.request_failed("chat", 401, "bad_key")
telemetry.close()
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()
        assert 0 < process.stdout.read().count(b"401 bad_key") < 20_000
