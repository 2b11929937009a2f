import re
import secrets
from collections.abc import Sequence, Set
from typing import Any
from urllib.parse import parse_qsl

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, ModelTurn, Result, Tool
from toolrein.core.errors import BadRequest, Refused
from toolrein.dialects.base import Address, Reply, ReplyOptions, Request, RouteKind
from toolrein.dialects.body import Body, expect
from toolrein.dialects.context_keys import cache_key
from toolrein.dialects.gemini.calls import UNSIGNED, call_member
from toolrein.dialects.gemini.candidate import GeminiContext
from toolrein.dialects.gemini.history import GeminiHistory, with_result_text, without_our_ids, without_repeats
from toolrein.dialects.gemini.reply import MAX_CANDIDATES, GeminiWhole
from toolrein.dialects.gemini.spelling import get, keys_in, objects, spellings
from toolrein.dialects.gemini.stream import GeminiStream, GeminiWriter
from toolrein.dialects.gemini.tools import GeminiCatalog
from toolrein.dialects.messages import Messages, Rewrite, TextWalker

_PATH = re.compile(
    r"/v1(?:beta|alpha)?/(?:models/|(?=tunedModels/))((?:tunedModels/)?[\w.@-]+)"
    r":(generateContent|streamGenerateContent|countTokens)",
    re.ASCII,
)
_FORMAT_KEYS = ("alt", "$alt")
_WRAPPERS = spellings("generateContentRequest")
_SYSTEM = spellings("systemInstruction")
_MOST_TOKENS = 10**9
# A signed call or text is masked all the same: that gives back what the model wrote.
_TEXTS = TextWalker(
    skip_keys=frozenset(
        spellings("role", "id", "name", "thoughtSignature", "scheduling", "language", "outcome")
        + spellings("inlineData", "fileData", "videoMetadata", "mediaResolution", "toolCall", "toolResponse")
    ),
    skip_object=lambda part: bool(part.get("thought")),
    data_keys=frozenset({"args", "response"}),
)


def route(path: str) -> RouteKind | None:
    found = _PATH.fullmatch(path)
    if found is None:
        return None
    return "count" if found[2] == "countTokens" else "generate"


def _count(configs: list[dict[str, Any]], name: str, most: int) -> int | None:
    """A number from `generationConfig`. If both spellings are given, the larger counts."""
    numbers = [0]
    for value in (config[key] for config in configs for key in keys_in(config, name)):
        is_quoted = isinstance(value, str) and value.isdecimal() and len(value) < 20
        is_whole = is_quoted or (isinstance(value, float) and value.is_integer())
        numbers.append(expect(int(value) if is_whole else value, int, f"generationConfig.{name}"))
    if max(numbers) > most:
        raise BadRequest(f"`generationConfig.{name}` must be at most {most}.")
    return max(numbers) or None


def _is_structured(config: dict[str, Any]) -> bool:
    types = [config[key] for key in keys_in(config, "responseMimeType")]
    has_schema = get(config, "responseSchema") or get(config, "responseJsonSchema")
    return bool(has_schema) or any(each not in ("", "text/plain") for each in types)


class GeminiRequest(Request):
    dialect = "gemini"
    ids_are_optional = True
    _reader: GeminiHistory
    _cached_hosted: Set[str] = frozenset()

    def __init__(self, data: bytes, address: Address) -> None:
        self._read_address(address)
        self._outer = body = Body(data, unparsed=("tools",))
        # countTokens takes either contents, or a whole request inside its own.
        wrappers = [key for key in _WRAPPERS if self._only_counts and body.optional(key, dict) is not None]
        if len(wrappers) > 1:
            raise BadRequest("`generateContentRequest` is given twice, once in each spelling.")
        self._wrapper = wrappers[0] if wrappers else None
        if self._wrapper:
            body = Body(body.raw(self._wrapper), unparsed=("tools",))
        self._body = body

        self._catalog = catalog = GeminiCatalog(body)
        self.tools, self.forced, self.callable = catalog.tools, catalog.forced, catalog.callable
        configs = [config for key in spellings("generationConfig") if (config := body.optional(key, dict))]
        self.choices = _count(configs, "candidateCount", MAX_CANDIDATES) or 1
        self.max_output = _count(configs, "maxOutputTokens", _MOST_TOKENS)
        self._structured = any(map(_is_structured, configs))
        self._read_contents()
        cache = next(filter(None, (body.optional(key, str) for key in spellings("cachedContent"))), None)
        self.builds_on = [cache_key(cache)] if cache else []
        self._only_cache = bool(cache) and not self.tools

    def recall(self, state: Any) -> None:
        if state is not None and self._only_cache:
            cached = GeminiCatalog(Body(state.encode(), unparsed=("tools",)))
            self.tools, self.forced, self.callable = cached.tools, cached.forced, cached.callable
            self._catalog.actions, self._only_cache = cached.actions, False
            self._cached_hosted = {tool.name for tool in cached.tools if tool.hosted}
            self._read_contents()
        answers_calls = bool(self.history) and isinstance(self.history[-1], Result)
        if self._only_cache and not self._only_counts and (answers_calls or self._catalog.demands_call):
            raise BadRequest(
                "This request relies on tools inside a `cachedContent` that toolrein has not seen, so every "
                "call would be refused. Create the cache through toolrein, or send them in `tools`."
            )

    def _read_address(self, address: Address) -> None:
        found = _PATH.fullmatch(address.path)
        if found is None:
            raise BadRequest(
                "The path must name a model and a method, as in /v1beta/models/M:generateContent."
            )
        formats = {value.partition(";")[0] for key, value in parse_qsl(address.query) if key in _FORMAT_KEYS}
        if not formats <= {"json", "sse"}:
            raise BadRequest("toolrein can judge only JSON replies, so `alt` must be `json` or `sse`.")
        self.model, method = found.groups()
        self.stream, self._only_counts = method == "streamGenerateContent", method == "countTokens"
        self._sse = "sse" in formats
        if not self._sse:
            self.stream_type = b"application/json"  # the stream is one JSON array

    def _read_contents(self) -> None:
        body = self._body
        if body.get("contents") is None and not self._only_counts:
            raise BadRequest("`contents` is missing.")
        self._reader = GeminiHistory(self._catalog.actions)
        self.history = self._reader.history
        for key in _SYSTEM:
            if body.get(key) is not None:
                self._reader.read_system(body.get(key))
        contents = objects(body.get("contents"), "contents")
        self._messages = Messages(body, "contents", contents)
        for position, content in enumerate(contents):
            self._reader.read(content, position)
            if (cleaned := without_our_ids(content)) is not content:
                self._messages.replace(position, cleaned)

    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        if stuck := sorted(self._cached_hosted & names):
            raise Refused(
                f"The cache holds `{stuck[0]}`, which the provider runs and the rules now hide. Create it again.",
                code="rule",
            )
        self._catalog.write(names, extra)

    def mask(self, rewrite: Rewrite) -> None:
        self._messages.mask(_TEXTS, rewrite)
        places = [(self._body, key) for key in _SYSTEM]
        if self._wrapper:
            places += [(self._outer, key) for key in ("contents", *_SYSTEM)]
        for body, key in places:
            if (masked := _TEXTS.walk(body.get(key), rewrite)) is not body.get(key):
                body.set(key, masked)

    def rewrite(self, result: Result, text: str) -> None:
        position = result.native[0]
        self._messages.replace(position, with_result_text(self._messages.values[position], result, text))

    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        self._messages.insert(turn.native[0], messages)
        if not shown:
            return
        contents = [self._messages.values[position] for position in turn.native]
        trimmed = without_repeats(contents, shown)
        for position, content, left in zip(turn.native, contents, trimmed, strict=True):
            if left is not content:
                self._messages.replace(position, left)

    def notice(self, text: str) -> list[Any]:
        return [{"role": "user", "parts": [{"text": text}]}]

    def own_reply(self, calls: Sequence[Call]) -> bytes:
        parts: list[dict[str, Any]] = [
            {"functionCall": call_member(call, self._catalog.actions)} for call in calls
        ]
        parts[0]["thoughtSignature"] = UNSIGNED
        body = {
            "candidates": [
                {"content": {"role": "model", "parts": parts}, "finishReason": "STOP", "index": 0}
            ],
            "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
            "modelVersion": self.model,
            "responseId": secrets.token_urlsafe(16),
        }
        reply = jsonio.dumps(body)
        return GeminiWriter(self._sse).end([reply]) if self.stream else reply

    def encode(self) -> bytes:
        encoded = super().encode()
        if self._wrapper is None:
            return encoded
        if encoded == self._outer.raw(self._wrapper):
            self._outer.reset(self._wrapper)
        else:
            self._outer.set(self._wrapper, Raw(encoded))
        return self._outer.encode()

    def reply(self, streamed: bool, options: ReplyOptions) -> Reply:
        context = GeminiContext(
            hosted={tool.name for tool in self.tools if tool.hosted},
            actions=self._catalog.actions,
            structured=self._structured,
            only_cache=self._only_cache,
            options=options,
            resumes=any(self._body.get(key) for key in spellings("continuationToken")),
        )
        if streamed or self.stream:
            return GeminiStream(context, self._sse)
        return GeminiWhole(context)
