"""Watches the async handlers' event loop from another thread, and reports its lag and stalls."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FrameType

from ._compact import Assignment
from ._link import Link
from ._proto import Message, pb

_REPORT_SECONDS = 1.0
_LONGEST_PERIOD_SECONDS = 0.1
_MAX_FRAMES = 64
_MAX_FRAME_LENGTH = 512
# asyncio runs every callback from here, so a frame of this code stands for one callback.
_RUN_CALLBACK = asyncio.Handle._run.__code__

_collector_lock = threading.Lock()


@contextlib.contextmanager
def _without_the_collector() -> Iterator[None]:
    """Python 3.11 can deadlock if it collects garbage inside sys._current_frames()."""
    with _collector_lock:
        enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if enabled:
                gc.enable()


class _LoopThread:
    """The thread that made it, as other threads can see it."""

    def __init__(self) -> None:
        self._id = threading.get_ident()
        # Under gevent the id is a greenlet's, which would crash the C library.
        has_clock = hasattr(time, "pthread_getcpuclockid") and bool(self.frames())
        self._clock = time.pthread_getcpuclockid(self._id) if has_clock else None

    def cpu_seconds(self) -> float:
        with contextlib.suppress(OSError):  # The thread has ended.
            return 0.0 if self._clock is None else time.clock_gettime(self._clock)
        return 0.0

    def frames(self) -> list[tuple[FrameType, int]]:
        """Innermost first, each with its line."""
        with _without_the_collector():
            innermost = sys._current_frames().get(self._id)
            return list(traceback.walk_stack(innermost)) if innermost else []


@dataclass(slots=True)
class _Probe:
    """A callback that waits its turn on the loop. Until it runs, no task takes two steps."""

    due: float
    period: float
    ran: float | None = None
    # The loop was still turning after the next probe should have come.
    outlived: bool = False
    # Sets that: at first the last probe's, which need not wake the loop, and then its own.
    timer: asyncio.TimerHandle | None = None

    def __call__(self) -> None:
        if self.timer:
            self.timer.cancel()
        loop = asyncio.get_running_loop()
        self.timer = loop.call_later(2 * self.period, setattr, self, "outlived", True)
        self.ran = time.monotonic()


@dataclass(slots=True)
class _Hold:
    """One callback's time on the loop."""

    callback: object
    since: float
    # Its WorkerStall, once it has lasted long enough.
    stall: Message | None = None


class LoopWatch:
    """A context manager, which watches on a thread of its own. Enter it before any job starts.

    A job does nothing for it: it looks at the loop twice in the time that makes a stall.
    `job_in` gives the job that a frame is running, if it is the frame that holds one.
    """

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        link: Link,
        job_in: Callable[[FrameType], Assignment | None],
    ) -> None:
        self._loop = loop
        self._link = link
        self._job_in = job_in
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="gyre-watch-loop", daemon=True)
        self._thread: _LoopThread | None = None
        self._probe: _Probe | None = None
        self._hold: _Hold | None = None
        self._lag = 0.0
        self._cpu_seconds = 0.0
        self._next_report = 0.0
        self._numbers = random.Random()

    def __enter__(self) -> None:
        self._post(self._find_thread)
        self._watcher.start()

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._watcher.join()

    def _find_thread(self) -> None:
        thread = _LoopThread()
        self._cpu_seconds, self._thread = thread.cpu_seconds(), thread

    def _post(self, callback: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(callback)

    def _watch(self) -> None:
        while True:
            period = min(self._link.stall_after / 2, _LONGEST_PERIOD_SECONDS)
            due = time.monotonic() + period
            if self._closed.wait(period):
                return
            self._look(due, period)

    def _look(self, due: float, period: float) -> None:
        """It makes no system call that lets the loop go on before it has seen the stack."""
        now, probe = time.monotonic(), self._probe
        if probe is not None:
            self._lag = max(self._lag, (probe.ran or now) - probe.due)
        waiting = probe is not None and probe.ran is None
        callback = self._running_callback()
        if self._hold and not (waiting and self._hold.callback is callback):
            self._end(self._hold, probe and probe.ran or now)
        unseen = self._unseen_seconds(period)
        if callback is not None:
            self._hold = self._hold or _Hold(callback, now - unseen)
            self._report_if_stalling(self._hold, now)
        if now >= self._next_report:
            self._link.report_lag(self._lag)
            self._lag, self._next_report = 0.0, now + _REPORT_SECONDS
        if not waiting:
            self._probe = _Probe(due, period, timer=probe.timer if probe else None)
            self._post(self._probe)

    def _running_callback(self) -> object:
        """A task, or else the frame of a plain callback. None if the loop is between callbacks."""
        if task := asyncio.current_task(self._loop):
            return task
        # Every thread's frame comes with the loop's, which is too costly while all is well.
        if self._thread and self._probe and self._probe.ran is None:
            return next((f for f, _ in self._thread.frames() if f.f_code is _RUN_CALLBACK), None)
        return None

    def _unseen_seconds(self, period: float) -> float:
        """How long native code on the loop, as a regular expression, has kept this thread out."""
        if self._thread is None:
            return 0.0
        before, self._cpu_seconds = self._cpu_seconds, self._thread.cpu_seconds()
        if self._probe and self._probe.outlived:  # Something else has, as a busy machine.
            return 0.0
        return max(self._cpu_seconds - before - period, 0.0)

    def _report_if_stalling(self, hold: _Hold, now: float) -> None:
        if now - hold.since < self._link.stall_after:
            return
        if hold.stall is None or now >= self._next_report:
            number = hold.stall.number if hold.stall else self._numbers.getrandbits(64) | 1
            hold.stall = self._describe(number)
            hold.stall.duration.FromNanoseconds(int((now - hold.since) * 1e9))
            self._link.report_stall(hold.stall)

    def _end(self, hold: _Hold, at: float) -> None:
        self._hold = None
        if hold.stall is not None:
            ended = pb.WorkerStall()
            ended.CopyFrom(hold.stall)
            ended.ongoing = False
            ended.duration.FromNanoseconds(int((at - hold.since) * 1e9))
            self._link.report_stall(ended)

    def _describe(self, number: int) -> Message:
        stall = pb.WorkerStall(number=number, ongoing=True)
        for frame, line in self._thread.frames() if self._thread else ():
            if job := self._job_in(frame):
                stall.job, stall.kind, stall.key = job.lease[0], job.kind, job.key
            if job or frame.f_code is _RUN_CALLBACK:
                break
            if len(stall.stack) < _MAX_FRAMES:
                text = f"{frame.f_code.co_qualname} at {frame.f_code.co_filename}:{line}"
                stall.stack.append(text.encode(errors="replace").decode()[:_MAX_FRAME_LENGTH])
        return stall
