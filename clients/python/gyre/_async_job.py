"""An attempt at a job, as an async function sees it.

The named operations are plain functions that return coroutines, so that each takes its occurrence
when it is called, in whatever order the event loop then starts them.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, NoReturn, TypeAlias, TypeVar

from ._job_base import ChildBase, JobBase
from ._routines import Routine, Run, drive_async
from ._values import JobInfo, JobSpec, with_arguments_of
from ._waits import Spawned

_T = TypeVar("_T")
_Later: TypeAlias = Coroutine[Any, Any, _T]


class AsyncChild(ChildBase):
    """Child, for an AsyncJob."""

    async def result(self) -> bytes:
        """See Child.result."""
        return (await drive_async(self._job._join([self]), self._job._lock))[0]

    async def cancel(self) -> None:
        """See Child.cancel."""
        await drive_async(self._job._cancel_child(self), self._job._lock)


class AsyncJob(JobBase):
    """What an async function gets. It is valid until that function returns."""

    # The SystemExit or KeyboardInterrupt that ended one of the handler's tasks.
    _exit: BaseException | None = None

    @with_arguments_of(JobSpec)
    async def call(self, spec: JobSpec) -> bytes:
        """See Job.call."""
        return await drive_async(self._call(spec), self._lock)

    def step(
        self,
        name: str,
        fn: Callable[..., object],
        *args: object,
        max_attempts: int | Literal["unlimited"] | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> _Later[Any]:
        """See Job.step. An async `fn` is awaited, and a plain one runs on a thread."""
        return drive_async(self._step(name, Run(fn, args), max_attempts, was, added), self._lock)

    def sleep(
        self,
        name: str,
        duration: float | timedelta | None = None,
        *,
        until: datetime | None = None,
        was: str | None = None,
        added: bool = False,
    ) -> _Later[None]:
        """See Job.sleep."""
        return drive_async(self._sleep(name, duration, until, was, added), self._lock)

    def receive(
        self,
        name: str,
        timeout: float | timedelta | None = None,
        *,
        was: str | None = None,
        added: bool = False,
    ) -> _Later[bytes]:
        """See Job.receive."""
        return drive_async(self._receive(name, timeout, was, added), self._lock)

    def signal(
        self,
        job: AsyncChild | JobInfo | str,
        name: str,
        payload: object = None,
        *,
        was: str | None = None,
        added: bool = False,
    ) -> _Later[None]:
        """See Job.signal."""
        return drive_async(self._signal(job, name, payload, was, added), self._lock)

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
    ) -> _Later[AsyncChild]:
        """See Job.spawn."""
        return self._child(self._spawn(JobSpec(kind, payload, **options), name, detach, was, added))

    async def _child(self, routine: Routine[Spawned]) -> AsyncChild:
        return AsyncChild(self, await drive_async(routine, self._lock))

    def join(self, children: Iterable[AsyncChild]) -> _Later[list[bytes]]:
        """See Job.join."""
        return drive_async(self._join(children), self._lock)

    def first(
        self,
        *choices: AsyncChild | str | float | timedelta | datetime,
        name: str = "first",
        was: str | None = None,
        added: bool = False,
    ) -> _Later[tuple[Any, bytes]]:
        """See Job.first."""
        return drive_async(self._first(choices, name, was, added), self._lock)

    async def restart(self, payload: object = None) -> NoReturn:
        """See Job.restart."""
        await drive_async(self._restart(payload), self._lock)
