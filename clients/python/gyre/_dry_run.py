"""Replays a job's history against a handler, with no server behind it and no step run."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from ._branches import Ending
from ._compact import Success
from ._futures import new_future
from ._history import CALL, CANCELLED, FAILED, FIRST, PENDING, SUCCEEDED, ByTarget, digest_of
from ._leases import Attempt, Leases
from ._points import Point
from ._proto import Message, pb
from ._replay import Replay
from ._routines import Routine, Run
from ._values import STATUSES, Status

_STATUS_OF_CALL: dict[int, Status] = {FAILED: "failed", CANCELLED: "cancelled"}


class Playback(Leases):
    """Stands in for the server, for one attempt. What the history lacks succeeds, and is empty."""

    def __init__(self, entries: Sequence[Message]) -> None:
        super().__init__(0, lambda attempts: None)
        self.ended = threading.Event()
        # The first thing that the handler was told which may turn out otherwise.
        self.guess = ""
        self._entries = list(entries)
        self._calls = ByTarget()
        for entry in entries:
            if entry.type == CALL:
                self._calls.add(entry)

    def operate(self, attempt: Attempt, operation: Message) -> Future[Message]:
        entries = []
        if operation.HasField("read"):
            entries = self._entries[operation.read :]
        elif operation.HasField("wait"):
            entries = [_ended(self._entries[position]) for position in operation.wait.positions]
        elif operation.HasField("record"):
            self._entries.append(_entry_of(operation.record, len(self._entries)))
            entries = [_ended(self._entries[-1])]
        return _done(pb.OperationResult(entries=entries))

    def call(self, attempt: Attempt, job: Message) -> Future[Message]:
        entry = self._calls.take(job.kind, job.key, digest_of(job.payload))
        entry = entry or self._calls.take(job.kind, job.key, None) or pb.Entry(status=PENDING)
        if entry.status == PENDING:
            self.guess = self.guess or f'a call to "{job.kind}"'
        status = STATUSES.index(_STATUS_OF_CALL.get(entry.status, "succeeded")) + 1
        called = pb.Job(
            id=entry.job, kind=job.kind, status=status, result=entry.result, error=entry.error
        )
        return _done(pb.Report(job=called))

    def settle(self, attempt: Attempt, outcome: Success | Message) -> None:
        super().settle(attempt, outcome)
        self.ended.set()


class DryRun(Replay):
    """It hands the job back as soon as the code has reached every entry, so nothing new runs."""

    traced = False

    def hand_over(
        self, point: Point, entries: Iterable[Message], begun: bool = False
    ) -> Routine[None]:
        yield from self._stop_at_the_end(point)
        yield from super().hand_over(point, entries, begun)

    def make_way(self, point: Point) -> Routine[None]:
        yield from super().make_way(point)
        yield from self._stop_at_the_end(point)
        assert isinstance(self._leases, Playback)
        self._leases.guess = self._leases.guess or str(point)

    def run(self, run: Run) -> Routine[Any]:
        yield from ()

    def _stop_at_the_end(self, point: Point) -> Routine[None]:
        if not (yield from self.unreached(point, patient=False)):
            ending = Ending("the history has been replayed", {"hand_back": pb.HandBack()})
            yield from self.branches.end(ending)


def _entry_of(new: Message, position: int) -> Message:
    return pb.Entry(
        position=position,
        type=new.type,
        name=new.name,
        status=PENDING,
        kind=new.job.kind,
        signals=new.signals,
        children=new.children,
    )


def _ended(entry: Message) -> Message:
    if entry.status == PENDING:
        entry.status = SUCCEEDED
        if entry.type == FIRST and entry.signals:
            entry.signal = entry.signals[0]
        elif entry.type == FIRST and entry.children:
            entry.child = entry.children[0]
    return entry


def _done(answer: Message) -> Future[Message]:
    future = new_future()
    future.set_result(answer)
    return future
