"""The risks that MCP servers' annotations give their tools, kept in the store for the model's door.

Clients do not show a model the annotations. Without these, that door would release and charge a call that the
MCP door then holds.
"""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from toolrein.core import jsonio
from toolrein.core.cache import Cache
from toolrein.core.conversation import Tool
from toolrein.core.risk import Risk
from toolrein.enforcement.pins import NEVER
from toolrein.rules.mcp_names import McpNames
from toolrein.store import Transaction

_KEY = "risk hints"
_MOST_HINTS = 10_000
_hinted: Cache[tuple[object, ...], Sequence[Tool]] = Cache(16 << 20)


def save(tx: Transaction, hints: Mapping[str, Risk | None], now: float) -> None:
    """`hints` are by `McpNames.key`, and None takes one back."""
    known = jsonio.loads(tx.lookups.get("", _KEY, now) or "{}")
    latest = {tool: str(risk) for tool, risk in (known | dict(hints)).items() if risk}
    if latest != known:
        tx.lookups.put("", _KEY, jsonio.dump_text(dict(list(latest.items())[-_MOST_HINTS:])), NEVER)


def applied(tx: Transaction, names: McpNames, tools: Sequence[Tool], now: float) -> Sequence[Tool]:
    """The tools with their hints. The same ones give the same objects, since a tool's identity is a key."""
    if not (stored := tx.lookups.get("", _KEY, now)):
        return tools
    key = stored, names, *tools
    if (found := _hinted.get(key)) is None:
        hints = jsonio.loads(stored)
        found = [
            replace(tool, hinted_risk=Risk.named(hint)) if (hint := hints.get(names.key(tool.name))) else tool
            for tool in tools
        ]
        _hinted.put(key, found, len(stored) + sum(tool.size for tool in tools))
    return found
