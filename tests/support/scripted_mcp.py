"""An MCP server of both revisions whose tools and answers a test writes, and the official client without `await`.

Run as a program, it serves stdio from the files in a folder, which it reads again for each request.
"""

import json
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PAGE = 10
VERSION = "io.modelcontextprotocol/protocolVersion"


def definition(name, **fields):
    return {"name": name, "inputSchema": {"type": "object"}, **fields}


def text(words, **fields):
    return {"content": [{"type": "text", "text": words}], **fields}


def said(result):
    return "\n".join(block.text for block in result.content)


class ScriptedServer:
    def __init__(self, folder, tools):
        self.folder = folder
        self.command = json.dumps([sys.executable, "-I", "-S", __file__, str(folder)])
        self.define(tools)
        self.reset()

    def define(self, tools):
        (self.folder / "tools").write_text(json.dumps(tools))

    def answer(self, answers):
        """Results by tool or method. A list has messages, seconds to sleep, and `None` to exit."""
        (self.folder / "answers").write_text(json.dumps(answers))

    def reset(self):
        self.answer({})
        (self.folder / "log").write_text("")

    def got(self, method="tools/call"):
        requests = map(json.loads, (self.folder / "log").read_text().splitlines())
        return [each.get("params", {}) for each in requests if each.get("method") == method]

    @property
    def arguments(self):
        return [each.get("arguments") for each in self.got()]


@contextmanager
def connect(url, mode, headers=None, **options):
    """Yields the SDK's `Client`, whose methods block. `mode` is "legacy" or "auto"."""
    import httpx2
    from anyio.from_thread import start_blocking_portal
    from mcp.client.streamable_http import streamable_http_client

    from mcp import Client

    class Blocking:
        def __getattr__(self, name):
            method = getattr(client, name, None) or getattr(client.session, name)
            return lambda *args, **named: portal.call(lambda: method(*args, **named))

        def names(self):
            page = self.list_tools()
            tools = list(page.tools)
            while page.next_cursor is not None:
                tools += (page := self.list_tools(cursor=page.next_cursor)).tools
            return {tool.name: tool for tool in tools}

    http = httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=30)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(http),
        portal.wrap_async_context_manager(
            Client(streamable_http_client(url, http_client=http), mode=mode, **options)
        ) as client,
    ):
        yield Blocking()


def _answer(folder, method, params):
    answers = json.loads((folder / "answers").read_text())
    capabilities = {"tools": {"listChanged": True}, "resources": {}, "prompts": {}}
    if method == "initialize":
        about = {"name": "scripted", "version": "1"}
        return {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": about}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": capabilities}
    if method == "tools/list" and method not in answers:
        tools, start = json.loads((folder / "tools").read_text()), int(params.get("cursor", 0))
        more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else {}
        return {"tools": tools[start : start + PAGE], **more}
    return answers.get(params["name"] if method == "tools/call" else method, text("Done."))


def _serve(folder):
    for line in sys.stdin:
        with (folder / "log").open("a") as log:
            log.write(line)
        request = json.loads(line)
        if "id" not in request:
            continue
        params = request.get("params", {})
        answer = _answer(folder, request["method"], params)
        for message in answer if isinstance(answer, list) else [{"result": answer}]:
            if message is None:
                return
            if isinstance(message, float):
                time.sleep(message)
                continue
            if "result" in message and VERSION in params.get("_meta", {}):
                is_cached = not request["method"].endswith(("/call", "/get"))
                cache = {"ttlMs": 0, "cacheScope": "public"} if is_cached else {}
                message["result"] = {"resultType": "complete", **cache, **message["result"]}
            own = {} if "method" in message else {"id": request["id"]}
            print(json.dumps({"jsonrpc": "2.0", **own, **message}), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
