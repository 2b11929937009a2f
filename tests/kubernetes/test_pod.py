"""The chart's command, environment, mounts, probes and preStop hook, run against the real program."""

import socket

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.chart import Pod, can_confine, of_kind, project, refuses_connections, render
from support.provider import Gate, call, reply
from support.proxy import HELLO, eventually, json_lines, sha256

TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]
KEYS = {"keys": {"PROVIDER_KEY": "provider-key"}}
SERVICE_LINKS = {"TOOLREIN_PORT": "tcp://127.0.0.1:8484", "TOOLREIN_ADMIN_PORT": "tcp://127.0.0.1:8485"}
# The Prometheus Operator gives these to every sample, and renames ours if they clash.
TARGET_LABELS = {"job", "instance", "namespace", "service", "pod", "container", "endpoint"}


@pytest.fixture
def rules(provider):
    return {
        "main.yaml": f"upstreams: {{openai: {{url: '{provider.url}', api_key_env: PROVIDER_KEY}}}}\n"
        f"agents: {{support: {{key_sha256: '{sha256('agent-key')}'}}}}\n"
    }


@pytest.fixture
def pod(tmp_path, rules):
    def make(name, secrets=KEYS, **values):
        with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
            ports = {"proxy": one.getsockname()[1], "admin": other.getsockname()[1]}
        values |= {"host": "127.0.0.1", "ports": ports, "preStopSeconds": 0, "envSecrets": ["keys"]}
        values |= {"rules": {"files": rules}, "serviceMonitor": {"enabled": True}}
        return Pod(render(values), tmp_path / name, secrets, SERVICE_LINKS)

    return make


def ask(pod, **options):
    url = pod.behind(of_kind(pod.manifests, "Service")["toolrein"])
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="agent-key", max_retries=0, http_client=pod.http)
    return client.chat.completions.create(**HELLO, tools=TOOLS, **options)


def stop_during_a_stream(pod, provider):
    gate = Gate()
    provider.script(reply(call("search", q="x"), text="Looking.", gate=gate))
    chunks = ask(pod, stream=True)
    next(chunks)
    assert pod.exec(*pod.container["lifecycle"]["preStop"]["exec"]["command"]).returncode == 0
    pod.process.terminate()
    eventually(lambda: refuses_connections(pod.ports["proxy"]))
    gate.set()
    choices = [choice for chunk in chunks for choice in chunk.choices]
    assert "search" in [each.function.name for choice in choices for each in choice.delta.tool_calls or []]
    assert choices[-1].finish_reason == "tool_calls"
    assert pod.process.wait(pod.spec["terminationGracePeriodSeconds"]) == 0


def test_a_pod_on_sqlite_serves_follows_its_configmap_and_drains(pod, provider, rules):
    def tools_shown():
        ask(running)
        return "tools" in provider.last.json

    with pod("pod") as running:
        assert running.probe("livenessProbe") and running.probe("readinessProbe")
        assert tools_shown()
        assert provider.last.headers["authorization"] == "Bearer provider-key"
        samples = [s for family in text_string_to_metric_families(running.scrape()) for s in family.samples]
        assert sum(each.value for each in samples if each.name == "toolrein_requests_total") == 1
        assert not {label for each in samples for label in each.labels} & TARGET_LABELS

        folder = running.mounts["rules"]
        project(folder, rules | {"team.yaml": "tools: {search: {deny: true}}"})
        eventually(lambda: not tools_shown())
        project(folder, rules | {"team.yaml": "tools: {search: {deny: maybe}}"})
        eventually(lambda: "toolrein_rules_valid 0" in running.scrape())
        assert not tools_shown() and running.probe("readinessProbe")
        project(folder, rules)
        eventually(tools_shown)

        stop_during_a_stream(running, provider)
    listed = running.exec("toolrein", "audit", "list", "--json")
    assert [(row["tool"], row["verdict"]) for row in json_lines(listed.stdout)] == [("search", "allowed")]
    assert (running.mounts["state"] / "toolrein.db.key").exists()


def test_pods_on_postgresql_share_a_limit_drain_and_outlive_the_database(pod, provider, rules, postgres):
    rules["limits.yaml"] = "tools: {search: {rate: 1/day}}\ndefaults: {on_deny: message}"
    secrets = KEYS | {"db": {"password": postgres.password}, "shared": {"secret": "5a" * 32}}
    url = postgres.emptied().replace(f":{postgres.password}", "")
    database = {"url": url, "password": {"name": "db"}, "sharedSecret": {"name": "shared"}}
    values = {"secrets": secrets, "replicas": 2, "postgres": database}

    with pod("first", workers=2, **values) as first, pod("second", **values) as second:
        assert first.probe("readinessProbe") and second.probe("readinessProbe")
        stop_during_a_stream(first, provider)
        provider.script(reply(call("search", q="y")))
        assert not ask(second).choices[0].message.tool_calls
        assert all(any(each.mounts["state"].glob("postgres-*.*.head")) for each in (first, second))
        verified = second.exec("toolrein", "audit", "verify")
        assert verified.returncode == 0, verified.stdout + verified.stderr

        postgres.stop()
        try:
            assert not second.probe("readinessProbe")
            assert second.probe("livenessProbe")
        finally:
            postgres.start()
        eventually(lambda: second.probe("readinessProbe"))


def test_these_pods_are_not_root_and_write_only_to_their_volumes(pod):
    if not can_confine():
        pytest.skip("there are no user namespaces here, so the pods run unconfined")
    idle = pod("pod")
    assert idle.exec("id", "-u").stdout == "10001\n"
    places = {"root": idle.root, **idle.mounts}
    writable = {name for name, path in places.items() if idle.exec("touch", path / "file").returncode == 0}
    assert writable == {"state", "tmp"}
