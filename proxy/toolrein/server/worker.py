"""The program of one worker: it serves the proxy port, by the rules that its supervisor sends."""

import asyncio
import gc
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack

from toolrein.core.errors import SetupError, StoreDown
from toolrein.core.log import log_bug
from toolrein.gateway.services import Services
from toolrein.mcp.workers import Workers
from toolrein.rules.loader import Sources, build_rules
from toolrein.server.assembly import (
    Settings,
    in_background,
    open_services,
    run_process,
    serve_proxy,
    use_rules,
)
from toolrein.server.supervisor import (
    ControlChannel,
    MetricsRequest,
    MetricsSnapshot,
    StartFailed,
    WorkerConfig,
)
from toolrein.store import open_store
from toolrein.telemetry import Telemetry


def _inherited(descriptor: int) -> socket.socket:
    os.set_inheritable(descriptor, False)  # the MCP servers that this worker starts must not get it
    return socket.socket(fileno=descriptor)


async def _work(descriptor: int) -> None:
    channel = await ControlChannel.over(_inherited(descriptor))
    try:
        if isinstance(start := await channel.receive(), WorkerConfig):
            await _serve(channel, start)
    except (SetupError, StoreDown) as error:
        channel.send(StartFailed(str(error)))
    finally:
        await channel.close()


async def _serve(channel: ControlChannel, start: WorkerConfig) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    settings = start.settings
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_inherited(start.listener))
        workers = Workers(stack.enter_context(_inherited(start.own_listener)), start.worker_ports)
        store = stack.enter_context(open_store(settings.store, create=False))
        telemetry = Telemetry(sys.stdout)  # with no feed: the supervisor exports the audit log
        stack.callback(telemetry.close)
        ruleset = build_rules(start.rules)
        services = await open_services(stack, settings, ruleset, store, telemetry, start.admin_url)
        in_background(stack, _follow_supervisor(channel, services, settings))
        await serve_proxy(stack, services, settings, listener, workers)
        gc.freeze()
        channel.send(MetricsSnapshot(0, telemetry.report()))
        await stop.wait()
    channel.send(MetricsSnapshot(0, telemetry.report()))


async def _follow_supervisor(channel: ControlChannel, services: Services, settings: Settings) -> None:
    try:
        while (message := await channel.receive()) is not None:
            if isinstance(message, MetricsRequest):
                channel.send(MetricsSnapshot(message.number, services.telemetry.report()))
            elif isinstance(message, Sources):
                use_rules(services, await asyncio.to_thread(build_rules, message), settings)
                services.rankers.use_model(services.policy.rules.relevance.model)
    except Exception as error:
        log_bug("following the supervisor", error)
    os._exit(1)  # without its supervisor, a worker would go on serving outdated rules


if __name__ == "__main__":
    run_process(_work(int(sys.argv[1])))
