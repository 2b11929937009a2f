"""Records what the dialects' own tests feed them, as seeds: harvest.py FOLDER.

The tests know every form that a provider sends, which mutation alone would take hours to find.
"""

import hashlib
import sys
from pathlib import Path

import pytest

from fuzz.inputs import MAX_BYTES, Mode, joined
from toolrein.dialects.base import Request
from toolrein.dialects.registry import DIALECTS  # noqa: F401 (which defines the subclasses)

_MOST_FROM_ONE_TEST = 12  # some tests try thousands of splits


class Recorder:
    def __init__(self, folder):
        self._folder = folder
        self._seen = []  # a target's name, a request, and the reply's bytes so far

    def watch(self, kind):
        read, make_reply, seen = kind.__init__, kind.reply, self._seen

        def reading(request, data, *rest, **named):
            request.recorded = data
            seen.append((f"{kind.dialect}-request", data, []))
            read(request, data, *rest, **named)

        def replying(request, *arguments, **named):
            reply, pieces = make_reply(request, *arguments, **named), []
            seen.append((f"{kind.dialect}-reply", request.recorded, pieces))
            feed = reply.feed
            reply.feed = lambda data: pieces.append(data) or feed(data)
            return reply

        kind.__init__, kind.reply = reading, replying

    def pytest_runtest_teardown(self):
        distinct = dict.fromkeys((name, asked, b"".join(pieces)) for name, asked, pieces in self._seen)
        self._seen.clear()
        for name, asked, reply in list(distinct)[:_MOST_FROM_ONE_TEST]:
            key = hashlib.sha256(asked + reply).digest()
            if len(seed := joined(Mode(key[0]), asked, reply)) <= MAX_BYTES:
                (self._folder / name).mkdir(parents=True, exist_ok=True)
                (self._folder / name / key[:10].hex()).write_bytes(seed)


if __name__ == "__main__":
    recorder = Recorder(Path(sys.argv[1]))
    for each in Request.__subclasses__():
        recorder.watch(each)
    sys.exit(pytest.main(["-q", str(Path(__file__).parents[1] / "tests" / "dialects")], plugins=[recorder]))
