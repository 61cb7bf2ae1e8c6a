"""The jobs that wait to leave on one SubmitStream, and how they are cut into batches."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from ._compact import JobRow, Shared, add_jobs
from ._errors import Error
from ._proto import BATCH_BYTES, BATCH_ITEMS, MESSAGE_SLACK_BYTES, Message, pb
from ._values import JobInfo

# The server allows a Sender 65,536.
_MAX_UNANSWERED = 32_768
# A larger job could break the stream, so it travels alone and takes no other with it.
_LONE_BYTES = MESSAGE_SLACK_BYTES - BATCH_BYTES


@dataclass(slots=True)
class Ticket:
    """A job on its way. Its Submitter's lock guards what changes, but anyone may read `answer`."""

    sequence: int
    shared: Shared
    key: str
    size: int
    # Dropped at the job's first report, so that a long wait keeps no payload.
    job: JobRow | None
    first_sent: float | None = None
    answer: JobInfo | Error | None = None
    # Made only if somebody waits: in a bulk submission that is rare, and a future is costly.
    future: Future[JobInfo | Error] | None = None

    def settle(self, answer: JobInfo | Error) -> None:
        self.job, self.answer = None, answer
        if self.future is not None:
            self.future.set_result(answer)


class SubmitStream:
    """Its Submitter's lock guards it.

    `sender` has what all of its batches say of their Sender. `waits` are the sequences and ids of
    jobs that an earlier stream accepted, whose outcomes are still wanted.
    """

    def __init__(
        self, sender: Message, wait: bool, unsent: Iterable[Ticket], waits: list[tuple[int, str]]
    ) -> None:
        self.unsent = deque(unsent)
        # No job from this sequence on has left, on this stream or an earlier one.
        self.sent_below: int = sender.sent_below
        self.call: Any = None
        self.lone: Ticket | None = None
        self.takes_more = True
        self.compact = False
        self._sender = sender
        self._wait = wait
        self._waits = waits

    def next_batch(self, answered_below: int, next_sequence: int) -> Message | None:
        first = self.unsent[0].sequence if self.unsent else next_sequence
        jobs = self._take_jobs(first, answered_below)
        waits = dict(self._waits[:BATCH_ITEMS])
        del self._waits[:BATCH_ITEMS]
        if not jobs and not waits:
            return None
        request = pb.SubmitStreamRequest(
            wait=self._wait, sender=self._sender, resume_waits=waits, compact=not self.compact
        )
        request.sender.first_sequence = first
        request.sender.answered_below = answered_below
        add_jobs(request, jobs, self.compact)
        return request

    def _take_jobs(self, first: int, answered_below: int) -> list[JobRow]:
        if self.lone and self.lone.job:
            return []
        jobs: list[JobRow] = []
        size = 0
        now = time.monotonic()
        end = min(first + min(len(self.unsent), BATCH_ITEMS), answered_below + _MAX_UNANSWERED)
        for sequence in range(first, end):
            ticket = self.unsent[0]
            size += ticket.size
            # A batch has no gaps, but what an earlier stream left unanswered may.
            if jobs and (size > BATCH_BYTES or ticket.sequence != sequence):
                break
            if ticket.size > _LONE_BYTES:
                if sequence != answered_below:
                    break
                self.lone = ticket
            ticket.first_sent = ticket.first_sent or now
            assert ticket.job is not None
            jobs.append(ticket.job)
            self.unsent.popleft()
        if jobs:
            self.sent_below = max(self.sent_below, first + len(jobs))
        return jobs
