"""Tells which unfinished jobs a worker's code would break. It only reads from the server."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from ._client import Client
from ._compact import Assignment, Success
from ._dry_run import DryRun, Playback
from ._errors import NotFound
from ._event_loop import loop_on_a_thread
from ._history import must_be_reached
from ._leases import Attempt
from ._proto import Message, pb
from ._runner import Handler, Runner
from ._session import UNWIND_SECONDS
from ._values import JobInfo

_AT_A_TIME = 16
_BATCH = 1000
_REPLAY_SECONDS = 60.0
# Only a worker is told the server's limit. Whatever a history holds has passed it.
_MAX_BYTES = 1 << 30


@dataclass(frozen=True, slots=True)
class Verdict:
    job: JobInfo
    word: Literal["ok", "mismatch", "fails", "unknown"]
    reason: str = ""


def check(client: Client, handlers: Mapping[str, Handler]) -> Iterator[Verdict]:
    """One verdict for each unfinished job of those kinds that has something to replay."""
    jobs = (job for kind in handlers for job in _unfinished(client, kind))
    with loop_on_a_thread(UNWIND_SECONDS) as loop, ThreadPoolExecutor(_AT_A_TIME) as pool:
        runner = Runner(handlers, loop, _AT_A_TIME, lambda: False, DryRun)
        try:
            while batch := list(itertools.islice(jobs, _BATCH)):
                yield from filter(None, pool.map(lambda job: _judge(client, runner, job), batch))
        finally:
            runner.close(UNWIND_SECONDS)


def _unfinished(client: Client, kind: str) -> Iterator[str]:
    """In one pass, since a job could slip between the lists of two statuses."""
    return (job.id for job in client.list(kind=kind) if job.finished is None)


def _judge(client: Client, runner: Runner, job_id: str) -> Verdict | None:
    with contextlib.suppress(NotFound):  # It has finished and expired meanwhile.
        while True:
            pages = list(client._pages("Jobs/History", pb.HistoryRequest(id=job_id)))
            entries = [entry for page in pages for entry in page.entries]
            if not any(map(must_be_reached, entries)):
                return None
            job = client.get(job_id)
            if job.finished is not None:
                return None
            # After a restart or a rewind, the payload and the pages would not belong together.
            now = client._ask("Jobs/History", pb.HistoryRequest(id=job_id, position=len(entries)))
            if now.state.generation == pages[0].state.generation:
                state = client.state(job.kind, job.key).data if job.key else b""
                return _dry_run(runner, job, state, entries, pages[-1].state)
    return None


def _dry_run(
    runner: Runner, job: JobInfo, state: bytes, entries: list[Message], last: Message
) -> Verdict:
    history = pb.HistoryState(
        entries=len(entries), generation=last.generation, cancelled_at=last.cancelled_at
    )
    number = max(job.attempt, 1)
    assignment = Assignment(
        (job.id, 0), job.kind, job.key, job.payload, state, number, job.metadata, history, job.group
    )
    attempt, playback = Attempt(assignment, _MAX_BYTES, workflows=True), Playback(entries)
    runner.start(playback, [attempt])
    if not playback.ended.wait(_REPLAY_SECONDS):
        attempt.revoke()
        return Verdict(job, "unknown", f"the replay took more than {_REPLAY_SECONDS:g} s")
    outcome = attempt.outcome
    assert outcome is not None
    if isinstance(outcome, Success) or not outcome.HasField("failure"):
        return Verdict(job, "ok")
    if outcome.failure.snooze:
        return Verdict(job, "unknown", "the handler snoozed before it had reached every entry")
    reason = outcome.failure.error
    if playback.guess:
        reason += f" (if {playback.guess} gives nothing)"
    if outcome.failure.mismatch:
        return Verdict(job, "mismatch", reason)
    return Verdict(job, "unknown" if playback.guess else "fails", reason)
