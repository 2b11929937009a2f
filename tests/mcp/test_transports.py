"""The official SDK's client and server work through toolrein, by each transport and in each revision."""

import asyncio
from contextlib import suppress

import pytest
from mcp.types import ElicitResult

from mcp import Client, StdioServerParameters
from support import mcp_server
from support.proxy import TOOLREIN, Proxy, eventually

VERSIONS = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, shared_provider):
    folder = tmp_path_factory.mktemp("proxy")
    log = folder / "calls"
    with mcp_server.serving_http(log) as url:
        rules = f"mcp: {{child: {{command: {mcp_server.command(log)}}}, remote: {{url: '{url}'}}}}"
        with Proxy(folder, shared_provider, rules) as proxy:
            yield proxy


@pytest.mark.parametrize("mode", VERSIONS)
@pytest.mark.parametrize(("front", "server"), [("http", "child"), ("http", "remote"), ("stdio", "remote")])
def test_progress_questions_changes_and_cancellation_get_through(proxy, front, server, mode, unique):
    words = ["mcp", "run", server, "--rules", str(proxy.rules), "--store", str(proxy.store)]
    stdio = StdioServerParameters(command=str(TOOLREIN), args=words)
    log, steps, changed, started = proxy.folder / "calls", [], asyncio.Event(), asyncio.Event()

    def cancellations():
        return sum(call["name"] == "(cancelled)" for call in mcp_server.calls_in(log))

    async def on_question(context, params):
        return ElicitResult(action="accept", content={"name": "Ana"})

    async def on_message(message):
        if getattr(message, "method", "") == "notifications/tools/list_changed":
            changed.set()

    async def on_progress(step, *_):
        steps.append(step)
        started.set()

    async def converse():
        target = stdio if front == "stdio" else f"{proxy.root}/mcp/{server}"
        async with Client(
            target, mode=mode, elicitation_callback=on_question, message_handler=on_message
        ) as client:

            async def say(tool, **arguments):
                return (
                    (await client.call_tool(tool, arguments, progress_callback=on_progress)).content[0].text
                )

            assert client.protocol_version == VERSIONS[mode]
            await client.list_tools()
            assert await say("route", region=" 北京") == " 北京"
            assert await say("greet") == "Hello, Ana."
            assert (await say("count", to=3), steps) == ("Counted to 3.", [1, 2, 3])
            if mode == "auto":
                async with client.listen(tools_list_changed=True) as events:
                    await say("add_tool", name=unique)
                    assert type(await anext(aiter(events))).__name__ == "ToolsListChanged"
            else:
                await say("add_tool", name=unique)
                await changed.wait()
            assert await say(unique) == "New."

            started.clear()
            before, counting = cancellations(), asyncio.create_task(say("count", to=1000, pause=0.05))
            await started.wait()
            counting.cancel()
            with suppress(asyncio.CancelledError):
                await counting
            await asyncio.to_thread(eventually, lambda: cancellations() > before)

    asyncio.run(asyncio.wait_for(converse(), 60))
    assert proxy.audit(tool=f"mcp.{server}.{unique}")
