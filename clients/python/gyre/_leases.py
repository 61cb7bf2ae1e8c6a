"""The attempts that a worker holds, and all that it still owes the server for them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ._compact import (
    Assignment,
    Lease,
    Success,
    lease_message,
    lease_of,
    read_assignments,
    read_leases,
)
from ._errors import Revoked
from ._futures import new_future
from ._log import log
from ._notes import NoteBuffer, NotePacer
from ._process import forked
from ._proto import MESSAGE_SLACK_BYTES, Message, pb
from ._work_writer import WorkWriter

if TYPE_CHECKING:
    from ._spans import AttemptTrace

# Room for a request's framing, its slots, a lease, and the context that a trace adds to a call.
_FRAMING_BYTES = 8192

NO_WORKFLOWS = "this server is too old to keep a job's history: upgrade it to run workflows"
_ABORTED, _UNIMPLEMENTED = 10, 12

_making_event = threading.Lock()


@dataclass(eq=False, slots=True)
class Attempt:
    """One assignment, from its arrival to its receipt. The lock of Leases guards what changes."""

    assignment: Assignment
    max_bytes: int
    # Whether the server that assigned it keeps histories.
    workflows: bool
    revoked: bool = False
    # Stops the handler, if it is one that can be stopped. It must not block.
    interrupt: Callable[[Attempt], object] | None = None
    outcome: Success | Message | None = None
    # Set as the handler starts, if the application has OpenTelemetry.
    trace: AttemptTrace | None = None
    # Made when the handler first logs or reports.
    notes: NoteBuffer | None = None
    calls_made: int = 0
    operations_made: int = 0
    # Calls and operations, by the name of their field in a WorkRequest and their number.
    unanswered: dict[tuple[str, int], tuple[Message, Future[Message]]] = field(default_factory=dict)
    # Made only for a handler that asks for it, since it costs as much as all the rest.
    _revocation: threading.Event | None = None

    @property
    def max_message_bytes(self) -> int:
        return self.max_bytes + MESSAGE_SLACK_BYTES - _FRAMING_BYTES

    def revocation(self) -> threading.Event:
        """It is set once the attempt is revoked. Any thread may ask for it."""
        if self._revocation is None:
            if forked():  # Nothing will set it here, and the lock may be the parent's.
                return threading.Event()
            with _making_event:
                self._revocation = self._revocation or threading.Event()
        return self._revocation

    def revoke(self) -> None:
        self.revoked = True
        self.revocation().set()
        if self.interrupt:
            self.interrupt(self)


class Leases:
    """It outlasts the worker's streams. Any thread may call it.

    `start` gets new attempts, under the lock, and must not block. Each must then be given an
    outcome, with settle() or finish().
    """

    def __init__(self, slots: int, start: Callable[[list[Attempt]], None]) -> None:
        self._slots = slots
        self._start = start
        self._lock = threading.RLock()
        self._settled = threading.Condition(self._lock)
        self._held: dict[Lease, Attempt] = {}
        self._writer = WorkWriter(pb.Hello(), slots)  # Until there is a stream, nobody reads it.
        self._max_bytes = 0
        self._workflows = False
        self._pacer = NotePacer(
            self._lock,
            lambda: self._writer.wants_notes,
            lambda notes: self._writer.send_request("notes", notes),
        )

    def begin_stream(self, hello: Message) -> WorkWriter:
        """The requests of a new stream, which start with all that earlier ones left open."""
        with self._lock:
            first = pb.Hello(held=map(lease_message, self._held))
            first.MergeFrom(hello)
            self._writer = WorkWriter(first, self._slots)
            for lease, attempt in self._held.items():
                for (field_name, _), (request, _) in attempt.unanswered.items():
                    self._writer.send_request(field_name, request)
                if attempt.outcome is not None:
                    self._writer.send_outcome(lease, attempt.outcome)
            return self._writer

    def take(self, response: Message) -> None:
        """Acts on a WorkResponse."""
        with self._lock:
            if response.HasField("welcome"):
                self._take_welcome(response.welcome)
            recorded = read_leases(response.recorded)
            self._writer.take_receipts(len(recorded) + len(response.receipts))
            most, workflows = self._max_bytes, self._workflows
            self._admit([Attempt(each, most, workflows) for each in read_assignments(response)])
            for lease in recorded:
                self._held.pop(lease, None)
            for receipt in response.receipts:
                attempt = self._held.pop(lease_of(receipt.lease), None)
                if attempt and receipt.refusal and not attempt.revoked:
                    log.info("job %s: outcome set aside: %r", receipt.lease.job, receipt.refusal)
            for answer in response.answers:
                self._answer(lease_of(answer.lease), ("calls", answer.number), answer.report)
            for result in response.results:
                self._answer(lease_of(result.lease), ("operations", result.number), result)
            for revocation in response.revocations:
                attempt = self._held.get(lease_of(revocation.lease))
                if attempt and attempt.outcome is None:
                    _revoke(attempt, revocation.reason)
            self._settled.notify_all()

    def settle(self, attempt: Attempt, outcome: Success | Message) -> None:
        """Sends an attempt's outcome, unless it already has one."""
        with self._lock:
            if attempt.outcome is None:
                if attempt.notes:
                    self._pacer.remove(attempt.notes)
                    outcome = _with_notes(attempt, outcome, attempt.notes.take())
                attempt.outcome = outcome
                if attempt.unanswered:
                    _abandon_requests(attempt)
                self._writer.send_outcome(attempt.assignment.lease, outcome)
                if not self._slots:  # Only a worker that is stopping waits for its handlers.
                    self._settled.notify_all()

    def finish(self, attempt: Attempt, **ending: Message) -> None:
        """Like settle(), for any ending of an Outcome message."""
        self.settle(attempt, pb.Outcome(lease=lease_message(attempt.assignment.lease), **ending))

    def note(self, attempt: Attempt, write: Callable[[NoteBuffer], None]) -> None:
        """Has `write` add to the attempt's log or progress, unless that is over."""
        if forked():  # The stream is the parent's, and so may the lock be.
            return
        with self._lock:
            if attempt.outcome is None and not attempt.revoked:
                attempt.notes = attempt.notes or NoteBuffer(lease_message(attempt.assignment.lease))
                write(attempt.notes)
                self._pacer.add(attempt.notes)

    def call(self, attempt: Attempt, job: Message) -> Future[Message]:
        """The future gives the answer's Report, or None if the attempt ends first."""
        with self._lock:
            attempt.calls_made += 1
            return self._ask(attempt, "calls", pb.Call(number=attempt.calls_made - 1, job=job))

    def operate(self, attempt: Attempt, operation: Message) -> Future[Message]:
        """The future gives the OperationResult, or None if the attempt ends first."""
        with self._lock:
            operation.number = attempt.operations_made
            attempt.operations_made += 1
            return self._ask(attempt, "operations", operation)

    def abandon_requests(self, attempt: Attempt) -> None:
        """Stops waiting for the calls and operations of an attempt that is about to end."""
        with self._lock:
            _abandon_requests(attempt)

    def take_no_more(self) -> None:
        with self._lock:
            self._slots = 0
            self._writer.send_slots(0)

    def wait_for_handlers(self, seconds: float) -> bool:
        """Whether, within that time, every attempt that is still wanted has an outcome."""
        with self._lock:
            held = self._held.values()
            return self._settled.wait_for(
                lambda: all(a.outcome is not None or a.revoked for a in held), seconds
            )

    def hand_back(self) -> None:
        """Gives up every attempt that is still running."""
        with self._lock:
            for attempt in self._held.values():
                if attempt.outcome is None:
                    _revoke(attempt, "the worker is stopping")
                    self.finish(attempt, hand_back=pb.HandBack())

    def wait_for_receipts(self, seconds: float) -> None:
        with self._lock:
            if not self._settled.wait_for(lambda: not self._held, seconds):
                log.warning(
                    "%d outcomes went unconfirmed; their jobs may run again", len(self._held)
                )

    def _take_welcome(self, welcome: Message) -> None:
        self._max_bytes, self._workflows = welcome.max_payload_bytes, welcome.workflows
        if not self._workflows:
            refusal = pb.OperationResult(code=_UNIMPLEMENTED, message=NO_WORKFLOWS)
            for lease, attempt in self._held.items():
                attempt.workflows = False
                for key in [key for key in attempt.unanswered if key[0] == "operations"]:
                    self._answer(lease, key, refusal)

    def _ask(self, attempt: Attempt, field_name: str, request: Message) -> Future[Message]:
        if attempt.outcome is not None or attempt.revoked:
            raise Revoked("the attempt has ended")
        request.lease.job, request.lease.number = attempt.assignment.lease
        answer = new_future()
        attempt.unanswered[field_name, request.number] = request, answer
        self._writer.send_request(field_name, request)
        return answer

    def _answer(self, lease: Lease, key: tuple[str, int], answer: Message) -> None:
        if (attempt := self._held.get(lease)) and key in attempt.unanswered:
            if answer.code == _ABORTED:  # It may come ahead of the revocation.
                return _revoke(attempt, answer.message)
            attempt.unanswered.pop(key)[1].set_result(answer)

    def _admit(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            self._held[attempt.assignment.lease] = attempt
            if not self._slots:
                self.finish(attempt, hand_back=pb.HandBack())
        if attempts and self._slots:
            self._start(attempts)


def _with_notes(
    attempt: Attempt, outcome: Success | Message, notes: Message | None
) -> Success | Message:
    if notes is None:
        return outcome
    if isinstance(outcome, Success):
        success = pb.Success(result=outcome.result, state=outcome.state)
        outcome = pb.Outcome(lease=notes.lease, success=success)
    message: Message = outcome
    # The result matters more than the last lines.
    if message.ByteSize() + notes.ByteSize() <= attempt.max_message_bytes:
        message.notes.CopyFrom(notes)
    return message


def _revoke(attempt: Attempt, reason: str) -> None:
    if not attempt.revoked:
        log.info("job %s is revoked: %r", attempt.assignment.lease[0], reason)
        attempt.revoke()
        _abandon_requests(attempt)


def _abandon_requests(attempt: Attempt) -> None:
    while attempt.unanswered:
        _, (_, answer) = attempt.unanswered.popitem()
        answer.set_result(None)
