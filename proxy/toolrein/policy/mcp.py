"""MCP servers that the provider calls. A server is one hosted tool, and each tool that it lists is another."""

import re
from collections.abc import Iterable, Iterator

from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.core.risk import Risk
from toolrein.policy.access import NEED_A_CALL
from toolrein.policy.policy import Policy
from toolrein.policy.violations import Violation, deciding
from toolrein.rules import globs
from toolrein.rules.schema import ToolEntry

_MCP = "mcp."
_GLOB_STEP = re.compile(r"\[!?\]?[^\]]*\]|.", re.DOTALL)


def is_switch(tool: Tool) -> bool:
    """`mcp.SERVER.*` is no tool. It says that the provider can switch off tools that the request does not list."""
    return _is_mcp(tool) and tool.name.endswith(".*")


def select_servers(
    policy: Policy,
    caller: Caller,
    offered: dict[str, Tool],
    violations: dict[str, Violation],
    switches: set[str],
) -> None:
    """A server stays only if its forbidden tools can be left out, and some other tool is left."""

    def hide(name: str, more: Iterable[Violation]) -> None:
        earlier = [violations[name]] if name in violations else []
        if violation := deciding([*earlier, *more]):
            violations[name] = violation

    hosted = [name for name, tool in offered.items() if _is_mcp(tool)]
    for server in (name for name in hosted if name.count(".") == 1 or name.rpartition(".")[0] not in hosted):
        listed = [name for name in hosted if name.startswith(f"{server}.")]
        if f"{server}.*" in switches:
            for pattern, violation in _bans(policy, caller, server):
                name = f"{server}.*" if globs.is_glob(pattern) else server + pattern[len(server) :]
                offered.setdefault(name, Tool(name, hosted=True))
                hide(name, [violation])
            listed.append(f"{server}.*")
        elif not listed:
            hide(server, (violation for _, violation in _bans(policy, caller, server)))
        if listed and all(name in violations for name in listed):
            hide(server, [max((violations[name] for name in listed), key=lambda each: each.shadow)])
        if server in violations:
            for name in offered.keys() & listed:
                hide(name, [violations[server]])


def _is_mcp(tool: Tool) -> bool:
    return tool.hosted and tool.name.startswith(_MCP)


def _bans(policy: Policy, caller: Caller, server: str) -> Iterator[tuple[str, Violation]]:
    """The patterns that would hide some tool of a server, were it listed."""
    rules = policy.rules
    task = rules.tasks.get(caller.task or "")
    owners = ((rules.agents or {}).get(caller.agent), task)
    message = "it may have a tool that is not allowed, and the request does not list its tools"
    for table in (rules.tools, *(owner.restrict for owner in owners if owner)):
        for pattern, entry in table.items():
            key = _hiding_key(pattern, entry, caller)
            if key and _reaches_into(pattern, server):
                yield pattern, Violation("banned", message, entry.at(key), shadow=entry.mode == "shadow")
    if task:
        for pattern in task.except_:
            if _reaches_into(pattern, server):
                yield pattern, Violation("task", message, task.at("except_"))


def _hiding_key(pattern: str, entry: ToolEntry, caller: Caller) -> str | None:
    if entry.deny:
        return "deny"
    if not pattern.casefold().startswith(_MCP):
        return None  # guards and approvals on a glob such as `*_file` are meant for the client's tools
    if entry.risk and (
        entry.risk > caller.ceiling or (entry.risk >= Risk.HIGH and entry.requires_approval is not False)
    ):
        return "risk"
    return next(
        (key for key in ("requires_approval", "min_approvers", *NEED_A_CALL) if getattr(entry, key)), None
    )


def _reaches_into(pattern: str, server: str) -> bool:
    """Whether it could match `SERVER.TOOL`. One that matches the server's own name has been applied to that."""
    steps = _GLOB_STEP.findall(pattern)
    beginnings = ("".join(steps[:end]) for end in range(1, len(steps) + 1))
    return not globs.matches(pattern, server) and any(
        globs.matches(each, f"{server}.") for each in beginnings
    )
