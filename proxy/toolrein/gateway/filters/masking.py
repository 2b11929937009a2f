"""Replaces secrets and personal data with placeholders, so that the provider never sees them.

The `Masker` that this leaves in the session puts the real values back: into text as it is relayed, and into
a call's arguments before they are judged.
"""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import ModelTurn
from toolrein.core.records import RequestRecord
from toolrein.dialects.base import Reply, TextFilter
from toolrein.enforcement.journal import JournalChanges
from toolrein.enforcement.stored_context import MASKED, stored_masks
from toolrein.gateway.flow import Filter, Flow
from toolrein.policy.masking import Masked, Masker, TextUnmasker


class Masking(Filter):
    def __init__(self, flow: Flow, key: bytes) -> None:
        super().__init__(flow)
        self._key = key

    async def request(self) -> None:
        session = self.flow.session
        if session.policy.masking_version:
            masker = await offload_if_large(session.conversation.size, self._mask)
            self.flow.session = replace(session, masker=masker)

    @property
    def text_filter(self) -> Callable[[], TextFilter] | None:
        masker = self.flow.session.masker
        return partial(TextUnmasker, masker) if masker and masker.table else None

    def describe(self, record: RequestRecord) -> None:
        masker = self.flow.session.masker
        record.masked = len(masker.table) if masker else 0

    def response(self, reply: Reply, delivered: ModelTurn | None, changes: JournalChanges) -> None:
        session = self.flow.session
        if masker := session.masker:
            provider_keeps_history = bool(changes.replies) and not self.flow.request.may_sign
            values = list(masker.table.values()) if provider_keeps_history else masker.known_by_context
            remembered = stored_masks(session.journal)
            if len(known := dict.fromkeys([*remembered, *values])) > len(remembered):
                changes.entries[MASKED] = list(known)

    def _mask(self) -> Masker:
        masker = self._mask_knowing([])
        # The provider keeps the history, or the client trimmed it, so some values have no text here to come from.
        remembered = stored_masks(self.flow.session.journal)
        present = set(masker.table.values()) if remembered else ()
        absent = [masked for masked in remembered if masked not in present]
        return self._mask_knowing(absent) if absent else masker

    def _mask_knowing(self, known: list[Masked]) -> Masker:
        request, session = self.flow.request, self.flow.session
        masker = Masker(session.policy.scanner, self._key, session.caller.agent, request.dialect)
        for masked in known:
            masker.learn(masked)
        request.use_mask_memory(masker)
        request.mask(masker.mask)
        request.encode()  # which fills the masker's table
        return masker
