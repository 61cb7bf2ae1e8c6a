"""The client for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any, Literal, TypeAlias, overload
from zoneinfo import ZoneInfo

from ._control_requests import (
    group_request,
    kind_request,
    limit_request,
    pass_on_warnings,
    selection,
)
from ._control_values import (
    FlowSettings,
    KindSettings,
    Why,
    flow_settings_of,
    kind_settings_of,
    why_of,
)
from ._errors import Error, Unavailable, error_of_call
from ._process import forked
from ._proto import Message, pb
from ._requests import (
    ClientBase,
    Request,
    Window,
    accepted,
    each_spec,
    id_of,
    list_request,
    next_update,
    outcome_of_wait,
    rewind_request,
    signal_request,
    turn_page,
)
from ._schedules import Schedule, schedule_of, schedule_request
from ._tracing import send_span
from ._values import (
    JobInfo,
    JobSpec,
    LogLine,
    Purged,
    State,
    Status,
    Update,
    job_info,
    log_lines,
    with_arguments_of,
)
from ._workflow_values import Entry, Tree, entry_of, tree_of

_Jobs: TypeAlias = Iterable[JobSpec] | AsyncIterable[JobSpec]

# submit_many lets other tasks run this often, even if it never has to wait.
_JOBS_PER_TURN = 64


class AsyncClient(ClientBase):
    """Client, with methods that never block the event loop. It is tied to no one loop."""

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    @with_arguments_of(JobSpec)
    async def submit(self, spec: JobSpec) -> JobInfo:
        """See Client.submit. The job may be accepted even if this is cancelled."""
        with send_span(spec.kind, spec.key) as span:
            return accepted(await asyncio.wrap_future(self._begin_submit(spec, span)), span)

    @overload
    def submit_many(
        self, jobs: _Jobs, *, wait: bool = False, return_errors: Literal[False] = False
    ) -> AsyncIterator[JobInfo]:
        ...

    @overload
    def submit_many(
        self, jobs: _Jobs, *, wait: bool = False, return_errors: bool
    ) -> AsyncIterator[JobInfo | Error]:
        ...

    def submit_many(
        self, jobs: _Jobs, *, wait: bool = False, return_errors: bool = False
    ) -> AsyncIterator[JobInfo | Error]:
        """See Client.submit_many. `jobs` may also be an asynchronous iterable."""
        source = aiter(jobs) if isinstance(jobs, AsyncIterable) else _each(each_spec(jobs))
        return self._submit_many(source, self._window(wait, return_errors))

    async def _submit_many(
        self, jobs: AsyncIterator[JobSpec], window: Window
    ) -> AsyncIterator[JobInfo | Error]:
        with window:
            ending: Exception | None = None
            steps = 0
            while (due := window.due(ending is not None)) or ending is None:
                if (steps := steps + 1) % _JOBS_PER_TURN == 0:
                    await asyncio.sleep(0)
                if due:
                    if answer := window.awaited():
                        await asyncio.wrap_future(answer)
                    yield window.pop()
                    continue
                try:
                    window.add(await anext(jobs))
                except Exception as error:
                    ending = error
            if not isinstance(ending, StopAsyncIteration):
                raise ending

    async def get(self, job: JobInfo | str) -> JobInfo:
        """See Client.get."""
        return job_info((await self._ask("Jobs/Get", pb.GetRequest(id=id_of(job)))).job)

    async def wait(self, job: JobInfo | str, timeout: float | timedelta | None = None) -> JobInfo:
        """See Client.wait."""
        response = None
        for step in self._steps_of_wait(job, timeout):
            with contextlib.suppress(TimeoutError):
                response = await self._ask(*step)
                break
        return outcome_of_wait(job, response)

    async def logs(self, job: JobInfo | str, first: int = 0) -> tuple[LogLine, ...]:
        """See Client.logs."""
        return log_lines(await self._ask("Jobs/Log", pb.LogRequest(id=id_of(job), first=first)))

    async def cancel(self, job: JobInfo | str, *, force: bool = False) -> JobInfo:
        """See Client.cancel."""
        request = pb.CancelRequest(ids=[id_of(job)], force=force)
        return job_info((await self._ask("Jobs/Cancel", request)).job)

    async def purge(self, *, kind: str = "", key: str = "", group: str = "") -> Purged:
        """See Client.purge."""
        request = pb.PurgeRequest(kind=kind, key=key, group=group)
        pages = [page async for page in self._pages("Search/Purge", request)]
        return Purged(sum(page.jobs for page in pages), sum(page.actors for page in pages))

    async def retry(self, job: JobInfo | str) -> JobInfo:
        """See Client.retry."""
        return job_info((await self._ask("Jobs/Retry", pb.RetryRequest(ids=[id_of(job)]))).job)

    async def signal(
        self,
        job: JobInfo | str | None = None,
        name: str = "",
        payload: object = None,
        *,
        kind: str = "",
        key: str = "",
        idempotency_key: str = "",
    ) -> JobInfo:
        """See Client.signal."""
        request = signal_request(job, name, payload, kind, key, idempotency_key)
        return job_info((await self._ask("Jobs/Signal", request)).job)

    def history(self, job: JobInfo | str) -> AsyncIterator[Entry]:
        """See Client.history."""
        pages = self._pages("Jobs/History", pb.HistoryRequest(id=id_of(job)))
        return (entry_of(entry) async for page in pages for entry in page.entries)

    async def tree(self, job: JobInfo | str) -> Tree:
        """See Client.tree."""
        return tree_of(await self._ask("Jobs/Tree", pb.TreeRequest(id=id_of(job))))

    async def rewind(self, job: JobInfo | str, to: str | int) -> JobInfo:
        """See Client.rewind."""
        return job_info((await self._ask("Jobs/Rewind", rewind_request(job, to))).job)

    def list(
        self,
        *,
        kind: str = "",
        key: str = "",
        status: Status | None = None,
        group: str | None = None,
        error: str = "",
        metadata: Mapping[str, str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        finished_since: datetime | None = None,
        newest: bool = False,
    ) -> AsyncIterator[JobInfo]:
        """See Client.list."""
        times = dict(since=since, until=until, finished_since=finished_since)
        pages = self._pages(
            *list_request(kind, key, status, group, error, metadata, newest, **times)
        )
        return (job_info(job) async for page in pages for job in page.jobs)

    async def state(self, kind: str, key: str) -> State:
        """See Client.state."""
        response = await self._ask("Actors/GetState", pb.GetStateRequest(kind=kind, key=key))
        return State(response.state, response.version)

    async def watch(self, kind: str, key: str) -> AsyncIterator[Update]:
        """See Client.watch. Each watch takes a thread."""
        loop = asyncio.get_running_loop()
        tries = self._tries()
        # Not the loop's own executor, which a few quiet watches would fill.
        reader = ThreadPoolExecutor(1, "gyre-watch")
        try:
            while True:
                call = tries.watch(pb.WatchRequest(kind=kind, key=key))
                try:
                    while isinstance(
                        news := await loop.run_in_executor(reader, next_update, call, tries), Update
                    ):
                        yield news
                finally:
                    if not forked():  # The stream is the parent's.
                        call.cancel()
                await asyncio.sleep(await loop.run_in_executor(reader, tries.pause_or_raise, news))
        finally:
            reader.shutdown(wait=False)

    async def set_schedule(
        self,
        name: str,
        cron: str,
        job: JobSpec,
        *,
        zone: str | ZoneInfo = "UTC",
        skip_overlap: bool = False,
    ) -> Schedule:
        """See Client.set_schedule."""
        request = schedule_request(name, cron, job, zone, skip_overlap)
        return schedule_of((await self._ask("Schedules/Put", request)).schedule)

    async def remove_schedule(self, name: str) -> None:
        """See Client.remove_schedule."""
        await self._ask("Schedules/Delete", pb.DeleteScheduleRequest(name=name))

    def schedules(self) -> AsyncIterator[Schedule]:
        """See Client.schedules."""
        pages = self._pages("Schedules/List", pb.ListSchedulesRequest())
        return (schedule_of(schedule) async for page in pages for schedule in page.schedules)

    async def why(self, job: JobInfo | str) -> Why:
        """See Client.why."""
        return why_of(await self._ask("Jobs/Why", pb.WhyRequest(id=id_of(job))))

    async def set_limit(
        self,
        name: str,
        kinds: str | Iterable[str],
        *,
        group: str | None = None,
        each_group: bool = False,
        concurrency: int | None = None,
        rate: int | None = None,
        per: float | timedelta | None = None,
        burst: int | None = None,
    ) -> None:
        """See Client.set_limit."""
        request = limit_request(name, kinds, group, each_group, concurrency, rate, per, burst)
        pass_on_warnings(await self._ask("Flow/SetLimit", request))

    async def remove_limit(self, name: str) -> None:
        """See Client.remove_limit."""
        pass_on_warnings(await self._ask("Flow/RemoveLimit", pb.RemoveLimitRequest(name=name)))

    async def set_group(self, group: str, *, weight: int) -> None:
        """See Client.set_group."""
        pass_on_warnings(await self._ask("Flow/SetGroup", group_request(group, weight)))

    async def set_kind(
        self,
        kind: str,
        *,
        max_attempts: int | Literal["unlimited"] | None = None,
        backoff: float | timedelta | None = None,
        max_backoff: float | timedelta | None = None,
        timeout: float | timedelta | None = None,
        max_crashes: int | None = None,
        clear: bool = False,
    ) -> KindSettings:
        """See Client.set_kind."""
        spans = dict(backoff=backoff, max_backoff=max_backoff, timeout=timeout)
        request = kind_request(kind, max_attempts, max_crashes, clear, **spans)
        response = await self._ask("Flow/SetKind", request)
        pass_on_warnings(response)
        return kind_settings_of(response.settings)

    async def pause(self, *, kind: str = "", group: str | None = None) -> None:
        """See Client.pause."""
        request = pb.PauseRequest(selection=selection(kind, group))
        pass_on_warnings(await self._ask("Flow/Pause", request))

    async def resume(self, *, kind: str = "", group: str | None = None) -> None:
        """See Client.resume."""
        request = pb.ResumeRequest(selection=selection(kind, group))
        pass_on_warnings(await self._ask("Flow/Resume", request))

    async def flow_settings(self) -> FlowSettings:
        """See Client.flow_settings."""
        pages = self._pages("Flow/List", pb.ListFlowRequest())
        return flow_settings_of([page async for page in pages])

    async def _pages(self, method: str, request: Message) -> AsyncIterator[Message]:
        while True:
            yield (page := await self._ask(method, request))
            if not turn_page(request, page):
                return

    async def _ask(self, method: str, message: Message, timeout: float = math.inf) -> Message:
        request = Request(self._tries(), method, message, timeout)
        while request.response is None:
            call = request.start()
            try:
                await _ended(call)
            finally:
                call.cancel()
            # Finding out why a connection failed may block.
            if isinstance(error_of_call(call), Unavailable):
                await asyncio.sleep(await asyncio.to_thread(request.take, call))
            elif pause := request.take(call):
                await asyncio.sleep(pause)
        return request.response


async def _each(jobs: Iterable[JobSpec]) -> AsyncIterator[JobSpec]:
    for job in jobs:
        yield job


async def _ended(call: Any) -> None:
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()

    def tell(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(ended.set)

    call.add_done_callback(tell)
    await ended.wait()
