"""Verifies the audit chain, and reports each range of records that was edited, removed or replaced."""

import math
from typing import Literal

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.store.audit.head import ChainLink, HeadFault
from toolrein.store.audit.log import AuditRow
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

_FURTHEST_PRUNE = "furthest_prune"  # in `meta`, since `prune` records have no index

Damage = Literal["edited", "removed", "cut_off", "replaced", "head_lost"]


class ChainFault(Struct):
    damage: Damage
    first: int
    last: int

    def __str__(self) -> str:
        single = self.first == self.last
        records = f"Record {self.first} was" if single else f"Records {self.first} to {self.last} were"
        match self.damage:
            case "edited":
                return f"{records} edited or forged."
            case "removed":
                return f"{records} removed."
            case "cut_off":
                return f"{records} removed: the end of the log is cut off."
            case "replaced":
                return f"{records} replaced from another copy of this store."
            case "head_lost":
                return (
                    f"The head file was missing or forged when record {self.first} was written,"
                    " so records just before it may have been removed."
                )


class ChainReport(Struct):
    records: int
    pruned_through: int
    head: ChainLink | HeadFault
    findings: list[ChainFault]  # in the order of the log
    discarded_evidence: list[str]  # faults in records that were pruned with --discard-evidence

    @property
    def intact(self) -> bool:
        return not self.findings and isinstance(self.head, ChainLink)


def verify(store: Store, through: float = math.inf) -> ChainReport:
    """Verify the log, or only its records up to number `through`."""
    # The head is written after each commit and read here before the snapshot, so it is never ahead of it.
    head = store.head.read()
    return store.read_sync(lambda tx: _walk(tx, head, through))


def _walk(tx: Transaction, head: ChainLink | HeadFault, through: float) -> ChainReport:
    report = ChainReport(records=0, pruned_through=0, head=head, findings=[], discarded_evidence=[])
    findings = report.findings
    last_seq, trusted_mac = 0, None
    for row in tx.audit.entries():
        report.records += row.seq <= through
        if row.seq > last_seq + 1:
            findings.append(ChainFault("removed", last_seq + 1, row.seq - 1))
            trusted_mac = None
        if tx.audit.is_authentic(row):
            if trusted_mac not in (None, row.previous_mac):
                _add_fault(findings, "replaced", last_seq)
            if isinstance(head, ChainLink) and row.seq == head.seq and row.mac != head.mac:
                _add_fault(findings, "replaced", row.seq)
            if row.seq <= through:
                _apply_chain_record(row, report)
            trusted_mac = row.mac
        else:
            _add_fault(findings, "edited", row.seq)
            trusted_mac = None
        last_seq = max(row.seq, 0)
        if row.seq > through:  # one more was read, since it vouches for the record before it
            if any(fault.damage == "removed" for fault in findings):
                report.pruned_through = max(report.pruned_through, _pruned_through(tx))
            break
    if isinstance(head, ChainLink) and head.seq > last_seq:
        findings.append(ChainFault("cut_off", last_seq + 1, head.seq))
    for fault in findings:
        if fault.damage == "removed":  # pruned records are not missing
            fault.first = max(fault.first, report.pruned_through + 1)
    report.findings = [fault for fault in findings if fault.first <= min(fault.last, through)]
    return report


def note_prune(tx: Transaction, through: int) -> None:
    """Remember the `prune` record that was just appended, unless an earlier one reaches further.

    That happens when one prune overtakes another, such as one that waits at its prompt.
    """
    tx.meta.put(
        _FURTHEST_PRUNE, jsonio.dump_text(max(_furthest_prune(tx), [through, tx.audit.last_number()]))
    )


def _furthest_prune(tx: Transaction) -> list[int]:
    """Its `through`, and its own number."""
    return list(jsonio.loads(tx.meta.get(_FURTHEST_PRUNE) or "[0, 0]"))


def _pruned_through(tx: Transaction) -> int:
    """The last number that `prune` records account for. `meta` is not signed, so it only says where to look."""
    _, start = _furthest_prune(tx)
    rows = filter(tx.audit.is_authentic, tx.audit.prunes_from(start))
    return max((jsonio.loads(row.body.encode())["through"] for row in rows), default=0)


def _add_fault(findings: list[ChainFault], damage: Damage, seq: int) -> None:
    if findings and findings[-1].damage == damage and findings[-1].last >= seq - 1:
        findings[-1].last = seq
    else:
        findings.append(ChainFault(damage, seq, seq))


def _apply_chain_record(row: AuditRow, report: ChainReport) -> None:
    if row.kind == "head_lost":
        report.findings.append(ChainFault("head_lost", row.seq, row.seq))
    elif row.kind == "prune":
        pruning = jsonio.loads(row.body.encode())
        report.pruned_through = max(report.pruned_through, pruning["through"])
        report.discarded_evidence += pruning["discarded_evidence"]
