"""Authentication on the admin port: a bearer token from a program, or a cookie from a browser.

The cookie is the token and a deadline, sealed with the store's key. So the server keeps no sessions, any
process can read it, and it is void as soon as its token is.
"""

import hmac
import time
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from toolrein.approvals.people import Person, authenticate, covers_user
from toolrein.console.backend import Backend
from toolrein.core import jsonio
from toolrein.core.errors import StoreDown

SIGNED_IN_SECONDS = 7 * 86_400
_CONTEXT = b"console.cookie"


class Visitor(NamedTuple):
    person: Person
    csrf_token: str | None = None

    def may_see(self, user: str | None) -> bool:
        return covers_user(self.person.for_users, user)


def identify(backend: Backend, request: Request) -> Visitor:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return Visitor(token_owner(backend, token))
    cookie = request.cookies.get(_cookie_name(backend), "")
    person = token_owner(backend, _token_in(backend, cookie))
    csrf_token = backend.store.keys.digest("csrf", cookie).hex()
    # SameSite is not enough: to a browser, every port of a host is the same site.
    given = request.headers.get("x-csrf-token", "")
    if request.method not in ("GET", "HEAD") and not hmac.compare_digest(given.encode(), csrf_token.encode()):
        raise HTTPException(403, "The x-csrf-token header is missing or out of date. Reload the page.")
    return Visitor(person, csrf_token)


def token_owner(backend: Backend, token: str) -> Person:
    if person := authenticate(backend.policy().ruleset, backend.store, token):
        return person
    raise _unauthorized("That is neither the admin token nor an approver's.")


def set_cookie(backend: Backend, request: Request, response: Response, token: str | None) -> None:
    """Set the sign-in cookie, or remove it if `token` is None."""
    content = jsonio.dumps([token, time.time() + SIGNED_IN_SECONDS])
    response.set_cookie(
        _cookie_name(backend),
        backend.store.keys.seal(content, _CONTEXT).hex() if token else "",
        max_age=SIGNED_IN_SECONDS if token else 0,
        httponly=True,
        samesite="strict",
        # Unlike the request's scheme, Origin is right behind a reverse proxy too.
        secure=request.headers.get("origin", "").startswith("https://"),
    )


def _cookie_name(backend: Backend) -> str:
    # Ports share cookies, and two proxies on one host must not sign each other out.
    return f"toolrein_{backend.store.keys.digest('cookie name').hex()[:8]}"


def _token_in(backend: Backend, cookie: str) -> str:
    try:
        token, deadline = jsonio.loads(backend.store.keys.unseal(bytes.fromhex(cookie), _CONTEXT))
    except (ValueError, StoreDown):
        raise _unauthorized("Sign in, or send a token as `Authorization: Bearer TOKEN`.") from None
    if deadline < time.time():
        raise _unauthorized("This sign-in has expired. Sign in again.")
    return str(token)


def _unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"www-authenticate": "Bearer"})
