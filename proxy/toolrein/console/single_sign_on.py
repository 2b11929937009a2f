"""Signing in at the identity provider, by the authorization code flow with PKCE.

What the callback must check travels in a sealed cookie, named after its `state`. So any node can finish what
another began, several tabs can sign in at once, and a visitor who has not signed in writes nothing to the store.
"""

import re
import secrets
import time
from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from aiohttp import encode_basic_auth
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route
from yarl import URL

from toolrein.approvals.notify.delivery import DeliveryError, Reply, exchange, new_session
from toolrein.approvals.people import DecisionError, signed_in
from toolrein.console import sign_ins
from toolrein.console.operations import Backend, set_cookie
from toolrein.core import jsonio
from toolrein.core.errors import StoreDown
from toolrein.core.log import log
from toolrein.core.text import printable, visible
from toolrein.oidc import BadToken, ProviderDown
from toolrein.rules.identity import IdentityProvider, is_secure_url

START, _CALLBACK = "/auth/sign-in", "/auth/callback"
_ATTEMPT_SECONDS = 600
_CONTEXT = b"console.attempt"
_LOCAL_PAGE = re.compile(r"/(?![/\\]|auth/)[!-\[\]-~]{0,1000}")  # browsers read `\` as `/`, and drop blanks
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")
_PAGE = Template(Path(__file__).with_name("not_signed_in.html").read_text("utf-8"))


class _Attempt(NamedTuple):
    nonce: str
    code_verifier: str
    redirect_uri: str
    page: str  # where to go afterwards
    deadline: float


class _NotSignedIn(Exception):
    def __init__(self, status: int, title: str, message: str) -> None:
        super().__init__(message)
        self.status, self.title = status, title


def routes(backend: Backend) -> list[Route]:
    return [Route(START, partial(_start, backend)), Route(_CALLBACK, partial(_finish, backend))]


def console_url(backend: Backend, request: Request) -> str:
    """Behind a reverse proxy, a request does not say under which address the browser knows the console."""
    return (backend.policy().rules.approvals.console_url or str(request.base_url)).rstrip("/")


async def _start(backend: Backend, request: Request) -> Response:
    page = request.query_params.get("next", "")
    page = page if _LOCAL_PAGE.fullmatch(page) else "/"
    return await _or_explained(backend, partial(_to_provider, backend, request, page), page)


async def _finish(backend: Backend, request: Request) -> Response:
    name = _attempt_cookie(backend, request.query_params.get("state", ""))
    attempt = _attempt_in(backend, name, request.cookies.get(name, ""))
    step = partial(_from_provider, backend, request, attempt)
    response = await _or_explained(backend, step, attempt.page if attempt else "/")
    response.delete_cookie(name, _CALLBACK)
    return response


async def _to_provider(backend: Backend, request: Request, page: str, identity: IdentityProvider) -> Response:
    endpoint = _endpoint(await backend.verifier.discovery(identity), "authorization_endpoint")
    state, nonce, code_verifier = (secrets.token_urlsafe(32) for _ in range(3))
    redirect_uri = console_url(backend, request) + _CALLBACK
    query = {
        "response_type": "code",
        "client_id": sign_ins.client_id(identity),
        "redirect_uri": redirect_uri,
        "scope": " ".join(dict.fromkeys(("openid", *identity.scopes))),
        "state": state,
        "nonce": nonce,
        "code_challenge": urlsafe_b64encode(sha256(code_verifier.encode()).digest()).decode().rstrip("="),
        "code_challenge_method": "S256",
    }
    if "again" in request.query_params:  # or the provider would send the same account straight back
        query["prompt"] = "login"
    attempt = _Attempt(nonce, code_verifier, redirect_uri, page, time.time() + _ATTEMPT_SECONDS)
    name = _attempt_cookie(backend, state)
    response = RedirectResponse(str(endpoint.update_query(query)), 303)
    response.set_cookie(
        name,
        backend.store.keys.seal(jsonio.dumps(list(attempt)), _CONTEXT + name.encode()).hex(),
        max_age=_ATTEMPT_SECONDS,
        path=_CALLBACK,
        httponly=True,
        samesite="lax",  # the browser comes back from another site
        secure=redirect_uri.startswith("https://"),
    )
    return response


async def _from_provider(
    backend: Backend, request: Request, attempt: _Attempt | None, identity: IdentityProvider
) -> Response:
    query = request.query_params
    if attempt is None and "error" not in query:
        message = "It took over ten minutes, was already used, or was begun in another browser."
        raise _NotSignedIn(400, "This sign-in is no longer valid", message)
    if attempt is None or "error" in query or not query.get("code"):
        raise _refusal(403, "It answered", query.get("error"))
    id_token = await _redeem(await backend.verifier.discovery(identity), identity, attempt, query["code"])
    user = await backend.verifier.verify(
        identity, id_token, audience=sign_ins.client_id(identity), nonce=attempt.nonce
    )
    try:
        signed_in(backend.policy().ruleset, user.name, user.groups)
    except DecisionError as error:
        # Providers often write groups as paths or ids, and whoever writes the rules needs to see them.
        log.warning(
            "%s Their groups: %s.", visible(str(error)), printable(", ".join(user.groups), 1000) or "none"
        )
        raise
    response = RedirectResponse(attempt.page, 303)
    cookie = await sign_ins.begin(backend.store, identity, user)
    set_cookie(backend, response, cookie, sign_ins.SIGN_IN_SECONDS, attempt.redirect_uri)
    log.info("%s signed in to the console.", visible(user.name))
    return response


async def _redeem(
    provider: Mapping[str, Any], identity: IdentityProvider, attempt: _Attempt, code: str
) -> str:
    """Trade the code for an ID token.

    A provider may hold each client to one way of sending its secret, and does not publish which. So the
    standard's default, a Basic header, is tried first, and then the form. A refused client spends no code.
    """
    client_id, secret = sign_ins.client_id(identity), identity.client_secret()
    grant = {
        "grant_type": "authorization_code",
        "code": code,
        "redirect_uri": attempt.redirect_uri,
        "code_verifier": attempt.code_verifier,
    }

    async def post(fields: Mapping[str, str], **headers: str) -> Reply:
        headers |= {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
        body = urlencode({**grant, **fields}).encode()
        async with new_session() as http:
            return await exchange(http, _endpoint(provider, "token_endpoint"), body, headers)

    if secret is None:
        reply = await post({"client_id": client_id})
    else:
        basic = encode_basic_auth(quote(client_id, safe=""), quote(secret, safe=""))
        reply = await post({}, Authorization=basic)
        if reply.status in (400, 401) and reply.fields.get("error") != "invalid_grant":
            reply = await post({"client_id": client_id, "client_secret": secret})
    if reply.status == 200 and isinstance(id_token := reply.fields.get("id_token"), str):
        return id_token
    raise _refusal(
        502, f"It gave toolrein no ID token, and answered HTTP {reply.status}", reply.fields.get("error")
    )


def _endpoint(provider: Mapping[str, Any], name: str) -> URL:
    if not is_secure_url(url := str(provider.get(name))):
        raise _NotSignedIn(
            502, "Sign-in is not set up", f"The identity provider publishes no https `{name}`."
        )
    return URL(url)


def _refusal(status: int, words: str, error: object) -> _NotSignedIn:
    """Anyone can put words in a link to the callback, so only an error's code is shown."""
    code = f"`{error}`" if isinstance(error, str) and _ERROR_CODE.fullmatch(error) else "no known error"
    hint = (
        " Check `identity.client_id` and `identity.client_secret_env`." if error == "invalid_client" else ""
    )
    return _NotSignedIn(status, "The identity provider did not sign you in", f"{words} with {code}.{hint}")


def _attempt_cookie(backend: Backend, state: str) -> str:
    return f"toolrein_state_{backend.store.keys.digest('state', state).hex()}"


def _attempt_in(backend: Backend, name: str, cookie: str) -> _Attempt | None:
    try:
        content = backend.store.keys.unseal(bytes.fromhex(cookie), _CONTEXT + name.encode())
    except (ValueError, StoreDown):
        return None
    attempt = _Attempt(*jsonio.loads(content))
    return attempt if time.time() < attempt.deadline else None


async def _or_explained(
    backend: Backend, step: Callable[[IdentityProvider], Awaitable[Response]], page: str
) -> Response:
    """Take a step of the flow, or give a page that says why it failed."""
    retry = {"next": page}
    try:
        if (identity := backend.policy().rules.identity) is None:
            raise _NotSignedIn(404, "Sign-in is not set up", "The rules have no `identity` section.")
        return await step(identity)
    except _NotSignedIn as error:
        failure = error
    except ProviderDown as error:
        failure = _NotSignedIn(503, "The identity provider cannot be reached", str(error))
    except DeliveryError as error:
        failure = _NotSignedIn(
            503, "The identity provider cannot be reached", f"toolrein asked it, and {error}."
        )
    except BadToken as error:
        failure = _NotSignedIn(502, "The identity provider's ID token was refused", str(error))
    except StoreDown:
        failure = _NotSignedIn(503, "toolrein cannot reach its store", "Try again in a moment.")
    except DecisionError as error:
        failure = _NotSignedIn(
            403, "You have no access", f"{error} Ask whoever runs toolrein to give you one."
        )
        retry["again"] = "true"
    if failure.status == 502:  # the provider and the rules disagree, which the user cannot mend
        log.warning("A sign-in to the console failed. %s: %s", failure.title, failure)
    html = _PAGE.substitute(
        title=escape(failure.title),
        message=re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(str(failure))),
        retry=escape(f"{START}?{urlencode(retry)}"),
        retry_label="Use another account" if "again" in retry else "Try again",
        page=escape(page),
    )
    return HTMLResponse(html, failure.status)
