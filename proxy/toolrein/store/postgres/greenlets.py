"""Lets synchronous work wait for the database without blocking the event loop, or leaving its thread."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from greenlet import getcurrent, greenlet

T = TypeVar("T")


async def in_greenlet(work: Callable[[], T]) -> T:
    """Run `work`, awaiting on its behalf whatever it hands to `wait_for`."""
    worker = greenlet(work)
    handed = worker.switch()
    while not worker.dead:
        try:
            result = await handed
        except BaseException as error:
            handed = worker.throw(type(error), error, error.__traceback__)
        else:
            handed = worker.switch(result)
    return cast(T, handed)


def wait_for(awaitable: Awaitable[Any]) -> Any:
    return cast(greenlet, getcurrent().parent).switch(awaitable)
