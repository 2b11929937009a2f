"""JSON as models write it, with real tabs and line breaks inside strings."""

import re

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_BACKSLASH_OR_RAW = re.compile(r"\\.|[\t\n\r]", re.DOTALL)  # what follows a backslash stays as it is
_ESCAPES = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}


def with_escapes(text: str) -> str:
    """The text with those characters escaped. Valid JSON is left as it is."""

    def escaped(string: re.Match[str]) -> str:
        return _BACKSLASH_OR_RAW.sub(lambda found: _ESCAPES.get(found[0], found[0]), string[0])

    return _STRING.sub(escaped, text)
