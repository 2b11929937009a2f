"""What the docs say that a notification carries in clear."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import Queue
from threading import Thread

import pytest

from support.provider import call, reply

KEY = "ghp" + "_" + "Fake0Key1" * 4
PERSONAL = "mei@example.com 4111111111111111"
TEXT = f"{PERSONAL} {KEY} 10.0.0.7 EMP-123456"
RULES = """
upstreams: {openai: {url: $PROVIDER/v1}}
defaults: {max_risk: high}
tools: {send: {risk: high, redact: [pin]}}
redact: {upstream: [secrets, pii], patterns: {employee: 'EMP-\\d{6}'}}
approvals: {hold: 0.05s, notify: [{kind: webhook, url_env: HOOK}]}
"""


@pytest.fixture
def receiver():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.put(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies = Queue()
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_personal_data_and_the_user_are_in_clear_and_credentials_are_not(start_proxy, provider, receiver):
    proxy = start_proxy(RULES, env={"HOOK": f"http://127.0.0.1:{receiver.server_port}/"})

    def held(label):
        provider.script(reply(call("send", text=TEXT, pin="2468")))
        proxy.post(
            {"x-toolrein-user": label, "x-toolrein-session": label},
            messages=[{"role": "user", "content": f"{TEXT} 2468"}],
            tools=[{"type": "function", "function": {"name": "send", "parameters": {"type": "object"}}}],
        ).raise_for_status()
        return receiver.bodies.get(timeout=10)["data"]

    label = "ana@example.com EMP-654321"
    shown = f"{PERSONAL} [REDACTED:github_token] [REDACTED:private_ip] [REDACTED:employee]"
    data = held(label)
    assert data["arguments"] == {"text": shown, "pin": "[REDACTED:field]"}
    assert data["request"] == f"{shown} 2468"
    assert data["user"] == data["session"] == proxy.audit()[0]["user"] == label
    data = held(KEY)
    assert data["user"].startswith("redacted-") and KEY not in json.dumps(data)
