"""The verdict on each call of a reply, and the claims that releasing it would make."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from toolrein.core.conversation import Call, Tool
from toolrein.core.log import log_bug
from toolrein.core.text import clip
from toolrein.policy import repairs as mending
from toolrein.policy.access import access_violations
from toolrein.policy.arguments import Malformed
from toolrein.policy.fingerprints import fingerprint
from toolrein.policy.guards import guard_violations
from toolrein.policy.limits import call_claims
from toolrein.policy.provenance import after_untrusted_violations, source_violations
from toolrein.policy.runaways import runaway_violations
from toolrein.policy.scene import Judgement, Scene
from toolrein.policy.violations import Violation


def judge_all(scene: Scene, calls: Sequence[Call]) -> list[Judgement]:
    judgements: list[Judgement] = []
    for call in calls:
        judgements.append(judge(scene, call, judgements))
    return judgements


def judge(scene: Scene, call: Call, before: Sequence[Judgement] = ()) -> Judgement:
    tool = scene.selection.offered.get(call.name)
    judgement = Judgement(call, scene.policy.tool_rules(scene.caller, tool or Tool(clip(call.name, 512))))
    if call.from_text:
        judgement.repairs.append("recovered a call written as text")
    try:
        judgement.violations.extend(_violations(scene, judgement, tool, before))
    except Exception as error:
        log_bug("judging a call", error)
        judgement.violations.append(Violation("error", "it could not be checked"))
    if scene.policy.shadow:
        judgement.violations = [replace(violation, shadow=True) for violation in judgement.violations]
    return judgement


def _violations(
    scene: Scene, judgement: Judgement, tool: Tool | None, before: Sequence[Judgement]
) -> Iterator[Violation]:
    call = judgement.call
    malformed = None
    try:
        mending.read(judgement)
    except Malformed as error:
        advice = f"its arguments {error}. Send exactly one complete JSON object"
        malformed = Violation("malformed", f"its arguments {error}", advice=advice)

    if tool is None or tool.hosted:
        yield malformed if malformed and call.cut_off else Violation("not_offered", "there is no such tool")
        return
    barriers = list(access_violations(judgement.rules, scene.caller, tool))
    if scene.callable is not None and call.name not in scene.callable:
        barriers.append(Violation("not_offered", "the application does not allow this tool on this turn"))
    if tool.free_text != call.free_text:
        kind = "free text" if tool.free_text else "JSON arguments"
        barriers.append(Violation("malformed", f"this tool takes {kind}"))
    barriers += [malformed] if malformed else []
    yield from barriers
    # Advice on the arguments would teach the model a tool that it may not use.
    if all(barrier.shadow for barrier in barriers):
        yield from _argument_violations(scene, judgement, tool, before)


def _argument_violations(
    scene: Scene, judgement: Judgement, tool: Tool, before: Sequence[Judgement]
) -> Iterator[Violation]:
    policy, caller, rules = scene.policy, scene.caller, judgement.rules
    schemas = mending.schemas_for(judgement, tool)
    if scene.masker:
        yield from mending.unmask(judgement, scene.masker)
    judgement.as_sent = judgement.arguments
    mending.repair(judgement, schemas)
    yield from mending.secret_violations(judgement, policy.redactor)
    yield from mending.schema_violations(judgement, schemas)
    arguments = judgement.arguments or {}
    judgement.fingerprint = fingerprint(tool.name, arguments)

    def declares(path: str) -> bool:
        if tool.free_text:
            return path == "input"
        given = [bound.schema for bound in schemas if bound.rule or tool.schema]
        return not given or any(schema.declares(path) for schema in given)

    now = datetime.fromtimestamp(scene.now, policy.ruleset.zone)
    yield from guard_violations(rules.entries, tool.name, arguments, caller, now, declares)
    yield from source_violations(rules.entries, arguments, scene.origins)
    yield from after_untrusted_violations(rules.entries, scene.taint)
    yield from runaway_violations(scene, judgement, before, declares)
    claims = call_claims(policy, caller, tool.name, rules, arguments, scene.now)
    judgement.charges = claims.charges
    yield from claims.violations
    for effective in (rules.enforced, rules.shadow):
        if effective and effective.needs_approval:
            words = effective.say or f"it needs a person's approval (its risk is {effective.risk})"
            yield Violation(
                "approval", words, effective.approval_rule, asks=True, shadow=effective is rules.shadow
            )
