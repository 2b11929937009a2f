import json
import re
import shutil
import subprocess
import sys

import pytest

from support.dashboards import ALERTS, BOARDS, FOLDER, ROOT, VARIABLE, need, queries, yaml


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_dashboards_match_their_source(tmp_path):
    def files(folder):
        return {path.name: path.read_text(encoding="utf-8") for path in folder.iterdir()}

    run(sys.executable, FOLDER / "generate.py", tmp_path)
    assert files(tmp_path) == files(FOLDER / "grafana"), "run: python dashboards/generate.py"


@pytest.mark.parametrize("name", ["overview", "tools", "cost", "governance", "audit"])
def test_a_dashboard_is_described_and_fits_any_grafana(name):
    board = BOARDS[name]
    variables = {variable["name"]: variable for variable in board["templating"]["list"]}
    assert {"agent", "task"} <= set(variables)
    cells = []
    for panel in board["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"], panel["title"]
        source = variables[VARIABLE.fullmatch(panel["datasource"]["uid"])[1]]
        assert (source["type"], source["query"]) == ("datasource", panel["datasource"]["type"])
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        assert x + w <= 24, panel["title"]
        cells += [(column, row) for column in range(x, x + w) for row in range(y, y + h)]
    assert len(cells) == len(set(cells)), "panels overlap"


def test_alerts_fire_when_they_should():
    promtool = need(shutil.which("promtool"), "promtool")
    run(promtool, "check", "config", FOLDER / "prometheus.yml")
    run(promtool, "test", "rules", "tests/observability/alerts.test.yml")


def test_every_alert_has_a_case_and_is_documented():
    cases = yaml("tests/observability/alerts.test.yml")["tests"]
    fired = {
        check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check
    }
    documented = set(
        re.findall(r"`(Toolrein\w+)`", (ROOT / "docs/observe/grafana.md").read_text(encoding="utf-8"))
    )
    assert fired == documented == {rule["alert"] for rule in ALERTS}


def test_compose_validates_and_runs_the_demo_only_on_request():
    program = shutil.which("docker-compose") or shutil.which(ROOT / ".cache/compose/bin/docker-compose")
    need(program, "docker-compose")
    usual = set(run(program, "config", "--services").split())
    assert set(run(program, "--profile", "demo", "config", "--services").split()) - usual == {"demo"}


def test_compose_pins_images_stays_on_loopback_and_mounts_real_files():
    compose = yaml("docker-compose.yml")
    dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8")
    assert "\nHEALTHCHECK " in dockerfile and re.search(r"\nUSER [1-9]", dockerfile)
    for name, service in compose["services"].items():
        if "build" not in service:
            exact = r":v?\d+\.\d+\.\d+$|^postgres:\d+\.\d+$"  # its full versions have two parts
            assert re.search(exact, service["image"]) and service["healthcheck"], name
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", [])), name
        for volume in service["volumes"]:
            source = volume.split(":")[0]
            assert source in compose["volumes"] or ((ROOT / source).exists() and volume.endswith(":ro"))


def test_logql_anchors_its_patterns_and_selects_a_stream_with_no_service():
    """Loki reads a bare `run.*` as "contains", and rejects a selector that the empty string satisfies."""
    for name, query in queries("loki", service=""):
        patterns = re.findall(r"=~`(.*?)`", query)
        assert patterns and all(each[0] == "^" and each[-1] == "$" for each in patterns), name
        assert re.search(r'{[^}]*=~"\.\+"', query), name


def test_prometheus_scrapes_every_proxy_of_the_stack():
    proxies = {name for name, each in yaml("docker-compose.yml")["services"].items() if "build" in each}
    jobs = yaml("dashboards/prometheus.yml")["scrape_configs"]
    targets = {target for job in jobs for each in job["static_configs"] for target in each["targets"]}
    assert targets == {f"{name}:8485" for name in proxies}


def test_datasources_link_to_each_other_and_name_services_of_the_stack():
    sources = yaml("dashboards/provisioning/datasources/toolrein.yml")["datasources"]
    services = yaml("docker-compose.yml")["services"]
    assert set(re.findall(r'"datasourceUid": "(\w+)"', json.dumps(sources))) <= {s["uid"] for s in sources}
    for source in sources:
        host, port = source["url"].removeprefix("http://").split(":")
        assert f":{port}/" in services[host]["healthcheck"]["test"][-1]


def test_loki_shows_late_records_for_as_long_as_it_takes_them():
    loki = yaml("dashboards/loki.yml")
    looks_back = loki["ingester"]["query_store_max_look_back_period"]
    assert looks_back == loki["limits_config"]["reject_old_samples_max_age"]
    # With any other store, that setting stops Loki from starting.
    assert {period["object_store"] for period in loki["schema_config"]["configs"]} == {"filesystem"}
