"""Whose credential reaches a cloud, and what happens when there is none."""

import json
import re
import ssl
from contextlib import closing

import pytest
import trustme
from botocore.exceptions import ClientError

from clouds import sdks
from clouds.mocks import AWS, CLIENT_TOKEN, ENTRA_TOKEN
from support.provider import raw_json
from support.proxy import HELLO, Proxy, ProxyExited, sha256

CLOUDS = """
upstreams:
  azure: {provider: azure, url: $PROVIDER}
  bedrock: {provider: bedrock, url: $PROVIDER, region: us-east-1}
  vertex: {provider: vertex, url: $PROVIDER}
"""
CLAUDE = {"anthropic_version": "1", "max_tokens": 9, "messages": HELLO["messages"]}
AZURE = "/openai/deployments/d/chat/completions"
BEDROCK = f"/model/{sdks.CLAUDE}/invoke"
VERTEX = "/v1/projects/p/locations/global/publishers/anthropic/models/claude:rawPredict"


def test_with_no_credential_a_clients_token_goes_on_and_anything_else_is_a_clear_error(start_proxy, provider):
    proxy = start_proxy(CLOUDS)
    for path, advice in (
        (AZURE, "Entra"),
        (BEDROCK, "AWS_ACCESS_KEY_ID"),
        (VERTEX, "GOOGLE_APPLICATION_CREDENTIALS"),
    ):
        answer = proxy.http.post(path, json=CLAUDE)
        assert answer.status_code == 502
        assert re.search(f"no credential for the upstream.*{advice}", answer.text)
    with pytest.raises(ClientError, match="no credential"):
        sdks.Boto3(proxy, True).ask()
    assert provider.requests == []
    for path in BEDROCK, VERTEX:
        assert proxy.http.post(
            path, json=CLAUDE, headers={"authorization": f"Bearer {CLIENT_TOKEN}"}
        ).is_success


def test_tokens_are_kept_until_they_expire_and_never_shown(
    start_proxy, provider, google, tmp_path, monkeypatch
):
    token = json.dumps({"accessToken": ENTRA_TOKEN, "expires_on": 2**32})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho \"$@\" >> {tmp_path}/asked\necho '{token}'\n")
    (tmp_path / "az").chmod(0o755)
    azure = {"AZURE_TOKEN_CREDENTIALS": "AzureCliCredential", "PATH": str(tmp_path)}
    proxy = start_proxy(CLOUDS, env=google | azure)
    for seconds in 1, 3600, 3600:
        monkeypatch.setattr(provider, "token_seconds", seconds)
        assert proxy.http.post(VERTEX, json=CLAUDE).is_success
        assert proxy.http.post(AZURE, json=HELLO, headers={"api-key": "the-client's"}).is_success
    assert len(provider.google_tokens) == 2
    assert (tmp_path / "asked").read_text().count("cognitiveservices.azure.com") == 1
    provider.script(raw_json({"error": f"{ENTRA_TOKEN} has expired"}, status=401))
    assert proxy.http.post(AZURE, json=HELLO).json() == {"error": "[REDACTED:provider_key] has expired"}


def test_a_clouds_key_never_goes_to_another_provider_and_no_path_is_doubled(start_proxy, provider):
    proxy = start_proxy(
        "upstreams: {anthropic: {url: $PROVIDER/claude}}\npassthrough: [/claude/*, /api/v1/key]"
    )
    for path, cloud in (
        (AZURE, "azure"),
        ("/openai/v1/responses", "azure"),
        (BEDROCK, "bedrock"),
        (VERTEX, "vertex"),
    ):
        answer = proxy.http.post(path, json=CLAUDE, headers={"api-key": "k"})
        assert (answer.status_code, f"`provider: {cloud}`" in answer.text) == (404, True)
    proxy.http.post("/openai/v1/chat/completions", json=HELLO)
    proxy.http.get("/claude/v1/skills", headers={"anthropic-version": "1"})
    proxy.http.get("/api/v1/key")
    assert provider.written == ["/v1/chat/completions", "/claude/v1/skills", "/api/v1/key"]


class Secure(Proxy):
    def _addresses(self, earlier):
        super()._addresses(earlier)
        found = re.findall(r"https://127.0.0.1:\d+(?=\D)", self.log)
        return len(found) == 2 and found


@pytest.mark.parametrize("workers", ["1", "2"])
def test_boto3_is_an_agent_by_its_access_key_id_over_tls(provider, tmp_path, workers):
    authority, pem, ca = trustme.CA(), tmp_path / "both.pem", tmp_path / "ca.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(ca)
    rules = CLOUDS + f"agents: {{shop: {{key_sha256: {sha256('trk_shop')}}}}}"
    args = ["--tls-cert", pem, "--tls-key", pem, "--workers", workers]
    request = {"modelId": sdks.CLAUDE, "body": json.dumps(CLAUDE)}
    with Secure(tmp_path, provider, rules, env=AWS, args=args) as proxy:
        with closing(sdks.bedrock_runtime(proxy.root, "trk_shop", verify=str(ca))) as client:
            assert json.load(client.invoke_model(**request)["body"])["content"][0]["text"] == "OK."
        with (
            closing(sdks.bedrock_runtime(proxy.root, verify=str(ca))) as client,
            pytest.raises(ClientError, match="Unrecog"),
        ):
            client.invoke_model(**request)
        assert (
            proxy.connect(verify=ssl.create_default_context(cafile=ca))
            .get(f"{proxy.admin}/healthz")
            .is_success
        )
        proxy.stop()
    assert "trk_shop" not in str(provider.last.headers)


def test_a_certificate_that_cannot_be_used_stops_the_start(start_proxy, tmp_path):
    (tmp_path / "cert.pem").write_text("no certificate")
    with pytest.raises(ProxyExited, match="Cannot serve TLS"):
        start_proxy(CLOUDS, args=["--tls-cert", tmp_path / "cert.pem"])
