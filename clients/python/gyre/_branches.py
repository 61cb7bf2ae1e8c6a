"""The threads or tasks of one attempt, and how they come to an end together."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakSet

from ._errors import Revoked
from ._futures import new_future
from ._leases import Attempt, Leases
from ._log import log
from ._proto import Message, pb
from ._routines import Pause, Routine

_MAX_POSITIONS = 20_000
# A branch that has been unwound this often is in a loop that swallows the exception.
_MAX_UNWINDS = 100
_SWALLOWER_PAUSE_SECONDS = 1.0
_NOTICE_REVOCATION_SECONDS = 0.25


class AttemptEnded(BaseException):
    """Unwinds a handler whose job must wait, or be tried again. Never catch it."""


@dataclass(frozen=True, slots=True)
class Ending:
    """An outcome that an operation has decided on, whatever the handler does next."""

    reason: str
    outcome: dict[str, Message]
    error: BaseException | None = None
    """What a step raised, if that is the reason."""


def current_branch() -> object:
    with contextlib.suppress(RuntimeError):  # No loop runs on this thread.
        if task := asyncio.current_task():
            return task
    return threading.current_thread()


class Branches:
    """The attempt's lock guards it."""

    def __init__(self, leases: Leases, attempt: Attempt) -> None:
        self.ending: Ending | None = None
        # Changes whenever a branch gets anywhere.
        self.progress = 0
        self._leases = leases
        self._attempt = attempt
        self._closed = False
        self._busy = 0
        self._unrecorded = 0
        self._waits: dict[object, Collection[int]] = {}
        self._quiet = new_future()
        self._unwinds: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._warned = False

    @property
    def idle(self) -> bool:
        return not self._busy

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """The job is not suspended meanwhile."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1
            self.progress += 1

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """The attempt does not end meanwhile, since that would lose work."""
        self._unrecorded += 1
        try:
            with self.busy():
                yield
        finally:
            self._unrecorded -= 1
            self._tell_if_quiet()

    @contextlib.contextmanager
    def waiting(self, positions: Collection[int]) -> Iterator[None]:
        """A suspension includes this wait, for whichever positions are left in it by then."""
        token = object()
        self._waits[token] = positions
        try:
            yield
        finally:
            del self._waits[token]

    def go_on(self) -> Routine[None]:
        """Raises unless a branch may begin something."""
        if self.ending or self._closed or self._attempt.revoked:
            yield from self.unwind()

    def decide(self, ending: Ending) -> None:
        """The first decision stands."""
        if self.ending is None and not self._closed:
            self.ending = ending
            self._tell_if_quiet()

    def end(self, ending: Ending) -> Routine[None]:
        self.decide(ending)
        yield from self.unwind()

    def suspend(self) -> Routine[None]:
        # To wait for only some of a branch's entries wakes the job early, which does no harm.
        share = max(_MAX_POSITIONS // len(self._waits), 1)
        waits = itertools.islice(filter(None, self._waits.values()), _MAX_POSITIONS)
        suspension = pb.Suspension(
            waits=[pb.Wait(positions=itertools.islice(each, share)) for each in waits]
        )
        yield from self.end(Ending("the job waits", {"suspension": suspension}))

    def unwind(self) -> Routine[None]:
        """Always raises, and so do end() and suspend()."""
        if self.ending is None:
            raise Revoked("the attempt has ended")
        yield from self._until_quiet()
        branch = current_branch()
        self._unwinds[branch] = self._unwinds.get(branch, 0) + 1
        if self._unwinds[branch] > _MAX_UNWINDS:
            self.warn_of_swallowing()
            self._leases.finish(self._attempt, **self.ending.outcome)
            yield Pause(_SWALLOWER_PAUSE_SECONDS)
        raise AttemptEnded(self.ending.reason)

    def close(self) -> Routine[None]:
        """For when the handler has raised: begins nothing more, and lets running steps finish."""
        self._closed = True
        self._tell_if_quiet()
        yield from self._until_quiet()

    def warn_of_swallowing(self) -> None:
        if self.ending and self._unwinds and not self._warned:
            self._warned = True
            log.warning(
                "job %s: the handler swallowed the exception that ends its attempt (%s). The"
                " attempt ends all the same. Catch Exception, not BaseException",
                self._attempt.assignment.lease[0],
                self.ending.reason,
            )

    def _until_quiet(self) -> Routine[None]:
        while not self._quiet.done() and not self._attempt.revoked:
            yield Pause(_NOTICE_REVOCATION_SECONDS, self._quiet)

    def _tell_if_quiet(self) -> None:
        if (self.ending or self._closed) and not self._unrecorded and not self._quiet.done():
            self._quiet.set_result(None)
            self._leases.abandon_requests(self._attempt)


class SharedNames:
    """Warns of branches that race for the occurrences of a name, and so for each other's values."""

    def __init__(self, attempt: Attempt, owner: object) -> None:
        self._job = attempt.assignment.lease[0]
        self._owner = owner
        self._users: dict[tuple[int, str], object] = {}
        self._seen: WeakSet[object] = WeakSet()
        self._warned = False

    def note(self, type_: int, name: str) -> None:
        if self._warned or (branch := current_branch()) is self._owner:
            return
        # Tasks start in the order in which they were made, so their first operations do not race.
        may_race = isinstance(branch, threading.Thread) or branch in self._seen
        self._seen.add(branch)
        if self._users.setdefault((type_, name), branch) is not branch and may_race:
            self._warned = True
            log.warning(
                "job %s: parallel branches share the name %r, so a replay may give one the value"
                " of another. Give each branch names of its own",
                self._job,
                name,
            )
