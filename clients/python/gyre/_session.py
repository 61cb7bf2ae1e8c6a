"""One run of a worker: it puts the parts together, waits to be stopped, and ends them in order."""

from __future__ import annotations

import asyncio
import contextlib
import math
import queue
import threading
import time
from typing import Literal, TypeAlias

from ._connection import Connection
from ._leases import Leases
from ._link import Link
from ._log import log
from ._loop_watch import LoopWatch
from ._proto import Message
from ._runner import Runner, job_in

# Why a worker stops. An exception is the server's refusal. A worker that retires has a successor,
# so its jobs may take as long as they need: handed back, a long one might never finish anywhere.
Cause: TypeAlias = Literal["stop", "signal", "cancellation", "retirement"] | Exception

# For cancelled handlers to unwind, after the drain time.
UNWIND_SECONDS = 1.0
# Python runs a signal's handler on the main thread, but does not wake that thread if the signal
# went to another, as the second of two in quick succession may. So no wait of a worker is endless.
NOTICE_SIGNALS_SECONDS = 0.25
# For the last receipts, after the drain time.
_RECEIPT_SECONDS = 3.0
_POLL_SECONDS = 0.05


class Session:
    """It closes the connection and the runner. Other threads reach it only through `stops`."""

    def __init__(
        self,
        connection: Connection,
        hello: Message,
        slots: int,
        runner: Runner,
        stops: queue.SimpleQueue[Cause],
    ) -> None:
        self._runner = runner
        self._stops = stops
        self._leases: Leases = Leases(slots, lambda attempts: runner.start(self._leases, attempts))
        self._link = Link(connection, hello, self._leases)

    def run(self, drain: float, watched: asyncio.AbstractEventLoop | None) -> None:
        """Works until the first stop, and then gives running jobs `drain` seconds.

        Meanwhile it reports the lag and the stalls of `watched`.
        """
        if watched is None:
            return self._work(drain)
        with LoopWatch(watched, self._link, job_in):
            self._work(drain)

    def _work(self, drain: float) -> None:
        linked = threading.Thread(target=self._keep_linked, name="gyre-link", daemon=True)
        linked.start()
        cause: Cause | None = None
        try:
            while cause is None:
                with contextlib.suppress(queue.Empty):
                    cause = self._stops.get(timeout=NOTICE_SIGNALS_SECONDS)
            if isinstance(cause, Exception):
                raise cause
            self._leases.take_no_more()
            self._let_jobs_finish(drain, cause)
        finally:
            # The program's handler of some other signal may raise anything here, too.
            self._leases.take_no_more()
            self._leases.hand_back()
            self._leases.wait_for_receipts(0 if isinstance(cause, Exception) else _RECEIPT_SECONDS)
            self._link.close()
            self._runner.close(UNWIND_SECONDS)
            linked.join()

    def _keep_linked(self) -> None:
        try:
            self._link.run()
        except Exception as error:
            self._stops.put(error)

    def _let_jobs_finish(self, seconds: float, first: Cause) -> None:
        """Only a repeated cause cuts it short: a program may answer a signal with stop()."""
        allowed = math.inf if first == "retirement" else seconds
        log.info("stopping: running jobs have %g s to finish", allowed)
        deadline = time.monotonic() + allowed
        causes = [first]
        while time.monotonic() < deadline and not self._leases.wait_for_handlers(_POLL_SECONDS):
            if not self._stops.empty():
                if (cause := self._stops.get()) in causes or isinstance(cause, Exception):
                    return
                causes.append(cause)
                deadline = min(deadline, time.monotonic() + seconds)
