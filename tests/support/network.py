"""A TCP relay on loopback that stands for the network between a node and its database."""

import asyncio
import threading
from contextlib import closing, suppress


class Network:
    """Leads from `port` to the port `to`. It adds `delay` seconds to each round trip, and counts them.

    While it `is_silent` it drops all that it gets, and closes nothing.
    """

    def __init__(self, to):
        self._to = to
        self.delay = 0.0
        self.is_silent = False
        self.round_trips = 0

    def __enter__(self):
        is_listening = threading.Event()

        async def serve():
            self._loop, self._ended = asyncio.get_running_loop(), asyncio.Event()
            with closing(await asyncio.start_server(self._relay, "127.0.0.1", 0)) as server:
                self.port = server.sockets[0].getsockname()[1]
                is_listening.set()
                await self._ended.wait()

        self._thread = threading.Thread(target=lambda: asyncio.run(serve()))
        self._thread.start()
        is_listening.wait()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._ended.set)
        self._thread.join()

    async def _relay(self, from_client, to_client):
        is_asking = False  # a long message comes in several reads

        async def copy(reader, writer):
            nonlocal is_asking
            with closing(writer), suppress(OSError):
                while data := await reader.read(2**20):
                    if writer is to_client:
                        is_asking = False
                    elif not is_asking:
                        self.round_trips += 1
                        is_asking = True
                        await asyncio.sleep(self.delay)
                    if not self.is_silent:
                        writer.write(data)

        with closing(to_client), suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._to)
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))
