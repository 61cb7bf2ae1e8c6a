"""An attempt at a job, as a plain function sees it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NoReturn

from ._job_base import ChildBase, JobBase
from ._routines import Run, drive
from ._values import JobInfo, JobSpec, with_arguments_of


class Child(ChildBase):
    """A job that was spawned. It is valid until the handler returns."""

    def result(self) -> bytes:
        """Waits for the child to finish. Raises ChildFailed unless it succeeded."""
        return drive(self._job._join([self]), self._job._lock)[0]

    def cancel(self) -> None:
        """Cancels the child, unless it has finished."""
        drive(self._job._cancel_child(self), self._job._lock)


class Job(JobBase):
    """What a plain function gets. It is valid until that function returns.

    Steps, waits and children are recorded in the job's history. Each later attempt runs the handler
    from the top, and gets what is recorded under the same name. If the code changes while jobs are
    unfinished, `was` gives an operation's old name, and `added` says that they may lack it.
    """

    @with_arguments_of(JobSpec)
    def call(self, spec: JobSpec) -> bytes:
        """Has another job run, and returns its result. This one takes no slot meanwhile.

        The call stands even if this attempt fails, and every later attempt gets the same answer.
        Raises CallFailed if the job fails or is refused, or would close a cycle.
        """
        return drive(self._call(spec), self._lock)

    def step(
        self,
        name: str,
        fn: Callable[..., object],
        *args: object,
        max_attempts: int | Literal["unlimited"] | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> Any:
        """Returns fn(*args), as bytes or by way of JSON, once that is on disk.

        If `fn` raises, the attempt ends, and the next one tries it again. If it raises Permanent,
        or has failed `max_attempts` times, this raises StepFailed. A Snooze is no failure.
        """
        return drive(self._step(name, Run(fn, args), max_attempts, was, added), self._lock)

    def sleep(
        self,
        name: str,
        duration: float | timedelta | None = None,
        *,
        until: datetime | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> None:
        """Waits for a timer, which outlasts workers and servers."""
        drive(self._sleep(name, duration, until, was, added), self._lock)

    def receive(
        self,
        name: str,
        timeout: float | timedelta | None = None,
        *,
        was: str | None = None,
        added: bool = False,
    ) -> bytes:
        """Returns the payload of the oldest unread signal of this name, or raises TimeoutError."""
        return drive(self._receive(name, timeout, was, added), self._lock)

    def signal(
        self,
        job: Child | JobInfo | str,
        name: str,
        payload: object = None,
        *,
        was: str | None = None,
        added: bool = False,
    ) -> None:
        """Gives another job a signal, once. Raises SignalFailed if that job has finished."""
        drive(self._signal(job, name, payload, was, added), self._lock)

    def spawn(
        self,
        kind: str,
        payload: object = None,
        *,
        name: str | None = None,
        detach: bool = False,
        was: str | None = None,
        added: bool = False,
        **options: Any,
    ) -> Child:
        """Starts a job, once. It is cancelled with this one, unless `detach` is given.

        `options` are a JobSpec's, but for the idempotency key and debouncing.
        """
        routine = self._spawn(JobSpec(kind, payload, **options), name, detach, was, added)
        return Child(self, drive(routine, self._lock))

    def join(self, children: Iterable[Child]) -> list[bytes]:
        """Waits for them all. Returns their results in order, or raises the first ChildFailed."""
        return drive(self._join(children), self._lock)

    def first(
        self,
        *choices: Child | str | float | timedelta | datetime,
        name: str = "first",
        was: str | None = None,
        added: bool = False,
    ) -> tuple[Any, bytes]:
        """Waits for the first of some children, signals (by name) and timers.

        Returns the choice that won, and its result or payload. The children that lost are
        cancelled. Raises ChildFailed if the first child to finish did not succeed.
        """
        return drive(self._first(choices, name, was, added), self._lock)

    def restart(self, payload: object = None) -> NoReturn:
        """Runs the job again with this payload and an empty history. It keeps its unread signals.

        State, follow-ups and events commit as they would with a result.
        """
        drive(self._restart(payload), self._lock)
