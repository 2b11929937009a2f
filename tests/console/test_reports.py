"""The overview, the report and the audit log agree, also in a browser behind a proxy that ends TLS."""

import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import product

import pytest
from playwright.sync_api import expect

from support.apps import APPS
from support.audit_records import append, request, verdict
from support.conformance import AWS, LOOK, OVERPAY, RULES
from support.provider import Usage, reply
from support.proxy import Proxy, json_lines, sha256
from toolrein.core.records import Refusal
from toolrein.store import open_store

APPROVERS = f"""approvals:
  console_url: https://localhost:PORT
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}"}}
    bob: {{token_sha256: "{sha256("bob-token")}", for_users: ["chat-*"]}}
"""
OWN_RULES = RULES.replace("approvals: {hold: 25s}", APPROVERS).replace(
    "limits:\n", "limits:\n  - {per: all, usd: 100/month}\n"
)


def get(proxy, path, token="alice-token", **query):
    return proxy.http.get(
        f"{proxy.admin}/api/{path}", params=query, headers={"authorization": f"Bearer {token}"}
    )


@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_the_console_the_report_and_the_log_agree_in_every_dialect(engine, request, tmp_path, provider):
    proxy = Proxy(tmp_path, provider, OWN_RULES.replace(":PORT", ""), env=AWS)
    if engine == "postgres":
        proxy.store = request.getfixturevalue("database")
        proxy._env = AWS | {name: value for name, value in os.environ.items() if name.startswith("TOOLREIN_")}
    with proxy:
        for dialect, stream in product(APPS, (False, True)):
            provider.script(reply(LOOK, OVERPAY, usage=Usage(1000, 50, cached=800)))
            assert APPS[dialect](proxy, "look", "pay", stream=stream, user=f"{dialect}-{stream}").say().calls
        requests = [
            each
            for each in json_lines(proxy.cli("audit", "export", "--events").stdout)
            if each["kind"] == "request"
        ]
        calls = proxy.audit()
        assert len(calls) == 4 * len(APPS)
        for by in ("agent", "user", "session", "model", "task", "tool"):
            rows = get(proxy, "report", by=by, since="1h").json()["rows"]
            assert rows == json_lines(proxy.cli("report", "--by", by, "--json").stdout)
            logged = {field: Counter() for field in ("requests", "calls", "refused", "tokens", "cost_usd")}
            for each in calls + (requests if by != "tool" else []):
                logged["calls" if "tool" in each else "requests"][each[by]] += 1
                logged["refused"][each[by]] += each.get("verdict") == "denied"
                logged["tokens"][each[by]] += sum(
                    each.get("usage", {}).get(n, 0) for n in ("input", "output")
                )
                logged["cost_usd"][each[by]] += each["cost_usd"]
            for field, sums in logged.items():
                assert {row["name"]: row[field] for row in rows if row[field]} == pytest.approx(dict(+sums))
        totals = get(proxy, "overview").json()["totals"]
        assert (totals["allowed"], totals["denied"]) == (len(calls) / 2,) * 2
        assert totals["usd"] == pytest.approx(sum(each["cost_usd"] for each in requests))

        his = {"chat-False", "chat-True"}
        assert {row["name"] for row in get(proxy, "report", "bob-token", by="user").json()["rows"]} == his
        assert {row["user"] for row in get(proxy, "sessions", "bob-token").json()["sessions"]} == his
        assert get(proxy, "report", "bob-token", by="model").status_code == 403
        for wrong in ({"since": "soon"}, {"by": "colour"}, {"since": "1h", "until": "2h"}):
            assert get(proxy, "report", **wrong).status_code == 400
        ever = get(proxy, "overview", since="0001-01-01", until="9999-12-31").json()
        assert ever["totals"]["usd"] == totals["usd"]


@contextmanager
def tls_front(folder, target):
    """Ends TLS on a port of its own, and relays to the loopback port that `target()` gives."""
    key, certificate = folder / "key.pem", folder / "cert.pem"
    options = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(
        ["openssl", *options, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as front,
                socket.create_connection(("127.0.0.1", target())) as back,
            ):
                while True:
                    source = select.select([front, back], [], [])[0][0]
                    if not (data := source.recv(65536)):
                        return
                    (back if source is front else front).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def a_busy_day(now):
    """2,000 calls by 30 users in 100 sessions, then three sessions that stand out."""
    for n in range(2000):
        who = {"time": now - (2000 - n) * 20, "session": f"s{n // 20}", "user": f"user{n // 20 % 30}"}
        who |= {"agent": ["support", "sales"][n // 20 % 2], "model": "test-model"}
        refused = {"verdict": "denied", "reason": "guard", "rule": "rules.yaml:9"} if n % 10 == 0 else {}
        yield request(**who)
        yield verdict(n, arguments={"q": n}, cost_micro_usd=0, **who, **refused)
    yield request(time=now, session="talk", user="<b>mei</b>", model="local", cost_micro_usd=None)
    yield request(
        time=now, session="poor", refusal=Refusal("budget", "Spent.", None), usage=None, cost_micro_usd=0
    )
    yield from (verdict(f"r{n}", time=now, session="stuck", cost_micro_usd=0) for n in range(5))


def test_an_operator_finds_who_spent_what_through_a_tls_proxy(browser, tmp_path, provider):
    with (
        tls_front(tmp_path, lambda: int(proxy.admin.rpartition(":")[2])) as port,
        Proxy(tmp_path, provider, OWN_RULES.replace("PORT", str(port)), env=AWS) as proxy,
        browser.new_context(ignore_https_errors=True, base_url=f"https://localhost:{port}") as context,
    ):
        with open_store(str(proxy.store)) as store:
            append(store, *a_busy_day(time.time()))
        expect.set_options(timeout=20_000)
        page = context.new_page()
        page.goto("/overview?period=day#token=alice-token")
        expect(page.locator(".tiles")).to_contain_text("$3.00and 12 unpriced tokens")
        assert "at least $3.0000" in proxy.cli("report").stdout
        expect(page.locator(".tiles")).to_contain_text("200and 1 request")
        expect(page.get_by_role("listitem").filter(has_text="stuck")).to_contain_text("3 repeats")
        expect(page.locator(".gauge")).to_contain_text("used since")
        expect(page.locator("#rules")).to_contain_text("loaded")
        page.get_by_role("link", name="Model", exact=True).click()
        expect(page.get_by_role("row").filter(has_text="local")).to_contain_text("No price")
        page.get_by_role("link", name="User", exact=True).click()
        expect(page.get_by_text("The dearest 10 of 32")).to_be_visible()
        page.reload()
        page.get_by_role("link", name="user3", exact=True).click()
        expect(page.get_by_text("1 to 4 of 4")).to_be_visible()
        page.get_by_label("User").fill("<b>mei</b>")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_role("rowheader")).to_contain_text(["talk default · <b>mei</b>"])

        page.goto("/sessions")
        expect(page.get_by_label("From")).to_be_empty()
        page.get_by_role("link", name="Next").click()
        expect(page.get_by_text("51 to 100 of 103")).to_be_visible()
        page.reload()
        expect(page.get_by_text("51 to 100 of 103")).to_be_visible()

        page.goto("/overview")
        page.get_by_text("Choose a range").click()
        page.get_by_label("From").fill("2020-01-01T00:00")
        page.get_by_label("Until").fill("2020-02-01T00:00")
        page.get_by_role("button", name="Show").click()
        expect(page.get_by_text("No traffic in this period.")).to_be_visible()
