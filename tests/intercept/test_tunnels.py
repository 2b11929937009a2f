"""The choice of a layer, from bytes alone. Nothing connects."""

import ssl
from contextlib import suppress
from types import SimpleNamespace

import pytest


def greeting(sni):
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname=sni).do_handshake()
    return sent.read()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:(ldap3|pyasn1)")  # imported by mitmproxy
@pytest.mark.usefixtures("authority")
@pytest.mark.parametrize(("sni", "chosen"), [("llm.test", "ClientTLSLayer"), ("git.test", "TCPLayer")])
def test_an_address_is_decrypted_if_its_whole_greeting_names_an_upstream(sni, chosen):
    from mitmproxy import connection, options
    from mitmproxy.addons.proxyserver import Proxyserver
    from mitmproxy.proxy import context, layers

    from toolrein.intercept.addon import layer_for

    settings = options.Options()
    Proxyserver().load(settings)

    def choose(data):
        tunnel = context.Context(connection.Client(peername=("::1", 1), sockname=("::1", 2)), settings)
        tunnel.server.address = ("192.0.2.1", 443)
        layers.modes.HttpProxy(tunnel)
        choice = SimpleNamespace(context=tunnel, data_client=lambda: data, data_server=bytes)
        return layer_for(choice, lambda names: ("llm.test", 443) in names)

    whole = greeting(sni)
    assert [choose(whole[:end]) for end in (1, 5, len(whole) - 1)] == [None] * 3
    assert type(choose(whole)).__name__ == chosen
