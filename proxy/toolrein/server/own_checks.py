"""Posts calls to the services under `checks`. No failure quotes a service's URL or token."""

import asyncio
from collections import defaultdict
from contextlib import suppress

import aiohttp
from yarl import URL

from toolrein.core import jsonio
from toolrein.core.network import proxy_for
from toolrein.policy.decision import CheckRequest
from toolrein.policy.own_checks import Answer, read_answer
from toolrein.rules.own_checks import OwnCheck

MOST_AT_ONCE = 64  # for each check, so that a slow one holds up no other
_LONGEST_ANSWER = 64 * 1024


class HttpChecker:
    def __init__(self) -> None:
        self._http = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "toolrein", "Content-Type": "application/json"},
        )
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MOST_AT_ONCE))

    async def answer(self, check: OwnCheck, request: CheckRequest) -> Answer:
        body = jsonio.dumps({"input": request.input})
        try:
            async with asyncio.timeout(check.timeout), self._turns[request.name]:
                # A service may close an idle connection just as we use it, which is no reason to refuse.
                with suppress(aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
                    return await self._post(check, body)
                return await self._post(check, body)
        except TimeoutError:
            return Answer("fail", "it did not answer in time")
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return Answer("fail", f"the connection failed ({type(error).__name__})")

    async def close(self) -> None:
        await self._http.close()

    async def _post(self, check: OwnCheck, body: bytes) -> Answer:
        url, token = URL(check.url), check.token()
        async with self._http.post(
            url,
            data=body,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            proxy=proxy_for(url.scheme, url.host or ""),
            allow_redirects=False,
        ) as reply:
            if not 200 <= reply.status < 300:
                return Answer("fail", f"it answered HTTP {reply.status}")
            try:
                await reply.content.readexactly(_LONGEST_ANSWER + 1)
            except asyncio.IncompleteReadError as whole:
                answer = read_answer(whole.partial)
            else:
                return Answer("fail", f"its answer is over {_LONGEST_ANSWER // 1024} KiB")
        say = answer.say.replace(check.url, "[its URL]")  # a service may echo its request
        return answer._replace(say=say.replace(token, "[its token]") if token else say)
