"""A reply, driven as the gateway drives it, with the promises checked on what the client gets."""

import secrets
from contextlib import contextmanager, suppress
from random import Random
from typing import NamedTuple
from zlib import crc32

from fuzz.inputs import Mode, parted, pieces_of
from fuzz.leaks import has_call
from fuzz.requests import encoded, hide_some, read
from toolrein.core import jsonio
from toolrein.core.conversation import ModelTurn
from toolrein.core.errors import BadRequest, Refused, UpstreamFailed
from toolrein.dialects.base import Ending, ReplyOptions
from toolrein.dialects.sse import BOM
from toolrein.policy.arguments import Malformed, parse_value


class Outcome(NamedTuple):
    sent: bytes
    released: list
    error: str | None
    recorded: object  # what the audit would hold


class _Lagging:
    """A text filter that changes the text, and keeps its last character back."""

    held = ""

    def feed(self, text):
        text = self.held + text
        self.held = text[-1:]
        return text[:-1].replace("i", "!")

    def flush(self):
        held, self.held = self.held, ""
        return held.replace("i", "!")


@contextmanager
def _repeatable_ids():
    real, secrets.token_bytes = secrets.token_bytes, Random(0).randbytes
    try:
        yield
    finally:
        secrets.token_bytes = real


def _may_be_allowed(call, tools):
    tool = next((tool for tool in tools if tool.name == call.name), None)
    if call.cut_off or tool is None or tool.hosted or tool.free_text != call.free_text:
        return False
    try:
        return call.free_text or isinstance(parse_value(call.arguments), dict)
    except Malformed:
        return False


def _ending(calls, tools, mode):
    wanted = (
        calls[bool(mode & Mode.REFUSES) :: 2 if mode & Mode.REFUSES else 1] if mode & Mode.RELEASES else []
    )
    released = [call for call in wanted if _may_be_allowed(call, tools)]
    return Ending(released, ["No."] * (len(calls) - len(released)))


def _meaning(calls):
    return [(call.name, call.arguments if call.free_text else jsonio.loads(call.arguments)) for call in calls]


def _with_checksums(data):
    """Mend the checksums of binary frames, or no mutation would get past them."""
    mended, at = bytearray(data), 0
    while 16 <= (total := int.from_bytes(data[at : at + 4])) <= len(data) - at:
        mended[at + 8 : at + 12] = crc32(data[at : at + 8]).to_bytes(4)
        mended[at + total - 4 : at + total] = crc32(mended[at : at + total - 4]).to_bytes(4)
        at += total
    return bytes(mended)


class Exchange:
    def __init__(self, dialect, data):
        self.dialect = dialect
        self.mode, self.body, self.data = parted(data)
        if dialect == "converse":
            self.data = _with_checksums(self.data)
        self.opening = self.data.lstrip(BOM + b" \t\r\n")[:1]

    def ask(self):
        streams = self.opening != b"{" or self.mode & Mode.OTHER_METHOD
        method = "streamGenerateContent" if streams else "generateContent"
        asked = read(self.dialect, self.body, method, "" if self.opening == b"[" else "alt=sse")
        hide_some(asked, self.mode)
        asked.ask_for_usage()
        return asked

    def _reply(self, asked, earlier):
        text_filter = _Lagging if self.mode & Mode.FILTERS_TEXT else None
        options = ReplyOptions(earlier, bool(self.mode & Mode.RECOVERS_TEXT_CALLS), text_filter)
        self.reply = asked.reply(self.opening != b"{", options)

    def _take(self, pieces):
        for piece in pieces:
            self.sent += self.reply.feed(piece)
            if self.reply.over:
                break
        self.sent += self.reply.close() + self.reply.keep_alive()
        return self.reply.calls()

    def carry(self, asked, pieces):
        self.sent, released, failure, rest = b"", [], None, b""
        self._reply(asked, None)
        try:
            by_choice = self._take(pieces)
            asks_again = not self.mode & (Mode.RELEASES | Mode.REFUSES) and self.reply.can_continue
            if asks_again and len(by_choice) == 1 and by_choice[0]:
                asked.append(self.reply.transcript([(call, "No.") for call in by_choice[0]]))
                encoded(asked)
                self._reply(asked, self.reply)
                by_choice = self._take(pieces)
            endings = [_ending(calls, asked.tools, self.mode) for calls in by_choice]
            rest = self.reply.finish(endings)
            released = _meaning(call for ending in endings for call in ending.released)
            assert isinstance(self.reply.delivered_text, str)
        except (UpstreamFailed, Refused) as error:
            failure, rest = error.message, self.reply.error(error)
        unjudged = self.sent if released else self.sent + rest
        assert not has_call(self.dialect, unjudged), "a call got out with no verdict"
        calls = [*(call for each in self.reply.calls() for call in each), *self.reply.hosted_calls()]
        recorded = [(call.name, call.arguments, call.cut_off) for call in calls], self.reply.usage
        self.saved_states = jsonio.loads(jsonio.dumps(self.reply.saved_states()))
        return Outcome(self.sent + rest, released, failure, recorded)

    def check_delivered(self, outcome):
        """Read what the client got, as if an upstream had sent it."""
        again = self.ask().reply(not outcome.sent.lstrip(BOM + b" \t\r\n").startswith(b"{"), ReplyOptions())
        again.feed(outcome.sent)
        again.close()
        delivered = _meaning(call for each in again.calls() for call in each)
        assert delivered == outcome.released, "the client got other calls than were judged"

    def follow_up(self, asked):
        """A later request takes up what this reply left."""
        with suppress(BadRequest):
            later = self.ask()
            for state in list(self.saved_states.values())[:1]:
                later.resume(state)
            hidden, shown = jsonio.loads(jsonio.dumps([asked.appended, self.reply.shown]))
            for turn in [each for each in later.history if hidden and isinstance(each, ModelTurn)][-1:]:
                later.restore(turn, hidden, shown)
            encoded(later)


def reply(dialect, data):
    exchange = Exchange(dialect, data)
    try:
        asked = exchange.ask()
    except (BadRequest, Refused):
        return
    if not exchange.opening or (exchange.opening != b"{" and not asked.stream):
        return  # the gateway makes no reply of these
    with _repeatable_ids():
        outcome = exchange.carry(asked, [exchange.data])
    if exchange.saved_states or asked.appended:
        exchange.follow_up(asked)
    if outcome.released:
        exchange.check_delivered(outcome)
    if exchange.opening != b"{" or (dialect in ("gemini", "converse") and asked.stream):
        with _repeatable_ids():
            in_pieces = exchange.carry(exchange.ask(), pieces_of(exchange.data))
        assert in_pieces == outcome, "read boundaries changed the outcome"
