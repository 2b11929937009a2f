"""Requests for embeddings, in each provider's form: their model, their size, and what the reply says they used."""

import re
from collections import Counter
from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.conversation import BYTES_PER_TOKEN
from toolrein.dialects.base import TOKENS_PER_ATTACHMENT
from toolrein.dialects.fields import object_of, text_of
from toolrein.dialects.gemini.spelling import spellings

OPENAI_PATH = "/v1/embeddings"
# `:predict` also makes images and videos, so there the model's name decides.
GOOGLE_PATH_END = (
    r"(?:/publishers/google)?/models/"
    r"(?:[\w.@-]+:(?:embedContent|batchEmbedContents)|[\w.@-]*embed[\w.@-]*:predict)"
)
BEDROCK_PATH = r"/model/[\w.:-]*embed[\w.:-]*/invoke"

_MODEL_IN_PATH = re.compile(r".*/models/([^/:]+):\w+|/model/([^/]+)/invoke")
_TEXT_KEYS = frozenset({"input", "text", "texts", "content", "title", "inputText"})
_MEDIA_KEYS = frozenset(
    spellings("inlineData", "fileData", "image", "images", "inputImage", "video", "audio")
)
# Best first. Vertex gives a `token_count` for each text.
_COUNTS = (b"prompt_tokens", b"total_tokens", b"promptTokenCount", b"inputTextTokenCount", b"token_count")
_COUNT = re.compile(rb'"(%b)"\s{0,16}:\s{0,16}(\d{1,12})\D' % b"|".join(_COUNTS))
_LONGEST_COUNT_BYTES = 80


class EmbeddingRequest(NamedTuple):
    model: str
    tokens: int  # an estimate


def read_request(path: str, body: bytes) -> EmbeddingRequest:
    """A body that cannot be read is the provider's to turn down."""
    try:
        value = object_of(jsonio.loads(body))
    except jsonio.BadJson:
        value = {}
    found = _MODEL_IN_PATH.fullmatch(path)
    return EmbeddingRequest(found[1] or found[2] if found else text_of(value.get("model")), _tokens_in(value))


def _tokens_in(request: dict[str, Any]) -> int:
    tokens = 0
    left: list[tuple[str, Any]] = list(request.items())
    while left:
        key, value = left.pop()
        if key in _MEDIA_KEYS:
            tokens += TOKENS_PER_ATTACHMENT * (len(value) if isinstance(value, list) else bool(value))
        elif isinstance(value, dict):
            left += value.items()
        elif isinstance(value, list) and value and type(value[0]) is int:
            tokens += len(value)  # a text that the client has tokenized
        elif isinstance(value, list):
            left += [(key, each) for each in value]
        elif isinstance(value, str) and key in _TEXT_KEYS:
            tokens += -(-len(value.encode(errors="replace")) // BYTES_PER_TOKEN)
    return tokens


class TokenCounter:
    """Finds the token counts in a reply as it passes. The rest is vectors, which are neither kept nor parsed."""

    def __init__(self) -> None:
        self._sums: Counter[bytes] = Counter()
        self._tail = b""

    def feed(self, data: bytes) -> None:
        data = self._tail + data
        read = max(len(data) - _LONGEST_COUNT_BYTES, 0)
        for found in _COUNT.finditer(data):
            self._sums[found[1]] += int(found[2])
            read = max(read, found.end())
        self._tail = data[read:]

    @property
    def tokens(self) -> int:
        """0 if the reply gave no count."""
        return next(filter(None, (self._sums[name] for name in _COUNTS)), 0)
