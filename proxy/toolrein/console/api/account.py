from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from toolrein.console import sign_ins, single_sign_on
from toolrein.console.operations import (
    TOKEN_COOKIE_SECONDS,
    ApiContext,
    Input,
    Operation,
    checked_csrf_token,
    cookie_of,
    identify,
    json_response,
    sealed_token,
    set_cookie,
    token_owner,
)


class SignIn(Input):
    token: str


class Done(Struct):
    pass


class Me(Struct):
    name: str
    is_admin: bool
    sees_everyone: bool
    csrf_token: str | None
    is_read_only: Annotated[bool, Meta(description="A viewer, with no other role.")]
    has_sign_in: Annotated[bool, Meta(description="The rules name an identity provider.")]


class SignInPlace(Struct):
    """Where a browser begins to sign in, and the identity provider's host. Null if the rules name none."""

    url: str | None = None
    provider: str | None = None


async def who_am_i(context: ApiContext, _: Input) -> Me:
    person, csrf_token = context.visitor
    has_sign_in = context.backend.policy().rules.identity is not None
    return Me(
        person.name, person.is_admin, person.for_users is None, csrf_token, person.is_read_only, has_sign_in
    )


async def sign_in_place(context: ApiContext, _: Input) -> SignInPlace:
    if (identity := context.backend.policy().rules.identity) is None:
        return SignInPlace()
    url = single_sign_on.console_url(context.backend, context.request) + single_sign_on.START
    return SignInPlace(url, urlsplit(identity.issuer).hostname)


async def sign_in(context: ApiContext, given: SignIn) -> Response:
    # Another site's form cannot send this type, so it cannot sign a browser in as someone else.
    if not context.request.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send the token as application/json.")
    if (await token_owner(context.backend, given.token)).groups is not None:
        raise HTTPException(
            400,
            "This takes the admin token or an approver's. For your own account, sign in at the identity provider.",
        )
    return _with_cookie(context, sealed_token(context.backend, given.token.strip()), TOKEN_COOKIE_SECONDS)


async def sign_out(context: ApiContext, _: Input) -> Response:
    """Declared as public and checked here, since a viewer may sign out, as may a user who has lost their role."""
    backend, request = context.backend, context.request
    if sign_ins.is_sign_in(cookie := cookie_of(backend, request)):
        checked_csrf_token(backend, request, cookie)
        await sign_ins.end(backend.store, cookie)
    else:
        await identify(backend, request)
    return _with_cookie(context, "", 0)


def _with_cookie(context: ApiContext, value: str, seconds: int) -> Response:
    response = json_response(Done())
    set_cookie(context.backend, response, value, seconds, context.request.headers.get("origin", ""))
    return response


OPERATIONS = [
    Operation("GET", "/api/me", "Whose token this is", who_am_i, Me),
    Operation("GET", "/api/sign-in", "Where to sign in", sign_in_place, SignInPlace, is_public=True),
    Operation("POST", "/api/sign-in", "Trade a token for a cookie", sign_in, Done, SignIn, is_public=True),
    Operation("POST", "/api/sign-out", "End the sign-in", sign_out, Done, is_public=True),
]
