r"""Patterns as Python and Rust read them.

JSON Schema reads a pattern as JavaScript does, where `\w` and `\d` are ASCII. Pydantic emits the same text and
means all of Unicode by it. A schema does not say which of them wrote it, so arguments may fit either reading.
"""

import re
from collections.abc import Iterator

_TOKEN = re.compile(r"\\.|\[\^?|.", re.DOTALL)
_UNICODE = {
    r"\w": r"\p{XID_Continue}",  # letters, marks, digits and connectors
    r"\W": r"\P{XID_Continue}",
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\s": r"\p{White_Space}",
    r"\S": r"\P{White_Space}",
}
# A Unicode class that is repeated many times outgrows the matcher's size limit. These are far smaller.
_COARSE = {r"\w": r"0-9A-Z_a-z\u00aa-\uffff"}


def unicode_spellings(pattern: str) -> list[str]:
    """The pattern with Unicode classes, the closest spelling first. Empty if both readings are the same."""
    spellings = ("".join(_respelled(pattern, classes)) for classes in (_UNICODE, _COARSE))
    return [spelling for spelling in dict.fromkeys(spellings) if spelling != pattern]


def _respelled(pattern: str, classes: dict[str, str]) -> Iterator[str]:
    in_class = False
    for token in _TOKEN.findall(pattern):
        if token in classes:
            yield classes[token] if in_class else f"[{classes[token]}]"
        elif token == "." and not in_class:
            yield r"[^\n]"
        else:
            in_class = token.startswith("[") or (in_class and token != "]")
            yield token
