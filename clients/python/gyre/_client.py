"""The client whose methods block."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal, overload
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
from ._errors import Error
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


class Client(ClientBase):
    """Submits jobs and reads them back. Threads may share one, and their jobs share batches."""

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @with_arguments_of(JobSpec)
    def submit(self, spec: JobSpec) -> JobInfo:
        """Returns once the job is on disk."""
        with send_span(spec.kind, spec.key) as span:
            return accepted(self._begin_submit(spec, span).result(), span)

    @overload
    def submit_many(
        self, jobs: Iterable[JobSpec], *, wait: bool = False, return_errors: Literal[False] = False
    ) -> Iterator[JobInfo]:
        ...

    @overload
    def submit_many(
        self, jobs: Iterable[JobSpec], *, wait: bool = False, return_errors: bool
    ) -> Iterator[JobInfo | Error]:
        ...

    def submit_many(
        self, jobs: Iterable[JobSpec], *, wait: bool = False, return_errors: bool = False
    ) -> Iterator[JobInfo | Error]:
        """Sends jobs while the result is iterated over, and gives them back in the same order.

        Each comes once it is on disk or, with `wait`, has succeeded. One that is refused or fails
        raises in its turn, when later ones may have been accepted; with `return_errors`, the error
        is given in its place and the rest go on.
        """
        return self._submit_many(each_spec(jobs), self._window(wait, return_errors))

    def _submit_many(self, jobs: Iterator[JobSpec], window: Window) -> Iterator[JobInfo | Error]:
        with window:
            ending: Exception | None = None
            while ending is None:
                try:
                    window.add(next(jobs))
                except Exception as error:
                    # The jobs that came before a fault in the input still get their results.
                    ending = error
                while window.due(ending is not None):
                    yield window.pop()
            if not isinstance(ending, StopIteration):
                raise ending

    def get(self, job: JobInfo | str) -> JobInfo:
        """Returns a job as it is now, with its payload, metadata and past errors."""
        return job_info(self._ask("Jobs/Get", pb.GetRequest(id=id_of(job))).job)

    def wait(self, job: JobInfo | str, timeout: float | timedelta | None = None) -> JobInfo:
        """Returns a job once it has succeeded. Raises JobFailed, or TimeoutError.

        With a timeout of 0 or less, it only asks whether the job has finished.
        """
        response = None
        for step in self._steps_of_wait(job, timeout):
            with contextlib.suppress(TimeoutError):
                response = self._ask(*step)
                break
        return outcome_of_wait(job, response)

    def logs(self, job: JobInfo | str, first: int = 0) -> tuple[LogLine, ...]:
        """Returns what is kept of a job's log, from the line with the number `first` on."""
        return log_lines(self._ask("Jobs/Log", pb.LogRequest(id=id_of(job), first=first)))

    def cancel(self, job: JobInfo | str, *, force: bool = False) -> JobInfo:
        """Ends an unfinished job, even a running one, and its children that are not detached.

        A workflow is only asked to end, so that it can undo its work, unless `force` is given.
        """
        request = pb.CancelRequest(ids=[id_of(job)], force=force)
        return job_info(self._ask("Jobs/Cancel", request).job)

    def purge(self, *, kind: str = "", key: str = "", group: str = "") -> Purged:
        """Erases an actor and its jobs, or a group's jobs and actors, for good."""
        pages = [*self._pages("Search/Purge", pb.PurgeRequest(kind=kind, key=key, group=group))]
        return Purged(sum(page.jobs for page in pages), sum(page.actors for page in pages))

    def retry(self, job: JobInfo | str) -> JobInfo:
        """Gives a failed or cancelled job its attempts again, or runs a retrying one now."""
        return job_info(self._ask("Jobs/Retry", pb.RetryRequest(ids=[id_of(job)])).job)

    def signal(
        self,
        job: JobInfo | str | None = None,
        name: str = "",
        payload: object = None,
        *,
        kind: str = "",
        key: str = "",
        idempotency_key: str = "",
    ) -> JobInfo:
        """Gives an unfinished job a signal, and returns once that is on disk.

        In place of `job`, `kind` and `key` name the job that has that actor's turn.
        """
        request = signal_request(job, name, payload, kind, key, idempotency_key)
        return job_info(self._ask("Jobs/Signal", request).job)

    def history(self, job: JobInfo | str) -> Iterator[Entry]:
        """Gives a job's entries in order, fetching a page at a time."""
        pages = self._pages("Jobs/History", pb.HistoryRequest(id=id_of(job)))
        return (entry_of(entry) for page in pages for entry in page.entries)

    def tree(self, job: JobInfo | str) -> Tree:
        """Returns a job with all that descend from it."""
        return tree_of(self._ask("Jobs/Tree", pb.TreeRequest(id=id_of(job))))

    def rewind(self, job: JobInfo | str, to: str | int) -> JobInfo:
        """Has a job forget an entry and all later ones, and run on.

        `to` is the entry's position, or the name of the latest entry that has it.
        """
        return job_info(self._ask("Jobs/Rewind", rewind_request(job, to)).job)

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
    ) -> Iterator[JobInfo]:
        """Gives the jobs that match all that is given, oldest first, fetching a page at a time.

        `error` is a part of the job's, in any case. `since` and `until` are when it was accepted.
        With `newest`, failed or cancelled jobs come by when they finished.
        """
        times = dict(since=since, until=until, finished_since=finished_since)
        pages = self._pages(
            *list_request(kind, key, status, group, error, metadata, newest, **times)
        )
        return (job_info(job) for page in pages for job in page.jobs)

    def state(self, kind: str, key: str) -> State:
        """Returns the state that an actor's finished jobs have left."""
        response = self._ask("Actors/GetState", pb.GetStateRequest(kind=kind, key=key))
        return State(response.state, response.version)

    def watch(self, kind: str, key: str) -> Iterator[Update]:
        """Gives an actor's state, and then its events.

        The state comes again wherever events may have been missed, as after a reconnection.
        """
        tries = self._tries()
        while True:
            call = tries.watch(pb.WatchRequest(kind=kind, key=key))
            try:
                while isinstance(news := next_update(call, tries), Update):
                    yield news
            finally:
                if not forked():  # The stream is the parent's.
                    call.cancel()
            time.sleep(tries.pause_or_raise(news))

    def set_schedule(
        self,
        name: str,
        cron: str,
        job: JobSpec,
        *,
        zone: str | ZoneInfo = "UTC",
        skip_overlap: bool = False,
    ) -> Schedule:
        """Has `job` submitted whenever `cron` is due, in place of any schedule of that name.

        With `skip_overlap`, a time is passed over while the schedule's last job is unfinished.
        """
        request = schedule_request(name, cron, job, zone, skip_overlap)
        return schedule_of(self._ask("Schedules/Put", request).schedule)

    def remove_schedule(self, name: str) -> None:
        """Removes a schedule, and leaves the jobs that it has submitted. Raises NotFound."""
        self._ask("Schedules/Delete", pb.DeleteScheduleRequest(name=name))

    def schedules(self) -> Iterator[Schedule]:
        """Gives the schedules in the order of their names, fetching a page at a time."""
        pages = self._pages("Schedules/List", pb.ListSchedulesRequest())
        return (schedule_of(schedule) for page in pages for schedule in page.schedules)

    def why(self, job: JobInfo | str) -> Why:
        """Says what a job is waiting for."""
        return why_of(self._ask("Jobs/Why", pb.WhyRequest(id=id_of(job))))

    def set_limit(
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
        """Adds a limit on those kinds in the whole cluster, or replaces the one of that name.

        At most `concurrency` attempts run, and `rate` start in each `per`, by default a second.
        It counts all groups together, unless it is for one `group`, or for `each_group` apart.
        """
        request = limit_request(name, kinds, group, each_group, concurrency, rate, per, burst)
        pass_on_warnings(self._ask("Flow/SetLimit", request))

    def remove_limit(self, name: str) -> None:
        """Removes a limit, which releases the jobs that it held. Raises NotFound."""
        pass_on_warnings(self._ask("Flow/RemoveLimit", pb.RemoveLimitRequest(name=name)))

    def set_group(self, group: str, *, weight: int) -> None:
        """Sets a group's share of the slots, against the other groups'. The default is 1."""
        pass_on_warnings(self._ask("Flow/SetGroup", group_request(group, weight)))

    def set_kind(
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
        """Changes those of a kind's defaults that are given, and returns all that are now set.

        `clear` forgets the others, so that the config file counts for them again.
        """
        spans = dict(backoff=backoff, max_backoff=max_backoff, timeout=timeout)
        request = kind_request(kind, max_attempts, max_crashes, clear, **spans)
        response = self._ask("Flow/SetKind", request)
        pass_on_warnings(response)
        return kind_settings_of(response.settings)

    def pause(self, *, kind: str = "", group: str | None = None) -> None:
        """Keeps the jobs that match from starting: all jobs, if neither is given.

        They are still accepted, and running ones finish. A group of "" is the jobs without one.
        """
        request = pb.PauseRequest(selection=selection(kind, group))
        pass_on_warnings(self._ask("Flow/Pause", request))

    def resume(self, *, kind: str = "", group: str | None = None) -> None:
        """Ends the pause, and the snooze, that have exactly this kind and group."""
        request = pb.ResumeRequest(selection=selection(kind, group))
        pass_on_warnings(self._ask("Flow/Resume", request))

    def flow_settings(self) -> FlowSettings:
        """Returns the limits, the pauses and snoozes, the kinds' settings and the weights."""
        return flow_settings_of([*self._pages("Flow/List", pb.ListFlowRequest())])

    def _pages(self, method: str, request: Message) -> Iterator[Message]:
        while True:
            yield (page := self._ask(method, request))
            if not turn_page(request, page):
                return

    def _ask(self, method: str, message: Message, timeout: float = math.inf) -> Message:
        request = Request(self._tries(), method, message, timeout)
        while request.response is None:
            call = request.start()
            try:
                pause = request.take(call)
            finally:
                call.cancel()
            if pause:
                time.sleep(pause)
        return request.response
