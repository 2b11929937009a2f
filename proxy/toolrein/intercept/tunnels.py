"""What becomes of a tunnel: decrypted, read as plain HTTP, relayed untouched, or closed."""

from collections.abc import Callable

from mitmproxy.proxy import commands, events, layer, layers
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HTTPMode
from mitmproxy.proxy.layers.tls import parse_client_hello
from mitmproxy.proxy.mode_specs import ReverseMode

from toolrein.core.errors import BadRequest
from toolrein.intercept.destinations import HostPort
from toolrein.intercept.opening import protocol_of


class Closed(layer.Layer):
    def _handle_event(self, event: events.Event) -> layer.CommandGenerator[None]:
        if isinstance(event, events.Start):
            yield commands.CloseConnection(self.context.client)


def layer_for(choice: layer.NextLayer, admit: Callable[[list[HostPort]], bool]) -> layer.Layer | None:
    """None asks for more bytes. `admit` says whether the names are an upstream's, or raises to refuse them."""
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
    """TLS with the client alone: it is the gateway that connects to the provider."""
    tls = layers.ClientTLSLayer(context)
    tls.child_layer = _http(context)
    return tls
