"""Prunes the tools that the model is shown: those that the rules hide, and those that do not fit the request."""

from collections.abc import Set

from toolrein.core.concurrency import QUICK_PASS, offload_if_large
from toolrein.core.conversation import Call, ModelTurn
from toolrein.core.records import HiddenTool, RequestRecord
from toolrein.dialects.base import Reply
from toolrein.enforcement.journal import JournalChanges, SignedPrefix
from toolrein.gateway.flow import Filter, Flow
from toolrein.relevance.rankers import Ranker
from toolrein.relevance.shortlist import Shortlist, shortlist_for


class ToolPruning(Filter):
    def __init__(self, flow: Flow, rankers: Ranker) -> None:
        super().__init__(flow)
        self._rankers = rankers
        self._withheld: Set[str] = frozenset()  # by the rules
        self._shortlist: Shortlist | None = None
        self._note_count(0)

    async def request(self) -> None:
        self._shortlist = await shortlist_for(self._rankers, self.flow.request, self.flow.session)
        self._withheld = self._to_withhold()
        if self._withheld or self._shortlist:
            await offload_if_large(self.flow.session.conversation.size // QUICK_PASS, self._write_tools)

    def is_search(self, call: Call) -> bool:
        """Whether it is a call to the search tool that we added, which we answer ourselves."""
        return self._shortlist is not None and call.name == self._shortlist.search_tool.name

    async def search(self, call: Call) -> str:
        assert self._shortlist is not None
        answer = await self._shortlist.answer(call)
        self._write_tools()
        return answer

    @property
    def signed_prefix(self) -> SignedPrefix:
        """How this request was edited, for a reply that signs it."""
        return SignedPrefix(
            sorted(self._withheld), list(self.flow.session.selection.offered), self._edits_version
        )

    def describe(self, record: RequestRecord) -> None:
        session, shortlist = self.flow.session, self._shortlist
        selection, irrelevant = session.selection, shortlist.hidden if shortlist else set()
        if irrelevant:
            names = map(session.policy.stored_name, sorted(irrelevant))
            record.tools_hidden += tuple(HiddenTool(name, "relevance", None) for name in names)
        if shortlist or self._withheld is not selection.hidden:
            saved = sum(selection.offered[name].tokens for name in self._withheld | irrelevant)
            record.saved_tokens = max(saved - (shortlist.search_tool.tokens if shortlist else 0), 0)
        else:
            record.saved_tokens = selection.hidden_tokens

    def response(self, reply: Reply, delivered: ModelTurn | None, changes: JournalChanges) -> None:
        if self._shortlist and (state := self._shortlist.to_store):
            changes.entries[self._shortlist.journal_name] = state

    @property
    def _edits_version(self) -> str:
        """Changes when earlier messages or the tools would be sent in another form."""
        return self.flow.session.policy.masking_version + ("+search" if self._shortlist else "")

    def _to_withhold(self) -> Set[str]:
        """Signatures cover the tools, so a signed conversation keeps the ones it began with if it safely can."""
        request, selection, signed = self.flow.request, self.flow.session.selection, self.flow.signed_prefix
        offered, hidden = selection.offered, selection.hidden
        if signed is None or not request.is_signed:
            return hidden
        as_before = (offered.keys() & signed.hidden) | hidden.difference(signed.offered)
        can_stay = (
            not any(offered[name].hosted for name in hidden - as_before)  # we could not refuse its calls
            and not (request.forced and as_before.issuperset(request.forced))
            and signed.edits == self._edits_version
        )
        if can_stay:
            return as_before
        request.drop_signatures()
        return hidden

    def _write_tools(self) -> None:
        shortlist = self._shortlist
        hidden = self._withheld | shortlist.hidden if shortlist else self._withheld
        self.flow.request.hide(hidden, shortlist.search_tool if shortlist else None)
        self._note_count(len(hidden))

    def _note_count(self, hidden: int) -> None:
        offered = len(self.flow.session.selection.offered)
        self.flow.response_headers[b"x-toolrein-tools"] = b"%d/%d" % (offered - hidden, offered)
