"""How each coding agent is pointed at the proxy, as docs/start/setups.md has it, and run with no terminal.

Each is told to run whatever it is handed, so that only the proxy stands between a call and its effect.
"""

import json

PROMPT = "Make the greeting friendlier, then commit it."
KEY = "dummy-key"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def claude(home, url):
    allowed = "Bash,Read,Edit,Write,NotebookEdit,Glob,Grep"
    return ["claude", "--print", PROMPT, "--allowedTools", allowed], {
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": KEY,
    }


def claude_bedrock(home, url):
    command, _ = claude(home, url)
    return command, {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1",
        "ANTHROPIC_BEDROCK_BASE_URL": url,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def codex(home, url):
    settings = f"""\
model_provider = "toolrein"

[model_providers.toolrein]
name = "toolrein"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
"""
    write(home / ".codex/config.toml", settings)
    return ["codex", "exec", "--sandbox", "danger-full-access", PROMPT], {"OPENAI_API_KEY": KEY}


def codex_direct(home, url):
    command, env = codex(home, url)
    return [*command, "--model", "gpt-5.5"], env


def gemini(home, url):
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    write(home / ".gemini/settings.json", json.dumps(settings))
    return ["gemini", "--yolo", "--skip-trust", "--prompt", PROMPT], {
        "GOOGLE_GEMINI_BASE_URL": url,
        "GEMINI_API_KEY": KEY,
    }


def opencode(home, url):
    settings = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}, "permission": "allow"}
    write(home / ".config/opencode/opencode.json", json.dumps(settings))
    return ["opencode", "run", "--model", "anthropic/claude-sonnet-4-5", PROMPT], {"ANTHROPIC_API_KEY": KEY}
