"""A worker dies with several jobs: which run again together, and which are blamed."""

import pytest
from dying import finished, keep_a_worker, starts
from gyre import JobSpec
from harness import wait_until
from python_support import client_of
from raw_worker import RawWorker


@pytest.fixture
def server(gyre):
    return gyre.serve("--kernels", 2, "--worker-timeout", "1s")


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


def test_one_shared_death_narrows_nothing_and_the_next_narrows_by_half(gyre):
    server = gyre.serve("--kernels", 2, "--worker-timeout", "3s")
    with client_of(server) as client:
        jobs = list(client.submit_many(JobSpec("slow", max_attempts=1) for _ in range(16)))
        for _ in range(2):
            with RawWorker(server, "slow", slots=16) as worker:
                together = {worker.next("assignments").lease.job for _ in jobs}
            assert together == {job.id for job in jobs}

        wait_until(lambda: all(client.get(job).status == "queued" for job in jobs))
        with RawWorker(server, "slow", slots=16) as worker:
            half = [worker.next("assignments").lease for _ in range(8)]
            # The other slots are still for other jobs, which would stand behind a ninth suspect.
            fresh = client.submit("slow")
            assert worker.next("assignments").lease.job == fresh.id
            assert sum(client.get(job).status == "running" for job in jobs) == 8
            for lease in half:
                assert worker.answer(lease, success={}) == ""
            for lease in [worker.next("assignments").lease for _ in range(8)]:
                assert worker.answer(lease, success={}) == ""


def test_a_slow_job_outlives_a_stream_of_killers(server, client):
    slow = client.submit("mixed", "slow", max_attempts=1)
    keep_a_worker(server, "mixed", 'time.sleep(3) if job.payload == b"slow" else die()')
    killers = []

    def feed():
        if len(killers) < len(starts(server, "slow")):
            killers.append(client.submit("mixed", "killer"))
        return client.get(slow).finished

    wait_until(feed, "the slow job to finish")
    assert client.get(slow).status == "succeeded"
    assert len(killers) > 2


def test_callers_that_wait_for_a_killer_are_not_blamed(server, client):
    handler = """
        if job.payload == b"killer":
            time.sleep(0.3)
            die()
        try:
            return job.call("chain", "killer" if job.payload == b"inner" else "inner")
        except gyre.CallFailed as failure:
            return str(failure)
    """
    keep_a_worker(server, "chain", handler)
    (outer,) = finished(client, [client.submit("chain", "outer", max_attempts=1)])
    assert outer.status == "succeeded" and b"to blame 3 times" in outer.result
    assert [job.status for job in client.list(kind="chain")] == ["succeeded"] * 2 + ["failed"]


def test_a_death_is_no_timeout(gyre):
    server = gyre.serve("--kernels", 2)
    with client_of(server) as client:
        with RawWorker(server, "brief") as worker:
            job = client.submit("brief", timeout=4, max_attempts=1)
            worker.next("assignments")
        wait_until(lambda: client.get(job).status != "running")
        assert client.get(job).status == "queued"


def test_a_caller_outlives_any_number_of_deaths_while_it_waits(server, client):
    caller = client.submit("caller")
    for _ in range(4):
        with RawWorker(server, "caller") as worker:
            lease = worker.next("assignments").lease
            worker.send(calls=[dict(lease=lease, number=0, job=dict(kind="callee"))])
            # The receipt shows that the call before it has been read.
            assert worker.answer(type(lease)(job=caller.id, number=1), hand_back={}) != ""
        wait_until(lambda: client.get(caller).status in ("queued", "failed"))
        assert client.get(caller).status == "queued"
