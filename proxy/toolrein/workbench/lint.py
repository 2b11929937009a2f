"""`toolrein lint`: finds what makes a model choose the wrong tool, or fill in its arguments wrongly."""

import re
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from toolrein.core import jsonio
from toolrein.core.conversation import Tool
from toolrein.dialects.fields import object_of
from toolrein.relevance.words import spaced, terms
from toolrein.workbench.sources import Recording

MOST_PARAMETERS = 8
MOST_TOOLS = 20
MOST_TOKENS_EACH = 500
MOST_TOKENS_TOGETHER = 5000
_MIN_OVERLAP = 0.8  # the share of their terms that two descriptions have in common
_ENUM_FIELDS = frozenset({"status", "mode", "priority", "severity", "sort_order", "direction", "visibility"})
_BUILT_IN = frozenset(
    str.split(
        "bash shell local_shell apply_patch memory browser computer computer_use computer_use_preview wait"
        " tool_search str_replace_editor str_replace_based_edit_tool"
    )
)
_CONSTRAINTS = frozenset({"enum", "const", "pattern", "format", "oneOf", "anyOf", "$ref"})

_FEWEST_WORDS = 3
_CHARACTERS_PER_WORD = 1.7  # for Chinese and Japanese, which have no spaces
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")
_EMPTY_PHRASES = re.compile(
    "这是|这个|一个|一些|各种|工具|函数|功能|方法|用于|用来|可以|进行|处理|相关|操作|东西|事情|数据|信息|待补充|的"
)
_FILLER = frozenset(
    terms(
        "tool function helper utility method use used useful call handle process perform manage do stuff"
        " thing something various general misc data info information operation action task request"
        " todo tbd description given specified needed"
    )[0]
)
_SYNONYMS = {
    word: group.split()[0]
    for group in (
        "get fetch retrieve read load",
        "search find query lookup",
        "delete remove erase",
        "create add new make",
        "update edit modify change",
        "run execute exec",
    )
    for word in group.split()
}
_STEM_SYNONYMS = {stem: usual for word, usual in _SYNONYMS.items() for stem in terms(word)[0]}
_CHOICE = r"""[`'"“‘「]?[\w+-]{1,24}[`'"”’」]?"""
_CHOICES = rf"{_CHOICE}(?:\s*(?:,\s*or\b|[,，、|/]|\bor\b|或者?)\s*{_CHOICE})+"
_LIST_OF_CHOICES = re.compile(
    r"(?:\b(?:one of|either|must be|can be|(?:valid|allowed|possible|supported) (?:values|options)(?: are)?"
    rf"|options(?: are)?)\b|可选值?|取值|只能|必须)[为是有]?\s*[:：]?\s*[\[(（]?{_CHOICES}\s*(?:[.。;；\])（）(]|$)"
    rf"|(?:[:：(（]|^)\s*{_CHOICE}(?:\s*[,，、]\s*{_CHOICE})*\s*(?:,?\s*\bor\b|或者?|\|)\s*{_CHOICE}\s*[.。)）]?$",
    re.IGNORECASE,
)
_EXAMPLES = re.compile(r"\be\.g\.|\b(?:such as|for example|etc)\b|例如|比如", re.IGNORECASE)


class LintFinding(NamedTuple):
    check: str
    tool: str | None
    parameter: str | None
    message: str


def review(traffic: Recording) -> list[LintFinding]:
    tools = list(traffic.definitions.values())
    own = [tool for tool in tools if not _is_built_in(tool)]
    findings = [finding for tool in own for finding in _review_tool(tool)]
    findings += _duplicates(own, traffic)
    if (most := max(map(len, traffic.offers), default=0)) > MOST_TOOLS:
        message = (
            f"{most} tools are offered at once, over {MOST_TOOLS}; split them into `tasks`, or set `keep`"
        )
        findings.append(LintFinding("too_many_tools", None, None, message))
    if (cost := tokens(traffic)) > MOST_TOKENS_TOGETHER:
        message = f"the definitions add about {cost} tokens to a request, over {MOST_TOKENS_TOGETHER}"
        findings.append(LintFinding("token_cost", None, None, f"{message}; shorten them, or offer fewer"))
    return list(dict.fromkeys(findings))


def tokens(traffic: Recording) -> int:
    """Roughly how many tokens the largest set of tools that is offered together adds to a request."""
    costs = {tool.name: tool.tokens for tool in traffic.definitions.values()}
    return max((sum(costs[name] for name in offer) for offer in traffic.offers), default=0)


def _is_built_in(tool: Tool) -> bool:
    """Whether the provider defines this tool. A dialect may give it a schema, but one with no `type`."""
    is_bare = not tool.description and b'"type":"object"' not in tool.schema
    return tool.hosted or (is_bare and tool.name.partition(".")[0] in _BUILT_IN)


def _review_tool(tool: Tool) -> Iterator[LintFinding]:
    advice = "say what it does, when to use it and what it returns"
    if not tool.description.strip():
        yield LintFinding("missing_description", tool.name, None, f"it has no description; {advice}")
    elif _is_vague(tool.name, tool.description):
        yield LintFinding("vague_description", tool.name, None, f"its description says too little; {advice}")
    schema = jsonio.loads(tool.schema or b"{}")
    if (count := len(object_of(object_of(schema).get("properties")))) > MOST_PARAMETERS:
        message = (
            f"it has {count} parameters, over {MOST_PARAMETERS}; split it, or let your code fill some in"
        )
        yield LintFinding("too_many_parameters", tool.name, None, message)
    for path, field in _fields(schema, ""):
        description = field.get("description")
        description = description.strip() if isinstance(description, str) else ""
        if not description and not field.keys() & {"enum", "const", "properties", "$ref"}:
            message = "it has no description; say what goes in it, and in what form"
            yield LintFinding("missing_description", tool.name, path, message)
        if _is_free_text(field) and (_lists_choices(description) or path.lower() in _ENUM_FIELDS):
            message = "it takes any text, but seems to have a fixed set of values; list them in `enum`"
            yield LintFinding("should_be_enum", tool.name, path, message)
    if (cost := tool.tokens) > MOST_TOKENS_EACH:
        message = f"it adds about {cost} tokens to a request, over {MOST_TOKENS_EACH}; shorten it"
        yield LintFinding("token_cost", tool.name, None, message)


def _fields(schema: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    schema = object_of(schema)
    for name, field in object_of(schema.get("properties")).items():
        inner = f"{path}.{name}" if path else name
        yield inner, object_of(field)
        yield from _fields(field, inner)
    if "items" in schema:
        yield from _fields(schema["items"], f"{path}[]")
    for name, shared in (object_of(schema.get("$defs")) | object_of(schema.get("definitions"))).items():
        yield from _fields(shared, name)


def _is_free_text(field: dict[str, Any]) -> bool:
    if isinstance(options := field.get("anyOf"), list):  # as an optional field is often written
        return any(_is_free_text(object_of(option)) for option in options)
    return field.get("type") in ("string", ["string", "null"]) and not field.keys() & _CONSTRAINTS


def _duplicates(tools: list[Tool], traffic: Recording) -> Iterator[LintFinding]:
    profiles = [(tool.name, _name_key(tool.name), _key_terms(tool.description)) for tool in tools]
    reported = set()
    for (first, first_key, first_terms), (second, second_key, second_terms) in combinations(profiles, 2):
        shared, differing = first_terms & second_terms, first_terms ^ second_terms
        if first == second:
            if traffic.recorded:  # a definition changed between requests
                continue
            how = "it is defined twice"
        elif first_key == second_key:
            how = f"its name means the same as `{first}`"
        elif len(shared) > 1 and len(shared) >= _MIN_OVERLAP * (len(shared) + len(differing)):
            if differing & (_key_terms(first) ^ _key_terms(second)):  # they differ just where their names do
                continue
            how = f"its description is nearly that of `{first}`"
        else:
            continue
        if second not in reported and any({first, second} <= offer for offer in traffic.offers):
            reported.add(second)
            yield LintFinding("near_duplicate", second, None, f"{how}; merge them, or say when to use which")


def _is_vague(name: str, description: str) -> bool:
    """Too short, or nothing but the name again and words that fit any tool."""
    apart = _UNSPACED.sub(" ", description)
    characters = len(_UNSPACED.findall(_EMPTY_PHRASES.sub("", description)))
    length = len(re.findall(r"\w+", apart)) + characters / _CHARACTERS_PER_WORD
    return length < _FEWEST_WORDS or not (characters or _key_terms(apart) - _key_terms(spaced(name)))


def _key_terms(text: str) -> frozenset[str]:
    """The text's stemmed words, with filler dropped and each group of synonyms reduced to one verb."""
    return frozenset(_STEM_SYNONYMS.get(term, term) for term in terms(spaced(text))[0]) - _FILLER


def _name_key(name: str) -> frozenset[str]:
    """Equal for names that differ only in style, order, number or a synonym."""
    words = re.findall(r"[^\W_]+", spaced(name).casefold())
    if {"to", "from"} & set(words):  # json_to_csv is not csv_to_json
        return frozenset({" ".join(words)})
    return frozenset(_SYNONYMS.get(word, word).removesuffix("s") for word in words)


def _lists_choices(description: str) -> bool:
    text = description.strip()[:1000]
    return _LIST_OF_CHOICES.search(text) is not None and _EXAMPLES.search(text) is None
