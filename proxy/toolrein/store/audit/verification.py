"""Verifies the audit log's chains, and reports each range of records that was edited, removed or replaced."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.store.audit.head import ChainLink, HeadFault
from toolrein.store.audit.log import AuditRow
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_FURTHEST_PRUNE = "furthest_prune"  # in `meta`, since `prune` records have no index

Damage = Literal["edited", "removed", "cut_off", "replaced", "head_lost", "checkpoint_lost"]


class ChainFault(Struct):
    damage: Damage
    first: int
    last: int
    chain: str = ""  # a writer's own chain, in which `first` and `last` are positions

    def __str__(self) -> str:
        of = f" of chain {self.chain}" if self.chain else ""
        single = self.first == self.last
        records = (
            f"Record {self.first}{of} was" if single else f"Records {self.first} to {self.last}{of} were"
        )
        match self.damage:
            case "edited":
                return f"{records} edited or forged."
            case "removed":
                return f"{records} removed."
            case "cut_off" if self.chain and self.first == 1:
                return f"{records} removed: that is the whole chain."
            case "cut_off":
                return f"{records} removed: the end of the {'chain' if self.chain else 'log'} is cut off."
            case "replaced":
                return f"{records} replaced from another copy of this store."
            case "head_lost":
                return (
                    f"The head file was missing or forged when record {self.first} was written,"
                    " so records just before it may have been removed."
                )
            case "checkpoint_lost":
                when = (
                    f"was missing or forged when record {self.first} was written"
                    if self.first
                    else "is missing or forged"
                )
                return f"The checkpoint {when}, so whole chains may have been removed."


class ChainReport(Struct):
    records: int
    pruned_through: int
    head: ChainLink | HeadFault
    findings: list[ChainFault]  # in the order of the log
    discarded_evidence: list[str]  # faults in records that were pruned with --discard-evidence
    chains: dict[str, int]  # the last position of each writer's chain that the report accounts for

    @property
    def intact(self) -> bool:
        return not self.findings and isinstance(self.head, ChainLink)


def verify(store: Store, through: float = math.inf, *, to_the_end: bool = False) -> ChainReport:
    """Verify the log, or only its records up to number `through`.

    `to_the_end` reads the rest too, to find the chains that were cut off before `through`.
    """
    # Heads are written after each commit and read here before the snapshot, so they are never ahead of it.
    head, heads = store.head.read(), store.chain_heads()
    return store.read_sync(lambda tx: _Walk(tx, head, heads, store.is_shared, through).run(to_the_end))


class _ChainState(Struct):
    """How far the walk has followed one chain."""

    position: int = 0
    mac: str | None = None  # of the record at `position`, if that is authentic
    seq: int = 0  # that record's number in the log
    authentic_to: int = 0
    known_links: list[ChainLink] = []  # what heads and the checkpoint say that it has reached


class _Walk:
    """One pass over the log in order, which follows all its chains at once."""

    def __init__(
        self,
        tx: Transaction,
        head: ChainLink | HeadFault,
        heads: dict[str, ChainLink],
        has_chains: bool,
        through: float,
    ) -> None:
        self._tx, self._has_chains, self._through = tx, has_chains, through
        self._report = ChainReport(0, 0, head, [], [], {})
        self._chains: defaultdict[str, _ChainState] = defaultdict(_ChainState)
        self._pruned: dict[str, int] = {}
        links = [*heads.items(), *([("", head)] if isinstance(head, ChainLink) else [])]
        if has_chains:
            if (checkpoint := tx.chains.checkpoint()) is None:
                self._add("checkpoint_lost", 0, 0)
            links += [
                *(checkpoint or {}).items(),
                *((name, end.link) for name, end in tx.chains.ends().items()),
            ]
        for name, link in links:
            self._chains[name].known_links.append(link)

    def run(self, to_the_end: bool) -> ChainReport:
        report, through, is_whole = self._report, self._through, True
        for row in self._tx.audit.entries():
            self._visit(row)
            if row.seq > through and not to_the_end:  # one more was read, since it vouches for the one before
                is_whole = False
                break
        for name, chain in self._chains.items():
            end = max((link.seq for link in chain.known_links), default=0)
            if end > chain.position and (not name or (is_whole and chain.seq <= through)):
                self._add("cut_off", chain.position + 1, end, name)
                self._account_for(name, end)
        if through < math.inf and (_furthest_prune(self._tx)[0] or report.findings):
            self._note_prunes(_later_prunes(self._tx))
        report.pruned_through = self._pruned.get("", 0)
        for fault in report.findings:
            if fault.damage in ("removed", "cut_off"):  # pruned records are not missing
                fault.first = max(fault.first, self._pruned.get(fault.chain, 0) + 1)
        report.findings = [
            fault
            for fault in report.findings
            if fault.first <= min(fault.last, math.inf if fault.chain else through)
        ]
        return report

    def _visit(self, row: AuditRow) -> None:
        is_authentic, is_wanted = self._tx.audit.is_authentic(row), row.seq <= self._through
        name = (row.chain or "") if self._has_chains else ""
        chain = self._chains[name]
        position = max(row.seq, 0) if not name else row.position if is_authentic else chain.position + 1
        assert position is not None
        self._report.records += is_wanted
        if is_authentic and position <= chain.authentic_to:  # it was copied, or given a later number
            self._add("edited", row.seq, row.seq)
            return
        if position > chain.position + 1:
            chain.mac = None
            if is_wanted or not name:
                self._add("removed", chain.position + 1, position - 1, name)
        if not is_authentic or row.seq < 1:  # such a number would keep it out of every listing
            self._add("edited", row.seq, row.seq)
        if is_authentic:
            if chain.mac not in (None, row.previous_mac):
                self._add("replaced", chain.seq, chain.seq)
            if any(link.seq == position and link.mac != row.mac for link in chain.known_links):
                self._add("replaced", row.seq, row.seq)
            if is_wanted:
                self._apply(row)
            chain.authentic_to = position
        chain.position, chain.mac, chain.seq = position, row.mac if is_authentic else None, row.seq
        if is_wanted:
            self._account_for(name, position)

    def _apply(self, row: AuditRow) -> None:
        """Take in a record about the log itself."""
        if row.kind == "head_lost":
            is_checkpoint = jsonio.loads(row.body.encode()).get("checkpoint")
            self._report.findings.append(
                ChainFault("checkpoint_lost" if is_checkpoint else "head_lost", row.seq, row.seq)
            )
        elif row.kind == "prune":
            self._note_prunes([pruning := jsonio.loads(row.body.encode())])
            self._report.discarded_evidence += pruning["discarded_evidence"]

    def _note_prunes(self, prunes: Iterable[dict[str, Any]]) -> None:
        for pruning in prunes:
            for name, position in [("", pruning["through"]), *pruning.get("chains", {}).items()]:
                self._pruned[name] = max(self._pruned.get(name, 0), position)
                self._account_for(name, position)

    def _account_for(self, name: str, position: int) -> None:
        if name and position > self._report.chains.get(name, 0):
            self._report.chains[name] = position

    def _add(self, damage: Damage, first: int, last: int, chain: str = "") -> None:
        findings = self._report.findings
        if (
            findings
            and (fault := findings[-1]).damage == damage
            and fault.chain == chain
            and fault.first <= first <= fault.last + 1
        ):
            fault.last = max(fault.last, last)
        else:
            findings.append(ChainFault(damage, first, last, chain))


def note_prune(tx: Transaction, through: int) -> None:
    """Remember the `prune` record that was just appended, unless an earlier one reaches further.

    That happens when one prune overtakes another, such as one that waits at its prompt.
    """
    tx.meta.put(
        _FURTHEST_PRUNE, jsonio.dump_text(max(_furthest_prune(tx), [through, tx.audit.last_number()]))
    )


def _furthest_prune(tx: Transaction) -> list[int]:
    """Its `through`, and a number that is no higher than its own."""
    return list(jsonio.loads(tx.meta.get(_FURTHEST_PRUNE) or "[0, 0]"))


def _later_prunes(tx: Transaction) -> list[dict[str, Any]]:
    """The `prune` records that reach furthest. `meta` is not signed, so it only says where to look."""
    _, start = _furthest_prune(tx)
    rows = filter(tx.audit.is_authentic, tx.audit.prunes_from(start))
    return [jsonio.loads(row.body.encode()) for row in rows]
