"""Placeholders in place of secrets and personal data, so that the provider never sees them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.cache import Cache, SizedCache
from toolrein.core.number_text import NumberText
from toolrein.core.text import digest
from toolrein.policy.redaction import Group, Redactor, SensitiveSpan
from toolrein.policy.redaction.assignments import is_sensitive, kind_for
from toolrein.policy.redaction.findings import merge
from toolrein.policy.redaction.redactor import NUMBER
from toolrein.policy.redaction.words import is_ordinary, is_setting

PLACEHOLDER = re.compile(r"\[\[[a-z0-9_]{1,32}:[0-9a-f]{16}\]\]")
_UNFINISHED = re.compile(r"\[(?:\[(?:[a-z0-9_]{0,32}|[a-z0-9_]{1,32}:(?:[0-9a-f]{0,16}|[0-9a-f]{16}\])))?\Z")
_WORD_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))"  # also after a line break within JSON
_LONGEST_PLACEHOLDER = 53
_GROUPS: dict[str, set[Group]] = {"secrets": {"secret", "custom"}, "pii": {"pii", "network", "custom"}}
_CACHE_CHARACTERS = 16 * 2**20
_CACHE_MESSAGE_BYTES = 32 * 2**20
_PLACED_BYTES = 400  # about what one takes in memory, besides its value
_SHORTEST_IN_TEXT = 6  # a shorter value would turn up by chance, so it counts only as a whole string
_SHORTEST_UNIQUE = 12
_MOST_FOLLOWED = 4096


class Masked(NamedTuple):
    """The real value behind a placeholder."""

    value: str
    kind: str
    group: Group

    @property
    def is_weak(self) -> bool:
        """A secret that is also an ordinary word. It is a secret only where its context says so."""
        return self.group == "secret" and is_ordinary(self.value)


class _Placed(NamedTuple):
    """What some texts added to a masker, by placeholder."""

    table: dict[str, Masked]
    by_context: dict[str, Masked]


class Scanner:
    """What to mask under one version of the rules. A turn pays only for the texts that are new."""

    def __init__(self, redactor: Redactor, wanted: tuple[str, ...]) -> None:
        self.groups = frozenset(group for word in wanted for group in _GROUPS[word])
        self.find: SizedCache[str, tuple[SensitiveSpan, ...]] = SizedCache(
            lambda text: tuple(redactor.find(text, self.groups)), _CACHE_CHARACTERS
        )
        self.find_number = partial(redactor.number, groups=self.groups)
        self.messages: Cache[tuple[str, bytes], tuple[Raw | None, _Placed]] = Cache(_CACHE_MESSAGE_BYTES)

    def cut_before(self, text: str, position: int) -> int:
        """Half a secret is no longer recognised, so a cut inside one moves to its start."""
        spans = self.find(text) if self.groups else ()
        return next((span.start for span in spans if span.start < position < span.end), position)


class Masker:
    """The placeholders of one request. Texts must be given in the conversation's order."""

    def __init__(self, scanner: Scanner, key: bytes, agent: str, dialect: str = "") -> None:
        self._scanner = scanner
        self._key = key
        self._agent = agent
        self.table: dict[str, Masked] = {}
        # Found by their context, so they must be looked for by value.
        self._followed: dict[str, tuple[Masked, set[str]]] = {}
        self._hidden_secrets: set[str] = set()  # among those, however many there are
        self._state = digest(agent, dialect, key=key)  # all that masking depends on, besides the text
        self._before_messages: tuple[str, dict[str, tuple[Masked, set[str]]]] | None = None
        self._placed = _Placed({}, {})  # in the messages at hand

    @property
    def known_by_context(self) -> list[Masked]:
        return [masked for masked, _ in self._followed.values()]

    def learn(self, masked: Masked) -> str:
        """Add a value to the table, and return its placeholder."""
        kind = re.sub(r"[^a-z0-9_]", "_", masked.kind.lower())[:32]
        placeholder = f"[[{kind}:{digest(self._agent, masked.value, key=self._key)[:16]}]]"
        self.table.setdefault(placeholder, masked)
        self._placed.table.setdefault(placeholder, masked)
        if not masked.is_weak and not self._is_detected_alone(masked.value):
            self._placed.by_context.setdefault(placeholder, masked)
            self._follow(placeholder, masked)
        return placeholder

    def _follow(self, placeholder: str, masked: Masked) -> None:
        if masked.group == "secret":
            self._hidden_secrets.add(masked.value)
        if placeholder not in self._followed and len(self._followed) < _MOST_FOLLOWED:
            self._followed[placeholder] = masked, _spellings(masked.value)
            self._state = digest(self._state, *masked)

    def rewind(self) -> None:
        """Go back to the state before the first message.

        A message is masked by what came before it alone, so that it is the same on every turn.
        """
        self._before_messages = self._before_messages or (self._state, self._followed)
        self._state, followed = self._before_messages
        self._followed = dict(followed)

    def recall(self, messages: list[Raw], mask: Callable[[], Raw | None]) -> Raw | None:
        """The result of `mask` for these messages, from the cache if an earlier turn had them."""
        key = self._state, hashlib.sha256(b",".join(messages)).digest()
        if known := self._scanner.messages.get(key):
            masked, placed = known
            earlier = {each: self.table[each] for each in self.table.keys() & placed.table.keys()}
            self.table |= placed.table | earlier
            for each in placed.by_context.items():
                self._follow(*each)
            return masked
        self._placed = _Placed({}, {})
        masked = mask()
        placed, self._placed = self._placed, _Placed({}, {})
        size = len(masked or b"") + sum(len(each.value) + _PLACED_BYTES for each in placed.table.values())
        self._scanner.messages.put(key, (masked, placed), size + _PLACED_BYTES)
        return masked

    def _is_detected_alone(self, value: str) -> bool:
        return any(span.end - span.start == len(value) for span in self._scanner.find(value))

    def mask(self, text: str, field: str = "") -> str:
        """`field` is the name under which a tool's own data holds the text."""
        by_name = bool(field and text) and "secret" in self._scanner.groups and is_sensitive(field)
        is_number = type(text) is NumberText
        if field and NUMBER.fullmatch(text):
            spans = self._scanner.find_number(text, field, quoted=not is_number)
            spans += self._followed_in(text)
        elif is_number and len(text) < _SHORTEST_IN_TEXT:
            spans = []
        else:
            spans = [*self._scanner.find(text), *self._followed_in(text)]
        if by_name and not is_setting(text) and not any(span.end - span.start == len(text) for span in spans):
            spans = [SensitiveSpan(0, len(text), kind_for(field), "secret")]
        return self._replaced(text, spans) if spans else text

    def _followed_in(self, text: str) -> Iterator[SensitiveSpan]:
        for masked, spellings in self._followed.values():
            for spelling in filter(text.__contains__, spellings):
                is_short = len(spelling) < _SHORTEST_IN_TEXT
                before, after = (
                    (r'(?:\A|(?<="))', r'(?:\Z|(?="(?!\s*:)))')
                    if is_short
                    else (_WORD_START, "(?![A-Za-z0-9])")
                )
                for found in re.finditer(before + re.escape(spelling) + after, text):
                    yield SensitiveSpan(found.start(), found.end(), masked.kind, masked.group)

    def _replaced(self, text: str, spans: list[SensitiveSpan]) -> str:
        ours = [found.span() for found in PLACEHOLDER.finditer(text)] if "[[" in text else []
        is_json = text.lstrip()[:1] in ("{", "[")
        pieces: list[str] = []
        position = 0
        for span in merge(spans):
            if any(start < span.end and span.start < end for start, end in ours):
                continue
            value = text[span.start : span.end]
            placeholder = self.learn(Masked(_unescaped(value) if is_json else value, span.kind, span.group))
            # A bare number in JSON must become a string, or providers that parse arguments reject them.
            is_bare = is_json and value.isdecimal() and _is_outside_strings(text, span.start)
            pieces += text[position : span.start], f'"{placeholder}"' if is_bare else placeholder
            position = span.end
        return "".join(pieces) + text[position:]

    def unmask(self, text: str, allows: Callable[[Masked], bool]) -> str:
        """Placeholders that are not this conversation's are ordinary text."""

        def real(found: re.Match[str]) -> str:
            masked = self.table.get(found[0])
            return masked.value if masked and allows(masked) else found[0]

        return PLACEHOLDER.sub(real, text) if "[[" in text else text

    def _unmask_copied(self, text: str) -> str:
        """Put back each weak secret that still has its context, as in an edit that copies the line.

        There it will be found again, so neither the provider nor the audit log gets to see it.
        """
        weak = [
            (found, masked.value)
            for found in PLACEHOLDER.finditer(text)
            if (masked := self.table.get(found[0])) and masked.is_weak
        ]
        if not weak:
            return text
        spans = self._scanner.find(self.unmask(text, lambda masked: masked.is_weak))
        secrets = {(span.start, span.end) for span in spans}
        pieces: list[str] = []
        position = shift = 0
        for found, value in weak:
            start = found.start() + shift
            shift += len(value) - len(found[0])
            if (start, start + len(value)) in secrets:
                pieces += text[position : found.start()], value
                position = found.end()
        return "".join(pieces) + text[position:]

    def unmask_value(self, value: Any, allows: Callable[[Masked], bool]) -> Any:
        """Unmask a call's arguments. A weak secret that is copied with its context needs no permission."""
        if isinstance(value, dict):
            return {
                self.unmask(key, allows): self.unmask_value(child, allows) for key, child in value.items()
            }
        if isinstance(value, list):
            return [self.unmask_value(child, allows) for child in value]
        return self.unmask(self._unmask_copied(value), allows) if isinstance(value, str) else value

    def holds_secret(self, arguments: dict[str, Any]) -> bool:
        """Whether they hold a secret that this conversation masks, too long to be there by chance."""
        text = jsonio.dump_text(arguments)
        secrets = (each.value for each in self.table.values() if each.group == "secret" and not each.is_weak)
        return any(len(each) >= _SHORTEST_UNIQUE and jsonio.dump_text(each)[1:-1] in text for each in secrets)

    def fields_with_secrets(self, arguments: dict[str, Any], weak_too: bool = False) -> list[str]:
        """The fields with a secret that redaction would not know again, away from its context."""
        weak = [each.value for each in self.table.values() if each.is_weak] if weak_too else []
        secrets = [jsonio.dump_text(value)[1:-1] for value in (*self._hidden_secrets, *weak)]
        return [
            name
            for name, value in arguments.items()
            if secrets and any(secret in jsonio.dump_text(value) for secret in secrets)
        ]


def _spellings(value: str) -> set[str]:
    """As it is, and as it may stand in a JSON string."""
    return {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1]}


def _unescaped(value: str) -> str:
    try:
        return str(jsonio.loads(f'"{value}"')) if "\\" in value else value
    except jsonio.BadJson:
        return value


def _is_outside_strings(text: str, position: int) -> bool:
    before = text[:position]
    if before.rstrip()[-1:] not in (":", ",", "["):
        return False
    return before.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 0


class TextUnmasker:
    """Puts all but secrets back into a reply's text, also where a placeholder is split across chunks."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = ""

    def feed(self, text: str) -> str:
        text = self._held + text
        unfinished = _UNFINISHED.search(text, max(len(text) - _LONGEST_PLACEHOLDER, 0))
        cut = unfinished.start() if unfinished else len(text)
        self._held = text[cut:]
        return self._masker.unmask(text[:cut], self._allows)

    def flush(self) -> str:
        held, self._held = self._held, ""
        return held

    def _allows(self, masked: Masked) -> bool:
        return masked.group != "secret"
