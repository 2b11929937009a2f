"""What the provider ran itself. Some replies list it in parts, and others only in their metadata."""

from collections.abc import Set
from typing import Any

from toolrein.core.conversation import Call
from toolrein.dialects.fields import arguments_of, new_call_id, text_of
from toolrein.dialects.gemini.spelling import get, listed

# A reply does not say which of these it used, so the request does.
_SEARCHES = ("google_search", "enterprise_web_search", "parallel_ai_search", "exa_ai_search")
_RETRIEVALS = ("file_search", "retrieval")


class HostedUses:
    def __init__(self, offered: Set[str]) -> None:
        self._search, self._retrieval = (
            next((name for name in names if name in offered), names[0]) for names in (_SEARCHES, _RETRIEVALS)
        )
        self._in_parts: list[Call] = []
        self._in_metadata: dict[tuple[str, str], Call] = {}  # a stream may repeat it

    def read_part(self, part: dict[str, Any]) -> None:
        if (code := get(part, "executableCode")) is not None:
            self._in_parts.append(_call("code_execution", code))
        if (sent := get(part, "toolCall")) is not None:
            kind = text_of(get(sent, "toolType")).lower()
            name = self._search if kind.startswith("google_search") else kind
            if name in ("", "tool_type_unspecified"):
                name = text_of(get(sent, "toolName")) or "tool_call"
            arguments = get(sent, "args")
            # Each query is one use, as it is in the metadata.
            queries = listed(get(arguments, "queries")) if name == self._search else []
            self._in_parts += [_call(name, {"query": query}) for query in queries] or [_call(name, arguments)]

    def read_metadata(self, candidate: dict[str, Any]) -> None:
        for page in listed(get(get(candidate, "urlContextMetadata"), "urlMetadata")):
            self._add_use("url_context", {"url": get(page, "retrievedUrl")})
        if not (grounding := get(candidate, "groundingMetadata")):
            return
        sources = listed(get(grounding, "groundingChunks"))
        has_web, has_maps, has_files = (
            any(get(source, kind) for source in sources) for kind in ("web", "maps", "retrievedContext")
        )
        searches = listed(get(grounding, "webSearchQueries")) + listed(get(grounding, "imageSearchQueries"))
        for name, queries, was_used in (
            (self._search, searches if has_web or not has_maps else [], has_web),
            ("google_maps", [], has_maps),
            (self._retrieval, listed(get(grounding, "retrievalQueries")), has_files),
        ):
            for query in filter(None, queries):
                self._in_metadata.pop((name, "{}"), None)
                self._add_use(name, {"query": query})
            if was_used and all(name != known for known, _ in self._in_metadata):
                self._add_use(name, {})

    def _add_use(self, name: str, arguments: dict[str, Any]) -> None:
        call = _call(name, arguments)
        self._in_metadata.setdefault((name, call.arguments), call)

    def calls(self) -> list[Call]:
        named = {call.name for call in self._in_parts}
        return self._in_parts + [call for call in self._in_metadata.values() if call.name not in named]


def _call(name: str, arguments: object) -> Call:
    return Call(new_call_id(), name, arguments_of(arguments) or "{}")
