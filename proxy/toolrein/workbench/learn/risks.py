"""Guesses at what a tool does, from its name, its descriptions and its MCP annotations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolrein.core.conversation import Tool
from toolrein.core.risk import Risk
from toolrein.rules import tool_names
from toolrein.rules.tool_names import clauses_in, harms_in, split_name, word_set, words_in


class RiskGuess(NamedTuple):
    risk: Risk
    why: str  # quotes nothing from the client, so it is safe in a YAML comment


_HARMS = {"destructive": "destroys", "shell": "runs code", "money": "moves money", "mail": "sends mail"}
# A draft is read before it is enforced, so it also doubts verbs that `risk_by_name` leaves alone.
_VERBS = {
    (Risk.HIGH, "destroys"): tool_names.DESTROYS | word_set("drop truncate revoke reset shutdown reboot"),
    (Risk.HIGH, "runs code"): tool_names.SHELLS
    | word_set("execute execution run eval terminal ssh deploy install computer interpreter"),
    (Risk.HIGH, "moves money"): tool_names.PAYS | word_set("transfer charge"),
    (Risk.HIGH, "reaches other people"): word_set("send publish post reply forward share invite push grant"),
    (Risk.MEDIUM, "changes data"): tool_names.CHANGES,
    (Risk.LOW, "only reads"): tool_names.READS - {"query"},  # a query may be any statement
}
_VERB_RISKS = {verb: guess for guess, verbs in _VERBS.items() for verb in verbs}
# After a verb that reads, these are nouns: get_post, list_transfer_limits.
_ALSO_NOUNS = word_set(
    "run execution post reply transfer refund charge purchase share invite grant terminal computer shell deploy"
    " commit schedule book draft patch merge update set pay checkout"
)
# A name that begins with one of each needs no verb to read: git_status, directory_tree.
_VIEWED = word_set("git file directory repo job order")
_VIEWS = word_set("status diff log tree info history blame stat")
_OUTSIDE = word_set(
    "web webfetch websearch webpage website url http browse browser scrape crawl download curl"
)
_MESSAGES = word_set("mail email gmail inbox message comment issue ticket review post tweet feed news")
_SENTENCE_END = re.compile(r"\.\s|[\n。;；]")
_OPENING_WORDS = 5  # as in "Use this tool to delete"


def guess_risk(
    name: str, definitions: Sequence[Tool] = (), annotations: Mapping[str, Any] | None = None
) -> RiskGuess:
    """A tool's risk. Each sign of it may mislead, so the highest wins."""
    guesses = list(_from_name(name))
    for tool in definitions:
        guesses += _from_description(tool.description)
        if tool.declared_risk:
            guesses.append(RiskGuess(tool.declared_risk, "its definition has this risk_level"))
    hints = annotations or {}
    if hints.get("readOnlyHint") is True:
        guesses.append(RiskGuess(Risk.LOW, "its server marks it read-only"))
    elif hints.get("destructiveHint") is True:
        guesses.append(RiskGuess(Risk.HIGH, "its server marks it destructive"))
    elif hints.get("readOnlyHint") is False:
        guesses.append(RiskGuess(Risk.MEDIUM, "its server says that it is not read-only"))
    unknown = RiskGuess(Risk.MEDIUM, "nothing shows what it does")
    return max(guesses, key=lambda guess: guess.risk, default=unknown)


def reaches_outside(name: str, annotations: Mapping[str, Any]) -> bool:
    """Whether it seems to fetch from the open web."""
    words = split_name(name)[1]
    return (
        annotations.get("openWorldHint") is True or words == ["fetch"] or _has_any(words_in(name), _OUTSIDE)
    )


def reads_messages(name: str) -> bool:
    """Whether it seems to return what other people wrote, such as mail or comments."""
    return _has_any(words_in(name), _MESSAGES) and guess_risk(name).risk is Risk.LOW


def _has_any(words: list[str], wanted: frozenset[str]) -> bool:
    return any(word in wanted or word.removesuffix("s") in wanted for word in words)


def _from_name(name: str) -> Iterator[RiskGuess]:
    for harm in sorted(harms_in(name)):
        yield RiskGuess(Risk.HIGH, f"its name suggests that it {_HARMS[harm]}")
    for clause in clauses_in(split_name(name)[1]):
        verbs = [word for word in clause if word in _VERB_RISKS]
        reads = any(_VERB_RISKS[verb][0] is Risk.LOW for verb in verbs[:1])
        yield from (_guess(verb, "name") for verb in verbs if not (reads and verb in _ALSO_NOUNS))
        if not verbs and clause[0] in _VIEWED and (views := _VIEWS.intersection(clause[1:2])):
            yield RiskGuess(Risk.LOW, f'"{min(views)}" in its name suggests that it only reads')


def _from_description(description: str) -> Iterator[RiskGuess]:
    """Later words are mostly objects, so only the first verb counts, and those joined to it."""
    opening, *joined = clauses_in(words_in(_SENTENCE_END.split(description.strip())[0])) or [[]]
    others = [verb for clause in joined if (verb := _verb(clause[0]))]
    first = [*filter(None, map(_verb, opening[:_OPENING_WORDS])), *others][:1]
    for verb in (*first, *(verb for verb in others if verb not in _ALSO_NOUNS)):
        yield _guess(verb, "description")


def _verb(word: str) -> str | None:
    forms = (word, word.removesuffix("s"), word.removesuffix("es"))
    return next((form for form in forms if form in _VERB_RISKS), None)


def _guess(verb: str, place: str) -> RiskGuess:
    risk, does = _VERB_RISKS[verb]
    return RiskGuess(risk, f'"{verb}" in its {place} suggests that it {does}')
