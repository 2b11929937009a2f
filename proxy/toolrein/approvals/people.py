"""Who holds a token, which calls they may decide, and the error for a decision that is not taken."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from toolrein.core.approvals import Approval
from toolrein.core.errors import SetupError
from toolrein.rules.formats import key_digest
from toolrein.rules.globs import matches
from toolrein.rules.ruleset import RuleSet
from toolrein.rules.values import ADMIN
from toolrein.store import Store


class DecisionError(SetupError):
    """A decision or a switch was not taken. `status` says why, in HTTP's terms."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Person(Struct, frozen=True):
    name: str
    is_admin: bool = False
    for_users: tuple[str, ...] | None = None


THE_ADMIN = Person(ADMIN, is_admin=True)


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


def is_shown(ruleset: RuleSet, person: Person, approval: Approval) -> bool:
    """Whether this person may see the approval. The admin sees all, even those that only approvers decide."""
    return person.is_admin or why_not_allowed(ruleset, person.name, approval) is None


def covers_user(for_users: tuple[str, ...] | None, user: str | None) -> bool:
    return for_users is None or (user is not None and any(matches(glob, user) for glob in for_users))


def why_not_allowed(ruleset: RuleSet, name: str, approval: Approval) -> str | None:
    """The reason why the current rules bar this person from deciding, or None if they may."""
    approvers = ruleset.rules.approvals.approvers
    if approvers and name == ADMIN:
        return "The rules name approvers, so the admin token does not decide. Use an approver's token."
    if name not in (approvers or [ADMIN]):
        return f"{name} is not an approver."
    if not all(name in allowed for allowed in approval.approver_lists):
        return f"{name} is not among this tool's approvers."
    if approvers and not covers_user(approvers[name].for_users, approval.record.user):
        return f"{name} does not decide for this call's user."
    return None


def _write_new_token(path: Path) -> None:
    """A hard link is atomic and never overwrites, so processes that start together agree on one token."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=path.name) as draft:  # mode 600
        draft.write(f"tra_{secrets.token_urlsafe(32)}\n")
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
