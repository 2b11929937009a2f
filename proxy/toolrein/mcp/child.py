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
from toolrein.mcp.channel import Channel, OpenRequest
from toolrein.mcp.messages import MAX_MESSAGE_BYTES, Message, ServerFailed

_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR"),
    *("APPDATA", "LOCALAPPDATA", "USERPROFILE", "SYSTEMDRIVE", "SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP"),
)
_LOGGED_BYTES_PER_MINUTE = 2**16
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
    _process: Process | None = None
    _watchdog: Process | None = None

    async def start(self) -> None:
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        program, *arguments = self.server.command
        try:
            if sys.platform != "win32":
                self._watchdog = await asyncio.create_subprocess_exec(
                    *("/bin/sh", "-c", _WATCHDOG),
                    stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={"PATH": os.defpath}, start_new_session=True,
                )  # fmt: skip
            self._process = process = await asyncio.create_subprocess_exec(
                *(shutil.which(program) or program, *arguments),
                stdin=PIPE, stdout=PIPE, stderr=PIPE, env=env | self._variables, start_new_session=True,
                limit=MAX_MESSAGE_BYTES,
            )  # fmt: skip
        except OSError as error:
            log.error("%s: cannot start %s: %s.", self.server.at("command"), program, error.strerror)
            problem = f"could not be started: {error.strerror}"
            raise ServerFailed(self.name, problem, may_have_reached=False) from None
        assert process.stdout and process.stderr
        if self._watchdog and self._watchdog.stdin:
            self._watchdog.stdin.write(b"%d\n" % process.pid)
        self._spawn(self._read(process, process.stdout))
        self._spawn(self._log(process.stderr))
        self._spawn(self._outlive(process))

    async def send(self, message: Message, request: OpenRequest | None = None) -> None:
        assert self._process and self._process.stdin
        if not self._process.stdin.is_closing():
            with suppress(ConnectionError):  # the reader tells how it ended
                self._process.stdin.write(jsonio.dumps(message) + b"\n")
                await self._process.stdin.drain()

    async def close(self) -> None:
        self._release()
        processes = [each for each in (self._watchdog, self._process) if each]
        with suppress(TimeoutError):
            async with asyncio.timeout(_EXIT_SECONDS):
                for process in processes:
                    await process.wait()
        for process in processes:
            if process.returncode is None:
                process.kill()
        for task in self._tasks:
            task.cancel()

    def _release(self) -> None:
        for process in (self._process, self._watchdog):
            if process and process.stdin:
                process.stdin.close()

    async def _outlive(self, process: Process) -> None:
        """What a crashed program had started would otherwise live on, and keep its stdout open."""
        await process.wait()
        self.has_ended = True
        self._release()

    async def _read(self, process: Process, stdout: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError):
                while line := await stdout.readline():
                    await self._receive(line)
            self.has_ended = True
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), 1)
            status = process.returncode
            self.end("closed its stdout" if status is None else f"exited with status {status}")
        except ValueError:
            self.end(f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB")
        except ServerFailed as error:
            self.end(error.problem)
            raise
        finally:
            self._release()

    async def _log(self, stderr: asyncio.StreamReader) -> None:
        logged, since = 0, time.monotonic()
        while data := await stderr.read(_LOGGED_BYTES_PER_MINUTE):
            if time.monotonic() - since > 60:
                logged, since = 0, time.monotonic()
            if logged < _LOGGED_BYTES_PER_MINUTE:
                for line in self._without_secrets(data).decode(errors="replace").splitlines():
                    log.info("mcp.%s: %s", self.name, line)
            else:
                await asyncio.sleep(0.01)  # the rest is dropped, and slowly, so that a flood costs little
            logged += len(data)
