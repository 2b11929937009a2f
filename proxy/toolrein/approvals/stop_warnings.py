"""Finds stops that may stop nothing, such as one whose name is misspelt.

Such a stop is still thrown, since its tool may come later. But whoever threw it must not think that it works.
"""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from msgspec import Struct

from toolrein.core import jsonio
from toolrein.core.records import SwitchRecord
from toolrein.rules.checks import every_entry
from toolrein.rules.globs import is_glob, is_tag, matches
from toolrein.rules.mcp_names import McpNames
from toolrein.rules.schema import Rules
from toolrein.store import Transaction

RECENT_RECORDS = 5000
_PAGE_ROWS = 500
_MOST_SUGGESTIONS = 3


class StopWarning(Struct, frozen=True):
    message: str
    suggestions: list[str]  # names that may have been meant


class _ToolsOnRecord(Struct):
    """The fields that name tools, of a request or a verdict."""

    kind: str
    tools_offered: tuple[str, ...] = ()
    tool: str | None = None
    reason: str | None = None


_read_tools = jsonio.reader_of(_ToolsOnRecord)


def known_tools(tx: Transaction, rules: Rules) -> list[str]:
    """The names and globs in the rules, and the tools of recent traffic."""
    return sorted({name for names in _sources(tx, rules) for name in names}, key=str.casefold)


def warnings_for(tx: Transaction, rules: Rules, stops: Sequence[SwitchRecord]) -> list[StopWarning | None]:
    """A warning or None for each stop. The log is read only until every stopped tool has been found."""
    unmatched = {stop.name for stop in stops if stop.scope == "tool" and stop.name != "*"}
    known: set[str] = set()
    sources, spellings = _sources(tx, rules), rules.mcp_names()
    while unmatched and (names := next(sources, None)) is not None:
        new = names - known
        unmatched = {
            pattern for pattern in unmatched if not any(_matches(spellings, pattern, name) for name in new)
        }
        known |= new

    def warning(stop: SwitchRecord) -> StopWarning | None:
        if stop.scope == "agent":
            return agent_warning(rules, stop.name)
        return _tool_warning(spellings, stop.name, sorted(known)) if stop.name in unmatched else None

    return [warning(stop) for stop in stops]


def agent_warning(rules: Rules, name: str) -> StopWarning | None:
    if name in (agents := rules.agent_names()):
        return None
    return StopWarning(f"The rules have no such agent. They have: {', '.join(agents)}.", _alike(name, agents))


def _tool_warning(spellings: McpNames, pattern: str, known: list[str]) -> StopWarning:
    parts = [part.strip() for part in pattern.replace("，", ",").split(",")]
    if len(parts) == 1:
        message = f"No tool in the rules or in recent traffic matches `{pattern}`, so this may stop nothing."
        return StopWarning(message, _alike(pattern, known))
    meant = (
        part
        if any(_matches(spellings, part, name) for name in known)
        else next(iter(_alike(part, known)), part)
        for part in filter(None, parts)
    )
    message = "A stop takes one name or glob, and a comma does not make a list. Stop each tool by itself."
    return StopWarning(message, list(dict.fromkeys(meant)))


def _matches(spellings: McpNames, pattern: str, known: str) -> bool:
    """A glob in the rules vouches for no single name: `web_*` fits `web_serach` too."""
    if pattern.casefold() == known.casefold():
        return True
    return spellings.covers(pattern, known) if is_glob(known) else spellings.matches(pattern, known)


def _alike(typed: str, names: Sequence[str]) -> list[str]:
    """Near spellings, then names that hold it, such as one with an MCP server's prefix.

    A glob is offered only for a glob, since it would stop more than was meant.
    """
    spelled = {name.casefold(): name for name in names if is_glob(typed) or not is_glob(name)}
    close = get_close_matches(typed.casefold(), spelled, _MOST_SUGGESTIONS, cutoff=0.7)
    close += [name for name in spelled if matches(f"*{typed}*", name)]
    return [spelled[name] for name in dict.fromkeys(close)][:_MOST_SUGGESTIONS]


def _sources(tx: Transaction, rules: Rules) -> Iterator[set[str]]:
    """The names in the rules, then those in each page of recent records, newest first."""
    yield {name for name in _in_rules(rules) if not is_tag(name) and name != "*"}
    last = tx.audit.last_number()
    for through in range(last, max(last - RECENT_RECORDS, 0), -_PAGE_ROWS):
        names: set[str] = set()
        for _, body in tx.audit.bodies_after(through - _PAGE_ROWS, _PAGE_ROWS):
            if record := _read_tools(body):
                names.update(record.tools_offered)
                # A model may misspell a name just as the operator did.
                if record.kind == "verdict" and record.tool and record.reason != "not_offered":
                    names.add(record.tool)
        yield names


def _in_rules(rules: Rules) -> Iterator[str]:
    for _, pattern, entry in every_entry(rules):
        yield from filter(None, (pattern, entry.fallback))
    for task in rules.tasks.values():
        yield from (*(task.tools or ()), *task.except_, *task.always)
    for limit in (*rules.limits, *(own for agent in (rules.agents or {}).values() for own in agent.limits)):
        yield from limit.tools or ()
    yield from rules.defaults.always
