"""Where the values in a call came from, and whether the session has read an untrusted tool result."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import History, Message, Origin, Result, Tool
from toolrein.core.identity import Caller
from toolrein.core.text import clip
from toolrein.policy.paths import ABSENT, WRONG_SHAPE, values_at
from toolrein.policy.policy import Policy
from toolrein.policy.tasks import WORD_CHARACTER
from toolrein.policy.tools import AppliedEntry
from toolrein.policy.violations import Violation

# A token goes on across these: bob@example.com is not in bob@example.com.evil.org, nor 100 in 1,100.50.
_GOES_ON_BEFORE = re.compile(rf"(?:{WORD_CHARACTER}[.@+/'-]?|\d,)\Z")
_GOES_ON_AFTER = re.compile(rf"[.@+/-]?{WORD_CHARACTER}|,\d{{3}}(?!\d)")
_IS_WORD = re.compile(WORD_CHARACTER)
_JOINERS = ".@+/-"
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_SHORTEST_DISTINCTIVE = 8  # a value this long is not inside a longer word by chance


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


def origins_in(
    policy: Policy, caller: Caller, history: History, tool_of: Callable[[Result], str]
) -> Iterator[Origin]:
    for item in history:
        if isinstance(item, Message):
            # Clients put tool output beside the results themselves.
            yield Origin("other" if item.beside_results else "said", item.text)
        elif isinstance(item, Result):
            tool = tool_of(item)
            applied = output_of(policy, caller, tool)
            is_trusted = applied is not None and applied.entry.output == "trusted"
            asked = item.call.arguments if item.call and is_trusted else ""
            yield Origin("trusted" if is_trusted else "other", item.text, tool, item.call_id, asked)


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


def source_violations(
    entries: Sequence[AppliedEntry], arguments: dict[str, Any], origins: Sequence[Origin]
) -> Iterator[Violation]:
    for applied in entries:
        for path, guards in applied.entry.args.items():
            for guard in (guard for guard in guards if guard.source):
                problems = (_why_untrusted(value, origins) for value in _leaves(values_at(arguments, path)))
                if problem := next(filter(None, problems), None):
                    say = guard.say or applied.entry.say
                    message = f"{say} (`{path}` {problem})" if say else f"`{path}` {problem}"
                    yield Violation(
                        "untrusted",
                        message,
                        guard.at("source"),
                        guard.else_ == "ask",
                        applied.shadow,
                        subject=path,
                    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict):
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value not in (ABSENT, None, ""):
        yield value


def _why_untrusted(value: Any, origins: Sequence[Origin]) -> str | None:
    if value is WRONG_SHAPE or isinstance(value, bool):
        return "is not a text or a number"
    token = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip().casefold()
    first_doubtful: Origin | None = None
    for origin in origins:
        text = origin.text.casefold()
        if token not in text:
            continue
        if origin.kind == "trusted":
            # A result that only echoes what the model asked for vouches for nothing.
            if not _was_asked(token, origin.asked) and _is_whole(token, text):
                return None
        elif _is_whole(token, text) or origin.kind == "other":
            # Clients summarise results into user messages, so what a result said first stays doubtful.
            if origin.kind == "said" and first_doubtful is None:
                return None
            if origin.kind == "other" and (len(token) > _SHORTEST_DISTINCTIVE or _is_whole(token, text)):
                first_doubtful = first_doubtful or origin
    if first_doubtful and first_doubtful.tool:
        tool, call_id = clip(first_doubtful.tool, 80), clip(first_doubtful.call_id, 80)
        return f"came from the result of `{tool}` ({call_id}), not from the user"
    return "did not come from the user or from a trusted tool"


def _was_asked(token: str, arguments: str) -> bool:
    unescaped = _ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), arguments)
    return token in arguments.casefold() or token in unescaped.casefold()


def _can_join(character: str) -> bool:
    return character in _JOINERS or bool(_IS_WORD.match(character))


def _is_whole(token: str, text: str) -> bool:
    start = text.find(token) if token else -1
    while start >= 0:
        before = re.sub(r"\\[nrt]\Z", " ", text[max(start - 2, 0) : start])  # a line break within JSON
        joins_before = _can_join(token[0]) and _GOES_ON_BEFORE.search(before)
        joins_after = _can_join(token[-1]) and _GOES_ON_AFTER.match(text, start + len(token))
        if not (joins_before or joins_after):
            return True
        start = text.find(token, start + 1)
    return False
