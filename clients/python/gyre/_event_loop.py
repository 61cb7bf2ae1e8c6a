"""Keeps one handler from ending the event loop that all async handlers share.

asyncio lets SystemExit and KeyboardInterrupt out of any task or callback, and out of the loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Coroutine, Iterator
from contextvars import ContextVar
from typing import Any

from ._async_job import AsyncJob
from ._log import log
from ._process import end_if_forked

# A handler sets it, and so every task that it starts has it too.
running_job: ContextVar[AsyncJob] = ContextVar("gyre.job")


async def guarded(coroutine: Coroutine[Any, Any, Any], job: AsyncJob) -> Any:
    """Runs a task that a handler has started."""
    try:
        return await coroutine
    except (SystemExit, KeyboardInterrupt) as error:
        end_if_forked(error)
        job._exit = job._exit or error
        if not (isinstance(job._owner, asyncio.Task) and job._owner.cancel()):
            log.warning("a task that %r left running tried to exit", job, exc_info=error)
        raise asyncio.CancelledError from error


@contextlib.contextmanager
def containing_exits(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """A handler's task that exits is cancelled, and so is the handler. Others are as ever."""
    before: Any = loop.get_task_factory()

    def create(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> Any:
        job = running_job.get(None)
        run = guarded(coroutine, job) if job and asyncio.iscoroutine(coroutine) else coroutine
        task = before(loop, run, **options) if before else asyncio.Task(run, loop=loop, **options)
        if run is not coroutine:
            # If the task is cancelled before its first step, nothing has awaited the coroutine.
            task.add_done_callback(lambda _: coroutine.close())
        return task

    factory: Any = create
    loop.set_task_factory(factory)
    try:
        yield
    finally:
        if loop.get_task_factory() is factory:
            loop.set_task_factory(before)


@contextlib.contextmanager
def loop_on_a_thread(unwind_seconds: float) -> Iterator[asyncio.AbstractEventLoop]:
    """A loop that runs until the block ends. Tasks that are left then get that long to unwind."""
    loop = asyncio.new_event_loop()
    wanted = True

    def end() -> None:
        nonlocal wanted
        wanted = False
        loop.stop()

    def run() -> None:
        with containing_exits(loop), asyncio.Runner(loop_factory=lambda: loop):
            while wanted:
                try:
                    loop.run_forever()
                except (SystemExit, KeyboardInterrupt):
                    log.exception("a callback tried to end the handlers' event loop")

    thread = threading.Thread(target=run, name="gyre-loop", daemon=True)
    thread.start()
    try:
        yield loop
    finally:
        loop.call_soon_threadsafe(end)
        thread.join(unwind_seconds)
