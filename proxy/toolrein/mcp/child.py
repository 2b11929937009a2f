"""A server that toolrein starts, and talks to over stdio."""

import asyncio
import os
import shutil
import sys
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

from toolrein.core import jsonio
from toolrein.core.log import log
from toolrein.core.text import visible
from toolrein.mcp.channel import SUBSCRIPTION_KEY, Channel, Unprompted
from toolrein.mcp.messages import (
    CANCELLED,
    LISTEN,
    MAX_MESSAGE_BYTES,
    PROGRESS,
    TOO_LARGE,
    Emit,
    Message,
    ServerFailed,
    meta_of,
    params_of,
)
from toolrein.rules.mcp import McpServer

_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("APPDATA", "LOCALAPPDATA", "USERPROFILE", "SYSTEMDRIVE", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP"),
)
_LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
_LOGGED_BYTES_PER_MINUTE = 2**16
_LAST_BYTES = 1000  # of stderr, which are logged with an exit
_EXIT_SECONDS = 3

# Its stdin closes when toolrein is done with the server, or dies in any way. The server's whole process
# group, such as npx with the program that it ran, then has a second to leave before each signal.
_WATCHDOG = """
read group || exit
read end
for signal in TERM KILL; do
  for tick in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || exit; sleep 0.1; done
  kill -s "$signal" -- "-$group"
done
"""


class Child(Channel):
    def __init__(self, name: str, server: McpServer, unprompted: Unprompted | None) -> None:
        super().__init__(name, server, unprompted)
        self._processes: list[Process] = []  # the watchdog, then the program
        self._waiting: dict[object, tuple[Message, asyncio.Queue[Message | ServerFailed]]] = {}
        self._last_stderr = b""

    async def start(self) -> None:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ} | self._variables
        program, *arguments = self.server.command
        try:
            if sys.platform != "win32":
                await self._run("/bin/sh", "-c", _WATCHDOG, env={"PATH": os.defpath}, output=DEVNULL)
            process = await self._run(shutil.which(program) or program, *arguments, env=env, output=PIPE)
        except OSError as error:
            log.error("%s: cannot start %s: %s.", self.server.at("command"), program, error.strerror)
            problem = f"could not be started: {error.strerror}"
            raise ServerFailed(self.name, problem, may_have_reached=False) from None
        assert process.stdout and process.stderr
        if sys.platform != "win32" and (watchdog := self._processes[0].stdin):
            watchdog.write(b"%d\n" % process.pid)
        self._spawn(self._read(process, process.stdout))
        self._spawn(self._log(process.stderr))
        # What a crashed program had started would otherwise live on, and keep its stdout open.
        self._spawn(process.wait()).add_done_callback(lambda _: self._release())

    async def _run(self, *command: str, env: dict[str, str], output: int) -> Process:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=PIPE,
            stdout=output,
            stderr=output,
            env=env,
            start_new_session=True,
            limit=MAX_MESSAGE_BYTES,
        )
        self._processes.append(process)
        return process

    async def _exchange(self, request: Message, relay: Emit) -> Message:
        if self.has_ended:
            raise ServerFailed(self.name, "has just ended", may_have_reached=False)
        _, inbox = self._waiting[request["id"]] = request, asyncio.Queue[Message | ServerFailed]()
        try:
            await self._send(request)
            while isinstance(received := await inbox.get(), dict):
                if "method" not in received:
                    return received
                await relay(received)
            raise received
        finally:
            self._waiting.pop(request["id"], None)

    async def _send(self, message: Message) -> None:
        if (stdin := self._processes[-1].stdin) and not stdin.is_closing():
            with suppress(ConnectionError):  # the reader tells how it ended
                stdin.write(jsonio.dumps(message) + b"\n")
                await stdin.drain()

    async def _shut(self) -> None:
        self._end(self._why_shut)
        for process in self._processes:
            try:
                await asyncio.wait_for(process.wait(), _EXIT_SECONDS)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()

    def _release(self) -> None:
        self.has_ended = True
        for process in self._processes:
            if process.stdin:
                process.stdin.close()

    def _end(self, problem: str) -> None:
        self._release()
        while self._waiting:
            _, (_, inbox) = self._waiting.popitem()
            inbox.put_nowait(ServerFailed(self.name, problem))

    async def _read(self, process: Process, stdout: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError):
                while line := await stdout.readline():
                    if message := await self._parse(line):
                        self._route(message)
            self.has_ended = True
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
            status = process.returncode
            problem = "closed its stdout" if status is None else f"exited with status {status}"
        except ValueError:
            problem = TOO_LARGE
        except ServerFailed as error:
            problem = error.problem
        if not self._why_shut:
            said = visible(self._last_stderr.decode(errors="replace").strip())
            log.warning(
                "The MCP server `%s` %s.%s", self.name, problem, said and f" Its stderr ended: {said}"
            )
        self._end(problem)

    def _route(self, message: Message) -> None:
        if "method" not in message:
            waiting = self._waiting.pop(message.get("id"), None)
        elif not (waiting := self._waiting.get(self._cause_of(message))) and self._unprompted:
            self._unprompted(message)
        if waiting:
            waiting[1].put_nowait(message)

    def _cause_of(self, message: Message) -> int | None:
        """The id of the request that a message is about. For a log line or a question, stdio leaves us to guess."""
        method, params = message["method"], params_of(message)
        requests = [request for request, _ in self._waiting.values()]
        if type(named := meta_of(message).get(SUBSCRIPTION_KEY, params.get("requestId"))) is int:
            return named
        if method == PROGRESS and (token := params.get("progressToken")) is not None:
            requests = [each for each in requests if meta_of(each).get("progressToken") == token]
        elif "id" in message or method in (CANCELLED, "notifications/message"):
            requests = [each for each in requests if each["method"] not in (LISTEN, "tools/list")]
            if not self._unprompted and [_LOG_LEVEL_KEY in meta_of(each) for each in requests] != [True]:
                return None  # among many clients, a guess could leak
        else:
            return None
        return requests[-1]["id"] if requests else None

    async def _log(self, stderr: asyncio.StreamReader) -> None:
        logged, since = 0, time.monotonic()
        while data := await stderr.read(_LOGGED_BYTES_PER_MINUTE):
            if time.monotonic() - since > 60:
                logged, since = 0, time.monotonic()
            if logged < _LOGGED_BYTES_PER_MINUTE:
                with suppress(ValueError):  # whole lines, since half a secret would not be found
                    data += b"" if data.endswith(b"\n") else await stderr.readline()
                data = self._without_secrets(data)[:_LOGGED_BYTES_PER_MINUTE]
                self._last_stderr = (self._last_stderr + data)[-_LAST_BYTES:]
                for line in data.decode(errors="replace").splitlines():
                    log.info("mcp.%s: %s", self.name, visible(line))
            else:
                await asyncio.sleep(0.01)  # the rest is dropped, and slowly, so that a flood costs little
            logged += len(data)
