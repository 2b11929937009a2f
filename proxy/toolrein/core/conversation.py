"""The view of a request and its reply that policy sees, whatever the dialect."""

import secrets
from typing import Any, Literal

from msgspec import Struct, field

from toolrein.core.risk import Risk
from toolrein.core.wrappers import without_wrappers

BYTES_PER_TOKEN = 4
_WRAPPING_BYTES = 70  # of a definition, around its name, description and schema


class Tool(Struct, frozen=True, eq=False):
    """A tool as the client defined it. Equal definitions are one cached object, so identity is a key."""

    name: str
    description: str = ""
    schema: bytes = b""  # JSON Schema of the arguments, as JSON
    free_text: bool = False  # its calls carry text, not JSON
    hosted: bool = False  # the provider runs it, so it can be governed only in the request
    asks_approval: bool = False
    declared_risk: Risk | None = None
    hinted_risk: Risk | None = None  # by its MCP server's annotations, for where no rule sets a risk

    @property
    def size(self) -> int:
        """The length of its texts, by which caches count it."""
        return len(self.name) + len(self.description) + len(self.schema)

    @property
    def tokens(self) -> int:
        """About what its definition adds to a prompt."""
        size = len(self.name) + len(self.description.encode(errors="replace")) + len(self.schema)
        return (size + _WRAPPING_BYTES) // BYTES_PER_TOKEN


class Call(Struct, eq=False):
    """A tool call, with its arguments as text. Calls compare by identity."""

    id: str
    name: str
    arguments: str
    free_text: bool = False
    cut_off: bool = False  # the reply ended before the call was known to be whole
    id_is_fixed: bool = False  # the client will not get this id from us, so it cannot be replaced
    native: Any = None  # what the dialect needs to write the call back
    from_text: bool = False  # the model wrote it as text
    id_is_lost: bool = False  # a history or a reply gave it none, so `id` is a stand-in
    from_approval: bool = False  # its arguments were kept or edited in an approval, so are not masked
    stand_in_id: str = ""  # the one that a history's call began with, which stays once its real id is found


def new_call_id() -> str:
    return "call_" + secrets.token_hex(12)


class Message(Struct):
    """A user's or the system's text."""

    role: Literal["system", "user"]
    text: str
    beside_results: bool = False  # it came with tool results, so the user may not be its author


class ModelTurn(Struct):
    text: str
    calls: list[Call]
    native: Any = None  # where the dialect finds the turn again


class Result(Struct, eq=False):
    call: Call | None  # None if the history no longer holds the call
    call_id: str
    text: str
    flagged_error: bool = False  # the dialect has a failure flag, and the client set it
    media: bytes = b""  # its parts that are not text, as JSON
    native: Any = None  # where the dialect finds the result again


History = list[Message | ModelTurn | Result]


def user_messages(history: History) -> list[str]:
    """What the user wrote, oldest first, without what the client added or sent in the user's name."""
    messages = (item for item in history if isinstance(item, Message))
    texts = (item.text for item in messages if item.role == "user" and not item.beside_results)
    return [text for text in map(without_wrappers, texts) if text is not None]


class Origin(Struct, omit_defaults=True):
    """A text that the model was given, and by whom."""

    kind: Literal["said", "trusted", "other"]
    text: str
    tool: str = ""
    call_id: str = ""
    asked: str = ""  # the arguments of the call that it answers, if it or some of its fields are trusted


class LoopState(Struct, omit_defaults=True):
    """What the model has done since the user last spoke, for the loop and retry checks."""

    turns: int = 0
    steps: list[tuple[str, str]] = field(default_factory=list)  # digests of a call and of its result
    failures: dict[str, int] = field(default_factory=dict)  # by call, since it last worked


class Shaping(Struct, frozen=True, omit_defaults=True):
    """What is done to a call's result on its way to the model."""

    max_length: int | None = None
    mark_empty: bool = False


class CallContext(Struct, omit_defaults=True):
    """Stored with a released call, so that later requests do not depend on the history being whole."""

    fingerprint: str = ""
    loops: LoopState = field(default_factory=LoopState, name="trail")
    shaping: Shaping = Shaping()
    arguments: str = ""  # only for a tool with `trusted_fields`, to tell a field that echoes them
    replaced_id: str | None = None  # if we made its id: the provider's own, or "" if there was none


# A way of being served that is not at the standard price. `optimized` is Bedrock's low latency.
Tier = Literal["flex", "batch", "priority", "fast", "ultrafast", "optimized"]
TOKEN_COUNTS = ("input", "output", "cache_read", "cache_write", "cache_write_1h")  # those that a step has


class Usage(Struct, frozen=True, omit_defaults=True):
    """Token counts, and what else their price depends on.

    `input` and `output` are the totals: they include cached, reasoning and media tokens, and those of `steps`.
    """

    # Audit records always have these six. msgspec never omits a default that comes from such a factory.
    input: int = field(default_factory=int)
    output: int = field(default_factory=int)
    cache_read: int = field(default_factory=int)
    cache_write: int = field(default_factory=int)
    reasoning: int = field(default_factory=int)
    estimated: bool = field(default_factory=bool)

    cache_write_1h: int = 0  # of `cache_write`
    audio_cache_read: int = 0  # of `cache_read`
    audio_input: int = 0  # these three leave out what was read from the cache
    image_input: int = 0
    video_input: int = 0
    audio_output: int = 0
    image_output: int = 0
    tier: Tier | None = None
    us_only: bool = False
    fees_micro_usd: int = 0  # what a router says that it charged besides these tokens
    steps: "tuple[Usage, ...]" = ()  # the parts that are priced on their own: an advisor's, a compaction's
    model: str | None = None  # of a step
