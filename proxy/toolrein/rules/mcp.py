"""The `mcp` section: the MCP servers that toolrein stands in front of."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from toolrein.core.errors import SetupError
from toolrein.rules.diagnostics import Finding
from toolrein.rules.formats import Variable, bearer_token, upstream_url
from toolrein.rules.sections import Section
from toolrein.rules.values import Duration, Name, OneOrMany

# A dot or a double underscore would end the name in `mcp.SERVER.TOOL` or `mcp__SERVER__TOOL`.
_SERVER_NAME = re.compile(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*")


def _words(value: object) -> object:
    if not isinstance(value, list | tuple):
        raise ValueError("expected a list, such as [npx, -y, my-server], since no shell reads it")
    if any(isinstance(word, str) and "\0" in word for word in value):
        raise ValueError("a program's arguments cannot hold the character U+0000")
    return value


def _url(text: str) -> str:
    """Unlike an upstream's, it is used as written: with its last slash, and any query."""
    upstream_url(text.partition("?")[0])
    return text


class McpServer(Section):
    command: Annotated[tuple[str, ...], BeforeValidator(_words)] = Field(
        default=(), description="The program to start, and its arguments."
    )
    env: Annotated[tuple[Variable, ...], OneOrMany] = Field(
        default=(), description="Variables to pass on to that program."
    )
    url: Annotated[Name, AfterValidator(_url)] | None = Field(
        default=None, description="A Streamable HTTP endpoint, in place of `command`."
    )
    api_key_env: Variable | None = Field(
        default=None, description="The variable that holds its bearer token."
    )
    timeout: Duration = Field(default=600.0, description="How long it may be silent about a request.")
    pin: bool = Field(default=False, description="Hide a tool whose definition changes, until `mcp accept`.")

    @property
    def address(self) -> object:
        """Equal for two entries if one running server can serve both."""
        return self.command, self.env, self.url, self.api_key_env

    def variables(self) -> dict[str, str]:
        """The values of the variables that it names. Raises SetupError if one cannot be used."""
        for name in self.env:
            if name not in os.environ:
                raise SetupError(f"{self.at('env')}: the variable {name} is not set.")
        if self.api_key_env is None:
            return {name: os.environ[name] for name in self.env}
        return {self.api_key_env: bearer_token(self.api_key_env, self.at("api_key_env"))}


def _is_twin(name: str, other: str) -> bool:
    return name.lower() != other.lower() and name.lower().replace("-", "_") == other.lower().replace("-", "_")


def server_errors(servers: Mapping[str, McpServer]) -> Iterator[Finding]:
    for name, server in servers.items():
        path = ("mcp", name)
        if not _SERVER_NAME.fullmatch(name):
            yield Finding(path, "expected a name of letters and digits, with single - or _ between them")
        if "-" in name and (twin := next(filter(partial(_is_twin, name), servers), None)):
            yield Finding(path, f"cannot be told from `{twin}` by clients that write - as _")
        if bool(server.command) == bool(server.url):
            yield Finding(path, "needs either `command` or `url`, and not both")
        elif server.url and server.env:
            yield Finding((*path, "env"), "is for a `command`; a `url` takes its token from `api_key_env`")
        elif server.command and server.api_key_env:
            yield Finding((*path, "api_key_env"), "is for a `url`; list a program's variables under `env`")
        if server.timeout <= 0:
            yield Finding((*path, "timeout"), "must be more than 0")
