"""`toolrein audit`: list, verify, export and prune the audit log. `replay` and `learn` reuse its filters."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from toolrein.cli import formats
from toolrein.cli.options import flag, json_option, store_option, together
from toolrein.cli.progress import ProgressBar
from toolrein.core.progress import no_progress
from toolrein.core.records import VerdictWord
from toolrein.rules.durations import UNIT_SECONDS
from toolrein.store import Store, open_store
from toolrein.store.audit.pruning import Plan, WouldDiscardEvidence, carry_out, plan, trust_clock
from toolrein.store.audit.queries import AuditQuery, iso_time, list_calls, list_events, parse_time
from toolrein.store.audit.verification import verify

audit_flag = partial(flag, prefix="TOOLREIN_AUDIT_")
_FINDINGS_SHOWN = 20


def read_moment(_: click.Context, __: click.Parameter, value: str | None) -> float | None:
    """An age or an ISO 8601 date, as seconds since the epoch."""
    if value is None:
        return None
    age = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([a-z]+)", value.strip().lower())
    if age and age[2] in UNIT_SECONDS:
        return max(0.0, time.time() - float(age[1]) * UNIT_SECONDS[age[2]])
    try:
        return parse_time(value)
    except ValueError:
        raise click.BadParameter(
            f"{value!r} is neither an age (30m, 12h, 90d) nor a date (2026-01-31, 2026-01-31T09:00+01:00)."
        ) from None


filter_options = together(
    audit_flag("session", help="Only this session."),
    audit_flag("agent", help="Only this agent."),
    audit_flag("tool", help="Only the tool of exactly this name."),
    audit_flag(
        "verdict", type=click.Choice(get_args(VerdictWord), case_sensitive=False), help="Only this verdict."
    ),
    audit_flag("since", metavar="WHEN", callback=read_moment, help="An age such as 1h, or a date (UTC)."),
    audit_flag("limit", metavar="N", type=click.IntRange(min=0), help="Only the newest N."),
)
_listing_options = together(
    filter_options,
    audit_flag("user", help="Only this user."),
    audit_flag("until", metavar="WHEN", callback=read_moment, help="Only before this age or date (UTC)."),
)


@click.group("audit")
def command() -> None:
    """List, verify, export and prune the audit log."""


@command.command("list", epilog="Example: toolrein audit list --verdict denied --since 1h")
@store_option
@_listing_options
@json_option
def list_command(store_location: str | None, as_json: bool, **filters: Any) -> None:
    """Print the calls that models made, oldest first."""
    with open_store(store_location, create=False) as store:
        calls = list_calls(store, AuditQuery(**filters))
        if as_json:
            _print(formats.json_lines(calls))
        elif not _print(formats.calls_table(calls), encoding=sys.stdout.encoding):
            filtered = any(value is not None for value in filters.values())
            click.echo("No calls match." if filtered else "No calls are recorded.", err=True)


@command.command("export", epilog="Example: toolrein audit export --since 30d --output calls.csv")
@store_option
@_listing_options
@audit_flag(
    "format",
    "format_name",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    help="Default: csv if --output ends in .csv, else jsonl.",
)
@audit_flag(
    "output",
    "-o",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="A file to write. Default: standard output.",
)
@audit_flag(
    "events",
    is_flag=True,
    help="Every event, with model requests and their usage and cost, in place of one row for each call.",
)
def export_command(
    store_location: str | None, format_name: str | None, output: Path | None, events: bool, **filters: Any
) -> None:
    """Write the audit log as JSON Lines or CSV."""
    as_csv = format_name == "csv" if format_name else bool(output and output.suffix.lower() == ".csv")
    is_printed = output is None or str(output) == "-"
    with open_store(store_location, create=False) as store, ProgressBar() as bar:
        progress = no_progress if is_printed and sys.stdout.isatty() else bar  # there the lines show it
        items = (list_events if events else list_calls)(store, AuditQuery(**filters), progress)
        to_csv = formats.events_csv if events else formats.calls_csv
        lines = to_csv(items) if as_csv else formats.json_lines(items)
        if output is None or is_printed:
            _print(lines)
        else:
            _save(lines, output, str(store.head.path.with_suffix("")))


@command.command("verify")
@store_option
def verify_command(store_location: str | None) -> None:
    """Check that no record was edited or removed. Exits with 1 if one was."""
    with open_store(store_location, create=False) as store, ProgressBar() as progress:
        report = verify(store, progress=progress)
    for finding in report.findings[:_FINDINGS_SHOWN]:
        click.echo(finding)
    if len(report.findings) > _FINDINGS_SHOWN:
        click.echo(f"There are {len(report.findings) - _FINDINGS_SHOWN} more findings.")
    if isinstance(report.head, str):
        click.echo(f"The head file {store.head.path} is {report.head}, so a cut-off end cannot be ruled out.")
    for discarded in report.discarded_evidence:
        click.echo(f"Pruned with --discard-evidence: {discarded}")
    if not report.intact:
        raise click.ClickException("The audit log failed verification.")
    pruned = f" Those up to number {report.pruned_through} were pruned." if report.pruned_through else ""
    click.echo(f"The audit log is intact: {_records(report.records)}.{pruned}")


@command.command("prune", epilog="Example: toolrein audit prune --before 90d")
@store_option
@audit_flag(
    "before",
    "cutoff",
    metavar="WHEN",
    required=True,
    callback=lambda context, option, text: (text, read_moment(context, option, text)),
    help="An age such as 90d, or a date (UTC).",
)
@audit_flag(
    "discard-evidence",
    is_flag=True,
    help="Prune even a part that fails verification. What was wrong with it is recorded.",
)
@audit_flag("dry-run", is_flag=True, help="Say what would be removed, and change nothing.")
@audit_flag("yes", "-y", is_flag=True, help="Do not ask. Without a terminal, nothing is asked anyway.")
def prune_command(
    store_location: str | None, cutoff: tuple[str, float], discard_evidence: bool, dry_run: bool, yes: bool
) -> None:
    """Remove old records. The rest of the log still verifies."""
    written, before = cutoff
    shown = iso_time(min(before, time.time()))
    with open_store(store_location, create=False) as store:
        try:
            with ProgressBar() as progress:
                planned = plan(store, before, discard_evidence=discard_evidence, progress=progress)
        except WouldDiscardEvidence as refusal:
            raise click.ClickException(
                f"Nothing was pruned, because that would remove evidence of tampering. {refusal}"
                " See `toolrein audit verify`. Once it is explained, add --discard-evidence."
            ) from None
        for warning in _prune_warnings(written, before, planned):
            click.echo(f"Warning: {warning}", err=True)
        if dry_run:
            click.echo(f"Would prune {_share(store, planned)} from before {shown}.")
            return
        if planned and not yes and sys.stdin.isatty() and sys.stderr.isatty():
            click.confirm(f"Prune {_share(store, planned)} from before {shown}?", abort=True, err=True)
        with ProgressBar() as progress:
            removed = carry_out(store, planned, progress=progress) if planned else 0
        trust_clock(store)
    click.echo(f"Pruned {_records(removed)} from before {shown}.")


def _prune_warnings(written: str, before: float, planned: Plan | None) -> Iterator[str]:
    if re.fullmatch(r"[\d.]+\s*m", written.strip().lower()):
        yield f"In --before {written.strip()}, m means minutes. Write a month as 30d."
    if before > time.time():
        yield f"--before {written.strip()} is in the future, so even the newest records are removed."
    if planned and planned.record.unexported:
        yield f"This removes {_records(planned.record.unexported)} that OTLP export has not sent."


def _share(store: Store, planned: Plan | None) -> str:
    total = store.read_sync(lambda tx: tx.audit.count(0, tx.audit.last_number()))
    return f"{planned.size if planned else 0:,} of {_records(total)}"


def _records(count: int) -> str:
    return "1 record" if count == 1 else f"{count:,} records"


def _print(lines: Iterable[str], encoding: str = "utf-8") -> bool:
    """Write the lines to standard output. False if there were none."""
    printed = False
    try:
        for line in lines:
            sys.stdout.buffer.write(line.encode(encoding, "backslashreplace"))
            printed = True
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        raise  # click ends quietly when the reader, such as `head`, has had enough
    except OSError as error:
        raise click.ClickException(f"Cannot write the output: {error.strerror}.") from None
    return printed


def _save(lines: Iterable[str], output: Path, store_path: str) -> None:
    own_files = [Path(store_path + suffix) for suffix in ("", "-wal", "-shm", ".key", ".head", ".admin")]
    try:
        if output.exists() and any(own.exists() and output.samefile(own) for own in own_files):
            raise click.BadParameter(f"{output} is one of the store's own files.", param_hint="--output")
        with os.fdopen(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.writelines(line.encode() for line in lines)
    except OSError as error:
        raise click.ClickException(f"Cannot write {output}: {error.strerror}.") from None
