"""The lines that `toolrein serve` prints: one for each verdict, approval, stop, refusal and failure."""

import os
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, TextIO

from toolrein.core.records import (
    DecisionRecord,
    HiddenTool,
    Record,
    RequestRecord,
    SwitchRecord,
    TrafficRecord,
    VerdictRecord,
)
from toolrein.core.text import printable

MAX_SESSIONS = 4096
MAX_NAMES = 6  # on one line
MAX_GROUPS = 3  # lines for one reason
_WHY_HIDDEN = {
    "banned": "banned",
    "task": "not among the task's tools",
    "risk": "above the risk ceiling",
    "relevance": "not relevant yet; the model can search for them",
}
MAX_FIELD = 500
_DIM = "2"
_COLOURS = {
    **dict.fromkeys(["allowed", "approved", "resumed"], "32"),
    **dict.fromkeys(["denied", "refused", "failed", "rejected", "expired", "revoked", "stopped"], "31"),
    "pending": "33",
    "hidden": "36",
}


class EarlyRefusal(Record, kw_only=True):
    """A request that was refused before its caller was known. It is printed, and never stored."""

    status: int
    code: str


class _Row(NamedTuple):
    time: float
    label: str
    subject: str
    who: str
    why: str
    rule: str | None = None
    shadow: bool = False


class DecisionPrinter:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._hidden_printed: OrderedDict[int, None] = OrderedDict()
        self._descriptor: int | None
        try:
            self._descriptor = stream.fileno()
        except (OSError, ValueError):
            self._descriptor = None
        wanted = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._colour = wanted and self._descriptor is not None and os.isatty(self._descriptor)

    def write(self, records: list[Record]) -> bool:
        text = "".join(self._lay_out(line) for record in records for line in self._lines(record))
        if self._descriptor is None:
            self._stream.write(text)
            self._stream.flush()
            return True
        # Go around the stream's buffer: a thread stuck on a full pipe would hold its lock,
        # which stops every other writer and aborts the interpreter at exit.
        data = text.encode(self._stream.encoding or "utf-8", "backslashreplace")
        while data:
            data = data[os.write(self._descriptor, data) :]
        return True

    def _lay_out(self, line: _Row) -> str:
        before, after = _around_who(
            line.label, line.subject, line.why[: MAX_FIELD + 1], line.rule, line.shadow, self._colour
        )
        who = line.who and "  " + _paint(line.who, _DIM, self._colour)
        return f"{_clock(int(line.time), self._colour)}{before}{who}{after}\n"

    def _lines(self, record: Record) -> Iterator[_Row]:
        if isinstance(record, VerdictRecord):
            door = "handed off by the model's door" if record.handed_off else None
            why = "; ".join(
                filter(None, [door, record.approval_id, record.detail or record.reason, *record.notes])
            )
            yield _Row(
                record.time, record.verdict, record.tool, _who(record), why, record.rule, record.shadow
            )
        elif isinstance(record, RequestRecord):
            if record.tools_hidden and self._is_new_hidden_set(record):
                who = _who(record)
                for names, why, rule, shadow in _hidden_groups(tuple(record.tools_hidden)):
                    yield _Row(record.time, "hidden", names, who, why, rule, shadow)
            yield from _request_failure(record)
        elif isinstance(record, DecisionRecord):
            yield _Row(record.time, record.decision, record.tool, _who(record), _describe_decision(record))
        elif isinstance(record, SwitchRecord):
            subject = "everything" if record.scope == "all" else f"{record.scope} {record.name}"
            why = f"by {record.by}" + (f": {record.why}" if record.why else "")
            yield _Row(record.time, "stopped" if record.stopped else "resumed", subject, "", why)
        elif isinstance(record, EarlyRefusal):
            yield _Row(record.time, "refused", "request", "", f"{record.status} {record.code}")

    def _is_new_hidden_set(self, record: RequestRecord) -> bool:
        """True once a session for each set of hidden tools, since agents resend their tools on every turn."""
        key = hash((record.agent, record.session, record.task, frozenset(record.tools_hidden)))
        if key in self._hidden_printed:
            self._hidden_printed.move_to_end(key)
            return False
        self._hidden_printed[key] = None
        if len(self._hidden_printed) > MAX_SESSIONS:
            self._hidden_printed.popitem(last=False)
        return True


def _paint(text: str, style: str | None, colour: bool) -> str:
    text = printable(text, MAX_FIELD)
    return f"\x1b[{style}m{text}\x1b[0m" if text and style and colour else text


@lru_cache(maxsize=4)
def _clock(second: int, colour: bool) -> str:
    return _paint(time.strftime("%H:%M:%S", time.localtime(second)), _DIM, colour)


@lru_cache(maxsize=256)
def _around_who(
    label: str, subject: str, why: str, rule: str | None, shadow: bool, colour: bool
) -> tuple[str, str]:
    """The fields on either side of a line's caller. They recur from one session to the next."""

    def joined(*fields: tuple[str, str | None]) -> str:
        return "".join("  " + _paint(text, style, colour) for text, style in fields if text)

    return (
        joined((f"{label:7}", _COLOURS.get(label)), ("[shadow]" if shadow else "", "35"), (subject, "1")),
        joined((why, None), (f"({rule})" if rule else "", _DIM)),
    )


def _who(record: TrafficRecord) -> str:
    return (
        f"{printable(record.agent, 48)}/{printable(record.task or '-', 48)}/{printable(record.session, 48)}"
    )


def _describe_decision(record: DecisionRecord) -> str:
    parts = [
        record.approval_id,
        f"by {record.by}" if record.by else "",
        "with edits" if record.edited_arguments is not None else "",
        "for the session" if record.scope == "session" else "",
        f"after {record.waited_ms / 1000:.0f} s",
    ]
    return " ".join(filter(None, parts)) + (
        "; it needs another approver" if record.status == "pending" else ""
    )


@lru_cache(maxsize=16)
def _hidden_groups(tools_hidden: tuple[HiddenTool, ...]) -> list[tuple[str, str, str | None, bool]]:
    """For each line about hidden tools: their names, why, the rule, and whether it is in shadow."""
    lines = []
    by_reason: dict[tuple[str, bool], dict[str | None, list[HiddenTool]]] = defaultdict(dict)
    for hidden in tools_hidden:
        by_reason[hidden.reason, hidden.shadow].setdefault(hidden.rule, []).append(hidden)
    for (reason, shadow), by_rule in by_reason.items():
        groups = list(by_rule.items())
        if len(groups) > MAX_GROUPS:
            rest = groups[MAX_GROUPS - 1 :]
            groups[MAX_GROUPS - 1 :] = [(f"{len(rest)} rules", [tool for _, tools in rest for tool in tools])]
        for rule, tools in groups:
            names = ", ".join(printable(hidden.tool, 64) for hidden in tools[:MAX_NAMES])
            if len(tools) > MAX_NAMES:
                names += f" and {len(tools) - MAX_NAMES} more"
            lines.append((names, _WHY_HIDDEN.get(reason, reason), rule, shadow))
    return lines


def error_type(record: RequestRecord) -> str | None:
    """Why the request failed, or None if it did not."""
    if record.refusal and not record.refusal.shadow:
        return record.error or record.refusal.reason
    return record.error or (str(record.status) if record.status >= 400 else None)


def _request_failure(record: RequestRecord) -> Iterator[_Row]:
    subject = f"request for {record.model}" if record.model else "request"
    if refusal := record.refusal:
        yield _Row(
            record.time, "refused", subject, _who(record), refusal.message, refusal.rule, refusal.shadow
        )
        if not refusal.shadow:
            return
    if not error_type(record):
        return
    if record.status == 499:
        yield _Row(record.time, "left", subject, _who(record), "the client hung up")
        return
    why = " ".join(filter(None, [str(record.status), record.error, f"(upstream {record.provider})"]))
    if record.failed_over_to:
        why += f", so trying {record.failed_over_to}"
    yield _Row(record.time, "failed", subject, _who(record), why)
