"""The request that creates a Gemini cache, which has a turn's `contents`, `tools` and `systemInstruction`."""

import re
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Usage
from toolrein.core.errors import BadRequest
from toolrein.dialects.base import Address, Reply, ReplyOptions
from toolrein.dialects.body import reading
from toolrein.dialects.fields import text_of, tokens_of
from toolrein.dialects.gemini.request import GeminiRequest
from toolrein.dialects.gemini.spelling import get, spellings
from toolrein.dialects.plain_reply import PlainReply

_MODEL = re.compile(r"(?:.*/)?([\w.@-]+)", re.ASCII)


class CacheRequest(GeminiRequest):
    def __init__(self, data: bytes) -> None:
        with reading("The request body"):
            model = _MODEL.fullmatch(text_of(jsonio.loads(jsonio.members(data).get("model", b"null"))))
        if model is None:
            raise BadRequest("`model` must name the cache's model, as in models/gemini-2.5-flash.")
        # Like a count, a cache need have no `contents`.
        super().__init__(data, Address(f"/v1beta/models/{model[1]}:countTokens", ""))
        self.max_output = 1  # nothing is generated, so next to nothing is reserved for it

    def encode(self) -> bytes:
        encoded = super().encode()
        if self._body.get("contents") is not None:
            return encoded
        self._body.reset("contents")  # masking writes an empty list in its place
        return self._body.encode()

    def cached_tools(self) -> str:
        """The tools and their options as the provider gets them, as the JSON of a request with nothing else."""
        sent = jsonio.members(self.encode())
        return jsonio.dump_text({key: sent[key] for key in spellings("tools", "toolConfig") if key in sent})

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        return PlainReply(options, _usage)


def _usage(cache: dict[str, Any]) -> Usage | None:
    tokens = tokens_of(get(get(cache, "usageMetadata"), "totalTokenCount"))
    return Usage(input=tokens) if tokens else None
