"""What the Helm chart renders, and what it refuses."""

import json
import re
import shutil
import subprocess

import pytest
from ruamel.yaml import YAML

from support.chart import CHART, DOCKERFILE, Refused, of_kind, render, selects
from support.dashboards import BOARDS, ROOT, need
from toolrein import __version__
from toolrein.server.listening import DRAIN_SECONDS
from toolrein.telemetry.telemetry import CLOSE_SECONDS

POSTGRES = {"url": "postgresql://toolrein@db:5432/toolrein", "sharedSecret": {"name": "shared"}}


def template(manifests):
    [workload] = of_kind(manifests, "StatefulSet").values()
    return workload["spec"]["template"]


def test_the_defaults_fit_the_image_and_the_drain():
    pod = template(render({}))["spec"]
    [container] = pod["containers"]
    assert f"\nUSER {pod['securityContext']['runAsUser']}\n" in DOCKERFILE
    assert "\nEXPOSE {} {}\n".format(*(each["containerPort"] for each in container["ports"])) in DOCKERFILE
    assert f"\nVOLUME {container['volumeMounts'][0]['mountPath']}\n" in DOCKERFILE
    assert "--host=0.0.0.0" in container["args"]
    assert container["securityContext"]["readOnlyRootFilesystem"]
    _, pause = container["lifecycle"]["preStop"]["exec"]["command"]
    assert pod["terminationGracePeriodSeconds"] > int(pause) + DRAIN_SECONDS + CLOSE_SECONDS
    assert YAML(typ="safe").load(CHART / "Chart.yaml")["appVersion"] == __version__


def test_the_proxys_service_can_keep_a_client_on_one_pod():
    services = of_kind(render({"service": {"sessionAffinity": "ClientIP"}}), "Service").values()
    assert [each["spec"].get("sessionAffinity") for each in services] == ["ClientIP", None]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": ""}, "Set `image`"),
        ({"replicas": 2}, "needs `postgres.url`"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"postgres": {"url": POSTGRES["url"]}}, "postgres.sharedSecret.name"),
        ({"postgres": {"password": {"name": "db"}}}, "`postgres.url` is not set"),
        ({"postgres": POSTGRES | {"url": "/data/toolrein.db"}}, "must begin with"),
        ({"postgres": POSTGRES | {"url": "postgresql://me:hunter2@db/toolrein"}}, "holds a password"),
        ({"postgres": POSTGRES | {"url": "postgresql://db/toolrein?password=hunter2"}}, "holds a password"),
        ({"rules": {"files": {"main.yaml": ""}, "existingConfigMap": "mine"}}, "not both"),
        ({"rules": {"files": {"team": "mode: shadow"}}}, "ends in .yaml"),
        ({"rules": {"files": {"main.yaml": {"mode": "shadow"}}}}, "main.yaml"),
        ({"ports": {"admin": 8484}}, "must differ"),
        ({"env": [{"name": "TOOLREIN_STORE", "value": "/tmp/x.db"}]}, "cannot set TOOLREIN_STORE"),
        ({"env": [{"name": "TOOLREIN_TLS_CERT", "value": "/tls/tls.crt"}]}, "plain HTTP"),
    ],
)
def test_values_that_would_not_work_are_refused(values, cause):
    with pytest.raises(Refused, match=re.escape(cause)) as refusal:
        render(values)
    assert "hunter2" not in str(refusal.value)


def test_rule_files_arrive_as_written_and_an_edit_restarts_no_pod():
    files = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("rules/*.yaml")}
    files["saved.YML"] = "\ufeff  # {{ .Release.Name }} 调研\r\n---\r\ntools: {}\r\n\r\n"
    before, after = (render({"rules": {"files": each}}) for each in (files, {"main.yaml": "mode: shadow"}))
    assert of_kind(before, "ConfigMap")["toolrein-rules"]["data"] == files
    assert template(before) == template(after)


def test_an_existing_configmap_is_mounted_and_not_replaced():
    manifests = render({"rules": {"existingConfigMap": "mine"}})
    assert not of_kind(manifests, "ConfigMap")
    assert {"name": "rules", "configMap": {"name": "mine"}} in template(manifests)["spec"]["volumes"]


def test_a_sidecar_joins_the_pod_as_written():
    opa = {"name": "opa", "image": "opa:local", "restartPolicy": "Always", "args": ["run", "--server"]}
    assert template(render({"initContainers": [opa]}))["spec"]["initContainers"] == [opa]


def test_a_release_selects_its_own_pods_alone_whatever_its_name():
    values = {"replicas": 2, "postgres": POSTGRES, "podLabels": {"team": "a"}}
    ours, theirs = render(values, "a" * 53), render(values, "b")
    [budget] = of_kind(ours, "PodDisruptionBudget").values()
    services = of_kind(ours, "Service")
    assert len(services) == 2 and max(map(len, services)) <= 63
    selectors = [each["spec"]["selector"] for each in services.values()]
    for labels in (*selectors, budget["spec"]["selector"]["matchLabels"]):
        assert selects(labels, template(ours)) and not selects(labels, template(theirs))


def test_a_packaged_chart_carries_the_shipped_dashboards(tmp_path):
    helm = need(shutil.which("helm"), "helm")
    subprocess.run([helm, "package", CHART, "--destination", tmp_path], check=True, capture_output=True)
    [package] = tmp_path.iterdir()
    maps = of_kind(render({"dashboards": {"enabled": True}}, chart=package), "ConfigMap").values()
    assert all(selects({"grafana_dashboard": "1"}, each) for each in maps)
    carried = {name: json.loads(text) for each in maps for name, text in each["data"].items()}
    assert carried == {f"toolrein-{name}.json": board for name, board in BOARDS.items()}


def test_the_values_in_the_manual_render():
    page = (ROOT / "docs/operate/kubernetes.md").read_text(encoding="utf-8")
    [example] = re.findall(r"```yaml not-rules\n(.*?)```", page, re.DOTALL)
    kinds = {each["kind"] for each in render(YAML(typ="safe").load(example))}
    assert kinds == {"StatefulSet", "Service", "PodDisruptionBudget", "ServiceMonitor", "ConfigMap"}
