"""Follows docs/teams/rollout.md block by block, with a real proxy, OpenAI's SDK and `oidc-provider-mock`."""

import csv
import os
import re
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import openai
import pytest

from support.oidc import mock_provider
from support.provider import Usage, raw_json, reply
from support.proxy import HELLO, OUTSIDE_SETTINGS, TOOLREIN

PAGE = (Path(__file__).resolve().parents[1] / "docs/teams/rollout.md").read_text(encoding="utf-8")
KEYS = {"OPENAI_API_KEY": "the-company-key", "RESEARCH_OPENAI_KEY": "the-research-key"}
GROUPS = {"pat": "platform-staff", "sam": "support-staff", "sue": "support-staff", "rui": "researchers"}
USERS = {name: {"email": f"{name}@example.com", "groups": [group]} for name, group in GROUPS.items()}


def test_the_page_leads_from_one_developer_to_three_teams(start_proxy, provider, monkeypatch, capsys):
    first = datetime.now(UTC).replace(day=1)
    text = PAGE.replace("https://api.openai.com", provider.root)
    text = text.replace("2026-01-01", f"{first:%F}").replace("2026-02-01", f"{first + timedelta(62):%F}")
    blocks = re.findall(r"^```(\w+).*?\n(.*?)^```", text, re.DOTALL | re.MULTILINE)

    def take(language):
        assert blocks[0][0] == language
        return blocks.pop(0)[1]

    def save(rules):
        assert proxy.edit_rules(rules, re.match(r"# rules/(\S+)", rules)[1]), proxy.log

    def shell(script):
        env = {name: value for name, value in os.environ.items() if not OUTSIDE_SETTINGS.fullmatch(name)}
        env |= {"PATH": f"{TOOLREIN.parent}{os.pathsep}{env['PATH']}", "TOOLREIN_STORE": str(proxy.store)}
        return subprocess.check_output(["sh", "-ec", script], cwd=proxy.folder, env=env, text=True)

    def run_application(token):
        """The key with which the provider was asked."""
        monkeypatch.setenv("TOOLREIN_TOKEN", token)
        names = {}
        try:
            exec(application.replace("http://127.0.0.1:8484", proxy.root), names)
        finally:
            names["client"].close()
        assert capsys.readouterr().out == "Hi.\n"
        return provider.last.headers["authorization"].removeprefix("Bearer ")

    provider.always(reply(text="Hi."))
    proxy = start_proxy(take("yaml"), env=KEYS)
    check, serve = take("sh").splitlines()
    assert serve == "toolrein serve"  # which is running, on free ports
    assert "0 warnings" in shell(check)
    application = take("python")
    assert run_application("anything") == "the-company-key"

    with mock_provider(USERS) as login:
        tokens = {name: login.token(name) for name in USERS}
        save(take("yaml").replace("https://login.example.com", login.issuer))
        assert run_application(tokens["pat"]) == "the-company-key"
        with pytest.raises(openai.AuthenticationError):
            run_application("anything")
        for client, status in ("toolrein-console", 200), ("toolrein", 401):
            bearer = {"authorization": f"Bearer {login.token('pat', client)}"}
            assert proxy.http.get(f"{proxy.admin}/api/report", headers=bearer).status_code == status
        assert "key_sha256" in shell(take("sh"))

        save(take("yaml"))
        save(take("yaml"))
        assert "3 agents, 4 limits, 0 warnings" in shell(take("sh"))
        assert run_application(tokens["rui"]) == "the-research-key"

        sam = proxy.client(api_key=tokens["sam"])
        with pytest.raises(openai.PermissionDeniedError, match="may not use the model"):
            sam.chat.completions.create(**HELLO | {"model": "gpt-4o"})
        provider.script(raw_json({"object": "list", "data": [{"id": "gpt-4o"}, {"id": "gpt-4o-mini"}]}))
        assert [model.id for model in sam.models.list()] == ["gpt-4o-mini"]

        provider.script(reply(text="Hi.", usage=Usage(1, 10_000_000)))  # $6
        assert run_application(tokens["sam"]) == "the-company-key"
        with pytest.raises(openai.PermissionDeniedError, match=r"\$5 per day"):
            run_application(tokens["sam"])
        assert run_application(tokens["sue"]) == "the-company-key"

    shell(take("sh"))
    teams, people = (
        {row["name"]: float(row["cost_usd"]) for row in csv.DictReader(lines.splitlines())}
        for lines in ((proxy.folder / name).read_text("utf-8-sig") for name in ("teams.csv", "people.csv"))
    )
    assert teams.keys() == {"default", "platform", "support", "research"}
    assert round(teams["support"]) == round(people["sam@example.com"]) == 6
    assert blocks == []
