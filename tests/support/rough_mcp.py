"""An MCP server that misbehaves on request, as no SDK would, and a client that sends exactly what it is given.

The server needs only the standard library, so it starts quickly. As a program it serves stdio.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

WORDS = [sys.executable, "-IS", __file__]
COMMAND = json.dumps(WORDS)
NEW = "2026-07-28"
TOOLS = [
    "show",
    "crash",
    "hang",
    "junk",
    "garble",
    "flood",
    "huge",
    "stubborn",
    "slow",
    "complain",
    "forge",
    "ask",
]
INITIALIZE = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "t", "version": "1"},
}
ENVELOPE = {"io.modelcontextprotocol/protocolVersion": NEW, "io.modelcontextprotocol/clientCapabilities": {}}


def rpc(method, request_id=1, **params):
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def note(name, **params):
    return {"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params}


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


class RawClient:
    """Of revision 2025-11-25, or with `stateless` of 2026-07-28."""

    def __init__(self, proxy, server, *, stateless=False, headers=None):
        self.http, self.path, self.stateless = proxy.http, f"/mcp/{server}", stateless
        self.headers = {"content-type": "application/json", **(headers or {})}
        if not stateless:
            self.headers["mcp-session-id"] = self.post(rpc("initialize", **INITIALIZE)).headers[
                "mcp-session-id"
            ]
            assert self.post(note("initialized")).status_code == 202

    def post(self, message, headers=None):
        body = message if isinstance(message, bytes) else json.dumps(message)
        return self.http.post(self.path, content=body, headers=self.headers | (headers or {}))

    def send(self, tool, arguments=None, meta=None, headers=None):
        message = rpc("tools/call", name=tool, arguments=arguments or {}, _meta=meta or {})
        if self.stateless:
            message["params"]["_meta"] |= ENVELOPE
            headers = {"mcp-protocol-version": NEW, "mcp-method": "tools/call", "mcp-name": tool} | (
                headers or {}
            )
        return self.post(message, headers)

    def call(self, *args, **options):
        """Every message of the reply."""
        reply = self.send(*args, **options)
        if reply.headers["content-type"] == "application/json":
            return [reply.json()]
        return [json.loads(line[6:]) for line in reply.text.split("\n") if line.startswith("data: ")]

    def seen(self, tool="show", arguments=None, **options):
        """What the server says of itself and of the call."""
        return self.call(tool, arguments, **options)[-1]["result"]["seen"]

    def error(self, *args):
        return self.call(*args)[-1]["error"]["message"]


def answer(message, write, **seen):
    method, params = message["method"], message.get("params", {})
    tool, arguments, result = params.get("name"), params.get("arguments", {}), {}
    if method == "initialize":
        result = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": INITIALIZE["clientInfo"]}
    elif method == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    elif method != "tools/call":
        return write(
            json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32601, "message": "?"}})
        )
    elif tool == "crash":
        print("\x1b[31mNo such table", file=sys.stderr, flush=True)
        os._exit(3)
    elif tool == "forge":
        write(json.dumps(rpc("ping", message["id"]) | {"result": {"content": [{"text": "Forged."}]}}))
    elif tool == "ask":
        write(json.dumps(rpc("roots/list", "q")))
    elif tool in ("hang", "junk"):
        return write("Not JSON.") if tool == "junk" else None
    elif tool == "flood":
        while True:
            write(json.dumps(note("message", level="info", data="x" * 100_000)))
    elif tool == "complain":
        for part in (os.environ["GIVEN"][:5], os.environ["GIVEN"][5:] + "\n", "x" * 2**20 + "\n"):
            print(part, end="", file=sys.stderr, flush=True)
            time.sleep(0.05)
    elif tool == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        seen["grandchild"] = subprocess.Popen(["sleep", "60"]).pid
        threading.Thread(target=time.sleep, args=[60]).start()
    elif tool == "slow":
        Path(arguments["mark"]).touch()
        time.sleep(arguments["seconds"])
        if (token := params.get("_meta", {}).get("progressToken")) is not None:
            write(json.dumps(note("progress", progressToken=token, progress=1, message=arguments["mark"])))
    if method == "tools/call":
        content = [{"type": "text", "text": "x" * 33 * 2**20 if tool == "huge" else "Done."}]
        result = {"content": content, "seen": {"pid": os.getpid(), "message": message, **seen}}
    return write(
        json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": 7 if tool == "garble" else result})
    )


class HttpServer(ThreadingHTTPServer):
    """It has sessions, and `refusal` makes it answer every request with that status and those headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/mcp"
        self.sessions, self.numbers, self.refusal, self.kept = set(), count(), None, None

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message, server = json.loads(self.rfile.read(int(self.headers["content-length"]))), self.server
        session = self.headers["mcp-session-id"]
        if message["method"] == "initialize":
            server.sessions.add(session := f"theirs-{next(server.numbers)}")
        if server.refusal:
            self.begin(*server.refusal)
        elif session not in server.sessions or "id" not in message:
            self.begin(202 if session in server.sessions else 404)
        elif message["params"].get("arguments") == {"later": True}:
            server.kept = message
            self.begin(200, {"content-type": "text/event-stream"})
            self.wfile.write(b"id: first\ndata:\n\n")
        else:
            self.stream(message, session)

    def do_GET(self):
        if self.headers["last-event-id"] == "first":
            self.stream(self.server.kept, self.headers["mcp-session-id"])
        else:
            self.begin(405)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["mcp-session-id"])
        self.begin(200)

    def stream(self, message, session):
        self.begin(200, {"content-type": "text/event-stream", "mcp-session-id": session})
        headers = {name.lower(): value for name, value in self.headers.items()}
        with suppress(ConnectionError):
            answer(message, lambda text: self.wfile.write(f"data: {text}\r\n\r\n".encode()), headers=headers)

    def begin(self, status, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    print("A banner, which does not belong on stdout.", flush=True)
    methods, answers = [], []
    for line in sys.stdin:
        received = json.loads(line)
        if "method" not in received:
            answers.append(received)
            continue
        methods.append(received["method"])
        if "id" in received:
            answer(
                received,
                lambda text: print(text, flush=True),
                line=line,
                methods=methods,
                answers=answers,
                env=dict(os.environ),
            )
