"""The proxy port, as an ASGI application."""

import secrets
from contextlib import ExitStack

from toolrein.core.errors import ProxyError, StoreDown, UpgradeRefused
from toolrein.core.identity import Identity
from toolrein.core.log import log, log_bug
from toolrein.enforcement.sessions import check_still_admitted
from toolrein.gateway.identity import check_owner, identify, take_token
from toolrein.gateway.passthrough import count_tokens, pass_through
from toolrein.gateway.pipeline import Pipeline, prepare
from toolrein.gateway.routes import Route, check_passes, route_for
from toolrein.gateway.services import Services
from toolrein.gateway.side_routes import handler_for
from toolrein.oidc import Verifier
from toolrein.policy.policy import Policy
from toolrein.transport.compression import decompress
from toolrein.transport.downstream import Client, ClientLeft, Message, Receive, Send
from toolrein.transport.providers import PROVIDERS
from toolrein.transport.upstream import UpstreamError


class Overloaded(ProxyError):
    status = 503
    code = "overloaded"
    retry_may_help = True


class Gateway:
    def __init__(self, services: Services, max_requests: int) -> None:
        self._services = services
        self._max_requests = max_requests
        self.open_requests = 0
        self._verifier = Verifier()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        client = Client(scope, receive, send)
        route = route_for(client.method, client.raw_path, client.headers, self._services.targets.providers)
        self.open_requests += 1
        try:
            with ExitStack() as closing:
                await self._serve(client, route, closing)
        except ClientLeft:
            pass
        except UpstreamError as error:
            await client.respond(error.status, error.headers, error.body)
        except StoreDown as error:
            log.error("%s", error)
            await _fail(
                client, route, StoreDown("toolrein's store is not available, so nothing can be released.")
            )
        except ProxyError as error:
            # A refusal is kept by frames that it refers to, with the whole request.
            error.__traceback__ = None
            await _fail(client, route, error)
        except Exception as error:
            log_bug("serving a request", error)
            await _fail(client, route, ProxyError("toolrein failed. Its log has the cause."))
        finally:
            self.open_requests -= 1

    async def _serve(self, client: Client, route: Route, closing: ExitStack) -> None:
        services = self._services
        try:
            request_id = self.admit(client)
            if client.headers.get("upgrade", "").lower() == "websocket":
                raise UpgradeRefused("toolrein cannot judge calls on a WebSocket. Use HTTP.")
            # The key is checked before the body is read, and again if the rules changed meanwhile.
            policy = services.policy
            identity = await self.identify(policy, client, route.task, request_id)
            handler = None if route.kind or route.lacks else handler_for(client.method, route.at_maker)
            if route.kind is None and handler is None:
                check_passes(client.method, route, policy.rules)
            body = await decompress(await client.body(), client.headers.get("content-encoding", ""))
            if route.kind is None and policy.rules.identity:
                await check_owner(services, identity, route.at_maker.path)
            while services.policy is not policy:
                earlier, policy = policy, services.policy
                if identity.user_verified:
                    check_still_admitted(identity, earlier, policy)
                else:
                    identity = await self.identify(policy, client, route.task, request_id)
            if route.kind is None:
                await (handler or pass_through)(services, client, route, identity, body)
                return
            flow, filters = await prepare(services, client, route, identity, body, closing)
        except ProxyError as error:
            if not error.is_recorded:
                services.telemetry.request_failed(route.dialect.name, error.status, error.code)
            raise
        if route.kind == "generate":
            await Pipeline(services, client, flow, filters).run()
        else:
            await count_tokens(services, client, flow)

    def admit(self, client: Client) -> str:
        """Give a request its id, or raise Overloaded."""
        request_id = "req_" + secrets.token_hex(12)
        client.our_headers[b"x-toolrein-request-id"] = request_id.encode()
        if self.open_requests - self._services.waiter.count > self._max_requests:
            client.our_headers[b"retry-after"] = b"1"
            raise Overloaded("toolrein has too many open requests. Try again shortly.")
        return request_id

    async def identify(self, policy: Policy, client: Client, task: str | None, request_id: str) -> Identity:
        settings, user = policy.rules.identity, None
        if settings and (token := take_token(policy, settings, client)):
            user = await self._verifier.verify(settings, token)
        return identify(policy, client.headers, task, self._services.digest_key, request_id, user)


async def _fail(client: Client, route: Route, error: ProxyError) -> None:
    if client.started:
        return  # the server then drops the connection, which tells the client that the reply is not whole
    headers = [
        (b"content-type", b"application/json"),
        (b"x-should-retry", b"true" if error.retry_may_help else b"false"),
        *PROVIDERS[route.dialect.provider].error_headers(error.status),
    ]
    await client.respond(error.status, headers, route.dialect.error_body(error))
