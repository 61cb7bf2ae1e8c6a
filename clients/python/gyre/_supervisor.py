"""Keeps the processes of `python -m gyre work` running. It never imports the worker itself."""

from __future__ import annotations

import contextlib
import math
import queue
import signal
import time
from dataclasses import dataclass

from ._log import log
from ._resources import resident_bytes
from ._signals import STOP_SIGNALS
from ._sources import Sources
from ._supervised import Failed
from ._worker_process import WorkerProcess

_POLL_SECONDS = 0.1
_FIRST_BACKOFF_SECONDS = 0.1
# A process that has lasted this long is replaced at once.
_MAX_BACKOFF_SECONDS = 10.0


@dataclass(slots=True)
class _Slot:
    """The place of one process, and of those that replace it."""

    process: WorkerProcess | None = None
    backoff: float = 0.0
    due: float = 0.0

    def vacate(self, reason: str) -> None:
        now = time.monotonic()
        if self.process and now - self.process.started > _MAX_BACKOFF_SECONDS:
            self.backoff = 0.0
        else:
            self.backoff = min(self.backoff * 2 or _FIRST_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS)
        self.process, self.due = None, now + self.backoff
        log.warning("%s; starting another in %g s", reason, self.backoff)


class Supervisor:
    """It runs on the main thread. With `sources`, it replaces every process when those change."""

    def __init__(self, processes: int, max_bytes: int | None, sources: Sources | None) -> None:
        self._slots = [_Slot() for _ in range(processes)]
        self._max_bytes = max_bytes
        self._sources = sources
        self._draining: list[WorkerProcess] = []
        self._signals: queue.SimpleQueue[int] = queue.SimpleQueue()
        # Until the source has been imported, one process tries it, so that an error is told once.
        self._imported = False
        self._reloaded = False
        self._crowded = False
        self._failure: Failed | None = None

    def run(self) -> Failed | None:
        """Returns when every process has ended: after a signal, or with the reason to give up."""
        for number in STOP_SIGNALS:
            signal.signal(number, lambda number, _: self._signals.put(number))
        while not self._failure:
            self._start_processes()
            if self._wait_for_signal():
                log.info("stopping; a second signal hands back the running jobs")
                break
            self._reap()
            for slot in self._slots:
                self._inspect(slot)
            self._reload_if_changed()
        self._stop_all()
        while self._draining:
            if self._wait_for_signal():
                for process in self._draining:
                    process.cut_short()
            self._reap()
        return self._failure

    def _wait_for_signal(self) -> bool:
        with contextlib.suppress(queue.Empty):
            return bool(self._signals.get(timeout=_POLL_SECONDS))
        return False

    def _start_processes(self) -> None:
        for slot in self._slots if self._imported else self._slots[:1]:
            if not slot.process and slot.due <= time.monotonic() and self._has_room():
                try:
                    slot.process = WorkerProcess()
                except OSError as error:
                    slot.vacate(f"cannot start a process: {error}")

    def _has_room(self) -> bool:
        """Jobs that are both long and large would fill the machine with draining processes."""
        retiring = sum(not process.stopping for process in self._draining)
        crowded = retiring + sum(bool(slot.process) for slot in self._slots) >= 2 * len(self._slots)
        if crowded and not self._crowded:
            log.warning("%d large processes are draining; waiting for one to end", retiring)
        self._crowded = crowded
        return not crowded

    def _reap(self) -> None:
        self._draining = [process for process in self._draining if process.poll() is None]

    def _inspect(self, slot: _Slot) -> None:
        if not (process := slot.process):
            return
        ending = process.poll()
        if process.ready and not self._imported:
            self._imported = True
            count = len(self._slots)
            log.info("working with %d %s", count, "process" if count == 1 else "processes")
        if ending is None:
            self._retire_if_too_large(slot, process)
        elif not self._imported or (process.failure and process.failure.refused):
            slot.process = None
            self._give_up(process.failure or Failed(f"{ending} while importing the worker"))
        else:
            slot.vacate(ending)

    def _retire_if_too_large(self, slot: _Slot, process: WorkerProcess) -> None:
        if self._max_bytes and process.ready:
            if (size := resident_bytes(process.pid)) > self._max_bytes:
                process.retire()
                self._draining.append(process)
                slot.vacate(f"process {process.pid} has grown to {size >> 20} MiB, and is draining")

    def _give_up(self, failure: Failed) -> None:
        """Another process would fail in the same way."""
        if self._reloaded:
            log.error("%s; waiting for a change", failure.reason)
            self._stop_all()
        else:
            self._failure = failure

    def _reload_if_changed(self) -> None:
        if self._sources and (changes := self._sources.changes()):
            log.info("%s has changed; reloading", changes[0])
            self._stop_all()
            self._slots = [_Slot() for _ in self._slots]
            self._imported, self._reloaded = False, True

    def _stop_all(self) -> None:
        for slot in self._slots:
            if slot.process:
                self._draining.append(slot.process)
            slot.process, slot.due = None, math.inf
        for process in self._draining:
            process.stop()
