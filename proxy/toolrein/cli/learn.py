from functools import partial
from pathlib import Path

import click

from toolrein.cli.audit import read_moment
from toolrein.cli.options import EXISTING_FILE, OUTPUT_FILE, flag, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.core.errors import SetupError
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.learn import save_draft, write_draft
from toolrein.workbench.sources import read_source
from toolrein.workbench.sources.audit import read_audit

_flag = partial(flag, prefix="TOOLREIN_LEARN_")


@click.command("learn", epilog="Example: toolrein learn --since 7d --output draft/rules.yaml")
@click.argument("source", type=EXISTING_FILE, required=False)
@store_option
@_flag(
    "since",
    metavar="WHEN",
    callback=read_moment,
    help="From the audit log: an age such as 7d, or a date (UTC).",
)
@_flag("agent", help="From the audit log: only this agent.")
@_flag("tools", "tools_path", type=EXISTING_FILE, help="The tools' definitions, which the audit log lacks.")
@_flag("output", type=OUTPUT_FILE, help="A new file for the draft. Default: standard output.")
def command(
    source: Path | None,
    store_location: str | None,
    since: float | None,
    agent: str | None,
    tools_path: Path | None,
    output: Path | None,
) -> None:
    """Draft least-privilege rules from the audit log, or from SOURCE.

    SOURCE is a JSON file of tools, a request, a HAR file or a mitmproxy flow file. Standard error says
    how a draft of the older calls does on the newest fifth.
    """
    if source and (since is not None or agent is not None):
        raise click.UsageError("--since and --agent choose from the audit log. Leave out them or SOURCE.")
    if source:
        traffic = read_source(source)
    else:
        with open_store(store_location, create=False) as store, ProgressBar() as progress:
            traffic = read_audit(store, AuditQuery(since=since, agent=agent), progress)
    if not traffic.calls and not any(traffic.offers):
        hint = (
            "" if source else " Send traffic through `toolrein serve`, or check --store, --since and --agent."
        )
        raise SetupError(f"No request offered a tool, so there is nothing to learn from.{hint}")
    if tools_path:
        described = read_source(tools_path)
        traffic.definitions |= described.definitions
        traffic.annotations |= described.annotations
    with ProgressBar() as progress:
        draft = write_draft(traffic, progress)
    if output is None:
        click.echo(draft.text.encode(), nl=False)  # as bytes: a rule file is UTF-8 whatever the locale
    else:
        save_draft(output, draft.text)
        click.echo(f"Wrote {output}. Read it, then try it with `toolrein replay --rules`.")
    for line in draft.notes:
        click.echo(line, err=True)
