"""Redacts text and parsed JSON: by the detectors, by the rules' own patterns, and by field name."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cache, lru_cache, partial
from types import MappingProxyType
from typing import Any

import re2

from toolrein.policy.redaction import assignments, pem, tables
from toolrein.policy.redaction.assignments import is_sensitive
from toolrein.policy.redaction.detectors import DETECTORS, VARIABLE, Detector
from toolrein.policy.redaction.findings import (
    EVERYTHING,
    FIELD,
    PERCENT_ESCAPE,
    DecodedText,
    SensitiveSpan,
    byte_options,
    compile_bytes,
    encode,
    marker,
    merge,
    replace,
)
from toolrein.policy.redaction.words import is_setting
from toolrein.rules.formats import compiled_pattern

_CACHED_LENGTH = 128
_CACHED_TEXTS = 4096

Path = tuple[str, ...]

MAX_DEPTH = 200
_PAIR_NAMES = frozenset({"name", "key", "header", "field", "label", "parameterkey", "variable"})
_PAIR_VALUES = frozenset({"value", "values", "val", "text", "parametervalue"})
# Names under which a bare run of digits is, or is not, personal data.
_NUMBER_LABEL = re.compile(
    r"(?i)phone|mobile|\bt[eé]l|\bcell|fax|ssn|social|电话|手机|身份证|order|invoice|tracking"
    r"|version|build|serial|sku|isbn|imei|timestamp|amount|size|bytes|memory|单号|编号|流水号|版本"
)
NUMBER = re.compile(r"[\d ()+.Xx-]{7,30}")
_NAME = re.compile(r"[A-Za-z_]+")
_SMALLEST_SENSITIVE_NUMBER = 10**6

# Secrets whose extent a pattern cannot give: a pattern that tells if one may be there, and what finds it.
_FINDERS: tuple[tuple[str, Callable[[bytes], Iterator[SensitiveSpan]]], ...] = (
    (pem.PATTERN, pem.find_keys),
    *((pattern, partial(assignments.find_named, form)) for form, pattern in assignments.PATTERNS.items()),
    (tables.PATTERN, tables.find_columns),
)
_EVERY_PATTERN = range(len(DETECTORS) + len(_FINDERS))
_NO_MATCH = [len(_EVERY_PATTERN)]
_OTHER_NUMBER = re.compile(
    r"(?:\d\.|(?:\b(?:order|invoice|tracking|version|build|serial|sku|isbn|imei|timestamp|amount)"
    r"(?:[ _-]?(?:id|no|number))?|size|bytes|memory|length|offset"
    r"|单号|订单|编号|流水号|版本号?)(?:[\s\"'\\:=#]|：|是|为){0,6}|==)$".encode(),
    re.IGNORECASE,
)
_UNIT = re.compile(r"\.\d| ?(?:(?:bytes?|bits?|[kMGT]i?B|[mnu]s|rows|tokens)\b|字节)".encode())
_PART_BEFORE = re.compile(rb"(?:\d[a-fA-F]*|[A-Z]{2}|\b[a-f]{4})-$")
_CONTEXT_BYTES = 32


class Redactor:
    def __init__(self, patterns: Mapping[str, str] = MappingProxyType({})) -> None:
        self._scan = partial(_scan, {name: compiled_pattern(text) for name, text in patterns.items()})
        self._find_short = lru_cache(_CACHED_TEXTS)(self._scan)

    def find(self, text: str, groups: Collection[str] = EVERYTHING) -> list[SensitiveSpan]:
        """The sensitive spans of `text`, in order and without overlaps."""
        return self._find(groups, text, frozenset())

    def text(self, text: str, groups: Collection[str] = EVERYTHING) -> str:
        return replace(text, self.find(text, groups))

    def value(
        self, value: Any, fields: Iterable[str] = (), groups: Collection[str] = EVERYTHING
    ) -> tuple[Any, list[str]]:
        """A redacted copy of parsed JSON, and the kind of each thing removed."""
        paths = _field_paths(tuple(fields))
        copier = _Copier(partial(self._find, groups), paths, by_name="secret" in groups)
        return copier.copy(value, paths.from_root), copier.kinds

    def number(self, digits: str, name: str, groups: Collection[str], quoted: bool) -> list[SensitiveSpan]:
        """The sensitive spans of a number in the field `name`, which is a JSON string if `quoted`."""
        return _find_number(partial(self._find, groups), digits, name, quoted)

    def _find(self, groups: Collection[str], text: str, fields: frozenset[str]) -> list[SensitiveSpan]:
        find = self._find_short if len(text) <= _CACHED_LENGTH else self._scan
        return list(find(text, frozenset(groups), fields))


class _FieldPaths:
    """A tool's `redact` list, parsed. `[]` is optional: `items.pin` and `items[].pin` are the same."""

    def __init__(self, fields: Iterable[str]) -> None:
        entries = [field.lower() for field in fields if field]
        self.anywhere = frozenset(entries)
        self.from_root: tuple[Path, ...] = tuple(
            tuple(step for step in entry.replace("[]", ".[]").split(".") if step) for entry in entries
        )
        # Text that does not parse has no paths to follow, so only each entry's last name is matched.
        self.last_names = frozenset(
            name for entry in entries if (name := entry.replace("[]", "").rpartition(".")[2])
        )


def _into_field(paths: tuple[Path, ...], name: str) -> tuple[Path, ...]:
    """The rest of each path that leads into the field `name`. An empty rest means: redact this field."""
    return tuple([path[1:] for path in paths if path[:1] == (name,) or path == ("[]",)])


def _into_list(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    return tuple(path[1:] if path[:1] == ("[]",) else path for path in paths)


_field_paths = lru_cache(256)(_FieldPaths)


class _Copier:
    """Makes the redacted copy of one JSON value, and lists in `kinds` what it removed."""

    def __init__(
        self, find: Callable[[str, frozenset[str]], list[SensitiveSpan]], fields: _FieldPaths, by_name: bool
    ) -> None:
        self._find = find
        self._fields = fields
        self._by_name = by_name
        self.kinds: list[str] = []

    def copy(self, value: Any, paths: tuple[Path, ...], name: str = "", depth: int = 0) -> Any:
        if () in paths or (("[]",) in paths and not isinstance(value, list)):
            return self._remove(FIELD)
        if isinstance(value, str):
            return self._string(value, paths, name, depth)
        if isinstance(value, dict | list | tuple):
            if depth > MAX_DEPTH:
                return self._remove("too_deep")
            if isinstance(value, dict):
                return self._object(value, paths, depth + 1)
            return self._list(list(value), _into_list(paths), name, depth + 1)
        whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
        if whole and _SMALLEST_SENSITIVE_NUMBER <= value < 10**19:
            found = _find_number(self._find, str(int(value)), name, quoted=False)
            if found:
                return self._remove(found[0].kind)
        return value

    def _remove(self, kind: str) -> str:
        self.kinds.append(kind)
        return marker(kind)

    def _replace(self, text: str, findings: list[SensitiveSpan]) -> str:
        if not findings:
            return text
        self.kinds += [finding.kind for finding in findings]
        return replace(text, findings)

    def _object(self, value: dict[Any, Any], paths: tuple[Path, ...], depth: int) -> dict[str, Any]:
        # In a pair such as {"name": "password", "value": "..."}, one field labels the other.
        label = None
        for key, item in value.items():
            if str(key).lower() in _PAIR_NAMES and isinstance(item, str) and self._names_a_secret(item):
                label = item
                break
        copied: dict[str, Any] = {}
        for position, (key, item) in enumerate(value.items(), 1):
            name = str(key)
            shown = self._replace(name, self._find(name, frozenset()))
            while shown in copied:
                shown += f"#{position}"
            is_labelled = label and name.lower() in _PAIR_VALUES and self._hides(label, item)
            if is_labelled or self._hides(name, item):
                copied[shown] = self._remove(FIELD)
            else:
                copied[shown] = self.copy(item, _into_field(paths, name.lower()), name, depth)
        return copied

    def _names_a_secret(self, name: str) -> bool:
        return name.lower() in self._fields.anywhere or (self._by_name and is_sensitive(name))

    def _hides(self, name: str, item: Any) -> bool:
        if name.lower() in self._fields.anywhere:
            return True
        if item is None or isinstance(item, bool) or item == "":
            return False
        return self._names_a_secret(name) and not (
            isinstance(item, str) and (VARIABLE.fullmatch(item) or is_setting(item))
        )

    def _list(self, items: list[Any], paths: tuple[Path, ...], name: str, depth: int) -> list[Any]:
        in_command = self._command_findings(items) if self._by_name else {}
        copied = []
        for index, item in enumerate(items):
            before = items[index - 1] if index else None
            is_flag = isinstance(before, str) and before.startswith("--") and "=" not in before
            # A pair such as ["Authorization", "..."], but not a list of names such as ["password", "email"].
            is_pair = len(items) == 2 and isinstance(before, str) and not _NAME.fullmatch(str(item))
            if (is_flag or is_pair) and not str(item).startswith("--") and self._is_value(str(before), item):
                copied.append(self._remove(FIELD))
            elif index in in_command and () not in paths:
                own = self._find(item, self._fields.last_names)
                copied.append(self._replace(item, merge(own + in_command[index])))
            else:
                copied.append(self.copy(item, paths, name, depth))
        return copied

    def _is_value(self, name: str, item: Any) -> bool:
        return re.fullmatch(r"[\w-]+", name) is not None and self._hides(name.lstrip("-"), item)

    def _command_findings(self, items: list[Any]) -> dict[int, list[SensitiveSpan]]:
        """Passwords that show only when an argv list is read as one command, keyed by the item's index."""
        if not all(isinstance(item, str) for item in items) or not any(item[:1] == "-" for item in items):
            return {}
        # An item is one word of the command, whatever it holds.
        line = " ".join(re.sub(r"""[\s"'\\;|&`]""", "_", item) for item in items)
        found: dict[int, list[SensitiveSpan]] = {}
        index = start = 0
        for finding in self._find(line, frozenset()):
            while finding.start > start + len(items[index]):
                start += len(items[index]) + 1
                index += 1
            if finding.kind == "password" and not re.search(r"\s", items[index][: finding.start - start]):
                moved = finding._replace(start=finding.start - start, end=finding.end - start)
                found.setdefault(index, []).append(moved)
        return found

    def _string(self, text: str, paths: tuple[Path, ...], name: str, depth: int) -> str:
        if NUMBER.fullmatch(text):
            return self._replace(text, _find_number(self._find, text, name, quoted=True))
        if text.lstrip()[:1] in ("{", "[", '"') and depth < MAX_DEPTH:
            try:
                nested = json.loads(text, object_pairs_hook=_without_duplicates)
            except (ValueError, RecursionError):
                pass
            else:
                before = len(self.kinds)
                copied = self.copy(nested, paths, name, depth + 1)
                return text if len(self.kinds) == before else json.dumps(copied, ensure_ascii=False)
        return self._replace(text, self._find(text, self._fields.last_names))


def _find_number(
    find: Callable[[str, frozenset[str]], list[SensitiveSpan]], number: str, name: str, quoted: bool
) -> list[SensitiveSpan]:
    """Scan a number together with its field's name, which tells a phone number from an order number."""
    found = find(number, frozenset())
    if not _NUMBER_LABEL.search(name):
        # A quantity can look like a Chinese mobile number, so a JSON number needs a name that says so.
        return [finding for finding in found if quoted or finding.kind != "phone"]
    label = f"{name[-40:]}: "
    return [
        finding._replace(start=max(finding.start - len(label), 0), end=finding.end - len(label))
        for finding in find(label + number, frozenset())
        if finding.end > len(label)
    ] or [finding for finding in found if finding.group == "custom"]  # which may be anchored to the start


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Refuse repeated keys: parsing would drop the first value unscanned, while the text still holds it."""
    parsed = dict(pairs)
    if len(parsed) < len(pairs):
        raise ValueError("duplicate keys")
    return parsed


@cache
def _prefilter() -> Any:
    """All the patterns as one set. It picks those that can match, so clean text takes a single pass."""
    patterns = re2.Set.SearchSet(byte_options())
    # The last pattern always matches: RE2 reports running out of memory as an empty answer.
    for pattern in (
        *(detector.pattern for detector in DETECTORS),
        *(pattern for pattern, _ in _FINDERS),
        "^",
    ):
        patterns.Add(encode(pattern))
    patterns.Compile()
    return patterns


def _scan(
    custom: Mapping[str, Any], text: str, groups: Collection[str], fields: frozenset[str]
) -> list[SensitiveSpan]:
    """The sensitive spans of `text`. `custom` has the rules' patterns, and `fields` more names to redact."""
    raw = encode(text)
    matches = None if b"\\" in raw else _prefilter().Match(raw)
    if matches == _NO_MATCH and not (custom or fields or b"%" in raw):
        return []
    decoded = DecodedText(raw)
    found = list(assignments.find_fields(fields, decoded.data)) if fields else []
    found += _find_built_in(decoded.data, groups, matches)
    # Read both ways: decoding reveals `%2B44%2020`, but would end a password at its `%20`.
    found += _find_percent_encoded(decoded.data, groups) if b"%" in decoded.data else ()
    custom = custom if "custom" in groups else {}
    found += _find_custom(custom, decoded.data) if custom else ()
    if decoded.data != decoded.raw:
        # A custom pattern may itself match backslashes, as in `CORP\\nancy`.
        found = [*map(decoded.in_raw, found), *_find_custom(custom, decoded.raw)]
    if not found:
        return found
    # What follows the password in `scheme://user:password@host` is no email address.
    password_ends = {finding.end for finding in found if finding.kind == "password"}
    kept = (each for each in found if not _is_url_login(each, decoded.raw, password_ends))
    return decoded.in_text(merge(kept))


def _find_built_in(
    data: bytes, groups: Collection[str], matches: list[int] | None = None
) -> Iterator[SensitiveSpan]:
    for index in sorted(matches or _prefilter().Match(data) or _EVERY_PATTERN):
        if index < len(DETECTORS):
            if DETECTORS[index].group in groups:
                yield from _detect(DETECTORS[index], data)
        elif index in _EVERY_PATTERN and "secret" in groups:
            yield from _FINDERS[index - len(DETECTORS)][1](data)


def _find_percent_encoded(data: bytes, groups: Collection[str]) -> Iterator[SensitiveSpan]:
    """Only the lines with an escape are scanned again."""
    end = 0
    while escape := PERCENT_ESCAPE.search(data, end):
        start = data.rfind(b"\n", 0, escape.start()) + 1
        end = data.find(b"\n", escape.end()) + 1 or len(data)
        line = DecodedText(data[start:end], as_url=True)
        for finding in map(line.in_raw, _find_built_in(line.data, groups)):
            yield finding._replace(start=start + finding.start, end=start + finding.end)


def _is_url_login(finding: SensitiveSpan, raw: bytes, password_ends: set[int]) -> bool:
    if finding.kind != "email":
        return False
    is_variable = raw.endswith(b":$", 0, finding.start)
    return is_variable or raw.find(b"@", finding.start, finding.end) in password_ends


def _detect(detector: Detector, data: bytes) -> Iterator[SensitiveSpan]:
    pattern = compile_bytes(detector.pattern)
    groups = range(1, pattern.groups + 1)
    for match in pattern.finditer(data):
        start, end = next((span for span in map(match.span, groups) if span[0] >= 0), None) or match.span()
        if detector.check and not detector.check(data[start:end]):
            continue
        if not detector.standalone or _stands_alone(data, start, end, detector.group == "network"):
            yield SensitiveSpan(start, end, detector.kind, detector.group)


def _stands_alone(data: bytes, start: int, end: int, in_ranges: bool) -> bool:
    before = data[max(start - _CONTEXT_BYTES, 0) : start]
    if _OTHER_NUMBER.search(before) or _UNIT.match(data, end):
        return False
    return in_ranges or not (_PART_BEFORE.search(before) or re.match(rb"-\d", data[end : end + 2]))


def _find_custom(patterns: Mapping[str, Any], data: bytes) -> Iterator[SensitiveSpan]:
    for name, pattern in patterns.items():
        for match in pattern.finditer(data):
            if match.start() < match.end():
                yield SensitiveSpan(match.start(), match.end(), name, "custom")
