"""Reads the fields of a JSON or YAML tool result, for `trusted_fields`.

Outsiders write parts of these results, so the reading is strict: a result that two parsers could read
differently has no fields at all.
"""

from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from toolrein.core.cache import Cache
from toolrein.core.text import digest
from toolrein.policy.arguments import parse_value
from toolrein.policy.paths import steps

LONGEST_JSON = 2**20
LONGEST_YAML = 2**16  # its parser is about a hundred times slower
_DEEPEST_YAML = 32
_VALUE_BYTES = 80  # what Python needs for a short value, besides its text

_cache: Cache[tuple[str, tuple[str, ...]], frozenset[str]] = Cache(32 * 2**20)


def token_of(value: str | float) -> str:
    """The form in which values are compared."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip().casefold()


def field_tokens(result: str, paths: tuple[str, ...]) -> frozenset[str]:
    """The texts and numbers at these paths, each as `token_of` gives it."""
    key = digest(result), paths
    if (known := _cache.get(key)) is not None:
        return known
    document = _parse(result)
    tokens = frozenset(token_of(value) for path in paths for value in _values(document, steps(path)))
    return _cache.put(key, tokens, sum(len(token) + _VALUE_BYTES for token in tokens))


def _values(value: Any, path: tuple[str, ...]) -> Iterator[str | float]:
    """Unlike those of arguments, keys match exactly: an outsider may be able to add `Sender` beside `sender`."""
    if isinstance(value, list) and path[:1] in ((), ("[]",)):
        for child in value:
            yield from _values(child, path[1:])
    elif isinstance(value, dict) and path and path[0] != "[]":
        yield from _values(value.get(path[0]), path[1:])
    elif not path and isinstance(value, str | int | float) and not isinstance(value, bool):
        yield value


def _parse(result: str) -> Any:
    """None if it is too long, or is neither JSON nor YAML."""
    text = result.removeprefix("\ufeff")
    try:
        # Broken JSON and Python's `repr` often parse as YAML, but their quotes then end in other places.
        if text.lstrip()[:1] in ("{", "["):
            return parse_value(text) if len(text) <= LONGEST_JSON else None
        return _parse_yaml(text) if len(text) <= LONGEST_YAML else None
    except (ValueError, OverflowError, AssertionError, YAMLError):  # ruamel asserts on an unknown %YAML
        return None


def _parse_yaml(text: str) -> Any:
    """Built from the parser's events, so that no alias is expanded and no tag is run.

    Scalars stay text, so the account 0123 is not the number 83.
    """
    documents: list[Any] = []
    open_nodes = [documents]
    for event in YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, events.AliasEvent):
            open_nodes[-1].append(None)
        elif isinstance(event, events.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null")
            open_nodes[-1].append(None if is_null else event.value)
        elif isinstance(event, events.CollectionStartEvent):
            if len(open_nodes) > _DEEPEST_YAML:
                raise ValueError("nested too deeply")
            open_nodes.append([])
        elif isinstance(event, events.CollectionEndEvent):
            items = open_nodes.pop()
            open_nodes[-1].append(_mapping(items) if isinstance(event, events.MappingEndEvent) else items)
    return documents[0] if len(documents) == 1 else None


def _mapping(items: list[Any]) -> dict[str, Any]:
    keys = items[::2]
    if not all(isinstance(key, str) for key in keys) or len(set(keys)) < len(keys):
        raise ValueError("a key is repeated, or is not text")
    return dict(zip(keys, items[1::2], strict=True))
