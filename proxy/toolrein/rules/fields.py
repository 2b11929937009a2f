"""The argument fields that a rule reads, and which of them a tool lacks.

An absent field passes most rules, so one that says `file_path` guards nothing on a tool that says `filePath`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from toolrein.rules.diagnostics import KeyPath, nearest
from toolrein.rules.globs import is_glob
from toolrein.rules.schema import ToolEntry

_ONE_CHARACTER = re.compile(r"\[[^!]\]")  # as in `[r]ead_file`, which names one tool
_TEXT = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_STEP = r"""\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*["']([\w -]+)["']\s*\])"""  # not a method's name
_USE = re.compile(rf"{_TEXT}|//.*|(?<![\w.])args((?:{_STEP})+)")
_TESTS_PRESENCE = re.compile(r"\bhas\s*\(|\bin\s+args\b(?![.\[])")


class ToolFields(NamedTuple):
    """What a tool's schema says of its arguments."""

    declares: Callable[[str], bool]  # whether a path can exist
    names: Sequence[str]  # of its fields, at any depth


class FieldUse(NamedTuple):
    """A place where an entry names a field."""

    at: KeyPath  # within the entry
    field: str
    is_optional: bool = False  # the rule is written for tools that may lack it


def fields_in(condition: str) -> list[str]:
    """The paths that a CEL condition reads from `args`."""
    chains = (found[1] for found in _USE.finditer(condition) if found[1])
    return list(dict.fromkeys(".".join(map("".join, re.findall(_STEP, chain))) for chain in chains))


def field_uses(entry: ToolEntry) -> Iterator[FieldUse]:
    """Every field that an entry names. A new key that names arguments needs a line here."""
    yield from (FieldUse(("args", field), field) for field in entry.args)
    yield from (FieldUse(("once", n), field) for n, field in enumerate(entry.once or ()))
    yield from (FieldUse(("redact", n), field) for n, field in enumerate(entry.redact))
    yield from (FieldUse(("does",), field, True) for field in (entry.does.paths if entry.does else ()))
    for n, rule in enumerate(entry.rules):
        is_optional = _TESTS_PRESENCE.search(rule.when) is not None
        yield from (FieldUse(("rules", n, "when"), field, is_optional) for field in fields_in(rule.when))


def names_one_tool(pattern: str) -> bool:
    return not is_glob(_ONE_CHARACTER.sub("", pattern))


def missing_fields(pattern: str, entry: ToolEntry, tool: ToolFields) -> Iterator[tuple[FieldUse, str | None]]:
    """The uses that deserve a warning for one tool that `pattern` matches, each with the nearest name.

    A glob or a `has()` often lists a field under each name that tools give it, so one hit will do, unless
    the tool has a missing field in another style that the entry does not list.
    """
    uses = list(field_uses(entry))
    named = {_last(use.field) for use in uses}
    unread = [name for name in tool.names if name not in named]

    def exists(use: FieldUse) -> bool:
        return (use.at[0] == "redact" and use.field in tool.names) or tool.declares(use.field)

    for use in uses:
        restyled = next((name for name in unread if _plain(name) == _plain(_last(use.field))), None)
        # Most tools are not meant by a rule for all of them, or by a glob's list of fields to hide.
        is_broad = pattern == "*" or (use.at[0] == "redact" and not names_one_tool(pattern))
        if (is_broad and not restyled) or exists(use):
            continue
        is_one_of_many = use.is_optional or not names_one_tool(pattern)
        if restyled or not (is_one_of_many and any(map(exists, uses))):
            yield use, restyled or nearest_field(use.field, unread)


def nearest_field(field: str, names: Sequence[str]) -> str | None:
    last = _last(field)
    within = (
        name
        for name in names
        if len(name) > 2 and (_plain(last) in _plain(name) or _plain(name) in _plain(last))
    )
    return nearest(last, names) or next(within, None)


def _last(path: str) -> str:
    return path.replace("[]", "").rpartition(".")[2]


def _plain(name: str) -> str:
    return re.sub(r"[_ -]", "", name).casefold()
