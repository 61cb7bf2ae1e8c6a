"""The requests that change flow control.

They check what only Python can get wrong. The server checks that a setting makes sense.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from datetime import timedelta

from ._errors import ServerWarning
from ._proto import Message, pb
from ._values import check_text, set_span, to_attempts, to_integer


def limit_request(
    name: str,
    kinds: str | Iterable[str],
    group: str | None,
    each_group: bool,
    concurrency: int | None,
    rate: int | None,
    per: float | timedelta | None,
    burst: int | None,
) -> Message:
    limit = pb.Limit(
        name=name,
        kinds=[kinds] if isinstance(kinds, str) else list(kinds),
        group=group,
        concurrency=_count(concurrency, "concurrency"),
        burst=_count(burst, "burst"),
    )
    if each_group:
        if group is not None:
            raise ValueError("give group or each_group, not both")
        limit.each_group = True
    if rate is not None:
        limit.rate.starts = _count(rate, "rate")
        set_span(limit.rate.period, 1 if per is None else per, "per")
    elif per is not None:
        raise ValueError("per is the period of a rate, so it needs rate")
    return pb.SetLimitRequest(limit=limit)


def group_request(group: str, weight: int) -> Message:
    check_text(group, "group")
    settings = pb.GroupSettings(group=group, weight=_count(weight, "weight"))
    return pb.SetGroupRequest(settings=settings)


def kind_request(
    kind: str,
    max_attempts: int | str | None,
    max_crashes: int | None,
    clear: bool,
    **spans: float | timedelta | None,
) -> Message:
    settings = pb.KindSettings(kind=kind, max_crashes=_count(max_crashes, "max_crashes"))
    if max_attempts is not None:
        settings.max_attempts = to_attempts(max_attempts)
    for name, span in spans.items():
        if span is not None:
            set_span(getattr(settings, name), span, name)
    return pb.SetKindRequest(settings=settings, clear=clear)


def selection(kind: str, group: str | None) -> Message:
    # Protobuf would take a kind of None as every kind.
    check_text(kind, "kind")
    return pb.Selection(kind=kind, group=group)


def pass_on_warnings(response: Message) -> None:
    """Call it from the client's public method, so that each points at that method's caller."""
    for text in response.warnings:
        warnings.warn(text, ServerWarning, stacklevel=3)


def _count(number: object, name: str) -> int | None:
    if number is None:
        return None
    if not 0 <= (count := to_integer(number, name)) < 2**32:
        raise ValueError(f"{name} is out of range: {count}")
    return count
