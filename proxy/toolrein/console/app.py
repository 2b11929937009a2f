import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from toolrein.approvals.people import DecisionError, admin_token
from toolrein.console import hooks, single_sign_on
from toolrein.console.api import account, activity, approvals, overview, report, switches
from toolrein.console.operations import Backend, error_response, json_response, openapi_document, routes
from toolrein.core.errors import SetupError, StoreDown
from toolrein.store import Store

_STATIC = Path(__file__).with_name("static")
_PAGES = (
    "/",
    "/approvals",
    "/approvals/{id}",
    "/activity",
    "/activity/session",
    "/sessions",
    "/overview",
    "/switches",
)
_CONTENT_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    b" base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    b" require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = (
    (b"content-security-policy", _CONTENT_POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-resource-policy", b"same-origin"),
)


class _SecurityHeaders:
    """Tells browsers to run only our own files, to frame nothing, and to keep no data."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        caching = b"no-cache" if scope.get("path", "").startswith("/static/") else b"no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS, (b"cache-control", caching)]
            await send(message)

        await self._app(scope, receive, send_with_headers)


def sign_in_link(store: Store, admin_url: str, path: str = "/") -> str:
    """A link that signs the admin in. The token is in the fragment, which browsers send to no server."""
    return f"{admin_url.rstrip('/')}{path}#token={quote(admin_token(store), safe='')}"


def admin_app(
    backend: Backend,
    gather_metrics: Callable[[], Awaitable[None]] | None = None,
    serves_without_store: Callable[[], bool] = lambda: False,
) -> Starlette:
    inbox = approvals.Inbox(backend)
    api = [*approvals.operations(inbox), *activity.OPERATIONS, *overview.operations(inbox, backend)]
    api += [*report.OPERATIONS, *switches.OPERATIONS, *account.OPERATIONS]
    shell = (_STATIC / "index.html").read_bytes()
    # Some systems' own tables call these plain text, and a browser then refuses them.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")

    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(request: Request) -> Response:
        """All nodes lose a database together, so one that can serve without it must not be taken away."""
        if serves_without_store() and "strict" not in request.query_params:
            return PlainTextResponse("ok\n")
        try:
            await backend.store.run(lambda tx: tx.meta.put("ready", ""))  # only a write lets a call out
        except StoreDown:
            return PlainTextResponse("the store is not available\n", status_code=503)
        return PlainTextResponse("ok\n")

    async def metrics(request: Request) -> Response:
        if gather_metrics:
            await gather_metrics()
        is_prometheus = "x-prometheus-scrape-timeout-seconds" in request.headers
        scraper = request.client.host if is_prometheus and request.client else None
        body, content_type = backend.telemetry.render_metrics(request.headers.get("accept", ""), scraper)
        return Response(body, headers={"content-type": content_type})

    async def openapi(request: Request) -> Response:
        return json_response(openapi_document(api))

    async def page(request: Request) -> Response:
        return Response(shell, media_type="text/html")

    async def not_found(request: Request, error: Exception) -> Response:
        if request.method not in ("GET", "HEAD") or f"{request.url.path}/".startswith("/api/"):
            return await error_response(request, error)
        return Response(shell, 404, media_type="text/html")

    errors = (HTTPException, DecisionError, StoreDown, SetupError, ClientDisconnect)
    return Starlette(
        routes=[
            Route("/healthz", healthz),
            Route("/readyz", readyz),
            Route("/metrics", metrics),
            Route("/api/openapi.json", openapi),
            *routes(backend, api),
            *hooks.routes(backend),
            *single_sign_on.routes(backend),
            *(Route(path, page) for path in _PAGES),
            Mount("/static", StaticFiles(directory=_STATIC)),
        ],
        middleware=[Middleware(_SecurityHeaders)],
        exception_handlers={404: not_found, **dict.fromkeys(errors, error_response)},
    )
