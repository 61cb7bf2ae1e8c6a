"""Misspelt and reserved kinds, and follow-ups that cannot run."""

import re
import struct
import tarfile
import time
from pathlib import Path

import grpc
import pytest
from gyre import JobSpec, Overloaded
from gyre._proto import pb
from harness import wait_until
from python_support import client_of
from raw_worker import RawWorker, call, open_channel
from web import Api

LIMIT = 1000


def misspelt(count=LIMIT + 100, stem="mial"):
    return [f"{stem}{n}" for n in range(count)]


@pytest.fixture
def server(gyre):
    """The limit is a kernel's."""
    return gyre.serve("--kernels", 1)


@pytest.fixture
def client(server):
    with client_of(server) as client:
        yield client


def submit_each(client, kinds):
    """Submits a job of each kind, and returns those that were accepted."""
    answers = list(client.submit_many(map(JobSpec, kinds), return_errors=True))
    return [job for job in answers if not isinstance(job, Overloaded)]


def hello(server, kinds):
    worker = RawWorker(server)
    worker.send(hello=dict(kinds=kinds), slots=1)
    return worker


def finish_with(server, client, follow_ups, **job):
    """Runs a job that sends the follow-ups, and returns it once it has ended."""
    with RawWorker(server, "parent") as worker:
        parent = client.submit("parent", **job)
        worker.answer(worker.next("assignments").lease, success=dict(follow_ups=follow_ups))
    return client.get(parent)


def listed(client, count, **filters):
    wait_until(lambda: len(list(client.list(**filters))) >= count, f"{count} jobs")
    return list(client.list(**filters))


def submitted(server):
    pattern = r'^gyre_jobs_submitted_total{kind="(.*)"} (\d+)$'
    return {kind: int(n) for kind, n in re.findall(pattern, server.get("/metrics")[1], re.M)}


def test_kinds_whose_jobs_were_cancelled_are_forgotten(server, client):
    jobs = submit_each(client, misspelt())
    with pytest.raises(Overloaded, match="limit of 1000 kinds"):
        client.submit("mail")
    server.run("cancel", *[job.id for job in jobs])
    client.submit("mail")
    assert len(jobs) == LIMIT

    server.stop()
    server.start(same_port=True)
    others = submit_each(client, misspelt(stem="amil"))
    assert len(others) == LIMIT - 1
    # A retry would bring a kind into use too.
    with pytest.raises(Overloaded, match="limit of 1000 kinds"):
        client.retry(jobs[0])
    client.cancel(others[0])
    assert client.retry(jobs[0]).status == "queued"


def test_a_worker_is_served_while_misspelt_jobs_fill_the_limit(server, client):
    submit_each(client, misspelt())
    with RawWorker(server, "mail").welcomed() as worker:
        job = client.submit("mail")
        worker.answer(worker.next("assignments").lease, success=dict(result=b"sent"))
        assert client.wait(job).result == b"sent"
    assert client.wait(client.submit("echo", "hi")).result == b"hi"


def test_watches_and_state_reads_take_no_room(server, client):
    with open_channel(server) as channel:
        watch = channel.unary_stream("/gyre.v1.Actors/Watch", pb.WatchRequest.SerializeToString)
        watches = [watch(pb.WatchRequest(kind=kind, key="k")) for kind in misspelt()]
        for each in watches:
            next(each)
        assert client.state("mial0", "other").version == 0
        client.submit("mail")
    assert not set(misspelt()) & set(submitted(server))


def test_workers_have_the_same_limit_and_free_it_when_they_go(server, client):
    kinds = misspelt()
    with hello(server, kinds[:LIMIT]).welcomed():
        with hello(server, kinds[LIMIT:]) as late:
            wait_until(lambda: late.received.HasField("welcome") or late._call.done())
            assert not late.received.HasField("welcome")
            assert late.ending().code() == grpc.StatusCode.RESOURCE_EXHAUSTED
            assert "limit of 1000 kinds" in late.ending().details()
    wait_until(lambda: submit_each(client, ["mail"]), "room for a new kind")


def test_follow_ups_past_the_limit_are_kept_as_failed_jobs(server, client):
    with RawWorker(server, "parent", slots=0).welcomed():
        finish_with(server, client, [dict(kind=kind) for kind in misspelt()])
        jobs = [job for job in listed(client, LIMIT + 101) if job.kind != "parent"]
    failed = [job for job in jobs if job.status == "failed"]
    assert len(failed) == 101
    assert all("limit of 1000 kinds" in job.error for job in failed)
    server.run("cancel", *[job.id for job in jobs if job.status == "queued"])
    assert client.retry(failed[0]).status == "queued"
    client.submit("mail")


def test_metrics_stay_bounded_and_no_counter_falls_while_it_is_shown(server, client):
    client.cancel(client.submit("mail"))
    first = None
    for batch in range(7):
        jobs = submit_each(client, misspelt(LIMIT, f"mial{batch}-"))
        assert len(jobs) == LIMIT
        first = first or jobs[0]
        server.run("cancel", *[job.id for job in jobs])
        if batch == 2:
            assert submitted(server)["mail"] == 1
        server.status()
    client.submit("post")
    counts = submitted(server)
    assert counts["post"] == 1 and len(counts) < 6100
    # A job outlives all memory of its kind.
    assert client.retry(first).status == "queued"
    [kind] = [each for each in server.status()["kinds"] if each["kind"] == first.kind]
    assert (kind["queued"], kind["failed"]) == (1, 0)


def test_a_kernel_takes_over_more_kinds_than_its_limit(gyre):
    server = gyre.serve("--kernels", 2)
    with client_of(server) as client:
        jobs = submit_each(client, misspelt())
    assert len(jobs) == LIMIT + 100
    server.stop()
    server.flags = ("--kernels", 1)
    server.start()
    with client_of(server) as client:
        assert submit_each(client, ["mail", "mial7"])[0].kind == "mial7"
        assert sum(kind["queued"] for kind in server.status()["kinds"]) == len(jobs) + 1
        with RawWorker(server, jobs[-1].kind) as worker:
            assert worker.next("assignments").lease.job == jobs[-1].id


def test_a_reserved_kind_is_refused_on_every_path(server, client):
    job = pb.JobSpec(kind="gyre.mine")
    with open_channel(server) as channel:
        with pytest.raises(grpc.RpcError, match="reserved"):
            call(channel, "Jobs/Submit", job=job)
        put = pb.PutScheduleRequest(schedule=dict(name="s", cron="@daily", job=job))
        with pytest.raises(grpc.RpcError, match="reserved"):
            channel.unary_unary("/gyre.v1.Schedules/Put")(put.SerializeToString())
        batch = pb.SubmitStreamRequest(jobs=[job]).SerializeToString()
        [response] = channel.stream_stream("/gyre.v1.Jobs/SubmitStream")(iter([batch]))
        assert "reserved" in pb.SubmitStreamResponse.FromString(response).reports[0].message
    assert "reserved" in server.run("submit", "gyre.mine", "x", status=2).stderr
    assert "reserved" in Api(server).submit(status=400, kind="gyre.mine")["error"]
    assert "reserved" in finish_with(server, client, [job]).error
    with RawWorker(server, "caller") as worker:
        client.submit("caller")
        worker.send(calls=[dict(lease=worker.next("assignments").lease, job=job)])
        assert "reserved" in worker.next("answers").report.message


def test_a_stored_job_of_a_reserved_kind_can_be_read_and_cancelled(gyre):
    # Format 1's release wrote it, after `gyre submit gyre.mine hi`.
    with tarfile.open(Path(__file__).parent / "reserved_kind_format1.tar.xz") as archive:
        archive.extractall(gyre.folder)
    server = gyre.serve("--kernels", 1, store=gyre.folder / "store")
    [job] = server.run("list", "--kind", "gyre.mine", "--json").json_lines
    assert server.job(job["id"])["status"] == "queued"
    server.run("cancel", "--kind", "gyre.mine")
    assert server.job(job["id"])["status"] == "cancelled"
    assert "reserved" in server.run("retry", job["id"], status=None).stderr


@pytest.mark.parametrize("restart", [False, True])
def test_a_follow_up_whose_idempotency_key_conflicts_is_a_failed_job(server, client, restart):
    once = dict(kind="mail", key="ada", idempotency_key="once")
    first = client.submit(payload=b"first", **once)
    if restart:  # So that the first job is not in memory.
        server.stop()
        server.start(same_port=True)
    follow_ups = [dict(payload=b"other", **once), dict(payload=b"first", **once)]
    finish_with(server, client, [*follow_ups, dict(kind="mail", key="ada", payload=b"last")])
    wait_until(lambda: list(client.list(kind="mail", status="blocked")), "the last follow-up")

    jobs = [client.get(job) for job in client.list(kind="mail")]
    assert [(job.payload, job.status) for job in jobs] == [
        (b"first", "queued"),
        (b"other", "failed"),
        (b"last", "blocked"),
    ]
    assert first.id in jobs[1].error and '"once"' in jobs[1].error
    server.stop()
    server.start(same_port=True)
    assert client.submit(payload=b"first", **once).id == first.id
    assert client.retry(jobs[1]).status == "blocked"


def test_a_schedule_whose_zone_is_missing_leaves_a_failed_job(gyre):
    zone = gyre.folder / "zones/Test/Zone"
    zone.parent.mkdir(parents=True)
    env = {"TZDIR": str(gyre.folder / "zones")}
    server = gyre.serve("--kernels", 1, env=env)
    # A zone of one offset, such that its next minute begins in a few seconds.
    offset = -int(time.time() + 4) % 60
    zone.write_bytes(struct.pack(">4s16x6ii2x4s", b"TZif", 0, 0, 0, 0, 1, 4, offset, b"TST"))
    words = ["schedule", "add", "tick", "* * * * *", "mail", "--zone", "Test/Zone"]
    gyre.run(*words, "--server", server.address, env=env)
    server.stop()
    zone.unlink()
    with client_of(server.start()) as client:
        [job] = listed(client, 1, status="failed")
    assert job.kind == "mail" and "tick" in job.error and "Test/Zone" in job.error


def test_the_limit_on_follow_ups_counts_their_metadata(server, client):
    parent = finish_with(server, client, [dict(kind="mail")] * 5000, metadata={"m": "x" * 4000})
    assert parent.status == "failed" and "list of follow-ups" in parent.error
