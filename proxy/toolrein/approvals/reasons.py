"""A failed guard in an approver's words, such as "150 is over 100".

A violation's own message quotes neither the value nor the limit, since end users and the audit log get it.
"""

from typing import Any

from toolrein.approvals.views import shown_text
from toolrein.policy.decision import Decision
from toolrein.policy.guards import first_failure
from toolrein.policy.paths import values_at
from toolrein.policy.redaction import Redactor


def explain(decision: Decision, shown: dict[str, Any], redactor: Redactor) -> dict[str, str]:
    """Plainer words for the decision's violations, by message. Only values that are in `shown` are quoted."""
    arguments, explained = decision.arguments or {}, dict[str, str]()
    # A refusal and a question can share a message, as with two `max` guards, so only the deciding kind counts.
    outcome = "ask" if decision.state == "pending" else "deny"
    for applied in (each for each in decision.rules.entries if not each.shadow):
        for path, guards in applied.entry.args.items():
            values = values_at(arguments, path)
            for guard in guards if values == values_at(shown, path) else ():
                if guard.else_ != outcome or not any(check.compare for check, _ in guard.settings):
                    continue
                if (failure := first_failure(guard, values, arguments)) is None:
                    continue
                comparisons = (
                    check.compare(value, setting)
                    for check, setting in guard.settings
                    if check.key == failure.key and check.compare
                    for value in values
                )
                if words := next(filter(None, comparisons), None):
                    say, words = guard.say or applied.entry.say, f"`{path}`: {words}"
                    explained.setdefault(
                        say or f"`{path}` {failure.summary}", f"{say.rstrip('.')} ({words})" if say else words
                    )
    return {
        shown_text(redactor, message): shown_text(redactor, words) for message, words in explained.items()
    }
