"""Renders the Helm chart, and runs its pod as a kubelet would, with the installed program for an image."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import httpx2
from ruamel.yaml import YAML

from support.dashboards import ROOT, need
from support.proxy import PATIENCE_SECONDS, TOOLREIN, eventually

CHART = ROOT / "charts/toolrein"
DOCKERFILE = (ROOT / "Dockerfile").read_text(encoding="utf-8")
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", DOCKERFILE, re.MULTILINE)[1])
ENTRYPOINT = ENTRYPOINT[ENTRYPOINT.index("--") + 1 :]  # what the image's init process starts


class Refused(Exception):
    pass


def render(values, release="toolrein", chart=CHART):
    command = [need(shutil.which("helm"), "helm"), "template", release, chart, "--values", "-"]
    given = json.dumps({"image": "toolrein:local"} | values)
    done = subprocess.run(command, input=given, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise Refused(done.stderr)
    return [each for each in YAML(typ="safe").load_all(done.stdout) if each]


def of_kind(manifests, kind):
    return {each["metadata"]["name"]: each for each in manifests if each["kind"] == kind}


def selects(labels, thing):
    return labels.items() <= thing["metadata"]["labels"].items()


def refuses_connections(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


def project(folder, files):
    """Write a ConfigMap's volume as the kubelet does: each file is a link through `..data`, which is swapped."""
    data = folder / "..data"
    old = data.resolve() if data.exists() else None
    new = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, text in files.items():
        (new / name).write_text(text, encoding="utf-8")
    (folder / "..data_tmp").symlink_to(new.name)
    (folder / "..data_tmp").replace(data)
    for name in files.keys() - {each.name for each in folder.iterdir()}:
        (folder / name).symlink_to(f"..data/{name}")
    if old:
        for name in {each.name for each in old.iterdir()} - files.keys():
            (folder / name).unlink()
        shutil.rmtree(old)


def _confined(user, root, writable):
    """The start of a command that runs as `user`, with no capabilities, and can write only to `writable`."""
    steps = [["mount", "--bind", each, each] for each in writable]
    steps += [["mount", "--rbind", root, root]]
    steps += [["mount", "-o", "remount,bind,ro", each] for each in (root, "/")]
    script = " && ".join(shlex.join(map(str, step)) for step in steps)
    script += f' && exec unshare --map-user={user} --map-group={user} "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "-"]


@cache
def can_confine():
    command = [*_confined(1, tempfile.gettempdir(), []), "true"]
    return shutil.which("unshare") and subprocess.run(command, capture_output=True).returncode == 0


class Pod:
    """The container's paths are under `root`. Where Linux allows, it is also read-only and not root's."""

    def __init__(self, manifests, root, secrets, injected=()):
        [workload] = of_kind(manifests, "StatefulSet").values()
        self.manifests, self.root = manifests, root
        self.template = workload["spec"]["template"]
        self.spec = self.template["spec"]
        [self.container] = self.spec["containers"]
        self.ports = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        self.mounts = {each["name"]: self._path(each["mountPath"]) for each in self.container["volumeMounts"]}
        self._log = root.with_suffix(".log")

        claims = [{"name": each["metadata"]["name"]} for each in workload["spec"]["volumeClaimTemplates"]]
        volumes = {each["name"]: each for each in self.spec["volumes"] + claims}
        writable = []
        for name, folder in self.mounts.items():
            folder.mkdir(parents=True, exist_ok=True)
            if source := volumes[name].get("configMap"):
                project(folder, of_kind(manifests, "ConfigMap")[source["name"]]["data"])
            else:
                writable.append(folder)
        user = self.spec["securityContext"]["runAsUser"]
        self._prefix = _confined(user, root, writable) if can_confine() else []

        self.env = {
            "PATH": f"{TOOLREIN.parent}:{os.defpath}",
            "HOME": str(self._path("/home/toolrein")),
            "TMPDIR": str(self._path("/tmp")),
            **dict(injected),
        }
        for each in self.container.get("envFrom", []):
            self.env |= secrets[each["secretRef"]["name"]]
        for each in self.container["env"]:
            key = each.get("valueFrom", {}).get("secretKeyRef")
            value = secrets[key["name"]][key["key"]] if key else each["value"]
            self.env[each["name"]] = str(self._path(value)) if value.startswith("/") else value

    def _path(self, inside):
        return self.root / inside.lstrip("/")

    def __enter__(self):
        with self._log.open("wb") as log:
            command = [*self._prefix, *ENTRYPOINT, *self.container["args"]]
            self.process = subprocess.Popen(command, env=self.env, cwd=self.root, stdout=log, stderr=log)
        self.http = httpx2.Client(trust_env=False, verify=False, timeout=PATIENCE_SECONDS)
        try:
            eventually(lambda: self.process.poll() is not None or self.probe("startupProbe"))
            assert self.process.poll() is None, self._log.read_text()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        self.http.close()
        assert "Traceback" not in self._log.read_text(), self._log.read_text()

    def exec(self, *command):
        return subprocess.run([*self._prefix, *command], env=self.env, capture_output=True, text=True)

    def probe(self, name):
        target = self.container[name]["httpGet"]
        try:
            return self.http.get(f"http://127.0.0.1:{self.ports[target['port']]}{target['path']}").is_success
        except httpx2.TransportError:
            return False

    def behind(self, service, port="http"):
        """The URL that a Service's port leads to."""
        assert selects(service["spec"]["selector"], self.template)
        [target] = [each["targetPort"] for each in service["spec"]["ports"] if each["name"] == port]
        return f"http://127.0.0.1:{self.ports[target]}"

    def scrape(self):
        """The page that the ServiceMonitor leads to."""
        [monitor] = of_kind(self.manifests, "ServiceMonitor").values()
        wanted, [endpoint] = monitor["spec"]["selector"]["matchLabels"], monitor["spec"]["endpoints"]
        [service] = [each for each in of_kind(self.manifests, "Service").values() if selects(wanted, each)]
        return (
            self.http.get(self.behind(service, endpoint["port"]) + endpoint["path"]).raise_for_status().text
        )
