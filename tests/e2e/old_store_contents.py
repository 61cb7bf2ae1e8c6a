"""The stores in old_stores/, and what they must be found to hold. old_stores/write made them."""

import json
import tarfile
from pathlib import Path

from gyre import Client
from gyre._proto import pb
from harness import wait_until
from raw_worker import RawWorker, open_channel
from working import reach, working

FORMATS = sorted(Path("tests/e2e/old_stores").resolve().glob("format*"))
LARGE = bytes(range(256)) * 400


def unpack_sqlite(stores, folder):
    with tarfile.open(stores / "sqlite.tar.xz") as archive:
        archive.extractall(folder)
    return folder / "store"


def restore_postgres(stores, postgres):
    postgres.client("pg_restore", "--dbname", postgres.database, stores / "postgres.dump")
    return postgres.url


def assert_whole(server, stores):
    """Everything is there, and goes on. The server has only just started."""
    facts = json.loads((stores / "facts.json").read_text())
    facts = facts["postgres" if str(server.store).startswith("postgresql:") else "sqlite"]
    with Client(server.address) as client:
        assert_leases_hold(server, client, facts["leases"])
        jobs = {job.payload: job for job in map(client.get, client.list())}
        assert_jobs_are_kept(server, client, jobs)
        assert_follow_ups_arrive_once(client, facts["followed_up"])
        assert_resends_are_known(server, client, jobs)
        assert_unfinished_jobs_go_on(server, client, jobs)


def assert_leases_hold(server, client, leases):
    held = [pb.Lease(**leases[name]) for name in ["leased", "leased last"]]
    with RawWorker(server, "held", held=held) as worker:
        for lease in held:
            assert worker.answer(lease, success=dict(result=b"from before")) == ""
            assert client.get(lease.job).result == b"from before"


def assert_jobs_are_kept(server, client, jobs):
    for n in range(600):
        assert jobs[b"bulk %d" % n].result == b"bulk %d" % n
    statuses = {
        b"5": "succeeded",
        b"x": "failed",
        b"never": "cancelled",
        b"later": "scheduled",
        b"one": "queued",
        b"two": "blocked",
        b"retrying": "retrying",
        b"suspect": "queued",
        b"asked": "queued",
        b"arrived": "succeeded",
        b"undelivered": "succeeded",
        LARGE: "succeeded",
    }
    assert {payload: jobs[payload].status for payload in statuses} == statuses
    counted, failed, later = (server.job(jobs[each].id) for each in [b"5", b"x", b"later"])
    assert (counted["result"], counted["metadata"]) == ("5", {"a": "b"})
    assert len(failed["errors"]) == 1
    assert (later["priority"], later["next_attempt"][:4]) == (7, "2200")
    assert client.state("large", "large").data == LARGE[::-1]
    schedule = server.gyre.run("schedule", "list", "--server", server.address, "--json").json
    assert (schedule["name"], schedule["zone"]) == ("yearly", "Europe/Berlin")


def assert_follow_ups_arrive_once(client, keys):
    """Two had arrived though their outbox still had them, and two had not."""
    for key in keys:
        wait_until(lambda: client.state("counter", key).data, "a follow-up")
    for key in keys:
        assert client.wait(client.submit("counter", "0", key=key)).result == b"11"


def assert_resends_are_known(server, client, jobs):
    assert client.submit("counter", "5", key="total", idempotency_key="first").id == jobs[b"5"].id
    assert client.wait(client.submit("counter", "1", key="total")).result == b"6"
    with open_channel(server) as channel:
        batch = pb.SubmitStreamRequest(jobs=[dict(kind="echo", payload=b"sent")], sender=dict(id=7))
        send = channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
        (answer,) = send(iter([batch.SerializeToString()]))
    assert pb.SubmitStreamResponse.FromString(answer).reports[0].job.id == jobs[b"sent"].id


def assert_unfinished_jobs_go_on(server, client, jobs):
    def caller(job):
        total = job.call("counter", "3", key="called")
        return total + job.call("callee", "asked")

    order = []
    handlers = dict(
        waiting=lambda job: order.append(job.payload),
        caller=caller,
        callee=lambda job: job.id,
        doubtful=lambda job: "cleared",
    )
    with working(server, slots=4, **handlers):
        reach(server, jobs[b"two"].id, "succeeded")
        reach(server, jobs[b"suspect"].id, "succeeded", result="cleared")
        reach(server, jobs[b"calling"].id, "succeeded", result="3" + jobs[b"asked"].id)
    assert order == [b"one", b"two"]
    assert client.state("counter", "called").data == b"3"
