"""Schedules, and their conversion to and from messages."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from ._proto import Message, pb
from ._tracing import add_context, current_carrier
from ._values import JobSpec, attempts_of, check_text, optional_span, optional_time, spec_message


@dataclass(frozen=True, slots=True)
class Schedule:
    """A job that the server submits by the clock."""

    name: str
    cron: str
    job: JobSpec
    """Its payload is bytes, and its lengths of time are timedelta."""
    zone: str
    skip_overlap: bool
    next: datetime | None
    """When it is due next, if it ever is."""


def schedule_request(
    name: str, cron: str, job: JobSpec, zone: str | ZoneInfo, skip_overlap: bool
) -> Message:
    """Checks what only Python can get wrong. The server checks the expression and the zone."""
    zone = zone.key if isinstance(zone, ZoneInfo) else zone
    check_text(name, "name")
    check_text(cron, "cron")
    check_text(zone, "zone")
    schedule = pb.Schedule(
        name=name, cron=cron, zone=zone, job=spec_message(job), skip_overlap=skip_overlap
    )
    add_context(schedule.job.metadata, current_carrier())
    return pb.PutScheduleRequest(schedule=schedule)


def schedule_of(schedule: Message) -> Schedule:
    return Schedule(
        name=schedule.name,
        cron=schedule.cron,
        job=_spec_of(schedule.job),
        zone=schedule.zone or "UTC",
        skip_overlap=schedule.skip_overlap,
        next=optional_time(schedule, "next"),
    )


def _spec_of(job: Message) -> JobSpec:
    """Only the fields that a schedule's job may have."""
    return JobSpec(
        job.kind,
        job.payload,
        key=job.key,
        priority=job.priority,
        max_attempts=attempts_of(job.max_attempts or None),
        timeout=optional_span(job, "timeout"),
        metadata=dict(job.metadata) or None,
        group=job.group,
        expire_after=optional_span(job, "expire_after"),
    )
