import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from toolrein.cli.options import EXISTING_FILE, flag, json_option, rules_option
from toolrein.core.conversation import Message, Tool
from toolrein.core.text import visible
from toolrein.policy.fields import schema_fields, tool_fields
from toolrein.policy.guards import first_failure
from toolrein.policy.tasks import matched_task
from toolrein.rules.diagnostics import Diagnostic, RulesError
from toolrein.rules.fields import ToolFields
from toolrein.rules.forms import json_schema
from toolrein.rules.loader import in_order, load_rules, locate_rules, unread_agents
from toolrein.rules.review import idle_rules, idle_words, shadowed_rules, unknown_fields
from toolrein.rules.ruleset import RuleSet
from toolrein.workbench.definitions import describes_arguments


@click.command("check", epilog="Example: toolrein check --rules rules/ --tools tools.json")
@rules_option
@flag(
    "tools",
    "tool_files",
    multiple=True,
    type=EXISTING_FILE,
    help="Tool definitions, in any form that `lint` reads, to check field names against. May be repeated.",
)
@click.option("--schema", "prints_schema", is_flag=True, help="Print the JSON Schema of rule files instead.")
@json_option
def command(
    rules_path: Path | None, tool_files: tuple[Path, ...], prints_schema: bool, as_json: bool
) -> None:
    """Check rule files. Exits 1 if they have errors; warnings do not fail."""
    if prints_schema:
        click.echo(json.dumps(json_schema(), indent=2))
        return
    path = locate_rules(rules_path)
    try:
        ruleset = load_rules(path)
    except RulesError as error:
        failed, diagnostics = True, error.diagnostics
        summary = f"{_counted(len(diagnostics), 'error')}."
    else:
        failed, rules = False, ruleset.rules
        diagnostics = in_order([*review(ruleset, _definitions(tool_files)), *unread_agents(path)])
        counts = [
            _counted(len(rules.tools), "tool rule"),
            _counted(len(rules.tasks), "task"),
            _counted(len(rules.agents or ()), "agent"),
            _counted(len(rules.every_limit()), "limit"),
            _counted(len(diagnostics), "warning"),
        ]
        summary = f"OK. {', '.join(counts)}. Version {ruleset.version}."
    for diagnostic in diagnostics:
        click.echo(json.dumps(asdict(diagnostic)) if as_json else str(diagnostic))
    if not as_json:
        click.echo(visible(f"{path}: {summary}"))
    if failed:
        raise click.exceptions.Exit(1)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _definitions(files: Sequence[Path]) -> list[Tool]:
    if not files:
        return []
    from toolrein.workbench.sources import read_source  # slow to import

    return [tool for file in files for tool in read_source(file).definitions.values()]


def review(ruleset: RuleSet, tools: Sequence[Tool] = ()) -> tuple[Diagnostic, ...]:
    """Every warning: the loader's, plus those about rules that never apply and fields that a tool lacks."""
    rules = ruleset.rules
    given: dict[str, list[ToolFields]] = {}
    for tool in filter(describes_arguments, tools):
        given.setdefault(tool.name, []).append(tool_fields(tool))
    findings = [
        *idle_rules(ruleset),
        *idle_words(rules, lambda agent, word: matched_task(rules, agent, [Message("user", word)])),
        *shadowed_rules(rules, lambda guard, value: first_failure(guard, [value]) is None),
        *unknown_fields(ruleset, given, schema_fields),
    ]
    return in_order([*ruleset.warnings, *map(ruleset.source.locate, findings)])
