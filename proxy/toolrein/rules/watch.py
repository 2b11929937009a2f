"""Reloads edited rules. It polls their text, as events and timestamps miss link swaps and bind mounts."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from toolrein.core.errors import SetupError
from toolrein.rules.diagnostics import Diagnostic, RulesError
from toolrein.rules.loader import Sources, build_rules, read_sources
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.sections import Section

POLL_SECONDS = 0.25
_POLLS_TO_SETTLE = 2

_Snapshot = Sources | tuple[Diagnostic, ...]


async def watch_rules(
    path: Path,
    current: RuleSet,
    on_loaded: Callable[[RuleSet], None],
    on_failed: Callable[[RulesError], None],
) -> None:
    """Report each settled edit once, until cancelled. `on_loaded` may refuse by raising SetupError."""
    last: _Snapshot | None = None
    quiet_polls = 0
    failing = False
    while True:
        await asyncio.sleep(POLL_SECONDS)
        snapshot = await asyncio.to_thread(_snapshot, path)
        quiet_polls = quiet_polls + 1 if snapshot == last else 0
        last = snapshot
        if quiet_polls != _POLLS_TO_SETTLE:
            continue
        try:
            # The very text that settled is loaded, not what the disk holds by now.
            loaded = await asyncio.to_thread(_reload, snapshot, current)
            if failing or loaded.version != current.version:
                on_loaded(loaded)
                current, failing = loaded, False
        except Exception as error:  # whatever went wrong, the next edit must still be seen
            failing = True
            on_failed(_as_rules_error(error, path))


def _snapshot(path: Path) -> _Snapshot:
    try:
        return read_sources(path)
    except RulesError as error:
        return error.diagnostics


def _reload(snapshot: _Snapshot, current: RuleSet) -> RuleSet:
    if not isinstance(snapshot, Sources):
        raise RulesError(snapshot)
    loaded = build_rules(snapshot)
    refusals = [
        Diagnostic(file.name, None, "is now empty, as if half saved; if you mean it, delete it or restart")
        for file in snapshot.rules
        if file.name in current.files and file.name not in loaded.files
    ]
    old, new = current.rules, loaded.rules
    if old.agents and not new.agents:
        refusals.append(_gone(old, "agents", "no key would be checked"))
    if old.approvals.approvers and not new.approvals.approvers:
        refusals.append(_gone(old.approvals, "approvers", "the admin token alone would decide"))
    if old.egress is not None and new.egress is None:
        refusals.append(_gone(old, "egress", "every host could be reached"))
    if refusals:
        raise RulesError(refusals)
    return loaded


def _gone(section: Section, key: str, consequence: str) -> Diagnostic:
    file = (section.at(key) or "").rpartition(":")[0]
    return Diagnostic(file, None, f"`{key}` is gone, so {consequence}; if you mean it, restart")


def _as_rules_error(error: Exception, path: Path) -> RulesError:
    if isinstance(error, RulesError):
        return error
    # Only our own errors are known to hold no secret.
    message = str(error) if isinstance(error, SetupError) else f"failed to load ({type(error).__name__})"
    return RulesError([Diagnostic(str(path), None, message)])
