"""Learns the folders that a server's tools work in, and guards every path field of those tools with them.

One guarded field is no use if another tool of the same server, or another field, reaches the same files.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from toolrein.core import jsonio
from toolrein.dialects.fields import object_of
from toolrein.policy.redaction import Redactor
from toolrein.rules.tool_names import namespace_of, split_name, word_set, words_in
from toolrein.workbench.definitions import describes_arguments
from toolrein.workbench.learn.calls import DEEPEST_PATH, KEY, Values
from toolrein.workbench.learn.guards import ENOUGH_CALLS, MOST_LISTED, ProposedGuard, Settings, passes
from toolrein.workbench.learn.inventory import ObservedTool
from toolrein.workbench.recorded import is_redacted

_FOLDER_WORDS = word_set("dir dirs directory directories folder folders cwd workdir root")
_PATH_WORDS = _FOLDER_WORDS | word_set("path paths file files filepath filename filenames pathname")
_ENDS = word_set("source src destination dest dst target from to")  # paths only in a tool for files
_NOT_FILES = word_set("http api url endpoint route json xml key cookie")  # these have paths of another kind
_USUAL_FIELDS = ("path", "paths[]", "file_path", "filePath", "repo_path", "directory")
_USUAL_ENDS = ("source", "destination")
# How many levels of these hold everybody's files, so that paths which share no more are not one project.
_SHARED_LEVELS = {"home": 2, "Users": 2} | dict.fromkeys(str.split("root tmp var srv opt mnt usr etc"), 1)
_ABSOLUTE = re.compile(r"(/[^/\s*]+){2,}/?")
_RELATIVE = r"(\.?[^./\\~$:][^/\\:]*|\.)(/(\.?[^./\\][^/\\]*|\.)?)*"  # no `..`, and not from `/` or `~`


class _SeenFolders:
    """The folders of some paths, kept only as the deepest one that each project's paths share."""

    def __init__(self) -> None:
        self.count = 0
        self.has_absolute = False
        self._shared: dict[tuple[str, ...], str] = {}  # by project
        self._counts: Counter[tuple[str, ...]] = Counter()

    def add(self, folder: str, count: int) -> None:
        self.count += count
        self.has_absolute |= folder.startswith("/")
        if folder.startswith("/") and (parts := folder.split("/")[1:])[0]:
            project = tuple(parts[: 1 + _SHARED_LEVELS.get(parts[0], 0)])
            if not _is_within(folder, shared := self._shared.setdefault(project, folder)):
                self._shared[project] = posixpath.commonpath([shared, folder])
            self._counts[project] += count

    def roots(self) -> list[str]:
        """The busiest first. Never `/`, which guards nothing."""
        roots = dict.fromkeys(self._shared[project] for project, _ in self._counts.most_common())
        return [root for root in roots if not any(str(each) in roots for each in PurePosixPath(root).parents)]


class Folders:
    def __init__(self, tools: Sequence[ObservedTool], redactor: Redactor) -> None:
        self._redactor = redactor
        self._by_server: dict[str, _SeenFolders] = defaultdict(_SeenFolders)
        self._all = _SeenFolders()
        for observed in tools:
            server, tool = namespace_of(observed.name), split_name(observed.name)[1]
            for field in _path_fields(observed, server_has_paths=False):
                words = words_in(field)
                for value, count in observed.calls.at(field).with_counts():
                    if isinstance(value, str) and not is_redacted(value) and not redactor.find(value):
                        folder = _folder_of(value, words, tool)
                        self._by_server[server].add(folder, count)
                        self._all.add(folder, count)

    def guards_for(self, observed: ObservedTool) -> Iterator[ProposedGuard]:
        """A guard for each of the tool's path fields, with no settings where none fits."""
        seen = self._by_server[namespace_of(observed.name)]
        fields = _path_fields(observed, server_has_paths=seen.count > 0)
        if seen.count < ENOUGH_CALLS:  # too little to go by, so the other servers' folders count too
            seen = self._all
        roots = seen.roots()
        for field in fields:
            values = observed.calls.at(field)
            if seen.has_absolute:
                used = [root for root in roots if any(_is_within(str(value), root) for value in values)]
                candidates: list[Settings] = (
                    [{"under": used}] if used and values.calls >= ENOUGH_CALLS else []
                )
                candidates += [{"under": roots}] if 0 < len(roots) <= MOST_LISTED else []
            else:
                candidates = [{"matches": _RELATIVE, "say": "Use a relative path inside the project."}]
            # A redacted value cannot be tested, and the real one might fail the guard.
            has_evidence = seen.count >= ENOUGH_CALLS and not (values.has_redacted or values.has_wrong_shape)
            fitting = (each for each in candidates if has_evidence and passes(each, values))
            if not self._redactor.find(field):
                yield ProposedGuard(field, next(fitting, {}), values.calls)


def _path_fields(observed: ObservedTool, server_has_paths: bool) -> list[str]:
    """The fields that hold file paths: by its schema, its calls or, with neither, what such tools usually have."""
    tool = split_name(observed.name)[1]
    if observed.is_hosted or not _NOT_FILES.isdisjoint(tool):
        return []
    is_for_files = not _PATH_WORDS.isdisjoint(tool)
    fields = list(observed.calls.paths)
    if described := list(filter(describes_arguments, observed.definitions)):
        fields += (field for each in described for field in text_fields(each.schema))
    elif not observed.calls and (server_has_paths or is_for_files or "git" in tool or len(tool) == 1):
        fields += (*_USUAL_FIELDS, *(_USUAL_ENDS if is_for_files else ()))
    wanted = _PATH_WORDS | _ENDS if is_for_files else _PATH_WORDS
    return [
        field
        for field in dict.fromkeys(fields)
        if _names_path(words_in(field), wanted) or _holds_paths(words_in(field), observed.calls.at(field))
    ]


def text_fields(schema: bytes) -> Iterator[str]:
    """The paths of the arguments that a schema lets be text."""
    return _text_fields(jsonio.loads(schema or b"{}"), "", 0)


def _text_fields(schema: Any, path: str, depth: int) -> Iterator[str]:
    schema = object_of(schema)
    if depth > DEEPEST_PATH:
        return
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        for option in options:
            yield from _text_fields(option, path, depth + 1)
    elif "items" in schema:
        yield from _text_fields(schema["items"], f"{path}[]", depth + 1)
    elif "properties" in schema:
        for key, field in object_of(schema["properties"]).items():
            if KEY.fullmatch(key):
                yield from _text_fields(field, f"{path}.{key}" if path else key, depth + 1)
    elif "string" in str(schema.get("type", "string")) and not schema.keys() & {"enum", "$ref"}:
        yield path


def _names_path(words: list[str], wanted: frozenset[str]) -> bool:
    is_named = not wanted.isdisjoint(words[-1:]) or words[-2:] == ["file", "name"]
    return is_named and _NOT_FILES.isdisjoint(words)


def _holds_paths(words: list[str], values: Values) -> bool:
    are_paths = all(isinstance(value, str) and _ABSOLUTE.fullmatch(value) for value in values)
    is_enough = values.count >= ENOUGH_CALLS and not values.has_wrong_shape
    return are_paths and is_enough and _NOT_FILES.isdisjoint(words)


def _folder_of(value: str, field: list[str], tool: list[str]) -> str:
    """The path itself, unless it seems to be a file. A home folder is too wide to learn from a file in it."""
    if not value.startswith("/"):
        return value
    path = posixpath.normpath("/" + value.lstrip("/"))
    parent = posixpath.dirname(path)
    is_folder = "repo" in field or not _FOLDER_WORDS.isdisjoint([*field, *tool])
    is_wide = parent in ("/", "/root") or posixpath.dirname(parent) in ("/home", "/Users")
    return path if is_folder or is_wide or not posixpath.splitext(path)[1] else parent


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
