"""What an agent may see of the Responses items that a provider gives back."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from toolrein.core.records import ReleasedCall
from toolrein.dialects import stored_items
from toolrein.dialects.responses.items import Item, looks_like_call, message_text, type_of
from toolrein.dialects.responses.tools import ResponsesCatalog
from toolrein.dialects.stored_items import call_id_of, call_in, with_arguments, with_texts
from toolrein.enforcement.stored_context import MASKED
from toolrein.gateway.services import Services
from toolrein.policy.arguments import arguments_of
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.masking import Masked, Masker

_HIDDEN_TURNS = "detour:"  # begins their names in the journal
_HOSTED_OUTPUTS = ("program_output", "clock_call_output", "multi_agent_call_output")

Allows = Callable[[Masked], bool]


def _everything(_: Masked) -> bool:
    return True


def _no_secret(masked: Masked) -> bool:
    return masked.group != "secret"


def _nothing(_: Masked) -> bool:
    return False


@dataclass(frozen=True)
class ItemView:
    """Leaves out unreleased calls and hidden turns, and puts back what placeholders stand for."""

    masker: Masker
    released: Mapping[str, ReleasedCall]
    hidden: Sequence[Item]  # the items of the session's hidden turns that the client was not streamed
    catalog: ResponsesCatalog
    sent_texts: Set[str] = frozenset()  # the messages that the client is known to have sent

    @classmethod
    async def load(
        cls,
        services: Services,
        agent: str,
        journal: Mapping[str, Any],
        holder: Mapping[str, Any],
        items: Sequence[Item],
        masker: Masker | None = None,
    ) -> Self:
        """For the `items` of a reply, `holder`. Without `masker`, the values are those in the journal."""
        if masker is None:
            masker = Masker(services.policy.scanner, services.mask_key, agent)
            for masked in journal.get(MASKED, ()):
                masker.learn(Masked(*masked))
        hidden = []
        for name, turns in journal.items():
            if name.startswith(_HIDDEN_TURNS) and turns["dialect"] == "responses":
                streamed = stored_items.ids_in(turns["shown"] or ())
                hidden += [item for item in turns["messages"] if item.get("id") not in streamed]
        released = await services.enforcer.released_calls(agent, set(map(call_id_of, items)) - {""})
        return cls(masker, released, hidden, stored_items.catalog_of(holder))

    def of(self, items: Sequence[Item]) -> list[Item]:
        """`items` are oldest first."""
        hidden_ids = stored_items.ids_in(self.hidden)
        hosted = {
            call_id_of(each) for each in items if looks_like_call(each) and not call_in(each, self.catalog)
        }
        calls = (each for each in items if call_id_of(each) in self.released and call_in(each, self.catalog))
        changed = {call_id_of(each) for each in calls if not self._as_released(each)}
        answerable = hosted | (self.released.keys() - changed)
        shown = [
            None if str(each.get("id")) in hidden_ids else self._shown(each, answerable) for each in items
        ]
        return list(stored_items.without_orphans(items, shown))

    def as_sent(self, value: Any) -> Any:
        """For what the client wrote itself, and so may have back with its secrets."""
        return self._unmasked(value, _everything)

    def _shown(self, item: Item, answerable: Set[str]) -> Item | None:
        if call := call_in(item, self.catalog):
            return self._as_released(item) if call.id in self.released else None
        awaits_call = stored_items.is_output(item) and type_of(item) not in _HOSTED_OUTPUTS
        if stored_items.is_our_notice(item) or (awaits_call and call_id_of(item) not in answerable):
            return None
        whole: Item = self.as_sent(item)
        text = message_text(whole)
        if stored_items.is_from_client(item) or (text and text in self.sent_texts):
            return whole
        return dict(self._unmasked(item, _no_secret))

    def _as_released(self, item: Item) -> Item | None:
        """Only a digest of a released call is kept, so one that was repaired or edited cannot be shown."""
        released = self.released[call_id_of(item)].context.fingerprint
        for allows in (_everything, _no_secret, _nothing):
            candidate = with_arguments(item, partial(self.masker.unmask_value, allows=allows))
            call = call_in(candidate, self.catalog)
            arguments = arguments_of(call) if call else None
            if call and arguments is not None and fingerprint(call.name, arguments) == released:
                return candidate
        return None

    def _unmasked(self, value: Any, allows: Allows) -> Any:
        return with_texts(value, partial(self.masker.unmask, allows=allows)) if self.masker.table else value
