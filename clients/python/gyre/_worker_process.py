"""One process of `python -m gyre work`, as its supervisor sees it."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import time

from ._log import log
from ._supervised import EXIT_SECONDS, PIPE_VARIABLE, Failed, Order, Ready


class WorkerProcess:
    """A new interpreter with this one's command line. No method blocks.

    It is not a fork, so it shares no connection with another, and reads the source afresh.
    """

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                env={**os.environ, PIPE_VARIABLE: str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
            )
        self.pid = self._popen.pid
        self.started = time.monotonic()
        self.ready: Ready | None = None
        self.failure: Failed | None = None
        self._stopped = math.inf
        self._cut_short = math.inf

    @property
    def stopping(self) -> bool:
        return self._stopped < math.inf

    def retire(self) -> None:
        """Has it take no more jobs, and end when those it has are done, however long they take."""
        self._order("retirement")

    def stop(self) -> None:
        """Has it take no more jobs, and give those it has the worker's drain time."""
        if not self.stopping:
            self._stopped = time.monotonic()
            self._order("stop")

    def cut_short(self) -> None:
        """Has it hand back its jobs now."""
        self.stop()
        self._cut_short = min(self._cut_short, time.monotonic())
        self._order("stop")

    def poll(self) -> str | None:
        """Reads its news, and kills it if it is overdue. Once it has ended, says how."""
        status = self._popen.poll()
        with contextlib.suppress(EOFError, OSError):
            while self._pipe.poll():
                if isinstance(news := self._pipe.recv(), Ready):
                    self.ready = news
                else:
                    self.failure = news
        if status is None:
            self._kill_if_overdue()
            return None
        self._pipe.close()
        if self.failure:
            return self.failure.reason
        if status < 0:
            return f"process {self.pid} died of signal {-status} ({signal.strsignal(-status)})"
        return f"process {self.pid} exited with status {status}"

    def _kill_if_overdue(self) -> None:
        drained = self._stopped + (self.ready.drain_seconds if self.ready else 0)
        if time.monotonic() > min(drained, self._cut_short) + EXIT_SECONDS:
            log.warning("process %d has not stopped; killing it", self.pid)
            self._popen.kill()

    def _order(self, order: Order) -> None:
        with contextlib.suppress(OSError):  # It has ended, as poll() will find.
            self._pipe.send(order)
