"""The names under which clients show the tools of the servers in the `mcp` section.

The MCP door calls a tool `mcp.files.write_file`, and a model is shown `mcp__files__write_file` or the like. A
pattern that matches one of these matches them all. Any other name is matched as it is written.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from toolrein.rules import globs

# A pattern that may have been written for another tool is a `loose` match. It can tighten, and never loosen.
Match = Literal["sure", "loose"]

# Ours, Codex's two with a namespace, Claude Code's and Codex's plain one, and Gemini CLI's.
_PREFIXES = ("mcp.{}.", "mcp__{}__.", "mcp__{}.", "mcp__{}__", "mcp_{}_")
_UNMARKED_PREFIX = "{}_"  # opencode's, with which any tool's name might begin
_PUNCTUATION = re.compile(r"\W")
_GLOB_OR_PUNCTUATION = re.compile(r"(\[!?\]?[^\]]*\]|[*?])|\W")


class ServerTool(NamedTuple):
    server: str  # as the `mcp` section writes it
    tool: str
    is_guess: bool = False  # nothing in the name says that it is an MCP server's


class McpNames:
    def __init__(self, servers: Iterable[str] = (), entries: Iterable[str] = ()) -> None:
        """`entries` are the names under `tools`. No guess is made about a tool that has one of its own."""
        self.servers = tuple(servers)
        self._entries = {name.casefold() for name in entries}
        self._prefixes = [
            (form, [(form.format(spell(server)).lower(), server) for server in self.servers])
            for form in (*_PREFIXES, _UNMARKED_PREFIX)
            for spell in (str, _plain)
        ]
        self._any_prefix = tuple({prefix for _, prefixes in self._prefixes for prefix, _ in prefixes})

    def read(self, name: str) -> ServerTool | None:
        """None if it is no configured server's tool, or could be that of either of two."""
        if not self.servers or not (lowered := name.lower()).startswith(self._any_prefix):
            return None
        for form, prefixes in self._prefixes:
            if found := [(prefix, server) for prefix, server in prefixes if lowered.startswith(prefix)]:
                (prefix, server), is_guess = found[0], form == _UNMARKED_PREFIX
                if len(found) > 1 or lowered == prefix or (is_guess and name.casefold() in self._entries):
                    return None
                return ServerTool(server, name[len(prefix) :], is_guess)
        return None

    def canonical(self, name: str) -> str:
        """`mcp.SERVER.TOOL` for a configured server's tool, and any other name as it is."""
        tool = self.read(name)
        return f"mcp.{tool.server}.{tool.tool}" if tool else name

    def key(self, name: str) -> str:
        """What a tool is counted under. Clients turn punctuation into `_`, so here that makes no difference."""
        tool = self.read(name)
        return f"mcp.{tool.server}.{_plain(tool.tool)}" if tool else name

    def pattern_key(self, pattern: str) -> str:
        """Equal for patterns that differ only in their spelling."""
        written = self._written(pattern)
        return (f"mcp.{written.server}.{_plain_glob(written.tool)}" if written else pattern).casefold()

    def match(self, pattern: str, name: str) -> Match | None:
        if globs.matches(pattern, name):
            return "sure"
        if (tool := self.read(name)) is None:
            return None
        if written := self._written(pattern):
            is_hit = written.server == tool.server and _matches_plainly(written.tool, tool.tool)
        else:
            spellings = (form.format(tool.server) + tool.tool for form in ("mcp.{}.", "mcp__{}__"))
            is_hit = any(globs.matches(pattern, each) for each in spellings)
        if is_hit:
            return "loose" if tool.is_guess and globs.is_glob(pattern) else "sure"
        return "loose" if not written and _matches_plainly(pattern, tool.tool) else None

    def matches(self, pattern: str, name: str) -> bool:
        return self.match(pattern, name) is not None

    def covers(self, outer: str, inner: str) -> bool:
        """Whether `outer` surely matches every name that `inner` does."""
        if globs.covers(outer, inner):
            return True
        if (written := self._written(inner)) is None:
            return False
        if not globs.is_glob(inner):
            return self.matches(outer, inner)
        if self._written(outer):
            return globs.covers(self.pattern_key(outer), self.pattern_key(inner))
        return globs.covers(outer, written.tool) or globs.covers(outer, self.pattern_key(inner))

    def selects(self, selectors: Iterable[str], name: str, tags: frozenset[str]) -> bool:
        """For a list that takes tools away or counts them. `tags` are casefolded."""
        return any(
            globs.tag_in(each) in tags if globs.is_tag(each) else self.match(each, name) for each in selectors
        )

    def admits(self, selectors: Iterable[str], name: str, tags: frozenset[str]) -> bool:
        """For a list that lets tools in, where a loose match is not enough."""
        return any(
            globs.tag_in(each) in tags if globs.is_tag(each) else self.match(each, name) == "sure"
            for each in selectors
        )

    def _written(self, pattern: str) -> ServerTool | None:
        """The server and the rest, if a pattern names a server."""
        tool = self.read(pattern)
        return None if tool is None or tool.is_guess else tool


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("_", name)


def _plain_glob(pattern: str) -> str:
    return _GLOB_OR_PUNCTUATION.sub(lambda found: found[1] or "_", pattern)


def _matches_plainly(pattern: str, tool: str) -> bool:
    return globs.matches(pattern, tool) or globs.matches(_plain_glob(pattern), _plain(tool))


NO_SERVERS = McpNames()
