"""The operations whose entries the server ends: timers, signals and children."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NoReturn

from ._branches import Ending
from ._errors import ChildFailed, Permanent, ReceiveTimeout, SignalFailed
from ._failure import over_limit
from ._history import CANCELLED, CHILD, PENDING, SUCCEEDED, digest_of
from ._points import JOIN, Point, changed_child_error, describe
from ._proto import Message, pb
from ._replay import Replay
from ._routines import Routine
from ._tracing import NO_SPAN
from ._values import to_delay


@dataclass(eq=False, slots=True)
class Spawned:
    """A child, with the latest that is known of its entry."""

    replay: Replay
    entry: Message
    exempt: bool

    def __str__(self) -> str:
        if self.entry.name:
            return describe(CHILD, self.entry.name, self.entry.occurrence)
        return f'the child of kind "{self.entry.kind}"'


def new_entry(point: Point, timer: float | timedelta | datetime | None = None) -> Message:
    new = pb.NewEntry(type=point.type, name=point.name, occurrence=point.occurrence)
    if isinstance(timer, datetime):
        if timer.utcoffset() is None:
            raise ValueError("a datetime must have a time zone")
        new.at.FromDatetime(timer)
    elif timer is not None:
        new.delay.FromTimedelta(to_delay(timer, "a duration"))
    return new


def sleep(replay: Replay, point: Point, new: Message) -> Routine[None]:
    yield from _ended(replay, point, new)


def receive(replay: Replay, point: Point, new: Message) -> Routine[bytes]:
    entry = yield from _ended(replay, point, new)
    if entry.status != SUCCEEDED:
        error = ReceiveTimeout(f'no signal "{entry.name}" came in time')
        raise replay.raised_by([entry.position], error)
    return bytes(entry.result)


def signal(replay: Replay, point: Point, new: Message) -> Routine[None]:
    _check_size(replay, point, new.payload)
    entry = yield from _ended(replay, point, new)
    if entry.status != SUCCEEDED:
        error = SignalFailed(f"{point} to job {new.to} was refused: {entry.error}")
        raise replay.raised_by([entry.position], error)


def spawn(replay: Replay, point: Point, new: Message) -> Routine[Spawned]:
    _check_size(replay, point, new.job.payload)
    yield from replay.arrive(point)
    job, digest = new.job, digest_of(new.job.payload)
    if not new.name:
        entry = yield from replay.find_child(point, job, digest)
    elif entry := (yield from replay.find(point)):
        if (entry.kind, entry.key, entry.payload_digest) != (job.kind, job.key, digest):
            yield from replay.mismatch(changed_child_error(entry, job))
    if entry is None:
        yield from replay.make_way(point)
        entry = yield from _record_child(replay, point, new)
    yield from replay.hand_over(point, [entry], begun=True)
    return Spawned(replay, entry, point.exempt)


def _record_child(replay: Replay, point: Point, new: Message) -> Routine[Message]:
    trace = replay.attempt.trace
    with trace.send(new.job) if trace else NO_SPAN as span:
        entry = yield from replay.record(point, new)
        span.note_id(entry.job)
        if not entry.job:
            span.fail(ChildFailed(entry.error))
    return entry


def point_of_join(replay: Replay, children: Sequence[Spawned]) -> Point:
    position = str(children[0].entry.position) if children else ""
    what = children[0] if len(children) == 1 else f"{len(children)} children"
    exempt = all(child.exempt for child in children)
    return replay.unnamed_point(JOIN, position, f"the wait for {what}", exempt)


def join(replay: Replay, point: Point, children: Sequence[Spawned]) -> Routine[list[bytes]]:
    yield from replay.arrive(point)
    if pending := [child for child in children if child.entry.status == PENDING]:
        point.exempt = all(child.exempt for child in pending)
        yield from replay.make_way(point)
        ended = yield from replay.wait(point, [child.entry.position for child in pending])
        for child in pending:
            child.entry = ended[child.entry.position]
    if replay.cancel_is_due:
        # The job's cancellation has reached its children. The handler should hear of the cause.
        hit = any(child.entry.status == CANCELLED for child in children)
        if not (yield from replay.unreached(point, patient=hit)):
            yield from replay.make_way(point)
    yield from replay.hand_over(point, [child.entry for child in children])
    if failed := [child for child in children if child.entry.status != SUCCEEDED]:
        raise replay.raised_by([child.entry.position for child in failed], _error_of(failed[0]))
    return [child.entry.result for child in children]


@dataclass(slots=True)
class Choices:
    """What `first` waits for. Each is kept with the argument that named it."""

    children: dict[int, tuple[Any, Spawned]]
    signals: list[str]
    timer: float | timedelta | datetime | None


def first(
    replay: Replay, point: Point, new: Message, choices: Choices
) -> Routine[tuple[Any, bytes]]:
    yield from replay.arrive(point)
    entry = yield from replay.find(point)
    if entry is not None and not _may_win(entry, choices):
        yield from replay.mismatch(
            f"{point} was recorded with a choice that the code no longer gives it. Give it another"
            f' name, with added=True and job.dropped("{entry.name}"), or roll the code back'
        )
    entry = yield from _see_through(replay, point, new, entry)
    if entry.HasField("signal"):
        return entry.signal, entry.result
    if not entry.HasField("child"):
        return choices.timer, b""
    handle, child = choices.children[entry.child]
    waiting = point_of_join(replay, [child])
    waiting.exempt |= point.exempt
    return handle, (yield from join(replay, waiting, [child]))[0]


def restart(replay: Replay, point: Point, success: Message) -> Routine[NoReturn]:
    yield from replay.arrive(point)
    yield from replay.make_way(point)
    yield from replay.branches.end(Ending("the job restarts", {"success": success}))
    raise AssertionError("the attempt has ended")


def _ended(replay: Replay, point: Point, new: Message) -> Routine[Message]:
    yield from replay.arrive(point)
    return (yield from _see_through(replay, point, new, (yield from replay.find(point))))


def _see_through(
    replay: Replay, point: Point, new: Message, entry: Message | None
) -> Routine[Message]:
    if entry is None or entry.status == PENDING:
        yield from replay.make_way(point)
    if entry is None:
        entry = yield from replay.record(point, new)
    if entry.status == PENDING:
        entry = (yield from replay.wait(point, [entry.position]))[entry.position]
    yield from replay.hand_over(point, [entry])
    return entry


def _may_win(entry: Message, choices: Choices) -> bool:
    """Whether the code knows whatever has won, or still could."""
    if entry.status == PENDING:
        signals, children, timer = entry.signals, entry.children, entry.HasField("due")
    else:
        winner = entry.WhichOneof("winner")
        signals = [entry.signal] if winner == "signal" else []
        children = [entry.child] if winner == "child" else []
        timer = winner is None
    return (
        set(signals) <= set(choices.signals)
        and set(children) <= choices.children.keys()
        and (not timer or choices.timer is not None)
    )


def _error_of(child: Spawned) -> ChildFailed:
    entry = child.entry
    if not entry.job:
        return ChildFailed(f"{child} was refused: {entry.error}")
    how = "was cancelled" if entry.status == CANCELLED else f"failed: {entry.error}"
    return ChildFailed(f"{child}: job {entry.job} {how}")


def _check_size(replay: Replay, point: Point, payload: bytes) -> None:
    """The server checks it too, but only of a payload that fits in a message."""
    if len(payload) > (limit := replay.attempt.max_bytes):
        raise Permanent(over_limit(f"the payload of {point}", len(payload), limit))
