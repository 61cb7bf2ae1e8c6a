"""What a client reads of flow control."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, TypeAlias, get_args

from ._proto import Message
from ._values import JobInfo, attempts_of, job_info, optional_span, optional_time, time_of

Reason: TypeAlias = Literal[
    "unknown",
    "finished",
    "running",
    "blocked",
    "no_worker",
    "no_slot",
    "paused",
    "limited",
    "snoozed",
    "scheduled",
    "retrying",
    "waiting",
]
# In the order of their enum. The first also stands for those that a newer server adds.
_REASONS: tuple[Reason, ...] = get_args(Reason)


@dataclass(frozen=True, slots=True)
class Limit:
    """A limit as it was set, and what it is doing in the whole cluster."""

    name: str
    kinds: tuple[str, ...]
    group: str | None
    """None if it matches every group, and empty if it matches the jobs that have none."""
    each_group: bool
    concurrency: int | None
    rate: int | None
    per: timedelta | None
    burst: int | None
    in_use: int
    """With a concurrency: the attempts that are running or about to."""
    holding_for: timedelta | None
    """For how long it has been holding jobs back, if it is."""


@dataclass(frozen=True, slots=True)
class Hold:
    """A pause, or a handler's snooze of a group or a kind. `resume` takes its kind and group."""

    kind: str
    """Empty if it holds every kind."""
    group: str | None
    """None if it holds every group."""
    since: datetime
    until: datetime | None
    """When a snooze ends. A pause has none."""


@dataclass(frozen=True, slots=True)
class KindSettings:
    """What has been set for a kind. None leaves a setting to the config file."""

    kind: str
    max_attempts: int | Literal["unlimited"] | None
    backoff: timedelta | None
    max_backoff: timedelta | None
    timeout: timedelta | None
    max_crashes: int | None


@dataclass(frozen=True, slots=True)
class FlowSettings:
    """All that decides who runs when. Each mapping is by name."""

    limits: Mapping[str, Limit]
    holds: tuple[Hold, ...]
    kinds: Mapping[str, KindSettings]
    weights: Mapping[str, int]
    """Of the groups whose weight is not 1."""


@dataclass(frozen=True, slots=True)
class Why:
    """What a job is waiting for. `reason` says which of the fields after `explanation` are set."""

    job: JobInfo
    reason: Reason
    explanation: str
    """A sentence for people to read."""
    jobs: tuple[str, ...]
    """The ids of the jobs that it waits for."""
    signals: tuple[str, ...]
    until: datetime | None
    limit: str
    kind: str
    """This and `group` are as in the Hold that it is under."""
    group: str | None

    def __str__(self) -> str:
        return self.explanation


def kind_settings_of(settings: Message) -> KindSettings:
    return KindSettings(
        kind=settings.kind,
        max_attempts=attempts_of(_number(settings, "max_attempts")),
        backoff=optional_span(settings, "backoff"),
        max_backoff=optional_span(settings, "max_backoff"),
        timeout=optional_span(settings, "timeout"),
        max_crashes=_number(settings, "max_crashes"),
    )


def flow_settings_of(pages: Sequence[Message]) -> FlowSettings:
    return FlowSettings(
        limits={each.limit.name: _limit_of(each) for page in pages for each in page.limits},
        holds=tuple(_hold_of(each) for page in pages for each in page.holds),
        kinds={each.kind: kind_settings_of(each) for page in pages for each in page.kinds},
        weights={each.group: each.weight for page in pages for each in page.groups},
    )


def why_of(answer: Message) -> Why:
    return Why(
        job=job_info(answer.job),
        reason=_REASONS[answer.reason] if answer.reason < len(_REASONS) else "unknown",
        explanation=answer.explanation,
        jobs=tuple(answer.jobs),
        signals=tuple(answer.signals),
        until=optional_time(answer, "until"),
        limit=answer.limit,
        kind=answer.kind,
        group=_group(answer),
    )


def _limit_of(status: Message) -> Limit:
    limit = status.limit
    has_rate = limit.HasField("rate")
    return Limit(
        name=limit.name,
        kinds=tuple(limit.kinds),
        group=_group(limit),
        each_group=limit.each_group,
        concurrency=_number(limit, "concurrency"),
        rate=limit.rate.starts if has_rate else None,
        per=optional_span(limit.rate, "period"),
        burst=(limit.burst or 1) if has_rate else None,
        in_use=status.in_use,
        holding_for=optional_span(status, "holding_for"),
    )


def _hold_of(hold: Message) -> Hold:
    since, until = time_of(hold.since), optional_time(hold, "until")
    return Hold(hold.selection.kind, _group(hold.selection), since, until)


def _number(message: Message, field: str) -> int | None:
    return getattr(message, field) if message.HasField(field) else None


def _group(message: Message) -> str | None:
    return message.group if message.HasField("group") else None
