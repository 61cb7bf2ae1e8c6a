"""Sends jobs in batches over SubmitStream, and sends them again, safely, when the stream breaks."""

from __future__ import annotations

import itertools
import secrets
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import grpc  # type: ignore[import]

from ._connection import Connection, Tries
from ._errors import Error, Overloaded, Refused, Unavailable, error_of_call, error_of_report
from ._process import forked, prepare_process
from ._proto import BATCH_BYTES, BATCH_ITEMS, MESSAGE_SLACK_BYTES, Message, pb

# The server's terms for a Sender are 65,536 jobs and 5 minutes.
_MAX_UNANSWERED = 32_768
_RESEND_SECONDS = 240.0
# A larger job could break the stream, so it travels alone and takes no other with it.
_LONE_BYTES = MESSAGE_SLACK_BYTES - BATCH_BYTES
# An idle stream ends, so that a client that nobody closed keeps no thread.
_IDLE_SECONDS = 5.0


@dataclass(slots=True)
class Ticket:
    """A job on its way. `answer` gives the Job message, or the Error that stands in its place."""

    job: Message
    size: int
    answer: Future[Message] = field(default_factory=Future)
    sequence: int = 0
    first_sent: float | None = None


@dataclass
class _Stream:
    unsent: deque[Ticket]
    waits_to_resume: list[tuple[int, str]]
    call: Any = None
    lone: Ticket | None = None
    takes_more: bool = True


class Submitter:
    """One Sender. Any thread may call it; a thread of its own runs while there are jobs to send.

    With `wait`, a job is answered when it has finished. With `independent`, a refusal for a full
    backlog is not carried over to later jobs of the same actor, as a stream would have it.
    """

    def __init__(self, connection: Connection, patience: float, wait: bool, independent: bool):
        self._connection = connection
        self._patience = patience
        self._wait = wait
        self._independent = independent
        self._changed = threading.Condition(threading.Lock())
        self._id = 0
        self._next_sequence = 0
        self._unaccepted: OrderedDict[int, Ticket] = OrderedDict()
        self._unfinished: dict[int, tuple[str, Ticket]] = {}
        self._stream: _Stream | None = None
        self._running = False
        self._closed = False

    def add(self, job: Message) -> Ticket:
        prepare_process()
        ticket = Ticket(job, job.ByteSize())
        # A caller that stops waiting must not cancel the future under the thread that answers it.
        ticket.answer.set_running_or_notify_cancel()
        with self._changed:
            if self._closed:
                raise Error("the client is closed")
            if not self._running:
                threading.Thread(target=self._run, name="gyre-submit", daemon=True).start()
                self._running = True
            # Drawn late, so that processes forked from an unused client do not share it.
            self._id = self._id or secrets.randbits(64) | 1
            ticket.sequence = self._next_sequence
            self._next_sequence += 1
            self._unaccepted[ticket.sequence] = ticket
            if self._stream is not None:
                self._stream.unsent.append(ticket)
                self._changed.notify()
        return ticket

    def close(self) -> None:
        if forked():  # The stream is the parent's, and so may the lock be.
            return
        with self._changed:
            self._closed = True
            self._fail_all(Unavailable("the client was closed before the server answered"))
            call = self._stream.call if self._stream else None
        if call is not None:
            call.cancel()

    def _fail_all(self, error: Error) -> None:
        for ticket in (*self._unaccepted.values(), *(t for _, t in self._unfinished.values())):
            ticket.answer.set_result(error)
        self._unaccepted.clear()
        self._unfinished.clear()
        if self._stream is not None:
            self._stream.takes_more = False
        self._changed.notify_all()

    def _run(self) -> None:
        tries = Tries(self._connection, self._patience)
        while stream := self._next_stream():
            try:
                if error := self._converse(stream, tries):
                    time.sleep(tries.pause_or_raise(error))
            except Exception as error:
                with self._changed:
                    self._fail_all(error if isinstance(error, Error) else Error(repr(error)))
                tries = Tries(self._connection, self._patience)

    def _next_stream(self) -> _Stream | None:
        with self._changed:
            oldest = next(iter(self._unaccepted.values()), None)
            sent = oldest.first_sent if oldest else None
            if sent is not None and time.monotonic() - sent > _RESEND_SECONDS:
                self._fail_all(Unavailable("a job went unanswered for too long to resend safely"))
            self._running = bool(self._unaccepted or self._unfinished)
            waits = [(sequence, job_id) for sequence, (job_id, _) in self._unfinished.items()]
            unsent = deque(self._unaccepted.values())
            self._stream = _Stream(unsent, waits) if self._running else None
            return self._stream

    def _converse(self, stream: _Stream, tries: Tries) -> Error | None:
        """Runs a stream to its end, and returns what broke it."""
        stream.call = tries.converse("Jobs/SubmitStream", self._batches(stream))
        try:
            for response in stream.call:
                with self._changed:
                    if self._closed:
                        break
                    for report in response.reports:
                        self._take(report, stream)
                        tries.answered()
                    if stream.unsent:
                        self._changed.notify()
            return None
        except Unavailable as error:
            return error
        except grpc.RpcError as failure:
            cause = error_of_call(failure)
            with self._changed:
                lone = stream.lone
                if isinstance(cause, Overloaded) and lone and not lone.answer.done():
                    reason = f"a job of {lone.size} bytes is over the limit (--max-payload)"
                    del self._unaccepted[lone.sequence]
                    lone.answer.set_result(Refused(reason, "INVALID_ARGUMENT"))
                    return None
            return cause
        finally:
            stream.call.cancel()
            with self._changed:
                stream.takes_more = False
                self._changed.notify_all()

    def _take(self, report: Message, stream: _Stream) -> None:
        error = error_of_report(report) if report.code else None
        if isinstance(error, Unavailable):
            raise error
        if isinstance(error, Overloaded) and self._independent:
            stream.takes_more = False
            self._changed.notify()
        sequence = report.sequence
        ticket = self._unaccepted.pop(sequence, None) or self._unfinished.pop(sequence)[1]
        ticket.job = None
        if self._wait and not error and not report.job.HasField("finished"):
            self._unfinished[sequence] = (report.job.id, ticket)
        else:
            ticket.answer.set_result(error or report.job)

    def _batches(self, stream: _Stream) -> Iterator[Message]:
        """gRPC runs this on a thread of its own, and asks for a batch once the last has left."""
        while True:
            with self._changed:
                while stream.takes_more and not (batch := self._next_batch(stream)):
                    woken = self._changed.wait(_IDLE_SECONDS)
                    if not woken and self._independent and not self._unaccepted:
                        return
                if not stream.takes_more:
                    return
            yield batch

    def _next_batch(self, stream: _Stream) -> Message | None:
        answered_below = next(iter(self._unaccepted), self._next_sequence)
        first = stream.unsent[0].sequence if stream.unsent else self._next_sequence
        jobs: list[Message] = []
        size = 0
        now = time.monotonic()
        room = min(BATCH_ITEMS, answered_below + _MAX_UNANSWERED - first)
        if stream.lone and stream.lone.sequence in self._unaccepted:
            room = 0
        for ticket in itertools.islice(stream.unsent, max(room, 0)):
            size += ticket.size
            # A batch has no gaps, but what an earlier stream left unanswered may.
            if jobs and (size > BATCH_BYTES or ticket.sequence != first + len(jobs)):
                break
            if ticket.size > _LONE_BYTES:
                if ticket.sequence != answered_below:
                    break
                stream.lone = ticket
            ticket.first_sent = ticket.first_sent or now
            jobs.append(ticket.job)
        for _ in jobs:
            stream.unsent.popleft()
        waits = dict(stream.waits_to_resume[:BATCH_ITEMS])
        del stream.waits_to_resume[:BATCH_ITEMS]
        if not jobs and not waits:
            return None
        sender = pb.Sender(id=self._id, first_sequence=first, answered_below=answered_below)
        return pb.SubmitStreamRequest(jobs=jobs, wait=self._wait, sender=sender, resume_waits=waits)
