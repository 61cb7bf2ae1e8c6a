"""Runs a step, or gives what it gave before."""

from __future__ import annotations

import inspect
import json
import math
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._branches import Ending
from ._errors import Permanent, StepFailed
from ._failure import causes_of, failure_of, is_deliberate, over_limit
from ._history import FAILED, PENDING, STEP, SUCCEEDED
from ._log import log
from ._points import Point
from ._proto import Message, pb
from ._replay import Replay
from ._routines import Routine, Run
from ._tracing import NO_SPAN
from ._values import to_integer, to_json

_JSON = "json"


@dataclass(slots=True)
class RunningStep:
    replay: Replay
    point: Point
    name: str
    """Of its entry, which keeps the name that it had at its first try."""
    # A task that the step started may outlive it, with a copy of its context.
    over: bool = False

    @property
    def id(self) -> str:
        job, generation = self.replay.attempt.assignment.lease[0], self.replay.history.generation
        return f"{job}/{generation}/{self.name}/{self.point.occurrence}"


_running: ContextVar[RunningStep | None] = ContextVar("gyre.step", default=None)


def running_step(replay: Replay | None) -> RunningStep | None:
    """The step of that attempt whose function the caller is in."""
    step = _running.get()
    return step if step and step.replay is replay and not step.over else None


def to_tries(max_attempts: object) -> float | None:
    if max_attempts is None:
        return None
    if max_attempts == "unlimited":
        return math.inf
    if isinstance(max_attempts, str) or (tries := to_integer(max_attempts, "max_attempts")) < 1:
        raise ValueError('max_attempts must be at least 1, or "unlimited"')
    return tries


def step(replay: Replay, point: Point, run: Run, tries: float | None) -> Routine[Any]:
    yield from replay.arrive(point)
    entry = yield from replay.find(point)
    error = None
    if entry is None or entry.status == PENDING:
        yield from replay.make_way(point)
        if entry is None and replay.history.full:
            raise Permanent(
                f"{point} cannot run, since the job's history is at its limit. Use job.restart to"
                " go on with an empty one"
            )
        entry, error = yield from _try(replay, point, run, tries, entry)
    yield from replay.hand_over(point, [entry])
    if entry.status != SUCCEEDED:
        failed = replay.raised_by([entry.position], StepFailed(f"{point} failed: {entry.error}"))
        failed.__cause__ = error
        raise failed
    return json.loads(entry.result) if entry.encoding == _JSON else entry.result


def _try(
    replay: Replay, point: Point, run: Run, tries: float | None, earlier: Message | None
) -> Routine[tuple[Message, Exception | None]]:
    """Gives the step's entry if that has ended, and what its function raised."""
    new = pb.NewEntry(type=STEP, name=point.name, occurrence=point.occurrence)
    if earlier is not None:
        new.name, new.step.position = earlier.name, earlier.position
    last = tries is not None and (earlier.failures if earlier else 0) + 1 >= tries
    error = result = None
    with replay.branches.recording():
        began = time.monotonic_ns()
        try:
            value = yield from _call(RunningStep(replay, point, new.name), run)
            new.step.result, new.step.encoding = _encode(value, replay.attempt.max_bytes)
            new.step.status = SUCCEEDED
        except Exception as raised:
            error = raised
        new.step.took.FromNanoseconds(time.monotonic_ns() - began)
        if error is None or _note_failure(replay, point, new.step, error, last, tries is not None):
            result = yield from replay.send_record(point, new)
    if new.step.status == PENDING:
        yield from replay.branches.unwind()
    entry = yield from replay.recorded(result)
    entry.result, entry.encoding = new.step.result, new.step.encoding
    return entry, error


def _call(running: RunningStep, run: Run) -> Routine[Any]:
    _running.set(running)
    trace = running.replay.attempt.trace
    try:
        with trace.step(running.point.name) if trace else NO_SPAN:
            return (yield from running.replay.run(run))
    finally:
        running.over = True


def _note_failure(
    replay: Replay, point: Point, tried: Message, error: Exception, last: bool, own_limit: bool
) -> bool:
    """Fills in `tried`, and returns whether to record it."""
    causes = causes_of(error)
    failure = failure_of(causes)
    if failure.snooze:
        # As after a crash, the history shows no sign of this try.
        tried.status = PENDING
        replay.branches.decide(Ending(f"{point}: {failure.error}", {"failure": failure}, error))
        return False
    # What stopped the worker may well have stopped the step, which then deserves another try.
    counts = any(map(is_deliberate, causes)) or not replay.interrupted()
    tried.error = failure.error
    tried.status = FAILED if failure.permanent or (last and counts) else PENDING
    if tried.status == PENDING:
        failure.error = f"{point}: {failure.error}"
        failure.step_has_tries = own_limit
        replay.branches.decide(Ending(failure.error, {"failure": failure}, error))
    elif not failure.permanent:
        job = replay.attempt.assignment.lease[0]
        log.warning("job %s: %s has failed for the last time", job, point, exc_info=error)
    return counts


def _encode(value: object, limit: int) -> tuple[bytes, str]:
    """Raises Permanent, since another try would repeat the step's effects to no purpose."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        data, encoding = bytes(value), ""
    elif inspect.iscoroutine(value):
        value.close()
        raise Permanent("it returned a coroutine, which only an async handler's step may")
    else:
        try:
            data, encoding = to_json(value).encode(), _JSON
        except (TypeError, ValueError, RecursionError) as error:
            raise Permanent(f"its value is neither bytes nor JSON: {error}") from error
    if len(data) > limit:
        raise Permanent(over_limit("its value", len(data), limit))
    return data, encoding
