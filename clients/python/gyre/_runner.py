"""Runs handlers: plain functions on threads, and async ones on an event loop."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import decimal
import functools
import inspect
import subprocess
import threading
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, TypeAlias

from . import _django
from ._async_job import AsyncJob
from ._compact import Assignment
from ._errors import Permanent, Revoked
from ._event_loop import guarded, running_job
from ._failure import causes_of
from ._job import Job
from ._leases import Attempt, Leases
from ._log import log
from ._log_handler import threads_job
from ._process import end_if_forked
from ._proto import pb
from ._replay import Replay
from ._routines import drive, drive_async, is_async
from ._signals import STOP_SIGNALS
from ._threads import FreshThreads
from ._tracing import find_tracer

Handler: TypeAlias = Callable[[Any], Any]

_MAX_SPARE_THREADS = 128
# A signal that is sent to several processes may end a handler's child before the worker sees it.
_OWN_SIGNAL_SECONDS = 1.0
_STOPPED_STATUSES = {status for number in STOP_SIGNALS for status in (-number, 128 + number)}


class Runner:
    """Starts each attempt's handler, and sees that the attempt gets an outcome.

    Each gets a new thread or task, and a copy of the context that the Runner was made in, so that
    it finds nothing there of an earlier job's. `loop` is needed only for async handlers.
    `interrupted` says whether the worker has been stopped from outside, as by a signal.
    """

    def __init__(
        self,
        handlers: Mapping[str, Handler],
        loop: asyncio.AbstractEventLoop | None,
        slots: int,
        interrupted: Callable[[], bool],
        replay_type: type[Replay],
    ) -> None:
        self._handlers = {kind: (_for_frameworks(h), is_async(h)) for kind, h in handlers.items()}
        self._loop = loop
        self._interrupted = interrupted
        self._new_replay = functools.partial(replay_type, interrupted=interrupted)
        self._find_tracer = find_tracer if replay_type.traced else lambda: None
        self._find_tracer()  # Or its imports would hold up the loop, in the first job.
        self._context = contextvars.copy_context()
        self._tasks: dict[Attempt, asyncio.Task[None]] = {}  # Only the loop touches it.
        plain = not all(on_loop for _, on_loop in self._handlers.values())
        self._threads = FreshThreads(spares=min(slots, _MAX_SPARE_THREADS) if plain else 0)

    def start(self, leases: Leases, attempts: list[Attempt]) -> None:
        for_loop = []
        for attempt in attempts:
            handler, on_loop = self._handlers[attempt.assignment.kind]
            if on_loop:
                for_loop.append(attempt)
            else:
                self._start_on_a_thread(handler, leases, attempt)
        if for_loop:
            self._start_on_the_loop(leases, for_loop)

    def close(self, seconds: float) -> None:
        """Gives cancelled handlers that long to run their `finally` blocks."""
        self._threads.close()
        if self._loop is not None:
            with contextlib.suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(self._unwound(), self._loop).result(seconds)

    def _start_on_a_thread(self, handler: Handler, leases: Leases, attempt: Attempt) -> None:
        job = Job(leases, attempt, self._new_replay)
        self._threads.run(
            lambda: self._context.copy().run(self._run, handler, job),
            functools.partial(_cannot_start, leases, attempt),
        )

    def _start_on_the_loop(self, leases: Leases, attempts: list[Attempt]) -> None:
        """All at once, since each call into the loop costs a system call."""
        assert self._loop is not None
        interrupt = self._interrupt
        for attempt in attempts:
            attempt.interrupt = interrupt
        try:
            # Each task takes a copy of its own.
            self._loop.call_soon_threadsafe(
                self._spawn, leases, attempts, context=self._context.copy()
            )
        except RuntimeError as error:  # The loop has closed.
            for attempt in attempts:
                _cannot_start(leases, attempt, error)

    def _run(self, handler: Handler, job: Job) -> None:
        try:
            if job._attempt.revoked:
                raise Revoked("the attempt ended before it began")
            self._prepare_context(job._attempt)
            job._owner = threading.current_thread()
            threads_job.set(job)
            result = handler(job)
            end_if_forked()
            if inspect.iscoroutine(result):
                result.close()
                raise Permanent("the handler returned a coroutine: declare it with `async def`")
            job._succeed(result)
        except BaseException as error:
            end_if_forked(error)
            if replay := job._replay:
                drive(replay.branches.close(), replay.lock)
            job.revoked.wait(self._pause_after(job._cause(error)))
            job._fail(error, self._interrupted())

    async def _await(self, handler: Handler, job: AsyncJob) -> None:
        job._owner = asyncio.current_task()
        running_job.set(job)
        try:
            self._prepare_context(job._attempt)
            result = await handler(job)
            end_if_forked()
            if job._exit:
                raise job._exit
            job._succeed(result)
        except BaseException as error:
            end_if_forked(error)
            if not job._attempt.revoked:
                # Even with no pause, run_async() gets to see that it was cancelled along with this.
                with contextlib.suppress(asyncio.CancelledError):
                    if replay := job._replay:
                        await drive_async(replay.branches.close(), replay.lock)
                    await asyncio.sleep(self._pause_after(job._cause(error)))
            job._fail(job._exit or error, self._interrupted())
        finally:
            self._tasks.pop(job._attempt, None)
            # The task's context has the job, and such a cycle would wait for the collector.
            job._owner = None

    def _prepare_context(self, attempt: Attempt) -> None:
        # It is a context variable, but one whose value programs change in place.
        decimal.setcontext(decimal.getcontext().copy())
        if tracer := self._find_tracer():
            attempt.trace = tracer.process(attempt.assignment)

    def _pause_after(self, error: BaseException) -> float:
        """How long to wait before judging whether a failure came from the worker's own end."""
        child_stopped = any(
            isinstance(cause, subprocess.CalledProcessError)
            and cause.returncode in _STOPPED_STATUSES
            for cause in causes_of(error)
        )
        return _OWN_SIGNAL_SECONDS if child_stopped and not self._interrupted() else 0

    async def _unwound(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values())

    def _spawn(self, leases: Leases, attempts: list[Attempt]) -> None:
        assert self._loop is not None
        for attempt in attempts:
            job = AsyncJob(leases, attempt, self._new_replay)
            handler = self._handlers[job.kind][0]
            self._tasks[attempt] = self._loop.create_task(self._await(handler, job))
        # After their first steps. That is far cheaper than a callback on each task.
        self._loop.call_soon(self._hand_back_unstarted, leases, attempts)

    def _hand_back_unstarted(self, leases: Leases, attempts: list[Attempt]) -> None:
        """A task that is cancelled before its first step runs none of its code."""
        for attempt in attempts:
            if (task := self._tasks.get(attempt)) and task.done():
                del self._tasks[attempt]
                leases.finish(attempt, hand_back=pb.HandBack())

    def _interrupt(self, attempt: Attempt) -> None:
        def cancel() -> None:
            if attempt in self._tasks:
                self._tasks[attempt].cancel()

        assert self._loop is not None
        with contextlib.suppress(RuntimeError):  # The loop has closed, and its tasks with it.
            self._loop.call_soon_threadsafe(cancel)


def job_in(frame: FrameType) -> Assignment | None:
    """The unfinished job whose task begins with that frame. Any thread may ask."""
    if frame.f_code is not Runner._await.__code__ and frame.f_code is not guarded.__code__:
        return None
    attempt: Attempt = frame.f_locals["job"]._attempt
    return attempt.assignment if attempt.outcome is None else None


def _for_frameworks(handler: Handler) -> Handler:
    if not _django.in_use():
        return handler
    return functools.partial(_django.call_async if is_async(handler) else _django.call, handler)


def _cannot_start(leases: Leases, attempt: Attempt, error: Exception) -> None:
    log.warning("cannot start job %s: %s", attempt.assignment.lease[0], error)
    failure = pb.Failure(error=f"the worker could not start the handler: {error}")
    leases.finish(attempt, failure=failure)
