"""A server that toolrein reaches over Streamable HTTP. Nothing from the client's headers goes to it."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import aiohttp
from yarl import URL

from toolrein.core import jsonio
from toolrein.core.errors import UpstreamFailed
from toolrein.core.network import proxy_for
from toolrein.dialects.sse import Framer
from toolrein.mcp.channel import Channel, OpenRequest
from toolrein.mcp.headers import SESSION_HEADER, VERSION_HEADER, MirroredHeaders
from toolrein.mcp.messages import (
    MAX_MESSAGE_BYTES,
    BadMessage,
    Message,
    ServerFailed,
    is_stateless,
    read_message,
)
from toolrein.rules.mcp import McpServer

_CONNECT_SECONDS = 10
_CLOSE_SECONDS = 3
_LINGER_SECONDS = 1
_RECONNECT_SECONDS = 1
_EVENT_ID = re.compile(rb"[\r\n]id: ?([ -~]{1,512})(?=[\r\n])")
_UNKNOWN_SESSION = re.compile(rb"(?i)valid session|session not found|not initialized")  # in a 400
_VERSION = re.compile(r"[\w.-]+", re.ASCII)


class SessionExpired(ServerFailed):
    """The server no longer knows the session, so it ran nothing."""


class Remote(Channel):
    def __init__(
        self,
        name: str,
        server: McpServer,
        unprompted: Callable[[Message], None] | None,
        mirrored: MirroredHeaders,
    ) -> None:
        super().__init__(name, server, unprompted)
        self._mirrored = mirrored
        self._url = URL(server.url or "")
        self._proxy = proxy_for(self._url.scheme, self._url.host or "")
        self._session_headers: dict[str, str] = {}
        self._listener: asyncio.Task[None] | None = None

    async def start(self) -> None:
        token = self._variables.get(self.server.api_key_env or "")
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4),  # many servers close after 5 s
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            headers={"user-agent": "toolrein", "accept": "application/json, text/event-stream"}
            | ({"authorization": f"Bearer {token}"} if token else {}),
        )

    async def send(self, message: Message, request: OpenRequest | None = None) -> None:
        if request:
            request.reader = self._spawn(self._exchange(message, request))
            return
        async with self._call("POST", message):
            if message.get("method") == "notifications/initialized":
                self._listener = self._listener or self._spawn(self._listen())

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
        with suppress(ServerFailed, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(*self._tasks, return_exceptions=True)
                if SESSION_HEADER in self._session_headers:
                    async with self._call("DELETE"):
                        pass
        await self._http.close()

    def _finish(self, request: OpenRequest, outcome: Message | ServerFailed) -> None:
        if request.message["method"] == "initialize" and isinstance(outcome, dict):
            version = outcome.get("result", {}).get("protocolVersion")
            if isinstance(version, str) and _VERSION.fullmatch(version):
                self._session_headers[VERSION_HEADER] = version
        if request.reader:  # a stream that ends by itself leaves its connection for the next request
            asyncio.get_running_loop().call_later(_LINGER_SECONDS, request.reader.cancel)
        super()._finish(request, outcome)

    async def _exchange(self, message: Message, request: OpenRequest) -> None:
        try:
            async with self._call("POST", message) as response:
                if response.content_type == "text/event-stream" and response.ok:
                    last_event = await self._read_events(response, request)
                else:
                    last_event = None
                    await self._read_whole(response, request)
            # A server may close a stream early, and expect to be asked for the rest.
            while last_event and request.id in self._open and not is_stateless(message):
                await asyncio.sleep(_RECONNECT_SECONDS)
                try:
                    async with self._call("GET", after=last_event) as response:
                        if not response.ok:
                            break
                        last_event = await self._read_events(response, request) or last_event
                except ServerFailed as error:
                    raise ServerFailed(self.name, error.problem) from None  # it did get the request
            raise ServerFailed(self.name, "ended its reply with no valid response")
        except ServerFailed as error:
            if request.id in self._open:
                self._finish(request, error)

    async def _read_whole(self, response: aiohttp.ClientResponse, request: OpenRequest) -> None:
        body = await self._body(response)
        if response.ok:
            return await self._receive(body, request)
        if response.status == 400 and self._session_headers and _UNKNOWN_SESSION.search(body):
            raise self._expired()
        with suppress(BadMessage):
            if (answer := read_message(self._without_secrets(body))).get("error") and "method" not in answer:
                return await self._receive(jsonio.dumps({**answer, "id": request.id}), request)
        raise ServerFailed(
            self.name, f"answered HTTP {response.status}", may_have_reached=response.status >= 500
        )

    async def _body(self, response: aiohttp.ClientResponse) -> bytes:
        body = bytearray()
        async for data in response.content.iter_any():
            body += data
            if len(body) > MAX_MESSAGE_BYTES:
                raise ServerFailed(self.name, f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB")
        return bytes(body)

    async def _read_events(self, response: aiohttp.ClientResponse, request: OpenRequest | None) -> str | None:
        """Read a stream to its end, and return the id of its last event."""
        framer, tail, last_event = Framer(), b"\n", None
        async for data in response.content.iter_any():
            tail = tail[-1024:] + data
            last_event = (_EVENT_ID.findall(tail) or [last_event])[-1]
            try:
                events = framer.feed(data)
            except UpstreamFailed:
                raise ServerFailed(
                    self.name, f"sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
                ) from None
            for event in events:
                await self._receive(event.data, request)
        for event in framer.flush():
            await self._receive(event.data, request)
        return last_event.decode() if last_event else None

    async def _listen(self) -> None:
        """Keep open the stream on which a server of revision 2025-11-25 tells of changes."""
        pause, last_event = _RECONNECT_SECONDS, None
        while not self.has_ended:
            try:
                async with self._call("GET", after=last_event) as response:
                    if response.status < 500 and response.content_type != "text/event-stream":
                        return  # it has none
                    last_event = await self._read_events(response, None) or last_event
                    pause = _RECONNECT_SECONDS
            except ServerFailed:
                pause = min(pause * 2, 60)
            await asyncio.sleep(pause)

    def _expired(self) -> SessionExpired:
        self.has_ended = True
        return SessionExpired(self.name, "has forgotten its session", may_have_reached=False)

    @asynccontextmanager
    async def _call(
        self, method: str, message: Message | None = None, after: str | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """aiohttp's messages quote URLs, which may hold keys, so only the kind of failure is told."""
        opens = message and message.get("method") == "initialize"
        if message and is_stateless(message) and "method" in message:
            headers = self._mirrored.build(message)
        else:
            headers = {} if opens else self._session_headers | ({"last-event-id": after} if after else {})
        body = (
            aiohttp.BytesPayload(jsonio.dumps(message), content_type="application/json") if message else None
        )
        try:
            async with self._http.request(
                method, self._url, headers=headers, data=body, proxy=self._proxy, allow_redirects=False
            ) as response:
                if response.status == 404 and SESSION_HEADER in headers and method == "POST":
                    raise self._expired()
                if response.status in (401, 403) or 300 <= response.status < 400:
                    raise ServerFailed(self.name, self._refusal(response), may_have_reached=False)
                if opens and (session := response.headers.get(SESSION_HEADER)):
                    self._session_headers[SESSION_HEADER] = session
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            problem = f"could not be reached ({type(error).__name__})"
            raise ServerFailed(
                self.name, problem, may_have_reached=False, code="upstream_unreachable"
            ) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise ServerFailed(self.name, f"dropped the connection ({type(error).__name__})") from None

    def _refusal(self, response: aiohttp.ClientResponse) -> str:
        """As a 401 of ours, a server's challenge would make the client sign in to the wrong party."""
        if response.status < 400:
            return "answered with a redirect. Correct its `url`, which may lack or have a last slash"
        challenge = response.headers.get("www-authenticate", "").encode(errors="replace")
        asks = f", and asks for: {self._without_secrets(challenge)[:300].decode(errors='replace')}"
        return (
            f"refused toolrein with HTTP {response.status}{asks if challenge else ''}. Its operator must put "
            "a valid token in the variable that `api_key_env` names; toolrein does not sign users in to servers"
        )
