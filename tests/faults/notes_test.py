"""Logs and tracebacks outlast crashes, stay within their limits, and expire with their jobs."""

import logging
import threading

import pytest
from gyre import LogHandler, NotFound, Permanent
from harness import PATIENCE, wait_until
from ledger import KERNELS, connections
from node import query
from python_support import client_of, failure_of
from raw_worker import RawWorker
from working import working


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, gyre):
    store = request.getfixturevalue("postgres").url if request.param == "postgres" else None
    return gyre.serve("--kernels", 2, store=store)


def stored_bytes(server):
    return query(server.store, "SELECT total(length(value)) FROM histories")[0][0]


def test_they_are_there_after_a_crash_and_after_a_retry(server):
    def handle(job):
        job.log(f"attempt at {job.payload.decode()}\n" * int(job.payload))
        if not job.key or not mended.is_set():
            raise Permanent("broken")

    mended = threading.Event()
    with client_of(server) as client:
        with working(server, mail=handle):
            jobs = [client.submit("mail", str(count), key="k") for count in (2, 900)]
            for job in jobs:
                failure_of(client, job)
        server.kill()
        server.start(same_port=True)
        assert [len(client.logs(job)) for job in jobs] == [2, 900]
        mended.set()
        with working(server, mail=handle):
            for job in jobs:
                client.wait(client.retry(job), PATIENCE)
        server.stop()
        server.start(same_port=True)
        assert [len(client.logs(job)) for job in jobs] == [4, 1000]
        for job in jobs:
            assert 'raise Permanent("broken")' in client.get(job).errors[0].traceback


def test_a_read_that_waits_while_its_partition_moves_misses_no_line(postgres, gyre):
    def handle(job):
        job.log("in the tables")
        assert locked.wait(PATIENCE)
        job.log("in the journal")

    locked = threading.Event()
    server = gyre.serve("--kernels", 1, store=postgres.url)
    with client_of(server) as client, working(server, mail=handle):
        job = client.submit("mail", key="a")
        wait_until(lambda: client.logs(job))
        server.run("reload")  # The new kernel has to read the first line from the tables.
        owner = f"SELECT owner FROM gyre.partitions WHERE id = {int(job.id, 16) % 256}"
        first_owner = postgres.sql(owner)
        # This holds up both the read and the checkpoint of the second line.
        with postgres.transaction("LOCK gyre.histories"):
            locked.set()
            client.wait(job, PATIENCE)
            reader = server.spawn("logs", job.id, "--json")
            reading = f"{KERNELS} AND wait_event_type = 'Lock' AND query LIKE '%AS page%'"
            wait_until(lambda: connections(postgres, reading), "the read to wait")
            scaling = server.spawn("scale", 2)
            wait_until(lambda: server.status()["kernels"][0]["partitions"] == 128, "half to go")
        scaling.finish()
    assert postgres.sql(owner) != first_owner, "choose a key whose partition moves"
    texts = [line["text"] for line in reader.finish().json_lines]
    assert texts == ["in the tables", "in the journal"]


def test_notes_count_once_and_only_while_their_lease_is_in_force(server):
    job = server.submit("mail")
    with RawWorker(server, "mail") as worker, client_of(server) as client:
        lease = worker.next("assignments").lease
        stale = dict(job=lease.job, number=lease.number + 1)
        worker.send(notes=[dict(lease=stale, lines=["stale"]), dict(lines=["nobody's"])])
        for _ in range(2):
            worker.send(notes=[dict(lease=lease, lines=["a", "b"])])
        worker.send(notes=[dict(lease=lease, first_line=1, lines=["b", "c"])])
        wait_until(lambda: len(client.logs(job)) == 3)
        odd = dict(
            first_line=10, lines=["k"], times_us=[2**64 - 1], progress={"done": float("inf")}
        )
        assert worker.answer(lease, success={}, notes=odd) == ""
        assert worker.answer(lease, success={}, notes=dict(first_line=11, lines=["late"])) != ""
        lines = client.logs(job)
    assert [(line.number, line.text) for line in lines] == [(0, "a"), (1, "b"), (2, "c"), (10, "k")]
    assert server.job(job)["progress"] == {"done": 0}


def test_the_last_ten_tracebacks_are_kept_by_their_ends(gyre):
    server = gyre.serve("--kernels", 1)
    job = server.submit("mail", "--max-attempts", 30)
    with RawWorker(server, "mail") as worker:
        for attempt in range(1, 31):
            failure = dict(error="no", traceback=f"{'é' * 50_000}{attempt:03}", retry_after={})
            worker.answer(worker.next("assignments").lease, failure=failure)
    tracebacks = [error["traceback"] for error in server.job(job)["errors"]]
    assert tracebacks == [f"{'é' * 8190}{attempt:03}" for attempt in range(21, 31)]
    server.stop()
    assert stored_bytes(server) == 10 * (2 * 8190 + 3)


def test_a_job_that_logs_without_end_keeps_a_bounded_log_and_holds_up_no_other(gyre):
    def flood(job):
        while not job.revoked.is_set():
            job.log("x" * 1000)

    def murmur(job):
        job.log("still here")
        job.revoked.wait()

    server = gyre.serve("--kernels", 1)
    with client_of(server) as client, working(server, slots=3, flood=flood, murmur=murmur):
        floods = [client.submit("flood") for _ in range(2)]
        for _ in range(5):
            seen = wait_until(lambda: client.logs(floods[0]))[-1].number
            wait_until(lambda: client.logs(floods[0], first=seen + 1))
        quiet = client.submit("murmur")
        assert wait_until(lambda: client.logs(quiet))[0].text == "still here"
        assert len(client.logs(floods[1])) == 262
        for job in *floods, quiet:
            client.cancel(job)
    server.stop()
    assert stored_bytes(server) < len(floods) * 3 * (256 << 10)


def test_a_stream_that_sends_too_much_loses_lines_and_not_its_job(gyre):
    server = gyre.serve("--kernels", 1)
    job = server.submit("mail")
    with RawWorker(server, "mail") as worker, client_of(server) as client:
        lease = worker.next("assignments").lease
        for batch in range(4):
            lines = ["x" * 16_000] * 16
            firsts = [16 * (50 * batch + n) for n in range(50)]
            worker.send(notes=[dict(lease=lease, first_line=n, lines=lines) for n in firsts])
        last = dict(first_line=10_000, lines=["the end"])
        assert worker.answer(lease, success={}, notes=last) == ""
        assert [line.text for line in client.logs(job)] == ["the end"]


def test_they_expire_with_their_job(gyre):
    def handle(job):
        job.log("line\n" * 1000 + "x" * 16_000)
        if job.payload:
            raise Permanent("no")

    server = gyre.serve("--kernels", 1, "--test-clock")
    with client_of(server) as client:
        with working(server, mail=handle):
            jobs = [client.submit("mail", payload) for payload in ("", "fail")]
            wait_until(lambda: all(client.get(job).finished for job in jobs))
        wait_until(lambda: stored_bytes(server) > 32_000)
        server.run("clock", "advance", "400d")
        wait_until(lambda: server.result("echo") == b"" and stored_bytes(server) == 0)
        with pytest.raises(NotFound):
            wait_until(lambda: client.logs(jobs[1]) is None)


@pytest.mark.parametrize("is_async", [False, True])
def test_the_logging_handler_feeds_the_job_that_logged(gyre, is_async):
    def plain(job):
        logger.warning("hello %s", job.payload.decode())

    async def on_the_loop(job):
        plain(job)

    logger = logging.Logger("application")
    logger.addHandler(LogHandler())
    logger.warning("outside any job")
    server = gyre.serve("--kernels", 1)
    with client_of(server) as client, working(server, 4, mail=on_the_loop if is_async else plain):
        jobs = [client.submit("mail", str(n)) for n in range(20)]
        logs = [client.logs(client.wait(job, PATIENCE)) for job in jobs]
    assert [[line.text for line in log] for log in logs] == [[f"hello {n}"] for n in range(20)]
