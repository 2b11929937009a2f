"""Finds and reads rule files."""

import codecs
from pathlib import Path
from typing import NamedTuple

from toolrein.rules.diagnostics import Diagnostic, RulesError

_LARGEST_FILE = 4 * 2**20
_EDITOR_PREFIXES = (".", "#", "~")


class RuleFile(NamedTuple):
    name: str
    text: str


def is_rule_file(path: Path) -> bool:
    """Whether a path names a rule file. A dangling link does: skipping it would silently drop its rules."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    return is_yaml and not path.name.startswith(_EDITOR_PREFIXES) and not path.is_dir()


def read_rule_files(path: Path) -> tuple[RuleFile, ...]:
    """One file, or a folder's in name order. Links are followed afresh each time, as they get swapped."""
    try:
        paths = sorted(filter(is_rule_file, path.iterdir())) if path.is_dir() else [path]
    except OSError as error:
        raise RulesError([Diagnostic(str(path), None, f"cannot be read: {error.strerror}")]) from None
    if not paths:
        message = "holds no *.yaml or *.yml file; `toolrein init` writes starter rules"
        raise RulesError([Diagnostic(str(path), None, message)])
    results = [read_file(each, each.name) for each in paths]
    if faults := [result for result in results if isinstance(result, Diagnostic)]:
        raise RulesError(faults)
    return tuple(result for result in results if isinstance(result, RuleFile))


def read_file(path: Path, name: str) -> RuleFile | Diagnostic:
    try:
        if path.stat().st_size > _LARGEST_FILE or not path.is_file():
            return Diagnostic(name, None, f"must be a regular file of up to {_LARGEST_FILE >> 20} MiB")
        data = path.read_bytes()
    except OSError as error:
        return Diagnostic(name, None, f"cannot be read: {error.strerror}")
    except ValueError:  # a NUL in the name
        return Diagnostic(name, None, "has a name that no file can have")
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        return Diagnostic(name, line, "is not UTF-8 text; save it as UTF-8")
    return RuleFile(name, text.replace("\r\n", "\n").replace("\r", "\n"))
