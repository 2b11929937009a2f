"""Rules that name an argument which the tool's schema lacks."""

import re
from collections.abc import Callable, Iterator, Mapping

from toolrein.rules.diagnostics import Finding, KeyPath
from toolrein.rules.globs import is_glob, matches, selects
from toolrein.rules.review.entries import every_entry, warning
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.schema import ToolEntry

Declares = Callable[[str], bool]

_ONE_CHARACTER = re.compile(r"\[[^!]\]")  # as in `[r]ead_file`, which names one tool
_TEXT = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_STEP = r"""\s*(?:\.\s*(\w+)\b(?!\s*\()|\[\s*["']([\w -]+)["']\s*\])"""  # not a method's name
_USE = re.compile(rf"{_TEXT}|//.*|(?<![\w.])args((?:{_STEP})+)")


def fields_in(condition: str) -> list[str]:
    """The paths that a CEL condition reads from `args`."""
    chains = (found[1] for found in _USE.finditer(condition) if found[1])
    return list(dict.fromkeys(".".join(map("".join, re.findall(_STEP, chain))) for chain in chains))


def unknown_fields(
    ruleset: RuleSet, given: Mapping[str, list[Declares]], read: Callable[[bytes], Declares]
) -> Iterator[Finding]:
    """Warn of unknown fields. `given` has the application's schemas by tool; `read` compiles a rule's own."""
    entries = list(every_entry(ruleset.rules))
    own = [(pattern, read(entry.schema_.json)) for _, pattern, entry in entries if entry.schema_]

    def schemas_of(name: str) -> list[Declares]:
        offered = (each for tool, schemas in given.items() if matches(name, tool) for each in schemas)
        return [
            *offered,
            *(each for pattern, each in own if matches(pattern, name) or matches(name, pattern)),
        ]

    for path, pattern, entry in entries:
        schemas = schemas_of(pattern)
        named = list(_named(path, entry))
        lacking = [(at, field) for at, field in named if schemas and not any(each(field) for each in schemas)]
        if not is_glob(_ONE_CHARACTER.sub("", pattern)):
            yield from (warning(at, "the tool's schema has no such field", field) for at, field in lacking)
        elif len(lacking) == len(named) and (given or entry.schema_):
            # A glob often lists a field under each name that tools give it, so one hit will do.
            yield from (warning(at, "no known tool that it matches has this field", f) for at, f in lacking)

    for n, limit in enumerate(ruleset.rules.limits):
        selectors = limit.tools or ()
        known = [*given, *(name for name in [*ruleset.rules.tools, *selectors] if not is_glob(name))]
        for name in {name.casefold(): name for name in known}.values():
            schemas = schemas_of(name) if selects(selectors, name, ruleset.tags_of(name)) else []
            if limit.sum and schemas and not any(each(limit.sum) for each in schemas):
                message = f"the schema of {name} has no such field, so its calls are refused"
                yield warning(("limits", n, "sum"), message, limit.sum)


def _named(path: KeyPath, entry: ToolEntry) -> Iterator[tuple[KeyPath, str]]:
    yield from (((*path, "args", field), field) for field in entry.args)
    yield from (((*path, "once", n), field) for n, field in enumerate(entry.once or ()))
    for n, rule in enumerate(entry.rules):
        yield from (((*path, "rules", n, "when"), field) for field in fields_in(rule.when))
