"""Anthropic Messages, and the servers that imitate it."""

from toolrein.dialects.anthropic.events import error_body
from toolrein.dialects.anthropic.request import AnthropicRequest
from toolrein.dialects.base import Dialect, fixed_routes

ANTHROPIC = Dialect(
    name="anthropic",
    provider="anthropic",
    route=fixed_routes({"/v1/messages": "generate", "/v1/messages/count_tokens": "count"}),
    read=lambda data, _: AnthropicRequest(data),
    error_body=error_body,
)
