"""Sends jobs in batches over SubmitStream, and sends them again, safely, when the stream breaks."""

from __future__ import annotations

import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future
from typing import NamedTuple

import grpc  # type: ignore[import]

from ._compact import accepted_info, job_id, job_row, read_accepted, read_succeeded, succeeded_info
from ._connection import Connection, Tries
from ._errors import Error, Overloaded, Refused, Unavailable, error_of_call, error_of_report
from ._futures import new_future
from ._process import forked, prepare_process
from ._proto import Message, pb
from ._submit_stream import SubmitStream, Ticket
from ._tracing import Carrier
from ._values import JobInfo, JobSpec, job_info

# The server allows a Sender 5 minutes.
_RESEND_SECONDS = 240.0
# An idle stream ends, so that a client that nobody closed keeps no thread.
_IDLE_SECONDS = 5.0
# A stream's number has 32 bits.
_MOST_STREAMS = 1 << 31


class Sender(NamedTuple):
    """Where a Submitter has left off. An id of 0 is yet to be drawn."""

    id: int = 0
    next_sequence: int = 0
    streams_begun: int = 0


class Submitter:
    """One Sender. Any thread may call it; a thread of its own runs while there are jobs to send.

    With `wait`, a job is answered when it has finished. With `independent`, a refusal for a full
    backlog is not carried over to later jobs of the same actor, as a stream would have it.
    """

    def __init__(
        self,
        connection: Connection,
        patience: float,
        wait: bool,
        independent: bool,
        sender: Sender = Sender(),
    ):
        self._connection = connection
        self._patience = patience
        self._wait = wait
        self._independent = independent
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._id, self._next_sequence, self._streams_begun = sender
        self.first_sequence = self._sent_below = sender.next_sequence
        self._unaccepted: OrderedDict[int, Ticket] = OrderedDict()
        self._unfinished: dict[int, tuple[str, Ticket]] = {}
        self._stream: SubmitStream | None = None
        self._running = False
        self._closed = False

    def add(self, spec: JobSpec, carrier: Carrier) -> Ticket:
        job = job_row(spec, carrier)
        prepare_process()
        with self._lock:
            if self._closed:
                raise Error("the client is closed")
            if not self._running:
                threading.Thread(target=self._run, name="gyre-submit", daemon=True).start()
                self._running = True
            # Drawn late, so that processes forked from an unused client do not share it.
            self._id = self._id or secrets.randbits(64) | 1
            ticket = Ticket(self._next_sequence, job.shared, job.key, job.size, job)
            self._next_sequence += 1
            self._unaccepted[ticket.sequence] = ticket
            if self._stream is not None:
                # Behind other jobs it leaves when they do, so the writer need not hear of it.
                if not self._stream.unsent:
                    self._changed.notify()
                self._stream.unsent.append(ticket)
        return ticket

    def future_of(self, ticket: Ticket) -> Future[JobInfo | Error]:
        with self._lock:
            if ticket.future is None:
                ticket.future = new_future()
                if ticket.answer is not None:
                    ticket.future.set_result(ticket.answer)
            return ticket.future

    def close(self) -> Sender:
        """Returns what another Submitter can go on from."""
        if forked():  # The stream is the parent's, and so may the lock be.
            return Sender()
        with self._lock:
            self._closed = True
            self._fail_all(Unavailable("the client was closed before the server answered"))
            call = self._stream.call if self._stream else None
            sender = Sender(self._id, self._next_sequence, self._streams_begun)
        if call is not None:
            call.cancel()
        return sender if sender.streams_begun < _MOST_STREAMS else Sender()

    def _fail_all(self, error: Error) -> None:
        for ticket in (*self._unaccepted.values(), *(t for _, t in self._unfinished.values())):
            ticket.settle(error)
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
                with self._lock:
                    self._fail_all(error if isinstance(error, Error) else Error(repr(error)))
                tries = Tries(self._connection, self._patience)

    def _next_stream(self) -> SubmitStream | None:
        with self._lock:
            oldest = next(iter(self._unaccepted.values()), None)
            sent = oldest.first_sent if oldest else None
            if sent is not None and time.monotonic() - sent > _RESEND_SECONDS:
                self._fail_all(Unavailable("a job went unanswered for too long to resend safely"))
            self._running = bool(self._unaccepted or self._unfinished)
            if self._stream is not None:
                self._sent_below = self._stream.sent_below
            self._stream = self._new_stream() if self._running else None
            return self._stream

    def _new_stream(self) -> SubmitStream:
        self._streams_begun += 1
        sender = pb.Sender(id=self._id, stream=self._streams_begun, sent_below=self._sent_below)
        waits = [(sequence, its_id) for sequence, (its_id, _) in self._unfinished.items()]
        return SubmitStream(sender, self._wait, self._unaccepted.values(), waits)

    def _converse(self, stream: SubmitStream, tries: Tries) -> Error | None:
        """Runs a stream to its end, and returns what broke it."""
        stream.call = tries.converse("Jobs/SubmitStream", self._batches(stream))
        try:
            for response in stream.call:
                with self._lock:
                    if self._closed:
                        break
                    self._take(response, stream, tries)
                    if stream.unsent:
                        self._changed.notify()
            return None
        except Unavailable as error:
            return error
        except grpc.RpcError as failure:
            cause = error_of_call(failure)
            with self._lock:
                if self._closed:  # That cancelled the call, and the connection is sound.
                    return None
                lone = stream.lone
                if isinstance(cause, Overloaded) and lone and lone.job:
                    reason = f"a job of {lone.size} bytes is over the limit (--max-payload)"
                    del self._unaccepted[lone.sequence]
                    lone.settle(Refused(reason, "INVALID_ARGUMENT"))
                    return None
            return cause
        finally:
            stream.call.cancel()
            with self._lock:
                stream.takes_more = False
                self._changed.notify_all()

    def _take(self, response: Message, stream: SubmitStream, tries: Tries) -> None:
        stream.compact |= response.compact
        if response.HasField("accepted"):
            self._take_accepted(response.accepted)
            tries.answered()
        for report in response.reports:
            self._take_report(report, stream)
            tries.answered()
        if response.HasField("succeeded"):
            for sequence, row in read_succeeded(response.succeeded):
                ticket = self._ticket(sequence)
                self._answer(ticket, succeeded_info(ticket.shared, ticket.key, row))
            tries.answered()

    def _take_accepted(self, table: Message) -> None:
        for sequence, row in read_accepted(table):
            ticket = self._ticket(sequence)
            if self._wait:
                self._await_outcome(ticket, job_id(row[0]))
            else:
                self._answer(ticket, accepted_info(ticket.shared, ticket.key, row))

    def _take_report(self, report: Message, stream: SubmitStream) -> None:
        error = error_of_report(report) if report.code else None
        if isinstance(error, Unavailable):
            raise error
        if isinstance(error, Overloaded) and self._independent:
            stream.takes_more = False
            self._changed.notify()
        ticket = self._ticket(report.sequence)
        if self._wait and not error and not report.job.HasField("finished"):
            self._await_outcome(ticket, report.job.id)
        else:
            self._answer(ticket, error or job_info(report.job))

    def _ticket(self, sequence: int) -> Ticket:
        return self._unaccepted.get(sequence) or self._unfinished[sequence][1]

    def _await_outcome(self, ticket: Ticket, its_id: str) -> None:
        self._unaccepted.pop(ticket.sequence, None)
        self._unfinished[ticket.sequence] = (its_id, ticket)
        ticket.job = None

    def _answer(self, ticket: Ticket, answer: JobInfo | Error) -> None:
        if not self._unaccepted.pop(ticket.sequence, None):
            del self._unfinished[ticket.sequence]
        ticket.settle(answer)

    def _batches(self, stream: SubmitStream) -> Iterator[Message]:
        """gRPC runs this on a thread of its own, and asks for a batch once the last has left."""
        while True:
            with self._lock:
                while stream.takes_more and not (batch := self._next_batch(stream)):
                    woken = self._changed.wait(_IDLE_SECONDS)
                    if not woken and self._independent and not self._unaccepted:
                        return
                if not stream.takes_more:
                    return
            yield batch

    def _next_batch(self, stream: SubmitStream) -> Message | None:
        answered_below = next(iter(self._unaccepted), self._next_sequence)
        return stream.next_batch(answered_below, self._next_sequence)
