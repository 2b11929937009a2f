import json
from pathlib import Path

import click

from toolrein.cli.options import EXISTING_FILE, json_option
from toolrein.core.text import printable
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.workbench.lint import review, tokens
from toolrein.workbench.sources import read_source

_LONGEST_LINE = 2000


@click.command("lint", epilog="Example: toolrein lint tools.json")
@click.argument("files", nargs=-1, required=True, type=EXISTING_FILE)
@json_option
def command(files: tuple[Path, ...], as_json: bool) -> None:
    """Review tool definitions. Exits 1 if there are findings.

    Each of FILES is a JSON file of tools, a request, a HAR file or a mitmproxy flow file.
    """
    redactor, failed = Redactor(), False
    for path in files:
        traffic = read_source(path)
        findings = review(traffic)
        failed = failed or bool(findings)
        for finding in findings:
            row = {key: text and redactor.text(text, SECRETS) for key, text in finding._asdict().items()}
            if as_json:
                click.echo(json.dumps({"file": str(path), **row}))
            else:
                subject = ".".join(filter(None, (row["tool"], row["parameter"]))) or "all tools"
                click.echo(printable(f"{path}: {subject}: {row['message']} [{row['check']}]", _LONGEST_LINE))
        if not as_json:
            count = len(frozenset().union(*traffic.offers))
            summary = f"{path}: tools: {count}; tokens: about {tokens(traffic)}; findings: {len(findings)}."
            click.echo(printable(summary, _LONGEST_LINE))
    if failed:
        raise click.exceptions.Exit(1)
