"""Walks the audit chain, and says where it is not as it was written."""

from typing import Literal

from msgspec import Struct, structs

from toolrein.core import jsonio
from toolrein.store.audit.head import HeadFault, Link
from toolrein.store.audit.log import Entry
from toolrein.store.store import Store
from toolrein.store.transaction import Transaction

Damage = Literal["edited", "removed", "cut_off", "replaced", "head_lost"]


class Finding(Struct):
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


class Report(Struct):
    records: int
    pruned_through: int
    head: Link | HeadFault
    findings: list[Finding]  # in the order of the log
    discarded_evidence: list[str]  # what an operator chose to prune away

    @property
    def intact(self) -> bool:
        return not self.findings and isinstance(self.head, Link)


def verify(store: Store) -> Report:
    # The head is written after each commit and read here before the snapshot, so it is never ahead of it.
    head = store.head.read()
    return store.read_sync(lambda tx: _walk(tx, head))


def _walk(tx: Transaction, head: Link | HeadFault) -> Report:
    report = Report(records=0, pruned_through=0, head=head, findings=[], discarded_evidence=[])
    findings = report.findings
    last_seq, trusted_mac = 0, None
    for entry in tx.audit.entries():
        report.records += 1
        if entry.seq > last_seq + 1:
            findings.append(Finding("removed", last_seq + 1, entry.seq - 1))
            trusted_mac = None
        if tx.audit.is_authentic(entry):
            if trusted_mac not in (None, entry.previous_mac):
                _note(findings, "replaced", last_seq)
            if isinstance(head, Link) and entry.seq == head.seq and entry.mac != head.mac:
                _note(findings, "replaced", entry.seq)
            _take_account_of(entry, report)
            trusted_mac = entry.mac
        else:
            _note(findings, "edited", entry.seq)
            trusted_mac = None
        last_seq = max(entry.seq, 0)
    if isinstance(head, Link) and head.seq > last_seq:
        findings.append(Finding("cut_off", last_seq + 1, head.seq))
    report.findings = _not_explained_by_pruning(findings, report.pruned_through)
    return report


def _note(findings: list[Finding], damage: Damage, seq: int) -> None:
    if findings and findings[-1].damage == damage and findings[-1].last >= seq - 1:
        findings[-1].last = seq
    else:
        findings.append(Finding(damage, seq, seq))


def _take_account_of(entry: Entry, report: Report) -> None:
    if entry.kind == "head_lost":
        report.findings.append(Finding("head_lost", entry.seq, entry.seq))
    elif entry.kind == "prune":
        pruning = jsonio.loads(entry.body.encode())
        report.pruned_through = max(report.pruned_through, pruning["through"])
        report.discarded_evidence += pruning["discarded_evidence"]


def _not_explained_by_pruning(findings: list[Finding], through: int) -> list[Finding]:
    kept = []
    for finding in findings:
        if finding.damage != "removed":
            kept.append(finding)
        elif finding.last > through:
            kept.append(structs.replace(finding, first=max(finding.first, through + 1)))
    return kept
