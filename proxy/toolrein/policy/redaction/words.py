"""Tells ordinary words from secrets. `postgres` can be a password, yet elsewhere it is only a word."""

import re

_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WORDS = re.compile(r"[A-Za-z_ ./:-]+")
_UNSPEAKABLE = re.compile(r"(?i)[^aeiouy]{6}|q[^ul]|[jvxz][^aeiouyptc]")
_LONGEST_WORD = 14
# What defaults, samples and the names in code are made of.
_STOCK = (
    "pass|passwd|password|passw0rd|secret|token|key|auth|oauth|credentials?|admin|root|user|guest|test|testing"
    "|example|sample|dummy|fake|mock|demo|dev|default|changeme|change|your|my|postgres|mysql|redis|qwerty|abc"
)
_STOCK_WORD = re.compile(rf"(?i){_STOCK}")
_STOCK_VALUE = re.compile(
    rf"(?i)(?:{_STOCK})[_-]?(?:\d|123\d{{0,3}})!?|sha\d+|base64|\d{{1,3}}|(\d)\1+|[\W_]{{1,4}}"
)
# The values of options such as fetch's `credentials`, a client's `auth` and a workflow's `id-token`.
_SETTINGS = frozenset(
    {"include", "omit", "same-origin", "basic", "bearer", "digest", "oauth", "oauth2", "none", "required"}
    | {"optional", "enabled", "disabled", "inherit", "read", "write", "string"}
)
_VERSION = re.compile(
    r'(?:[~^]|>=)?\d{1,2}\.\d{1,2}\.\d{1,2}\Z|\{\s*\\*"version\\*": ?\\*"\d+\.\d+\.\d+\\*",\s*'
    r'\\*"(?:resolved|integrity|license|dev)\b'
)


def is_setting(value: str) -> bool:
    """Whether a value under a sensitive name is an option, or the version of a package such as `cookie`."""
    return value.lower() in _SETTINGS or _VERSION.match(value) is not None


def is_ordinary(value: str) -> bool:
    """Whether other text may hold the value by chance: a word or two, a sample, or a well-known default."""
    if _STOCK_VALUE.fullmatch(value) or value in "01234567890":
        return True
    if not _WORDS.fullmatch(value):
        return False
    parts = _PART.findall(value)
    if any(len(part) > _LONGEST_WORD or _UNSPEAKABLE.search(part) for part in parts):
        return False
    return len(parts) <= 2 or any(len(part) > 2 and _STOCK_WORD.fullmatch(part) for part in parts)
