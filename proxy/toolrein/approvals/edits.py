"""An approver edits what they were shown. This puts the hidden values that they left alone back in."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from toolrein.approvals.people import DecisionError

_MARKER = re.compile(r"(\[REDACTED:[^\[\]]+\])")
_WORD = re.compile(r"\w+")


def restore(real: Any, shown: Any, edited: Any, path: str = "arguments") -> Any:
    """`shown` is `real` with parts hidden, and `edited` is what a person made of `shown`."""
    if same(edited, shown):
        return real
    if not _has_marker(edited):
        return edited
    kinds = {type(real), type(shown), type(edited)}
    if kinds == {dict}:
        return _object(real, shown, edited, path)
    if kinds == {list}:
        return _list(real, shown, edited, path)
    if kinds == {str}:
        return _nested_json(real, shown, edited, path) or _text(real, shown, edited, path)
    raise _unclear(path)


def check_still_hidden(edited: Any, shown_now: Any) -> None:
    """A password is often known only by the word before it, and an edit may take that word away."""
    if not _has_marker(edited):
        return
    typed = "\n".join(_texts(edited))
    words = {word for text in _texts(shown_now) for word in _WORD.findall(_MARKER.sub(" ", text))}
    if any(word not in typed for word in words - set(_WORD.findall(typed))):
        raise DecisionError("This edit would uncover a hidden value. Leave the text around it as it was.")


def changed(real: dict[str, Any], shown: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """The shown fields whose real values `other` lacks, so that a change to a hidden value is noticed too."""
    return {
        name: shown[name]
        for name, key in zip(shown, real, strict=False)
        if key not in other or not same(real[key], other[key])
    }


def same(one: Any, other: Any) -> bool:
    """Equal as JSON, where true is not 1. A browser sends 1.0 back as 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _unclear(path: str) -> DecisionError:
    return DecisionError(
        f"It is unclear which hidden value [REDACTED:…] stands for in {path}."
        " Leave that part as it was shown, or write the value out."
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts(item)
    else:
        yield str(value)


def _has_marker(value: Any) -> bool:
    return any("[REDACTED:" in text for text in _texts(value))


def _object(real: dict[str, Any], shown: dict[str, Any], edited: dict[str, Any], path: str) -> dict[str, Any]:
    real_keys = dict(zip(shown, real, strict=True))  # a key can be hidden too
    restored = {}
    for key, value in edited.items():
        if key in real_keys:
            restored[real_keys[key]] = restore(real[real_keys[key]], shown[key], value, f"{path}.{key}")
        elif _has_marker([key, value]):
            raise _unclear(f"{path}.{key}")
        else:
            restored[key] = value
    return restored


def _list(real: list[Any], shown: list[Any], edited: list[Any], path: str) -> list[Any]:
    wanted = [n for n, item in enumerate(edited) if _has_marker(item)]
    if len(edited) == len(shown) and sum(not same(*pair) for pair in zip(edited, shown, strict=True)) == 1:
        origins = {n: n for n in wanted}
    else:
        origins = _origins(shown, edited, wanted, path)
    return [
        restore(real[origins[n]], shown[origins[n]], item, f"{path}[{n}]") if n in origins else item
        for n, item in enumerate(edited)
    ]


def _origins(shown: list[Any], edited: list[Any], wanted: list[int], path: str) -> dict[int, int]:
    """Map edited items to their old indexes by content. Identical items must all stay; only one may change."""
    before, after = defaultdict(list), defaultdict(list)
    for n, item in enumerate(shown):
        if _has_marker(item):
            before[json.dumps(item, sort_keys=True)].append(n)
    for n in wanted:
        after[json.dumps(edited[n], sort_keys=True)].append(n)
    pairs = [(after[content], before[content]) for content in after if content in before]
    if changed := [n for content in after if content not in before for n in after[content]]:
        if len(changed) > 1:
            raise _unclear(path)
        pairs.append((changed, [n for content in before if content not in after for n in before[content]]))
    if any(len(new) != len(old) for new, old in pairs):
        raise _unclear(path)
    return {n: origin for new, old in pairs for n, origin in zip(new, old, strict=True)}


def _nested_json(real: str, shown: str, edited: str, path: str) -> str | None:
    """Restore JSON that is inside a string. Redaction reformats it, so it cannot be compared as text."""
    try:
        values = [json.loads(text) for text in (real, shown, edited)]
    except (ValueError, RecursionError):
        return None
    return json.dumps(restore(values[0], values[1], values[2], path), ensure_ascii=False)


def _text(real: str, shown: str, edited: str, path: str) -> str:
    old, new = _MARKER.split(shown), _MARKER.split(edited)
    values = _between(real, old[::2])
    backwards = _between(real[::-1], [piece[::-1] for piece in old[::-2]])
    if not values or values != [value[::-1] for value in reversed(backwards)]:
        raise _unclear(path)
    before, after = _places(old), _places(new)
    for marker, places in after.items():
        candidates = [(word, values[n // 2]) for word, n in before.get(marker, [])]
        chosen = _choose(candidates, [word for word, _ in places])
        if chosen is None:
            raise _unclear(path)
        for (_, n), value in zip(places, chosen, strict=True):
            new[n] = value
    restored = "".join(new)
    if restored.count("[REDACTED:") > real.count("[REDACTED:"):  # half of a marker was left
        raise _unclear(path)
    return restored


def _between(text: str, pieces: list[str]) -> list[str]:
    """What lies between the pieces, each found as early as it can be. Empty if they are not all there."""
    if len(pieces) < 2 or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
        return []
    start, end, found = len(pieces[0]), len(text) - len(pieces[-1]), []
    for piece in pieces[1:-1]:
        if (at := text.find(piece, start + 1, end)) < 0:
            return []
        found.append(text[start:at])
        start = at + len(piece)
    return [*found, text[start:end]]


def _places(parts: list[str]) -> dict[str, list[tuple[str, int]]]:
    """For each marker: the word before it and its index, wherever it stands."""
    places = defaultdict(list)
    for n in range(1, len(parts), 2):
        places[parts[n]].append(("".join(_WORD.findall(parts[n - 1])[-1:]), n))
    return places


def _choose(candidates: list[tuple[str, str]], words: list[str]) -> list[str] | None:
    """Different values behind one marker are told apart by the word before each, and keep their order."""
    old_words, values = [word for word, _ in candidates], [value for _, value in candidates]
    if words == old_words or (len(set(values)) == 1 and len(words) <= len(values)):
        return values[: len(words)]
    if any(old_words.count(word) != 1 for word in words):
        return None
    order = [old_words.index(word) for word in words]
    return [values[n] for n in order] if order == sorted(set(order)) else None
