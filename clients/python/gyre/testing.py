"""Tests workflows against a real server whose clock can be moved. It needs pytest.

Put `pytest_plugins = ["gyre.testing"]` in conftest.py, and give a test the fixture `gyre_server`.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeAlias

import pytest

from ._client import Client
from ._errors import Refused
from ._proto import pb
from ._test_replays import Impatient, Killing
from ._values import JobInfo, time_of, to_limit
from ._worker import Worker

__all__ = ["Server", "gyre_server"]

_POLL_SECONDS = 0.01
_START_SECONDS = 120.0
# Or a job that finished early in a long advance would have expired before the test looked at it.
_DEFAULTS = {"--kernels": "1", "--keep": "365d", "--keep-failed": "365d"}

# The kinds and groups whose queued jobs are held back, each with the time when that ends, if any.
_Held: TypeAlias = dict[tuple[str, str], datetime | None]


class Server:
    """`gyre serve --test-clock FLAGS`, on a free port and a new store, until it is closed.

    The program is GYRE_BINARY, or else the `gyre` on the PATH.
    """

    address: str
    client: Client

    def __init__(self, *flags: str) -> None:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gyre-")))
            self.address = stack.enter_context(_serving(folder, flags))
            self.client = stack.enter_context(Client(self.address, token="", tls=False))
            self._stack = stack.pop_all()
        self._served: set[str] = set()

    def __enter__(self) -> Server:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops the workers and the server, and deletes the store."""
        self._stack.close()

    def work(self, worker: Worker, *, kill_after_entries: bool = False) -> Worker:
        """Runs a worker's handlers against this server, and returns the copy that does so.

        With `kill_after_entries`, every attempt ends as soon as it has recorded an entry, so the
        handler gets nowhere unless it replays. That costs the job no attempts.
        """
        copy = Worker(self.address, concurrency=worker._concurrency, drain=0, token="", tls=False)
        copy._handlers = dict(worker._handlers)
        copy._replay_type = Killing if kill_after_entries else Impatient
        running = self._stack.enter_context(ThreadPoolExecutor(1)).submit(copy.run)
        self._stack.callback(running.result)
        self._stack.callback(copy.stop)
        self._served |= copy._handlers.keys()
        running.add_done_callback(lambda _: self._served.difference_update(copy._handlers))
        return copy

    def now(self) -> datetime:
        """The server's time."""
        return self._move(timedelta())

    def advance(self, by: float | timedelta, timeout: float | timedelta | None = 60.0) -> None:
        """Lets that much time pass. It settles at each timer, snooze and permit on the way."""
        left = timedelta(seconds=to_limit(by, "by"))
        due = self._settle(timeout)
        end = self.now() + left
        while due is not None and due < end:
            self._move(due - self.now())
            due = self._settle(timeout)
        self._move(end - self.now())
        self._settle(timeout)

    def settle(self, timeout: float | timedelta | None = 60.0) -> None:
        """Waits until every job has finished or waits for something. Raises TimeoutError."""
        self._settle(timeout)

    def _move(self, by: timedelta) -> datetime:
        request = pb.AdvanceClockRequest()
        request.by.FromTimedelta(max(by, timedelta()))
        return time_of(self.client._ask("Admin/AdvanceClock", request).now)

    def _settle(self, timeout: float | timedelta | None) -> datetime | None:
        """Returns when the next job is due."""
        deadline = time.monotonic() + to_limit(timeout, "timeout")
        before = None
        while True:
            now = self.now()
            jobs = {job.id: job for job in self.client.list() if job.finished is None}
            held: _Held = {}
            moving = next((job for job in jobs.values() if self._moves(job, now, jobs, held)), None)
            # A list is not of one instant, so it takes two that agree.
            if moving is None and jobs == before:
                times = [*held.values(), *(job.next_attempt for job in jobs.values())]
                return min(filter(None, times), default=None)
            if time.monotonic() > deadline:
                raise TimeoutError(f"the jobs have not settled: {moving or 'they keep changing'}")
            before = None if moving else jobs
            time.sleep(_POLL_SECONDS)

    def _moves(
        self, job: JobInfo, now: datetime, unfinished: dict[str, JobInfo], held: _Held
    ) -> bool:
        if job.status == "running" or (job.next_attempt and job.next_attempt <= now):
            return True
        if job.status == "queued":
            served = not job.unserved or job.kind in self._served
            return served and not self._is_held(job, now, held)
        # News may be on its way to or from another job.
        return job.status == "waiting" and any(
            entry.type == "signal" or (entry.type == "child" and entry.job not in unfinished)
            for entry in self.client.history(job)
            if entry.status == "pending"
        )

    def _is_held(self, job: JobInfo, now: datetime, held: _Held) -> bool:
        """Adds to `held`. A limit on concurrency does not count, since its jobs are running."""
        if (job.kind, job.group) not in held:
            with contextlib.suppress(Refused):  # The job has gone, or the server is an old one.
                why = self.client.why(job)
                timed = why.job.status == "queued" and why.until and why.until > now
                if timed or why.reason == "paused":
                    held[job.kind, job.group] = why.until
        return (job.kind, job.group) in held


@pytest.fixture
def gyre_server() -> Iterator[Server]:
    """A Server for this test alone."""
    with Server() as server:
        yield server


@contextlib.contextmanager
def _serving(folder: Path, flags: tuple[str, ...]) -> Iterator[str]:
    """Gives the server's address. Its log goes to stderr, which pytest shows if the test fails."""
    program = os.environ.get("GYRE_BINARY") or shutil.which("gyre")
    if not program:
        raise FileNotFoundError("cannot find the gyre program: put it on PATH, or set GYRE_BINARY")
    places = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--store", str(folder / "store")]
    given = {flag.partition("=")[0] for flag in flags}
    defaults = [f"{flag}={value}" for flag, value in _DEFAULTS.items() if flag not in given]
    # Settings that are meant for a real server must not reach this one.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GYRE_")}
    output = folder / "output"
    with output.open("wb") as sink:
        words = [program, "serve", "--test-clock", *places, *defaults, *flags]
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=sink, env=env)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not (found := re.search(r"^  gRPC  (\S+)\n", output.read_text(), re.MULTILINE)):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{program} serve did not start: see its log, on stderr")
            time.sleep(_POLL_SECONDS)
        yield found[1]
    finally:
        process.terminate()
        process.wait()
