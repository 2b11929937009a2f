"""What all Gemini replies share, the reply that comes as one JSON body, and errors."""

from collections.abc import Sequence
from typing import Any

from toolrein.core import jsonio
from toolrein.core.conversation import Call
from toolrein.core.errors import ProxyError, UpstreamFailed
from toolrein.dialects.base import BufferedReply, Ending, Reply, check_more_than_notes, note_text
from toolrein.dialects.fields import object_of, objects_of, reply_object, summed, text_of
from toolrein.dialects.gemini.calls import PendingCall, check_no_call_left, is_call_key, may_hold_call
from toolrein.dialects.gemini.candidate import Candidate, GeminiContext, Part
from toolrein.dialects.gemini.history import visible_text
from toolrein.dialects.gemini.spelling import get, keys_in, listed, spellings, without
from toolrein.dialects.sse import BOM
from toolrein.dialects.usage import gemini_usage

_STATUSES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
MAX_CANDIDATES = 128
_FINISHED = ("STOP", "CONTINUATION", "UNEXPECTED_TOOL_CALL")  # a whole call before one of these is complete
_REPLY_KEYS = spellings("candidates", "promptFeedback", "usageMetadata", "error")
_CACHE_NOTE = "Tools inside `cachedContent` cannot be checked. Create the cache through toolrein."


def error_body(error: ProxyError) -> bytes:
    """An error in Google's format. Its `code` is the HTTP status, so our own code goes in `reason`."""
    status = _STATUSES.get(error.status, "INTERNAL" if error.status >= 500 else "INVALID_ARGUMENT")
    info = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": error.code, "domain": "toolrein"}
    return jsonio.dumps(
        {"error": {"code": error.status, "message": error.message, "status": status, "details": [info]}}
    )


def is_reply(value: dict[str, Any]) -> bool:
    return any(key in value for key in _REPLY_KEYS)


def with_parts(sent: dict[str, Any], parts: Sequence[object]) -> dict[str, Any]:
    content = object_of(sent.get("content"))
    return sent | {"content": content | {"parts": list(parts), "role": content.get("role") or "model"}}


def finish_reason_in(candidate: dict[str, Any]) -> str | None:
    reason = get(candidate, "finishReason")
    if not reason or reason == "FINISH_REASON_UNSPECIFIED":
        return None
    return "STOP" if reason == 1 else str(reason).upper()


class GeminiReply(Reply):
    def __init__(self, context: GeminiContext) -> None:
        super().__init__(context.options)
        self._context = context
        self.can_continue = not context.resumes
        self._candidates: list[Candidate] = []
        self._earlier_parts: list[Part] = []  # which the client already has

    @property
    def _passed(self) -> list[Part]:
        return self._earlier_parts + (self._candidates[0].passed if self._candidates else [])

    @property
    def delivered_text(self) -> str:
        return "".join(map(visible_text, self._passed))

    def calls(self) -> list[list[Call]]:
        return [
            [
                pending.call(not self._ended or self._was_cut(index), self._context.actions)
                for pending in candidate.calls
            ]
            for index, candidate in enumerate(self._candidates)
        ]

    def _was_cut(self, index: int) -> bool:
        return self.finish_reasons.get(index, "STOP") not in _FINISHED

    def hosted_calls(self) -> list[Call]:
        return [call for candidate in self._candidates for call in candidate.hosted.calls()]

    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        return self._candidates[0].transcript(answers)

    def _read_envelope(self, reply: dict[str, Any]) -> None:
        self.response_id = self.response_id or text_of(get(reply, "responseId")) or None
        self.response_model = self.response_model or text_of(get(reply, "modelVersion")) or None
        if not (reported := get(reply, "usageMetadata")):
            return
        self._total_usage = summed(self._earlier_usage, reported)
        if self._earlier_usage:
            reply.update(dict.fromkeys(keys_in(reply, "usageMetadata"), self._total_usage))
        self.usage = gemini_usage(reported) or self.usage

    def _read_candidate(
        self, index: object, sent: dict[str, Any], data: bytes, position: int
    ) -> tuple[dict[str, Any], list[Part | PendingCall]]:
        """Read `sent`, the candidate at `position` in `data`. Returns its metadata and parts for the client."""
        if type(index) is not int or not 0 <= index < MAX_CANDIDATES:
            raise UpstreamFailed("The upstream's reply has a candidate with an impossible index.")
        while len(self._candidates) <= index:
            self._candidates.append(Candidate(self._context, any(map(visible_text, self._earlier_parts))))
        candidate = self._candidates[index]
        parts = objects_of(get(sent.get("content"), "parts"), "parts")
        raws = []
        if any(is_call_key(key) for part in parts for key in part):
            raw = jsonio.elements(jsonio.members(data)["candidates"])[position]
            raws = jsonio.elements(jsonio.members(jsonio.members(raw)["content"])["parts"])
        self.output_bytes += sum(
            len(jsonio.dumps(without(part, "thoughtSignature", "inlineData"))) for part in parts
        )
        taken = candidate.take(parts, raws)
        candidate.hosted.read_metadata(sent)
        if reason := finish_reason_in(sent):
            self.finish_reasons[index] = reason
        if index in self.finish_reasons or not self.streamed:
            taken += candidate.flush()
        # Either of these may spell out a call. Beside calls, `finishMessage` waits for the verdicts.
        if candidate.calls:
            sent = without(sent, "logprobsResult")
        elif "CALL" in self.finish_reasons.get(index, ""):
            sent = without(sent, "finishMessage", "logprobsResult")
        return self._filtered(sent), taken

    def _filtered(self, sent: dict[str, Any]) -> dict[str, Any]:
        """Apply the text filter to a candidate's metadata, which repeats its text."""
        make_filter = self._context.options.text_filter
        if make_filter is None:
            return sent
        for support in listed(get(get(sent, "groundingMetadata"), "groundingSupports")):
            if text := text_of(get(segment := get(support, "segment"), "text")):
                text_filter = make_filter()
                segment["text"] = text_filter.feed(text) + text_filter.flush()
        return without(sent, "logprobsResult")

    def _check_notes_fit(self, endings: Sequence[Ending]) -> None:
        if self._context.structured:
            check_more_than_notes(endings)

    def _note_parts(self, candidate: Candidate, ending: Ending) -> list[Part]:
        if not ending.notes or self._context.structured:
            return []
        notes = [*ending.notes, _CACHE_NOTE] if self._context.only_cache else ending.notes
        after_text = any(map(visible_text, self._earlier_parts + candidate.passed))
        return [{"text": note_text(notes, after_text)}]

    def _with_verdicts(
        self, index: int, sent: dict[str, Any], parts: Sequence[object], ending: Ending
    ) -> dict[str, Any]:
        """A candidate that had calls, with at least one part. If a call is left out, it ends with STOP."""
        is_complete = len(ending.released) == len(self._candidates[index].calls) and not self._was_cut(index)
        is_edited = any(
            call.arguments != call.native.call(False, self._context.actions).arguments
            for call in ending.released
        )
        if is_edited or not is_complete:
            sent = without(sent, "finishMessage")
        if not is_complete and self.finish_reasons.get(index, "STOP") != "STOP":
            sent = without(sent, "finishReason", "continuationToken") | {"finishReason": "STOP"}
        return with_parts(sent, parts or [{"text": ""}])


class GeminiWhole(BufferedReply, GeminiReply):
    def close(self) -> bytes:
        data = self._json
        body = self._body = reply_object(data)
        if not is_reply(body):
            raise UpstreamFailed("The upstream's reply is not generated content: it has no `candidates`.")
        self._read_envelope(body)
        self._parts: list[list[Part | PendingCall]] = []
        candidates = objects_of(body.get("candidates"), "candidates")
        for index, sent in enumerate(candidates):
            sent, taken = self._read_candidate(index, sent, data, index)
            self._parts.append(taken)
            kept = [part for part in taken if not isinstance(part, PendingCall)]
            had_parts = isinstance(sent.get("content"), dict) and sent["content"].get("parts")
            candidates[index] = with_parts(sent, kept) if had_parts and kept != had_parts else sent
        if may_hold_call(data):
            check_no_call_left(body)
        self._ended = True
        return b""

    def finish(self, endings: Sequence[Ending]) -> bytes:
        self._check_notes_fit(endings)
        for index, (candidate, ending) in enumerate(zip(self._candidates, endings, strict=True)):
            if not candidate.calls:
                continue
            written, notes = candidate.write(ending.released), self._note_parts(candidate, ending)
            candidate.passed += notes
            taken = self._parts[index]
            # Notes follow all of the text, as they do in a stream.
            at = max(
                (at + 1 for at, part in enumerate(taken) if not isinstance(part, PendingCall)), default=0
            )
            parts = [
                written[part] if isinstance(part, PendingCall) else part
                for part in (*taken[:at], *notes, *taken[at:])
                if not isinstance(part, PendingCall) or part in written
            ]
            sent = self._body["candidates"]
            sent[index] = self._with_verdicts(index, sent[index], parts, ending)
        data = bytes(self._data)
        if not may_hold_call(data) and self._body == reply_object(data.removeprefix(BOM)):
            return data
        return jsonio.dumps(self._body)
