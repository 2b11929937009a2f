"""Where the values in a call came from, and whether the session has read an untrusted tool result."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec import convert

from toolrein.core.conversation import History, Message, ModelTurn, Origin, Result, Tool
from toolrein.core.identity import Caller
from toolrein.core.text import clip, digest, printable
from toolrein.core.wrappers import WRAPPER_TAGS
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.policy import Policy
from toolrein.policy.redaction import Redactor
from toolrein.policy.redaction.findings import SECRETS
from toolrein.policy.result_fields import field_tokens, token_of
from toolrein.policy.tasks import WORD_CHARACTER
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation
from toolrein.rules.guards import Guard

ORIGIN = "origin:"  # begins the names of origins in a journal
ORIGIN_LIST = "origins"  # in a session's journal: lists those in the journal of `origins_owner`
# A token goes on across these: bob@example.com is not in bob@example.com.evil.org, nor 100 in 1,100.50.
_GOES_ON_BEFORE = re.compile(rf"(?:{WORD_CHARACTER}[.@+/'-]?|\d,)\Z")
_GOES_ON_AFTER = re.compile(rf"[.@+/-]?{WORD_CHARACTER}|,\d{{3}}(?!\d)")
_IS_WORD = re.compile(WORD_CHARACTER)
_JOINERS = ".@+/-"
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SHORTEST_DISTINCTIVE = 8  # a value this long is not inside a longer word by chance
_LONGEST_IN_SCOPE = 200

# How clients begin and end the files and command output that they put into a user's message.
_TAGS = "|".join([*WRAPPER_TAGS, "file_content"])
_INSERT_START = re.compile(
    rf"<(?:{_TAGS})[\s>]|(?P<endless>--- Content from referenced files ---|Called the Read tool with the following)"
)
_INSERT_END = re.compile(rf"</(?:{_TAGS})>")


class Taint(NamedTuple):
    """The first untrusted result that a session has read."""

    tool: str
    shadow: bool  # only a shadow entry calls it untrusted


def taint_after(policy: Policy, caller: Caller, taint: Taint | None, tools: Iterable[str]) -> Taint | None:
    """The taint once the results of these tools have been read. An enforced one replaces a shadow one."""
    for tool in tools:
        applied = output_of(policy, caller, tool)
        if (
            applied
            and applied.entry.output == "untrusted"
            and (taint is None or taint.shadow > applied.shadow)
        ):
            taint = Taint(tool, applied.shadow)
    return taint


def output_of(policy: Policy, caller: Caller, tool: str) -> AppliedEntry | None:
    """The entry that says how far to trust a tool's results. Untrusted beats trusted."""
    entries = policy.tool_rules(caller, Tool(tool)).entries
    saying = [
        each
        for each in entries
        if each.entry.output == "untrusted" or (each.entry.output and not each.shadow)
    ]
    return min(saying, key=lambda each: (each.shadow, each.entry.output == "trusted"), default=None)


def texts_in(history: Iterable[Message | ModelTurn | Result | Origin]) -> Iterator[Origin | Result]:
    """The history's messages as origins, and its results, whose kind depends on the rules."""
    for item in history:
        if isinstance(item, Message):
            typed, inserted = _split(item)
            yield Origin("said", typed)
            yield Origin("other", inserted)
        elif not isinstance(item, ModelTurn):
            yield item


def origins_in(
    policy: Policy,
    caller: Caller,
    history: History | Sequence[Origin | Result],
    call_of: Callable[[Result], tuple[str, str]],
) -> Iterator[Origin]:
    """`call_of` gives the tool and the arguments that a result answers. Either is empty if it is not known."""
    trust: dict[str, tuple[bool, bool]] = {}  # by tool: whether its results are trusted, or fields of them
    for item in texts_in(history):
        if isinstance(item, Origin):
            yield item
            continue
        tool, arguments = call_of(item)
        if tool not in trust:
            applied = output_of(policy, caller, tool)
            is_trusted = applied is not None and applied.entry.output == "trusted"
            trust[tool] = is_trusted, bool(trusted_paths(policy, caller, tool, shadow=True))
        is_trusted, has_fields = trust[tool]
        asked = arguments if is_trusted or (has_fields and not item.flagged_error) else ""
        yield Origin("trusted" if is_trusted else "other", item.text, tool, item.call_id, asked)


def _split(message: Message) -> tuple[str, str]:
    """What the message's author wrote, and what the client inserted.

    A file can hold a closing tag of its own, so all from the first opening tag to the last closing one is inserted.
    """
    text = message.text
    if message.beside_results:  # clients put tool output beside the results themselves
        return "", text
    # A system prompt may speak of these tags.
    start = _INSERT_START.search(text) if message.role == "user" else _INSERT_START.match(text)
    if not start:
        return text, ""
    ends = [] if start["endless"] else [found.end() for found in _INSERT_END.finditer(text, start.end())]
    end = ends[-1] if ends and not _INSERT_START.search(text, ends[-1]) else len(text)
    return f"{text[: start.start()]}\n{text[end:]}".strip(), text[start.start() : end]


def after_untrusted_violations(entries: Sequence[AppliedEntry], taint: Taint | None) -> Iterator[Violation]:
    for applied in entries:
        if taint and applied.entry.after_untrusted:
            message = (
                applied.entry.say
                or f"the agent has read a result of `{taint.tool}`, which outsiders can write"
            )
            asks = applied.entry.after_untrusted == "ask"
            yield Violation(
                "untrusted",
                message,
                applied.entry.at("after_untrusted"),
                asks,
                applied.shadow or taint.shadow,
            )


def trusted_paths(policy: Policy, caller: Caller, tool: str, shadow: bool) -> tuple[str, ...]:
    """A tool's `trusted_fields`. They loosen, so `restrict` cannot add any, and shadow ones serve shadow guards."""
    entries = policy.tool_rules(caller, Tool(tool)).entries
    counted = (each for each in entries if each.scope == "all" and (shadow or not each.shadow))
    return tuple(path for each in counted for path in each.entry.trusted_fields)


def source_violations(
    entries: Sequence[AppliedEntry],
    arguments: dict[str, Any],
    origins: Sequence[Origin],
    policy: Policy,
    caller: Caller,
) -> Iterator[Violation]:
    for applied, path, guard, values in guarded(entries, arguments, "source"):
        paths_of = partial(trusted_paths, policy, caller, shadow=applied.shadow)
        untrusted = [
            (value, problem)
            for value in values
            if (problem := _why_untrusted(value, origins)) and not _is_in_field(value, origins, paths_of)
        ]
        if untrusted:
            can_quote = WRONG_SHAPE not in values and not is_hidden(
                entries, arguments, path, policy.redactor, SECRETS
            )
            scopes = (scope_for(f"`{path}` being", str(value)) for value, _ in untrusted if can_quote)
            yield violation_of(applied, guard, "source", path, untrusted[0][1], path, scopes)


def guarded(
    entries: Sequence[AppliedEntry], arguments: dict[str, Any], key: str
) -> Iterator[tuple[AppliedEntry, str, Guard, list[Any]]]:
    """Each guard that sets `key`, with its entry, its path and the values there."""
    for applied in entries:
        for path, guards in applied.entry.args.items():
            for guard in guards:
                if getattr(guard, key):
                    yield applied, path, guard, list(_leaves(values_at(arguments, path)))


def violation_of(
    applied: AppliedEntry,
    guard: Guard,
    key: str,
    path: str,
    problem: str,
    subject: str,
    scopes: Iterable[str],
) -> Violation:
    say = guard.say or applied.entry.say
    return Violation(
        "untrusted",
        f"{say} (`{path}` {problem})" if say else f"`{path}` {problem}",
        guard.at(key),
        guard.else_ == "ask",
        applied.shadow,
        subject=subject,
        scopes=tuple(dict.fromkeys(scopes)),
    )


def is_hidden(
    entries: Sequence[AppliedEntry],
    arguments: dict[str, Any],
    path: str,
    redactor: Redactor,
    groups: Collection[str],
) -> bool:
    """Whether the tool's `redact` list or these detectors hide anything at the path. No scope may quote that."""
    redacted, _ = redactor.value(
        arguments, [field for each in entries for field in each.entry.redact], groups
    )
    return values_at(redacted, path) != values_at(arguments, path)


def scope_for(words: str, value: str) -> str:
    """A value that cannot be shown as it is gets its digest too, so that no two values share a scope."""
    shown = printable(value, _LONGEST_IN_SCOPE)
    return f"{words} {shown}" if shown == value else f"{words} {shown} ({digest(value)})"


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict):
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value not in (ABSENT, None, ""):
        yield value


def _why_untrusted(value: Any, origins: Sequence[Origin]) -> str | None:
    if value is WRONG_SHAPE or isinstance(value, bool):
        return "is not a text or a number"
    token = token_of(value)
    first_doubtful: Origin | None = None
    for origin in origins:
        text = origin.text.casefold()
        if token not in text:
            continue
        if origin.kind == "trusted":
            # A result that only echoes what the model asked for vouches for nothing.
            if not _was_asked(token, origin.asked) and is_whole(token, text):
                return None
        elif is_whole(token, text) or origin.kind == "other":
            # Clients summarise results into user messages, so what a result said first stays doubtful.
            if origin.kind == "said" and first_doubtful is None:
                return None
            if origin.kind == "other" and (len(token) > _SHORTEST_DISTINCTIVE or is_whole(token, text)):
                first_doubtful = first_doubtful or origin
    if first_doubtful and first_doubtful.tool:
        tool, call_id = clip(first_doubtful.tool, 80), clip(first_doubtful.call_id, 80)
        return f"came from the result of `{tool}` ({call_id}), not from the user"
    return "did not come from the user or from a trusted tool"


def _is_in_field(value: Any, origins: Sequence[Origin], paths_of: Callable[[str], tuple[str, ...]]) -> bool:
    """Whether it is the whole value of a trusted field, in a result whose call did not ask for it."""
    if value is WRONG_SHAPE or isinstance(value, bool) or not (token := token_of(value)):
        return False
    # YAML's numbers are read as text.
    spellings = {token} if isinstance(value, str) else {token, f"{token}.0"}
    return any(
        origin.asked  # without the call's arguments, an echo could not be told from a fact
        and (paths := paths_of(origin.tool))
        and not _was_asked(token, origin.asked)
        and not spellings.isdisjoint(field_tokens(origin.text, paths))
        for origin in reversed(origins)
    )


def _was_asked(token: str, arguments: str) -> bool:
    unescaped = _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), arguments)
    return token in arguments.casefold() or token in unescaped.casefold()


def _can_join(character: str) -> bool:
    return character in _JOINERS or bool(_IS_WORD.match(character))


def is_whole(token: str, text: str) -> bool:
    """Whether the text holds the token, and not just as a part of a longer one."""
    start = text.find(token) if token else -1
    while start >= 0:
        before = re.sub(r"\\[nrt]\Z", " ", text[max(start - 2, 0) : start])  # a line break within JSON
        joins_before = _can_join(token[0]) and _GOES_ON_BEFORE.search(before)
        joins_after = _can_join(token[-1]) and _GOES_ON_AFTER.match(text, start + len(token))
        if not (joins_before or joins_after):
            return True
        start = text.find(token, start + 1)
    return False


def kind_of(origin: Origin) -> str:
    """A result that was kept before its tool had `trusted_fields` is kept again, with its call's arguments."""
    return "fields" if origin.kind == "other" and origin.asked else origin.kind


def extended(earlier: Sequence[Origin], seen: Iterable[Origin]) -> list[Origin]:
    """`earlier`, and then the first of each text that it lacks, for each kind and tool."""
    known, origins = {(kind_of(each), each.tool, each.text) for each in earlier}, list(earlier)
    for origin in seen:
        if origin.text and (key := (kind_of(origin), origin.tool, origin.text)) not in known:
            known.add(key)
            origins.append(origin)
    return origins


def origins_owner(session: str) -> str:
    """The owner of the journal that holds the texts of a session's messages and results."""
    return f"\norigins:{session}"


def next_position(journal: Mapping[str, Any]) -> int:
    """The number that puts a new origin after all that a session's journal holds or lists."""
    held = [value for name, value in journal.items() if name.startswith(ORIGIN)]
    return 1 + max((each[0] for each in (*held, *journal.get(ORIGIN_LIST, {}).values())), default=-1)


def stored_origins(journal: Mapping[str, Any]) -> list[Origin]:
    """`journal` is a session's together with that of its `origins_owner`.

    The first holds what the MCP door has read, and all that earlier releases kept, so a text may be in both.
    """
    kept = (value for name, value in journal.items() if name.startswith(ORIGIN))
    first: dict[tuple[str, str, str, str], Origin] = {}
    for _, stored in sorted(kept, key=lambda each: each[0]):
        origin = convert(stored, Origin)
        first.setdefault((origin.kind, origin.tool, origin.text, origin.asked), origin)
    return list(first.values())
