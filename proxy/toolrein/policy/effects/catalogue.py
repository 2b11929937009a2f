"""What is known of programs, variables and places: the files in `data`, with what the rules add."""

import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import translate
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from toolrein.rules.effects import Program, Usage

DATA = Path(__file__).parent / "data"
_ENTRY = re.compile(r"^([^\s#][^\n]*?):(?=\s)(.*(?:\n[ \t].*)*)", re.MULTILINE)


def _load(text: str) -> Any:
    return YAML(typ="base").load(text)


@cache
def table(name: str) -> dict[str, list[str]]:
    """A file of `data` that holds lists of words."""
    return {key: text.split() for key, text in _entries(DATA / f"{name}.yaml", folded=True)}


@cache
def globs(name: str, key: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, table(name)[key])), re.IGNORECASE)


def _entries(file: Path, folded: bool = False) -> Iterator[tuple[str, str]]:
    """Each top-level key, and the text of its value. Parsing all of it would hold up the first call."""
    for key, text in _ENTRY.findall(file.read_text(encoding="utf-8")):
        yield key, text.removeprefix(" >") if folded else text


def _names(key: str) -> Iterable[str]:
    """`npm|pnpm add|i` names four subcommands."""
    return map(" ".join, product(*(word.split("|") for word in key.split())))


@cache
def built_in() -> dict[str, str]:
    files = sorted((DATA / "programs").glob("*.yaml"))
    return {name: text for file in files for key, text in _entries(file) for name in _names(key)}


@cache
def _program(text: str) -> Program:
    return Program.model_validate(_load(text))


class Entry:
    """A program or a subcommand, with its options by each spelling."""

    def __init__(self, name: str, program: Program, parent: "Entry | None") -> None:
        self.name = name
        self.program = program
        self.clusters: bool = program.clusters and (not parent or parent.clusters)
        shared = parent if parent and parent.program.shares_options else None
        # Each spelling, with the option's last spelling and its meaning.
        self.options: dict[str, tuple[str, str]] = dict(shared.options) if shared else {}
        self.variants: dict[str, Usage] = {}
        for key, usage in program.when.items():
            self.variants |= dict.fromkeys(key.split(), usage)
            self.options |= {each: (each, "") for each in key.split()}
        for key, meaning in program.options.items():
            self.options |= {each: (key.split()[-1], meaning) for each in key.split()}
        self.is_plain = all(meaning == "text" for _, meaning in self.options.values())


class Catalogue:
    def __init__(self, added: Mapping[str, Program]) -> None:
        self._added = {name: program for key, program in added.items() for name in _names(key)}
        self._entries: dict[str, Entry] = {}
        names = [*built_in(), *self._added]
        self.parents = {name[: gap.start()] for name in names for gap in re.finditer(" ", name)}
        self._known = self.parents.union(names)

    def get(self, name: str) -> Entry | None:
        if name not in self._entries:
            if name not in self._known:
                return None
            self._entries[name] = Entry(name, self._merged(name), self.get(name.rpartition(" ")[0]))
        return self._entries[name]

    def _merged(self, name: str) -> Program:
        """An entry of the rules replaces the keys that it sets, and adds to the options."""
        text, added = built_in().get(name), self._added.get(name)
        if text is None:
            return added or Program(does="unknown")
        program = _program(text)
        if added is None:
            return program
        changes = {key: getattr(added, key) for key in added.model_fields_set}
        joined = {"options": program.options | added.options, "when": program.when | added.when}
        return program.model_copy(update=changes | joined)
