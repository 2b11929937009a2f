import ssl
import stat

import openai
import pytest

from support.chat import tool
from support.door import Mitmdump, free_port
from support.proxy import HELLO, ProxyExited

RULES = "tools: {wipe: {deny: true}}"
ASK = HELLO | {"tools": [tool("search"), tool("wipe")]}


def test_reverse_mode_stands_in_for_the_provider_with_or_without_tls(start_door, upstream):
    door = start_door(RULES, args=["--mode", f"reverse:{upstream.root}"])
    door.client().chat.completions.create(**ASK)
    secure = door.connect(verify=ssl.create_default_context(cafile=door.ca))
    secure.post(door.root.replace("http:", "https:") + "/v1/chat/completions", json=ASK).raise_for_status()
    assert [each.tools for each in upstream.requests] == [["search"]] * 2


@pytest.mark.parametrize(
    ("mode", "message"), [("socks5", "--mode takes"), ("reverse:http://127.0.0.1:1", "is not an upstream")]
)
def test_a_mode_that_cannot_be_governed_is_an_error(start_door, mode, message):
    with pytest.raises(ProxyExited, match=f"Error: .*{message}"):
        start_door(args=["--mode", mode])


def test_the_ca_is_private_and_outlives_a_restart(start_door):
    door = start_door()
    first = door.ca.read_bytes()
    door.sdk().chat.completions.create(**HELLO)
    door.stop()
    assert door.process.returncode == 0
    door.restart()
    assert door.ca.read_bytes() == first
    assert stat.S_IMODE(door.ca.parent.stat().st_mode) == 0o700
    door.ca.with_name("mitmproxy-ca.pem").write_text("damaged")
    with pytest.raises(ProxyExited, match="Error: Cannot use the certificate authority"):
        door.restart()


def test_the_addon_governs_in_mitmdump_and_saves_no_secret(start_door, upstream):
    door = start_door(RULES, Mitmdump, args=["-w", "flows"])
    assert list(door.sdk().chat.completions.create(**ASK, stream=True))
    assert upstream.last.tools == ["search"]
    door.stop()
    flows = (door.folder / "flows").read_bytes()
    assert b"/v1/chat/completions" in flows
    assert b"x-toolrein-door" not in flows


def test_mitmdump_does_not_run_with_broken_rules(start_door):
    with pytest.raises(ProxyExited, match="toolrein did not start"):
        start_door("tools: {wipe: {denny: true}}", Mitmdump)


def test_a_request_fails_when_the_addon_raises(start_door, upstream):
    prelude = """
        from toolrein.intercept import destinations
        destinations.choose = lambda *_: 1 / 0
    """
    door = start_door(RULES, Mitmdump, prelude=prelude)
    with pytest.raises(openai.InternalServerError, match="toolrein failed"):
        door.sdk().chat.completions.create(**ASK)
    assert upstream.requests == []


def test_a_tunnel_closes_when_the_addon_raises(start_door, other):
    prelude = """
        from toolrein.intercept import addon
        addon.protocol_of = lambda *_: 1 / 0
    """
    door = start_door(RULES, Mitmdump, prelude=prelude)
    with pytest.raises((ssl.SSLEOFError, ConnectionError)), door.tunnel("localhost", other.port, "localhost"):
        pass


def test_a_request_fails_when_the_gateway_is_down(start_door, upstream):
    prelude = f"""
        import dataclasses
        from mitmproxy import ctx

        def client_connected(client):
            door = ctx.master.addons.get("toolrein")
            door.server = dataclasses.replace(door.server, url="http://127.0.0.1:{free_port()}")
    """
    door = start_door(RULES, Mitmdump, prelude=prelude)
    with pytest.raises(openai.InternalServerError) as failure:
        door.sdk().chat.completions.create(**ASK)
    assert (failure.value.status_code, upstream.requests) == (502, [])
