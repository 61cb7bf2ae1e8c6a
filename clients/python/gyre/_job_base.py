"""What Job and AsyncJob share: an attempt, its operations as routines, and its outcome."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, NoReturn, SupportsFloat

from . import _steps, _waits
from ._branches import AttemptEnded
from ._compact import Success, new_row
from ._errors import (
    CallFailed,
    Cancelled,
    JobFailed,
    Overloaded,
    Permanent,
    RetryAfter,
    Revoked,
    Snooze,
    Unavailable,
    error_of_report,
)
from ._failure import causes_of, failure_of, is_deliberate, over_limit, traceback_of
from ._history import CHILD, FIRST, RECEIVE, SIGNAL, SLEEP, STEP
from ._leases import Attempt, Leases
from ._log import log
from ._points import RESTART, check_name
from ._process import prepare_process
from ._proto import Message, pb
from ._replay import NewReplay, Replay
from ._routines import Routine, Run
from ._values import (
    JobInfo,
    JobSpec,
    check_text,
    job_info,
    spec_message,
    to_amount,
    to_bytes,
    to_seconds,
    with_arguments_of,
)

_first_operation = threading.Lock()


class ChildBase:
    def __init__(self, job: JobBase, spawned: _waits.Spawned) -> None:
        self._job = job
        self._spawned = spawned

    def __repr__(self) -> str:
        return f"<child {self.id} of kind {self._spawned.entry.kind}>"

    @property
    def id(self) -> str:
        """The child's job. It is empty if the server refused that job."""
        return str(self._spawned.entry.job)


class JobBase:
    id: str
    """The same in every attempt: deduplicate effects on the outside world with it."""
    kind: str
    key: str
    """Empty if the job has no actor."""
    group: str
    """Its tenant, or empty. Follow-ups, calls and children inherit it."""
    payload: bytes
    state: bytes
    """The actor's state as of when the attempt began."""
    attempt: int
    """From 1."""
    metadata: Mapping[str, str]
    max_bytes: int
    """The most that a payload, a result or a state may hold."""

    # The handler's own thread or task, which the runner sets.
    _owner: object = None
    # Made by the first operation, so that a job which has none does not pay for it.
    _replay: Replay | None = None

    def __init__(self, leases: Leases, attempt: Attempt, new_replay: NewReplay) -> None:
        given = attempt.assignment
        self.id = given.lease[0]
        self.kind = given.kind
        self.key = given.key
        self.group = given.group
        self.payload = given.payload
        self.state = given.state
        self.attempt = given.attempt
        self.metadata = dict(given.metadata)
        self.max_bytes = attempt.max_bytes
        self._leases = leases
        self._attempt = attempt
        self._new_replay = new_replay
        self._new_state: bytes | None = None
        self._follow_ups: list[Message] = []
        self._events: list[bytes] = []

    def __repr__(self) -> str:
        return f"<job {self.id} of kind {self.kind}, key {self.key!r}, attempt {self.attempt}>"

    @property
    def revoked(self) -> threading.Event:
        """Set once the outcome is no longer wanted, as when the job is cancelled or times out."""
        return self._attempt.revocation()

    # These three commit together with the result, once, and not at all if the attempt fails.

    def set_state(self, state: object) -> None:
        """Replaces the actor's state. Empty state deletes it."""
        self._refuse_in_a_step("job.set_state")
        self._new_state = to_bytes(state)

    @with_arguments_of(JobSpec)
    def send(self, spec: JobSpec) -> None:
        """Adds a follow-up job. Those from one actor to another arrive in order."""
        self._refuse_in_a_step("job.send")
        job = spec_message(spec)
        if trace := self._attempt.trace:
            trace.follow_up(job)
        self._follow_ups.append(job)

    def emit(self, event: object) -> None:
        """Adds an event for the actor's watchers."""
        self._refuse_in_a_step("job.emit")
        self._events.append(to_bytes(event))

    # Any thread may call these two. Neither waits, and neither says again what it said before the
    # handler's last recorded step or wait.

    def log(self, text: object) -> None:
        """Adds a line, or several, to the job's log, which keeps the last 1,000."""
        lines = str(text)
        if not self._replaying():
            self._leases.note(self._attempt, lambda notes: notes.log(lines))

    def progress(self, done: float, total: float | None = None, note: str = "") -> None:
        """Says how far the job has got, in any unit."""
        amounts = to_amount(done, "done"), to_amount(total or 0, "total")
        check_text(note, "note")
        if not self._replaying():
            self._leases.note(self._attempt, lambda notes: notes.set_progress(*amounts, note))

    def _replaying(self) -> bool:
        state, replay = self._attempt.assignment.history, self._replay
        if state is None or not state.named or _steps.running_step(replay):
            return False
        return replay is None or not replay.history.is_read or bool(replay.history.unreached)

    def dropped(self, name: str) -> None:
        """Declares that the code no longer has the step, wait or child with this name.

        Call it where that was, or earlier.
        """
        check_name(name)
        replay = self._begin("job.dropped")
        with replay.lock:
            replay.history.drop(name)

    @property
    def step_id(self) -> str:
        """Inside a step, the same in each of its tries: deduplicate its effect with it."""
        if (step := _steps.running_step(self._replay)) is None:
            raise RuntimeError("job.step_id is only for use inside a step's function")
        return step.id

    # Each operation takes its identity as it is called, and does the rest in its routine.

    def _begin(self, what: str) -> Replay:
        prepare_process()
        if self._replay is None:
            with _first_operation:
                if self._replay is None:
                    self._replay = self._new_replay(self._leases, self._attempt, self._owner)
        self._refuse_in_a_step(what)
        return self._replay

    def _refuse_in_a_step(self, what: str) -> None:
        if self._replay is not None and (step := _steps.running_step(self._replay)):
            raise Permanent(
                f"{what} cannot be used inside {step.point}, since a replay skips that function:"
                " move it to the handler"
            )

    @property
    def _lock(self) -> threading.RLock:
        assert self._replay is not None
        return self._replay.lock

    def _call(self, spec: JobSpec) -> Routine[bytes]:
        replay, job = self._begin("job.call"), spec_message(spec)
        if job.ByteSize() > self._attempt.max_message_bytes:
            raise CallFailed(over_limit("the call", job.ByteSize(), self.max_bytes))
        return _result_of_call(replay, job)

    def _step(
        self, name: str, run: Run, max_attempts: object, was: str | None, added: bool
    ) -> Routine[Any]:
        replay, tries = self._begin(f'step "{name}"'), _steps.to_tries(max_attempts)
        if not callable(run.function):
            kind = type(run.function).__name__
            raise TypeError(f"a step takes a function and then its arguments, not a {kind}")
        return _steps.step(replay, replay.point(STEP, name, was, added), run, tries)

    def _sleep(
        self,
        name: str,
        duration: float | timedelta | None,
        until: datetime | None,
        was: str | None,
        added: bool,
    ) -> Routine[None]:
        replay = self._begin("job.sleep")
        point = replay.point(SLEEP, name, was, added)
        if (duration is None) == (until is None):
            raise ValueError("give a sleep either a duration or until=")
        if until is not None and not isinstance(until, datetime):
            raise TypeError(f"until must be a datetime, not {type(until).__name__}")
        return _waits.sleep(replay, point, _waits.new_entry(point, until or duration))

    def _receive(
        self, name: str, timeout: float | timedelta | None, was: str | None, added: bool
    ) -> Routine[bytes]:
        replay = self._begin("job.receive")
        point = replay.point(RECEIVE, name, was, added)
        new = _waits.new_entry(point, None if timeout == math.inf else timeout)
        return _waits.receive(replay, point, new)

    def _signal(
        self, to: object, name: str, payload: object, was: str | None, added: bool
    ) -> Routine[None]:
        replay = self._begin("job.signal")
        if not isinstance(to, (ChildBase, JobInfo, str, bytes)):
            raise TypeError(f"expected a child, or a job's id, not {type(to).__name__}")
        point = replay.point(SIGNAL, name, was, added)
        new = _waits.new_entry(point)
        new.to, new.payload = to if isinstance(to, (str, bytes)) else to.id, to_bytes(payload)
        return _waits.signal(replay, point, new)

    def _spawn(
        self, spec: JobSpec, name: str | None, detach: bool, was: str | None, added: bool
    ) -> Routine[_waits.Spawned]:
        replay = self._begin("job.spawn")
        new = pb.NewEntry(type=CHILD, job=spec_message(spec), detached=detach)
        if name is not None:
            point = replay.point(CHILD, name, was, added)
            new.name, new.occurrence = name, point.occurrence
        elif was is not None:
            raise ValueError("was= is for a child that has a name")
        else:
            point = replay.unnamed_point(CHILD, spec.kind, f'a child of kind "{spec.kind}"', True)
        return _waits.spawn(replay, point, new)

    def _join(self, handles: Iterable[ChildBase]) -> Routine[list[bytes]]:
        replay, children = self._begin("job.join"), [self._own(each) for each in handles]
        return _waits.join(replay, _waits.point_of_join(replay, children), children)

    def _cancel_child(self, handle: ChildBase) -> Routine[None]:
        return self._begin("a child's cancel").cancel_child(handle._spawned.entry.position)

    def _first(
        self, given: Iterable[object], name: str, was: str | None, added: bool
    ) -> Routine[tuple[Any, bytes]]:
        replay, choices = self._begin("job.first"), self._choices(given)
        point = replay.point(FIRST, name, was, added)
        new = _waits.new_entry(point, choices.timer)
        new.signals.extend(choices.signals)
        new.children.extend(choices.children)
        return _waits.first(replay, point, new, choices)

    def _choices(self, given: Iterable[object]) -> _waits.Choices:
        choices = _waits.Choices({}, [], None)
        timers: list[Any] = []
        for each in given:
            if isinstance(each, str):
                check_name(each)
                choices.signals.append(each)
            elif isinstance(each, (datetime, timedelta, SupportsFloat)):
                timers.append(each)
            else:
                child = self._own(each, "a child, a signal's name, a duration or a datetime")
                choices.children[child.entry.position] = each, child
        if len({isinstance(each, datetime) for each in timers}) > 1:
            raise ValueError("give job.first durations or datetimes, not both")
        if timers:
            choices.timer = min(timers, key=_soonest)
        elif not choices.children and not choices.signals:
            raise ValueError("job.first needs something to wait for")
        return choices

    def _own(self, handle: object, expected: str = "a child") -> _waits.Spawned:
        if not isinstance(handle, ChildBase):
            raise TypeError(f"expected {expected}, not {type(handle).__name__}")
        if handle._job is not self:
            raise ValueError(f"{handle!r} was spawned by another attempt")
        return handle._spawned

    def _restart(self, payload: object) -> Routine[NoReturn]:
        replay, success = self._begin("job.restart"), self._success(restart=to_bytes(payload))
        return _waits.restart(
            replay, replay.unnamed_point(RESTART, "", "a restart", False), success
        )

    # The runner ends the attempt with one of these.

    def _succeed(self, result: object) -> None:
        if self._replay is not None and (ending := self._replay.branches.ending):
            self._replay.branches.warn_of_swallowing()
            raise AttemptEnded(ending.reason)
        try:
            data = to_bytes(result)
        except (TypeError, ValueError, RecursionError) as error:
            # Another attempt would repeat the handler's effects, only to end the same way.
            return self._fail(Permanent(f"the result is not bytes, text or JSON: {error}"))
        state, most = self._new_state, self._attempt.max_message_bytes
        if not self._follow_ups and not self._events and len(data) + len(state or b"") <= most:
            if self._attempt.trace:
                self._end_span(None, None)
            return self._leases.settle(self._attempt, new_row(Success, (data, state)))
        self._finish(None, success=self._success(result=data))

    def _success(self, **fields: bytes) -> Message:
        success = pb.Success(
            state=self._new_state, follow_ups=self._follow_ups, events=self._events, **fields
        )
        # The server checks each limit, but only of an outcome that fits in a message.
        if success.ByteSize() <= (most := self._attempt.max_message_bytes):
            return success
        for name in ("result", "restart", "state"):
            if (size := len(getattr(success, name))) > self.max_bytes:
                raise Permanent(over_limit(f"the {name}", size, self.max_bytes))
        what = "the outcome, with its follow-ups and events,"
        raise Permanent(over_limit(what, success.ByteSize(), most))

    def _cause(self, error: BaseException) -> BaseException:
        """What lies behind an exception that the handler raised."""
        ending = self._replay and self._replay.branches.ending
        return ending.error if ending and ending.error is not None else error

    def _fail(self, error: BaseException, interrupted: bool = False) -> None:
        if self._attempt.revoked:
            return self._finish(None, hand_back=pb.HandBack())
        replay = self._replay
        ending = replay.branches.ending if replay else None
        if replay and not any(isinstance(each, AttemptEnded) for each in causes_of(error)):
            replay.branches.warn_of_swallowing()
        if ending and ending.error is None:
            if "failure" in ending.outcome:
                log.warning("%r failed: %s", self, ending.reason)
            return self._finish(None, **ending.outcome)
        error = self._cause(error)
        causes = causes_of(error)
        told = replay and replay.history.cancelled_at
        if told and not ending and any(isinstance(cause, Cancelled) for cause in causes):
            return self._finish(None, cancellation=pb.Cancellation())
        if interrupted and not any(map(is_deliberate, causes)):
            # What stopped the worker may well have stopped the handler's tasks and children too.
            log.info("%r failed while the worker stopped; handing it back", self, exc_info=error)
            return self._finish(None, hand_back=pb.HandBack())
        failure = ending.outcome["failure"] if ending else failure_of(causes)
        if replay and not ending:
            replay.add_causes(failure, error)
        if not failure.snooze:
            failure.traceback = traceback_of(error)
        if not all(isinstance(cause, (RetryAfter, Snooze)) for cause in causes):
            trace = None if all(map(is_deliberate, causes)) else error
            log.warning("%r failed: %r", self, failure.error, exc_info=trace)
        self._finish(error, failure=failure)

    def _finish(self, error: BaseException | None, **ending: Message) -> None:
        try:
            self._end_span(error, ending.get("failure"))
        finally:
            self._leases.finish(self._attempt, **ending)

    def _end_span(self, error: BaseException | None, failure: Message | None) -> None:
        """Before the outcome leaves, since the process may exit as soon as that has its receipt."""
        if not (trace := self._attempt.trace):
            return
        if self._attempt.revoked:
            trace.span.fail(Revoked("the outcome is no longer wanted"))
        elif failure is not None and not failure.snooze:
            trace.span.fail(error, failure.error)
        trace.span.end()


def _soonest(timer: Any) -> float:
    return timer.timestamp() if isinstance(timer, datetime) else to_seconds(timer, "a duration")


def _result_of_call(replay: Replay, spec: Message) -> Routine[bytes]:
    report = yield from replay.call(spec)
    if report.code:
        error = error_of_report(report)
        raise error if isinstance(error, (Overloaded, Unavailable)) else CallFailed(str(error))
    job = job_info(report.job)
    if job.status != "succeeded":
        # The server finds the call's entry from the job's id in this text.
        raise replay.raised_by([], CallFailed(f"the call to {job.kind}: {JobFailed(job)}"))
    return job.result
