"""What the end user is told about a call that was not released."""

import re

from toolrein.core.text import clip
from toolrein.policy.policy import Policy
from toolrein.policy.violations import Violation

_NOT_IN_A_NAME = re.compile(r"[^\w.:/-]")


def shown_name(policy: Policy, name: str) -> str:
    """The model wrote the name, so it may be markup, a secret or a novel."""
    return clip(_NOT_IN_A_NAME.sub("_", policy.redactor.text(name)), 80) or "(unnamed)"


def sentence(words: str) -> str:
    return words if words.endswith((".", "!", "?", "。", "！", "？")) else words + "."


def refusal_note(policy: Policy, name: str, violation: Violation) -> str:
    return f"[toolrein] `{shown_name(policy, name)}` was not run: {sentence(violation.message)}"


def waiting_note(policy: Policy, name: str, approval_id: str) -> str:
    return (
        f"[toolrein] `{shown_name(policy, name)}` has not run yet: it is waiting for approval {approval_id}."
    )
