"""Which task a request belongs to, and how much risk it may take."""

import re
from functools import lru_cache
from typing import NamedTuple

from toolrein.core.conversation import History, Message
from toolrein.core.errors import Refused, UnknownTask
from toolrein.core.identity import Caller, Identity
from toolrein.core.risk import Risk
from toolrein.rules.schema import Rules

_UNSPACED = "\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"  # Chinese and Japanese
WORD_CHARACTER = rf"[^\W{_UNSPACED}]"


class Ceiling(NamedTuple):
    """The highest risk allowed, and the rule that sets it."""

    risk: Risk
    rule: str | None


def permitted_tasks(rules: Rules, agent: str) -> list[str]:
    listed = rules.agents[agent].tasks if rules.agents else None
    return [name for name in rules.tasks if listed is None or name in listed]


def default_task(rules: Rules, agent: str) -> str | None:
    return next(iter(rules.agents[agent].tasks or ()), None) if rules.agents else None


def named_task(rules: Rules, agent: str, named: str) -> str:
    """The task that a path or a header names."""
    permitted = permitted_tasks(rules, agent)
    alike = (name for name in rules.tasks if name.casefold() == named.casefold())
    task = named if named in rules.tasks else next(alike, None)
    choices = f"This agent's tasks: {', '.join(permitted)}." if permitted else "This agent has no tasks."
    if task is None:
        raise UnknownTask(f"The request names a task that does not exist. {choices}", code="unknown_task")
    if task not in permitted:
        rule = rules.agents[agent].at("tasks") if rules.agents else None
        raise Refused(f"This agent may not use the task `{task}`. {choices}", code="task", rule=rule)
    return task


def matched_task(rules: Rules, agent: str, history: History) -> str | None:
    """The first permitted task with a `match` word in the first user message."""
    text = next(
        (item.text for item in history if isinstance(item, Message) and item.role == "user"), ""
    ).casefold()
    for name in permitted_tasks(rules, agent):
        if any(_has_word(text, word.casefold()) for word in rules.tasks[name].match):
            return name
    return None


def _has_word(text: str, word: str) -> bool:
    return word in text and _word_pattern(word).search(text) is not None


@lru_cache(maxsize=4096)
def _word_pattern(word: str) -> re.Pattern[str]:
    before = f"(?<!{WORD_CHARACTER})" if re.match(WORD_CHARACTER, word[:1]) else ""
    after = f"(?!{WORD_CHARACTER})" if re.match(WORD_CHARACTER, word[-1:]) else ""
    return re.compile(before + re.escape(word) + after)


def ceiling_for(rules: Rules, agent: str, task: str | None, *, matched: bool, asked: Risk | None) -> Ceiling:
    sections = [rules.tasks.get(task or ""), (rules.agents or {}).get(agent)]
    caps = [
        Ceiling(section.max_risk, section.at("max_risk"))
        for section in sections
        if section and section.max_risk
    ]
    caps = caps or [Ceiling(rules.defaults.max_risk, rules.defaults.at("max_risk"))]
    if matched:  # end users write the words, so they cannot raise what would hold without them
        caps.append(ceiling_for(rules, agent, default_task(rules, agent), matched=False, asked=None))
    if asked:
        caps.append(Ceiling(asked, None))
    return min(caps, key=lambda cap: cap.risk)


def caller_for(
    rules: Rules, identity: Identity, session: str, task: str | None, matched: bool = False
) -> Caller:
    ceiling = ceiling_for(rules, identity.agent, task, matched=matched, asked=identity.max_risk)
    return Caller(
        identity.agent,
        session,
        identity.user,
        task,
        ceiling.risk,
        ceiling.rule,
        identity.user_verified,
        identity.groups,
    )
