import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from toolrein.cli.options import EXISTING_FILE, flag, json_option, rules_option
from toolrein.core.text import printable
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.rules.loader import load_rules, locate_rules
from toolrein.workbench.lint import review, tokens
from toolrein.workbench.sources import Recording, read_source

_LONGEST_LINE = 2000


@click.command("lint", epilog="Example: toolrein lint tools.json")
@click.argument("files", nargs=-1, type=EXISTING_FILE)
@flag("mcp", "servers", prefix="TOOLREIN_LINT_", multiple=True, metavar="NAME", help="A server in the rules.")
@rules_option
@json_option
def command(
    files: tuple[Path, ...], servers: tuple[str, ...], rules_path: Path | None, as_json: bool
) -> None:
    """Review tool definitions. Exits 1 if there are findings.

    Each of FILES is a JSON file of tools, a request, a HAR file or a mitmproxy flow file. With --mcp, that
    server is started or connected to, and asked for its tools.
    """
    if not files and not servers:
        raise click.UsageError("Give one or more FILES, or name a server with --mcp.")
    redactor, failed = Redactor(), False
    for kind, source, traffic in _sources(files, servers, rules_path):
        findings = review(traffic)
        failed = failed or bool(findings)
        for finding in findings:
            row = {key: text and redactor.text(text, SECRETS) for key, text in finding._asdict().items()}
            if as_json:
                click.echo(json.dumps({kind: source, **row}))
            else:
                subject = ".".join(filter(None, (row["tool"], row["parameter"]))) or "all tools"
                click.echo(
                    printable(f"{source}: {subject}: {row['message']} [{row['check']}]", _LONGEST_LINE)
                )
        if not as_json:
            count = len(frozenset().union(*traffic.offers))
            summary = f"{source}: tools: {count}; tokens: about {tokens(traffic)}; findings: {len(findings)}."
            click.echo(printable(summary, _LONGEST_LINE))
    if failed:
        raise click.exceptions.Exit(1)


def _sources(
    files: Sequence[Path], servers: Sequence[str], rules_path: Path | None
) -> Iterator[tuple[str, str, Recording]]:
    """The kind, the name and the tools of each."""
    yield from (("file", str(path), read_source(path)) for path in files)
    if servers:
        from toolrein.cli.server_tools import read_servers  # loads the whole proxy

        rules = load_rules(locate_rules(rules_path)).rules
        yield from (("server", name, read_servers(rules, [name])) for name in servers)
