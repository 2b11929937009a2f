"""Where each chain of a PostgreSQL store's audit log ends, and the checkpoint that ties the chains together.

Both are sealed, so nobody without the secret can make a chain seem shorter or leave one out.
"""

from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.errors import StoreDown
from toolrein.store.audit.head import ChainLink
from toolrein.store.connection import Row, Table

_CHECKPOINT = "checkpoint"  # its name among the chains, which have numbers


class ChainEnd(NamedTuple):
    link: ChainLink
    written: float  # when its writer last committed, or 0 once that has given the chain up


class ChainTable(Table):
    def ends(self, rows: list[Row] | None = None) -> dict[str, ChainEnd]:
        """By the chain's name. A forged one is left out. `rows` are the table's, if they have been read."""
        rows = self._db.find_all("chains") if rows is None else rows
        opened = {name: self._unseal(name, sealed) for name, sealed in rows if name != _CHECKPOINT}
        return {name: ChainEnd(ChainLink(*end[0]), end[1]) for name, end in opened.items() if end}

    def put_end(self, name: str, end: ChainEnd) -> Row:
        return self._put(name, [list(end.link), end.written])

    def checkpoint(self, rows: list[Row] | None = None) -> dict[str, ChainLink] | None:
        """A link that each chain is known to have reached. None if the checkpoint is missing or forged."""
        rows = self._db.find("chains", "name", [_CHECKPOINT]) if rows is None else rows
        links = self._unseal(_CHECKPOINT, next((row[1] for row in rows if row[0] == _CHECKPOINT), b""))
        return None if links is None else {name: ChainLink(*link) for name, link in links.items()}

    def advance_checkpoint(self, links: dict[str, ChainLink]) -> None:
        """It never goes back, and never drops a chain."""
        known = self.checkpoint() or {}
        known |= {
            name: link for name, link in links.items() if name not in known or link.seq > known[name].seq
        }
        self._put(_CHECKPOINT, {name: list(link) for name, link in known.items()})

    def _put(self, name: str, value: Any) -> Row:
        row = name, self._keys.seal(jsonio.dumps(value), f"chain {name}".encode())
        self._db.put("chains", row)
        return row

    def _unseal(self, name: str, sealed: bytes) -> Any:
        try:
            return jsonio.loads(self._keys.unseal(sealed, f"chain {name}".encode()))
        except StoreDown:
            return None
