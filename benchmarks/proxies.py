"""The proxies that are measured, and how each is set up. Add one to PROXIES."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click

from benchmarks.coding_turns import PROJECT
from benchmarks.long_log import fill
from benchmarks.targets import Launch, free_port
from benchmarks.workloads import MCP_PATH, MODEL, PACED_MODEL

_HERE = Path(__file__).parent
EXPORT_DELAY_SECONDS = 0.5  # how long toolrein lets spans and logs gather
MANY_ENTRIES = 1000
MANY_RECORDS = 1_000_000


@dataclass(frozen=True)
class Setting:
    port: int
    upstream: str  # its root URL
    folder: Path  # empty, and the proxy's own
    peers: Path  # where `make bench` installs them
    masked: bool
    coding: bool = False
    mcp: bool = False

    @property
    def provider(self) -> str:
        return "anthropic" if self.coding else "openai"


@dataclass(frozen=True)
class Proxy:
    launch: Callable[[Setting], Launch]
    governs: bool = False  # so it masks where a workload asks, and exports telemetry
    only: str | None = None  # the one workload that it runs
    by_default: bool = True
    relays_mcp: bool = False


def _relay(setting: Setting) -> Launch:
    return Launch([sys.executable, "-m", "benchmarks.relay", str(setting.port), f"{setting.upstream}/v1"])


def _coding_preset(setting: Setting, python: str) -> str:
    """As `init` writes it, but with every upstream on loopback and a daily budget that no run can reach."""
    file = setting.folder / "preset.yaml"
    init = [python, "-m", "toolrein", "init", "--preset=coding", f"--project={PROJECT}", f"--rules={file}"]
    subprocess.run(init, check=True, capture_output=True)
    text = re.sub(r'url: "https://[^/"]*', f'url: "{setting.upstream}', file.read_text())
    return re.sub(r"usd: \d+/day", "usd: 1000000/day", text)


def _toolrein(setting: Setting, entries: int = 0, python: str = sys.executable) -> Launch:
    # One in ten is a glob, which no lookup by name can skip.
    more = "".join(
        f'  "service{number}_{"run" if number % 10 else "*"}": {{risk: low, rate: 100/minute}}\n'
        for number in range(entries)
    )
    text = _coding_preset(setting, python) if setting.coding else (_HERE / "rules.yaml").read_text()
    text = text.replace("\ntools:\n", f"\ntools:\n{more}")
    if setting.mcp:  # a task names a server's tools in full
        text = re.sub(r'"(\w+_\*)"', r'"\1", "mcp.office.\1"', text)
        text += f'\nmcp: {{office: {{url: "{setting.upstream}{MCP_PATH}"}}}}\n'
    rules = setting.folder / "rules" / "rules.yaml"
    rules.parent.mkdir()
    rules.write_text(text + ("\nredact: {upstream: [secrets, pii]}\n" if setting.masked else ""))
    flags = {
        "--port": setting.port,
        "--admin-port": 0,
        "--upstream": f"{setting.upstream}/v1",
        "--rules": rules,
        "--store": setting.folder / "toolrein.db",
    }
    return Launch(
        [python, "-m", "toolrein", "serve", *(f"{flag}={value}" for flag, value in flags.items())],
        environment={"OTEL_EXPORTER_OTLP_ENDPOINT": f"{setting.upstream}/sink/{setting.port}"},
        headers={} if setting.coding else {"x-toolrein-task": "support"},
    )


def _baseline(setting: Setting) -> Launch:
    """Another installation of toolrein, such as the last release, to compare a change with."""
    if not (python := os.environ.get("BASELINE_PYTHON")):
        raise click.ClickException("Set BASELINE_PYTHON to the Python of the installation to compare with.")
    return _toolrein(setting, python=python)


def _with_long_log(setting: Setting) -> Launch:
    fill(setting.folder / "toolrein.db", MANY_RECORDS)
    return _toolrein(setting)


def _installed(path: Path) -> str:
    if not path.exists():
        raise click.ClickException(
            f"{path} is missing. Run `make bench-peers`, or leave the peer out by naming others with --target."
        )
    return str(path.absolute())


def _litellm(setting: Setting) -> Launch:
    key = f"sk-{secrets.token_hex(32)}"
    upstream = {"api_base": setting.upstream + ("" if setting.coding else "/v1"), "api_key": "unused"}
    models = [
        {"model_name": model, "litellm_params": {"model": f"{setting.provider}/{model}", **upstream}}
        for model in (MODEL, PACED_MODEL)
    ]
    config = setting.folder / "litellm.yaml"
    config.write_text(json.dumps({"model_list": models, "general_settings": {"master_key": key}}))
    program = _installed(setting.peers / "litellm/bin/litellm")
    return Launch(
        [program, f"--config={config}", "--host=127.0.0.1", f"--port={setting.port}"],
        # Without the first two it downloads lists. The others are its advice for production.
        environment={
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
            "LITELLM_MODE": "PRODUCTION",
            "LITELLM_LOG": "ERROR",
        },
        headers={"authorization": f"Bearer {key}"},
    )


def _portkey(setting: Setting) -> Launch:
    script = _installed(setting.peers / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js")
    if not (node := shutil.which("node")):
        raise click.ClickException("Portkey needs Node.js, and `node` is not on PATH.")
    return Launch(
        [node, "--require", str(_HERE / "loopback.cjs"), script, "--headless", f"--port={setting.port}"],
        environment={"NODE_ENV": "production"},
        headers={
            "authorization": "Bearer unused",
            "x-portkey-provider": setting.provider,
            "x-portkey-custom-host": f"{setting.upstream}/v1",
        },
    )


def _smg(setting: Setting) -> Launch:
    flags = {
        "--backend": setting.provider,
        "--worker-urls": setting.upstream,
        "--host": "127.0.0.1",
        "--port": setting.port,
        "--prometheus-host": "127.0.0.1",
        "--prometheus-port": free_port(),
        "--history-backend": "none",
        "--log-level": "error",
    }
    # Tracing, service discovery and its mesh are off unless asked for.
    unused = ["--disable-health-check", "--disable-load-monitoring", "--disable-tokenizer-autoload"]
    program = _installed(setting.peers / "smg/bin/smg")
    return Launch(
        [program, "launch", *(f"{flag}={value}" for flag, value in flags.items()), *unused],
        headers={"x-api-key": "unused"} if setting.coding else {"authorization": "Bearer unused"},
    )


PROXIES = {
    "relay": Proxy(_relay, relays_mcp=True),
    "toolrein": Proxy(_toolrein, governs=True, relays_mcp=True),
    "many-rules": Proxy(partial(_toolrein, entries=MANY_ENTRIES), governs=True, only="call"),
    "long-log": Proxy(_with_long_log, governs=True, only="call", by_default=False),
    "baseline": Proxy(_baseline, governs=True, by_default=False),
    "smg": Proxy(_smg),
    "portkey": Proxy(_portkey),
    "litellm": Proxy(_litellm),
}
