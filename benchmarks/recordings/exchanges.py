"""A recorded exchange with a provider, and the file that holds them."""

import base64
import gzip
import re
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec

_DIALECTS = {
    "chat": r"/chat/completions$",
    "responses": r"/responses(/resp_[^/]+)?$",
    "anthropic": r"/v1/messages$|:(stream)?rawPredict$|/invoke(-with-response-stream)?$",
    "gemini": r":(stream)?generateContent$",
    "converse": r"/converse(-stream)?$",
}


class Answer(NamedTuple):
    """An HTTP response."""

    status: int
    content_type: str
    body: bytes


class Exchange(msgspec.Struct):
    source: str
    host: str
    method: str
    path: str  # as the provider's own SDK wrote it
    route: str  # the same on one of toolrein's plain routes
    request: Any
    status: int
    content_type: str
    body: str
    body_base64: bool = False

    @property
    def answer(self) -> Answer:
        body = base64.b64decode(self.body) if self.body_base64 else self.body.encode()
        return Answer(self.status, self.content_type, body)

    @property
    def dialect(self) -> str | None:
        """None for a route whose replies hold no calls."""
        path = self.route.partition("?")[0]
        return next((name for name, end in _DIALECTS.items() if re.search(end, path, re.IGNORECASE)), None)


def read_exchanges(path: Path) -> list[Exchange]:
    """From JSON Lines, which may be gzipped."""
    exchanges = []
    with (
        gzip.open(path, "rt", encoding="utf-8-sig")
        if path.suffix == ".gz"
        else path.open(encoding="utf-8-sig") as lines
    ):
        for number, line in enumerate(lines, 1):
            try:
                exchanges += [msgspec.json.decode(line, type=Exchange)] if line.strip() else []
            except msgspec.DecodeError as error:
                raise click.UsageError(f"{path}, line {number}: {error}") from None
    return exchanges
