"""Checks that approvers can be told apart, and that enough of them may decide each tool's calls."""

import math
from collections.abc import Iterable, Iterator

from toolrein.rules.approvals import Approvals, Approver
from toolrein.rules.diagnostics import Finding, KeyPath, nearest, warning
from toolrein.rules.globs import matches
from toolrein.rules.schema import Rules, ToolEntry
from toolrein.rules.values import ADMIN

_ADD_APPROVER = "`toolrein key approver NAME` makes one"


def approver_errors(rules: Rules) -> Iterator[Finding]:
    agents = (rules.agents or {}).items()
    owners = {digest: f"agent {name}" for name, agent in agents for digest in agent.key_sha256}
    approvers = rules.approvals.approvers or {}
    people = {name.casefold(): name for name, approver in approvers.items() if not approver.groups}
    if not rules.approvals.self_approval and not approvers:
        yield Finding(("approvals", "self_approval"), "needs `approvers`, since the admin token names nobody")
    for name, approver in approvers.items():
        path, owner = ("approvals", "approvers", name), f"approver {name}"
        if name.casefold() == ADMIN:
            yield Finding(path, "the audit log keeps this name for the admin token; choose another")
        if approver.groups:
            yield from _group_errors(rules, path, approver)
        elif not (approver.token_sha256 or approver.slack or approver.feishu):
            yield Finding((*path, "token_sha256"), f"is empty; {_ADD_APPROVER}, or give `groups`")
        for n, user in enumerate(approver.user):
            if (first := people.setdefault(user.casefold(), name)) != name:
                yield Finding((*path, "user", n), f"approver {first} has the same name")
        for n, digest in enumerate(approver.token_sha256):
            if (first := owners.setdefault(digest, owner)) != owner:
                yield Finding((*path, "token_sha256", n), f"{first} has the same token")
        if approver.for_users == ():
            yield Finding((*path, "for_users"), "is empty; list users, or remove it to decide for all")


def approver_warnings(approvals: Approvals) -> Iterator[Finding]:
    approvers = approvals.approvers or {}
    has_groups = any(approver.groups for approver in approvers.values())
    if has_groups:
        risk = "could vote once under this name and once by signing in"
    elif not approvals.self_approval:
        risk = "is stopped only from approving calls whose user is exactly that"
    else:
        return
    for name, approver in approvers.items():
        # An address may well be what clients send, but a provider names users by `sub` unless told otherwise.
        is_user_name = "@" in name and not has_groups
        if not (approver.groups or approver.user or is_user_name):
            message = f"{name} {risk}; add `user`, the name that they have as a user"
            yield warning(("approvals", "approvers", name), message)


def own_token_warnings(rules: Rules) -> Iterator[Finding]:
    """An agent holds its user's token, which must not be enough to approve that agent's calls."""
    identity, approvers = rules.identity, rules.approvals.approvers
    if identity is None or not rules.approvals.self_approval:
        return
    groups_decide = any(each.groups for each in approvers.values()) if approvers else identity.admins
    if groups_decide and identity.client_id in (None, *identity.audience):
        remedy = "give the console a `client_id` that is not in `audience`"
        yield warning(
            ("identity", "client_id" if identity.client_id else "audience"),
            f"an agent could approve its own calls with the token of a user who may decide; {remedy}"
            + (", or set `self_approval: false`" if approvers else ""),
        )


def _group_errors(rules: Rules, path: KeyPath, approver: Approver) -> Iterator[Finding]:
    if rules.identity is None:
        yield Finding((*path, "groups"), "needs an `identity` section, since members sign in")
    for key in ("token_sha256", "user", "slack", "feishu"):
        if getattr(approver, key):
            yield Finding((*path, key), "is for one person, and `groups` is for many; give each an entry")


def quorum_errors(rules: Rules, path: KeyPath, entry: ToolEntry) -> Iterator[Finding]:
    known = list(rules.approvals.approvers or ())
    unknown = [(n, name) for n, name in enumerate(entry.approvers or ()) if name not in known]
    for n, name in unknown:
        yield Finding((*path, "approvers", n), "not in approvals.approvers", name, nearest(name, known))
    if entry.min_approvers and entry.requires_approval is False:
        yield Finding((*path, "min_approvers"), "contradicts `requires_approval: false`; remove one of them")
    if entry.approvers == ():
        yield Finding((*path, "approvers"), "is empty; list approvers, or remove it to allow all")
    elif not unknown and (entry.approvers or entry.min_approvers):
        entries = _with_top_level(rules, path, entry)
        people = _approver_count(rules, entries)
        if not people:
            key = "approvers" if entry.approvers else "min_approvers"
            yield Finding((*path, key), "nobody is on every `approvers` list that applies to this tool")
        elif (needed := max(each.min_approvers or 1 for each in entries)) > people:
            key = "min_approvers" if entry.min_approvers else "approvers"
            message = f"{needed} approvers are needed, and only {people} may decide; {_ADD_APPROVER}"
            yield Finding((*path, key), message)


def quorum_warnings(rules: Rules, path: KeyPath, entry: ToolEntry) -> Iterator[Finding]:
    if entry.requires_approval is False:
        return
    entries = _with_top_level(rules, path, entry)
    if _approver_count(rules, entries) == 1 and not any(each.min_approvers or each.deny for each in entries):
        message = "critical risk needs two approvers, and only one may decide; add one, or `min_approvers: 1`"
        yield warning((*path, "risk"), message)


def _with_top_level(rules: Rules, path: KeyPath, entry: ToolEntry) -> list[ToolEntry]:
    """The entry, and the top-level ones that apply wherever it does."""
    name = str(path[-1])
    return [entry, *(other for pattern, other in rules.tools.items() if matches(pattern, name))]


def _approver_count(rules: Rules, entries: Iterable[ToolEntry]) -> float:
    """A group has any number of members, and one person may be in several groups."""
    approvers = rules.approvals.approvers or {}
    lists = [entry.approvers for entry in entries if entry.approvers]
    groups = {name for name, approver in approvers.items() if approver.groups}
    if groups and all(groups.intersection(names) for names in lists):
        return math.inf
    return len(set(approvers or [ADMIN]).intersection(*lists))
