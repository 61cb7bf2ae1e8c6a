"""The worker as a program sees it: its handlers, and the ways to run and stop it."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import os
import queue
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta
from typing import TypeVar

from ._async_job import AsyncJob
from ._connection import Connection, server_address
from ._event_loop import containing_exits, loop_on_a_thread
from ._futures import new_future
from ._job import Job
from ._process import prepare_process
from ._proto import pb
from ._replay import Replay
from ._routines import is_async
from ._runner import Handler, Runner
from ._security import Credentials, Tls
from ._session import NOTICE_SIGNALS_SECONDS, UNWIND_SECONDS, Cause, Session
from ._signals import catching_stop_signals
from ._values import to_integer, to_limit
from ._version import VERSION

_Handler = TypeVar(
    "_Handler", bound=Callable[[Job], object] | Callable[[AsyncJob], Awaitable[object]]
)

_MAX_CONCURRENCY = 10_000


class Worker:
    """Runs functions as the handlers of kinds of job."""

    # While `python -m gyre` imports a program, which may end by running its worker.
    _only_imported = False
    _replay_type = Replay

    def __init__(
        self,
        server: str | None = None,
        *,
        concurrency: int = 8,
        drain: float | timedelta | None = 25.0,
        name: str | None = None,
        token: str | None = None,
        tls: Tls | bool | None = None,
        watch_stalls: bool = True,
    ) -> None:
        """`server` is HOST:PORT, by default GYRE_SERVER or else 127.0.0.1:7420.

        It runs `concurrency` jobs at a time, not counting those that wait for a call. Told to stop,
        it gives them `drain` seconds to finish, or with None all that they need. `name` stands for
        it in `gyre workers`, in the errors of its attempts and in the server's log.

        `token` is by default GYRE_TOKEN, and `tls` what the GYRE_TLS variables say.

        With `watch_stalls`, `gyre stalls` names any async handler that blocks the event loop.
        """
        concurrency = to_integer(concurrency, "concurrency")
        if not 1 <= concurrency <= _MAX_CONCURRENCY:
            raise ValueError(f"concurrency must be from 1 to {_MAX_CONCURRENCY}")
        self._address = server_address(server)
        self._token, self._tls = token, tls
        self._credentials = Credentials(token, tls)
        self._concurrency = concurrency
        self._drain = to_limit(drain, "drain")
        self._name = name
        self._watch_stalls = watch_stalls
        self._handlers: dict[str, Handler] = {}
        self._running = threading.Lock()
        self._interrupted = False
        # Requests to stop. It is the one queue that a signal handler may safely use.
        self._stops: queue.SimpleQueue[Cause] = queue.SimpleQueue()

    def handler(self, kind: str) -> Callable[[_Handler], _Handler]:
        """Decorates the function that runs a kind's jobs, and leaves it as it is.

        A plain function gets a Job, on a thread; an async one gets an AsyncJob. What it returns is
        the result. An exception fails the attempt: see also Permanent and RetryAfter.
        """
        if not isinstance(kind, str):
            raise TypeError('name the kind, as in @worker.handler("email")')

        def register(function: _Handler) -> _Handler:
            if not callable(function):
                raise TypeError(f"a handler is a function, not {type(function).__name__}")
            if self._running.locked():
                raise RuntimeError("add handlers before the worker runs")
            if kind in self._handlers:
                raise ValueError(f"the kind {kind!r} already has a handler")
            self._handlers[kind] = function
            return function

        return register

    def run(self) -> None:
        """Works until stop(), SIGTERM or SIGINT. Async handlers share a loop on another thread.

        It waits for a server that is away. Raises Refused if the server will not have it.
        """
        if self._only_imported:
            return
        with self._in_service():
            if self._needs_a_loop():
                with loop_on_a_thread(UNWIND_SECONDS) as loop:
                    self._work(loop)
            else:
                self._work(None)

    async def run_async(self) -> None:
        """Like run(), with async handlers on the running loop. Cancelling it is like stop()."""
        if self._only_imported:
            return
        loop = asyncio.get_running_loop()
        done = new_future()

        def work() -> None:
            try:
                self._work(loop)
                done.set_result(None)
            except Exception as error:
                done.set_exception(error)

        async def wait() -> None:
            finished = asyncio.wrap_future(done)
            while not finished.done():
                await asyncio.wait([finished], timeout=NOTICE_SIGNALS_SECONDS)
            finished.result()

        with self._in_service(), containing_exits(loop):
            context = contextvars.copy_context()
            threading.Thread(
                target=context.run, args=[work], name="gyre-worker", daemon=True
            ).start()
            try:
                await wait()
            except asyncio.CancelledError:
                self._interrupt("cancellation")
                await wait()
                raise

    def stop(self) -> None:
        """Has the worker take no more jobs, finish those it has, and return. From any thread.

        Jobs that outlast the drain time, or a second stop(), are handed back to the server.
        """
        self._stops.put("stop")

    def _needs_a_loop(self) -> bool:
        return any(map(is_async, self._handlers.values()))

    def _interrupt(self, cause: Cause) -> None:
        self._interrupted = True
        self._stops.put(cause)

    @contextlib.contextmanager
    def _in_service(self) -> Iterator[None]:
        prepare_process()
        if not self._handlers:
            raise RuntimeError('the worker has no handlers: add one with @worker.handler("KIND")')
        if not self._running.acquire(blocking=False):
            raise RuntimeError("the worker is already running")
        try:
            with catching_stop_signals(lambda: self._interrupt("signal")):
                yield
        finally:
            self._stops = queue.SimpleQueue()
            self._interrupted = False
            self._running.release()

    def _work(self, loop: asyncio.AbstractEventLoop | None) -> None:
        host = socket.gethostname()
        hello = pb.Hello(
            kinds=self._handlers,
            name=self._name or f"python {host}:{os.getpid()}",
            host=host,
            version=f"python {VERSION}",
            compact=True,
            workflows=True,
        )
        connection = Connection(self._address, self._credentials)
        runner = Runner(
            self._handlers, loop, self._concurrency, lambda: self._interrupted, self._replay_type
        )
        session = Session(connection, hello, self._concurrency, runner, self._stops)
        session.run(self._drain, loop if self._watch_stalls and self._needs_a_loop() else None)
