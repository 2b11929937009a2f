"""Who holds a token or has signed in, which calls they may decide, and the error for a decision that is not taken.

A token makes its holder the approver of that name. Whoever signs in has only the rights of their groups: their
name labels their votes, and can bar them from a vote, but never grants one.
"""

import hmac
import os
import secrets
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from toolrein.core.approvals import Approval, Vote
from toolrein.core.errors import SetupError
from toolrein.rules.approvals import Approver
from toolrein.rules.formats import key_digest
from toolrein.rules.globs import matches
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.values import ADMIN
from toolrein.store import Store

_SIGNED_IN = " (signed in)"  # tells a user named admin from the admin token, in records


class DecisionError(SetupError):
    """A decision or a switch was not taken. `status` says why, in HTTP's terms."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Person(Struct, frozen=True):
    name: str
    is_admin: bool = False
    for_users: tuple[str, ...] | None = None  # whose records they may read. None: everyone's
    groups: tuple[str, ...] | None = None  # None unless they signed in
    is_viewer: bool = False
    is_read_only: bool = False  # a viewer with no other role

    def vote(self, now: float) -> Vote:
        return Vote(self.name, now, self.groups)


THE_ADMIN = Person(ADMIN, is_admin=True)
_ANY_USER = Approver()


def admin_token(store: Store) -> str:
    if chosen := os.environ.get("TOOLREIN_ADMIN_TOKEN", "").strip():
        return chosen
    if store.is_shared:
        return "tra_" + store.keys.derive("admin token").hex()
    path = Path(store.location + ".admin")
    try:
        if not path.exists():
            _write_new_token(path)
        token = path.read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise SetupError(
            f"Cannot use the admin token {path}: {error.strerror}. Fix that, or set TOOLREIN_ADMIN_TOKEN."
        ) from None
    if not token or not token.isascii() or not token.isprintable():
        raise SetupError(f"{path} holds no token. Delete it, and a new one is made.")
    return token


def authenticate(ruleset: RuleSet, store: Store, token: str) -> Person | None:
    token = token.strip()
    if not token or ruleset.agent_for_key(token) is not None:
        return None
    digest = key_digest(token)
    for name, approver in (ruleset.rules.approvals.approvers or {}).items():
        if digest in approver.token_sha256:
            return Person(name, for_users=approver.for_users)
    return THE_ADMIN if hmac.compare_digest(digest, key_digest(admin_token(store))) else None


def signed_in(ruleset: RuleSet, name: str, groups: tuple[str, ...]) -> Person:
    """A verified user, with the roles that the current rules give their groups. Raises if they have none."""
    identity, entries = ruleset.rules.identity, _group_entries(ruleset, groups).values()
    is_admin = _is_in_admins(ruleset, groups)
    is_viewer = identity is not None and not set(groups).isdisjoint(identity.viewers)
    if not (is_admin or is_viewer or entries):
        why = "none of their groups is" if groups else "their token lists no groups, so they are not"
        raise DecisionError(f"{name} has no role here: {why} among the admins, approvers or viewers.", 403)
    sees_everyone = is_admin or is_viewer or any(entry.for_users is None for entry in entries)
    return Person(
        name + _SIGNED_IN if name.casefold() == ADMIN else name,
        is_admin,
        None if sees_everyone else tuple(glob for entry in entries for glob in entry.for_users or ()),
        groups,
        is_viewer,
        is_read_only=not (is_admin or entries),
    )


def is_shown(ruleset: RuleSet, person: Person, approval: Approval) -> bool:
    """Whether this person may see the approval. Admins and viewers see all, even those that they cannot decide."""
    return person.is_admin or person.is_viewer or why_not_allowed(ruleset, person, approval) is None


def covers_user(for_users: tuple[str, ...] | None, user: str | None) -> bool:
    return for_users is None or (user is not None and any(matches(glob, user) for glob in for_users))


def why_not_allowed(ruleset: RuleSet, person: Person, approval: Approval) -> str | None:
    """The reason why the current rules bar this person from deciding, or None if they may."""
    approvers, name = ruleset.rules.approvals.approvers or {}, person.name
    entries: Mapping[str, Approver]
    if person.is_read_only:
        return f"{name} is a viewer, and cannot decide."
    if not approvers:
        is_admin = name == ADMIN if person.groups is None else _is_in_admins(ruleset, person.groups)
        entries = {ADMIN: _ANY_USER} if is_admin else {}
    elif person.groups is not None:
        entries = _group_entries(ruleset, person.groups)
    elif name == ADMIN:
        return "The rules name approvers, so the admin token does not decide. Use an approver's token."
    else:
        entries = {name: approvers[name]} if name in approvers and not approvers[name].groups else {}
    if not entries:
        return f"{name} is not an approver."
    if any(entries.keys().isdisjoint(allowed) for allowed in approval.approver_lists):
        return f"{name} is not among this tool's approvers."
    covering = {key for key, entry in entries.items() if covers_user(entry.for_users, approval.record.user)}
    if not covering or any(covering.isdisjoint(allowed) for allowed in approval.approver_lists):
        return f"{name} does not decide for this call's user."
    return None


def why_not_approve(ruleset: RuleSet, person: Person, approval: Approval) -> str | None:
    """`why_not_allowed`, and what bars only an approval. An approver may still reject their own call."""
    if refusal := why_not_allowed(ruleset, person, approval):
        return refusal
    if is_self_approval(ruleset, person.name, approval.record.user):
        return "This is your own call, so someone else must approve it. You may reject it."
    return None


def is_self_approval(ruleset: RuleSet, name: str, user: str | None) -> bool:
    """Whether `self_approval: false` bars this person from approving this user's calls."""
    return (
        not ruleset.rules.approvals.self_approval and user is not None and is_same_person(ruleset, name, user)
    )


def is_same_person(ruleset: RuleSet, one: str, other: str) -> bool:
    """Whether two names are one person's: in any letter case, or through an approver's `user`."""
    approvers = ruleset.rules.approvals.approvers
    if not approvers:
        return True  # all admins can get the admin token, so together they have one vote
    owners = {user.casefold(): name.casefold() for name, entry in approvers.items() for user in entry.user}
    one, other = (name.removesuffix(_SIGNED_IN).strip().casefold() for name in (one, other))
    return owners.get(one, one) == owners.get(other, other)


def _group_entries(ruleset: RuleSet, groups: tuple[str, ...]) -> dict[str, Approver]:
    approvers = (ruleset.rules.approvals.approvers or {}).items()
    return {name: entry for name, entry in approvers if any(group in groups for group in entry.groups)}


def _is_in_admins(ruleset: RuleSet, groups: tuple[str, ...]) -> bool:
    identity = ruleset.rules.identity
    return identity is not None and not set(groups).isdisjoint(identity.admins)


def _write_new_token(path: Path) -> None:
    """A hard link is atomic and never overwrites, so processes that start together agree on one token."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=path.name) as draft:  # mode 600
        draft.write(f"tra_{secrets.token_urlsafe(32)}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
