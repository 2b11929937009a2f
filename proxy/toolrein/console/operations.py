"""What every operation of the admin API shares: authentication, checked input, errors and OpenAPI.

An operation is declared once. Its route, its checks and its OpenAPI entry follow from that.

A program sends a bearer token, and a browser a cookie. The cookie is the token and a deadline, sealed with the
store's key. So the server keeps no session for it, any process can read it, and it is void as soon as its token is.
For a user of the identity provider, the cookie names one of `sign_ins` instead. Either way, each request is given
its roles by the rules then in force.
"""

import hmac
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, ValidationError, convert
from msgspec.json import schema_components
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolrein import __version__
from toolrein.approvals.people import DecisionError, Person, authenticate, covers_user, signed_in
from toolrein.approvals.tokens import provider_user
from toolrein.console import sign_ins
from toolrein.core import jsonio
from toolrein.core.errors import SetupError, StoreDown
from toolrein.oidc import Verifier
from toolrein.policy.arguments import Malformed, parse_value
from toolrein.policy.policy import Policy
from toolrein.store import Store
from toolrein.telemetry import Telemetry

LARGEST_BODY = 8 << 20
_LARGEST_PUBLIC_BODY = 4096
Json = dict[str, Any]
TOKEN_COOKIE_SECONDS = 7 * 86_400
_CONTEXT = b"console.cookie"


@dataclass(frozen=True)
class Backend:
    """What the admin port needs from the running proxy."""

    store: Store
    telemetry: Telemetry
    policy: Callable[[], Policy]
    rules_error: Callable[[], str | None]  # why the last edit of the rules was not loaded
    decided: Callable[[], None]  # wakes held replies
    verifier: Verifier = field(default_factory=Verifier)


class Input(Struct, forbid_unknown_fields=True):
    """A query or a body. A misspelt field is an error, since ignoring one could approve the wrong thing."""


class Problem(Struct):
    error: str


class Visitor(NamedTuple):
    person: Person
    csrf_token: str | None = None

    def may_see(self, user: str | None) -> bool:
        return covers_user(self.person.for_users, user)


@dataclass
class ApiContext:
    backend: Backend
    request: Request
    visitor: Visitor = field(init=False)  # not set for a public operation


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    handle: Callable[[ApiContext, Any], Awaitable[object]]
    gives: Any  # the type of the response's body
    takes: type[Input] = Input  # the query of a GET, else the body
    is_public: bool = False  # needs no token


def routes(backend: Backend, operations: list[Operation]) -> list[Route]:
    return [
        Route(each.path, partial(_serve, backend, each), methods=[each.method], name=each.handle.__name__)
        for each in operations
    ]


def json_response(value: object, status: int = 200) -> Response:
    return Response(jsonio.dumps(value), status, media_type="application/json")


async def error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = json_response(Problem(error.detail), error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, DecisionError):
        if error.status == 401:
            return await error_response(request, _unauthorized(str(error)))
        return json_response(Problem(str(error)), error.status)
    if isinstance(error, StoreDown | SetupError):
        return json_response(Problem(str(error)), 503)
    return json_response(Problem("The request was cut short."), 400)


async def _serve(backend: Backend, operation: Operation, request: Request) -> Response:
    context, is_query = ApiContext(backend, request), operation.method == "GET"
    if not operation.is_public:
        context.visitor = await identify(backend, request)
        if context.visitor.person.is_read_only and not is_query:
            raise HTTPException(403, f"{context.visitor.person.name} is a viewer, and can change nothing.")
    if is_query:
        given = {name: value for name, value in request.query_params.items() if value}
    else:
        given = await _body(request, _LARGEST_PUBLIC_BODY if operation.is_public else LARGEST_BODY)
    try:
        checked = convert(given, operation.takes, strict=not is_query)
    except (ValidationError, UnicodeError) as error:
        raise HTTPException(400, f"The {'query' if is_query else 'body'} is wrong: {error}.") from None
    reply = await operation.handle(context, checked)
    return reply if isinstance(reply, Response) else json_response(reply)


async def _body(request: Request, largest: int) -> Any:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > largest:
            raise HTTPException(413, f"The body is larger than {largest} bytes.")
    try:
        return parse_value(body.decode("utf-8-sig")) if body.strip() else {}
    except UnicodeDecodeError:
        raise HTTPException(400, "The body is not UTF-8.") from None
    except Malformed as error:
        raise HTTPException(400, f"The values sent {error}.") from None


def openapi_document(operations: list[Operation]) -> Json:
    types = [Problem, *(kind for each in operations for kind in (each.takes, each.gives))]
    found, components = schema_components(types, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(types, found, strict=True))
    paths: dict[str, Json] = {}
    for each in operations:
        paths.setdefault(each.path, {})[each.method.lower()] = _openapi_entry(each, schemas, components)
    token = {
        "type": "http",
        "scheme": "bearer",
        "description": "The admin token, an approver's, or an OIDC token.",
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "toolrein admin API", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": {"token": token}},
    }


def _openapi_entry(operation: Operation, schemas: dict[Any, Json], components: Json) -> Json:
    def content(kind: Any) -> Json:
        return {"content": {"application/json": {"schema": schemas[kind]}}}

    takes = components[operation.takes.__name__]
    entry: Json = {
        "operationId": operation.handle.__name__,
        "summary": operation.summary,
        "parameters": [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in re.findall(r"{(\w+)}", operation.path)
        ],
        "responses": {
            "200": {"description": "Done.", **content(operation.gives)},
            "default": {"description": "Not done; `error` says why.", **content(Problem)},
        },
    }
    if operation.method == "GET":
        entry["parameters"] += [
            {"name": name, "in": "query", "required": name in takes["required"], "schema": schema}
            for name, schema in takes["properties"].items()
        ]
    elif operation.takes is not Input:
        entry["requestBody"] = {"required": bool(takes["required"]), **content(operation.takes)}
    if operation.is_public:
        entry["security"] = []
    return entry


async def identify(backend: Backend, request: Request) -> Visitor:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return Visitor(await token_owner(backend, token))
    cookie, ruleset = cookie_of(backend, request), backend.policy().ruleset
    if not sign_ins.is_sign_in(cookie):
        person = await token_owner(backend, _token_in(backend, request, cookie))
    elif user := await sign_ins.find(backend.store, ruleset.rules.identity, cookie):
        person = signed_in(ruleset, *user)
    else:
        raise _unauthorized("This sign-in has ended. Sign in again.")
    return Visitor(person, checked_csrf_token(backend, request, cookie))


def checked_csrf_token(backend: Backend, request: Request, cookie: str) -> str:
    """The CSRF token that goes with a cookie. Raises for a change that lacks it."""
    csrf_token = backend.store.keys.digest("csrf", cookie).hex()
    # SameSite is not enough: to a browser, every port of a host is the same site.
    given = request.headers.get("x-csrf-token", "")
    if request.method not in ("GET", "HEAD") and not hmac.compare_digest(given.encode(), csrf_token.encode()):
        if _is_from_console(request):
            raise HTTPException(403, "You have signed in again since this page was loaded. Reload it.")
        raise HTTPException(403, "A change made with the cookie needs the x-csrf-token header from /api/me.")
    return csrf_token


async def token_owner(backend: Backend, token: str) -> Person:
    ruleset = backend.policy().ruleset
    if person := authenticate(ruleset, backend.store, token) or await provider_user(
        ruleset, backend.verifier, token
    ):
        return person
    raise _unauthorized("That is neither the admin token nor an approver's.")


def sealed_token(backend: Backend, token: str) -> str:
    return backend.store.keys.seal(jsonio.dumps([token, time.time() + TOKEN_COOKIE_SECONDS]), _CONTEXT).hex()


def cookie_of(backend: Backend, request: Request) -> str:
    return request.cookies.get(_cookie_name(backend), "")


def set_cookie(backend: Backend, response: Response, value: str, seconds: int, url: str) -> None:
    """`url` is the console's, as the browser knows it. Behind a reverse proxy, the request's own may be wrong."""
    response.set_cookie(
        _cookie_name(backend),
        value,
        max_age=seconds,
        httponly=True,
        samesite="strict",
        secure=url.startswith("https://"),
    )


def _cookie_name(backend: Backend) -> str:
    # Ports share cookies, and two proxies on one host must not sign each other out.
    return f"toolrein_{backend.store.keys.digest('cookie name').hex()[:8]}"


def _is_from_console(request: Request) -> bool:
    """The console always sends this header. Its errors are read by people, who can do nothing about headers."""
    return "x-csrf-token" in request.headers


def _token_in(backend: Backend, request: Request, cookie: str) -> str:
    try:
        token, deadline = jsonio.loads(backend.store.keys.unseal(bytes.fromhex(cookie), _CONTEXT))
    except (ValueError, StoreDown):
        if _is_from_console(request):
            raise _unauthorized("You are signed out. Sign in again.") from None
        raise _unauthorized("Sign in, or send a token as `Authorization: Bearer TOKEN`.") from None
    if deadline < time.time():
        raise _unauthorized("This sign-in has expired. Sign in again.")
    return str(token)


def _unauthorized(message: str) -> HTTPException:
    return HTTPException(401, message, {"www-authenticate": "Bearer"})
