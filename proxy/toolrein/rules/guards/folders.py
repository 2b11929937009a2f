"""The `under` guard: a path must stay inside the allowed folders. The file system is never read."""

import posixpath
import re
import unicodedata
from urllib.parse import unquote

from toolrein.rules.guards.check import Check, list_of

# What a tool may expand to some other place: a home folder, a variable, a drive, a URL.
_EXPANDS = re.compile(r"~|\$[\w{(]|`|%\w+%|[a-z]:|file:|[a-z][a-z0-9+.-]*:/", re.IGNORECASE | re.ASCII)
# A glob's {a,b} starts again at the root or goes up if one of its choices does.
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_MOST_CHOICES = 256
_LONGEST_GLOB = 1024
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def under_problem(path: str, roots: tuple[str, ...]) -> str | None:
    expected = f"must be a path under {' or '.join(roots)}"
    folders = [_parts(root) for root in roots]
    # Tools may trim a path, decode it or fold its Unicode. It must stay inside either way.
    folded = unicodedata.normalize("NFKC", unquote(unquote(path))).strip()
    folded_folders = [_parts(unicodedata.normalize("NFKC", unquote(unquote(root)))) for root in roots]
    for reading, within in ((path, folders), (path.strip(), folders), (folded, folded_folders)):
        if "\\" in reading or _CONTROL.search(reading):
            return f"{expected}, without backslashes or control characters"
        choices = _choices(reading)
        if choices is None:
            return f"{expected}, with fewer choices in braces"
        if any(map(_EXPANDS.match, choices)):
            return f"{expected}, and cannot start with ~, a variable, a drive or a scheme"
        if not all(_stays_inside(choice, within) for choice in choices):
            return expected
    return None


def _folder_of(path: str, _: object) -> list[str]:
    """Only of a plain absolute path, which stays in its own folder however it is read."""
    folder = posixpath.dirname(path)
    is_plain = len(folder) > 1 and path == posixpath.normpath(path) and path.startswith("/")
    return [f"being in {folder}"] if is_plain and under_problem(path, (folder,)) is None else []


def _choices(path: str) -> list[str] | None:
    """The path, and all that its braces expand to. None if that is too much to check."""
    if "{" in path and len(path) > _LONGEST_GLOB:
        return None
    pending, found = [path], [path]
    while pending:
        text = pending.pop()
        if braces := _BRACES.search(text):
            pending += (text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(","))
        elif text != path:
            found.append(text)
        if len(found) + len(pending) > _MOST_CHOICES:
            return None
    return found


def _parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def _stays_inside(path: str, folders: list[list[str]]) -> bool:
    here = [] if path.startswith("/") else list(folders[0])
    for part in _parts(path):
        if part != "..":
            here.append(part)
        elif any(all(a == b for a, b in zip(here, folder, strict=False)) for folder in folders):
            del here[-1:]
        else:
            return False  # out here may be a system's own link, such as /var/run, where `..` leads elsewhere
    return any(here[: len(folder)] == folder for folder in folders)


def _root(text: str) -> str:
    if not text.startswith("/") or re.search(r"[\\*]", text) or not text.isprintable():
        raise ValueError("expected a folder's absolute path with forward slashes, such as /workspace")
    return posixpath.normpath("/" + text.lstrip("/"))


CHECKS = [
    Check(
        "under",
        list_of(_root),
        "Folders that a path must stay in.",
        under_problem,
        "is not a path in an allowed folder",
        effort=64,
        is_allow_list=True,
        scopes=_folder_of,
    )
]
