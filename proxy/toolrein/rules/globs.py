"""Name patterns: `*`, `?` and `[abc]`, in any letter case."""

from fnmatch import fnmatchcase


def is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def matches(pattern: str, name: str) -> bool:
    return fnmatchcase(name.casefold(), pattern.casefold())


def covers(outer: str, inner: str) -> bool:
    """Whether `outer` surely matches every name that `inner` does."""
    if not is_glob(inner):
        return matches(outer, inner)
    is_simple = "?" not in outer and "[" not in outer + inner
    return outer == "*" or outer.casefold() == inner.casefold() or (is_simple and matches(outer, inner))


def is_tag(selector: str) -> bool:
    return selector[:4].lower() == "tag:"


def tag_in(selector: str) -> str:
    return selector[4:].strip().casefold()
