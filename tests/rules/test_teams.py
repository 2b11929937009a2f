"""An agent's own limits, models and upstreams, as the rules are loaded and reviewed."""

import pytest
from click.testing import CliRunner

from toolrein.cli import main
from toolrein.cli.check import review
from toolrein.core.errors import Refused, UnknownRoute
from toolrein.core.text import digest
from toolrein.policy.limits import shared_meters
from toolrein.policy.policy import Policy
from toolrein.transport.targets import Targets

URL = "url: 'http://localhost:1'"


def agent(keys):
    return f"agents: {{a: {{key_sha256: {'ab' * 32}, {keys}}}, b: {{key_sha256: {'cd' * 32}}}}}\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (agent("upstream: opnai"), 'no such upstream (found "opnai"). Did you mean "openai"?'),
        (agent("upstream: []"), "agents.a.upstream: is empty"),
        (agent("models: []"), "agents.a.models: is empty"),
        (agent("limits: [{per: user}]"), "limits nothing"),
        (agent("limits: [{per: user, calls: 1}, {per: user, calls: 1}]"), "already defined"),
        (
            agent("upstream: t") + f"upstreams: {{t: {{{URL}}}, openai: {{{URL}, fallback: t}}}}",
            "belongs to a, and other agents would reach it",
        ),
    ],
)
def test_a_mistake_is_an_error(errors, text, said):
    [error] = errors(text)
    assert said in str(error)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (agent("limits: {per: user, tools: 'tag:web', calls: 1}"), "no tool has this tag"),
        (agent("limits: {per: user, tools: x, usd: 1}"), "none of its `tools` has a `cost`"),
        (agent("limits: {per: user, tools: x, calls: 1}, restrict: {x: {deny: true}}"), "it is banned"),
        (agent("limits: {per: agent, calls: 9}") + "limits: {per: all, calls: 5}", "always wins"),
        (agent("limits: {per: user, calls: 5}") + "limits: {per: user, calls: 9}", None),
        (agent("upstream: [t, u]") + f"upstreams: {{t: {{{URL}}}, u: {{{URL}}}}}", "t comes first"),
        (agent("upstream: t") + f"upstreams: {{t: {{{URL}, fallback: u}}, u: {{{URL}}}}}", None),
    ],
)
def test_what_has_no_effect_is_a_warning(load, text, said):
    assert [said in str(each) for each in review(load(text))] == ([True] if said else [])


@pytest.mark.parametrize("place", ["tools: %s", "tasks: {shop: {restrict: %s}}"])
def test_a_check_that_no_entry_names_is_a_warning(load, place):
    checks = "checks: {crm: {url: 'http://127.0.0.1:1'}, fraud: {url: 'http://127.0.0.1:2'}}\n"
    [warning] = load(checks + place % "{pay: {checks: [crm]}}").warnings
    assert "checks.fraud: is never asked" in str(warning)


def test_a_global_counter_keeps_the_key_that_stores_have(load):
    limit = "limits: [{per: agent, usd: 5/day}]"
    keys = [meter.key for meter, _ in shared_meters(Policy(load(agent(limit) + limit)), 0)]
    assert keys[0] == digest("limit", "agent", "a", "*", "usd", "day")
    assert len(set(keys)) == 3


def test_a_teams_cloud_account_and_its_fallback_are_nobody_elses_default(load):
    azure = f"{URL}, provider: azure"
    rules = load(agent("upstream: t") + f"upstreams: {{t: {{{azure}, fallback: u}}, u: {{{azure}}}}}").rules
    targets = Targets(rules, None)
    assert [targets.choose(api, "m", agent="a").name for api in ("azure", "openai")] == ["t", "t"]
    with pytest.raises(UnknownRoute):
        targets.choose("azure", "m", agent="b")


def test_an_intercepted_request_gets_its_agents_account_at_that_address(load):
    targets = Targets(
        load(agent("upstream: t") + f"upstreams: {{t: {{{URL}}}, openai: {{{URL}}}}}").rules, None
    )
    for addressed in ("t", "openai"):
        assert [targets.choose("openai", "m", addressed, who).name for who in "ab"] == ["t", "openai"]
    with pytest.raises(Refused):
        targets.choose("anthropic", "m", "anthropic", "a")


def test_check_counts_own_limits_and_points_at_a_team_in_a_subfolder(tmp_path):
    def check():
        return CliRunner().invoke(main, ["check", "--rules", str(tmp_path)]).output

    (tmp_path / "company.yaml").write_text("limits: {per: all, calls: 9}")
    (tmp_path / "teams").mkdir()
    (tmp_path / "teams/a.yaml").write_text(agent("limits: {per: user, calls: 1}"))
    assert "teams/a.yaml: warning: has `agents`, but subfolders are not read" in check()
    (tmp_path / "a.yaml").symlink_to("teams/a.yaml")
    assert "2 agents, 2 limits, 0 warnings" in check()
