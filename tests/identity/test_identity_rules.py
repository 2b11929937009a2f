"""What `check` says of an `identity` section, and of rules that need one."""

import pytest
from click.testing import CliRunner

from toolrein.cli import main

IDENTITY = "identity: {issuer: 'https://login.example.com', audience: toolrein}\n"


@pytest.fixture
def check(tmp_path):
    def run(rules):
        (tmp_path / "rules.yaml").write_text(rules)
        return CliRunner().invoke(main, ["check", "--rules", str(tmp_path)])

    return run


@pytest.mark.parametrize(
    ("when", "name"), [("!verified", "verified"), ("groups.exists(g, g == 'a')", "groups")]
)
@pytest.mark.parametrize("place", ["tools: {pay: %s}", "tasks: {shop: {restrict: {pay: %s}}}"])
def test_a_condition_on_a_token_needs_a_provider(check, place, when, name):
    rules = place % f'{{rules: [{{when: "{when}", then: deny}}]}}'
    result = check(rules)
    assert result.exit_code and "rules.yaml:1" in result.output and f"reads `{name}`" in result.output
    assert check(IDENTITY + rules).exit_code == 0


@pytest.mark.parametrize("when", ["args.groups == 'verified'", "args.all.exists(groups, size(groups) > 1)"])
def test_other_uses_of_those_words_need_none(check, when):
    assert check(f'tools: {{pay: {{rules: [{{when: "{when}", then: deny}}]}}}}').exit_code == 0


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("https:", "http:", "expected an https URL"),
        ("https://", "", "expected an https URL"),
        (".com", ".com/.well-known/openid-configuration", "expected the issuer alone"),
        ("toolrein", "[]", "no token would be accepted"),
    ],
)
def test_a_provider_that_cannot_work_is_refused(check, old, new, problem):
    result = check(IDENTITY.replace(old, new))
    assert result.exit_code and problem in result.output


FOR_THE_CTO = """{pay: {rules: [{when: "user != 'cto'", then: deny}]}}"""
WITH_KEY = f"portal: {{key_sha256: {'a' * 64}}}"


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (f"tools: {FOR_THE_CTO}", "without `agents`, anyone can name any user"),
        (f"tools: {FOR_THE_CTO}\nagents: {{{WITH_KEY}}}", "whoever has the key of portal can name any user"),
        ("limits: [{per: user, usd: 5/day}]", "no token is required"),
    ],
)
def test_a_rule_on_users_that_a_header_can_pass_gets_a_warning(check, rules, words):
    result = check(IDENTITY + rules)
    assert result.exit_code == 0 and words in result.output
    assert "0 warnings" in check(rules).output


@pytest.mark.parametrize(
    "rules",
    [
        f"tools: {FOR_THE_CTO}\nlimits: [{{per: user, usd: 5/day}}]\nagents: {{staff: {{groups: [all]}}}}",
        f"agents: {{{WITH_KEY}, staff: {{groups: [all], restrict: {FOR_THE_CTO}}}}}",
        f"tools: {FOR_THE_CTO.replace('user !=', '!verified || user !=')}",
    ],
)
def test_one_that_needs_a_token_gets_none(check, rules):
    assert "0 warnings" in check(IDENTITY + rules).output


LEADS = "approvals: {approvers: {leads: {groups: [leads]}}}"


@pytest.mark.parametrize(
    ("keys", "rules", "is_warned"),
    [
        ("", LEADS, True),
        (", client_id: toolrein", LEADS, True),
        (", admins: [ops]", "", True),
        (", client_id: console", LEADS, False),
        (", client_id: console, admins: [ops]", "", False),
        ("", LEADS.replace("{approvers", "{self_approval: false, approvers"), False),
        (", viewers: [audit]", "", False),
        (", admins: [ops]", f"approvals: {{approvers: {{kim: {{token_sha256: {'b' * 64}}}}}}}", False),
    ],
)
def test_a_token_with_which_an_agent_could_approve_its_own_call_gets_a_warning(check, keys, rules, is_warned):
    result = check(IDENTITY.replace("}", keys + "}") + rules)
    assert result.exit_code == 0
    assert ("approve its own calls" in result.output) == is_warned == ("0 warnings" not in result.output)
