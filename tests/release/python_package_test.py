"""The released Python package, against this server.

python_package.tar.xz is `git archive 880a749:clients/python gyre`, compressed. Never change it.
"""

import asyncio
import importlib
import json
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

import pytest
from harness import PATIENCE, wait_until
from node import kill_kernel, wait_for_kernels


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The package. This file must import nothing that imports the checkout's."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("python_package.tar.xz")) as archive:
        archive.extractall(folder)
    sys.path.insert(0, str(folder))
    package = importlib.import_module("gyre")
    assert Path(package.__file__).is_relative_to(folder)
    return package


@pytest.fixture
def client(old, shared_server):
    with old.Client(shared_server.address, patience=PATIENCE) as client:
        yield client


@pytest.fixture
def worker(old, shared_server):
    return old.Worker(shared_server.address, concurrency=1, drain=0)


@contextmanager
def working(worker):
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(worker.run)
        try:
            yield
        finally:
            worker.stop()
            run.result(PATIENCE)


def in_a_new_worker(server, kind, action):
    """Does something with one job of the kind, in a process that has the checkout's package."""
    script = (
        "from puppet import Puppet; from types import SimpleNamespace\n"
        f"with Puppet(SimpleNamespace(address={server.address!r}), {kind!r}) as worker:\n"
        f"    worker.take().{action}"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=PATIENCE)


def test_every_field_and_every_method_of_the_client(old, client):
    at = datetime(2100, 1, 1, tzinfo=timezone.utc)
    fields = dict(key="k", idempotency_key="i", at=at, priority=-3, metadata={"trace": "t"})
    job = client.get(client.submit("idle", "p", max_attempts="unlimited", timeout=5, **fields))
    assert (job.kind, job.key, job.payload, job.priority) == ("idle", "k", b"p", -3)
    assert (job.status, job.next_attempt, job.metadata) == ("scheduled", at, {"trace": "t"})
    assert job.unserved and client.submit("idle", "p", **fields).id == job.id
    with pytest.raises(TimeoutError):
        client.wait(job, 0.05)
    assert client.cancel(job).status == "cancelled"
    with pytest.raises(old.JobFailed, match="cancelled"):
        client.wait(job)
    assert [each.id for each in client.list(kind="idle", status="cancelled")] == [job.id]
    assert client.retry(job).status == "queued"
    assert client.wait(client.submit("counter", 5, key="k", delay=0.01)).result == b"5"
    assert client.state("counter", "k") == old.State(b"5", 1)


def test_refusals_keep_their_types_and_codes(old, gyre):
    server = gyre.serve("--kernels", 1, "--max-key-backlog", 1)
    with old.Client(server.address, patience=PATIENCE) as client:
        job = client.submit("idle", key="k", idempotency_key="i")
        for request, kind, code in [
            (lambda: client.submit("idle", key="k"), old.Overloaded, "RESOURCE_EXHAUSTED"),
            (lambda: client.get("0" * 16), old.NotFound, "NOT_FOUND"),
            (lambda: client.retry(job), old.Refused, "FAILED_PRECONDITION"),
            (lambda: client.submit("no good"), old.Refused, "INVALID_ARGUMENT"),
            (lambda: client.submit("echo", bytes(20 << 20)), old.Refused, "INVALID_ARGUMENT"),
            (
                lambda: client.submit("idle", "other", key="k", idempotency_key="i"),
                old.Refused,
                "ALREADY_EXISTS",
            ),
        ]:
            with pytest.raises(kind) as caught:
                request()
            assert caught.value.code == code
    worker = old.Worker(server.address)
    worker.handler("echo")(print)
    with pytest.raises(old.Refused, match="refused this worker"):
        worker.run()


def test_many_jobs_and_many_pages(old, client):
    specs = (old.JobSpec("counter", key=f"many{n % 5}") for n in range(2500))
    jobs = list(client.submit_many(specs, wait=True))
    assert [int(job.result) for job in jobs] == [n // 5 + 1 for n in range(2500)]
    assert {job.id for job in jobs} <= {job.id for job in client.list(kind="counter")}
    specs = [old.JobSpec("no good"), old.JobSpec("sleep", "soon"), old.JobSpec("echo")]
    found = client.submit_many(specs, wait=True, return_errors=True)
    assert list(map(type, found)) == [old.Refused, old.JobFailed, old.JobInfo]


def test_the_async_client(old, shared_server):
    async def main():
        async with old.AsyncClient(shared_server.address, patience=PATIENCE) as client:
            specs = [old.JobSpec("counter", n, key="async") for n in (1, 2, 3)]
            totals = [job.result async for job in client.submit_many(specs, wait=True)]
            assert totals == [b"1", b"3", b"6"]
            assert (await client.state("counter", "async")).data == b"6"
            assert (await anext(client.watch("counter", "async"))).state == b"6"
            parked = await client.submit("parked", "p")
            assert (await client.get(parked)).payload == b"p"
            assert [job.id async for job in client.list(kind="parked")] == [parked.id]
            waiting = asyncio.create_task(client.wait(parked))
            await client.cancel(parked)
            with pytest.raises(old.JobFailed):
                await waiting
            assert (await client.retry(parked)).status == "queued"

    asyncio.run(main())


def test_a_workers_effects_retries_calls_and_failures(old, client, worker):
    @worker.handler("outer")
    def outer(job):
        job.set_state(job.state + b"+")
        job.emit(f"attempt {job.attempt}")
        job.send("counter", 5, key="sent")
        called = job.call("inner", job.payload)
        if job.attempt == 1:
            raise old.RetryAfter(0.01, "not yet")
        return [job.key, job.metadata, called.decode()]

    @worker.handler("inner")
    async def inner(job):
        if job.payload == b"bad":
            raise old.Permanent("no good")
        return await job.call("counter", job.payload, key="called")

    watch = client.watch("outer", "k")
    assert next(watch).state == b""
    with working(worker):
        job = client.wait(client.submit("outer", 3, key="k", metadata={"a": "b"}), PATIENCE)
        with pytest.raises(old.JobFailed, match="the call to inner.*no good"):
            client.wait(client.submit("outer", "bad", key="k"), PATIENCE)
    assert json.loads(job.result) == ["k", {"a": "b"}, "3"]
    assert [error.error for error in client.get(job).errors] == ["not yet"]
    assert client.state("outer", "k").data == b"+"
    assert next(watch).events == (b"attempt 2",)
    assert wait_until(lambda: client.state("counter", "sent").data) == b"5"


def test_a_worker_hears_of_a_cancel_and_a_timeout_and_hands_back_the_rest(old, client, worker):
    started = []

    @worker.handler("stuck")
    def stuck(job):
        started.append(job.id)
        job.revoked.wait(PATIENCE)

    with working(worker):
        cancelled = client.submit("stuck")
        wait_until(lambda: cancelled.id in started)
        client.cancel(cancelled)
        with pytest.raises(old.JobFailed, match="timed out"):
            client.wait(client.submit("stuck", timeout=0.2, max_attempts=1), PATIENCE)
        last = client.submit("stuck", max_attempts=1)
        wait_until(lambda: last.id in started)
    wait_until(lambda: client.get(last).status == "queued", "the job to be handed back")
    assert client.get(last).errors == ()


def test_a_client_and_a_worker_outlast_a_reload_and_a_kill(old, server):
    worker, release = old.Worker(server.address, concurrency=4), threading.Event()

    @worker.handler("tally")
    def tally(job):
        assert release.wait(PATIENCE)
        job.set_state(total := int(job.state or 0) + 1)
        return total

    with old.Client(server.address, patience=PATIENCE) as client, working(worker):
        with ThreadPoolExecutor(1) as pool:
            specs = (old.JobSpec("tally", key=str(n % 10)) for n in range(100))
            jobs = pool.submit(list, client.submit_many(specs, wait=True))
            try:
                wait_until(lambda: any(client.list(kind="tally", status="running")))
                server.run("reload")
                kill_kernel(server, 0)
                wait_for_kernels(server, 2)
            finally:
                release.set()
        assert [int(job.result) for job in jobs.result()] == [n // 10 + 1 for n in range(100)]


def test_a_waiting_job_can_be_listed_read_and_waited_for(client, shared_server):
    job = client.submit("order", "p")
    in_a_new_worker(shared_server, "order", "wait_for_signal('approval')")
    assert shared_server.job(job.id)["status"] == "waiting"
    assert (client.get(job).status, client.get(job).payload) == ("scheduled", b"p")
    for status in None, "scheduled":
        assert [each.id for each in client.list(kind="order", status=status)] == [job.id]
    with pytest.raises(TimeoutError):
        client.wait(job, 0.05)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.wait, job, PATIENCE)
        shared_server.run("signal", job.id, "approval")
        in_a_new_worker(shared_server, "order", "end(success=dict(result=b'done'))")
        assert waiting.result().result == b"done"


def test_a_worker_gets_plain_jobs_and_none_with_named_entries(client, worker, shared_server):
    workflow = client.submit("mixed")
    in_a_new_worker(shared_server, "mixed", "wait_for_signal('approval')")
    shared_server.run("signal", workflow.id, "approval")
    wait_until(lambda: client.get(workflow).status == "queued")
    seen = []
    worker.handler("mixed")(lambda job: seen.append(job.id))
    with working(worker):
        # The workflow has been queued for longer, so it would have gone first.
        plain = [client.wait(client.submit("mixed"), PATIENCE).id for _ in range(20)]
        in_a_new_worker(shared_server, "mixed", "end(success=dict(result=b'done'))")
    assert seen == plain and client.get(workflow).result == b"done"
