"""A Python handler behaves as it does in a plain script, whatever its worker ran before."""

import asyncio
import contextvars
import decimal
import json
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone

import pytest
from gyre import Permanent, RetryAfter, Worker
from harness import PATIENCE, wait_until
from python_support import failure_of, reach, result_of, working

setting = contextvars.ContextVar("setting", default="unset")


@pytest.fixture
def worker(shared_server):
    return Worker(shared_server.address, concurrency=2, drain=0)


@contextmanager
def working_async(worker):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(asyncio.run, worker.run_async())
        try:
            yield
        finally:
            worker.stop()
            run.result(PATIENCE)


async def throw(error):
    raise error


async def in_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


async def unawaited(coroutine):
    task = asyncio.create_task(coroutine)
    await asyncio.sleep(PATIENCE, task)


@pytest.mark.parametrize("running", [working, working_async])
def test_an_exit_in_a_task_fails_that_attempt_alone(client, worker, running):
    kind, release = f"exits.{running.__name__}", asyncio.Event()
    cases = [
        (lambda: asyncio.create_task(throw(SystemExit(3))), "SystemExit: 3"),
        (lambda: unawaited(throw(SystemExit(4))), "SystemExit: 4"),
        (lambda: in_group(in_group(throw(SystemExit(5)))), "SystemExit: 5"),
        (lambda: asyncio.gather(throw(KeyboardInterrupt())), "KeyboardInterrupt"),
    ]

    @worker.handler(kind)
    async def handler(job):
        if job.payload == b"bystander":
            return await release.wait()
        if job.payload == b"release":
            return release.set()
        await cases[int(job.payload)][0]()

    with running(worker):
        bystander = client.submit(kind, "bystander")
        reach(client, bystander, "running")
        for n, (_, error) in enumerate(cases):
            assert failure_of(client, client.submit(kind, n, max_attempts=1)).error == error
        client.submit(kind, "release")
        assert client.wait(bystander, PATIENCE).attempt == 1


def test_nothing_that_a_job_leaves_on_the_loop_ends_it(client, worker):
    left, unwound = [], []

    async def later():
        await asyncio.sleep(0.01)
        sys.exit(1)

    async def endless():
        try:
            await asyncio.sleep(PATIENCE)
        finally:
            unwound.append(True)

    @worker.handler("leaves")
    async def leaves(job):
        if not left:
            left.extend(map(asyncio.create_task, (later(), endless())))
            asyncio.get_running_loop().call_soon(sys.exit)
            asyncio.get_running_loop().stop()
        return [task.done() for task in left]

    with working(worker):
        result_of(client, "leaves")
        wait_until(lambda: left[0].done())
        assert result_of(client, "leaves") == b"[true,false]"
    wait_until(lambda: unwound, "the task that was left to be cancelled")


def test_run_async_keeps_the_programs_task_factory(client, shared_server):
    # Its handler stops it, and needs time to finish after that.
    worker = Worker(shared_server.address, drain=None)
    made = []

    def factory(loop, coroutine):
        made.append(asyncio.Task(coroutine, loop=loop))
        return made[-1]

    @worker.handler("factory")
    async def handler(job):
        task = asyncio.create_task(asyncio.sleep(0))
        await task
        worker.stop()
        return task in made

    async def main():
        asyncio.get_running_loop().set_task_factory(factory)
        await worker.run_async()
        assert asyncio.get_running_loop().get_task_factory() is factory

    job = client.submit("factory")
    asyncio.run(main())
    assert client.wait(job, PATIENCE).result == b"true"


@pytest.mark.parametrize("flavour", ["plain", "async"])
def test_a_group_of_exceptions_is_seen_through(client, worker, flavour):
    kind, day = f"groups.{flavour}", 24 * 3600
    cases = {
        b"permanent": lambda: in_group(in_group(throw(Permanent("no such user")))),
        b"mixed": lambda: in_group(throw(OSError("down")), throw(Permanent("no such user"))),
        b"later": lambda: in_group(throw(RetryAfter(1)), throw(RetryAfter(30 * day))),
        b"other": lambda: in_group(throw(KeyError("user"))),
    }

    async def awaited(job):
        await cases[job.payload]()

    worker.handler(kind)(awaited if flavour == "async" else lambda job: asyncio.run(awaited(job)))
    with working(worker):
        for case, error in [
            ("permanent", "no such user"),
            ("mixed", "no such user; OSError: down"),
        ]:
            job = failure_of(client, client.submit(kind, case, max_attempts=2))
            assert (job.attempt, job.error) == (1, error)
        job = client.submit(kind, "later")
        reach(client, job, "retrying")
        assert client.get(job).next_attempt > datetime.now(timezone.utc) + timedelta(days=29)
        job = failure_of(client, client.submit(kind, "other", max_attempts=1))
        assert job.error == "KeyError: 'user'"


def test_a_time_to_retry_that_has_passed_means_now(client, worker):
    @worker.handler("past")
    def past(job):
        if job.attempt == 1:
            raise RetryAfter(-0.5, "not yet")

    with working(worker):
        job = client.wait(client.submit("past"), PATIENCE)
    assert [error.error for error in client.get(job).errors] == ["not yet"]


def test_a_plain_handler_finds_nothing_on_its_thread(client, worker):
    local = threading.local()

    @worker.handler("thread")
    def handler(job):
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        try:
            loop = asyncio.get_event_loop()
        except RuntimeError:
            loop = None
        found = [vars(local).copy(), signal.SIGUSR1 in blocked, repr(loop), setting.get()]
        local.user = "ada"
        setting.set("job's")
        asyncio.set_event_loop(loop := asyncio.new_event_loop())
        loop.close()
        return found

    with working(worker):
        for _ in range(5):
            assert json.loads(result_of(client, "thread")) == [{}, False, "None", "unset"]


@pytest.mark.parametrize("flavour", ["plain", "async"])
def test_each_job_starts_from_the_programs_context(client, worker, flavour):
    def plain(job):
        found = [setting.get(), decimal.getcontext().prec]
        setting.set("job's")
        decimal.getcontext().prec = 2
        return found

    async def awaited(job):
        return plain(job)

    def program():
        setting.set("program's")
        decimal.getcontext().prec = 50
        Worker.run(worker)

    worker.handler(f"context.{flavour}")(plain if flavour == "plain" else awaited)
    worker.run = program
    with working(worker):
        for _ in range(3):
            assert json.loads(result_of(client, f"context.{flavour}")) == ["program's", 50]
