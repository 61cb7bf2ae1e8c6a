"""The Python package takes the edges of its arguments as the standard library does."""

import asyncio
import contextlib
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from gyre import AsyncClient, Client, JobFailed, JobSpec, Worker
from harness import PATIENCE, wait_until
from python_support import result_of


@pytest.fixture(params=["blocking", "async"])
def wait(request, client, shared_server):
    if request.param == "blocking":
        yield client.wait
    else:
        other = AsyncClient(shared_server.address, patience=PATIENCE)
        yield lambda *args: asyncio.run(other.wait(*args))
        other.close()


@pytest.mark.parametrize("timeout", [0, -1, -math.inf, timedelta(0)])
def test_a_wait_with_no_time_still_sees_a_finished_job(client, wait, timeout):
    done, parked = client.wait(client.submit("echo", "hi")), client.submit("parked")
    with pytest.raises(TimeoutError, match=parked.id):
        wait(parked, timeout)
    assert wait(done, timeout).result == b"hi"
    with pytest.raises(JobFailed):
        wait(client.cancel(parked), timeout)


def test_so_does_a_wait_that_is_too_short_for_any_answer(client, wait):
    def look():
        with contextlib.suppress(TimeoutError):  # The server gets only a second for it.
            return wait(done, 1e-9)

    done = client.wait(client.submit("echo", "hi"))
    assert wait_until(look, "a wait to see the job").result == b"hi"


@pytest.mark.parametrize("timeout", [None, math.inf, 1e18, timedelta.max, Decimal(PATIENCE)])
def test_a_wait_may_be_endless(client, wait, timeout):
    assert wait(client.submit("sleep", "50ms"), timeout).status == "succeeded"


def test_a_wait_names_what_is_wrong_with_its_arguments(client, wait):
    job = client.submit("echo")
    with pytest.raises(ValueError, match="timeout must not be NaN"):
        wait(job, math.nan)
    with pytest.raises(TypeError, match="timeout must be a number"):
        wait(job, "5")
    for wrong in (None, [job], 7):
        with pytest.raises(TypeError, match="one job's id"):
            wait(wrong)
    assert wait(job.id.encode()).id == job.id


class Index:
    """An integer that is not an int, as NumPy's are."""

    def __index__(self):
        return 2

    def __lt__(self, other):
        return 2 < other


def test_any_kind_of_number_describes_a_job(client):
    for number in (2.0, Index(), Fraction(2)):
        job = client.submit("sleep", "1h", priority=number, max_attempts=number, delay=Decimal(60))
        assert (job.priority, job.status) == (2, "scheduled")
    assert result_of(client, "echo", "hi", timeout=math.inf, delay=0) == b"hi"
    for fields, kind, complaint in [
        (dict(priority=2.5), ValueError, "priority must be a whole number"),
        (dict(priority="high"), TypeError, "priority must be a whole number"),
        (dict(max_attempts=math.nan), ValueError, "max_attempts must be a whole number"),
        (dict(delay=math.inf), ValueError, "delay must be finite"),
        (dict(delay=math.nan), ValueError, "delay must not be NaN"),
        (dict(metadata={"n": 1}), TypeError, "metadata must be"),
        (dict(metadata="a=b"), TypeError, "metadata must be"),
    ]:
        with pytest.raises(kind, match=complaint):
            client.submit("echo", **fields)


@pytest.mark.parametrize("make", [Client, AsyncClient])
def test_iterators_check_their_arguments_when_they_are_made(make):
    client = make("127.0.0.1:1")  # It never connects.
    for wrong in ("echo", "", b"echo", JobSpec("echo"), None):
        with pytest.raises(TypeError, match="iterable"):
            client.submit_many(wrong)
    with pytest.raises(ValueError, match="not a status"):
        client.list(status="done")


def test_no_jobs_give_no_results(client, shared_server):
    async def collect(jobs):
        return [job async for job in AsyncClient(shared_server.address).submit_many(jobs)]

    for empty in ([], iter(()), (job for job in ())):
        assert list(client.submit_many(empty, wait=True)) == asyncio.run(collect(empty)) == []


@pytest.mark.parametrize("endless", [None, math.inf])
def test_patience_and_the_drain_may_be_endless(shared_server, endless):
    worker = Worker(shared_server.address, drain=endless)
    worker.handler("last")(lambda job: worker.stop() or job.call("sleep", "100ms") or "done")
    with Client(shared_server.address, patience=endless) as client, ThreadPoolExecutor(1) as pool:
        job = client.submit("last")
        pool.submit(worker.run).result(PATIENCE)
        assert client.get(job).result == b"done"


def test_a_worker_names_what_is_wrong_with_its_arguments():
    with pytest.raises(ValueError, match="concurrency must be a whole number"):
        Worker(concurrency=2.5)
    with pytest.raises(ValueError, match="drain must not be negative"):
        Worker(drain=-1)
    with pytest.raises(TypeError, match="a handler is a function"):
        Worker().handler("kind")(None)
