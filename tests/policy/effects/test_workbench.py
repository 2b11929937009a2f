"""Effects in a real proxy in shadow mode, and in `replay` of what it recorded."""

from support.chat import tool
from support.provider import call, reply
from support.proxy import Proxy, json_lines

TOOLS = "tools: {run: {does: {script: command}}}\n"
KEY = "AKIA" + "Q7W3ZP5M2XK4RT6B"


def test_shadow_mode_releases_and_replay_doubts_what_was_redacted(tmp_path, provider):
    (tmp_path / "proxy").mkdir()
    rules = "mode: shadow\nupstreams: {openai: {url: $PROVIDER}}\n" + TOOLS
    offered = tool("run", parameters={"type": "object", "properties": {"command": {"type": "string"}}})
    with Proxy(tmp_path / "proxy", provider, rules) as proxy:
        for command in ("git push", f"echo {KEY}"):
            provider.script(reply(call("run", command=command)))
            assert "tool_calls" in proxy.post({}, tools=[offered]).json()["choices"][0]["message"]
        audited = proxy.audit()
        (tmp_path / "new.yaml").write_text(TOOLS + "effects: {runs: [read, push]}")
        replayed = json_lines(proxy.cli("replay", "--rules", tmp_path / "new.yaml", "--json").stdout)

    assert (audited[0]["reason"], audited[0]["shadow"]) == ("guard", True)
    assert [row["status"] for row in replayed] == ["changed", "unknown"]
