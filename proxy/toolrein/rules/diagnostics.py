"""What is wrong with a rule file, where, and what was probably meant."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from typing import Literal, NamedTuple

from toolrein.core.errors import SetupError
from toolrein.core.text import visible

KeyPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]

_LONGEST_VALUE = 80
_SECRET_FIELDS = {
    "api_key_env",
    "api_url",
    "app_secret_env",
    "app_token_env",
    "bot_token_env",
    "client_secret_env",
    "encrypt_key_env",
    "issuer",
    "token_env",
    "signing_secret_env",
    "key_sha256",
    "url",
    "token_sha256",
    "url_env",
    "secret_env",
    "console_url",
    "headers",
}
_SECRET_SHAPE = re.compile(
    r"\b(?:sk-|tr[akp]_)|://|:\S*@|(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{20}"
    r"|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])[\w-]{30}"
)


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """An error or a warning with its file and line. It is safe to log: possible secrets are left out."""

    file: str
    line: int | None
    message: str
    severity: Severity = "error"
    key: str | None = None
    value: str | None = None
    suggestion: str | None = None

    def __str__(self) -> str:
        text = f"{Place(self.file, self.line)}: {self.severity}: "
        text += f"{self.key}: {self.message}" if self.key else self.message
        if self.value is not None:
            text += f' (found "{self.value}")'
        if self.suggestion:
            text += f'. Did you mean "{self.suggestion}"?'
        return visible(text)


class RulesError(SetupError):
    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__("\n".join(["The rules did not load.", *map(str, self.diagnostics)]))


@dataclass(frozen=True, slots=True)
class Finding:
    """A fault at a key, before we know that key's file and line."""

    path: KeyPath
    message: str
    value: object = None
    suggestion: str | None = None
    severity: Severity = "error"

    def at(self, place: Place) -> Diagnostic:
        key = "".join(
            f"[{part}]" if isinstance(part, int) else f".{'…' if may_be_secret(part) else part}"
            for part in self.path
        ).removeprefix(".")
        return Diagnostic(*place, self.message, self.severity, key or None, self._shown(), self.suggestion)

    def _shown(self) -> str | None:
        if not isinstance(self.value, str) or may_be_secret(self.value):
            return None
        # A redaction pattern is often the very text that it hides.
        if self.path[:1] == ("redact",) or _SECRET_FIELDS.intersection(self.path):
            return None
        return self.value if len(self.value) <= _LONGEST_VALUE else self.value[:_LONGEST_VALUE] + "…"


def warning(path: KeyPath, message: str, value: object = None, suggestion: str | None = None) -> Finding:
    return Finding(path, message, value, suggestion, "warning")


def may_be_secret(text: str) -> bool:
    return _SECRET_SHAPE.search(text) is not None


def nearest(word: object, choices: Sequence[str]) -> str | None:
    typed = str(word).casefold()
    spelled = {choice.casefold(): choice for choice in choices}
    for close in get_close_matches(typed, spelled, cutoff=0.6):
        # Short words share letters by chance: `args` is no typo of `tags`.
        if close[:1] == typed[:1] or SequenceMatcher(None, typed, close).ratio() >= 0.8:
            return spelled[close]
    return None
