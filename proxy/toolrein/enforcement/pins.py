"""Pins: the definitions of an MCP server's tools as they were first seen, or last accepted."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from toolrein.store import Transaction

Definition = dict[str, Any]  # as its server wrote it

_PINNED_KEYS = ("title", "description", "inputSchema", "outputSchema", "annotations")
_NEVER = 253_402_300_799.0  # the end of the year 9999
_MOST_CHANGES = 1000


class Pins(NamedTuple):
    """Definitions by the server's own names for its tools."""

    accepted: dict[str, Definition] | None  # None until the server's whole list has been seen
    changed: dict[str, Definition]  # as clients were last offered them

    @classmethod
    def read(cls, tx: Transaction, server: str) -> "Pins":
        journal = tx.journal.read("", _owner(server), 0)
        return cls(journal.get("accepted"), journal.get("changed", {}))

    def write(self, tx: Transaction, server: str) -> None:
        for name, value in zip(self._fields, self, strict=True):
            tx.journal.write("", _owner(server), name, value, _NEVER)

    def differences(self, definitions: Iterable[Definition]) -> dict[str, Definition]:
        """The pinned parts of each tool that is new or has changed."""
        found = ((each["name"], _pinned_parts(each)) for each in definitions)
        return {name: parts for name, parts in found if (self.accepted or {}).get(name) != parts}


def compare(
    tx: Transaction, server: str, definitions: list[Definition], is_whole: bool
) -> tuple[list[str], list[str]]:
    """The tools that differ from their pins, and those of them that nobody has been told of."""
    pins = Pins.read(tx, server)
    changed = pins.differences(definitions)
    if pins.accepted is None:
        if is_whole:
            Pins(changed, {}).write(tx, server)
        return [] if is_whole else list(changed), []
    if any(pins.changed.get(name) != parts for name, parts in changed.items()):
        latest = dict(list((pins.changed | changed).items())[:_MOST_CHANGES])
        Pins(pins.accepted, latest).write(tx, server)
        return list(changed), [name for name in latest if name not in pins.changed]
    return list(changed), []


def accept(tx: Transaction, server: str, shown: dict[str, Definition]) -> None:
    """Pin exactly what a person was shown. What has changed again since then is found at the next listing."""
    Pins((Pins.read(tx, server).accepted or {}) | shown, {}).write(tx, server)


def _pinned_parts(definition: Definition) -> Definition:
    return {key: definition[key] for key in _PINNED_KEYS if definition.get(key) is not None}


def _owner(server: str) -> str:
    return f"\npins:{server}"
