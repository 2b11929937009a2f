"""What a notification says, whichever service carries it."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.approvals import Approval
from toolrein.core.charges import BudgetAlert
from toolrein.core.text import clip

# Slack takes 3,000 characters a block, and DingTalk and Feishu 20,000 bytes a message.
# At these lengths a card fits even if every character takes four bytes.
_NAME = 60
_LINE = 200
_REQUEST = 500
_PARAGRAPH = 1400
_WHOLE_ARGUMENTS = 2900  # UTF-16 units, on a card with buttons
_MOST_REASONS = 4
_MOST_ARGUMENT_BYTES = 16_000  # in a generic webhook


class Notice(NamedTuple):
    event: str
    title: str  # our own words, never a user's or a model's
    link: str
    link_label: str
    paragraphs: tuple[str, ...]  # defanged
    facts: dict[str, Any]  # for programs, so not defanged
    buttons: tuple[tuple[str, str], ...] = ()  # each one's label and value

    def without_details(self) -> "Notice":
        return self._replace(paragraphs=(), facts={})

    def as_text(self) -> str:
        return "\n\n".join([self.title, *self.paragraphs, f"{self.link_label}: {self.link}"])


def held_notice(approval: Approval, console: str) -> Notice:
    record = approval.record
    user_label = "Verified user" if record.user_verified else "User"
    names = {"Risk": record.risk, "Agent": record.agent, user_label: record.user}
    summary = [f"Tool: {defang(record.tool, _LINE)}"]
    summary += [f"{label}: {defang(name, _NAME)}" for label, name in names.items() if name]
    reasons = (approval.explained.get(why, why) for why in approval.why[:_MOST_REASONS])
    summary += [f"Held because: {defang(why, _LINE)}" for why in reasons]
    if approval.needed > 1:
        summary.append(f"Approvers needed: {approval.needed}")
    summary.append(f"Expires: {datetime.fromtimestamp(approval.expires, UTC):%Y-%m-%d %H:%M} UTC")
    paragraphs = ["\n".join(summary), _arguments(approval.shown)]
    if approval.request:
        paragraphs.append(f"The user asked: {defang(approval.request, _REQUEST)}")
    fits = len(jsonio.dumps(approval.shown)) <= _MOST_ARGUMENT_BYTES
    facts = {
        "id": approval.id,
        "tool": record.tool,
        "risk": record.risk,
        "agent": record.agent,
        "user": record.user,
        "user_verified": record.user_verified,
        "task": record.task,
        "session": record.session,
        "rule": record.rule,
        "why": approval.why,
        "request": approval.request,
        "arguments": approval.shown if fits else None,
        "needed": approval.needed,
        "expires": iso_seconds(approval.expires),
    }
    title, link = "toolrein: a call is waiting for approval", f"{console}/approvals/{approval.id}"
    return Notice("approval.held", title, link, "Review the call", tuple(paragraphs), facts)


def card_notice(approval: Approval, console: str, details: bool, button: Callable[[str], str]) -> Notice:
    """An app's card, as the call stands now. It has Approve only if it shows the whole call."""
    held = held_notice(approval, console)
    whole = _whole_arguments(approval) if details else None
    summary, cut, *request = held.paragraphs
    paragraphs = [summary, whole or cut, *request] if details else []
    if details and (people := _deciders(approval)):
        paragraphs.append(people)
    card = held.without_details()
    if approval.status != "pending":
        event, ending = _ending(approval)
        return Notice(event, f"toolrein: {ending}", card.link, "See the call", tuple(paragraphs), {})
    if not whole:
        paragraphs.append("This card does not show the whole call. To approve it, review it in the console.")
    labels = ("Approve", "Reject") if whole else ("Reject",)
    buttons = tuple((label, button(label.lower())) for label in labels)
    return card._replace(paragraphs=tuple(paragraphs), buttons=buttons)


def _ending(approval: Approval) -> tuple[str, str]:
    if approval.status == "rejected":
        return "approval.closed", "the call was rejected"
    if approval.status == "expired":
        was_approved = len(approval.votes) >= max(approval.needed, 1)
        return (
            "approval.closed",
            "approved, but not used in time" if was_approved else "nobody decided in time",
        )
    if approval.outcome == "refused":
        return "approval.closed", "approved, then refused by the rules"
    return "approval.approved", "approved and released" if approval.outcome else "approved, not yet collected"


def _deciders(approval: Approval) -> str:
    lines = ["An approver edited the arguments."] if approval.revision else []
    if approval.votes:
        count = f" ({len(approval.votes)} of {approval.needed})" if approval.needed > 1 else ""
        lines.append(f"Approved by {defang(' and '.join(vote.by for vote in approval.votes), _LINE)}{count}")
    if approval.rejection:
        why = f": {defang(approval.rejection_reason, _REQUEST)}" if approval.rejection_reason else ""
        lines.append(f"Rejected by {defang(approval.rejection.by, _NAME)}{why}")
    return "\n".join(lines)


def _whole_arguments(approval: Approval) -> str | None:
    """Every argument in full, or None if they, the tool's name or the reasons do not all fit on a card."""
    room = _WHOLE_ARGUMENTS
    if len(approval.why) > _MOST_REASONS or len(defang(approval.record.tool, _LINE + 1)) > _LINE:
        return None
    text = "Arguments:" if approval.shown else "Arguments: none"
    for name, value in approval.shown.items():
        text += f"\n• {defang(name, room)} = {defang(jsonio.dump_text(value), room)}"  # overflows if cut
        if len(text.encode("utf-16-le")) > 2 * room:
            return None
    return text


def budget_notice(alert: BudgetAlert, agent: str, console: str) -> Notice:
    lines = [defang(alert.message, _REQUEST), f"Agent: {defang(agent, _NAME)}"]
    if alert.rule:
        lines.append(f"Rule: {defang(alert.rule, _LINE)}")
    return Notice(
        "budget.spent" if alert.spent else "budget.warning",
        "toolrein: a budget is spent" if alert.spent else "toolrein: a budget is running low",
        f"{console}/",
        "Open the console",
        ("\n".join(lines),),
        {"message": alert.message, "agent": agent, "rule": alert.rule},
    )


def pin_notice(server: str, tools: Sequence[str], console: str) -> Notice:
    lines = (
        f"Server: {defang(server, _NAME)}",
        f"Tools: {defang(', '.join(tools), _REQUEST)}",
        "`toolrein mcp accept` shows the difference.",
    )
    title, facts = "toolrein: pinned MCP tools have changed", {"server": server, "tools": tools}
    return Notice("mcp.changed", title, f"{console}/", "Open the console", ("\n".join(lines),), facts)


def iso_seconds(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _arguments(shown: dict[str, Any]) -> str:
    """A line for each, so that one long value cannot push the others out of sight."""
    text = "Arguments:" if shown else "Arguments: none"
    for listed, (name, value) in enumerate(shown.items()):
        line = f"\n• {defang(name, _NAME)} = {defang(jsonio.dump_text(value), _LINE)}"
        if len(text) + len(line) > _PARAGRAPH:
            return f"{text}\n… and {len(shown) - listed} more"
        text += line
    return text


# Python calls these printable, yet they draw nothing: fillers, joiners and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_FULL_WIDTH = 0xFEE0  # from an ASCII sign to its full-width form
_SIGN = re.compile(r"[<>@]|&(?=#?\w+;)|\[(?=\w+\])")  # tags, mentions, entities, DingTalk's [emoticons]
_LINK_PART = re.compile(
    r"""
      :(?=//) | (?<=mailto): | (?<=\btel): | (?<=\bsms):
    | (?<=[^\s.])\.(?=[^\W\d_]{2})           # before what may be a top-level domain
    | (?<=[a-z0-9])[\u3002\uff0e\uff61](?=[a-z]{2})  # browsers take these for dots
    | (?<=\d)\.(?=\d+\.\d+\.\d)              # in an IPv4 address
    """,
    re.VERBOSE | re.IGNORECASE,
)


def defang(text: str, length: int) -> str:
    """Untrusted text as one line of at most `length` characters, with no live link, mention or markup.

    Chat clients find those even in plain text, and escape differently, so the characters are visibly replaced.
    """
    text = "".join(map(_visible, clip(text, length)))
    text = _SIGN.sub(full_width, text)
    return clip(_LINK_PART.sub(r"[\g<0>]", text), length)


def full_width(sign: re.Match[str]) -> str:
    return chr(ord(sign[0]) + _FULL_WIDTH)


def _visible(char: str) -> str:
    return char if char.isprintable() and not _BLANK.match(char) else ascii(char)[1:-1]
