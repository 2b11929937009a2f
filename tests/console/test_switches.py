"""Stop switches in the console, the API and the commands, and what they leave in records and advice."""

import json

import openai
import pytest
from playwright.sync_api import expect

from support.agent import Agent
from support.proxy import json_lines
from support.script import call, reply
from toolrein.approvals.stops import set_switch
from toolrein.store import open_store

ENV = {"TOOLREIN_ADMIN_TOKEN": "admin-token"}
RULES = """\
defaults: {max_reasks: 1}
tools:
  "web_*": {risk: low}
  send_mail: {risk: low}
  fetch_page: {retry: 0, fallback: fetch_copy}
  look_once: {rate: 1/hour}
  read_file: {args: {path: {under: [/workspace]}}}
"""


@pytest.fixture
def switch(proxy, admin):
    """Throws a switch by the API. Whatever is left on is resumed afterwards."""
    client = admin("admin-token")

    def switch(name="", stopped=True, scope="tool", **more):
        body = {"scope": scope, "name": name, "stopped": stopped, **more}
        return client.put("/api/switches", json=body).raise_for_status().json()

    yield switch
    for stop in client.get("/api/switches").json()["stops"]:
        switch(stop["name"], False, stop["scope"])


@pytest.fixture
def offered(proxy, provider):
    """Traffic has offered `web_search`, and a model has misspelt it."""
    provider.script(reply(call("web_serach")), reply("Sorry."))
    Agent(proxy, "web_search").say()


@pytest.fixture
def advice(proxy, provider):
    """What the model is told of a refused call."""

    def advice(refused, *tools):
        provider.script(reply(refused), reply("Sorry."))
        Agent(proxy, *tools).say()
        return provider.last.json["messages"][-1]["content"]

    return advice


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("web_serach", ["web_search"]),
        ("web_serach, send_mail", ["web_search", "send_mail"]),
        ("sned_*", []),
        ("mail", ["send_mail"]),
        *((name, None) for name in ("WEB_SEARCH", "web_*", "send_*", "fetch_copy", "*")),
    ],
)
def test_a_name_that_matches_no_tool_is_stopped_with_a_warning(offered, switch, name, meant):
    answer = switch(name)
    (stop,) = answer["stops"]
    assert stop["warning"] == answer["warning"]
    assert (answer["warning"] and answer["warning"]["suggestions"]) == meant


def test_a_tool_that_was_stopped_before_it_was_seen_is_refused(proxy, switch, advice, admin, unique):
    done = proxy.cli("stop", "--tool", unique)
    assert done.exit_code == 0 and "may stop nothing" in done.stderr and "Stopped" not in done.stdout
    assert "an operator has stopped" in advice(call(unique), unique)
    assert admin("admin-token").get("/api/switches").json()["stops"][0]["warning"] is None


def test_the_commands_suggest_keep_a_new_reason_and_name_the_stop_that_holds(proxy, offered, switch):
    assert "Did you mean web_search?" in proxy.cli("stop", "--tool", "web_serach").stderr
    proxy.cli("stop", "--tool", "web_*", "--why", "first")
    assert "new reason" in proxy.cli("stop", "--tool", "web_*", "--why", "second").stdout
    proxy.cli("stop", "--tool", "web_*")
    assert json_lines(proxy.cli("stop", "--list", "--json").stdout)[-1]["why"] == "second"
    assert "still stopped by the switch for tool web_*" in proxy.cli("resume", "--tool", "web_serach").stdout
    assert [line.split("  ", 1)[1] for line in proxy.cli("stop", "--history").stdout.splitlines()[-3:]] == [
        "stopped tool web_*  by admin: first",
        "stopped tool web_*  by admin: second",
        "resumed tool web_serach  by admin",
    ]


@pytest.mark.parametrize(
    ("other", "resumed", "whole", "part"),
    [
        (("tool", "web_*"), ("tool", "web_search"), 1, 0),
        (("tool", "web_search"), ("tool", "web_*"), 0, 1),
        (("tool", "send_mail"), ("tool", "web_*"), 0, 0),
        (("all", ""), ("agent", "default"), 1, 0),
        (("agent", "default"), ("all", ""), 1, 0),
        (("tool", "send_mail"), ("all", ""), 0, 1),
    ],
)
def test_a_resume_names_the_stops_that_still_hold(switch, other, resumed, whole, part):
    for scope, name in (other, resumed):
        switch(name, scope=scope)
    answer = switch(resumed[1], False, resumed[0])
    assert (len(answer["still_stopped_by"]), len(answer["partly_stopped_by"])) == (whole, part)


def test_only_the_records_say_who_stopped_it_and_why(proxy, provider, switch, unique):
    switch("send_*", why="wrong list")
    provider.always(reply(call("send_mail")))
    turn = Agent(proxy, "send_mail", session=unique).say()
    assert {(row["reason"], row["detail"]) for row in proxy.audit(session=unique)} == {
        ("banned", "the tool `send_*` was stopped by admin: wrong list")
    }
    switch(scope="all", why="wrong list")
    with pytest.raises(openai.PermissionDeniedError) as refused:
        Agent(proxy, session=unique).say()
    told = turn.response.text + json.dumps(provider.last.json) + refused.value.response.text
    assert "admin" not in told and "wrong list" not in told
    with open_store(str(proxy.store)) as store:
        ((_, body),) = store.read_sync(lambda tx: tx.audit.bodies_after(tx.audit.last_number() - 1, 1))
    assert json.loads(body)["refusal"]["message"] == "Everything was stopped by admin: wrong list."


def test_advice_names_no_tool_that_is_stopped_or_out_of_limits(proxy, provider, switch, advice):
    provider.script(reply(call("look_once")))
    Agent(proxy, "look_once").say()
    switch("look_u*")
    for name in ("look_up", "lookup"):
        said = advice(call(name), "look_up", "look_under", "look_once", "look_at")
        assert "you may use: `look_at`." in said
    assert "Call it again" in advice(call("read_file", path="/etc"), "read_file")
    switch("read_file")
    assert "Call it again" not in advice(call("read_file", path="/etc"), "read_file")


@pytest.mark.parametrize("stopped", [False, True])
def test_a_stopped_fallback_is_not_recommended(proxy, provider, switch, stopped):
    switch("fetch_copy", stopped)
    provider.script(reply(call("fetch_page")), reply(call("fetch_page")), reply("Sorry."))
    agent = Agent(proxy, "fetch_page", "fetch_copy")
    agent.say()
    agent.give("Error: timed out")
    said = provider.last.json["messages"][-1]["content"]
    assert "may not be tried again" in said and ("Use `fetch_copy` instead" in said) is not stopped


def test_the_page_says_what_each_switch_really_did(page, proxy, offered, switch):
    def stop(name, why=""):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Reason").fill(why)
        page.get_by_role("button", name="Stop the tool").click()
        expect(page.get_by_label("Name")).to_have_value("")

    def flip(tx):
        for n in range(30):
            set_switch(tx, "tool", "old", n % 2 == 0, "mei", None, 1e9 + n)

    with open_store(str(proxy.store)) as store:
        store.run_sync(flip)
    page.goto(f"{proxy.admin}/switches#token=admin-token")
    said, rows, history = (
        page.locator(".switch-outcome"),
        page.locator(".stops li"),
        page.locator(".switch-history .event"),
    )
    stop("web_serach", "leaks")
    expect(page.locator("datalist option[value=web_search]")).to_be_attached()
    expect(said).to_contain_text("may stop nothing")
    page.get_by_role("button", name="Stop web_search").click()
    expect(said).to_have_text("The tool web_search is stopped.")
    stop("web_search", "<b>still</b> leaks")
    expect(rows.last).to_contain_text("<b>still</b> leaks")
    stop("web_*")
    rows.filter(has_text="still").get_by_role("button", name="Resume").click()
    expect(said).to_contain_text("still stopped by the switch for the tool web_*")
    expect(history.first).to_contain_text("admin resumed the tool web_search")
    expect(history).to_have_count(20)
    page.get_by_role("button", name="Show older").click()
    expect(history.filter(has_text="mei")).to_have_count(30)

    for name in ("web_serach", "web_*"):
        switch(name, False)
    assert proxy.edit_rules(RULES + "mode: shadow\n")
    page.get_by_label("What to stop").select_option("all")
    page.get_by_role("button", name="Stop everything").click()
    expect(said).to_have_text("Everything would be stopped, but still runs in shadow mode.")
    expect(rows).to_contain_text(["not enforced"])
    page.get_by_role("link", name="Approvals").click()
    expect(page.locator(".banners")).to_contain_text("in shadow mode calls still run")
    assert "Stopped" not in proxy.cli("stop", "--tool", "send_mail").stdout
    assert proxy.edit_rules(RULES)
