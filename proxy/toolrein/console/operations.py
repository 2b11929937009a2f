"""An operation of the API is declared once. Its route, its checks and its OpenAPI entry follow from that."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from msgspec import Struct, ValidationError, convert
from msgspec.json import schema_components
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from toolrein import __version__
from toolrein.approvals.errors import DecisionError
from toolrein.console.backend import Backend
from toolrein.console.visitors import Visitor, identify
from toolrein.core import jsonio
from toolrein.core.errors import SetupError, StoreDown
from toolrein.policy.arguments import Malformed, parse_value

LARGEST_BODY = 8 << 20
_LARGEST_PUBLIC_BODY = 4096
Json = dict[str, Any]


class Input(Struct, forbid_unknown_fields=True):
    """A query or a body. A misspelt field is an error, since ignoring one could approve the wrong thing."""


class Problem(Struct):
    error: str


@dataclass
class ApiContext:
    backend: Backend
    request: Request

    @cached_property
    def visitor(self) -> Visitor:
        return identify(self.backend, self.request)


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
        return json_response(Problem(str(error)), error.status)
    if isinstance(error, StoreDown | SetupError):
        return json_response(Problem(str(error)), 503)
    return json_response(Problem("The request was cut short."), 400)


async def _serve(backend: Backend, operation: Operation, request: Request) -> Response:
    context = ApiContext(backend, request)
    if not operation.is_public:
        context.visitor = identify(backend, request)
    is_query = operation.method == "GET"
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
    token = {"type": "http", "scheme": "bearer", "description": "The admin token, or an approver's."}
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
