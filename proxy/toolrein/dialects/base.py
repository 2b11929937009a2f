"""What the pipeline needs from every dialect."""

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

GAP = "\n\n"  # between texts that we join
MAX_CALLS = 1024  # in one reply
TOKENS_PER_ATTACHMENT = 1500

RouteKind = Literal["generate", "count"]  # ask the model, or only count tokens


class Ending(Struct):
    """How one choice of a reply is to end."""

    released: list[Call]
    notes: list[str]  # one for each call that was not released


class Reply(ABC):
    """One reply of the upstream, on its way to the client: `feed` it, `close` it, then `finish` it."""

    streamed: bool
    usage: Usage | None = None
    response_id: str | None = None
    response_model: str | None = None
    error_event: bytes | None = None  # the upstream's own, which ends a stream

    can_continue = True  # a further reply of the model could be joined to what the client has
    shown: Any = None  # what the client has of earlier replies to the same request, for `Request.restore`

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
        """The upstream has no more. Raises UpstreamFailed if what it sent is not a whole reply."""

    @abstractmethod
    def calls(self) -> list[list[Call]]:
        """The calls of each choice."""

    @abstractmethod
    def finish(self, endings: Sequence[Ending]) -> bytes:
        """The rest of the client's reply, given one ending for each choice."""

    @abstractmethod
    def transcript(self, answers: Sequence[tuple[Call, str]]) -> list[Any]:
        """This reply and our answer to each of its calls, as messages for `Request.append`."""

    @property
    @abstractmethod
    def delivered_text(self) -> str:
        """After `finish`: the text of the first choice, as the client has it."""

    def hosted_calls(self) -> list[Call]:
        """The calls that the provider ran itself, named as their tools are."""
        return []

    def saved_states(self) -> dict[str, Any]:
        """After `finish` or a failure: for each value that `Request.continues` may have next, JSON for `resume`."""
        return {}

    @property
    def over(self) -> bool:
        """Whether the stream has said its last word, even if the connection stays open."""
        return self._stopped or self.error_event is not None or self._failure is not None

    def keep_alive(self) -> bytes:
        return b""

    def error(self, error: ProxyError) -> bytes:
        """An error for a client that already has a 200."""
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
    """Rewrites one run of the reply's text, keeping back what it cannot yet decide."""

    def feed(self, text: str) -> str: ...
    def flush(self) -> str: ...


class ReplyOptions(Struct):
    earlier: Reply | None = None  # the reply that this one continues
    recover_text_calls: bool = False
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
    choices: int = 1
    max_output: int | None = None
    tools: Sequence[Tool]
    forced: Sequence[str] = ()  # the client demands a call to one of these
    callable: Set[str] | None = None  # if set, the client forbids calls to any other tool
    history: History
    continues: str | None = None  # names the earlier reply that the provider has stored, or has signed
    is_signed = False  # the history holds signatures that cover the tools and the earlier messages
    ids_are_optional = False  # clients may send a call back without its id
    may_sign = False  # the reply may
    _body: Body
    _messages: Messages
    _reader: HistoryReader

    @abstractmethod
    def hide(self, names: Set[str], extra: Tool | None = None) -> None:
        """Offer the client's tools less `names`, and then `extra`, in a request that providers accept.

        Each call starts again from the request as it came.
        """

    def resume(self, state: Any) -> None:
        """Take up what the reply named by `continues` left. Called first, and may add to `tools`."""
        return

    def drop_signatures(self) -> None:
        """The signed prefix has to change, so leave out what is signed, now and on every later turn."""
        return

    @abstractmethod
    def mask(self, rewrite: Rewrite) -> None:
        """Pass every text through `rewrite`, also in messages added later. Signed parts and media stay."""

    def use_mask_memory(self, memory: MaskMemory) -> None:
        """It must go with the `rewrite` that `mask` is given."""
        self._messages.mask_memory = memory

    def ask_for_usage(self) -> None:
        """Have the upstream report usage, where it does so only when asked."""
        return

    def withdraw(self, complaint: bytes) -> bool:
        """Take back what we added, if the upstream's error is about that. True if it is worth another try."""
        return False

    @abstractmethod
    def rewrite(self, result: Result, text: str) -> None:
        """Replace a result's text."""

    @abstractmethod
    def notice(self, text: str) -> list[Any]:
        """Words of ours to the model, as messages for `append`."""

    @abstractmethod
    def own_reply(self, calls: Sequence[Call]) -> bytes:
        """What the provider would send if the model made these calls, streamed if the client asked for that."""

    def append(self, messages: list[Any]) -> None:
        self._messages.append(messages)

    @property
    def appended(self) -> list[Any]:
        return self._messages.appended

    @abstractmethod
    def restore(self, turn: ModelTurn, messages: list[Any], shown: Any) -> None:
        """Put back what was appended when `turn` was made, and take out of `turn` what those messages repeat."""

    def encode(self) -> bytes:
        self._messages.write()
        return self._body.encode()

    def input_estimate(self) -> int:
        """Input tokens, roughly, of the request as it now stands."""
        return estimate_tokens(self.encode(), self._reader.attachments)

    @abstractmethod
    def reply(self, streamed: bool, options: ReplyOptions) -> Reply: ...


class Address(NamedTuple):
    path: str  # without our task prefix
    query: str


@dataclass(frozen=True)
class Dialect:
    name: str
    provider: str  # the kind of upstream that speaks it
    route: Callable[[str], RouteKind | None]  # what a POST to this path is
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


def estimate_tokens(body: bytes, attachments: Sequence[bytes]) -> int:
    text_bytes = max(len(body) - sum(map(len, attachments)), 0)
    return text_bytes // BYTES_PER_TOKEN + len(attachments) * TOKENS_PER_ATTACHMENT
