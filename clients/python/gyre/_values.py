"""The plain values of the public API, and their conversion to and from messages."""

from __future__ import annotations

import functools
import inspect
import json
import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta, timezone
from typing import (
    Concatenate,
    Literal,
    ParamSpec,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    get_args,
)

from ._proto import Message, pb

Status: TypeAlias = Literal[
    "blocked",
    "queued",
    "running",
    "succeeded",
    "failed",
    "scheduled",
    "retrying",
    "cancelled",
    "waiting",
]
# In the order of JobStatus, which numbers them from 1 and has a waiting job as scheduled.
STATUSES: tuple[Status, ...] = get_args(Status)

# The server's limit for a delay or a timeout, in seconds: about 1,000 years.
_LONGEST_SPAN = 1000 * 366 * 24 * 3600

_UNLIMITED_ATTEMPTS = 2**32 - 1
_EPOCH = datetime.fromtimestamp(0, timezone.utc)


def to_bytes(data: object) -> bytes:
    """Bytes as they are, text as UTF-8, None as nothing, and anything else as compact JSON."""
    if type(data) is bytes:
        return data
    if isinstance(data, (bytes, bytearray, memoryview)):
        return bytes(data)
    if data is None:
        return b""
    return (data if isinstance(data, str) else to_json(data)).encode()


def to_json(data: object) -> str:
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False, allow_nan=False)


def to_seconds(span: float | timedelta, name: str) -> float:
    """It may be negative or infinite."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    if not isinstance(span, (int, float, SupportsFloat)):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {span!r}")
    if math.isnan(span):
        raise ValueError(f"{name} must not be NaN")
    return float(span)


def to_limit(span: float | timedelta | None, name: str) -> float:
    """The most seconds that something may take. None is no limit."""
    seconds = math.inf if span is None else to_seconds(span, name)
    if seconds < 0:
        raise ValueError(f"{name} must not be negative")
    return seconds


def to_delay(span: float | timedelta, name: str) -> timedelta:
    """A time that has passed, as from `due - now`, means now."""
    return timedelta(seconds=min(max(to_seconds(span, name), 0), _LONGEST_SPAN))


def set_span(duration: Message, span: float | timedelta, name: str) -> None:
    """One that is too long for the server, as math.inf is, becomes the longest that it takes."""
    duration.FromTimedelta(timedelta(seconds=min(to_limit(span, name), _LONGEST_SPAN)))


def to_integer(number: object, name: str) -> int:
    """Takes NumPy's integers too, and 3.0, as a data frame holds 3 in a column that has gaps."""
    if isinstance(number, (int, SupportsIndex)):
        return operator.index(number)
    if not isinstance(number, SupportsFloat):
        raise TypeError(f"{name} must be a whole number, not {number!r}")
    if not float(number).is_integer():
        raise ValueError(f"{name} must be a whole number, not {number!r}")
    return int(float(number))


def to_amount(number: float, name: str) -> float:
    if not isinstance(number, SupportsFloat):
        raise TypeError(f"{name} must be a number, not {number!r}")
    if not 0 <= (amount := float(number)) < math.inf:
        raise ValueError(f"{name} must be finite and not negative")
    return amount


def to_attempts(most: int | str) -> int:
    if most == "unlimited":
        return _UNLIMITED_ATTEMPTS
    if isinstance(most, str) or most < 1:
        raise ValueError('max_attempts must be at least 1, or "unlimited"')
    return to_integer(most, "max_attempts")


def attempts_of(count: int | None) -> int | Literal["unlimited"] | None:
    return "unlimited" if count == _UNLIMITED_ATTEMPTS else count


def check_zoned(moment: datetime, name: str) -> datetime:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise ValueError(f"{name} must be a datetime with a time zone")
    return moment


def check_text(text: object, name: str) -> None:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")


@dataclass(frozen=True, slots=True)
class Debounce:
    """Merges a submission into the job with this key that has not started, if there is one.

    That job gets the latest payload. It starts `window` after the last submission or, at the
    latest, `max_wait` after the first.
    """

    key: str
    window: float | timedelta
    max_wait: float | timedelta | None = None


@dataclass(frozen=True, slots=True)
class JobSpec:
    """A job to submit. Times are in seconds, unless given as timedelta."""

    kind: str
    payload: object = None
    _: KW_ONLY
    key: str = ""
    idempotency_key: str = ""
    delay: float | timedelta | None = None
    at: datetime | None = None
    priority: int = 0
    max_attempts: int | Literal["unlimited"] | None = None
    timeout: float | timedelta | None = None
    metadata: Mapping[str, str] | None = None
    group: str = ""
    debounce: Debounce | None = None
    expire_after: float | timedelta | None = None


def check_spec(spec: JobSpec) -> None:
    if not isinstance(spec, JobSpec):
        raise TypeError(f"expected a gyre.JobSpec, not {type(spec).__name__}")
    # Protobuf would take a key of None as no key, and the job would silently lose its order.
    # Every job comes this way, so the usual case is tested in line.
    if not (
        isinstance(spec.kind, str)
        and isinstance(spec.key, str)
        and isinstance(spec.idempotency_key, str)
        and isinstance(spec.group, str)
    ):
        for name in ("kind", "key", "idempotency_key", "group"):
            check_text(getattr(spec, name), name)


def spec_message(spec: JobSpec) -> Message:
    """Checks what only Python can get wrong. The server checks the limits."""
    check_spec(spec)
    message = pb.JobSpec(kind=spec.kind, key=spec.key, payload=to_bytes(spec.payload))
    if spec.idempotency_key:
        message.idempotency_key = spec.idempotency_key
    if spec.delay is not None:
        if math.isinf(delay := to_limit(spec.delay, "delay")):
            raise ValueError("delay must be finite")
        message.delay.FromTimedelta(timedelta(seconds=delay))
    if spec.at is not None:
        if spec.delay is not None:
            raise ValueError("give delay or at, not both")
        message.at.FromDatetime(check_zoned(spec.at, "at"))
    if spec.priority:
        message.priority = to_integer(spec.priority, "priority")
    if spec.max_attempts is not None:
        message.max_attempts = to_attempts(spec.max_attempts)
    if spec.timeout is not None:
        set_span(message.timeout, spec.timeout, "timeout")
    if spec.metadata:
        try:
            message.metadata.update(dict(spec.metadata))
        except (TypeError, ValueError) as error:
            raise TypeError(f"metadata must be a mapping of str to str: {error}") from None
    if spec.group:
        message.group = spec.group
    if spec.debounce is not None:
        _set_debounce(message.debounce, spec.debounce)
    if spec.expire_after is not None:
        set_span(message.expire_after, spec.expire_after, "expire_after")
    return message


def _set_debounce(message: Message, debounce: Debounce) -> None:
    if not isinstance(debounce, Debounce):
        raise TypeError(f"debounce must be a gyre.Debounce, not {type(debounce).__name__}")
    check_text(debounce.key, "a debounce's key")
    message.key = debounce.key
    if math.isinf(to_seconds(debounce.window, "window")):
        raise ValueError("window must be finite")
    set_span(message.window, debounce.window, "window")
    if debounce.max_wait is not None:
        set_span(message.max_wait, debounce.max_wait, "max_wait")


_P = ParamSpec("_P")
_Self = TypeVar("_Self")
_Result = TypeVar("_Result")


def with_arguments_of(
    make: Callable[_P, JobSpec]
) -> Callable[[Callable[[_Self, JobSpec], _Result]], Callable[Concatenate[_Self, _P], _Result]]:
    """Turns a function whose second argument is a JobSpec into one that takes a JobSpec's own."""

    def decorate(
        method: Callable[[_Self, JobSpec], _Result]
    ) -> Callable[Concatenate[_Self, _P], _Result]:
        def spread(self: _Self, /, *args: _P.args, **kwargs: _P.kwargs) -> _Result:
            return method(self, make(*args, **kwargs))

        own = inspect.signature(method)
        first, _ = own.parameters.values()
        parameters = [first, *inspect.signature(make).parameters.values()]
        functools.update_wrapper(spread, method)
        setattr(spread, "__signature__", own.replace(parameters=parameters))
        return spread

    return decorate


@dataclass(frozen=True, slots=True)
class AttemptError:
    """Why one attempt failed."""

    attempt: int
    time: datetime
    error: str
    started: datetime | None = None
    worker: str = ""
    """The name of the worker that ran it. Empty for a handler in the server."""
    traceback: str = ""
    """Or the end of a command's stderr."""


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a handler says that it has got."""

    done: float
    total: float | None
    note: str


@dataclass(frozen=True, slots=True)
class LogLine:
    """One line of a job's log. A gap in the numbers stands for lines that are not kept."""

    number: int
    time: datetime
    attempt: int
    text: str


@dataclass(frozen=True, slots=True)
class JobInfo:
    """A job as the server last described it. Only `get` fills in payload, metadata and errors."""

    id: str
    kind: str
    key: str
    status: Status
    attempt: int
    priority: int
    result: bytes
    error: str
    created: datetime
    finished: datetime | None
    next_attempt: datetime | None
    unserved: bool
    payload: bytes
    metadata: Mapping[str, str]
    errors: tuple[AttemptError, ...]
    waiting_for: str = ""
    """What a waiting job waits for, for people to read."""
    cancelling: bool = False
    """It has been asked to end, and may be undoing its work."""
    parent: str = ""
    """The id of the job that spawned or called it."""
    group: str = ""
    """Its tenant, as submitted or inherited."""
    progress: Progress | None = None
    """The latest that a handler has reported. The results of `submit_many` may lack it."""


def time_of(stamp: Message) -> datetime:
    return _EPOCH + timedelta(0, stamp.seconds, stamp.nanos // 1000)


def optional_time(message: Message, field: str) -> datetime | None:
    return time_of(getattr(message, field)) if message.HasField(field) else None


def optional_span(message: Message, field: str) -> timedelta | None:
    return getattr(message, field).ToTimedelta() if message.HasField(field) else None


def from_microseconds(microseconds: int) -> datetime:
    return _EPOCH + timedelta(0, 0, microseconds)


def job_info(job: Message) -> JobInfo:
    return JobInfo(
        id=job.id,
        kind=job.kind,
        key=job.key,
        status="waiting" if job.waiting_for else STATUSES[job.status - 1],
        attempt=job.attempt,
        priority=job.priority,
        result=job.result,
        error=job.error,
        created=time_of(job.created),
        finished=time_of(job.finished) if job.HasField("finished") else None,
        next_attempt=time_of(job.next_attempt) if job.HasField("next_attempt") else None,
        unserved=job.unserved,
        payload=job.payload,
        metadata=dict(job.metadata),
        errors=tuple(map(_attempt_error, job.errors)),
        waiting_for=job.waiting_for,
        cancelling=job.cancelling,
        parent=job.parent,
        group=job.group,
        progress=_progress(job.progress) if job.HasField("progress") else None,
    )


def _attempt_error(error: Message) -> AttemptError:
    started, failed = optional_time(error, "started"), time_of(error.time)
    return AttemptError(error.attempt, failed, error.error, started, error.worker, error.traceback)


def _progress(progress: Message) -> Progress:
    return Progress(progress.done, progress.total or None, progress.note)


def log_lines(log: Message) -> tuple[LogLine, ...]:
    return tuple(LogLine(x.number, time_of(x.time), x.attempt, x.text) for x in log.lines)


@dataclass(frozen=True, slots=True)
class Purged:
    """How many jobs a purge has erased, and the state of how many actors."""

    jobs: int
    actors: int


@dataclass(frozen=True, slots=True)
class State:
    """An actor's state, and how often it has been set since it was last empty."""

    data: bytes
    version: int


@dataclass(frozen=True, slots=True)
class Update:
    """News of an actor: its state, where a watch starts or starts over, or one job's events."""

    state: bytes | None
    version: int
    events: tuple[bytes, ...]
    job_id: str
