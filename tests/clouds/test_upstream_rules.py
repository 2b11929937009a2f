from dataclasses import replace

import pytest
from click.testing import CliRunner

from toolrein.cli import main
from toolrein.intercept.destinations import choose
from toolrein.rules.loader import build_rules, read_sources
from toolrein.transport.targets import Targets

URL = "url: 'http://127.0.0.1'"


@pytest.fixture
def written(tmp_path):
    def write(upstreams):
        (tmp_path / "rules.yaml").write_text(f"upstreams: {{{upstreams}}}")
        return tmp_path

    return write


@pytest.mark.parametrize(
    ("upstreams", "status", "said"),
    [
        (f"openai: {{{URL}, fallback: bakup}}, backup: {{{URL}, models: m}}", 1, 'Did you mean "backup"'),
        (f"openai: {{{URL}, fallback: b}}, b: {{{URL}, fallback: openai}}", 1, "cycle"),
        (f"openai: {{{URL}, fallback: anthropic}}", 1, "nothing is translated"),
        ("bedrock: {provider: bedrock}", 1, "needs `url` or `region`"),
        (f"azure: {{{URL}}}", 1, "`provider: azure`"),
        (f"openai: {{{URL}, region: us-east-1}}", 1, "works only with"),
        (f"openai: {{{URL}, headers: {{Authorization: x}}}}", 1, "api_key_env"),
        (f"a: {{{URL}, models: 'gpt-*'}}, b: {{{URL}, models: gpt-4o}}", 0, "upstreams.b: nothing can reach"),
        (
            "a: {provider: vertex, region: us}, b: {provider: vertex, region: eu}",
            0,
            "upstreams.b: nothing can reach",
        ),
    ],
)
def test_check_names_what_is_wrong_with_an_upstream(written, upstreams, status, said):
    result = CliRunner().invoke(main, ["check", "--rules", str(written(upstreams))])
    assert (result.exit_code, said in result.output) == (status, True), result.output


def test_a_region_gives_the_address_and_a_fallback_is_not_the_default(written):
    folder = written(
        "west: {provider: bedrock, region: us-west-2}, east: {provider: bedrock, region: us-east-1, fallback: west}"
    )
    ruleset = build_rules(read_sources(folder))
    assert not ruleset.warnings
    assert (
        Targets(ruleset.rules, None).choose("bedrock", "m").server
        == "bedrock-runtime.us-east-1.amazonaws.com:443"
    )


def test_an_upstream_that_is_only_named_azure_speaks_openai(written):
    targets = Targets(build_rules(read_sources(written(f"azure: {{{URL}, models: m}}"))).rules, None)
    assert targets.choose("openai", "m").name == "azure"


def test_a_fallback_gets_no_credential_of_the_clients(written):
    folder = written(f"openai: {{{URL}, fallback: b}}, b: {{provider: azure, {URL}}}")
    target = replace(Targets(build_rules(read_sources(folder)).rules, None).all["b"], is_fallback=True)
    names = ["authorization", "api-key", "x-amz-security-token", "ocp-apim-subscription-key", "accept"]
    assert target.headers([(name, "x") for name in names], None) == [("accept", "x")]
    url = target.url("/v1/responses", "key=k&access_token=t&a=1", None, "/v1/responses")
    assert url.path_qs == "/openai/v1/responses?a=1"


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("azure", "/openai/deployments/d/chat/completions"),
        ("bedrock", "/model/arn%3Aaws%3Abedrock%2Fabc/converse"),
        ("vertex", "/v1beta1/projects/p/locations/l/publishers/google/models/m:generateContent"),
    ],
)
def test_an_intercepted_request_to_a_cloud_keeps_its_path(written, provider, path):
    rules = build_rules(
        read_sources(written(f"openai: {{{URL}}}, cloud: {{provider: {provider}, {URL}}}"))
    ).rules
    targets = Targets(rules, None).all
    assert choose([targets["openai"], targets["cloud"]], "POST", path, {}) == (targets["cloud"], path)
