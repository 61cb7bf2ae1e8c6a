"""Runs workflows on Python workers. A test writes each handler once, as an `async def`."""

import contextlib
import json
from collections import Counter
from datetime import timedelta

import pytest
from gyre import Child, Worker
from gyre._proto import pb
from harness import PATIENCE, wait_until
from python_support import client_of, failure_of, working

_WAITING_METHODS = "call step sleep receive signal spawn join first restart result cancel".split()
QUICK_RETRIES = '[kinds.flow]\nbackoff = "10ms"\nmax_backoff = "20ms"\n'


class Awaited:
    """A Job or a Child with the methods of its async twin, which block in place of suspending."""

    def __init__(self, plain, twins):
        self.plain = plain
        self._twins = twins

    def __getattr__(self, name):
        async def method(*arguments, **options):
            return self._wrap(getattr(self.plain, name)(*map(self._unwrap, arguments), **options))

        return method if name in _WAITING_METHODS else getattr(self.plain, name)

    def _wrap(self, value):
        if isinstance(value, Child):
            return self._twins.setdefault(value, Awaited(value, self._twins))
        return tuple(map(self._wrap, value)) if isinstance(value, tuple) else value

    def _unwrap(self, value):
        if isinstance(value, list):
            return [self._unwrap(each) for each in value]
        return value.plain if isinstance(value, Awaited) else value


def as_plain(handler):
    def plain(job):
        try:
            handler(Awaited(job, {})).send(None)
        except StopIteration as end:
            return end.value
        raise AssertionError("a plain handler cannot wait for an event loop")

    return plain


class Lab(contextlib.ExitStack):
    """A server with a test clock, a client, and one worker at a time."""

    def __init__(self, gyre, style, *flags):
        super().__init__()
        (gyre.folder / "kinds.toml").write_text(QUICK_RETRIES)
        self.server = gyre.serve("--kernels", 2, "--test-clock", "--config", "kinds.toml", *flags)
        self.client = self.enter_context(client_of(self.server))
        self.style = style
        self.ran = Counter()
        self._working = self.enter_context(contextlib.ExitStack())

    def work(self, concurrency=8, **handlers):
        """Replaces the worker."""
        self._working.close()
        worker = Worker(self.server.address, concurrency=concurrency, drain=0)
        for kind, handler in handlers.items():
            worker.handler(kind)(as_plain(handler) if self.style == "plain" else handler)
        self._working.enter_context(working(worker))

    def start(self, flow, payload=None, others={}, **options):
        self.work(flow=flow, **others)
        return self.client.submit("flow", payload, **options)

    def note(self, name, value=None):
        """A step's function that counts its runs."""
        self.ran[name] += 1
        return value

    def result(self, job):
        return json.loads(self.client.wait(job, PATIENCE).result or "null")

    def failure(self, job):
        return failure_of(self.client, job)

    def reach(self, job, status):
        def reached():
            now = self.client.get(job)
            assert now.status == status or not now.finished, now
            return now.status == status and now

        return wait_until(reached, f"the job to be {status}")

    def entries(self, job):
        return [(entry.type, entry.name, entry.status) for entry in self.client.history(job)]

    def advance(self, **span):
        request = pb.AdvanceClockRequest()
        request.by.FromTimedelta(timedelta(**span))
        return self.client._ask("Admin/AdvanceClock", request).now


@pytest.fixture(params=["plain", "async"])
def lab(request, gyre):
    """For both styles of handler."""
    with Lab(gyre, request.param) as made:
        yield made


@pytest.fixture
def async_lab(gyre):
    """Its handlers are registered as they are."""
    with Lab(gyre, "async") as made:
        yield made
