"""The rules of replay, which all operations share. docs/workflow-protocol.md has them in words."""

from __future__ import annotations

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar
from weakref import WeakKeyDictionary

from ._branches import Branches, Ending, SharedNames, current_branch
from ._errors import Cancelled, Error, Permanent, Refused, error_of_report
from ._failure import failure_of, nearest_in_chain
from ._history import CANCEL, History, digest_of
from ._leases import NO_WORKFLOWS, Attempt, Leases
from ._points import Point, check_name, unreached_error
from ._process import prepare_process
from ._proto import Message, pb
from ._routines import Pause, Routine, Run, Turn, Turns
from ._tracing import NO_SPAN, Span

_E = TypeVar("_E", bound=BaseException)

# How long other branches get to reach the entries that one branch finds unreached.
_CATCH_UP_SECONDS = 5.0
# How long other branches must have been still before the job is suspended.
_STILL_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 0.5
_POSITIONS_IN_A_WAIT = 10_000
_LATEST = 1 << 63
_PERMANENT_REFUSALS = {
    "INVALID_ARGUMENT",
    "OUT_OF_RANGE",
    "FAILED_PRECONDITION",
    "PERMISSION_DENIED",
}


class Replay:
    """One attempt's way through its job's history, and on from there.

    `lock` guards it. `owner` is the handler's own thread or task, and `interrupted` says whether
    the worker has been stopped from outside.
    """

    # Whether attempts that run this way have spans.
    traced = True

    def __init__(
        self, leases: Leases, attempt: Attempt, owner: object, interrupted: Callable[[], bool]
    ) -> None:
        self.lock = threading.RLock()
        self.attempt = attempt
        self.interrupted = interrupted
        self.history = History(attempt.assignment.history, keep_calls=bool(attempt.trace))
        self.branches = Branches(leases, attempt)
        self._leases = leases
        self._owner = owner
        self._occurrences: Counter[object] = Counter()
        self._points = 0
        self._last_used = 0  # The number of the latest point that began or matched an entry.
        self._origins: WeakKeyDictionary[BaseException, tuple[list[int], int]] = WeakKeyDictionary()
        self._shared_names = SharedNames(attempt, owner)
        self._several_branches = False
        self._page: Future[Message] | None = None
        self._readers = 0
        self._turns = Turns(lambda: self._readers > 0)
        self._working = 0  # Steps and calls, after which a branch may reach more entries.
        self._last_match = 0.0
        self._cancel_raised = False

    def point(self, type_: int, name: str, was: str | None = None, added: bool = False) -> Point:
        """Gives a named operation its identity, as it is called."""
        for each in (name,) if was is None else (name, was):
            check_name(each)
        with self.lock:
            self._shared_names.note(type_, name)
            point = self._next_point(type_, name, (type_, name))
        point.was, point.exempt = was, added
        return point

    def unnamed_point(self, type_: int, label: str, description: str, exempt: bool) -> Point:
        with self.lock:
            point = self._next_point(type_, label, (type_, None, label))
        point.description, point.exempt = description, exempt
        return point

    def _next_point(self, type_: int, name: str, counter: object) -> Point:
        self._points += 1
        self._occurrences[counter] += 1
        return Point(type_, name, self._occurrences[counter] - 1, self._points)

    # Going through what is recorded.

    def arrive(self, point: Point) -> Routine[None]:
        """Every operation starts with it. Raises Cancelled where an earlier attempt did."""
        point.parallel = current_branch() is not self._owner
        self._several_branches |= point.parallel
        self.branches.progress += 1
        yield from self.branches.go_on()
        if not self.attempt.workflows:
            yield from self._fail_attempt(Error(NO_WORKFLOWS))
        label = self.history.cancelled_at
        if label and not self._cancel_raised and label in point.labels():
            self._cancel_raised = True
            if point.type > 0 and not point.description:
                yield from self.find(point)
            entry = yield from self._search(lambda: self.history.take((CANCEL, label, 0)))
            yield from self.hand_over(point, [entry] if entry else [])
            raise Cancelled("the job was cancelled")

    def find(self, point: Point) -> Routine[Message | None]:
        """The entry that an earlier attempt recorded for a named operation."""
        take = self.history.take
        entry = yield from self._search(lambda: take((point.type, point.name, point.occurrence)))
        if entry is None and point.was is not None:
            entry = take((point.type, point.was, point.occurrence))
        return self._matched(point, entry)

    def find_child(self, point: Point, job: Message, digest: bytes) -> Routine[Message | None]:
        take = self.history.unnamed_children.take
        entry = yield from self._search(lambda: take(job.kind, job.key, digest))
        return self._matched(point, entry or take(job.kind, job.key, None))

    def _matched(self, point: Point, entry: Message | None) -> Message | None:
        if entry is not None:
            self._last_match = time.monotonic()
            self._last_used = max(self._last_used, point.number)
        return entry

    def _search(self, look: Callable[[], Message | None]) -> Routine[Message | None]:
        """Reads no further than it must. Branches that need the same page share the request."""
        while (entry := look()) is None and not self.history.is_read:
            page = self._page = self._page or self._send(read=self.history.next_position)
            self._readers += 1
            try:
                with self.branches.busy():
                    result = yield page
            finally:
                self._readers -= 1
            yield from self._accept(result)
            if self._page is page:
                self._page = None
                self.history.add_page(result.entries[:])
        return entry

    def hand_over(
        self, point: Point, entries: Iterable[Message], begun: bool = False
    ) -> Routine[None]:
        """Has tasks learn of entries in the order in which those ended or, if `begun`, began.

        So they go on in the same order in each attempt, and one that fails does not have its
        siblings cancelled before they have got as far as they did the first time.
        """
        if point.parallel:
            times = [(each.started if begun else each.finished, each.position) for each in entries]
            # A step that was recorded just now comes back without its times.
            orders = ((at.ToNanoseconds() or _LATEST, position) for at, position in times)
            order = max(orders, default=(0, 0))
            with self.branches.busy():
                yield Turn(self._turns, order)

    # Going on to something new.

    def unreached(self, point: Point, patient: bool = True) -> Routine[bool]:
        """Whether there are entries that the code has not reached, and no branch is about to."""
        history = self.history
        yield from self._search(lambda: None)
        if not history.unreached:
            return False
        if patient and (point.parallel or any(e.parallel for e in history.unreached.values())):
            since = time.monotonic()
            while history.unreached:
                if self._working:
                    since = time.monotonic()
                if time.monotonic() - max(since, self._last_match) >= _CATCH_UP_SECONDS:
                    break
                with self.branches.busy():
                    yield Pause(_LONGEST_PAUSE_SECONDS, history.all_reached)
                yield from self.branches.go_on()
        return bool(history.unreached)

    def make_way(self, point: Point) -> Routine[None]:
        """Comes before anything new. It may end the attempt for a mismatch, or raise Cancelled."""
        behind = yield from self.unreached(point, patient=not point.exempt)
        if behind and not point.exempt:
            yield from self.mismatch(unreached_error(point, self.history.unreached.values()))
        yield from self.branches.go_on()
        # A handler that is still behind could not undo the work that it has yet to hear of.
        if self.cancel_is_due and not behind:
            yield from self._raise_cancelled(point)

    def mismatch(self, detail: str) -> Routine[None]:
        error = f"the code does not match the job's history: {detail}"
        failure = pb.Failure(error=error, mismatch=True)
        yield from self.branches.end(Ending(error, {"failure": failure}))

    @property
    def cancel_is_due(self) -> bool:
        return self.history.cancelling and not self.history.cancelled_at

    def _raise_cancelled(self, point: Point) -> Routine[None]:
        label = self.history.cancelled_at = point.labels()[0]
        self._cancel_raised = True
        entry = yield from self.record(point, pb.NewEntry(type=CANCEL, name=label))
        yield from self.hand_over(point, [entry])
        raise Cancelled("the job was cancelled")

    def run(self, run: Run) -> Routine[Any]:
        self._working += 1
        try:
            return (yield run)
        finally:
            self._working -= 1

    def record(self, point: Point, new: Message) -> Routine[Message]:
        with self.branches.recording():
            result = yield from self.send_record(point, new)
        return (yield from self.recorded(result))

    def send_record(self, point: Point, new: Message) -> Routine[Message | None]:
        """The first half of record(), which must come inside `branches.recording()`."""
        new.parallel = point.parallel
        self._last_used = max(self._last_used, point.number)
        return (yield self._send(record=new))

    def recorded(self, result: Message | None) -> Routine[Message]:
        """The second half, which must not, since it may wait for the attempt to end."""
        return (yield from self._accept(result)).entries[0]

    def wait(self, point: Point, positions: Iterable[int]) -> Routine[dict[int, Message]]:
        """Gives those entries once all have ended, unless it suspends the job first."""
        branches, missing, ended = self.branches, dict.fromkeys(positions), {}
        pause = _STILL_SECONDS
        with branches.waiting(missing):
            while missing:
                yield from branches.go_on()
                if self.cancel_is_due:
                    yield from self._raise_cancelled(point)
                progress = branches.progress
                some = pb.Wait(positions=itertools.islice(missing, _POSITIONS_IN_A_WAIT))
                result = yield from self._ask_to_wait(some)
                for entry in result.entries:
                    missing.pop(entry.position, None)
                    ended[entry.position] = entry
                    branches.progress += 1
                if result.entries or self.cancel_is_due:
                    continue
                if self._several_branches or not result.suspend:
                    # Another branch may be between two operations, with work to do.
                    yield Pause(_STILL_SECONDS if branches.idle else pause)
                    pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
                if result.suspend and branches.idle and branches.progress == progress:
                    yield from branches.suspend()
        return ended

    def _ask_to_wait(self, wait: Message) -> Routine[Message]:
        return (yield from self._accept((yield self._send(wait=wait))))

    def cancel_child(self, position: int) -> Routine[None]:
        yield from self.branches.go_on()
        with self.branches.recording():
            result = yield self._send(cancel_child=position)
        yield from self._accept(result)

    def call(self, job: Message) -> Routine[Message]:
        """Gives the answer's Report. The server matches calls to their entries."""
        self._several_branches |= current_branch() is not self._owner
        yield from self.branches.go_on()
        self._last_used = self._points = self._points + 1
        self._working += 1
        try:
            with self.branches.busy(), (yield from self._span_of_call(job)) as span:
                if report := (yield self._leases.call(self.attempt, job)):
                    span.note_id(report.job.id)
                    if report.code:
                        span.fail(error_of_report(report))
        finally:
            self._working -= 1
        if report is None:
            yield from self.branches.unwind()
        return report

    def _span_of_call(self, job: Message) -> Routine[Span]:
        """A call that an earlier attempt made is not sent again."""
        if not (trace := self.attempt.trace):
            return NO_SPAN
        take, digest = self.history.calls.take, digest_of(job.payload)
        entry = yield from self._search(lambda: take(job.kind, job.key, digest))
        yield from self.branches.go_on()
        return NO_SPAN if entry or take(job.kind, job.key, None) else trace.send(job)

    def _send(self, **action: object) -> Future[Message]:
        prepare_process()
        return self._leases.operate(self.attempt, pb.Operation(**action))

    def _accept(self, result: Message | None) -> Routine[Message]:
        if result is None:
            yield from self.branches.unwind()
        assert result is not None
        if result.code:
            error = error_of_report(result)
            if isinstance(error, Refused) and error.code in _PERMANENT_REFUSALS:
                raise Permanent(str(error))
            yield from self._fail_attempt(error)
        self.history.note(result.state)
        return result

    def _fail_attempt(self, error: Error) -> Routine[None]:
        """Not by raising it, or the handler might undo its work for a fault that will pass."""
        failure = failure_of([error])
        yield from self.branches.end(Ending(failure.error, {"failure": failure}))

    # What `gyre retry` needs to know of a failure.

    def raised_by(self, positions: list[int], error: _E) -> _E:
        with self.lock:
            self._origins[error] = positions, self._points
        return error

    def add_causes(self, failure: Message, error: BaseException) -> None:
        with self.lock:
            origins = [self._origins[each] for each in nearest_in_chain(error, self._knows)]
            failure.causes.extend(sorted({at for positions, _ in origins for at in positions}))
            failure.undid_work = any(self._last_used > points for _, points in origins)

    def _knows(self, error: BaseException) -> bool:
        # A program's own exceptions need not be hashable.
        return isinstance(error, Hashable) and error in self._origins


# Makes an attempt's Replay, given its owner.
NewReplay: TypeAlias = Callable[[Leases, Attempt, object], Replay]
