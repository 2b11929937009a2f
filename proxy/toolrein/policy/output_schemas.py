"""Loosens a tool's output schema so that a cut or masked result still fits it, since clients check that."""

from typing import Any

from toolrein.core.conversation import Tool
from toolrein.core.identity import Caller
from toolrein.policy.policy import Policy
from toolrein.policy.results import shaping_for

_FRAGILE = ("format", "pattern", "minLength", "maxLength", "minItems")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_VALUES = ("const", "enum", "default", "examples")


def with_room_for_edits(policy: Policy, caller: Caller, tool: Tool, schema: Any) -> Any:
    """The schema as it is, if the rules leave the tool's results alone."""
    masks = bool(policy.masking_version)
    is_cut = shaping_for(policy, policy.tool_rules(caller, tool)).max_length is not None
    return _loosened(schema, masks) if masks or is_cut else schema


def _loosened(schema: Any, masks: bool) -> Any:
    if isinstance(schema, list):
        return [_loosened(each, masks) for each in schema]
    if not isinstance(schema, dict):
        return schema
    loose: dict[str, Any] = {}
    for key, value in schema.items():
        if key in _SCHEMAS_BY_NAME and isinstance(value, dict):
            loose[key] = {name: _loosened(each, masks) for name, each in value.items()}
        elif key not in _FRAGILE:  # a value may now fit more than one of a `oneOf`
            loose["anyOf" if key == "oneOf" else key] = value if key in _VALUES else _loosened(value, masks)
    types = loose["type"] if isinstance(loose.get("type"), list) else [loose.get("type")]
    if masks and "string" not in types and ("integer" in types or "number" in types):
        loose["type"] = [*types, "string"]  # a card's number becomes a placeholder
    return loose
