"""The Work stream and Watch, with peers that behave badly."""

import signal
import threading
import time
from collections import Counter

import grpc
import pytest
from grpc import StatusCode
from gyre import JobSpec, Overloaded, Worker
from gyre._proto import pb
from harness import PATIENCE, wait_until
from node import wait_for_kernels
from python_support import Gate, client_of, failure_of, reach, result_of, start_python, working
from raw_worker import RawWorker, open_channel


@pytest.fixture(scope="module")
def running_server(shared_gyre):
    return shared_gyre.serve("--kernels", 2, "--worker-timeout", "3s")


@pytest.fixture(scope="module", autouse=True)
def idle_client(shared_gyre):
    """The states of a connection that only pings, and when it became ready.

    It idles while this file's other tests run, on a server that they leave alone.
    """
    pings = [
        ("grpc.keepalive_time_ms", 10_000),
        ("grpc.keepalive_timeout_ms", PATIENCE * 1000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.max_pings_without_data", 0),
    ]
    states = []
    # A kernel whose loop seems blocked would send its connections away.
    with open_channel(shared_gyre.serve("--kernels", 1, "--stall-after", "1m"), *pings) as channel:
        channel.subscribe(states.append, try_to_connect=True)
        wait_until(lambda: grpc.ChannelConnectivity.READY in states)
        yield states, time.monotonic()
        channel.unsubscribe(states.append)


def test_a_one_slot_worker_drains_four_kernels_and_two_share_them(gyre):
    server = gyre.serve("--kernels", 4)
    wait_for_kernels(server, 4)
    ran = Counter()
    # Each paired job needs one on the other worker to run beside it.
    beside = threading.Barrier(2)

    def one_slot(name):
        def handle(job):
            ran[name] += 1
            if job.payload == b"paired":
                beside.wait(PATIENCE)

        worker = Worker(server.address, concurrency=1)
        worker.handler("spread")(handle)
        return working(worker)

    def backlog(payload, count):
        jobs = [JobSpec("spread", payload, key=str(n) if n % 2 else "") for n in range(count)]
        return list(client.submit_many(jobs))

    with client_of(server) as client:
        jobs = backlog("alone", 1000)
        # An id ends with its partition, and three of the kernels own only this many.
        assert len({job.id[-2:] for job in jobs}) > 192
        with one_slot("only"):
            for job in jobs:
                client.wait(job, PATIENCE)
        assert ran == {"only": 1000}

        ran.clear()
        jobs = backlog("paired", 100)
        with one_slot("first"), one_slot("second"):
            for job in jobs:
                assert client.wait(job, PATIENCE).attempt == 1
        assert ran == {"first": 50, "second": 50}


@pytest.mark.parametrize(
    "success, words",
    [
        (dict(result=bytes((1 << 20) + 1)), "result"),
        (dict(state=bytes((1 << 20) + 1)), "state"),
        (dict(events=[b""] * 10_001), "events"),
        (dict(follow_ups=[dict(kind="echo")] * 10_001), "follow-ups"),
        (dict(follow_ups=[dict(kind="no good")]), "no good"),
    ],
)
def test_an_outcome_over_a_limit_fails_its_job_and_keeps_the_stream(
    client, shared_server, success, words
):
    job = client.submit("limits", key="k")
    with RawWorker(shared_server, "limits") as worker:
        worker.answer(worker.next("assignments").lease, success={"state": b"s", **success})
        job = failure_of(client, job)
        assert words in job.error and job.attempt == 1
        assert client.state("limits", "k").data == b""

        job = client.submit("limits", key="k")
        largest = bytes(worker.received.welcome.max_payload_bytes)
        assert worker.answer(worker.next("assignments").lease, success=dict(result=largest)) == ""
        assert client.wait(job).result == largest


def effects(name, counter):
    follow_up = dict(kind="counter", key=counter)
    return dict(result=name, state=name, follow_ups=[follow_up], events=[name])


def assert_committed_once(client, job, name):
    """The job's kind also names the counter that its follow-up went to."""
    assert client.wait(job, PATIENCE).result == name
    state = client.state(job.kind, job.key)
    assert (state.data, state.version) == (name, 1)
    assert wait_until(lambda: client.state("counter", job.kind).data) == b"1"
    assert len(list(client.list(kind="counter", key=job.kind))) == 1


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_silent_workers_late_outcome_does_not_commit(client, shared_server, when):
    kind = f"late.{when}"
    job = client.submit(kind, key="k", max_attempts=1)
    with RawWorker(shared_server, kind) as silent:
        first = silent.next("assignments")
        silent.heartbeats = False
        assert "silent" in silent.ending().details()
    with RawWorker(shared_server, kind) as other:
        second = other.next("assignments")
        assert (second.lease.job, second.attempt) == (job.id, 1)
        if when == "after":
            assert other.answer(second.lease, success=effects(b"second", kind)) == ""
        with RawWorker(shared_server, kind, slots=0, held=[first.lease]) as woken:
            assert woken.next("revocations").lease == first.lease
            assert woken.answer(first.lease, success=effects(b"first", kind)) != ""
        if when == "before":
            assert other.answer(second.lease, success=effects(b"second", kind)) == ""
    assert_committed_once(client, job, b"second")


def test_of_two_answers_the_first_commits(client, shared_server):
    job = client.submit("twice", key="k")
    with RawWorker(shared_server, "twice") as worker:
        lease = worker.next("assignments").lease
        worker.send(outcomes=[dict(lease=lease, success=effects(n, "twice")) for n in (b"1", b"2")])
        assert [bool(worker.next("receipts").refusal) for _ in range(2)] == [False, True]
        assert worker.answer(lease, failure=dict(error="a third", permanent=True)) != ""
        assert_committed_once(client, job, b"1")

        # Nor did the copies free slots that it does not have.
        jobs = [client.submit("twice") for _ in range(3)]
        worker.next("assignments")
        result_of(client, "sleep", "200ms")
        assert sorted(client.get(job).status for job in jobs) == ["queued", "queued", "running"]


def test_a_job_handed_back_costs_no_attempt(client, shared_server):
    job = client.submit("returned", max_attempts=1)
    with RawWorker(shared_server, "returned") as worker:
        for _ in range(10):
            assignment = worker.next("assignments")
            assert assignment.attempt == 1
            assert worker.answer(assignment.lease, hand_back={}) == ""
        worker.answer(worker.next("assignments").lease, success={})
    job = client.get(job)
    assert (job.status, job.attempt, job.errors) == ("succeeded", 1, ())


def test_a_lease_outlives_its_stream(server):
    with client_of(server) as client:
        job = client.submit("moved")
        with RawWorker(server, "moved") as before:
            lease = before.next("assignments").lease
        with RawWorker(server, "moved", held=[lease]) as after:
            assert after.answer(lease, success=dict(result=b"kept")) == ""
            assert not after.received.assignments
        assert client.wait(job).result == b"kept"


def test_workers_that_die_or_hang_lose_no_job_and_harm_no_other(client, shared_server):
    program = """
import threading, gyre
worker = gyre.Worker(concurrency=1)
worker.handler("shared")(lambda job: (print("started"), threading.Event().wait()))
worker.run()
"""
    jobs = list(client.submit_many(JobSpec("shared", n, max_attempts=1) for n in range(30)))
    killed, stopped = (start_python(shared_server, "-c", program) for _ in range(2))
    assert killed.readline() == stopped.readline() == b"started\n"
    good, gate = Worker(shared_server.address, concurrency=2), Gate()
    good.handler("shared")(gate)
    with working(good):
        gate.wait_for(2)
        killed.kill()
        stopped.signal(signal.SIGSTOP)
        gate.open()
        assert [int(client.wait(job, PATIENCE).result) for job in jobs] == list(range(30))
    assert len(gate.arrived) == 30


def test_a_job_that_hangs_a_live_worker_times_out_and_goes_to_another(client, shared_server):
    with RawWorker(shared_server, "hung") as hung:
        job = client.submit("hung", timeout=2)
        lease = hung.next("assignments").lease
        assert "timed out" in hung.next("revocations").reason
        with RawWorker(shared_server, "hung") as other:
            assignment = other.next("assignments")
            assert (assignment.lease.job, assignment.attempt) == (job.id, 2)
            assert hung.answer(lease, success={}) != ""


def test_a_job_that_kills_its_workers_fails_and_its_neighbours_do_not(client, shared_server):
    program = """
import os, gyre
worker = gyre.Worker(concurrency=10)
worker.handler("mixed")(lambda job: os._exit(9) if job.payload == b"poison" else "fine")
worker.run()
"""
    payloads = ["a", "b", "poison", "c", "d"]
    jobs = list(client.submit_many(JobSpec("mixed", each, max_attempts=1) for each in payloads))
    workers = []

    def all_finished():
        if not workers or not workers[-1].running:
            workers.append(start_python(shared_server, "-c", program))
        return all(client.get(job).finished for job in jobs)

    wait_until(all_finished, "the jobs to finish")
    assert [client.get(job).result for job in jobs] == [b"fine", b"fine", b"", b"fine", b"fine"]
    assert "worker" in failure_of(client, jobs[2]).error and len(workers) <= 12


def request(**fields):
    return pb.WorkRequest(**fields).SerializeToString()


def test_nonsense_ends_only_its_own_stream(client, shared_server):
    hello = request(hello=dict(kinds=["nonsense"]))
    conversations = [
        [b"\xff\xff\xff"],
        [request(slots=1)],
        [hello, hello],
        [hello, request(slots=10_001)],
        [hello, bytes(18 << 20)],
        [request(hello=dict(kinds=[]))],
        [request(hello=dict(kinds=["no good"]))],
        [request(hello=dict(kinds=["echo"]))],
        [request(hello=dict(kinds=["nonsense"], name="n" * 257))],
    ]
    job = client.submit("nonsense")
    with RawWorker(shared_server, "nonsense") as good:
        lease = good.next("assignments").lease
        for messages in conversations:
            with RawWorker(shared_server) as bad:
                for message in messages:
                    bad.send_bytes(message)
                ending = bad.ending()
                assert ending.code() not in (StatusCode.OK, StatusCode.UNAVAILABLE), messages[0]
                assert ending.details()

        with RawWorker(shared_server, "nonsense", slots=0) as bad:
            guessed = pb.Lease(job=job.id, number=lease.number ^ 1)
            for wrong in (pb.Lease(), pb.Lease(job="?"), pb.Lease(job="f" * 16), guessed):
                assert bad.answer(wrong, success=dict(result=b"bad")) != ""
                bad.send(calls=[dict(lease=wrong, job=dict(kind="echo"))])
                assert bad.next("answers").report.code != 0
        assert good.answer(lease, success=dict(result=b"good")) == ""
    assert client.wait(job).result == b"good"


@pytest.mark.parametrize("ending", [{}, dict(failure=dict(retry_after=dict(seconds=-5)))])
def test_an_outcome_that_makes_no_sense_loses_no_job(client, shared_server, ending):
    kind = f"senseless{len(ending)}"
    job = client.submit(kind)
    with RawWorker(shared_server, kind) as worker:
        worker.answer(worker.next("assignments").lease, **ending)
        assert worker.answer(worker.next("assignments").lease, success={}) == ""
    reach(client, job, "succeeded")


def test_a_slow_watcher_is_cut_off_and_a_quick_one_is_not(client, shared_server):
    worker = Worker(shared_server.address)
    worker.handler("loud")(lambda job: job.emit(bytes(1 << 20)))
    with client_of(shared_server) as other, working(worker):
        slow, quick = other.watch("loud", "k"), client.watch("loud", "k")
        assert next(slow).state == next(quick).state == b""
        for _ in range(48):
            job = client.submit("loud", key="k")
            assert next(quick).job_id == job.id
        with pytest.raises(Overloaded, match="behind"):
            for _ in range(48):
                next(slow)


# It comes last, so that it has nothing left to wait for.
def test_a_client_that_pings_while_idle_keeps_its_connection(idle_client):
    states, ready_at = idle_client
    # By default, gRPC's server hangs up at the fourth such ping.
    time.sleep(max(0, ready_at + 45 - time.monotonic()))
    assert states[states.index(grpc.ChannelConnectivity.READY) + 1 :] == []
