"""Runs the detectors over a text. A first pass picks those that can match, so clean text takes one pass."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from typing import Any

import re2

from toolrein.policy.redaction import assignments
from toolrein.policy.redaction.decoding import (
    PERCENT_ESCAPE,
    DecodedText,
    byte_options,
    compile_bytes,
    encode,
)
from toolrein.policy.redaction.detectors import DETECTORS, Detector
from toolrein.policy.redaction.findings import SensitiveSpan, merge

_FORMS = tuple(assignments.PATTERNS)
_EVERY_PATTERN = range(len(DETECTORS) + len(_FORMS))
_OTHER_NUMBER = re.compile(
    r"(?:\d\.|(?:\b(?:order|invoice|tracking|version|build|serial|sku|isbn|imei|timestamp|amount)"
    r"(?:[ _-]?(?:id|no|number))?|单号|订单|编号|流水号|版本号?)(?:[\s\"'\\:=#]|：|是|为){0,6}|==)$".encode(),
    re.IGNORECASE,
)
_PART_BEFORE = re.compile(rb"(?:\d[a-fA-F]*|[A-Z]{2}|\b[a-f]{4})-$")
_CONTEXT_BYTES = 32


@cache
def _prefilter() -> Any:
    patterns = re2.Set.SearchSet(byte_options())
    # The last pattern always matches: RE2 reports running out of memory as an empty answer.
    for pattern in (*(detector.pattern for detector in DETECTORS), *assignments.PATTERNS.values(), "^"):
        patterns.Add(encode(pattern))
    patterns.Compile()
    return patterns


def scan(
    custom: Mapping[str, Any], text: str, groups: Collection[str], fields: frozenset[str]
) -> list[SensitiveSpan]:
    """The sensitive spans of `text`. `custom` has the rules' patterns, and `fields` more names to redact."""
    decoded = DecodedText(encode(text))
    found = list(assignments.find_fields(fields, decoded.data)) if fields else []
    found += _find_built_in(decoded.data, groups)
    if PERCENT_ESCAPE.search(decoded.data):
        # Read both ways: decoding reveals `%2B44%2020`, but would end a password at its `%20`.
        url = DecodedText(decoded.data, as_url=True)
        found += map(url.in_raw, _find_built_in(url.data, groups))
    custom = custom if "custom" in groups else {}
    found += _find_custom(custom, decoded.data)
    if decoded.data != decoded.raw:
        # A custom pattern may itself match backslashes, as in `CORP\\nancy`.
        found = [*map(decoded.in_raw, found), *_find_custom(custom, decoded.raw)]
    if not found:
        return found
    # What follows the password in `scheme://user:password@host` is no email address.
    password_ends = {finding.end for finding in found if finding.kind == "password"}
    return decoded.in_text(
        merge(each for each in found if not _is_url_login(each, decoded.raw, password_ends))
    )


def _find_built_in(data: bytes, groups: Collection[str]) -> Iterator[SensitiveSpan]:
    for index in sorted(_prefilter().Match(data) or _EVERY_PATTERN):
        if index < len(DETECTORS):
            if DETECTORS[index].group in groups:
                yield from _detect(DETECTORS[index], data)
        elif index in _EVERY_PATTERN and "secret" in groups:
            yield from assignments.find_named(_FORMS[index - len(DETECTORS)], data)


def _is_url_login(finding: SensitiveSpan, raw: bytes, password_ends: set[int]) -> bool:
    if finding.kind != "email":
        return False
    is_variable = raw.endswith(b":$", 0, finding.start)
    return is_variable or raw.find(b"@", finding.start, finding.end) in password_ends


def _detect(detector: Detector, data: bytes) -> Iterator[SensitiveSpan]:
    pattern = compile_bytes(detector.pattern)
    groups = range(1, pattern.groups + 1)
    for match in pattern.finditer(data):
        start, end = next((match.span(group) for group in groups if match.start(group) >= 0), match.span())
        if detector.check and not detector.check(data[start:end]):
            continue
        if not detector.standalone or _stands_alone(data, start, end, detector.group == "network"):
            yield SensitiveSpan(start, end, detector.kind, detector.group)


def _stands_alone(data: bytes, start: int, end: int, in_ranges: bool) -> bool:
    before = data[max(start - _CONTEXT_BYTES, 0) : start]
    if _OTHER_NUMBER.search(before) or re.match(rb"\.\d", data[end : end + 2]):
        return False
    return in_ranges or not (_PART_BEFORE.search(before) or re.match(rb"-\d", data[end : end + 2]))


def _find_custom(patterns: Mapping[str, Any], data: bytes) -> Iterator[SensitiveSpan]:
    for name, pattern in patterns.items():
        for match in pattern.finditer(data):
            if match.start() < match.end():
                yield SensitiveSpan(match.start(), match.end(), name, "custom")
