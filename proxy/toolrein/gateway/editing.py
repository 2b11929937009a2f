"""What is changed in a request before the model sees it. Each change is made alike on every turn."""

from collections.abc import Set

from toolrein.core.concurrency import offload_if_large
from toolrein.core.conversation import Result, Shaping, Tool
from toolrein.gateway import detours
from toolrein.gateway.context import Context
from toolrein.gateway.memory import MASKED
from toolrein.policy.masking import Masked, Masker
from toolrein.policy.results import shaped, shaping_for
from toolrein.relevance.shortlist import shortlist_for

_AS_IT_IS = Shaping()


async def edit_request(context: Context) -> None:
    if not context.policy.shadow:
        context.shortlist = await shortlist_for(
            context.services.rankers, context.policy, context.request, context.selection, context.session
        )
    await offload_if_large(context.size, lambda: _edit(context))


def _edit(context: Context) -> None:
    request, policy = context.request, context.policy
    if not policy.shadow:
        context.withheld = _tools_to_withhold(context)
        if context.route.kind == "generate":
            request.ask_for_usage()
        _shape_results(context)
        detours.restore(request, context.session.journal)
    context.show_tools()
    if policy.masking_version and not policy.shadow:
        _mask(context)
    # Both are kept for later, and take long for a large request.
    request.encode()
    _ = context.session.trail


def _tools_to_withhold(context: Context) -> Set[str]:
    """Signatures cover the tools, so a signed conversation keeps the ones it began with if it safely can."""
    request, offered, hidden = context.request, context.selection.offered, context.selection.hidden
    signed = context.session.prefix
    if signed is None or not request.is_signed:
        return hidden
    as_before = (offered.keys() & signed.hidden) | hidden.difference(signed.offered)
    can_stay = (
        not any(offered[name].hosted for name in hidden - as_before)  # we could not refuse its calls
        and not (request.forced and as_before.issuperset(request.forced))
        and signed.edits == context.edits_version
    )
    if can_stay:
        return as_before
    request.drop_signatures()
    return hidden


def _mask(context: Context) -> None:
    masker = _mask_knowing(context, [])
    # The provider keeps the history, or the client trimmed it, so some values have no text here to come from.
    remembered = [Masked(*masked) for masked in context.session.journal.get(MASKED, ())]
    present = set(masker.table.values()) if remembered else ()
    if absent := [masked for masked in remembered if masked not in present]:
        masker = _mask_knowing(context, absent)
    context.masker = masker


def _mask_knowing(context: Context, known: list[Masked]) -> Masker:
    masker = Masker(
        context.policy.scanner, context.services.mask_key, context.caller.agent, context.request.dialect
    )
    for masked in known:
        masker.learn(masked)
    context.request.use_mask_memory(masker)
    context.request.mask(masker.mask)
    context.request.encode()  # which fills its table
    return masker


def _shape_results(context: Context) -> None:
    policy, released = context.policy, context.session.released
    by_tool: dict[str, Shaping] = {}
    for result in context.request.history:
        if not isinstance(result, Result):
            continue
        # The rules that held when a result first came go on holding for it.
        if known := released.get(result.call_id):
            shaping = known.lineage.shaping
        else:
            name = result.call.name if result.call else ""
            if name not in by_tool:
                by_tool[name] = shaping_for(policy, policy.tool_rules(context.caller, Tool(name)))
            shaping = by_tool[name]
        if shaping != _AS_IT_IS and (text := shaped(policy, result, shaping)) is not None:
            context.request.rewrite(result, text)
