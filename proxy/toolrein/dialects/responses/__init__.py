"""OpenAI Responses, and the servers that imitate it."""

from toolrein.dialects.base import Dialect, fixed_routes
from toolrein.dialects.openai_errors import error_body
from toolrein.dialects.responses.request import ResponsesRequest

RESPONSES = Dialect(
    name="responses",
    provider="openai",
    route=fixed_routes({"/v1/responses": "generate", "/v1/responses/input_tokens": "count"}),
    read=lambda data, _: ResponsesRequest(data),
    error_body=error_body,
)
