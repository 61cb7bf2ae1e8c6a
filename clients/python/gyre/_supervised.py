"""One process of `python -m gyre work`, from the inside: it runs the worker, and takes orders.

Orders come through a pipe and not as signals. A terminal or systemd signals every process at once,
and a signal that was also passed on would be the second one, which cuts the drain short.
"""

from __future__ import annotations

import _thread
import contextlib
import os
import threading
import time
from multiprocessing.connection import Connection
from typing import Literal, NamedTuple, TypeAlias

from ._errors import Error
from ._loading import LoadError, load_worker
from ._resources import resident_bytes
from ._worker import Worker

# Holds the pipe's descriptor, and so tells such a process from the one that the user started.
PIPE_VARIABLE = "_GYRE_SUPERVISOR_PIPE"
# For a process to end once its jobs have finished or been handed back.
EXIT_SECONDS = 10.0

Order: TypeAlias = Literal["stop", "retirement"]


class Ready(NamedTuple):
    """Tells the supervisor that the worker has been imported."""

    drain_seconds: float


class Failed(NamedTuple):
    """Tells the supervisor why the process is about to end."""

    reason: str
    refused: bool = False


class Supervised:
    """The main thread runs the worker, and another listens to the supervisor."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._pipe = Connection(descriptor)
        self._lock = threading.Lock()  # So that no job begins in a process that is about to exit.
        self._worker: Worker | None = None

    def run(self, target: str, server: str | None, max_bytes: int | None) -> int:
        """Returns the exit status."""
        # Before the import, which may never end. If `threading` knew of this thread, gevent's
        # patching would break the import that it is called from.
        _thread.start_new_thread(self._listen, ())
        try:
            worker = _load(target, server, max_bytes)
            with self._lock:
                self._worker = worker
            self._report(Ready(worker._drain))
            worker.run()
        except (LoadError, Error) as error:
            self._report(Failed(str(error), refused=isinstance(error, Error)))
            return 1
        except KeyboardInterrupt:  # During the import. The supervisor has had it too.
            return 1
        finally:
            # A thread that the program left running would keep alive a process that does no work.
            threading.Thread(target=_exit_soon, name="gyre-exit", daemon=True).start()
        return 0

    def _report(self, news: Ready | Failed) -> None:
        with contextlib.suppress(OSError):
            self._pipe.send(news)

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                self._obey(self._pipe.recv())
        # The supervisor has been killed. The second stop hands the jobs back.
        self._obey("stop")
        self._obey("stop")
        _exit_soon()

    def _obey(self, order: Order) -> None:
        with self._lock:
            if self._worker is None:
                os._exit(0)
        self._worker._stops.put(order)


def _load(target: str, server: str | None, max_bytes: int | None) -> Worker:
    worker = load_worker(target)
    Worker._only_imported = False
    worker._address = server or worker._address
    if max_bytes and (size := resident_bytes(os.getpid())) > max_bytes:
        raise LoadError(f"{target} holds {size >> 20} MiB before any job, over --max-memory")
    return worker


def _exit_soon() -> None:
    time.sleep(EXIT_SECONDS)
    os._exit(1)
