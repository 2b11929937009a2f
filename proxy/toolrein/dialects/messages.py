"""A request's messages, with our edits and masking. Messages that we do not touch go on byte for byte."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from operator import is_
from typing import Any, Protocol

from msgspec import Raw

from toolrein.core import jsonio
from toolrein.core.number_text import NumberText
from toolrein.dialects.body import Body

_BATCH = 16


class Rewrite(Protocol):
    def __call__(self, text: str, field: str = "") -> str:
        """`field` is the text's key, if it lies within a tool's arguments or result, where whole numbers count too."""


class MaskMemory(Protocol):
    """A cache of masked messages, since each request repeats those of the one before."""

    def rewind(self) -> None:
        """Start a new pass over the messages, from the first."""

    def recall(self, messages: list[Raw], mask: Callable[[], Raw | None]) -> Raw | None:
        """The cached result for these messages, or else that of `mask`. None means that nothing was masked."""


@dataclass(frozen=True)
class TextWalker:
    """Rewrites each text in a JSON value. An unchanged value comes back as the same object, to keep its bytes."""

    skip_keys: frozenset[str]  # ids, names and other structure
    skip_object: Callable[[dict[str, Any]], bool]  # media, and whatever is signed
    data_keys: frozenset[str]  # hold a tool's own data, in which no key is structure

    def walk(self, value: Any, rewrite: Rewrite, in_data: bool = False, field: str = "") -> Any:
        if type(value) is str:
            changed = rewrite(value, field)
            return value if changed == value else changed
        if in_data and (type(value) is int or (type(value) is float and value.is_integer())):
            digits = NumberText(int(value))
            changed = rewrite(digits, field)
            return value if changed == digits else changed
        if type(value) is list:
            items = [self.walk(item, rewrite, in_data, field) for item in value]
            return items if any(new is not old for new, old in zip(items, value, strict=True)) else value
        if type(value) is not dict or (not in_data and self.skip_object(value)):
            return value
        changes = {}
        for key, old in value.items():
            if in_data or key not in self.skip_keys:
                new = self.walk(old, rewrite, in_data or key in self.data_keys, key if in_data else "")
                if new is not old:
                    changes[key] = new
        return value | changes if changes else value


class Messages:
    def __init__(self, body: Body, member: str, values: list[Any]) -> None:
        self.values = list(values)
        self.appended: list[Any] = []
        self.mask_memory: MaskMemory | None = None
        self._body = body
        self._member = member
        self._changed: set[int] = set()
        self._inserted: defaultdict[int, list[Any]] = defaultdict(list)
        self._raws: list[Raw] | None = None
        self._transform: Callable[[Any], Any] | None = None
        self._mask: Callable[[Any], Any] | None = None
        self._written = True

    def transform(self, change: Callable[[Any], Any]) -> None:
        """Apply `change` to every message, ours too. It must return the same object if it changes nothing."""
        self._transform = change
        self._written = False

    def mask(self, walker: TextWalker, rewrite: Rewrite) -> None:
        """Mask every message, after all other edits."""
        self._mask = partial(walker.walk, rewrite=rewrite)
        self._written = False

    def replace(self, position: int, value: Any) -> None:
        """None takes the message out."""
        self.values[position] = value
        self._changed.add(position)
        self._written = False

    def insert(self, before: int, values: list[Any]) -> None:
        self._inserted[before] += values
        self._written = False

    def append(self, values: list[Any]) -> None:
        self.appended += values
        self._written = False

    def write(self) -> None:
        if self._written:
            return
        if self._raws is None:
            # Some dialects take a lone message, or a string, in place of the list.
            self._raws = self._body.elements(self._member) or [Raw(jsonio.dumps(v)) for v in self.values]
        values, raws = self._edited(self._raws)
        self._body.set_elements(self._member, self._masked(values, raws) if self._mask else raws)
        self._written = True

    def _edited(self, as_sent: list[Raw]) -> tuple[list[Any], list[Raw]]:
        """The messages that go on, as values and as bytes."""
        if not (self._changed or self._inserted or self.appended or self._transform):
            return self.values, as_sent
        pairs: list[tuple[Any, Raw | None]] = []
        for position, (value, raw) in enumerate(zip(self.values, as_sent, strict=True)):
            if position in self._inserted:
                pairs += ((each, None) for each in self._inserted[position])
            if value is not None:
                pairs.append((value, None if position in self._changed else raw))
        pairs += ((each, None) for each in self.appended)
        values = [self._transform(value) if self._transform else value for value, _ in pairs]
        return values, [
            raw if raw and new is old else Raw(jsonio.dumps(new))
            for new, (old, raw) in zip(values, pairs, strict=True)
        ]

    def _masked(self, values: list[Any], raws: list[Raw]) -> list[Raw]:
        """Mask in batches, since one cache lookup for each message would dominate the cost of a long history."""
        memory, masked = self.mask_memory, []
        if memory:
            memory.rewind()
        batched = len(raws) - len(raws) % _BATCH  # the rest are looked up one by one, until they fill a batch
        for start, end in pairwise([*range(0, batched, _BATCH), *range(batched, len(raws) + 1)]):
            batch = raws[start:end]
            mask = partial(self._mask_batch, values[start:end], batch)
            changed = memory.recall(batch, mask) if memory else mask()
            masked += [changed] if changed else batch
        return masked

    def _mask_batch(self, values: list[Any], raws: list[Raw]) -> Raw | None:
        assert self._mask is not None
        changed = list(map(self._mask, values))
        if all(map(is_, changed, values)):
            return None
        parts = [
            raw if new is old else jsonio.dumps(new)
            for new, old, raw in zip(changed, values, raws, strict=True)
        ]
        return Raw(b",".join(parts))
