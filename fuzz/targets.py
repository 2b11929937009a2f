"""What is fuzzed. Each target returns for any bytes, and raises only for a bug."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fuzz import seeds
from fuzz.inputs import MAX_BYTES, pieces_of
from fuzz.replies import reply
from fuzz.requests import BY_NAME, request
from toolrein.core.errors import SetupError
from toolrein.dialects.sse import Framer
from toolrein.rules.loader import Sources, build_rules, load_rules, read_rule_files


def _framed(pieces):
    framer = Framer()
    return [event for piece in pieces for event in framer.feed(piece)] + framer.flush()


def sse(data):
    events = _framed([data])
    assert _framed(bytes([byte]) for byte in data) == events, "read boundaries changed the events"
    assert _framed(pieces_of(data)) == events, "read boundaries changed the events"
    assert _framed(event.encode() for event in events) == events, "an event changed when written back"


def rules(data):
    with TemporaryDirectory() as folder, suppress(SetupError):
        path = Path(folder, "rules.yaml")
        path.write_bytes(data)
        if b"schema" in data or b"\\" in data or b"\0" in data:
            load_rules(path)
        else:  # it names no schema file, and looking for one would parse it a second time
            build_rules(Sources(read_rule_files(path), {}))


class Target(NamedTuple):
    run: Callable
    seeds: Callable
    code: str  # what it is meant to cover, under toolrein/
    max_bytes: int


TARGETS = {
    "sse": Target(sse, seeds.events, "dialects/sse.py", 128),
    **{
        f"{name}-{side}": Target(partial(run, name), partial(make, name), f"dialects/{name}/*.py", MAX_BYTES)
        for name in BY_NAME
        for side, run, make in (
            ("request", request, seeds.request_inputs),
            ("reply", reply, seeds.reply_inputs),
        )
    },
    "rules": Target(rules, seeds.rules, "rules/*.py", 400),  # YAML is slow to parse
}
