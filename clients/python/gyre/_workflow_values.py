"""What a client reads of a workflow."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, TypeAlias, get_args

from ._proto import Message
from ._values import JobInfo, job_info, optional_time, time_of

EntryType: TypeAlias = Literal[
    "step", "sleep", "receive", "first", "child", "call", "signal", "cancel"
]
EntryStatus: TypeAlias = Literal["pending", "succeeded", "failed", "cancelled"]
# In the order of their enums, which number them from 1.
ENTRY_TYPES: tuple[EntryType, ...] = get_args(EntryType)
_ENTRY_STATUSES: tuple[EntryStatus, ...] = get_args(EntryStatus)


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing that a job has done or waited for."""

    position: int
    type: EntryType
    name: str
    occurrence: int
    status: EntryStatus
    started: datetime
    finished: datetime | None
    due: datetime | None
    result: bytes
    error: str
    failures: int
    """How many tries of a step have failed."""
    job: str
    """The id of the job that was spawned, called or signalled."""
    kind: str
    key: str


@dataclass(frozen=True, slots=True)
class Tree:
    """A job, and those that it spawned or called."""

    job: JobInfo
    name: str
    """Of its entry in its parent's history."""
    detached: bool
    children: list[Tree]
    truncated: bool
    """The whole tree was too large for one answer, so some of its jobs are left out."""


def entry_of(entry: Message) -> Entry:
    return Entry(
        position=entry.position,
        type=ENTRY_TYPES[entry.type - 1],
        name=entry.name,
        occurrence=entry.occurrence,
        status=_ENTRY_STATUSES[entry.status - 1],
        started=time_of(entry.started),
        finished=optional_time(entry, "finished"),
        due=optional_time(entry, "due"),
        result=entry.result,
        error=entry.error,
        failures=entry.failures,
        job=entry.job,
        kind=entry.kind,
        key=entry.key,
    )


def tree_of(response: Message) -> Tree:
    path: list[Tree] = []
    for node in response.nodes:
        tree = Tree(job_info(node.job), node.name, node.detached, [], response.truncated)
        del path[node.depth :]
        if path:
            path[-1].children.append(tree)
        path.append(tree)
    return path[0]
