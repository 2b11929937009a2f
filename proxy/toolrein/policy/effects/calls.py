"""The effects of a call, from the arguments that its tool's `does` names, and the violations that they make."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from toolrein.core.text import clip
from toolrein.policy.effects import languages
from toolrein.policy.effects.catalogue import Catalogue
from toolrein.policy.effects.places import Places
from toolrein.policy.effects.report import UNKNOWN, Effect, Report, Unclear
from toolrein.policy.effects.scripts import Shell, expand_braces
from toolrein.policy.paths import ABSENT, values_at
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation
from toolrein.rules.effects import KINDS, Does, Effects
from toolrein.rules.ruleset import RuleSet

_MAX_VIOLATIONS = 20
_LONGEST_ACTION = 200
_ADVICE = {
    "unknown": "Write it out plainly, with literal paths and arguments, or use the project's own commands",
    "write_outside": "Keep files in the project or the temporary folder",
    "read_outside": "Keep to the project's files if you can",
    "credentials": "Do without it, or use an example file",
    "environment": "Do without it, or ask the user",
    "delete_tree": "Remove single files by name, or use the project's own clean command",
    "skip_hooks": "Let the hooks run, and fix what they report",
    "machine": "Do not try it another way; tell the user what is needed",
}


@lru_cache(maxsize=4)
def _knowledge(ruleset: RuleSet) -> tuple[Places, Catalogue]:
    return Places(ruleset.rules.effects), Catalogue(ruleset.rules.effects.programs)


def effects_of(ruleset: RuleSet, does: Does, arguments: dict[str, Any]) -> list[Effect]:
    report = Report()
    try:
        _follow(Shell(*_knowledge(ruleset), report), does, arguments)
    except Unclear as unclear:
        report.unknown(str(unclear))
    return list(report.effects)


def given(arguments: dict[str, Any], paths: Iterable[str]) -> list[Any]:
    return [value for path in paths for value in values_at(arguments, path) if value is not ABSENT]


def _texts(values: Iterable[Any]) -> list[str]:
    texts = [each for value in values for each in (value if isinstance(value, list) else [value])]
    if not all(isinstance(each, str) for each in texts):
        raise Unclear("an argument that is not text")
    return texts


def _follow(shell: Shell, does: Does, arguments: dict[str, Any]) -> None:
    acting = (*does.script, *does.writes, *does.patch, *does.code)
    if acting and not given(arguments, acting):
        raise Unclear("a call without the argument that says what it does")
    if len(folders := _texts(given(arguments, does.folder))) > 1:
        raise Unclear("a call with several working folders")
    for folder in folders:
        shell.enter(folder)
    for variables in given(arguments, does.env):
        if not isinstance(variables, dict):
            raise Unclear("an environment that is not a mapping")
        for name, value in variables.items():
            shell.report.spend()
            shell.assign(name, value if isinstance(value, str) else UNKNOWN)
    for script in given(arguments, does.script):
        if isinstance(script, str):
            shell.run_text(script)
        else:
            shell.run_words(_texts([script]) or [UNKNOWN])
    read = _texts(given(arguments, does.reads))
    globs = [glob for glob in _texts(given(arguments, does.matches)) if not glob.startswith("!")]
    shell.report.spend(len(read) * len(globs))
    matched = [
        glob if glob.startswith(("/", "~")) else f"{root}/{glob}" for root in read or ["."] for glob in globs
    ]
    patched = [path for patch in _texts(given(arguments, does.patch)) for path in languages.patched(patch)]
    for role, paths in (
        ("input", read),
        ("input", [each for glob in matched for each in expand_braces(glob[:2000])]),
        ("names", _texts(given(arguments, does.lists))),
        ("output", _texts(given(arguments, does.writes)) + patched),
    ):
        for path in paths:
            shell.report.spend()
            # Some clients trim a path, or take a file URL.
            shell.touch(role, path.strip().removeprefix("file://"))


def violations_of(
    effects: Iterable[Effect], settings: Effects, applied: AppliedEntry, may_quote: Callable[[str], bool]
) -> Iterator[Violation]:
    """One for each effect that may not simply run. `may_quote` says whether a text is free of secrets."""
    stopped = [each for each in effects if each.kind not in settings.runs]
    stopped.sort(key=lambda each: each.kind not in settings.refuses)
    if len(stopped) > _MAX_VIOLATIONS:
        stopped[_MAX_VIOLATIONS:] = [Effect("unknown", "the rest of a call that does so much")]
    for kind, action, scope in stopped:
        if not may_quote(f"{action}\n{scope}"):
            action = scope = ""
        shown = clip(action, _LONGEST_ACTION) if action.isprintable() else ""
        message = f"{shown or 'what it does'} {KINDS[kind]}" if kind == "unknown" else f"it {KINDS[kind]}"
        message += f" ({shown})" if shown and kind != "unknown" else ""
        say = applied.entry.say
        yield Violation(
            "guard",
            f"{say} ({message})" if say else message,
            applied.entry.at("does"),
            asks=kind not in settings.refuses,
            shadow=applied.shadow,
            advice=f"{message}. {_ADVICE.get(kind, 'Do it only if the user asked for it, in a call of its own')}",
            scopes=(scope,) if scope and shown == action and scope.isprintable() else (),
        )
