"""The Python package's Client and AsyncClient."""

import asyncio
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from gyre import AsyncClient, Client, Error, JobFailed, JobSpec, NotFound, Overloaded, Refused
from gyre import State, Unavailable
from harness import PATIENCE, wait_until
from node import kill_kernel, wait_for_kernels
from python_support import client_of, failure_of, result_of


@pytest.mark.parametrize(
    "given, stored",
    [
        (b"\xff\x00", b"\xff\x00"),
        (bytearray(b"x"), b"x"),
        ("é", "é".encode()),
        (None, b""),
        ({"n": [2**63, "é"]}, '{"n":[9223372036854775808,"é"]}'.encode()),
    ],
)
def test_payloads(client, given, stored):
    assert result_of(client, "echo", given) == stored


def test_every_field_reaches_the_server(client):
    at = datetime(2100, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    fields = dict(key="k", idempotency_key="i", at=at, priority=-3, metadata={"trace": "t"})
    job = client.get(client.submit("fields", "p", max_attempts="unlimited", **fields).id)
    assert (job.kind, job.key, job.payload, job.priority) == ("fields", "k", b"p", -3)
    assert (job.status, job.next_attempt, job.metadata) == ("scheduled", at, {"trace": "t"})
    assert job.unserved and job.finished is None
    assert client.submit("fields", "p", **fields).id == job.id
    with pytest.raises(Refused) as caught:
        client.submit("fields", "other", **fields)
    assert caught.value.code == pickle.loads(pickle.dumps(caught.value)).code == "ALREADY_EXISTS"

    delayed = client.submit("fields", delay=timedelta(days=90))
    assert abs(delayed.next_attempt - delayed.created - timedelta(days=90)) < timedelta(minutes=5)
    slow = failure_of(client, client.submit("sleep", "1h", timeout=0.01, max_attempts=1))
    assert [error.attempt for error in client.get(slow).errors] == [1]


@pytest.mark.parametrize(
    "fields, complaint",
    [
        (dict(key=None), "key must be a str"),
        (dict(delay=-1), "delay must not be negative"),
        (dict(timeout="5s"), "timeout must be a number"),
        (dict(at=datetime(2100, 1, 1)), "time zone"),
        (dict(at=datetime.now(timezone.utc), delay=1), "not both"),
        (dict(max_attempts=0), "at least 1"),
        (dict(payload={1, 2}), "not JSON serializable"),
    ],
)
def test_mistakes_are_named_before_anything_is_sent(client, fields, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        client.submit("mistaken", **fields)


def test_a_job_too_large_for_any_message_harms_no_other(client):
    sizes = [1, 20 << 20, 1, 2 << 20, 1]
    jobs = (JobSpec("echo", b"x" * size) for size in sizes)
    found = list(client.submit_many(jobs, wait=True, return_errors=True))
    assert [job.result for job in found[::2]] == [b"x"] * 3
    assert all(type(error) is Refused and "limit" in str(error) for error in found[1::2])


def test_wait_cancel_retry_and_list(client):
    job = client.submit("unserved", key="a")
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.05)
    with pytest.raises(Refused) as caught:
        client.retry(job)
    assert caught.value.code == "FAILED_PRECONDITION"
    assert client.cancel(job).status == "cancelled"
    with pytest.raises(JobFailed, match=f"job {job.id} was cancelled"):
        client.wait(job)
    assert [each.id for each in client.list(kind="unserved", status="cancelled")] == [job.id]
    assert client.retry(job).status == "queued"
    with pytest.raises(NotFound):
        client.get("0" * 16)


def test_list_goes_through_every_page(client):
    ids = [job.id for job in client.submit_many(JobSpec("listed") for _ in range(2500))]
    assert [job.id for job in client.list(kind="listed")] == sorted(ids)


def test_submit_many_reads_only_so_far_ahead_and_on_the_callers_thread(client):
    readers = []

    def endless():
        for n in itertools.count():
            readers.append(threading.current_thread())
            yield JobSpec("echo", n, delay=3600 if n == 0 else None)

    with ThreadPoolExecutor(1) as pool:
        results = client.submit_many(endless(), wait=True, return_errors=True)
        first = pool.submit(next, results)
        wait_until(lambda: len(readers) >= 4096)
        client.cancel(wait_until(lambda: list(client.list(kind="echo", status="scheduled")))[0])
        assert isinstance(first.result(PATIENCE), JobFailed)
        assert len(readers) == 4096 and set(readers) == {
            pool.submit(threading.current_thread).result()
        }
    assert [int(job.result) for job in itertools.islice(results, 3)] == [1, 2, 3]


def test_submit_many_raises_in_turn(client):
    results = client.submit_many([JobSpec("echo"), JobSpec("no good"), JobSpec("echo")])
    assert next(results).kind == "echo"
    with pytest.raises(Refused, match="no good") as caught:
        next(results)
    assert "index 1" in caught.value.__notes__[0]

    results = client.submit_many(JobSpec("echo", 1 // n) for n in (1, 0))
    assert next(results).kind == "echo"
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_submit_many_warns_if_its_results_are_dropped(client):
    with pytest.warns(RuntimeWarning, match="sent nothing"):
        client.submit_many([JobSpec("echo")])


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(16) as pool:
        totals = pool.map(lambda _: int(result_of(client, "counter", key="threads")), range(200))
        assert sorted(totals) == list(range(1, 201))
    assert client.state("counter", "threads") == State(b"200", 200)


def test_a_full_backlog_is_not_held_against_later_jobs(gyre):
    with client_of(gyre.serve("--kernels", 1, "--max-key-backlog", 1)) as client:
        first = client.submit("unserved", key="k")
        with pytest.raises(Overloaded):
            client.submit("unserved", key="k")
        client.cancel(first)
        assert client.submit("unserved", key="k").status == "queued"


def test_no_server_is_an_error_at_once(nowhere):
    client = Client(nowhere, patience=10 * PATIENCE)
    for request in (
        lambda: client.submit("echo"),
        lambda: client.get("0" * 16),
        lambda: next(client.watch("a", "b")),
        lambda: asyncio.run(AsyncClient(nowhere).state("a", "b")),
    ):
        with pytest.raises(Unavailable, match=f"cannot reach {nowhere}: connection refused"):
            request()
    with pytest.raises(ValueError, match="HOST:PORT"):
        Client("http://localhost:7420")


def test_a_client_gives_up_on_a_server_that_stays_away_and_finds_it_later(server):
    with Client(server.address, patience=0.2) as client:
        job = client.submit("unserved")
        server.stop()
        with pytest.raises(Unavailable, match="gave up"):
            client.submit("echo")
        server.start(same_port=True)
        assert client.submit("unserved").id != client.get(job).id


def test_closing_a_client_ends_its_waits(client):
    job = client.submit("unserved")
    watch = client.watch("counter", "closing")
    next(watch)
    with ThreadPoolExecutor(2) as pool:
        waits = [pool.submit(client.wait, job), pool.submit(next, watch)]
        client.close()
        assert all(isinstance(wait.exception(PATIENCE), Error) for wait in waits)


def test_kills_reloads_and_a_restart_go_unnoticed(server):
    def restart():
        server.kill()
        server.start(same_port=True)

    def kill_both():
        kill_kernel(server, 0)
        kill_kernel(server, 1)

    # The amounts differ, so a total is right only if its key's jobs ran once each and in order.
    totals, expected = [0] * 10, []

    def jobs(faults):
        for n in itertools.takewhile(lambda _: not faults[-1].done(), itertools.count()):
            totals[n % 10] += n + 1
            expected.append(totals[n % 10])
            yield JobSpec("counter", n + 1, key=f"k{n % 10}")

    def when_busy(fault):
        wait_for_kernels(server, 2)
        before = len(found)
        wait_until(lambda: len(found) > before + 100 or ended.is_set(), "results")
        fault()

    found, ended = [], threading.Event()
    with client_of(server) as client, ThreadPoolExecutor(1) as pool, ThreadPoolExecutor(1) as other:
        parked = client.submit("unserved")
        waiting = other.submit(failure_of, client, parked)
        steps = (kill_both, lambda: server.run("reload"), restart, lambda: None)
        faults = [pool.submit(when_busy, step) for step in steps]
        try:
            for job in client.submit_many(jobs(faults), wait=True):
                found.append(int(job.result))
        finally:
            ended.set()
            client.cancel(parked)
        for fault in faults:
            fault.result()
        assert len(found) == len(expected)
        assert not [pair for pair in zip(found, expected) if pair[0] != pair[1]][:5]
        assert [int(client.state("counter", f"k{n}").data) for n in range(10)] == totals
        assert waiting.result(PATIENCE).status == "cancelled"


def test_a_watch_starts_over_after_its_kernel_dies(server):
    with client_of(server) as client:
        watch = client.watch("counter", "k")
        assert next(watch).state == b""
        result_of(client, "counter", 7, key="k")
        kill_kernel(server, 0)
        kill_kernel(server, 1)
        update = next(update for update in watch if update.state is not None)
        assert (update.state, update.version) == (b"7", 1)


def test_the_async_client_waits_without_holding_the_loop(shared_server):
    async def amounts():
        for n in (1, 2, 3):
            yield JobSpec("counter", n, key="async")

    async def main():
        async with AsyncClient(shared_server.address, patience=PATIENCE) as client:
            parked = await client.submit("parked", priority=5)
            # More than the loop's executor has threads.
            waits = [asyncio.create_task(client.wait(parked)) for _ in range(100)]
            watch = client.watch("counter", "async")
            assert (await anext(watch)).state == b""
            quiet = asyncio.ensure_future(anext(watch))

            totals = [job.result async for job in client.submit_many(amounts(), wait=True)]
            assert totals == [b"1", b"3", b"6"]
            assert (await client.state("counter", "async")).data == b"6"
            many = [job async for job in client.submit_many([JobSpec("echo")] * 200)]
            assert len({job.id for job in many}) == 200
            assert (await client.get(parked)).priority == 5
            assert [job.id async for job in client.list(kind="parked")] == [parked.id]
            with pytest.raises(TimeoutError):
                await client.wait(parked, timeout=0.01)

            quiet.cancel()
            waits.pop().cancel()
            assert not any(wait.done() for wait in waits)
            await client.cancel(parked)
            endings = await asyncio.gather(*waits, return_exceptions=True)
            assert all(isinstance(ending, JobFailed) for ending in endings)
            assert (await client.retry(parked)).status == "queued"

    asyncio.run(main())
