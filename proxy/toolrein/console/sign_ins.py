"""The sign-ins of the identity provider's users, as the store keeps them for every node.

A browser holds only a random id. So signing out voids a copy of the cookie too, a user may have more groups than
a cookie could hold, and none of the provider's tokens is kept anywhere.
"""

import secrets
import time

from toolrein.approvals.notify.delivery import NO_AGENT
from toolrein.core import jsonio
from toolrein.oidc import VerifiedUser
from toolrein.rules.identity import IdentityProvider
from toolrein.store import Store

SIGN_IN_SECONDS = 8 * 3600  # also how long a change of groups at the provider can go unseen
_PREFIX = "user."


def is_sign_in(cookie: str) -> bool:
    return cookie.startswith(_PREFIX)


async def begin(store: Store, identity: IdentityProvider, user: VerifiedUser) -> str:
    """Record a sign-in, and return the value of its cookie."""
    cookie = _PREFIX + secrets.token_urlsafe(32)
    value = jsonio.dump_text([_source(identity), user.name, user.groups])
    await store.run(lambda tx: tx.lookups.put(NO_AGENT, cookie, value, time.time() + SIGN_IN_SECONDS))
    return cookie


async def find(
    store: Store, identity: IdentityProvider | None, cookie: str
) -> tuple[str, tuple[str, ...]] | None:
    """The user's name and groups. None if the sign-in has ended, or the rules now trust other claims."""
    value = await store.read(lambda tx: tx.lookups.get(NO_AGENT, cookie, time.time()))
    if not value or identity is None:
        return None
    source, name, groups = jsonio.loads(value.encode())
    return (name, tuple(groups)) if source == _source(identity) else None


async def end(store: Store, cookie: str) -> None:
    await store.run(lambda tx: tx.lookups.put(NO_AGENT, cookie, "", 0))


def client_id(identity: IdentityProvider) -> str:
    return identity.client_id or identity.audience[0]


def _source(identity: IdentityProvider) -> list[str]:
    return [identity.issuer, client_id(identity), identity.user, identity.groups]
