"""The interface between the gateway and a provider's wire format.

To add a dialect, write a package with these, and list its `Dialect` in `registry.py`:

1. A `Request`. Its `__init__` parses the body into `_body`, `_messages` and `_reader` (a `HistoryReader`), and sets
   `model`, `stream`, `tools` and `history`. Only the abstract methods are required; the others serve providers
   that store conversations or sign them.
2. A `Reply` for streams, and one for whole bodies (see `BufferedReply`). A request for a stream may be answered
   with a whole body, and the client must still get a stream.
3. Seeds and a leak detector in `fuzz/`, which checks that no byte of a call goes out before `finish`.

The gateway calls `resume`, edits the request (`hide`, `rewrite`, `restore`, `mask`) and sends `encode()`. It then
calls the reply's `feed` and `close`, judges its `calls`, and sends what `finish` returns. If all calls are denied,
it may instead `append` the reply's `transcript` and ask the model again: a *re-ask*. The client sees one reply
made of all these *attempts*, and each attempt but the last is a *hidden turn*.

A reply gets back copies of its calls, whose `id` and `arguments` may differ, so it must know each by its `native`.
`saved_states`, `shown` and `appended` are stored, and later releases must still read them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from toolrein.core.cache import lazy
from toolrein.core.conversation import BYTES_PER_TOKEN, Call, History, ModelTurn, Result, Tool, Usage
from toolrein.core.errors import ProxyError, Refused, UpstreamFailed
from toolrein.dialects.body import Body
from toolrein.dialects.fields import text_of
from toolrein.dialects.messages import MaskMemory, Messages, Rewrite
from toolrein.dialects.sse import BOM

GAP = "\n\n"  # between the texts of two attempts, and before a note
MAX_CALLS = 1024  # in one reply
TOKENS_PER_ATTACHMENT = 1500

RouteKind = Literal["generate", "count"]  # ask the model, or only count tokens


class Ending(Struct):
    """The verdicts on one choice of a reply: the calls to deliver, and what to tell the user of the others."""

    released: list[Call]
    notes: list[str]  # one for each call that was not released


class Reply(ABC):
    """One reply of the upstream, on its way to the client: `feed` it, `close` it, then `finish` it."""

    streamed = False  # True if the client gets a stream
    usage: Usage | None = None
    response_id: str | None = None
    response_model: str | None = None
    error_event: bytes | None = None  # the error with which the upstream ended its stream

    can_continue = True  # False if a re-ask's reply could not be joined to what the client already has
    shown: Any = None  # JSON for `Request.restore`: what the client was streamed of hidden turns

    def __init__(self, options: "ReplyOptions") -> None:
        self.finish_reasons: dict[int, str] = {}  # by choice, in the provider's own words
        self.output_bytes = 0  # to estimate tokens from, if no usage is reported
        self._ended = False  # the reply is known to be complete; until then, its calls count as cut off
        self._stopped = False  # the stream's last event has come
        self._failure: UpstreamFailed | None = None  # kept until `close`, so the text before it is not lost
        # In the provider's format. The client is told the sum over all attempts at its request.
        self._earlier_usage: Any = options.earlier._total_usage if options.earlier else None
        self._total_usage: Any = self._earlier_usage

    @abstractmethod
    def feed(self, data: bytes) -> bytes:
        """Take the upstream's next bytes, and return what the client may have now: never part of a call."""

    @abstractmethod
    def close(self) -> bytes:
        """Return the last text once the upstream is done. Raises `UpstreamFailed` if the reply is incomplete."""

    @abstractmethod
    def calls(self) -> list[list[Call]]:
        """The calls for the client to run, by choice. Also asked after a failure, to record cut-off calls."""

    @abstractmethod
    def finish(self, endings: Sequence[Ending]) -> bytes:
        """The rest of the client's reply, given one ending for each choice."""

    @abstractmethod
    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        """This reply and a tool result for each of its calls, as messages to `append` for a re-ask."""

    @property
    @abstractmethod
    def delivered_text(self) -> str:
        """After `finish`: the text of the first choice, as the client has it."""

    def hosted_calls(self) -> list[Call]:
        """The calls that the provider ran itself, named as their tools are."""
        return []

    def context_keys(self) -> Sequence[str]:
        """The keys of the compacted histories in this reply, which a later request may build on."""
        return ()

    def saved_states(self) -> dict[str, Any]:
        """State to save for follow-up requests, keyed by the response id or signature that they will cite."""
        return {}

    @property
    def over(self) -> bool:
        """True once the stream has ended or failed, even if the connection stays open."""
        return self._stopped or self.error_event is not None or self._failure is not None

    def keep_alive(self) -> bytes:
        """Bytes that keep a streaming client waiting while calls are held."""
        return b""

    def error(self, error: ProxyError) -> bytes:
        """An error as a stream event, for a client that already has status 200."""
        return b""

    def _raise_stream_failure(self) -> None:
        if self._failure:
            raise self._failure
        if self.error_event is not None:
            raise UpstreamFailed("The upstream ended its stream with an error.", code="upstream_error")

    def _read_envelope(self, reply: dict[str, Any]) -> None:
        self.response_id = text_of(reply.get("id")) or None
        self.response_model = text_of(reply.get("model")) or None


class BufferedReply:
    """A mixin for a reply that is parsed only in `close`. List it before the reply's other base."""

    @lazy
    def _data(self) -> bytearray:
        return bytearray()

    @property
    def _json(self) -> bytes:
        return bytes(self._data).removeprefix(BOM)

    def feed(self, data: bytes) -> bytes:
        self._data.extend(data)
        return b""


class TextFilter(Protocol):
    """Rewrites one run of the reply's text, such as to unmask it. It may hold text back until `flush`."""

    def feed(self, text: str) -> str: ...
    def flush(self) -> str: ...


class ReplyOptions(Struct):
    earlier: Reply | None = None  # the previous attempt, in a re-ask
    recover_text_calls: bool = False  # see text_calls.py
    text_filter: Callable[[], TextFilter] | None = None


class HistoryReader:
    """Reads a request's messages into the `History` that policy sees. Each dialect has a subclass."""

    def __init__(self) -> None:
        self.history: History = []
        self.attachments: list[bytes] = []  # images and files, whose tokens do not follow from their size
        self._calls: dict[str, Call] = {}  # by id, to pair results with


class Request(ABC):
    """A client's request. The attributes describe it as it came; the methods edit what is sent on."""

    dialect: str
    model: str
    stream: bool
    stream_type = b"text/event-stream"
    choices: int = 1  # how many alternative replies it asks for
    max_output: int | None = None  # in tokens
    tools: Sequence[Tool]
    forced: Sequence[str] = ()  # the client demands a call to one of these
    callable: Set[str] | None = None  # if set, the client forbids calls to any other tool
    history: History
    continues: str | None = None  # the key in `Reply.saved_states` of the reply that this request follows
    runs_model = True  # False if it only stores something, and so names no model
    body_model = ""  # the body's `model`, where a deployment in the path overrides it
    builds_on: Sequence[str] = ()  # the keys of the cache or the compacted histories that it cites
    is_signed = False  # the history holds signatures that cover the tools and the earlier messages
    ids_are_optional = False  # clients may send a call back without its id
    may_sign = False  # True if the provider may return signed thinking blocks
    _body: Body
    _messages: Messages
    _reader: HistoryReader

    @abstractmethod
    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        """Offer the model the client's tools without `names`, plus our own tool `extra`.

        Options such as `tool_choice` must stay valid. Each call starts again from the request as it came.
        """

    def resume(self, state: Any) -> None:
        """Apply the state that was saved under `continues`. Called before any edit; it may add to `tools`."""
        return

    def recall(self, state: Any) -> None:
        """Apply the state that was saved under `builds_on`, None if there is none. It may add to `tools`."""
        return

    def drop_signatures(self) -> None:
        """Leave out signed thinking from now on, because an edit has made its signatures invalid."""
        return

    @abstractmethod
    def mask(self, rewrite: Rewrite) -> None:
        """Pass every text through `rewrite`, also in messages added later. Signed parts and media stay."""

    def use_mask_memory(self, memory: MaskMemory) -> None:
        """Cache masked messages in `memory`, which must belong to the `rewrite` that `mask` is given."""
        self._messages.mask_memory = memory

    def ask_for_usage(self) -> None:
        """Have the upstream report usage, where it does so only when asked."""
        return

    def withdraw(self, complaint: bytes) -> bool:
        """Undo an edit of ours if the upstream's error body blames it. True if the request should be resent."""
        return False

    @abstractmethod
    def rewrite(self, result: Result, text: str) -> None:
        """Replace a result's text."""

    @abstractmethod
    def notice(self, text: str) -> list[Any]:
        """A message from toolrein to the model, in the form that `append` takes."""

    @abstractmethod
    def own_reply(self, calls: Sequence[Call]) -> bytes:
        """A reply with these calls in the provider's format, to deliver approved calls without asking the model."""

    def append(self, messages: list[Any]) -> None:
        self._messages.append(messages)

    @property
    def appended(self) -> list[Any]:
        return self._messages.appended

    @abstractmethod
    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        """Insert the hidden turns `messages` before `turn`, and remove from `turn` what they repeat (`shown`)."""

    def encode(self) -> bytes:
        self._messages.write()
        return self._body.encode()

    def input_estimate(self) -> int:
        """Input tokens, roughly, of the request as it now stands."""
        self._messages.write()
        return estimate_tokens(self._body.size(), self._reader.attachments)

    @abstractmethod
    def reply(self, streamed: bool, options: ReplyOptions) -> Reply: ...


class Address(NamedTuple):
    path: str  # without the prefix by which a client names its task
    query: str


@dataclass(frozen=True)
class Dialect:
    name: str
    provider: str  # the kind of upstream that speaks it
    route: Callable[[str], RouteKind | None]  # classifies a POST's path; None if it is not this dialect's
    read: Callable[[bytes, Address], Request]
    error_body: Callable[[ProxyError], bytes]


def fixed_routes(routes: dict[str, RouteKind]) -> Callable[[str], RouteKind | None]:
    return lambda path: routes.get(path.lower())


def check_call_count(count: int) -> None:
    if count > MAX_CALLS:
        raise UpstreamFailed(f"The upstream's reply has over {MAX_CALLS} calls.")


def check_more_than_notes(endings: Sequence[Ending]) -> None:
    """Raise `Refused` if only notes would be delivered, where they would be parsed as structured output."""
    notes = [note for ending in endings for note in ending.notes]
    if notes and not any(ending.released for ending in endings):
        raise Refused(" ".join(notes), code="refused")


def note_text(notes: Sequence[str], after_text: bool) -> str:
    return (GAP if after_text else "") + "\n".join(notes)


def estimate_tokens(size: int, attachments: Sequence[bytes]) -> int:
    text_bytes = max(size - sum(map(len, attachments)), 0)
    return text_bytes // BYTES_PER_TOKEN + len(attachments) * TOKENS_PER_ATTACHMENT
