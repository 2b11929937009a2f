from functools import partial
from pathlib import Path

import click

from toolrein.cli.audit import read_moment
from toolrein.cli.options import EXISTING_FILE, OUTPUT_FILE, flag, rules_option, store_option
from toolrein.cli.progress import ProgressBar
from toolrein.core.errors import SetupError
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.store import open_store
from toolrein.store.audit.queries import AuditQuery
from toolrein.workbench.learn import save_draft, write_draft, write_server_draft
from toolrein.workbench.sources import Recording, read_source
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
@_flag("mcp", "servers", multiple=True, metavar="NAME", help="A server in the rules, to ask for its tools.")
@rules_option
@_flag("output", type=OUTPUT_FILE, help="A new file for the draft. Default: standard output.")
def command(
    source: Path | None,
    store_location: str | None,
    since: float | None,
    agent: str | None,
    tools_path: Path | None,
    servers: tuple[str, ...],
    rules_path: Path | None,
    output: Path | None,
) -> None:
    """Draft least-privilege rules from the audit log, or from SOURCE.

    SOURCE is a JSON file of tools, a request, a HAR file or a mitmproxy flow file. Standard error says
    how a draft of the older calls does on the newest fifth.

    --mcp alone drafts entries for that server's tools, to put beside your rules. With SOURCE, --since or
    --agent, it adds their definitions as --tools does.
    """
    if source and (since is not None or agent is not None):
        raise click.UsageError("--since and --agent choose from the audit log. Leave out them or SOURCE.")
    described = [read_source(tools_path)] if tools_path else []
    if servers:
        from toolrein.cli.server_tools import read_servers  # loads the whole proxy

        rules, servers = load_rules(locate_rules(rules_path)).rules, tuple(dict.fromkeys(servers))
        described.append(read_servers(rules, servers))
    if servers and not (source or tools_path) and since is None and agent is None:
        draft, next_step = (
            write_server_draft(described[0], rules, servers),
            f"toolrein mcp tools {servers[0]}",
        )
    else:
        traffic = _read_traffic(source, store_location, AuditQuery(since=since, agent=agent))
        for each in described:
            traffic.definitions |= each.definitions
            traffic.annotations |= each.annotations
        with ProgressBar() as progress:
            draft, next_step = write_draft(traffic, progress), "toolrein replay --rules"
    if output is None:
        click.echo(draft.text.encode(), nl=False)  # as bytes: a rule file is UTF-8 whatever the locale
    else:
        save_draft(output, draft.text)
        click.echo(f"Wrote {output}. Read it, then try it with `{next_step}`.")
    for line in draft.notes:
        click.echo(line, err=True)


def _read_traffic(source: Path | None, store_location: str | None, wanted: AuditQuery) -> Recording:
    if source:
        traffic = read_source(source)
    else:
        with open_store(store_location, create=False) as store, ProgressBar() as progress:
            traffic = read_audit(store, wanted, progress)
    if not traffic.calls and not any(traffic.offers):
        hint = (
            "" if source else " Send traffic through `toolrein serve`, or check --store, --since and --agent."
        )
        raise SetupError(f"No request offered a tool, so there is nothing to learn from.{hint}")
    return traffic
