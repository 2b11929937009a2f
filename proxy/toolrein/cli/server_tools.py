"""`--mcp`, with which `learn` and `lint` ask a configured server for its tools."""

import asyncio
from collections.abc import Sequence

from toolrein.cli.mcp_tools import server_named
from toolrein.core.errors import SetupError
from toolrein.mcp.definitions import NotListed, list_all, tool_of
from toolrein.mcp.link import connected, ignore
from toolrein.mcp.messages import Message
from toolrein.rules.schema import Rules
from toolrein.workbench.sources import Recording


def read_servers(rules: Rules, names: Sequence[str]) -> Recording:
    """All their tools, under the MCP door's names. No rule hides any, and none is called."""
    traffic = Recording()
    for name in names:
        for definition in asyncio.run(_definitions(rules, name)):
            traffic.define(tool := tool_of(name, definition))
            if isinstance(definition.get("annotations"), dict):
                traffic.annotations[tool.name] = definition["annotations"]
    traffic.offers.add(frozenset(tool.name for tool in traffic.definitions.values()))
    return traffic


async def _definitions(rules: Rules, name: str) -> list[Message]:
    async with connected(name, server_named(rules, name)) as connection:
        try:
            definitions = await list_all(connection, {}, ignore)
        except NotListed:
            definitions = []
    if not definitions:
        raise SetupError(f"The MCP server `{name}` lists no tools.")
    return definitions
