"""Waiting for work that must not be left half done, and keeping long work off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

T = TypeVar("T")

LARGE_BYTES = 256 * 1024  # below this, a thread would cost more than the work delays others
QUICK_PASS = 6  # a pass that only reads or copies a body is this many times quicker than masking it
_threads = ThreadPoolExecutor(4, thread_name_prefix="toolrein-large")


async def offload_if_large(size: int, work: Callable[[], T]) -> T:
    """Run `work` on a thread if it handles `size` bytes or their like, so that other streams flow meanwhile."""
    if size < LARGE_BYTES:
        return work()
    return await await_uncancelled(asyncio.get_running_loop().run_in_executor(_threads, work))


async def await_uncancelled(outcome: asyncio.Future[T], *, cancelled: bool = False) -> T:
    """Wait for `outcome` even if cancelled, and raise the cancellation at the caller's next await.

    The caller then always learns what was done, such as whether a commit went through.
    """
    while not outcome.done():
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError:
            cancelled = True
    if cancelled:
        caller = cast(asyncio.Task[Any], asyncio.current_task())
        caller.uncancel()
        caller.cancel()
    return outcome.result()
