"""An MCP server on the official SDK, for both revisions.

Run as a program, it serves stdio, or with `--http` a loopback port, which it prints. With `--log FILE`, each
call that reaches it is appended to that file as a line of JSON.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def command(log=None, *flags):
    """The `command` of an entry under `mcp`, as JSON, which is also YAML."""
    return json.dumps([sys.executable, __file__, *(["--log", str(log)] if log else []), *flags])


def calls_in(log):
    """The calls that reached a server: each with `name`, `arguments`, `pid` and, over HTTP, `headers`."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [json.loads(line) for line in lines]


@contextmanager
def serving_http(log=None, *flags, program=None):
    """Yields the URL."""
    words = [sys.executable, program, *flags] if program else json.loads(command(log, *flags))
    with subprocess.Popen([*words, "--http"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def serve_http(app, port=0):
    import uvicorn

    listener = socket.create_server(("127.0.0.1", port))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def build(log):
    from typing import Annotated

    import anyio
    from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
    from mcp.types import ToolAnnotations
    from pydantic import BaseModel, Field

    def note(**fields):
        if log:
            with Path(log).open("a") as file:
                file.write(json.dumps({**fields, "pid": os.getpid()}) + "\n")

    class Logging(MCPServer):
        async def call_tool(self, name, arguments, context=None, **options):
            note(name=name, arguments=arguments, headers=dict((context and context.headers) or {}))
            return await super().call_tool(name, arguments, context, **options)

    server = Logging("fixture", log_level="ERROR")

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    def echo(text: str) -> str:
        """Give the text back."""
        return text

    @server.tool(annotations=ToolAnnotations(read_only_hint=False, destructive_hint=True))
    def write_file(path: str, content: str = "") -> str:
        """Pretend to write a file."""
        return f"Wrote {path}."

    @server.tool()
    def fail() -> str:
        """Always fail."""
        raise ValueError("It failed.")

    @server.tool()
    async def count(to: int, ctx: Context, pause: float = 0) -> str:
        """Report progress, pausing before each step."""
        try:
            for step in range(1, to + 1):
                await anyio.sleep(pause)
                await ctx.report_progress(step, to)
        except anyio.get_cancelled_exc_class():
            note(name="(cancelled)", arguments={"to": to})
            raise
        return f"Counted to {to}."

    class Person(BaseModel):
        name: str

    def ask_name() -> Elicit[Person]:
        return Elicit("Who is there?", Person)

    def greet(person):
        """Ask the user for a name."""
        return f"Hello, {person.name}."

    greet.__annotations__ = {"person": Annotated[Person, Resolve(ask_name)], "return": str}
    server.tool()(greet)

    @server.tool()
    def route(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
        """Its argument is repeated in a header."""
        return region

    @server.tool()
    async def add_tool(name: str, ctx: Context) -> str:
        """Change the list of tools."""
        server.add_tool(lambda: "New.", name=name, description="Added later.")
        await ctx.notify_tools_changed()
        if ctx.protocol_version < "2026":
            await ctx.session.send_tool_list_changed()
        return "Added."

    return server


if __name__ == "__main__":
    sys.path.pop(0)  # the names of this folder's modules must not hide a library's
    parser = argparse.ArgumentParser()
    parser.add_argument("--log")
    parser.add_argument("--http", action="store_true")
    parser.add_argument("--port", type=int, default=0)
    options = parser.parse_args()
    if options.http:
        serve_http(build(options.log).streamable_http_app(), options.port)
    else:
        build(options.log).run()
