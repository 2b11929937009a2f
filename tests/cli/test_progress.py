"""Long commands draw a progress bar on a terminal, and nowhere else."""

import os
import pty
import sys
import threading
from contextlib import suppress

import pytest

from support.audit_records import append, request, verdict
from toolrein.cli import main, progress
from toolrein.store import open_store


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command on a small log, with no delay before the bar."""
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.yaml").write_text("tools: {search: {deny: true}}")
    with open_store("toolrein.db") as store:
        append(store, verdict("a"), *[request()] * 600)
    return lambda words: main([*words.split(), "--store", "toolrein.db"], standalone_mode=False)


def on_terminal(work):
    reader, writer = pty.openpty()
    drawn = bytearray()

    def read():
        with suppress(OSError):  # Linux, once the other end is closed
            while data := os.read(reader, 4096):
                drawn.extend(data)

    (reading := threading.Thread(target=read)).start()
    with os.fdopen(writer, "w") as terminal, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        work()
    reading.join()
    os.close(reader)
    return drawn.decode()


@pytest.mark.parametrize(
    ("words", "step", "printed"),
    [
        ("replay --rules rules.yaml", "Reading the log", "1 would change"),
        ("learn", "Reading the log", "unlisted: deny"),
        ("explain a --rules rules.yaml", "Indexing ids", "search: allowed"),
        ("audit verify", "Verifying", "intact: 601 records"),
        ("audit export", "Reading the log", '"ref":"a"'),
        ("audit prune --before 1d --yes", "Removing", "Pruned 601 records"),
        ("report", "Adding up", "default"),
    ],
)
def test_a_terminal_gets_a_bar_and_the_output_does_not(run, capfd, monkeypatch, words, step, printed):
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0 if "prune" in words else 1)
    drawn = on_terminal(lambda: run(words))
    assert step in drawn
    assert drawn.endswith("\x1b[2K")  # erased
    out = capfd.readouterr().out
    assert printed in out
    assert "\x1b" not in out


def test_a_move_shows_the_table_being_copied(run, database, monkeypatch):
    monkeypatch.delenv("TOOLREIN_SECRET")
    monkeypatch.setenv("TOOLREIN_SECRET_FILE", "toolrein.db.key")
    assert "Copying audit" in on_terminal(lambda: run(f"store move --to {database}"))


def test_a_file_or_a_pipe_gets_no_bar(run, capfd, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    run("audit verify")
    assert capfd.readouterr().err == ""
