"""OpenAI Chat Completions, and the servers that imitate it."""

from toolrein.dialects.base import Dialect, fixed_routes
from toolrein.dialects.chat.request import ChatRequest
from toolrein.dialects.openai_errors import error_body

CHAT = Dialect(
    name="chat",
    provider="openai",
    route=fixed_routes({"/v1/chat/completions": "generate"}),
    read=lambda data, _: ChatRequest(data),
    error_body=error_body,
)
