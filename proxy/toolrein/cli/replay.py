import sys
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from toolrein.cli.audit import filter_options
from toolrein.cli.formats import echo_json
from toolrein.cli.options import json_option, rules_option, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.core import jsonio
from toolrein.core.records import VerdictRecord
from toolrein.core.text import clip, visible
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery, iso_time
from toolrein.workbench.bench import open_bench
from toolrein.workbench.replay import Comparison, replay


@click.command("replay", epilog="Example: toolrein replay --rules new-rules/ --since 7d")
@rules_option
@store_option
@filter_options
@json_option
def command(rules_path: Path | None, store_location: str | None, as_json: bool, **filters: Any) -> None:
    """Show which recorded verdicts these rules would change.

    The filters choose what is reported. The rest of the log still counts towards limits.
    """
    ruleset, wanted = load_rules(locate_rules(rules_path)), AuditQuery(**filters)
    calls: Counter[str] = Counter()
    requests: Counter[str] = Counter()
    with (
        open_store(store_location, create=False) as store,
        open_bench(ruleset) as bench,
        ProgressBar() as progress,
    ):
        for each in _chosen(replay(bench, store, wanted.session, progress), wanted):
            (calls if isinstance(each.record, VerdictRecord) else requests)[each.status] += 1
            if each.status == "same":
                continue
            if sys.stdout.isatty():
                progress.clear()
            if as_json:
                echo_json([each.as_json()])
            else:
                click.echo("\n".join(map(visible, _lines(each))))
    summary = (
        f"Calls: {calls['changed']} would change, {calls['unknown']} cannot be told, {calls['same']} stay."
    )
    if not calls:
        summary = "No calls are recorded." if wanted == AuditQuery() else "No calls match."
    if requests:
        summary += (
            f" Model requests: {requests['changed']} would change, {requests['unknown']} cannot be told."
        )
    click.echo(summary, err=as_json)


def _chosen(comparisons: Iterable[Comparison], wanted: AuditQuery) -> Iterable[Comparison]:
    worth_telling = (
        each for each in comparisons if isinstance(each.record, VerdictRecord) or each.status != "same"
    )
    chosen = (each for each in worth_telling if each.is_among(wanted))
    return chosen if wanted.limit is None else deque(chosen, min(wanted.limit, 2**31))


def _lines(each: Comparison) -> Iterator[str]:
    record = each.record
    if isinstance(record, VerdictRecord):
        what = f"{record.ref} {record.tool} {clip(jsonio.dump_text(record.arguments), 100)}"
    else:
        what = f"{record.request_id} request to {record.model}"
    yield f"{iso_time(record.time)} {what}"
    if each.doubts:
        yield f"  {each.was} -> cannot tell"
        yield from (
            f"  {doubt.rule}: {doubt.why}" if doubt.rule else f"  {doubt.why}" for doubt in each.doubts
        )
    else:
        yield f"  {each.was} -> {each.now}"
        yield f"  {each.now.grounds}"
        if each.assuming:
            yield f"  assuming that {each.assuming}"
