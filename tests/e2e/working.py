"""For tests that follow jobs through their life: a worker inside the test, and ways to look."""

import threading
from contextlib import contextmanager
from datetime import datetime

from gyre import Worker
from harness import job_lines, wait_until


@contextmanager
def working(server, slots=1, token=None, **handlers):
    """Serves each kind with its function."""
    worker = Worker(server.address, concurrency=slots, drain=1, token=token)
    for kind, handler in handlers.items():
        worker.handler(kind)(handler)
    thread = threading.Thread(target=worker.run, daemon=True)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


def submit_all(server, jobs, *flags, **options):
    """Returns their ids."""
    result = server.run("submit", "--file", "-", *flags, stdin=job_lines(jobs), **options)
    return first_column(result)


def first_column(result):
    return [line.split("\t")[0] for line in result.text.splitlines()]


def listed(server, *flags):
    """The ids of all jobs that match."""
    return first_column(server.run("list", "--limit", 0, *flags))


def reach(server, job_id, status, **fields):
    """Waits until the job has that status and those fields, and returns it."""

    def there():
        job = server.job(job_id)
        return dict(fields, status=status).items() <= job.items() and job

    return wait_until(there, f"the job to be {status} with {fields}")


def counts(server, kind):
    """The kind's entry in `gyre status`."""
    return next((each for each in server.status()["kinds"] if each["kind"] == kind), {})


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


class SteppedJob:
    """A workflow whose steps each add their name and id to the file `record` as they begin."""

    def __init__(self, server, record):
        self.server = server
        self.record = record
        self.id = None

    def runs(self):
        lines = self.record.read_text().splitlines() if self.record.exists() else []
        return [line.split() for line in lines]

    def ran(self):
        return [name for name, _ in self.runs()]

    def reach(self, status):
        return reach(self.server, self.id, status)

    def end(self, status="succeeded"):
        """Waits until it has ended so, and returns its result or its error."""
        job = self.server.run("wait", self.id, "--json", status=None).json
        assert job["status"] == status, job
        return job.get("result", job.get("error"))

    def signal(self, name, payload=""):
        self.server.run("signal", self.id, name, payload)
