"""Where in a handler an operation was called, and the words for that in errors and histories."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Collection
from dataclasses import dataclass

from ._errors import Permanent
from ._history import CANCEL, CHILD
from ._proto import Message
from ._workflow_values import ENTRY_TYPES

# Operations that have no entry of their own.
JOIN, RESTART = -1, -2

MAX_NAME_BYTES = 256
_MAX_NAMED_IN_AN_ERROR = 3


@dataclass(slots=True)
class Point:
    """One call of an operation."""

    type: int
    name: str
    """For a child that has none, its kind. For a join, its first child's position."""
    occurrence: int
    number: int
    """Counts all of the attempt's operations, from 1."""
    was: str | None = None
    exempt: bool = False
    """It may go ahead while there are entries that the code has not reached."""
    parallel: bool = False
    description: str = ""

    def __str__(self) -> str:
        return self.description or describe(self.type, self.name, self.occurrence)

    def labels(self) -> list[str]:
        """What a CANCEL entry that is recorded here is called, and what it was called before."""
        return [self._label(name) for name in (self.name, self.was) if name is not None]

    def _label(self, name: str) -> str:
        label = f"{_word(self.type)}:{name}#{self.occurrence}"
        if len(label.encode()) <= MAX_NAME_BYTES:
            return label
        return f"{_word(self.type)}:{hashlib.sha256(label.encode()).hexdigest()}"


def check_name(name: object) -> None:
    """The server would refuse it too, but only after a step had run."""
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    if not 1 <= len(name.encode()) <= MAX_NAME_BYTES:
        raise Permanent(f"a name must have 1 to {MAX_NAME_BYTES} bytes, unlike {name[:300]!r}")


def describe(type_: int, name: str, occurrence: int) -> str:
    if type_ == CANCEL:
        return f"the cancellation at {name}"
    return f'{_word(type_)} "{name}"' + (f" (occurrence {occurrence})" if occurrence else "")


def describe_job(kind: str, key: str) -> str:
    return f'kind "{kind}"' + (f' and key "{key}"' if key else "")


def unreached_error(point: Point, unreached: Collection[Message]) -> str:
    entries = list(itertools.islice(unreached, _MAX_NAMED_IN_AN_ERROR))
    listed = ", ".join(describe(each.type, each.name, each.occurrence) for each in entries)
    if more := len(unreached) - len(entries):
        listed += f" and {more} more"
    name = entries[0].name
    return (
        f"the code has come to {point}, but has not reached {listed}. Declare the change with"
        f' was="{name}", added=True or job.dropped("{name}"), or roll the code back'
    )


def changed_child_error(entry: Message, job: Message) -> str:
    before, now = describe_job(entry.kind, entry.key), describe_job(job.kind, job.key)
    change = "another payload" if before == now else f"{before}, and now has {now}"
    return (
        f"{describe(CHILD, entry.name, entry.occurrence)} was spawned with {change}. Give the new"
        f' child another name, with added=True and job.dropped("{entry.name}"), or roll the code'
        " back"
    )


def _word(type_: int) -> str:
    return ENTRY_TYPES[type_ - 1] if type_ > 0 else "wait" if type_ == JOIN else "restart"
