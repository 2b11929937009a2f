"""Whether a tool's result says that the call worked, and what the model gets of it."""

import re
from functools import lru_cache
from itertools import takewhile
from typing import Any

import re2

from toolrein.core import jsonio
from toolrein.core.conversation import Result, Shaping, Tool
from toolrein.core.identity import Caller
from toolrein.core.records import Outcome
from toolrein.policy.policy import Policy
from toolrein.policy.tools import ToolRules

_EMPTY = ("", "[]", "{}", "null", "None", '""')
_LONGEST_ERROR_OBJECT = 64 * 1024
_SHORTEST_CUT = 64  # a shorter text in a JSON value may be an id, a date or one of a few choices
_ERROR_TEXT = re.compile(
    r"""[\s"'\[<]*(?:
        (?i:(?:tool[ _](?:use_|call\ |execution\ )?)?(?:error|exception|failed|failure|fatal))
            (?!s?\s*[:：]\s*0\b)
            (?:\s*(?:[:：!>\](]|-\s|$) | \s+(?:\d{3}|(?i:code|while|to|in|from|on|with|occurred|(?!handling)\w+ing))\b)
      | \{'error':\s*(?!None|False|'')\S
      | [\w.]*[a-z](?:Error|Exception)\s*[:(]
      | Traceback\ \(most\ recent\ call\ last\)
      | (?i:an\ error\ occurred)
      | (?:错误|异常|失败|(?:调用|执行|操作|请求)失败)\s*(?:[:：，,。!！]|$)
    )""",
    re.VERBOSE,
)
# How coding agents report a failed command. Each pattern reads the agent's own lines and not the command's
# output, which may quote anything. Claude Code flags the result, and opencode sends no exit code.
_CODEX_FAILURE = re.compile(
    r"""(?:Chunk\ ID:\ .*\n)?Wall\ time:\ .*\nProcess\ exited\ with\ code\ -?[1-9]
      | (?:Process\ exited\ with\ code|Exit\ code:?)\ -?[1-9]\d*(?:\n|$)
      | Script\ failed\n
      | apply_patch\ verification\ failed:
    """,
    re.VERBOSE,
)
_CODEX_SCRIPT_FAILURE = re.compile(r'"wall_time_seconds": ?[\d.e-]+,\s*"exit_code": ?-?[1-9]')
_GEMINI_FAILURE = re.compile(
    r"""\n(?:Exit\ Code:\ -?[1-9]\d*|Signal:\ \w+)
        (?:\nBackground\ PIDs:\ .*)?\nProcess\ Group\ PGID:\ \d+(?:\n</untrusted_context>)?$
    """,
    re.VERBOSE,
)


def outcome_of(policy: Policy, caller: Caller, tool: str, result: Result) -> Outcome:
    text = result.text.strip()
    entries = policy.tool_rules(caller, Tool(tool)).entries
    patterns = [pattern for applied in entries if not applied.shadow for pattern in applied.entry.failed_when]
    if patterns := patterns or list(policy.rules.defaults.failed_when):
        searchable = text.encode("utf-8", "replace")
        failed = any(_compiled(pattern).search(searchable) for pattern in patterns)
    else:
        failed = bool(_ERROR_TEXT.match(text[:200])) or _is_failed_command(text) or _is_error_object(text)
    if failed or result.flagged_error:
        return "error"
    return "empty" if _is_empty(result) else "ok"


def shaping_for(policy: Policy, rules: ToolRules) -> Shaping:
    entries = [applied.entry for applied in rules.entries if not applied.shadow]
    marks = [entry.mark_empty for entry in entries if entry.mark_empty is not None]
    return Shaping(
        max_length=min((entry.max_result for entry in entries if entry.max_result), default=None),
        mark_empty=any(marks) if marks else policy.rules.defaults.mark_empty,
    )


def shaped(policy: Policy, result: Result, shaping: Shaping) -> str | None:
    """What the model gets in place of the result's text, if anything."""
    length, most = len(result.text), shaping.max_length
    if most and length > most:
        most = policy.scanner.cut_before(result.text, most)
        return f"{result.text[:most]}\n[The result was cut off: this is the first {most} of {length} characters.]"
    if shaping.mark_empty and not result.flagged_error and _is_empty(result):
        return "[The tool ran and returned an empty result.]"
    return None


def cut_value(policy: Policy, value: Any, most: int) -> Any:
    """A JSON value with about `most` characters left. Long texts and lists end early, and objects keep their keys."""
    room = most

    def cut(value: Any) -> Any:
        nonlocal room
        if isinstance(value, dict):
            room -= sum(map(len, value))
            return {key: cut(child) for key, child in value.items()}
        if isinstance(value, list):
            return [cut(child) for child in takewhile(lambda _: room > 0, value)]
        allowed, room = max(room, _SHORTEST_CUT), room - len(str(value)) - 1
        if isinstance(value, str):
            return shaped(policy, Result(None, "", value), Shaping(allowed)) or value
        return value

    return cut(value)


def _is_empty(result: Result) -> bool:
    return not result.media and result.text.strip() in _EMPTY


@lru_cache(maxsize=1024)
def _compiled(pattern: str) -> Any:
    return re2.compile(pattern.encode())


def _is_failed_command(text: str) -> bool:
    if text.startswith("Script completed\n"):  # Codex's code mode: it may have printed its commands' results
        return bool(_CODEX_SCRIPT_FAILURE.search(text))
    return bool(_CODEX_FAILURE.match(text) or _GEMINI_FAILURE.search(text[-300:]))


def _is_error_object(text: str) -> bool:
    if not text.startswith("{") or len(text) > _LONGEST_ERROR_OBJECT:
        return False
    if not any(key in text for key in ('rror"', '"ok"', '"success"', '"status"')):  # which spares the parsing
        return False
    try:
        value = jsonio.loads(text)
    except jsonio.BadJson:
        return False
    return (
        any(value.get(key) for key in ("error", "is_error", "isError"))
        or any(value.get(key) is False for key in ("ok", "success"))
        or str(value.get("status")).lower() in ("error", "failed", "failure")
    )
