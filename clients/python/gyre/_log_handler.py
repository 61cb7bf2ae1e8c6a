"""Feeds the `logging` module's records to the log of the job that made them."""

from __future__ import annotations

import logging
from contextvars import ContextVar

from ._event_loop import running_job
from ._job import Job
from ._log import log

# A plain handler sets it, as an async one sets running_job.
threads_job: ContextVar[Job] = ContextVar("gyre.threads_job")


class LogHandler(logging.Handler):
    """Passes each record to job.log, if it comes from a handler or a task that one has started.

    A thread of the handler's own counts if it runs in a copy of the handler's context.
    """

    def emit(self, record: logging.LogRecord) -> None:
        job = running_job.get(None) or threads_job.get(None)
        # The worker's own records would only repeat the job's errors.
        if job is None or record.name == log.name:
            return
        try:
            job.log(self.format(record))
        except Exception:
            self.handleError(record)
