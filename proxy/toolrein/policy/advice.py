"""What is said of a call that was not released: advice for the model, and a note for the end user."""

import difflib
import re

from toolrein.core.text import clip
from toolrein.policy.decision import Decision
from toolrein.policy.policy import Policy
from toolrein.policy.session import Session
from toolrein.policy.violations import Violation

_WRONG_TOOL = ("not_offered", "banned", "task", "risk")
_CORRECTABLE = ("malformed", "schema", "guard", "secret")
_MOST_REASONS = 5
_MOST_NAMES = 3
_LEAST_LIKENESS = 0.5
_NOT_IN_A_NAME = re.compile(r"[^\w.:/-]")
_INSIDE_MARKUP = re.compile(r"(?<=\])(?=\()|(?<=<)(?=[A-Za-z/!])")  # a space here undoes a link or a tag


def advice_for(session: Session, decision: Decision) -> str:
    enforced = [violation for violation in decision.violations if not violation.shadow]
    violations = [violation for violation in enforced if not violation.asks] or enforced
    usable = _usable(session, decision.call.name)
    reasons = list(dict.fromkeys(sentence(_told(each, decision, usable)) for each in violations))
    first = violations[0].reason
    if first in _WRONG_TOOL:
        next_step = _other_tools(usable, decision.call.name)
    elif first in _CORRECTABLE and decision.call.name in session.unavailable:
        next_step = f"This tool cannot be used now in any case. {_other_tools(usable, decision.call.name)}"
    elif first in _CORRECTABLE:
        next_step = "Call it again with that corrected, or tell the user what you cannot do."
    else:
        next_step = "Do not repeat this call. Find another way, or tell the user."
    return f"This call was not run: {' '.join(reasons[:_MOST_REASONS])} {next_step}"


def suggests_tools(decision: Decision) -> bool:
    """Whether its advice may name other tools."""
    return any(each.reason in _WRONG_TOOL or each.fallbacks for each in decision.violations)


def _usable(session: Session, refused: str) -> list[str]:
    """The tools that advice may recommend in place of the refused one."""
    allowed = session.conversation.callable
    return [
        name
        for name in session.selection.usable
        if name != refused and name not in session.unavailable and (allowed is None or name in allowed)
    ]


def _told(violation: Violation, decision: Decision, usable: list[str]) -> str:
    if fallback := next((name for name in violation.fallbacks if name in usable), None):
        return f"{violation.message}. Use `{fallback}` instead"
    # Advice quotes a part of a value, and a part would not be masked again.
    return violation.message if decision.unmasked else violation.advice or violation.message


def _other_tools(usable: list[str], name: str) -> str:
    if not usable:
        return "No tool is available. Answer the user in words."
    wanted = clip(name, 128).casefold()
    likeness = {each: difflib.SequenceMatcher(None, wanted, each.casefold()).ratio() for each in usable}
    # An unlike tool is no suggestion: it would steer a fooled model toward some other write.
    nearest = sorted(
        (each for each in usable if likeness[each] >= _LEAST_LIKENESS), key=lambda each: -likeness[each]
    )
    if not nearest:
        return "No tool that you may use is like it. Tell the user if none of yours fits."
    names = ", ".join(f"`{each}`" for each in nearest[:_MOST_NAMES])
    return f"The nearest tools that you may use: {names}. If none fits, tell the user."


def note_for(policy: Policy, decision: Decision, admin_url: str) -> str:
    # The model wrote the name, so it may be markup, a secret or a novel.
    name = clip(_NOT_IN_A_NAME.sub("_", policy.redactor.text(decision.call.name)), 80) or "(unnamed)"
    if decision.state == "pending" and decision.approval:
        approval = decision.approval.id
        if console := (policy.rules.approvals.console_url or admin_url).rstrip("/"):
            how = f"Decide at {console}/approvals/{approval}"
        else:  # not the command that approves, since the model may have a shell
            how = "Only the user may decide it. They will find it with `toolrein approvals list`."
        return f"[toolrein] `{name}` has not run yet: it is waiting for approval {approval}. {how}"
    assert decision.violation is not None
    message = decision.violation.message
    if decision.violation.reason == "check":  # a service wrote it, and chat clients render Markdown
        message = _INSIDE_MARKUP.sub(" ", message)
    return f"[toolrein] `{name}` was not run: {sentence(message)}"


def advice_to_repeat(policy: Policy, decision: Decision, admin_url: str) -> str:
    """For a pending call at a door that would run it itself, and so does that only when it is made again."""
    return (
        f"{note_for(policy, decision, admin_url)}\nTell the user. Once it has been approved, make the same call "
        "again, with the same arguments: it runs only then."
    )


def sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "。", "！", "？")) else text + "."
