"""What needs no mitmproxy. Hosts here are strings: nothing connects to them."""

import os
import sys

import pytest
from click.testing import CliRunner

from toolrein.cli import main
from toolrein.core.errors import Refused, SetupError
from toolrein.intercept.destinations import check_egress, check_key_is_guarded, choose, upstreams_at
from toolrein.intercept.environment import forget_own_proxy
from toolrein.intercept.opening import protocol_of
from toolrein.rules.formats import is_listed
from toolrein.rules.loader import load_rules
from toolrein.transport.targets import Targets


@pytest.fixture
def load(tmp_path):
    def load(*texts):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.yaml").write_text(text, encoding="utf-8")
        return load_rules(tmp_path).rules

    return load


@pytest.mark.parametrize(
    ("entry", "host", "listed"),
    [
        ("Git.test", "GIT.test.", True),
        ("git.test", "a.git.test", False),
        ("*.git.test", "a.b.git.test", True),
        ("*.git.test", "git.test", False),
        ("*.git.test", "notgit.test", False),
        ("git.test:22", "git.test", False),
        ("*:443", "any.test", True),
        ("[::1]", "0:0:0:0:0:0:0:1", True),
        ("bücher.test", "xn--bcher-kva.test", True),
    ],
)
def test_egress_entries(entry, host, listed):
    assert is_listed((entry,), host, 443) is listed


@pytest.mark.parametrize("value", ["https://git.test", "['10.*']", "git.test:0", "git.test/path"])
def test_egress_takes_only_hosts(load, value):
    with pytest.raises(SetupError, match="expected a host"):
        load(f"egress: {value}")


def test_egress_joins_across_files(load):
    assert load("egress: a.test", "egress: [b.test]").egress == ("a.test", "b.test")


@pytest.mark.parametrize(
    ("host", "port", "names"),
    [
        ("API.llm.test.", 443, ["openai"]),
        ("api.llm.test", 8443, ["openai"]),
        ("box.test", 8000, ["b"]),
        ("box.test", 22, []),
    ],
)
def test_which_addresses_are_upstreams(load, host, port, names):
    rules = load(
        "upstreams: {openai: {url: 'https://api.llm.test/v1'}, b: {url: 'http://box.test:8000/v1', models: b}}"
    )
    assert [each.name for each in upstreams_at(Targets(rules, None).all.values(), [(host, port)])] == names


@pytest.mark.parametrize(
    ("path", "name"), [("/v1/messages", "anthropic"), ("/v1/chat/completions", "openai")]
)
def test_one_server_may_speak_two_dialects(load, path, name):
    rules = load(
        "upstreams: {openai: {url: 'http://x.test/v1'}, anthropic: {url: 'http://x.test', dialect: anthropic}}"
    )
    targets = upstreams_at(Targets(rules, None).all.values(), [("x.test", 80)])
    assert choose(targets, "POST", path, {})[0].name == name


def test_other_machines_get_neither_an_open_proxy_nor_a_free_key(load, monkeypatch):
    monkeypatch.setenv("A_KEY", "word")
    rules = load("upstreams: {openai: {url: 'http://x.test/v1', api_key_env: A_KEY}}")
    with pytest.raises(Refused, match="`egress`"):
        check_egress(rules, "192.0.2.1", [("git.test", 443)])
    with pytest.raises(Refused, match="`agents`"):
        check_key_is_guarded(rules, "192.0.2.1", Targets(rules, None).all["openai"])


@pytest.mark.parametrize(
    ("proxy", "kept"),
    [("http://127.0.0.1:8486", False), ("localhost:8486", False), ("http://127.0.0.1:3128", True)],
)
def test_the_gateway_uses_any_proxy_but_the_door(load, monkeypatch, proxy, kept):
    monkeypatch.setattr(os, "environ", {"HTTPS_PROXY": proxy})
    forget_own_proxy("127.0.0.1", 8486)
    rules = load("upstreams: {openai: {url: 'https://x.test/v1'}}")
    assert Targets(rules, None).all["openai"].proxy == (proxy if kept else None)


def test_a_request_line_is_recognised_however_it_is_split():
    line = b"\r\nPOST /v1/x HTTP/1.1\r\n"
    assert {protocol_of(line[:end]) for end in range(len(line))} == {None}
    assert [protocol_of(each) for each in (line, b"SSH-2.0-x", b"GET key\r\n")] == ["http", "other", "other"]


def test_python_3_11_is_told_plainly(monkeypatch):
    CliRunner().invoke(main, ["intercept", "--help"])  # imports are made under the true version
    monkeypatch.setattr(sys, "version_info", (3, 11, 0))
    result = CliRunner().invoke(main, ["intercept", "--addon-path"])
    assert (result.exit_code, "needs Python 3.12" in result.output) == (1, True)
