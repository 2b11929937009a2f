"""The `mcp` section: the MCP servers that toolrein stands in front of."""

from pydantic import Field

from toolrein.rules.formats import Variable
from toolrein.rules.sections import Section


class McpServer(Section):
    command: tuple[str, ...] = Field(default=(), description="The program to start, and its arguments.")
    env: tuple[Variable, ...] = Field(default=(), description="Variables to pass on to that program.")
    url: str | None = Field(default=None, description="A Streamable HTTP endpoint, in place of `command`.")
    api_key_env: Variable | None = Field(
        default=None, description="The variable that holds its bearer token."
    )
    pin: bool = Field(default=False, description="Hide a tool whose definition changes, until `mcp accept`.")
