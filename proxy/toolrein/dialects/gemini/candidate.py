"""One candidate of a reply: its parts as the model made them, and as the client gets them."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.conversation import Call, new_call_id
from toolrein.dialects.base import GAP, ReplyOptions, TextFilter, check_call_count
from toolrein.dialects.fields import arguments_of, replayable_arguments, replayable_name, text_of
from toolrein.dialects.gemini.calls import PendingCall, call_member, is_call_key
from toolrein.dialects.gemini.history import is_our_id, visible_text
from toolrein.dialects.gemini.spelling import get, listed

# A reply does not say which of these it used, so the request does.
_SEARCHES = ("google_search", "enterprise_web_search", "parallel_ai_search", "exa_ai_search")
_RETRIEVALS = ("file_search", "retrieval")
Part = dict[str, Any]


class HostedCalls:
    """Calls that the provider ran itself. Some replies list them in parts, and others only in their metadata."""

    def __init__(self, offered: Set[str]) -> None:
        self._search, self._retrieval = (
            next((name for name in names if name in offered), names[0]) for names in (_SEARCHES, _RETRIEVALS)
        )
        self._in_parts: list[Call] = []
        self._in_metadata: dict[tuple[str, str], Call] = {}  # a stream may repeat it

    def read_part(self, part: dict[str, Any]) -> None:
        if (code := get(part, "executableCode")) is not None:
            self._in_parts.append(_hosted_call("code_execution", code))
        if (sent := get(part, "toolCall")) is not None:
            kind = text_of(get(sent, "toolType")).lower()
            name = self._search if kind.startswith("google_search") else kind
            if name in ("", "tool_type_unspecified"):
                name = text_of(get(sent, "toolName")) or "tool_call"
            arguments = get(sent, "args")
            # Each query is one use, as it is in the metadata.
            queries = listed(get(arguments, "queries")) if name == self._search else []
            uses = [{"query": query} for query in queries] or [arguments]
            self._in_parts += [_hosted_call(name, use) for use in uses]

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
        call = _hosted_call(name, arguments)
        self._in_metadata.setdefault((name, call.arguments), call)

    def calls(self) -> list[Call]:
        named = {call.name for call in self._in_parts}
        return self._in_parts + [call for call in self._in_metadata.values() if call.name not in named]


def _hosted_call(name: str, arguments: object) -> Call:
    return Call(new_call_id(), name, arguments_of(arguments) or "{}")


@dataclass(frozen=True, slots=True)
class GeminiContext:
    """What a reply needs to know of its request."""

    hosted: Set[str]
    actions: Set[str]  # the functions of `computerUse`
    structured: bool  # the client parses the text as JSON
    only_cache: bool  # any tools are in `cachedContent`
    options: ReplyOptions
    resumes: bool = False  # it has a `continuationToken`, which holds only for the same contents


def is_blank(part: Part) -> bool:
    return not any(value or key not in ("text", "thought") for key, value in part.items())


def _are_one_text(first: Part, second: Part) -> bool:
    """A signed part is never joined to another."""
    return first.get("thought") == second.get("thought") and all(
        isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"} for part in (first, second)
    )


class Candidate:
    def __init__(self, context: GeminiContext, follows_text: bool) -> None:
        self.calls: list[PendingCall] = []
        self.passed: list[Part] = []  # what the client gets besides calls
        self.hosted = HostedCalls(context.hosted)
        self._context = context
        self._as_generated: list[Part | PendingCall] = []
        self._filter: TextFilter | None = None
        self._gap = GAP if follows_text else ""

    def take(self, parts: list[Part], raws: Sequence[Raw]) -> list[Part | PendingCall]:
        """Read parts, and return those for the client with each new call in its place. `raws` is their JSON."""
        taken: list[Part | PendingCall] = []
        for at, part in enumerate(parts):
            self.hosted.read_part(part)
            keys = [key for key, value in part.items() if value is not None and is_call_key(key)]
            if not keys:
                taken += self._pass(part)
                continue
            if part.get("text"):
                taken += self._pass({key: part[key] for key in ("text", "thought") if key in part})
            taken += self.flush()
            extras = {key: value for key, value in part.items() if key != "text" and not is_call_key(key)}
            for key in keys:
                if not (self.calls and self.calls[-1].is_continued_by(key, part[key])):
                    taken.append(self._open(key))
                self.calls[-1].add(part[key], jsonio.members(raws[at])[key])
                self.calls[-1].extras |= extras
        return taken

    def _open(self, key: str) -> PendingCall:
        check_call_count(len(self.calls) + 1)
        self.calls.append(pending := PendingCall(key))
        self._as_generated.append(pending)
        return pending

    def _pass(self, part: Part) -> list[Part]:
        self._as_generated.append(part)
        if not (text := visible_text(part)):
            before = [] if is_blank(part) else self.flush()
            self.passed.append(part)
            return [*before, part]
        if make_filter := self._context.options.text_filter:
            self._filter = self._filter or make_filter()
            text = self._filter.feed(text)
        return self._pass_text(part, text)

    def _pass_text(self, part: Part, text: str) -> list[Part]:
        if text:
            text, self._gap = self._gap + text, ""
        if text != part.get("text"):
            part = part | {"text": text}
        if is_blank(part):
            return []
        self.passed.append(part)
        return [part]

    def flush(self) -> list[Part]:
        """End a run of text, and return what the text filter held back."""
        ended, self._filter = self._filter, None
        return self._pass_text({}, ended.flush()) if ended else []

    def write(self, released: Sequence[Call]) -> dict[PendingCall, Part]:
        # Only the first call of a batch is signed, and whichever comes first is checked on replay.
        is_signed = any(get(pending.extras, "thoughtSignature") for pending in self.calls)
        return {
            call.native: call.native.part(
                call_member(call, self._context.actions) | call.native.inner_extras,
                must_be_signed=is_signed and position == 0,
            )
            for position, call in enumerate(released)
        }

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        by_pending = {call.native: (call, text) for call, text in answers}
        parts: list[Part] = []
        answered: list[Part] = []
        for entry in self._as_generated:
            if isinstance(entry, PendingCall):
                call, text = by_pending[entry]
                name = replayable_name(entry.name)
                known = {"name": name if name[0].isalpha() or name[0] == "_" else "_" + name[:63]}
                if entry.id and not is_our_id(entry.id):
                    known["id"] = entry.id
                member = known | {"args": replayable_arguments(entry.arguments) or {}}
                parts.append(entry.part(member, must_be_signed=call.cut_off and not answered))
                answered.append({"functionResponse": known | {"response": {"error": text}}})
            elif is_blank(entry):
                continue
            elif parts and _are_one_text(parts[-1], entry):
                parts[-1] = entry | {"text": parts[-1]["text"] + entry["text"]}
            else:
                parts.append(entry)
        return [{"role": "model", "parts": parts}, {"role": "user", "parts": answered}]
