"""The mitmproxy addon. mitmproxy carries on when a hook raises, so each of ours turns an error into a refusal."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mitmproxy import connection, ctx, exceptions, http, tls
from mitmproxy.net.http.url import parse_authority
from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.tls import parse_client_hello
from mitmproxy.proxy.mode_specs import ProxyMode, RegularMode, ReverseMode
from yarl import URL

from toolrein.core.errors import BadRequest, ProxyError
from toolrein.core.log import log, log_bug
from toolrein.intercept import destinations
from toolrein.intercept.destinations import HostPort
from toolrein.intercept.opening import protocol_of
from toolrein.server import Server
from toolrein.transport.targets import Target

_DOOR_HEADER = "x-toolrein-door"
_ADDRESSED = "toolrein.addressed"
_IDLE_SECONDS = 24 * 3600  # a held reply is silent, and the gateway has time limits of its own


def is_supported(mode: ProxyMode) -> bool:
    return isinstance(mode, RegularMode) or (
        isinstance(mode, ReverseMode) and mode.scheme in ("http", "https")
    )


class InterceptAddon:
    name = "toolrein"

    def __init__(self, server: Server | None = None) -> None:
        self.server = server

    def running(self) -> None:
        if not ctx.options.has_changed("tcp_timeout"):
            ctx.options.update(tcp_timeout=_IDLE_SECONDS)

    def client_connected(self, client: connection.Client) -> None:
        if not is_supported(client.proxy_mode) or client.transport_protocol != "tcp":
            client.error = "toolrein serves TCP, in the modes regular and reverse:http(s)."

    def http_connect(self, flow: http.HTTPFlow) -> None:
        with _refusing(flow):
            if self._admit(flow.client_conn, [(flow.request.host, flow.request.port)]) and not flow.response:
                # Answering CONNECT ourselves keeps mitmproxy from connecting to the provider.
                flow.response = http.Response.make(200)
                flow.response.headers.clear()

    def next_layer(self, choice: layer.NextLayer) -> None:
        context = choice.context
        if context.server.address is None:
            return  # not in a tunnel yet: `http_connect` or `requestheaders` comes next
        try:
            choice.layer = layer_for(choice, lambda names: bool(self._admit(context.client, names)))
        except Exception as error:
            _report(error)
            choice.layer = _Closed(context)
        if choice.layer is None:
            raise exceptions.AddonHalt  # or mitmproxy would guess, where we wait for more bytes

    def tls_clienthello(self, hello: tls.ClientHelloData) -> None:
        # Of one HTTP/2 connection's requests, mitmproxy would let only five reach the gateway at once.
        hello.context.client.alpn = b"http/1.1"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        with _refusing(flow):
            request, client = flow.request, flow.client_conn
            request.headers.pop(_DOOR_HEADER, None)
            if flow.response:
                return  # another addon has answered
            if targets := self._admit(client, _addresses(flow)):
                self._redirect(flow, targets)
            elif client.tls or isinstance(client.proxy_mode, ReverseMode):
                raise ProxyError("This host is not an upstream in toolrein's rules. Connect again.")
            request.stream = True

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        _restore(flow)
        if flow.response and flow.response.raw_content is None:
            flow.response.stream = True

    def error(self, flow: http.HTTPFlow) -> None:
        _restore(flow)

    def _live_server(self) -> Server:
        if self.server is None:
            raise ProxyError("toolrein is not running. mitmproxy's log has the cause.")
        return self.server

    def _admit(self, client: connection.Client, addresses: list[HostPort]) -> list[Target]:
        """The upstreams that any of a request's names stand for. With none, every name must pass `egress`."""
        services = self._live_server().services
        targets = destinations.upstreams_at(services.targets.all.values(), addresses)
        if not targets:
            destinations.check_egress(services.policy.rules, client.peername[0], addresses)
        return targets

    def _redirect(self, flow: http.HTTPFlow, targets: list[Target]) -> None:
        request, services, gateway = flow.request, self._live_server().services, URL(self._live_server().url)
        path, mark, query = request.path.partition("?")
        headers = {name.lower(): value for name, value in request.headers.items()}
        target, local_path = destinations.choose(targets, request.method, path, headers)
        destinations.check_key_is_guarded(services.policy.rules, flow.client_conn.peername[0], target)
        flow.metadata[_ADDRESSED] = (request.scheme, request.host, request.port, request.path)
        request.scheme, request.host, request.port = "http", str(gateway.host), gateway.port or 80
        request.path = local_path + mark + query
        request.headers[_DOOR_HEADER] = f"{services.intercept_secret}:{target.name}"


def _addresses(flow: http.HTTPFlow) -> list[HostPort]:
    """Every name that the client gave its destination. A server may go by any of them."""
    request = flow.request
    hosts = [request.host, flow.client_conn.sni]
    addresses = [(host, request.port) for host in hosts if host]
    for authority in filter(None, [request.authority, *request.headers.get_all("host")]):
        host, port = parse_authority(authority, check=False)
        addresses.append((host, port or request.port))
    return addresses


def _restore(flow: http.HTTPFlow) -> None:
    """Undo the redirect, so that a flow that is shown or saved names the provider and holds no secret of ours."""
    request = flow.request
    request.headers.pop(_DOOR_HEADER, None)
    if addressed := flow.metadata.pop(_ADDRESSED, None):
        request.scheme, request.host, request.port, request.path = addressed


@contextmanager
def _refusing(flow: http.HTTPFlow) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        refusal = (
            error if isinstance(error, ProxyError) else ProxyError("toolrein failed. Its log has the cause.")
        )
        body = {"error": {"message": refusal.message, "type": "toolrein_error", "code": refusal.code}}
        headers = {"content-type": "application/json", "x-should-retry": "false"}
        flow.request.stream = False
        flow.response = http.Response.make(refusal.status, json.dumps(body), headers)
        _report(error)


def _report(error: Exception) -> None:
    if isinstance(error, ProxyError):
        log.warning("Refused: %s", error.message)
    else:
        log_bug("intercepting a request", error)


class _Closed(layer.Layer):
    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)


def layer_for(choice: layer.NextLayer, admit: Callable[[list[HostPort]], bool]) -> layer.Layer | None:
    """Choose whether a tunnel is decrypted, read as plain HTTP or relayed untouched. None waits for more bytes.

    `admit` returns whether the names are an upstream's, or raises to refuse them.
    """
    context, data = choice.context, choice.data_client()
    assert context.server.address
    host, port = context.server.address
    protocol = protocol_of(data)
    if isinstance(context.client.proxy_mode, ReverseMode) or admit([(host, port)]):
        return _decrypted(context) if protocol == "tls" else _http(context)
    if protocol == "http":
        return _http(context)  # each request has a Host of its own
    if protocol == "tls":
        try:
            hello = parse_client_hello(data)
        except ValueError:
            raise BadRequest("A TLS greeting could not be read, so its host is not known.") from None
        if hello is None:
            return None
        if hello.sni and admit([(host, port), (hello.sni, port)]):
            return _decrypted(context)
    elif protocol is None and not choice.data_server():
        return None
    return layers.TCPLayer(context, ignore=True)


def _http(context: Context) -> layer.Layer:
    return layers.HttpLayer(context, HTTPMode.transparent)


def _decrypted(context: Context) -> layer.Layer:
    """A layer that speaks TLS with the client only, since the gateway connects to the provider."""
    tls = layers.ClientTLSLayer(context)
    tls.child_layer = _http(context)
    return tls
