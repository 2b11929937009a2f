"""All the text that one load depends on: rule files, and the schema files that they name."""

import os
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from toolrein.rules.diagnostics import Diagnostic
from toolrein.rules.document import parse
from toolrein.rules.files import RuleFile, read_file, read_rule_files
from toolrein.rules.merge import entries_with_schema, with_tools_line


class Sources(NamedTuple):
    rules: tuple[RuleFile, ...]
    schemas: dict[str, RuleFile | Diagnostic]  # by the `schema` value that names each


def read_sources(path: Path) -> Sources:
    files = read_rule_files(path)
    folder = path if path.is_dir() else path.parent
    names = {
        file.name: {value: _from_folder(folder, value) for value in _schema_values(file)} for file in files
    }
    named = {name for each in names.values() for name in each.values()}
    # Files that name each other stay rule files, so that rules cannot drop out in silence.
    schemas = {name for file, each in names.items() if file not in named for name in each.values()}
    rules = tuple(file for file in files if file.name not in schemas)
    wanted = {value: name for file in rules for value, name in names[file.name].items()}
    return Sources(rules, {value: read_file(folder / name, name) for value, name in wanted.items()})


def _from_folder(folder: Path, value: str) -> str:
    """One spelling for `a.yaml`, `./a.yaml` and `.\\a.yaml`."""
    return os.path.relpath(folder / value.strip().replace("\\", "/"), folder)


@lru_cache(maxsize=1024)  # the files are polled, and parsing is slow
def _schema_values(file: RuleFile) -> tuple[str, ...]:
    return tuple(
        entry["schema"]
        for document in parse(file)
        for _, entry in entries_with_schema(with_tools_line(document).data)
        if isinstance(entry["schema"], str)
    )
