"""Finds the tool entries that always apply together, whichever tool is called."""

from collections.abc import Iterator

from toolrein.rules.checks import tool_tables
from toolrein.rules.diagnostics import Finding, KeyPath
from toolrein.rules.globs import covers, is_tag
from toolrein.rules.schema import Rules, ToolEntry


def warning(path: KeyPath, message: str, value: object = None) -> Finding:
    return Finding(path, message, value, severity="warning")


def every_entry(rules: Rules) -> Iterator[tuple[KeyPath, str, ToolEntry]]:
    for table, entries in tool_tables(rules):
        yield from (((*table, pattern), pattern, entry) for pattern, entry in entries.items())


def covering(table: dict[str, ToolEntry], pattern: str) -> list[ToolEntry]:
    """The enforced entries that apply to every tool that `pattern` names."""
    return [entry for outer, entry in table.items() if entry.mode == "enforce" and covers(outer, pattern)]


def beside(rules: Rules, path: KeyPath) -> list[ToolEntry]:
    """The enforced entries that apply wherever the one at `path` does."""
    own = dict(tool_tables(rules))[path[:-1]]
    tables = [own] if own is rules.tools else [own, rules.tools]
    return [entry for table in tables for entry in covering(table, str(path[-1]))]


def ban_on(table: dict[str, ToolEntry], selector: str) -> ToolEntry | None:
    return None if is_tag(selector) else next((each for each in covering(table, selector) if each.deny), None)
