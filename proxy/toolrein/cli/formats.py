"""Output as JSON Lines, CSV or a table. Values come from models and clients, so each format escapes them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain, islice

import click

from toolrein.core import jsonio
from toolrein.core.text import printable, visible
from toolrein.store.audit.queries import CALL_FIELDS, Item
from toolrein.store.totals.queries import ReportRow

# Whatever else an event holds goes in a last column, `other`, so that new kinds need no new columns.
EVENT_FIELDS = (
    *("seq", "version", "time", "kind", "request_id", "trace_id", "session", "agent", "user", "task"),
    *("model", "status", "usage", "cost_usd", "tool", "call_id", "ref", "arguments", "verdict", "reason"),
    *("outcome", "duration_ms"),
)
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")
# Where the list separator is a semicolon, a spreadsheet begins a new cell after one.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@＝＋－＠])')
_HEADINGS = ("TIME (UTC)", "SESSION", "AGENT", "TOOL", "VERDICT", "OUTCOME", "ARGUMENTS")
_ROWS_MEASURED = 200
_LONGEST_NAME = 64
_LONGEST_ARGUMENTS = 80


def json_lines(items: Iterable[Item]) -> Iterator[str]:
    for item in items:
        yield _json(item) + "\n"


def echo_json(items: Iterable[Item]) -> None:
    click.echo("".join(json_lines(items)).encode(), nl=False)  # as bytes: JSON is UTF-8 whatever the locale


def calls_csv(calls: Iterable[Item]) -> Iterator[str]:
    return _csv(CALL_FIELDS, ([call[field] for field in CALL_FIELDS] for call in calls))


def events_csv(events: Iterable[Item]) -> Iterator[str]:
    def cells(event: Item) -> list[object]:
        other = {name: value for name, value in event.items() if name not in EVENT_FIELDS}
        return [*map(event.get, EVENT_FIELDS), other]

    return _csv((*EVENT_FIELDS, "other"), map(cells, events))


def calls_table(calls: Iterable[Item]) -> Iterator[str]:
    """The table's lines, if there are calls. The first rows set the widths, so a long log prints at once."""
    from rich.cells import cell_len

    rows = map(_table_row, calls)
    first = list(islice(rows, _ROWS_MEASURED))
    if not first:
        return
    widths = [max(map(cell_len, column)) for column in zip(_HEADINGS, *first, strict=True)]
    for row in chain([_HEADINGS], first, rows):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(padded).rstrip() + "\n"


def report_csv(rows: Iterable[Item]) -> Iterator[str]:
    return _csv(ReportRow.__struct_fields__, (list(row.values()) for row in rows))


def report_table(by: str, rows: list[Item]) -> Iterator[str]:
    from rich.cells import cell_len

    total = {field: sum(row[field] for row in rows) for field in ReportRow.__struct_fields__[1:]}
    headings = (by.upper(), "REQUESTS", "CALLS", "REFUSED", "TOKENS", "COST", "UNPRICED TOKENS")
    lines = [headings, *map(_report_cells, rows), _report_cells({"name": "TOTAL", **total})]
    name_width, *widths = (max(map(cell_len, column)) for column in zip(*lines, strict=True))
    for name, *numbers in lines:
        yield "  ".join([name + " " * (name_width - cell_len(name)), *map(str.rjust, numbers, widths)]) + "\n"


def _report_cells(row: Item) -> tuple[str, ...]:
    cost = "<$0.0001" if 0 < row["cost_usd"] < 0.0001 else f"${row['cost_usd']:,.4f}"
    if row["unpriced_tokens"]:
        cost = f"at least {cost}" if row["cost_usd"] else "no price"
    name = "(none)" if row["name"] is None else printable(row["name"], _LONGEST_NAME)
    counts = (f"{row[field]:,}" for field in ("requests", "calls", "refused", "tokens"))
    return name, *counts, cost, f"{row['unpriced_tokens']:,}"


def _json(value: object) -> str:
    """JSON with unprintable characters escaped, since they could control a terminal or split a line."""
    text = jsonio.dumps(value).decode()
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else _json_escape(char) for char in text)


def _json_escape(char: str) -> str:
    return "\\u" + char.encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")


def _csv(headings: Iterable[str], rows: Iterable[list[object]]) -> Iterator[str]:
    line = io.StringIO()
    writer = csv.writer(line)
    for row in chain([headings], rows):
        writer.writerow(map(_csv_cell, row))
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}"  # never with an exponent
    if not isinstance(value, str):
        return _FORMULA_AFTER_SEMICOLON.sub(r"\\u003b", _json(value))
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", visible(value))
    return "'" + text if _FORMULA.match(value) else text


def _table_row(call: Item) -> tuple[str, ...]:
    verdict = call["verdict"] + (f": {call['reason']}" if call["reason"] else "")
    names = (call["session"], call["agent"], call["tool"], verdict + (" (shadow)" if call["shadow"] else ""))
    return (
        call["time"][:19].replace("T", " "),
        *(printable(name, _LONGEST_NAME) for name in names),
        printable(call["outcome"] or "-", _LONGEST_NAME),
        printable(_json(call["arguments"]), _LONGEST_ARGUMENTS),
    )
