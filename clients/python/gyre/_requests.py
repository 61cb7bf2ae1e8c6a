"""What Client and AsyncClient share: all that a request needs, except a way to wait."""

from __future__ import annotations

import math
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from datetime import datetime, timedelta
from typing import Any

import grpc  # type: ignore[import]

from ._connection import Connection, Tries, may_have_arrived, server_address
from ._errors import (
    Error,
    JobFailed,
    NotFound,
    Refused,
    Unavailable,
    error_of_call,
    error_of_report,
)
from ._proto import Message, pb
from ._security import Credentials, Tls
from ._submit_stream import Ticket
from ._submitter import Sender, Submitter
from ._tracing import NO_SPAN, Carrier, Span, send_span
from ._values import (
    STATUSES,
    JobInfo,
    JobSpec,
    Status,
    Update,
    check_zoned,
    job_info,
    to_bytes,
    to_limit,
    to_seconds,
)

# How far submit_many reads ahead of the results that it has given.
_WINDOW_JOBS = 4096
_WINDOW_BYTES = 16 << 20
# A shorter wait may end before any answer could have come, so the server gets this long to say
# whether the job has finished.
_LOOK_SECONDS = 1.0
# The same for a timeout of 0, where that is all that the caller asks.
_POLL_SECONDS = 5.0
# gRPC's deadlines overflow somewhere beyond this.
_ENDLESS_SECONDS = 1e8
# With their responses. If one finds nothing when it is sent again, the first try has done it.
_REMOVALS = {
    "Flow/RemoveLimit": pb.RemoveLimitResponse,
    "Schedules/Delete": pb.DeleteScheduleResponse,
}


class ClientBase:
    def __init__(
        self,
        server: str | None = None,
        *,
        patience: float | timedelta | None = 10.0,
        token: str | None = None,
        tls: Tls | bool | None = None,
    ) -> None:
        """`server` is HOST:PORT, by default GYRE_SERVER or else 127.0.0.1:7420.

        It connects at the first request. Once it has reached the server, it tries for `patience`
        seconds to reach it again before a request raises Unavailable. None is for ever.

        `token` is by default GYRE_TOKEN, and `tls` what the GYRE_TLS variables say.
        """
        self._connection = Connection(server_address(server), Credentials(token, tls))
        self._patience = to_limit(patience, "patience")
        self._submitter = Submitter(self._connection, self._patience, wait=False, independent=True)
        # Of calls of submit_many that have ended. The server remembers each sender for minutes.
        self._spare_senders: deque[Sender] = deque()

    def close(self) -> None:
        """Ends the connection. Requests that are under way raise an Error."""
        self._submitter.close()
        self._connection.close()

    def _begin_submit(self, spec: JobSpec, span: Span) -> Future[JobInfo | Error]:
        return self._submitter.future_of(self._submitter.add(spec, span.carrier()))

    def _tries(self) -> Tries:
        return Tries(self._connection, self._patience)

    def _steps_of_wait(
        self, job: JobInfo | str, timeout: float | timedelta | None
    ) -> list[tuple[str, Message, float]]:
        """The requests to make until one is answered in time, each with its timeout."""
        job_id = id_of(job)
        seconds = math.inf if timeout is None else to_seconds(timeout, "timeout")
        look = pb.GetRequest(id=job_id)
        if seconds <= 0:
            return [("Jobs/Get", look, _POLL_SECONDS)]
        wait = ("Jobs/Wait", pb.WaitRequest(id=job_id), seconds)
        return [wait, ("Jobs/Get", look, _LOOK_SECONDS)] if seconds < _LOOK_SECONDS else [wait]

    def _window(self, wait: bool, return_errors: bool) -> Window:
        try:
            sender = self._spare_senders.pop()
        except IndexError:
            sender = Sender()
        submitter = Submitter(
            self._connection, self._patience, wait, independent=False, sender=sender
        )
        return Window(submitter, wait, return_errors, self._spare_senders)


class Request:
    """One unary call. Its owner waits for each try from start() and passes it to take()."""

    def __init__(self, tries: Tries, method: str, message: Message, timeout: float) -> None:
        self._tries = tries
        self._method = method
        self._message = message
        self._deadline = time.monotonic() + timeout if timeout < _ENDLESS_SECONDS else None
        self._resent = False
        self._in_doubt = False  # An earlier try may have taken effect.
        self.response: Message | None = None

    def start(self) -> Any:
        left = None if self._deadline is None else self._deadline - time.monotonic()
        return self._tries.unary(self._method, self._message, left)

    def take(self, call: Any) -> float:
        """Sets `response`, raises, or returns the pause before the next try."""
        if call.code() == grpc.StatusCode.DEADLINE_EXCEEDED and self._deadline is not None:
            raise TimeoutError
        if call.code() != grpc.StatusCode.OK:
            error = error_of_call(call)
        else:
            response = call.result()
            if hasattr(response, "reports"):
                response = response.reports[0]
            if not getattr(response, "code", 0):
                self._tries.answered()
                self.response = response
                return 0.0
            error = error_of_report(response)
        in_the_way = isinstance(error, Refused) and error.code == "FAILED_PRECONDITION"
        if in_the_way and self._resent and self._method == "Jobs/Retry":
            # The try that went unanswered has already put the job back in its queue.
            self._method, self._message = "Jobs/Get", pb.GetRequest(id=self._message.ids[0])
            return 0.0
        if isinstance(error, NotFound) and self._in_doubt and self._method in _REMOVALS:
            self._tries.answered()
            self.response = _REMOVALS[self._method]()
            return 0.0
        if self._method == "Jobs/Rewind" and may_have_arrived(error):
            # A second rewind would forget more than the caller asked for.
            self._tries.pause(error)
            raise Unavailable(f"the job may or may not have been rewound: {error}")
        self._resent = True
        self._in_doubt |= may_have_arrived(error)
        return self._tries.pause_or_raise(error)


class Window:
    """The jobs of one submit_many whose results have not been given yet."""

    def __init__(
        self, submitter: Submitter, wait: bool, return_errors: bool, spares: deque[Sender]
    ) -> None:
        self._submitter = submitter
        self._spares = spares
        self._wait = wait
        self._return_errors = return_errors
        self._tickets: deque[Ticket] = deque()
        self._bytes = 0
        self._used = False
        self._span = NO_SPAN
        self._carrier: Carrier = ()

    def __del__(self) -> None:
        if not self._used:
            warnings.warn("submit_many sent nothing: iterate over its results", RuntimeWarning, 2)

    def __enter__(self) -> None:
        self._used = True
        # It is never the current span, since the caller's own code runs between two results.
        self._span = send_span()
        self._carrier = self._span.carrier()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._spares.append(self._submitter.close())
        if isinstance(error, Exception) and not isinstance(error, JobFailed):
            self._span.fail(error)
        self._span.end()

    def add(self, spec: JobSpec) -> None:
        self._tickets.append(ticket := self._submitter.add(spec, self._carrier))
        self._bytes += ticket.size
        self._span.note_job(spec.kind)

    def due(self, ending: bool) -> bool:
        """Whether the oldest answer has come, or no more may be read before it does."""
        if not self._tickets:
            return False
        full = len(self._tickets) >= _WINDOW_JOBS or self._bytes >= _WINDOW_BYTES
        return ending or full or self._tickets[0].answer is not None

    def awaited(self) -> Future[JobInfo | Error] | None:
        """What pop() would wait for, if anything."""
        oldest = self._tickets[0]
        return None if oldest.answer else self._submitter.future_of(oldest)

    def pop(self) -> JobInfo | Error:
        ticket = self._tickets.popleft()
        self._bytes -= ticket.size
        try:
            job = accepted(ticket.answer or self._submitter.future_of(ticket).result())
            return succeeded(job) if self._wait else job
        except (Refused, JobFailed) as error:
            if self._return_errors:
                return error
            index = ticket.sequence - self._submitter.first_sequence
            error.add_note(f"It is the job at index {index} of submit_many's input.")
            raise


def accepted(answer: JobInfo | Error, span: Span = NO_SPAN) -> JobInfo:
    if isinstance(answer, Unavailable):
        # One outage answers many callers, and each needs a traceback of its own.
        raise Unavailable(*answer.args)
    if isinstance(answer, Error):
        raise answer
    span.note_id(answer.id)
    return answer


def succeeded(job: JobInfo) -> JobInfo:
    if job.status != "succeeded":
        raise JobFailed(job)
    return job


def outcome_of_wait(job: JobInfo | str, response: Message | None) -> JobInfo:
    """`response` is the answer to one of the wait's steps, if any came."""
    if response is None or not response.job.HasField("finished"):
        raise TimeoutError(f"job {id_of(job)} has not finished yet")
    return succeeded(job_info(response.job))


def id_of(job: JobInfo | str) -> str:
    if isinstance(job, JobInfo):
        return job.id
    # An id may come as bytes, in a payload or a result.
    if not isinstance(job, (str, bytes)):
        raise TypeError(f"expected one job's id or JobInfo, not {type(job).__name__}")
    return job


def each_spec(jobs: Iterable[JobSpec]) -> Iterator[JobSpec]:
    if isinstance(jobs, (str, bytes, JobSpec)):
        raise TypeError(f"expected an iterable of gyre.JobSpec, not {type(jobs).__name__}")
    return iter(jobs)


def list_request(
    kind: str,
    key: str,
    status: Status | None,
    group: str | None,
    error: str,
    metadata: Mapping[str, str] | None,
    newest: bool,
    **times: datetime | None,
) -> tuple[str, Message]:
    """The method, and the request for its first page."""
    if status is not None and status not in STATUSES:
        raise ValueError(f"{status!r} is not a status; they are {', '.join(STATUSES)}")
    basic: dict[str, object] = {"kind": kind, "key": key}
    if status in ("scheduled", "waiting"):
        basic["waiting"] = status == "waiting"
        status = "scheduled"
    basic["status"] = STATUSES.index(status) + 1 if status else 0
    wanted = pb.JobFilter(group=group, error=error, metadata=dict(metadata or {}))
    for name, moment in times.items():
        if moment is not None:
            getattr(wanted, name).FromDatetime(check_zoned(moment, name))
    if not wanted.ByteSize() and not newest:  # An older server has only this.
        return "Jobs/List", pb.ListRequest(page_size=1000, **basic)
    wanted.MergeFrom(pb.JobFilter(**basic))
    return "Search/FindJobs", pb.FindJobsRequest(filter=wanted, newest=newest, page_size=1000)


def signal_request(
    job: JobInfo | str | None, name: str, payload: object, kind: str, key: str, idempotency_key: str
) -> Message:
    if (job is None) != bool(kind and key) or bool(kind) != bool(key):
        raise ValueError("name the job either by its id, or by kind= and key=")
    return pb.SignalRequest(
        id="" if job is None else id_of(job),
        kind=kind,
        key=key,
        name=name,
        payload=to_bytes(payload),
        # So that the client may send it again.
        idempotency_key=idempotency_key or uuid.uuid4().hex,
    )


def rewind_request(job: JobInfo | str, to: str | int) -> Message:
    if isinstance(to, str):
        return pb.RewindRequest(id=id_of(job), to=to)
    return pb.RewindRequest(id=id_of(job), position=to)


def turn_page(request: Message, page: Message) -> bool:
    """Moves a request past its answer, and returns whether there is more."""
    if not isinstance(request, pb.HistoryRequest):
        request.page_token = page.next_page_token
        return bool(request.page_token)
    if page.entries:
        request.position = page.entries[-1].position + 1
    return bool(page.entries) and request.position < page.state.entries


def next_update(call: Any, tries: Tries) -> Update | Error:
    """Blocks until a watch has news or has ended."""
    try:
        news = next(call)
    except StopIteration:
        return Unavailable("the server ended the watch")
    except grpc.RpcError as failure:
        return error_of_call(failure)
    tries.answered()
    state = news.state if news.HasField("state") else None
    return Update(state, news.version, tuple(news.events), news.job)
