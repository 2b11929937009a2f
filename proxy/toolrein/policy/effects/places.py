"""Rates a path: inside the project, outside it, or protected. Paths are compared as text, so links are not seen."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from itertools import pairwise

from toolrein.policy.effects.catalogue import table
from toolrein.policy.effects.report import UNKNOWN, Effect
from toolrein.rules.effects import Effects

HOME = "/home/~"  # the agent's home folder, whose name we do not know
MAX_PATH = 1024
_SOME_PROJECT = "/…/…/…/project"  # stands for the folder if the rules name none
_HOMES = re.compile(
    r"(?:/[a-z]:|/mnt/[a-z]|/var)?/(?:home|users)/[^/]+|(?:/var)?/root(?![^/])", re.IGNORECASE
)
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")
_RELATIVE = re.compile(r"(?:\w[\w.-]*+/?){1,32}+", re.ASCII)
_WILD = re.compile(r"[*?\[]")
_SET = re.compile(r"(\[[!^]?(?:\[:\w+:\]|[^\[\]/])+\])")
_ROUTE = re.compile(r"\[+(?:\.\.\.)?\w+\]+")  # as in app/[id]/page.tsx
_VERBS = {
    **dict.fromkeys(["input", "tree", "pattern", "program"], "reading"),
    "folder": "working in",
    **dict.fromkeys(["output", "output_tree"], "writing"),
    **dict.fromkeys(["removed", "removed_tree"], "deleting"),
    "names": "listing",
    "path": "using",
}
PATH_ROLES = frozenset(_VERBS)
_READ, _EDIT = Effect("read", ""), Effect("edit", "")


class _Globs:
    """Globs of places. Each also covers all that lies below it."""

    def __init__(self, globs: Iterable[str]) -> None:
        self.globs = [glob.rstrip("/").lower() for glob in globs]
        rooted = [self._regex(glob) for glob in self.globs if glob.startswith(("/", "~"))]
        self._rooted = re.compile(f"(?:{'|'.join(rooted) or '(?!)'})(?![^/])")
        # Most paths are cleared by a look-up of their names, which is much quicker than one long pattern.
        anywhere = [glob for glob in self.globs if not glob.startswith(("/", "~"))]
        self._names = {glob for glob in anywhere if not re.search(r"[*?/\[]", glob)}
        self._ends = tuple(glob[1:] + "/" for glob in anywhere if re.fullmatch(r"\*[^*?/\[]+", glob))
        rest = [glob for glob in anywhere if glob not in self._names and glob[1:] + "/" not in self._ends]
        self._rest = re.compile(f"/(?:{'|'.join(map(self._regex, rest)) or '(?!)'})(?![^/])")
        self._end = re.compile("|".join(map(re.escape, self._ends)) or "(?!)")

    @staticmethod
    def _regex(glob: str) -> str:
        """Brackets match one of their characters, and also themselves."""
        return "".join(
            f"(?:{re.escape(part)}|{translate(_portable(part))[:-2]})"
            if n % 2
            else re.escape(part).replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
            for n, part in enumerate(_SET.split(glob))
        )

    def cover(self, path: str) -> bool:
        """`path` is in lower case, with `~` for a home folder."""
        return bool(
            not self._names.isdisjoint(path.split("/"))
            or self._end.search(path + "/")
            or self._rooted.match(path)
            or self._rest.search(path)
        )


def _portable(glob: str) -> str:
    """A shell's glob as `fnmatch` reads it. A named class stands for any character."""
    return _SET.sub(lambda each: "?" if "[:" in each[0] else each[0].replace("[^", "[!"), glob)


def _plain(path: str) -> str:
    home = _HOMES.match(path)
    return ("~" + path[home.end() :] if home else path.removeprefix("/private") or "/").lower()


class Places:
    def __init__(self, effects: Effects) -> None:
        self.is_named = effects.project is not None
        self.project = self.resolve(effects.project or _SOME_PROJECT, "/")
        home = _HOMES.match(self.project)
        self.home = home[0] if home else HOME
        self._below = self.project.rstrip("/") + "/"
        self._holds_home = _plain(self.project) in ("/", "~", "~/.config", "/home", "/users", "/etc")
        built_in = table("places")
        self._credentials, self._settings, self._ordinary, self._readable, self._writable = (
            _Globs([*built_in[key], *self._spellings(getattr(effects.places, key))])
            for key in ("credentials", "settings", "ordinary", "readable", "writable")
        )
        self._system, self._vital = _Globs(built_in["system"]), set(built_in["vital"])
        self._hosted = _Globs(built_in["hosted"])
        self._disks = _Globs(built_in["disks"])
        protected = self._credentials.globs + self._settings.globs
        self._protected_names = sorted(
            {name for glob in protected for name in glob.split("/")} - {"", "~", "*", "."}
        )
        self._protected_pairs = {
            pair for glob in protected for pair in pairwise(glob.split("/")) if pair[0] not in ("", "~", ".")
        }
        # Whatever a glob matches holds its longest literal part. `_RELATIVE` has ruled out hidden names.
        open_globs = [glob for glob in protected if not glob.startswith((".", "~", "/"))]
        added = self._spellings((*effects.places.credentials, *effects.places.settings))
        rooted = [glob for glob in added if glob.startswith(("~", "/"))]
        self._has_rooted = bool(rooted)
        hints = {max(re.split(r"[*?]|\[.*\]", glob), key=len).strip("/") for glob in open_globs}
        hints |= {"" if _WILD.search(glob) else posixpath.basename(glob) for glob in rooted}
        if _Globs(rooted).cover(_plain(self.project)):
            hints.add("")
        self._hint = re.compile("|".join(map(re.escape, sorted(hints))))
        self.effects = lru_cache(maxsize=4096)(self._effects)

    def _spellings(self, globs: Iterable[str]) -> list[str]:
        """The rules' globs as paths are compared: with `~` for a home folder, and `/.` for the project."""
        spellings, below = [], _plain(self.project).rstrip("/") + "/"
        for written in globs:
            is_anchored = self.is_named and written.startswith(("./", "../"))
            glob = self.resolve(written, self.project) if is_anchored else posixpath.normpath(written)
            spellings.append(glob := _plain(glob))
            if glob.startswith(below):
                spellings.append("/./" + glob.removeprefix(below))
        return spellings

    def resolve(self, path: str, folder: str) -> str:
        if len(folder) > 1 and len(path) <= MAX_PATH and _RELATIVE.fullmatch(path):  # nothing to normalise
            return f"{folder}/{path.rstrip('/')}"
        if "\\" in path or _DRIVE.match(path):
            path = "/" * bool(_DRIVE.match(path)) + path.replace("\\", "/")
        if path.startswith("~"):
            user, slash, rest = path[1:].partition("/")
            path = (
                (UNKNOWN if user[:1] in ("+", "-") else f"/home/{user}" if user else self.home) + slash + rest
            )
        if UNKNOWN in path or len(path) > MAX_PATH:
            return UNKNOWN
        if not path.startswith("/"):
            if folder == UNKNOWN:
                return UNKNOWN
            path = f"{folder}/{path}"
        return posixpath.normpath("/" + path.lstrip("/"))

    def is_inside(self, path: str) -> bool:
        if path == self.project or path.startswith(self._below):
            return True
        if self.is_named or path.startswith((HOME, "/…")) or path == UNKNOWN:
            return False
        # With no project named, any folder may be it, but for the system's and a home folder's own.
        plain = _plain(path)
        return not (
            plain in self._vital
            or plain.startswith("~/.")
            or self._system.cover(plain)
            or (self._writable.cover(plain) and (plain.count("/") < 3 or not plain.startswith("/tmp/")))
            or _WILD.search("/".join(plain.split("/")[:2]))
            or ("." in plain.rpartition("/")[2] and plain.count("/") == 1)
        )

    def shown(self, path: str) -> str:
        if path == self.project:
            return "the project"
        if path.startswith((self._below, "/…")):
            return posixpath.relpath(path, self.project)
        return path.replace(HOME, "~", 1)

    def _effects(self, role: str, written: str, folder: str) -> tuple[Effect, ...]:
        verb = _VERBS[role]
        if folder == self.project and role not in ("removed_tree", "folder") and self._is_plain(written):
            return (_EDIT if verb in ("writing", "deleting") else _READ,)
        path = self.resolve(written, folder)
        if path == UNKNOWN:
            return (Effect("unknown", f"{verb} a path that is known only when it runs"),)
        changes = verb in ("writing", "deleting")
        inside, is_wild = self.is_inside(path), bool(_WILD.search(path))
        if is_wild and re.search(r"/\.[*?\[][^/]*/", path):
            inside = False  # it may match `..`
        plain = "" if inside and self.is_named else _plain(path)
        is_scratch = not inside and self._writable.cover(plain)
        kinds = []
        if not inside and (changes or role == "path") and self._wrecks(role, plain):
            kinds.append("machine")
        elif protection := self._protection(path, role, changes, inside, is_wild):
            kinds.append(protection)
        elif not (inside or is_scratch or role == "names"):
            if changes or role == "path":
                kinds.append("write_outside")
            elif not self._readable.cover(plain):
                kinds.append("read_outside")
        if role == "removed_tree" or (
            role == "removed" and _WILD.search(_ROUTE.sub("", path)) and not is_scratch
        ):
            kinds.append("delete_tree")
        if not kinds:
            return (_EDIT if changes else _READ,)
        action = f"{verb} {self.shown(path)}"
        is_folder = role in ("tree", "folder", "output_tree") or written.endswith("/")
        where = self.shown(path if is_folder else posixpath.dirname(path))
        change = "deleting" if verb == "deleting" else "writing"
        scopes = {"write_outside": f"{change} in {where}", "read_outside": f"reading in {where}"}
        return tuple(Effect(kind, action, scopes.get(kind, action)) for kind in kinds)

    def _is_plain(self, path: str) -> bool:
        """A quick test that clears most of a project's files: a relative path with no name like a protected one's."""
        return bool(_RELATIVE.fullmatch(path)) and not (self._holds_home or self._hint.search(path.lower()))

    def _wrecks(self, role: str, plain: str) -> bool:
        is_vital = (plain.removesuffix("/*") or "/") in self._vital
        return self._disks.cover(plain) or (role == "removed_tree" and is_vital)

    def _protection(self, path: str, role: str, changes: bool, inside: bool, is_wild: bool) -> str | None:
        if path == self.project or (role == "names" and inside):
            return None
        # The folders above the project say nothing of its files: a worktree may lie in `.claude`.
        is_below = path.startswith(self._below) and not self._holds_home
        local = "/." + path[len(self.project) :].lower() if is_below else _plain(path)
        spellings = [local, *self._matches(local)] if is_wild else [local]
        if is_below and self._has_rooted:
            spellings.append(_plain(path))
        if self._protects(self._credentials, spellings):
            return "credentials"
        # The shell may stay in a folder for later calls.
        stays = role == "folder" and not self._hosted.cover(local)
        return "settings" if (changes or stays) and self._protects(self._settings, spellings) else None

    def _protects(self, globs: _Globs, spellings: list[str]) -> bool:
        return not all(map(self._ordinary.cover, filter(globs.cover, spellings)))

    def _matches(self, glob: str) -> Iterator[str]:
        """Protected names that a glob seems to aim at. `*` and `*.json` aim at none."""
        names = _portable(glob).split("/")
        for n in range(1, len(names))[-4:]:  # in a folder that a protected place names, any glob aims at it
            folder, name = names[n - 1 : n + 1]
            for parent, child in self._protected_pairs:
                if (folder == parent and fnmatchcase(child, name)) or (
                    name == child and parent[0] != "." and fnmatchcase(parent, folder)
                ):
                    yield "/".join([*names[: n - 1], parent, child, *names[n + 1 :]])
        wild = [n for n, name in enumerate(names) if _WILD.search(name) and name.strip("*")]
        for n in wild[:2] + wild[2:][-2:]:
            name = names[n]
            if name[0] == "*" and not _WILD.search(name[1:]):
                continue
            stem, dot, suffix = name.rpartition(".")
            for known in self._protected_names:
                if known.startswith("*."):
                    aims = bool(stem and dot and suffix.strip("*")) and fnmatchcase(known[2:], suffix)
                else:
                    starts_alike = name[0] == "." if known[0] == "." else name[0] != "*"
                    aims = starts_alike and fnmatchcase(known.replace("*", ""), name)
                    aims = aims and (known[0] == "." or len(name.strip("*")) > 2)
                if aims:
                    yield "/".join([*names[:n], known.replace("*", "x"), *names[n + 1 :]])
