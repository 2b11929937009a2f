"""`init --from`: turns the servers in an MCP client's file into an `mcp` section and into new entries for that file.

The new entries start `toolrein mcp run`, and go on holding the secrets: the section gets only variables' names.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError

from toolrein.core.errors import SetupError
from toolrein.dialects.fields import object_of
from toolrein.policy.redaction import SECRETS, Redactor
from toolrein.rules.loader import finding_for
from toolrein.rules.mcp import McpServer
from toolrein.workbench.yaml_text import yaml_key, yaml_line

KEEP = "<the value in your file>"  # printed in place of a secret

_KINDS = "Give a client's JSON file that has `mcpServers` or `servers`."
_URL_KEYS = ("httpUrl", "serverUrl", "url")
_REPLACED_KEYS = {"command", "args", "headers", "transport", "oauth", "auth", *_URL_KEYS}
# VS Code and Gemini CLI allow comments and trailing commas. A string is matched so that it is passed over.
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[]}])')
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9]{2,}|[^A-Za-z0-9-]")
_REFERENCE = re.compile(r"\$\{[^}]*\}|\$[A-Z_][A-Z0-9_]*\b")  # which the client replaces
_SECRET_NAME = re.compile(
    r"(?:key|token|secret|pass(?:w(?:or)?d|phrase)?|pwd|credentials?|auth(?:orization)?|bearer|\bpat|_pat)\Z",
    re.I,
)
# `name=value` or `name: value`, or `--name value` within a command line.
_NAME_AND_VALUE = re.compile(r"""([\w-]+)["']?\s*[=:]\s*(?=\S)|(?<!\S)(-[\w-]+)\s+(?!--)(?=\S)""")
_RANDOM_TEXT = re.compile(
    r"(?<!sha256:)(?<![a-z0-9])(?=[a-z]*\d)(?=\d*[a-z])[a-z0-9]{20,}|[0-9a-f]{8}-[0-9a-f-]{27}", re.I
)


class _LeftOut(Exception):
    """Why a server cannot be taken over. It quotes none of its values."""


@dataclass
class ClientServers:
    key: str  # under which the client keeps its entries
    servers: dict[str, dict[str, Any]] = field(default_factory=dict)  # the `mcp` section
    entries: dict[str, Any] = field(default_factory=dict)  # for the client's file
    notes: list[str] = field(default_factory=list)

    @property
    def section(self) -> str:
        lines = [
            "# The MCP servers that toolrein stands in front of. Their secrets stay in your client's file.",
            "mcp:",
        ]
        for name, server in self.servers.items():
            lines += [
                yaml_key(name, "  "),
                *(f"    {key}: {yaml_line(value)}" for key, value in server.items()),
            ]
        return "\n".join([*lines, ""])


def take_over(path: Path, toolrein: Sequence[str], options: Sequence[str]) -> ClientServers:
    """`toolrein` is the command that starts us, and `options` are for its `mcp run`."""
    key, entries = _read(path)
    found = ClientServers(key)
    for written, entry in entries.items():
        name = _NOT_IN_A_NAME.sub("_", written).strip("_-") or "server"
        try:
            if name.casefold() in map(str.casefold, found.servers):
                raise _LeftOut("its name is too like another server's; rename it")
            server, variables = _server(name, entry, path)
        except _LeftOut as why:
            found.notes.append(f"Left out `{written}`, so keep its entry as it is: {why}.")
            continue
        kept = {key: value for key, value in entry.items() if key not in _REPLACED_KEYS}
        kept |= {"type": "stdio"} if "type" in entry else {}
        kept |= {"env": variables} if variables else {}
        found.servers[name] = server
        found.entries[name] = {
            "command": toolrein[0],
            "args": [*toolrein[1:], "mcp", "run", name, *options],
            **kept,
        }
        found.notes += _notes(written, name, entry, server)
    if not found.servers:
        raise SetupError("\n".join([f"{path}: it has no server that toolrein can take over.", *found.notes]))
    return found


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
        for pattern in (_COMMENT, _TRAILING_COMMA):  # spaces keep the lines and columns of an error right
            text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
        settings = object_of(json.loads(text))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path}: it is not UTF-8 or UTF-16 text. {_KINDS}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path}: it is not JSON: {error}. {_KINDS}") from None
    project = object_of(object_of(settings.get("projects")).get(str(Path.cwd())))  # in Claude Code's own file
    if servers := object_of(settings.get("mcpServers")) | object_of(project.get("mcpServers")):
        return "mcpServers", servers
    if servers := object_of(settings.get("servers") or object_of(settings.get("mcp")).get("servers")):
        return "servers", servers
    hint = " Those of a project are read when you run this in its folder." if "projects" in settings else ""
    raise SetupError(f"{path}: it lists no servers. {_KINDS}{hint}")


def _server(name: str, entry: object, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """A server's settings in the rules, and the variables that the client is to give `mcp run`."""
    if not isinstance(entry, dict):
        raise _LeftOut("it is not a JSON object")
    server, variables = _program(entry, path) if "command" in entry else _endpoint(name, entry)
    try:
        McpServer.model_validate(server)
    except ValidationError as invalid:
        finding = finding_for(invalid.errors()[0])
        raise _LeftOut(": ".join([*map(str, finding.path[:1]), finding.message])) from None
    return server, variables


def _program(entry: dict[str, Any], path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    arguments, env = entry.get("args") or [], entry.get("env") or {}
    if not (isinstance(arguments, list) and isinstance(env, dict)):
        raise _LeftOut("its `args` must be a list, and its `env` an object")
    if not entry["command"] or not all(type(word) in (str, int) for word in (entry["command"], *arguments)):
        raise _LeftOut("its `command` and `args` must be text")
    command = [_with_folders(str(word), path) for word in (entry["command"], *arguments)]
    if "mcp run" in " ".join(command) and any("toolrein" in word for word in command):
        raise _LeftOut("it already goes through toolrein")
    for number, word in enumerate(command):
        place = f"argument {number}" if number else "command"
        follows_flag = number > 1 and command[number - 1].startswith("-") and not word.startswith("--")
        if _REFERENCE.search(word):
            raise _LeftOut(
                f"its {place} has a variable, which rules do not expand; write the value, or use `env`"
            )
        if _holds_secret(word) or (follows_flag and _SECRET_NAME.search(command[number - 1])):
            raise _LeftOut(
                f"its {place} seems to hold a secret; move that to `env`, or add the server by hand"
            )
    server = {"command": command, **({"env": list(env)} if env else {})}
    return server, {name: _shown(name, value) for name, value in env.items()}


def _endpoint(name: str, entry: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    url = next((entry[key] for key in _URL_KEYS if key in entry), None)
    if not isinstance(url, str):
        raise _LeftOut("it has neither a `command` nor a `url`")
    if str(entry.get("type")).lower() in ("sse", "ws") or url.partition("?")[0].rstrip("/").endswith("/sse"):
        raise _LeftOut("toolrein speaks only Streamable HTTP and stdio; give it such a `url`")
    if _REFERENCE.search(url):
        raise _LeftOut("its `url` has a variable, which rules do not expand; write the value")
    if _holds_secret(url):
        raise _LeftOut(
            "its `url` seems to hold a secret; send that as a bearer token, or add the server by hand"
        )
    if entry.get("oauth") or entry.get("auth"):
        raise _LeftOut("it signs in with OAuth, which toolrein does not")
    headers = {key.lower(): str(value) for key, value in object_of(entry.get("headers")).items()}
    if not headers:
        return {"url": url}, {}
    scheme, _, token = " ".join(headers.pop("authorization", "").split()).partition(" ")
    if headers or scheme.lower() != "bearer":
        raise _LeftOut("it sends headers other than a bearer token")
    variable = f"MCP_{name.upper().replace('-', '_')}_TOKEN"
    return {"url": url, "api_key_env": variable}, {variable: _shown(variable, token)}


def _with_folders(word: str, path: Path) -> str:
    """Fill in the folders that VS Code and Cursor have variables for, where the file's place tells them."""
    folder = path.absolute().parent
    if folder.name in (".vscode", ".cursor") and folder.parent != Path.home():
        word = word.replace("${workspaceFolder}", str(folder.parent))
    return word.replace("${userHome}", str(Path.home()))


def _holds_secret(text: str) -> bool:
    """Errs towards yes, since a rule file is often committed."""
    names = map("".join, _NAME_AND_VALUE.findall(text))
    is_path = text.startswith(("/", "~", ".")) or text[1:3] in (":\\", ":/")
    return bool(
        Redactor().find(text, SECRETS)
        or any(map(_SECRET_NAME.search, names))
        or (not is_path and _RANDOM_TEXT.search(text))
    )


def _shown(name: str, value: object) -> object:
    text = str(value)
    is_reference = _REFERENCE.fullmatch(text) and ":-" not in text  # a default may be the secret itself
    return KEEP if text and not is_reference and (_SECRET_NAME.search(name) or _holds_secret(text)) else value


def _notes(written: str, name: str, entry: dict[str, Any], server: dict[str, Any]) -> Iterator[str]:
    if name != written:
        yield f"`{written}` is now `{name}`, so that its tools have one name in the client and in the rules."
    if "envFile" in entry:
        yield f"`{name}` reads an `envFile`: list the variables that it needs under its `env` in the rules."
    if server.keys() == {"url"} and urlsplit(server["url"]).scheme == "https":
        yield f"If `{name}` has you sign in, toolrein cannot: give it a token with `api_key_env`."
