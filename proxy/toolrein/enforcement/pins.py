"""Pins: the definitions of an MCP server's tools as they were first seen, or last accepted."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from toolrein.core.records import PinRecord
from toolrein.policy.policy import Policy
from toolrein.store import Transaction

Definition = dict[str, Any]  # as its server wrote it

NEVER = 253_402_300_799.0  # the end of the year 9999
_PINNED_KEYS = ("title", "description", "inputSchema", "outputSchema", "annotations")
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
            tx.journal.write("", _owner(server), name, value, NEVER)

    def differences(self, definitions: Iterable[Definition]) -> dict[str, Definition]:
        """The pinned parts of each tool that is new or has changed."""
        found = ((each["name"], _pinned_parts(each)) for each in definitions)
        return {name: parts for name, parts in found if (self.accepted or {}).get(name) != parts}


def compare(
    tx: Transaction, policy: Policy, server: str, definitions: list[Definition], is_whole: bool, now: float
) -> tuple[list[str], list[str]]:
    """The tools that differ from their pins, and those of them that nobody has been told of."""
    pins = Pins.read(tx, server)
    changed = pins.differences(definitions)
    if pins.accepted is None and is_whole:
        Pins(changed, {}).write(tx, server)
        _record(tx, policy, server, changed, "pinned", now)
        return [], []
    if pins.accepted is None or all(pins.changed.get(name) == parts for name, parts in changed.items()):
        return list(changed), []
    latest = dict(list((pins.changed | changed).items())[:_MOST_CHANGES])
    Pins(pins.accepted, latest).write(tx, server)
    news = [name for name in latest if name not in pins.changed]
    _record(tx, policy, server, news, "changed", now)
    return list(changed), news


def accept(tx: Transaction, policy: Policy, server: str, shown: dict[str, Definition], now: float) -> None:
    """Pin exactly what a person was shown. What has changed again since then is found at the next listing."""
    Pins((Pins.read(tx, server).accepted or {}) | shown, {}).write(tx, server)
    _record(tx, policy, server, shown, "accepted", now)


def _record(
    tx: Transaction,
    policy: Policy,
    server: str,
    tools: Iterable[str],
    state: Literal["pinned", "changed", "accepted"],
    now: float,
) -> None:
    if names := tuple(map(policy.stored_name, tools)):
        tx.audit.append([PinRecord(time=now, server=server, tools=names, state=state)])


def _pinned_parts(definition: Definition) -> Definition:
    return {key: definition[key] for key in _PINNED_KEYS if definition.get(key) is not None}


def _owner(server: str) -> str:
    return f"\npins:{server}"
