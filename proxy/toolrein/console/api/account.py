from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from toolrein.console.operations import ApiContext, Input, Operation, json_response, set_cookie, token_owner


class SignIn(Input):
    token: str


class Done(Struct):
    pass


class Me(Struct):
    name: str
    is_admin: bool
    sees_everyone: bool
    csrf_token: str | None


async def who_am_i(context: ApiContext, _: Input) -> Me:
    person, csrf_token = context.visitor
    return Me(person.name, person.is_admin, person.for_users is None, csrf_token)


async def sign_in(context: ApiContext, given: SignIn) -> Response:
    # Another site's form cannot send this type, so it cannot sign a browser in as someone else.
    if not context.request.headers.get("content-type", "").lower().startswith("application/json"):
        raise HTTPException(415, "Send the token as application/json.")
    token_owner(context.backend, given.token)
    return _with_cookie(context, given.token.strip())


async def sign_out(context: ApiContext, _: Input) -> Response:
    return _with_cookie(context, None)


def _with_cookie(context: ApiContext, token: str | None) -> Response:
    response = json_response(Done())
    set_cookie(context.backend, context.request, response, token)
    return response


OPERATIONS = [
    Operation("GET", "/api/me", "Whose token this is", who_am_i, Me),
    Operation("POST", "/api/sign-in", "Trade a token for a cookie", sign_in, Done, SignIn, is_public=True),
    Operation("POST", "/api/sign-out", "Remove the cookie", sign_out, Done),
]
