"""What a name or a description says. Chinese and Japanese have no spaces, so their words are estimated."""

import re

from toolrein.relevance.words import spaced, terms

_FEWEST_WORDS = 3
_CHARACTERS_PER_WORD = 1.7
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
_CLOSED_LIST = re.compile(
    r"(?:\b(?:one of|either|must be|can be|(?:valid|allowed|possible|supported) (?:values|options)(?: are)?"
    rf"|options(?: are)?)\b|可选值?|取值|只能|必须)[为是有]?\s*[:：]?\s*[\[(（]?{_CHOICES}\s*(?:[.。;；\])（）(]|$)"
    rf"|(?:[:：(（]|^)\s*{_CHOICE}(?:\s*[,，、]\s*{_CHOICE})*\s*(?:,?\s*\bor\b|或者?|\|)\s*{_CHOICE}\s*[.。)）]?$",
    re.IGNORECASE,
)
_EXAMPLES = re.compile(r"\be\.g\.|\b(?:such as|for example|etc)\b|例如|比如", re.IGNORECASE)


def is_vague(name: str, description: str) -> bool:
    """Too short, or nothing but the name again and words that fit any tool."""
    apart = _UNSPACED.sub(" ", description)
    characters = len(_UNSPACED.findall(_EMPTY_PHRASES.sub("", description)))
    length = len(re.findall(r"\w+", apart)) + characters / _CHARACTERS_PER_WORD
    return length < _FEWEST_WORDS or not (characters or meaning(apart) - meaning(spaced(name)))


def meaning(text: str) -> frozenset[str]:
    """Its terms, with one verb for each group of synonyms."""
    return frozenset(_STEM_SYNONYMS.get(term, term) for term in terms(spaced(text))[0]) - _FILLER


def name_key(name: str) -> frozenset[str]:
    """Equal for names that differ only in style, order, number or a synonym."""
    words = re.findall(r"[^\W_]+", spaced(name).casefold())
    if {"to", "from"} & set(words):  # json_to_csv is not csv_to_json
        return frozenset({" ".join(words)})
    return frozenset(_SYNONYMS.get(word, word).removesuffix("s") for word in words)


def lists_choices(description: str) -> bool:
    text = description.strip()[:1000]
    return _CLOSED_LIST.search(text) is not None and _EXAMPLES.search(text) is None
