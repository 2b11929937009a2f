"""What the model is told about a call that was not released."""

import difflib

from toolrein.core.text import clip
from toolrein.policy.notes import sentence
from toolrein.policy.scene import Judgement, Scene

_WRONG_TOOL = ("not_offered", "banned", "task", "risk")
_MENDABLE = ("malformed", "schema", "guard", "secret")
_MOST_REASONS = 5
_MOST_NAMES = 3
_LEAST_LIKENESS = 0.5


def advice_for(scene: Scene, judgement: Judgement) -> str:
    enforced = [violation for violation in judgement.violations if not violation.shadow]
    violations = [violation for violation in enforced if not violation.asks] or enforced
    # Advice quotes a part of a value, and a part would not be masked again.
    told = (each.message if judgement.unmasked else each.advice or each.message for each in violations)
    reasons = list(dict.fromkeys(map(sentence, told)))
    first = violations[0].reason
    if first in _WRONG_TOOL:
        way_on = _other_tools(scene, judgement.call.name)
    elif first in _MENDABLE:
        way_on = "Call it again with that corrected, or tell the user what you cannot do."
    else:
        way_on = "Do not repeat this call. Find another way, or tell the user."
    return f"This call was not run: {' '.join(reasons[:_MOST_REASONS])} {way_on}"


def _other_tools(scene: Scene, name: str) -> str:
    usable = [each for each in scene.selection.usable if scene.callable is None or each in scene.callable]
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
