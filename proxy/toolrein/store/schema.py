"""The tables of each store format, declared once. Each engine's `schema.py` turns them into its own SQL.

This is stored data: change it with a new migration on each engine, never by editing it here.
"""

from collections.abc import Sequence
from typing import NamedTuple

from toolrein.core.errors import SetupError


class TableSchema(NamedTuple):
    columns: dict[str, type]
    key: tuple[str, ...]
    compact: bool = False  # small rows: every column but `outcome` is NOT NULL, and SQLite keeps no rowid
    sums: tuple[str, ...] = ()  # a row whose key is taken adds these columns to the one that is there

    @property
    def is_numbered(self) -> bool:
        """Rows are only ever added, and a row with no `seq` gets the next number."""
        return self.key == ("seq",)

    def on_conflict(self, name: str) -> str:
        """The end of an INSERT. Unless the table has `sums`, a row replaces the one with its key."""
        if self.is_numbered:
            return ""
        values = {column: f"excluded.{column}" for column in self.columns if column not in self.key}
        if self.sums:
            values = {column: f"{name}.{column} + excluded.{column}" for column in self.sums}
            for column, sign in (("earliest", "<"), ("latest", ">")):
                new, old = f"excluded.{column}", f"{name}.{column}"
                values[column] = f"CASE WHEN {new} {sign} {old} THEN {new} ELSE {old} END"
        assignments = ", ".join(f"{column} = {value}" for column, value in values.items())
        return f" ON CONFLICT ({', '.join(self.key)}) DO UPDATE SET {assignments}"

    @property
    def not_null(self) -> set[str]:
        return set(self.columns) - {"outcome"} if self.compact else set()


_APPROVAL_INDEXED: dict[str, type] = {"session": bytes, "request": bytes}
_APPROVAL_INDEXED |= dict.fromkeys(("waiting_since", "due", "ended", "expires"), float)
_AUDIT_TEXTS = ("kind", "session", "agent", "tool", "verdict", "ref", "previous_mac", "mac", "body")
_COUNTERS = {"counter": bytes, "expires": float, "total_before": str, "total_after": str}
_RESERVATIONS = {"counter": bytes, "id": str, "amount": int, "expires": float}
_CALLS = {"id": bytes, "sealed": bytes, "outcome": str, "expires": float}
_JOURNAL = {"owner": bytes, "entry": bytes, "expires": float, "sealed": bytes}
_AUDIT = {"seq": int, "version": int, "time": float, **dict.fromkeys(_AUDIT_TEXTS, str)}

_FORMAT_1 = {
    "meta": TableSchema({"name": str, "value": str}, ("name",), compact=True),
    "counters": TableSchema(_COUNTERS, ("counter", "expires"), compact=True),
    "reservations": TableSchema(_RESERVATIONS, ("counter", "id"), compact=True),
    "calls": TableSchema(_CALLS, ("id",), compact=True),
    "marks": TableSchema({"id": bytes, "sealed": bytes, "expires": float}, ("id",), compact=True),  # lookups
    "journal": TableSchema(_JOURNAL, ("owner", "entry")),
    "stops": TableSchema({"id": bytes, "sealed": bytes}, ("id",), compact=True),
    "news": TableSchema({"seq": int, "expires": float, "sealed": bytes}, ("seq",)),  # the outbox
    "approvals": TableSchema({"id": str, "created": float, **_APPROVAL_INDEXED, "sealed": bytes}, ("id",)),
    "audit": TableSchema(_AUDIT, ("seq",)),
}

# Table, column, and the column that a row must have to be indexed: a row pays only for indexes that can find it.
_FORMAT_1_INDEXES = [
    ("reservations", "id", None),
    *((table, "expires", None) for table in ("counters", "calls", "marks", "journal")),
    *(("approvals", column, column) for column in _APPROVAL_INDEXED),
    ("audit", "time", None),
    *(("audit", column, column) for column in ("session", "ref")),
    *(("audit", column, "verdict") for column in ("agent", "tool", "verdict")),
]

_SUMS: tuple[str, ...] = ("requests", "refused_requests", "calls", "allowed", "refused", "held", "repeats")
_SUMS += ("tokens", "unpriced_tokens", "micro_usd")
_TOTALS: dict[str, type] = {"dimension": str, "span": int, "start": int, "name": str, "long_name": str}
_TOTALS |= dict.fromkeys(_SUMS, int)
_TOTALS |= dict.fromkeys(("earliest", "latest", "expires"), float)
_FORMAT_2 = {
    "totals": TableSchema(_TOTALS, ("dimension", "span", "start", "name"), compact=True, sums=_SUMS),
    # What counting must remember from one record to a later one: held calls, and each session's last calls.
    "totals_notes": TableSchema({"name": str, "value": str, "expires": float}, ("name",), compact=True),
}
_FORMAT_3 = {"chains": TableSchema({"name": str, "sealed": bytes}, ("name",), compact=True)}
_FORMAT_3["audit_ids"] = TableSchema({"block": int, "checksums": bytes}, ("block",))  # see audit/id_index.py

# Every request reads the stop switches before anything else. So under a new name, they make a node of an
# earlier release that is still running refuse its requests.
FORMAT_3_CHANGES = ["ALTER TABLE stops RENAME TO switches", "ALTER TABLE audit ADD COLUMN position bigint"]
OLD_WRITER = "this store has been upgraded, and this toolrein is too old to write to it"


class Additions(NamedTuple):
    tables: dict[str, TableSchema]
    indexes: Sequence[tuple[str, str, str | None]]


FORMATS = [
    Additions(_FORMAT_1, _FORMAT_1_INDEXES),
    Additions(_FORMAT_2, [(table, "expires", None) for table in _FORMAT_2]),
    Additions(_FORMAT_3, []),
]
TABLES = _FORMAT_1 | _FORMAT_2 | _FORMAT_3  # as they are today
TABLES["switches"] = TABLES.pop("stops")
TABLES["audit"] = TableSchema({**_AUDIT, "position": int, "chain": str}, ("seq",))


def check_format(version: int, newest: int, location: str) -> int:
    """Return a store's format, which is the number of migrations it has had, unless it is too new to read."""
    if version > newest:
        raise SetupError(
            f"The store {location} has format {version}, and this toolrein reads formats up to {newest}."
            " Upgrade toolrein."
        )
    return version
