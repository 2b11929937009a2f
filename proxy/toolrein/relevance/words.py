"""Tokenizes text for ranking: into clauses, stemmed words and character n-grams."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from Stemmer import Stemmer

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_CAMEL_CASE = re.compile(r"[A-Z](?:(?<=[a-z].)|(?<=[A-Z].)(?=[a-z]{2}))")
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W\d_{_UNSPACED}]{{1,40}}[0-9]{{0,2}})")
_IDENTIFIER = re.compile(r"\w+", re.ASCII)
_CLAUSE_END = re.compile(
    r"[.,:][\"')]?\s|[!?;\n。！？；，]|\b(?:and|also|then|plus|as well as|along with)\b|然后|并且|以及|另外|同时",
    re.IGNORECASE,
)
_NGRAM_LENGTH = 4
_CLAUSE_TERMS = 2
_MAX_CLAUSES = 8

# These are rare in tool descriptions, so BM25 would weigh them highly if they were not dropped.
_STOP_WORDS = """
    an the this that these those some any each every all both either neither such no not other another
    me my mine myself we us our ours you your yours he him his she her it its they them their
    what which who whom whose when where why how there here
    am is are was were be been being do does did have has had having
    can could will would shall should may might must ll ve re don
    about as at by for from in into of on onto to with within upon through over
    and or but if so than then because while also too very just please
"""
_IGNORED = frozenset(_STOP_WORDS.split())

# A user writes `report.pdf` where a description says "file", so such values add their kind as a term.
_VALUE_KINDS = {
    "url link website": re.compile(r"://|www\."),
    "email": re.compile(r"@(?<=\w@)[\w-]{1,63}\.\w"),
    "file": re.compile(r"\.(?<=\w\w\.)(?!com|org|net|edu|gov)[a-z][a-z0-9]{1,3}(?![\w(/-]|\.\w)"),
}


class Terms(NamedTuple):
    words: list[str]
    ngrams: list[str]


def shorten(text: str, length: int) -> str:
    """Cut out the middle. Both ends stay, since people put their question before or after what they paste."""
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-length // 2 :]}"


def spaced(name: str) -> str:
    return _CAMEL_CASE.sub(lambda capital: f" {capital[0]}", name).replace("_", " ")


def terms(text: str) -> Terms:
    """The text's stemmed words, and their n-grams, which let `repo` find `repository` and 雨 find 降雨."""
    words: list[str] = []
    ngrams: list[str] = []
    plain = unicodedata.normalize("NFKC", text)[: 2 * len(text)]  # one character can unfold into 18
    for run, word in _WORD.findall(spaced(plain).casefold()):
        if run:
            words += [run[at : at + 2] for at in range(max(1, len(run) - 1))]
            ngrams += run
        elif len(word) > 1 and word not in _IGNORED:
            stem, its_ngrams = _analyse(word)
            words.append(stem)
            ngrams += its_ngrams
    if "_" in plain:  # a name that is quoted whole should beat the names that share its words
        words += [name for name in _IDENTIFIER.findall(plain.casefold()) if "_" in name]
    return Terms(words, ngrams)


def query_terms(text: str) -> Terms:
    return terms(" ".join([text, *(kind for kind, shape in _VALUE_KINDS.items() if shape.search(text))]))


def split_clauses(text: str) -> tuple[Terms, list[tuple[str, Terms]]]:
    """The whole text's terms, and each clause with its own. A text of one clause gives no clauses."""
    parts = [(part, query_terms(part)) for part in _CLAUSE_END.split(text) if part.strip()]
    whole = _joined(parts)[1]
    parts = [part for part in parts if len(part[1].words) >= _CLAUSE_TERMS]
    if len(parts) < 2:
        return whole, []
    size = -(-len(parts) // _MAX_CLAUSES)
    return whole, [_joined(parts[at : at + size]) for at in range(0, len(parts), size)]


def _joined(parts: list[tuple[str, Terms]]) -> tuple[str, Terms]:
    joined = Terms([], [])
    for _, each in parts:
        joined.words.extend(each.words)
        joined.ngrams.extend(each.ngrams)
    return " ".join(text for text, _ in parts), joined


@lru_cache(maxsize=20_000)
def _analyse(word: str) -> tuple[str, tuple[str, ...]]:
    marked = f"<{word}>"
    ngrams = tuple(marked[at : at + _NGRAM_LENGTH] for at in range(len(marked) - _NGRAM_LENGTH + 1))
    return Stemmer("english", 0).stemWord(word), ngrams  # a stemmer cannot be shared between threads
