"""A lease stays with the worker that is alive, and a key with an attempt that is being stopped."""

import pytest
from harness import wait_until
from python_support import reach, start_python
from raw_worker import RawWorker


@pytest.fixture(scope="module")
def running_server(shared_gyre):
    return shared_gyre.serve("--kernels", 2, "--worker-timeout", "3s")


def test_a_late_hold_from_a_dead_stream_leaves_the_live_holder(shared_server, client):
    job = client.submit("held")
    with RawWorker(shared_server, "held") as first:
        lease = first.next("assignments").lease
    with RawWorker(shared_server, "held", slots=0, held=[lease]) as live:
        live.welcomed()
        # A hello that was long on its way. The lease that this stream is given shows, by running
        # out, when the other would have.
        canary = client.submit("held")
        with RawWorker(shared_server, "held", slots=2, held=[lease]) as dead:
            assert dead.next("assignments").lease.job == canary.id
        reach(client, canary, "queued")
        assert client.get(job).status == "running" and not live.received.revocations
        assert live.answer(lease, success={}) == ""


COMMAND = """
read -r name
echo "start $name" >>"$0"
[ "$name$GYRE_ATTEMPT" = first1 ] || exit 0
trap 'sleep 1; echo "end $name" >>"$0"; exit 1' TERM
sleep 300 &
wait
"""

ASYNC_HANDLER = """
import asyncio, sys, gyre
worker = gyre.Worker(concurrency=2)

def note(*words):
    with open(sys.argv[2], "a") as log:
        print(*words, file=log)

@worker.handler(sys.argv[1])
async def handle(job):
    note("start", name := job.payload.decode())
    if (name, job.attempt) == ("first", 1):
        try:
            await asyncio.sleep(300)
        finally:
            await asyncio.sleep(1)
            note("end", name)

worker.run()
"""


@pytest.mark.parametrize("way", ["command", "python"])
@pytest.mark.parametrize("ending", ["timeout", "cancel"])
def test_a_key_is_kept_while_its_attempt_cleans_up(shared_server, client, tmp_path, way, ending):
    kind, log = f"{way}-{ending}", tmp_path / "log"
    if way == "command":
        flags = ["--concurrency", 2]
        worker = shared_server.spawn("work", kind, *flags, "--", "sh", "-c", COMMAND, log)
    else:
        worker = start_python(shared_server, "-c", ASYNC_HANDLER, kind, log)
    timeout = 3 if ending == "timeout" else 300
    first = client.submit(kind, "first", key="k", timeout=timeout, max_attempts=1)
    wait_until(log.exists, "the first job to start")
    if ending == "cancel":
        client.cancel(first)
    client.wait(client.submit(kind, "second", key="k"))
    assert log.read_text().splitlines() == ["start first", "end first", "start second"]
    worker.kill()


def test_a_job_is_not_retried_beside_itself_and_holds_up_no_other(shared_server, client):
    with RawWorker(shared_server, "slow", slots=3) as worker:
        job = client.submit("slow")
        lease = worker.next("assignments").lease
        client.cancel(job)
        worker.next("revocations")
        client.retry(job)
        reach(client, job, "retrying")
        other = client.submit("slow")
        assert worker.next("assignments").lease.job == other.id
        assert worker.answer(lease, hand_back={}) != ""
        assert client.get(job).status != "retrying"
        assert worker.next("assignments").lease.job == job.id
