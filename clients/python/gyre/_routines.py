"""Lets one piece of code serve plain and async handlers.

A routine is a generator that yields whatever it must wait for. Its driver holds a lock while it
runs, so between two yields a routine has all that the lock guards to itself.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import heapq
import inspect
import itertools
import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeAlias, TypeVar

from . import _django
from ._futures import new_future
from ._process import end_if_forked

_T = TypeVar("_T")

# A task that is woken needs a few iterations of the loop to reach its next operation.
_ITERATIONS_PER_TURN = 4
_HELD_UP_SECONDS = 0.001


class Pause(NamedTuple):
    """Waits that long, or until the future is done."""

    seconds: float
    until: Future[Any] | None = None


class Run(NamedTuple):
    """Calls a step's function, and gives its value or raises its error."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Turn(NamedTuple):
    """Lets the tasks that ask for a turn with a lower order go first. Threads do not take turns."""

    turns: Turns
    order: tuple[int, int]


Need: TypeAlias = "Future[Any] | Pause | Run | Turn"
Routine: TypeAlias = Generator[Need, Any, _T]


class Turns:
    """Wakes waiting tasks one at a time, and none while `held_up()`. Only the loop may call it."""

    def __init__(self, held_up: Callable[[], bool]) -> None:
        self._held_up = held_up
        self._waiting: list[tuple[tuple[int, int], int, asyncio.Future[None]]] = []
        self._arrivals = itertools.count()

    def take(self, order: tuple[int, int]) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._count_down, loop, _ITERATIONS_PER_TURN)
        turn = loop.create_future()
        heapq.heappush(self._waiting, (order, next(self._arrivals), turn))
        return turn

    def _count_down(self, loop: asyncio.AbstractEventLoop, left: int) -> None:
        if self._held_up():
            loop.call_later(_HELD_UP_SECONDS, self._count_down, loop, _ITERATIONS_PER_TURN)
            return
        if not left and not (turn := heapq.heappop(self._waiting)[2]).cancelled():
            turn.set_result(None)
        if self._waiting:
            loop.call_soon(self._count_down, loop, left - 1 if left else _ITERATIONS_PER_TURN)


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


def drive(routine: Routine[_T], lock: threading.RLock) -> _T:
    advance: Callable[[Any], Need] = routine.send
    given = None
    while True:
        try:
            with lock:
                need = advance(given)
        except StopIteration as end:
            value: _T = end.value
            return value
        try:
            advance, given = routine.send, _meet(need)
        except BaseException as error:
            advance, given = routine.throw, error


async def drive_async(routine: Routine[_T], lock: threading.RLock) -> _T:
    advance: Callable[[Any], Need] = routine.send
    given = None
    while True:
        try:
            with lock:
                need = advance(given)
        except StopIteration as end:
            value: _T = end.value
            return value
        try:
            advance, given = routine.send, await _meet_async(need)
        except BaseException as error:
            advance, given = routine.throw, error


def _meet(need: Need) -> Any:
    if isinstance(need, Future):
        return need.result()
    if isinstance(need, Run):
        return need.function(*need.arguments)
    if isinstance(need, Pause):
        if need.until is None:
            return time.sleep(need.seconds)
        with contextlib.suppress(TimeoutError):
            need.until.result(need.seconds)
    return None


async def _meet_async(need: Need) -> Any:
    if isinstance(need, Future):
        return await asyncio.wrap_future(need)
    if isinstance(need, Run):
        on_loop = is_async(need.function)
        value = need.function(*need.arguments) if on_loop else await _on_a_thread(need)
        return await value if inspect.isawaitable(value) else value
    if isinstance(need, Turn):
        return await need.turns.take(need.order)
    if need.until is None:
        return await asyncio.sleep(need.seconds)
    await asyncio.wait([asyncio.wrap_future(need.until)], timeout=need.seconds)


async def _on_a_thread(run: Run) -> Any:
    """Not on the loop's executor, whose few threads would limit the worker's concurrency."""
    ended = new_future()

    def call() -> None:
        # As a result, since asyncio's futures cannot carry every exception.
        try:
            value, error = _django.call(run.function, *run.arguments), None
        except BaseException as raised:
            value, error = None, raised
        # A child has no loop to go on with, and gRPC's threads would keep it alive for ever.
        end_if_forked(error)
        ended.set_result((value, error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=[call], name="gyre-step", daemon=True).start()
    value, error = await asyncio.wrap_future(ended)
    if error is not None:
        raise error
    return value
