"""Finding calls and reading sessions in Chromium, with 2,000 calls by 30 users on record."""

import time

import pytest
from playwright.sync_api import expect

from support.agent import Agent
from support.approvals import hold
from support.audit_records import append, request, verdict
from support.proxy import json_lines, sha256
from support.script import call, reply
from toolrein.console.app import sign_in_link
from toolrein.store import open_store
from toolrein.store.audit.queries import iso_time

RULES = f"""\
defaults: {{on_deny: message, max_risk: critical}}
tools:
  "send_*": {{risk: high}}
  "read_*": {{args: {{path: {{under: [/workspace]}}}}}}
limits: [{{per: user, usd: 5/day}}]
prices: {{"test-model": {{input: 1, output: 1}}}}
approvals:
  hold: 100s
  approvers:
    alice: {{token_sha256: "{sha256("alice-token")}"}}
"""
START = int(time.time()) // 3600 * 3600 - 3 * 86_400
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module", autouse=True)
def _history(proxy):
    records = [verdict("early", time=START - 60, user="rare@example.com", tool="first_call")]
    for n in range(2000):
        user = f"user{n % 30}@example.com"
        records.append(verdict(n, time=START + 60 * n, user=user, session=f"s{n % 90}", arguments={"n": n}))
    for n in range(560):
        turn = {"time": START + 130_000 + n, "session": "long", "request_id": f"r{n}"}
        records += [verdict(f"long{n}", **turn), request(**turn)]
    records.append(request(time=START, session="talk", model="homemade", cost_micro_usd=None))
    with open_store(str(proxy.store)) as store:
        append(store, *records)


@pytest.fixture
def visit(page, proxy):
    def visit(path):
        with open_store(str(proxy.store)) as store:
            page.goto(sign_in_link(store, proxy.admin, path))

    return visit


@pytest.fixture
def stop(proxy):
    """Runs `toolrein stop`, and resumes after the test."""
    stopped = []

    def stop(*args):
        stopped.append(args)
        assert proxy.cli("stop", *args).exit_code == 0

    yield stop
    for args in stopped:
        proxy.cli("resume", *args)


def fits(page):
    page.locator(".count").evaluate("(count) => { count.textContent = 160; }")
    overflows = "(each) => each.scrollWidth > each.clientWidth"
    return not any(page.locator(selector).evaluate(overflows) for selector in ("html", ".bar nav"))


def test_calls_are_found_by_user_and_time_as_the_command_line_finds_them(page, proxy, visit):
    def short_search(route):  # as on a log too long for one request
        if "before=" in route.request.url:
            return route.continue_()
        first = route.fetch().json()
        return route.fulfill(json=first | {"calls": [], "older": first["before"]})

    page.route("**/api/calls?user=rare*", short_search)
    visit("/activity")
    page.get_by_label("User").fill("rare@example.com")
    expect(page.locator(".call summary")).to_contain_text(["first_call"])
    expect(page.locator(".call .user")).to_have_text(["rare@example.com"])

    since, until = iso_time(START + 60 * 7), iso_time(START + 60 * 97)
    page.goto(f"{proxy.admin}/activity?user=user7@example.com&since={since}&until={until}")
    expect(page.locator(".gist")).to_have_text(["n 67", "n 37", "n 7"])
    for command in (["list", "--json"], ["export"]):
        found = proxy.cli(
            "audit", *command, "--user", "user7@example.com", "--since", since, "--until", until
        )
        assert [row["arguments"]["n"] for row in json_lines(found.stdout)] == [7, 37, 67]
    page.get_by_label("From").fill(page.get_by_label("Until").input_value())
    page.get_by_label("Until").fill("")
    expect(page.locator(".gist").first).to_have_text("n 1987")
    assert f"since={until}" in page.url.replace("%3A", ":")
    page.set_viewport_size(PHONE)
    assert fits(page)
    page.goto(f"{proxy.admin}/activity?since=yesterday")
    expect(page.locator(".banners")).to_contain_text("is not a date")


def test_the_place_in_the_list_survives_back_and_reload(page, visit):
    visit("/activity?user=user3@example.com")
    page.get_by_role("button", name="Older").click()
    expect(page.locator(".call")).to_have_count(17)
    row = page.locator(".call").last
    row.locator("summary").click()
    row.get_by_role("link").scroll_into_view_if_needed()
    top = page.evaluate("() => scrollY")
    assert top > 0
    row.get_by_role("link").click()
    expect(page.locator(".timeline > li").first).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(row.get_by_role("link")).to_be_in_viewport()
        expect(page.get_by_label("User")).to_have_value("user3@example.com")
        assert page.evaluate("() => scrollY") == top
    page.get_by_role("button", name="Newer").click()
    expect(page.locator(".call")).to_have_count(50)


def test_a_session_shows_its_whole_total_true_turn_numbers_and_no_false_price(page, proxy, visit):
    visit("/activity/session?agent=default&session=long")
    totals = ["560", "0", "6,720", "$3.64"]
    expect(page.locator(".tiles dd")).to_have_text(totals)
    expect(page.locator(".timeline h2").last).to_have_text("Turn 560")
    page.get_by_role("link", name="Earlier turns").click()
    expect(page.locator(".timeline h2").first).to_have_text("Turn 361")
    expect(page.locator(".call")).to_have_count(100)
    expect(page.locator(".tiles dd")).to_have_text(totals)

    page.goto(f"{proxy.admin}/activity/session?agent=default&session=talk")
    expect(page.locator(".timeline > li")).to_contain_text(["homemade · 12 tokens · no price"])
    expect(page.locator(".tiles dd").last).to_have_text("Unknown")


def test_refused_requests_and_stops_are_listed_with_their_reasons(
    page, proxy, provider, admin, visit, stop, unique
):
    headers = {"x-toolrein-session": unique, "x-toolrein-user": "kim"}
    assert proxy.post(headers, model="homemade").is_error
    name = f"send_{unique}"
    provider.script(reply(call(name)))
    waiting = hold(proxy, Agent(proxy, name, session=unique).say)
    stop("--tool", name)
    admin("alice-token").post(f"/api/approvals/{waiting.id}/approve").raise_for_status()
    assert waiting.turn.calls == []
    stop("--agent", "default")
    assert proxy.post(headers).is_error

    visit(f"/activity?session={unique}&verdict=denied")
    expect(page.locator(".call .pill.bad")).to_have_text(["stopped", "stopped", "refused"])
    expect(page.locator(".call .reason")).to_contain_text(
        ["stopped", "Approved, then refused", "no known price"]
    )
    expect(page.locator(".calls")).not_to_contain_text("banned")
    calls = admin("alice-token").get(f"/api/calls?session={unique}").json()["calls"]
    assert [each["tool"] for each in calls] == [name]
    page.get_by_label("Verdict").select_option("Refused requests")
    expect(page.locator(".call .tool")).to_have_text(["Model request"] * 2)


def test_banners_and_old_refusals_follow_the_rules(page, proxy, provider, visit, stop, unique):
    name = f"read_{unique}"
    provider.script(reply(call(name, path="/srv/b")))
    Agent(proxy, name).say()
    visit(f"/activity?tool={name}")
    expect(page.locator(".reason")).to_contain_text("rules.yaml:4")
    expect(page.locator(".outdated")).to_have_count(0)
    stop("--all")
    try:
        assert proxy.edit_rules("mode: shadow\n" + RULES)
        expect(page.locator(".reason")).to_contain_text("the rules have changed since")
        expect(page.locator(".banners")).to_contain_text("calls still run")
        expect(page.locator(".banners")).not_to_contain_text("stopped")
        assert not proxy.edit_rules("tols: {}")
        page.get_by_role("link", name="See the error").click()
        expect(page).to_have_url(f"{proxy.admin}/overview#rules")
        expect(page.locator("main")).to_contain_text("tols")
    finally:
        proxy.edit_rules(RULES)


def test_people_get_pages_and_plain_words_and_programs_get_json(page, proxy, admin, visit):
    page.set_viewport_size(PHONE)
    visit("/aprovals")
    expect(page.get_by_role("heading", name="There is no such page")).to_be_visible()
    assert fits(page)
    assert admin().get("/aprovals").status_code == 404
    assert admin().get("/api/aprovals").json() == {"error": "Not Found"}
    assert "Bearer" in admin().get("/api/calls").json()["error"]

    page.request.post(f"{proxy.admin}/api/sign-in", data={"token": "alice-token"})
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator(".toasts")).to_contain_text("signed in again since this page was loaded")
    page.context.clear_cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator(".toasts")).to_have_text("You are signed out. Sign in again.")
