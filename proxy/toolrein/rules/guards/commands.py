"""The `commands` guard: every command in a script or an argv must start with an allowed prefix."""

import re
import shlex
from collections.abc import Sequence

from toolrein.rules.guards.check import Check, list_of

MAX_COMMAND_CHARS = 20_000
_SUBCOMMAND = re.compile(r"(?!ssh )[\w./+-]+ (?!(run|exec|x|dlx|shell|eval|tool)$)[a-z][a-z:-]*")
_SHELL_AND_FLAG = re.compile(r"(/usr/bin/|/bin/)?(ba|da|z)?sh -[elu]*c[elu]*")


def commands_problem(value: object, allowed: tuple[str, ...]) -> str | None:
    """Say why a script or an argv list is refused, or return None if it passes."""
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return "must be a string or a list of strings"
    if sum(map(len, words)) + len(words) - 1 > MAX_COMMAND_CHARS:
        return f"is longer than {MAX_COMMAND_CHARS} characters; send a shorter command"
    if any("\0" in word for word in words):
        return "holds a NUL character; remove it"
    if isinstance(value, str):
        return _script_problem(value, allowed)
    if len(words) == 3 and _SHELL_AND_FLAG.fullmatch(" ".join(words[:2])):
        return _script_problem(words[2], allowed)
    return _prefix_problem(words, allowed) if words else "holds no command"


def _script_problem(script: str, allowed: tuple[str, ...]) -> str | None:
    from toolrein.rules.guards.shell import ScriptRefused, commands_in  # loads tree-sitter

    try:
        commands = commands_in(script)
    except ScriptRefused as refusal:
        return str(refusal)
    for words in commands:
        if problem := _prefix_problem(words, allowed):
            return problem
    return None if commands else "holds no command"


def _programs_of(script: str, allowed: tuple[str, ...]) -> list[str]:
    """Each command that is not allowed: its program and subcommand, or all of it if it may run another."""
    from toolrein.rules.guards.shell import ScriptRefused, commands_in

    try:
        commands = commands_in(script) if len(script) <= MAX_COMMAND_CHARS else []
    except ScriptRefused:
        return []
    refused = [[word or "" for word in words] for words in commands if _prefix_problem(words, allowed)]
    if not all(map(all, refused)):  # a word that is known only when it runs
        return []
    return [
        f"running `{' '.join(words[:2])}`"
        if _SUBCOMMAND.fullmatch(" ".join(words[:2]))
        else f"being `{shlex.join(words)}`"
        for words in refused
    ]


def _prefix_problem(words: Sequence[str | None], allowed: tuple[str, ...]) -> str | None:
    prefixes = [entry.split() for entry in allowed]
    if any(prefix and list(words[: len(prefix)]) == prefix for prefix in prefixes):
        return None
    # Only the program is named: its arguments may hold a secret.
    name = words[0] or ""
    program = f"`{name}`" if re.fullmatch(r"[\w./+-]{1,24}", name) else "a program"
    how = " with these arguments" if any(prefix[:1] == [name] for prefix in prefixes) else ""
    return f"may not run {program}{how}; start each command with one of: {', '.join(allowed) or '(none)'}"


CHECKS = [
    Check(
        "commands",
        list_of(),
        "The words that each command may start with.",
        commands_problem,
        "is not an allowed command",
        "text or list",
        effort=256,
        is_allow_list=True,
        scopes=_programs_of,
    )
]
