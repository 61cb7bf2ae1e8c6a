"""One attempt at a job as its handler sees it, and the outcome that the handler leaves."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future

from ._compact import Success
from ._errors import CallFailed, JobFailed, Overloaded, Permanent, RetryAfter, Revoked, Unavailable
from ._errors import error_of_report
from ._failure import causes_of, failure_of, is_deliberate
from ._leases import Attempt, Leases, log
from ._process import prepare_process
from ._proto import Message, pb
from ._values import JobSpec, job_info, spec_message, to_bytes, with_arguments_of


class JobBase:
    id: str
    """The same in every attempt: deduplicate effects on the outside world with it."""
    kind: str
    key: str
    """Empty if the job has no actor."""
    payload: bytes
    state: bytes
    """The actor's state as of when the attempt began."""
    attempt: int
    """From 1."""
    metadata: Mapping[str, str]
    max_bytes: int
    """The most that a payload, a result or a state may hold."""
    revoked: threading.Event
    """Set once the outcome is no longer wanted, as when the job is cancelled or times out."""

    def __init__(self, leases: Leases, attempt: Attempt) -> None:
        given = attempt.assignment
        self.id = given.lease[0]
        self.kind = given.kind
        self.key = given.key
        self.payload = given.payload
        self.state = given.state
        self.attempt = given.attempt
        self.metadata = dict(given.metadata)
        self.max_bytes = attempt.max_bytes
        self.revoked = attempt.revoked
        self._leases = leases
        self._attempt = attempt
        self._new_state: bytes | None = None
        self._follow_ups: list[Message] = []
        self._events: list[bytes] = []

    def __repr__(self) -> str:
        return f"<job {self.id} of kind {self.kind}, key {self.key!r}, attempt {self.attempt}>"

    # These three commit together with the result, once, and not at all if the attempt fails.

    def set_state(self, state: object) -> None:
        """Replaces the actor's state. Empty state deletes it."""
        self._new_state = to_bytes(state)

    @with_arguments_of(JobSpec)
    def send(self, spec: JobSpec) -> None:
        """Adds a follow-up job. Those from one actor to another arrive in order."""
        self._follow_ups.append(spec_message(spec))

    def emit(self, event: object) -> None:
        """Adds an event for the actor's watchers."""
        self._events.append(to_bytes(event))

    def _begin_call(self, spec: JobSpec) -> Future[Message]:
        prepare_process()
        job = spec_message(spec)
        if job.ByteSize() > self._attempt.max_message_bytes:
            raise CallFailed(_over_limit("the call", job.ByteSize(), self.max_bytes))
        return self._leases.call(self._attempt, job)

    def _succeed(self, result: object) -> None:
        try:
            data = to_bytes(result)
        except (TypeError, ValueError, RecursionError) as error:
            # Another attempt would repeat the handler's effects, only to end the same way.
            return self._fail(Permanent(f"the result is not bytes, text or JSON: {error}"))
        state, most = self._new_state, self._attempt.max_message_bytes
        # The server checks each limit, but only of an outcome that fits in a message.
        if not self._follow_ups and not self._events and len(data) + len(state or b"") <= most:
            return self._leases.succeed(self._attempt, Success(data, state))
        success = pb.Success(
            result=data, state=state, follow_ups=self._follow_ups, events=self._events
        )
        if success.ByteSize() <= most:
            return self._leases.finish(self._attempt, success=success)
        reason = _over_limit(
            "the outcome, with its follow-ups and events,", success.ByteSize(), most
        )
        for name in ("state", "result"):
            if (size := len(getattr(success, name))) > self.max_bytes:
                reason = _over_limit(f"the {name}", size, self.max_bytes)
        self._fail(Permanent(reason))

    def _fail(self, error: BaseException, interrupted: bool = False) -> None:
        if self.revoked.is_set():
            return self._leases.finish(self._attempt, hand_back=pb.HandBack())
        causes = causes_of(error)
        if interrupted and not any(map(is_deliberate, causes)):
            # What stopped the worker may well have stopped the handler's tasks and children too.
            log.info("%r failed while the worker stopped; handing it back", self, exc_info=error)
            return self._leases.finish(self._attempt, hand_back=pb.HandBack())
        failure = failure_of(causes)
        if not all(isinstance(cause, RetryAfter) for cause in causes):
            trace = None if all(map(is_deliberate, causes)) else error
            log.warning("%r failed: %r", self, failure.error, exc_info=trace)
        self._leases.finish(self._attempt, failure=failure)


class Job(JobBase):
    """What a plain function gets. It is valid until that function returns."""

    @with_arguments_of(JobSpec)
    def call(self, spec: JobSpec) -> bytes:
        """Has another job run, and returns its result. This one takes no slot meanwhile.

        The call stands even if this attempt fails, and the nth call of every later attempt gets the
        same answer. Raises CallFailed if the job fails or is refused, or would close a cycle.
        """
        return _result_of_call(self._begin_call(spec).result())


class AsyncJob(JobBase):
    """What an async function gets. It is valid until that function returns."""

    @with_arguments_of(JobSpec)
    async def call(self, spec: JobSpec) -> bytes:
        """See Job.call."""
        return _result_of_call(await asyncio.wrap_future(self._begin_call(spec)))


def _over_limit(what: str, size: int, limit: int) -> str:
    return f"{what} is {size} bytes, over the limit of {limit}"


def _result_of_call(report: Message | None) -> bytes:
    if report is None:
        raise Revoked("the attempt has ended")
    if report.code:
        error = error_of_report(report)
        raise error if isinstance(error, (Overloaded, Unavailable)) else CallFailed(str(error))
    job = job_info(report.job)
    if job.status != "succeeded":
        raise CallFailed(f"the call to {job.kind}: {JobFailed(job)}")
    return job.result
