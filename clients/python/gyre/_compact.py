"""Jobs, assignments and successes as plain rows, and their two forms on the wire.

A row costs far less than a message. It becomes part of a table, or a message of its own, only when
it leaves, because each stream settles for itself whether it allows the compact form.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, make_dataclass, replace
from datetime import datetime
from typing import NamedTuple, TypeAlias, cast

from ._proto import Message, pb
from ._tracing import Carrier, add_context
from ._values import (
    STATUSES,
    JobInfo,
    JobSpec,
    Status,
    check_spec,
    from_microseconds,
    spec_message,
    to_bytes,
)

# A job's id, and the lease's number.
Lease: TypeAlias = tuple[str, int]

_ID = "%016x"

# new_row(Row, values). A named tuple's own constructor is a Python function, which only calls this.
new_row = tuple.__new__


class Shared(NamedTuple):
    """What the jobs of a table have in common. A compact report leaves out the last three."""

    encoded: bytes
    kind: str
    group: str
    priority: int


class JobRow(NamedTuple):
    shared: Shared
    payload: bytes
    key: str
    idempotency_key: str
    size: int


class Assignment(NamedTuple):
    lease: Lease
    kind: str
    key: str
    payload: bytes
    state: bytes
    attempt: int
    metadata: Mapping[str, str]
    history: Message | None
    group: str
    delayed: bool = False


class Success(NamedTuple):
    """One with no follow-ups and no events. A state of None leaves the actor's as it is."""

    result: bytes
    state: bytes | None


def job_row(spec: JobSpec, carrier: Carrier = ()) -> JobRow:
    check_spec(spec)
    if (
        spec.delay is None
        and spec.at is None
        and spec.max_attempts is None
        and spec.timeout is None
        and spec.debounce is None
        and spec.expire_after is None
        and not spec.priority
        and not spec.metadata
    ):
        shared = _plain_shared(spec.kind, spec.group, carrier)
    else:
        bare = replace(spec, payload=None, key="", idempotency_key="")
        shared = _shared(spec_message(bare), carrier)
    payload = to_bytes(spec.payload)
    # Encoding also refuses a lone surrogate here, where it costs no other job.
    key_bytes = len(spec.key.encode()) + len(spec.idempotency_key.encode())
    size = len(shared.encoded) + len(payload) + key_bytes
    return new_row(JobRow, (shared, payload, spec.key, spec.idempotency_key, size))


def _shared(job: Message, carrier: Carrier) -> Shared:
    add_context(job.metadata, carrier)
    return Shared(job.SerializeToString(deterministic=True), job.kind, job.group, job.priority)


@functools.lru_cache(maxsize=1024)
def _plain_shared(kind: str, group: str, carrier: Carrier) -> Shared:
    return _shared(pb.JobSpec(kind=kind, group=group), carrier)


def add_jobs(request: Message, rows: Iterable[JobRow], compact: bool) -> None:
    """Puts jobs in a SubmitStreamRequest, in order."""
    if not compact:
        add = request.jobs.add  # It is slower with arguments.
        for shared, payload, key, idempotency_key, _ in rows:
            job = add()
            job.MergeFromString(shared.encoded)
            job.payload = payload
            if key or idempotency_key:
                job.key, job.idempotency_key = key, idempotency_key
        return
    for _, run in itertools.groupby(rows, lambda r: (r.shared, not r.key, not r.idempotency_key)):
        shareds, payloads, keys, idempotency_keys, _ = zip(*run)
        table = request.tables.add(
            payloads=payloads,
            keys=keys if keys[0] else (),
            idempotency_keys=idempotency_keys if idempotency_keys[0] else (),
        )
        table.shared.MergeFromString(shareds[0].encoded)


# Of a row of an AcceptedTable: the id as a number, the status, when it was created, and `unserved`.
Accepted: TypeAlias = tuple[int, int, int, bool]
# Of a SucceededTable's: the id, when it was created and finished, the attempt and the result.
Succeeded: TypeAlias = tuple[int, int, int, int, bytes]


def read_accepted(table: Message) -> Iterator[tuple[int, Accepted]]:
    """Each with its sequence."""
    rows = _rows(table.ids, table.statuses, table.created_us, table.unserved)
    return zip(table.sequences[:], rows, strict=True)


def read_succeeded(table: Message) -> Iterator[tuple[int, Succeeded]]:
    rows = _rows(table.ids, table.created_us, table.finished_us, table.attempts, table.results)
    return zip(table.sequences[:], rows, strict=True)


def job_id(number: int) -> str:
    return _ID % number


def accepted_info(shared: Shared, key: str, row: Accepted) -> JobInfo:
    number, status, created_us, unserved = row
    return _info(shared, key, number, STATUSES[status - 1], 0, b"", created_us, None, unserved)


def succeeded_info(shared: Shared, key: str, row: Succeeded) -> JobInfo:
    number, created_us, finished_us, attempt, result = row
    finished = _time(finished_us)
    return _info(shared, key, number, "succeeded", attempt, result, created_us, finished, False)


def _info(
    shared: Shared,
    key: str,
    number: int,
    status: Status,
    attempt: int,
    result: bytes,
    created_us: int,
    finished: datetime | None,
    unserved: bool,
) -> JobInfo:
    # By name, they would take three times as long.
    info = _UnfrozenJobInfo(
        _ID % number,
        shared.kind,
        key,
        status,
        attempt,
        shared.priority,
        result,
        "",  # error
        _time(created_us),
        finished,
        None,  # next_attempt
        unserved,
        b"",  # payload
        {},  # metadata
        (),  # errors
        "",  # waiting_for
        False,  # cancelling
        "",  # parent
        shared.group,
        None,  # progress
    )
    info.__class__ = JobInfo
    return cast(JobInfo, info)


# A frozen dataclass is slow to make. One with the same slots is not, and can then become it.
_UnfrozenJobInfo = make_dataclass("JobInfo", [each.name for each in fields(JobInfo)], slots=True)
# The jobs of one commit have the same time.
_time = functools.lru_cache(maxsize=64)(from_microseconds)


def lease_of(message: Message) -> Lease:
    return message.job, message.number


def lease_message(lease: Lease) -> Message:
    return pb.Lease(job=lease[0], number=lease[1])


def read_leases(table: Message) -> list[Lease]:
    return [(_ID % job, number) for job, number in _rows(table.jobs, table.numbers)]


def read_assignments(response: Message) -> Iterator[Assignment]:
    """Those of a WorkResponse, in either form. Neighbours may share their metadata."""
    for one in response.assignments:
        yield Assignment(
            lease=lease_of(one.lease),
            kind=one.kind,
            key=one.key,
            payload=one.payload,
            state=one.state,
            attempt=one.attempt,
            metadata=dict(one.metadata),
            history=_history(one),
            group=one.group,
            delayed=one.delayed,
        )
    for table in response.tables:
        leases = read_leases(table.leases)
        keys, states = table.keys or [""] * len(leases), table.states or [b""] * len(leases)
        shared = table.shared
        rest = shared.attempt, dict(shared.metadata), _history(shared), shared.group, shared.delayed
        for row in _rows(leases, [shared.kind] * len(leases), keys, table.payloads, states):
            yield new_row(Assignment, row + rest)


def _history(assignment: Message) -> Message | None:
    return assignment.history if assignment.HasField("history") else None


def add_successes(request: Message, rows: Sequence[tuple[Lease, Success]], compact: bool) -> None:
    """Puts outcomes in a WorkRequest."""
    if not compact:
        for lease, (result, state) in rows:
            success = pb.Success(result=result, state=state)
            request.outcomes.add(lease=lease_message(lease), success=success)
        return
    # A table sets every state or none.
    for with_state in (False, True):
        if alike := [
            (*lease, *one) for lease, one in rows if (one.state is not None) == with_state
        ]:
            jobs, numbers, results, states = zip(*alike)
            request.successes.add(
                leases=pb.LeaseTable(jobs=[int(job, 16) for job in jobs], numbers=numbers),
                results=results if any(results) else (),
                states=states if with_state else (),
            )


def _rows(*columns: Message) -> Iterator[Message]:
    # A slice copies a column in one call, where iterating over it would make one for each value.
    return zip(*[column[:] for column in columns], strict=True)
