"""Threads that each do one piece of work, so that none finds what another left on its thread."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable

# Starting a thread waits until it runs, which on a busy machine is long, so several do it at once.
_MAX_STARTERS = 16


class FreshThreads:
    """Any thread may call it, and no method blocks.

    Spare threads are started ahead of need, by threads that run no work: a thread inherits its
    signal mask, among other things. None keeps the process alive.
    """

    def __init__(self, spares: int) -> None:
        self._spares = spares
        self._starters = min(spares, _MAX_STARTERS)
        self._work: queue.SimpleQueue[tuple[Callable[[], None], Callable[[Exception], None]] | None]
        self._work = queue.SimpleQueue()
        # True asks a starter for a thread, and False ends it.
        self._orders: queue.SimpleQueue[bool] = queue.SimpleQueue()
        for _ in range(self._starters):
            threading.Thread(target=self._start_threads, name="gyre-start", daemon=True).start()
        for _ in range(spares):
            self._orders.put(True)

    def run(self, work: Callable[[], None], give_up: Callable[[Exception], None]) -> None:
        """Calls `work` on a new thread, or `give_up` if the system has no more threads."""
        self._work.put((work, give_up))
        self._orders.put(True)

    def close(self) -> None:
        """Ends the threads that have no work. It must be the last call."""
        for _ in range(self._starters):
            self._orders.put(False)
        for _ in range(self._spares):
            self._work.put(None)

    def _start_threads(self) -> None:
        while self._orders.get():
            try:
                threading.Thread(target=self._serve, name="gyre-handler", daemon=True).start()
            except RuntimeError as error:
                with contextlib.suppress(queue.Empty):
                    if waiting := self._work.get_nowait():
                        waiting[1](error)

    def _serve(self) -> None:
        if waiting := self._work.get():
            waiting[0]()
