"""Each place where a server holds bytes for a client that is slow to read them."""

import json

import grpc
import pytest
from gyre import JobSpec
from gyre._proto import pb
from harness import wait_until
from node import frozen
from python_support import client_of
from raw_worker import RawWorker
from slow_clients import (
    MB,
    MIB,
    SlowClients,
    assert_peak_under,
    await_answer,
    processes,
    read_json,
    succeed,
)

CUT_OFF = "clients that read too slowly were cut off"


@pytest.fixture
def server(gyre):
    """With one kernel, so that one budget is at stake."""
    return gyre.serve("--kernels", 1, "--drain", "1s")


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


@pytest.fixture
def slow(server):
    with SlowClients(server) as slow:
        yield slow


def ending(call):
    """Reads the rest of a stream, and returns its error."""
    with pytest.raises(grpc.RpcError) as caught:
        list(call)
    return caught.value


def test_watchers_share_their_events(server, client, slow):
    pids = processes(server)
    watches = [slow.watch("loud", "k") for _ in range(300)]
    for watch in watches:
        next(watch)
    succeed(server, [client.submit("loud", key="k") for _ in range(5)], events=[b"e" * MB])
    for watch in watches[::30]:
        assert all(pb.WatchResponse.FromString(next(watch)).events == [b"e" * MB] for _ in range(5))
    assert_peak_under(server, pids, 250)


def test_watchers_of_many_actors_are_cut_off_and_one_that_reads_is_not(server, client, slow):
    pids = processes(server)
    watches = [slow.watch("loud", str(n)) for n in range(40)]
    for watch in watches:
        next(watch)
    reader = client.watch("loud", "0")
    next(reader)
    for _ in range(8):
        succeed(server, [client.submit("loud", key=str(n)) for n in range(40)], events=[b"e" * MB])
        assert list(next(reader).events) == [b"e" * MB]
    assert_peak_under(server, pids, 400)
    wait_until(lambda: CUT_OFF in server.log)
    error = ending(watches[1])
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "too slow" in error.details()


@pytest.mark.parametrize("finished", [False, True])
def test_waits_for_one_result_share_it(server, client, slow, finished):
    pids = processes(server)
    job = client.submit("report", idempotency_key="once")
    if finished:
        succeed(server, [job], result=b"r" * MB)
    again = json.dumps({"kind": "report", "idempotency_key": "once"})
    posts = [slow.http("/v1/jobs?wait=10m", "POST", again) for _ in range(150)]
    waits = [slow.stream("Jobs/Wait", pb.WaitRequest(id=job.id)) for _ in range(150)]
    resume = pb.SubmitStreamRequest(resume_waits={7: job.id})
    streams = [slow.stream("Jobs/SubmitStream", resume) for _ in range(150)]
    if not finished:
        succeed(server, [job], result=b"r" * MB)

    for connection in posts:
        await_answer(connection)
    for post, wait, stream in list(zip(posts, waits, streams))[::10]:
        answer = read_json(post)
        assert answer["duplicate"] and answer["result"] == "r" * MB
        assert pb.WaitResponse.FromString(next(wait)).job.result == b"r" * MB
        [report] = pb.SubmitStreamResponse.FromString(next(stream)).reports
        assert (report.sequence, report.job.result) == (7, b"r" * MB)
    assert_peak_under(server, pids, 250)


def test_reads_of_one_state_share_it(server, client, slow):
    pids = processes(server)
    succeed(server, [client.submit("big", key="k")], state=b"s" * MB)
    reads = [slow.http("/v1/actors/big/k") for _ in range(200)]
    watches = [slow.watch("big", "k") for _ in range(200)]
    for connection in reads:
        await_answer(connection)
    assert read_json(reads[0])["state"] == "s" * MB
    assert pb.WatchResponse.FromString(next(watches[-1])).state == b"s" * MB
    succeed(server, [client.submit("big", key="k")], events=[b"later"])
    assert pb.WatchResponse.FromString(next(watches[-1])).events == [b"later"]
    assert_peak_under(server, pids, 250)


def test_reads_of_many_large_jobs_wait_for_room(server, client, slow):
    jobs = list(client.submit_many(JobSpec("bulky", b"p" * MB) for _ in range(300)))
    server.stop()
    server.start(same_port=True)
    pids = processes(server)
    # Far more than the budget, for a client that does read.
    gets = [slow.stream("Jobs/Get", pb.GetRequest(id=job.id)) for job in jobs[:50]]
    assert all(pb.GetResponse.FromString(next(get)).job.payload == b"p" * MB for get in gets)
    assert CUT_OFF not in server.log

    for job in jobs:
        slow.stream("Jobs/Get", pb.GetRequest(id=job.id))
    assert client.get(jobs[0]).payload == b"p" * MB
    wait_until(lambda: CUT_OFF in server.log)
    assert client.get(jobs[1]).payload == b"p" * MB
    assert_peak_under(server, pids, 350)


def test_a_link_to_a_process_that_does_not_read_is_ended(server, client, slow):
    pids = processes(server)
    watch = slow.http("/v1/actors/loud/k/events")
    await_answer(watch)
    jobs = list(client.submit_many([JobSpec("loud", key="k")] * 150))
    with RawWorker(server, "loud") as worker:
        # Only the supervisor can let the worker in.
        worker.welcomed()
        with frozen(server, kernels=False):
            for _ in jobs:
                worker.answer(worker.next("assignments").lease, success=dict(events=[b"e" * MB]))
            wait_until(lambda: "has lost its link" in server.log)
    assert server.get("/v1/actors/loud/k")[0] == 200
    assert_peak_under(server, pids, 450)


def test_cancel_and_retry_work_in_pages_and_keep_their_order(server, client):
    specs = (JobSpec("bulky", bytes(MIB if n % 4 else 10), key="k") for n in range(320))
    jobs = list(client.submit_many(specs))
    server.stop()
    server.start(same_port=True)
    pids = processes(server)
    for command in ["cancel", "retry"]:
        assert len(server.run(command, "--kind", "bulky").stdout.splitlines()) == len(jobs)
    assert_peak_under(server, pids, 250)
    with RawWorker(server, "bulky") as worker:
        for job in jobs[:40]:
            lease = worker.next("assignments").lease
            assert lease.job == job.id
            worker.answer(lease, success={})


def test_workers_that_do_not_read_share_the_budget(server, client, slow):
    for _ in client.submit_many(JobSpec("bulky", bytes(MIB)) for _ in range(300)):
        pass
    hello = pb.WorkRequest(hello=dict(kinds=["bulky"]), slots=60).SerializeToString()

    def requests():
        yield hello
        wait_until(lambda: not server.process.running)

    work = slow.channels[0].stream_stream("/gyre.v1.Workers/Work")
    # A call that is not kept is cancelled.
    slow.calls += [work(requests()) for _ in range(5)]

    def running():
        return next(kind["running"] for kind in server.status()["kinds"] if kind["kind"] == "bulky")

    wait_until(lambda: running() >= 32, "the workers to get jobs")
    # Each of these takes turns of the loop in which the workers could be given more.
    for _ in range(200):
        client.wait(client.submit("echo"))
    assert running() < 200
