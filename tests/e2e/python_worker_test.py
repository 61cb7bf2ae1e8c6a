"""The Python package's Worker."""

import asyncio
import json
import signal
import subprocess
import threading
from collections import Counter

import pytest
from gyre import CallFailed, JobSpec, Permanent, RetryAfter, Revoked, Worker
from harness import PATIENCE, wait_until
from node import kill_kernel, wait_for_kernels
from python_support import Gate, client_of, failure_of, reach, result_of, start_python, working
from raw_worker import RawWorker


@pytest.fixture
def worker(shared_server):
    return Worker(shared_server.address, concurrency=1)


def test_a_handler_sees_its_job_and_its_effects_commit_with_its_result(client, worker):
    @worker.handler("seen")
    def seen(job):
        job.set_state(job.state + b"+")
        job.emit(f"attempt {job.attempt}")
        job.send("counter", 5, key="seen")
        if job.attempt == 1:
            raise RetryAfter(0.01, "not yet")
        return [job.id, job.kind, job.key, job.payload.decode(), job.metadata, job.max_bytes]

    watch = client.watch("seen", "k")
    assert next(watch).state == b""
    with working(worker):
        job = client.wait(client.submit("seen", "p", key="k", metadata={"a": "b"}), PATIENCE)
    assert json.loads(job.result) == [job.id, "seen", "k", "p", {"a": "b"}, 1 << 20]
    assert [error.error for error in client.get(job).errors] == ["not yet"]
    assert client.state("seen", "k").data == b"+"
    update = next(watch)
    assert (update.state, update.events, update.job_id) == (None, (b"attempt 2",), job.id)
    assert wait_until(lambda: client.state("counter", "seen").data) == b"5"


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


def throw(error):
    raise error


def flood(job):
    for _ in range(20):
        job.send("echo", bytes(job.max_bytes))


@pytest.mark.parametrize("flavour", ["plain", "async"])
def test_how_attempts_fail(client, worker, flavour):
    # What the handler does, whether that is for good, and what the error must say.
    cases = [
        (lambda job: throw(Permanent("no such user")), True, "no such user"),
        (lambda job: {}["user"], False, "KeyError: 'user'"),
        (lambda job: throw(SystemExit(3)), False, "SystemExit: 3"),
        (lambda job: throw(asyncio.CancelledError()), False, "CancelledError"),
        (lambda job: throw(Unprintable()), False, "Unprintable"),
        (lambda job: throw(OSError("\udcff" + "é" * (9 << 20))), False, "OSError: \\udcffé"),
        (lambda job: object(), True, "the result is not bytes, text or JSON"),
        (lambda job: bytes(job.max_bytes + 1), True, "limit"),
        (lambda job: bytes(20 << 20), True, "the result is 20971520 bytes, over the limit"),
        (flood, True, "follow-ups"),
    ]

    def plain(job):
        return cases[int(job.payload)][0](job)

    async def awaited(job):
        return plain(job)

    worker.handler(f"fails.{flavour}")(plain if flavour == "plain" else awaited)
    with working(worker):
        for n, (_, for_good, words) in enumerate(cases):
            job = client.submit(f"fails.{flavour}", n, max_attempts=20 if for_good else 1)
            job = failure_of(client, job)
            assert words in job.error and job.attempt == 1


def test_an_exception_is_retried_with_the_kinds_backoff(gyre):
    (gyre.folder / "gyre.toml").write_text('[kinds.flaky]\nbackoff = "1ms"\nmax_backoff = "2ms"\n')
    server = gyre.serve("--kernels", 1, "--config", "gyre.toml")
    worker = Worker(server.address)
    worker.handler("flaky")(lambda job: 1 // (job.attempt // 15))
    with client_of(server) as client, working(worker):
        assert client.wait(client.submit("flaky"), PATIENCE).attempt == 15


def test_calls_nest_on_one_slot(client, worker):
    @worker.handler("sum")
    def plain(job):
        n = int(job.payload)
        return n and n + int(job.call("sum.async", n - 1, key=str(n)))

    @worker.handler("sum.async")
    async def awaited(job):
        left, right = await asyncio.gather(job.call("sum", job.payload), job.call("echo", "0"))
        return int(left) + int(right)

    with working(worker):
        assert result_of(client, "sum", 10) == b"55"


def test_a_retried_caller_gets_the_same_answer_and_a_cycle_fails(client, worker):
    @worker.handler("caller")
    def caller(job):
        total = job.call("counter", key="called")
        if job.attempt < 3:
            raise RetryAfter(0)
        failures = []
        for kind, payload in [("caller", b""), ("sleep", "soon"), ("echo", bytes(20 << 20))]:
            with pytest.raises(CallFailed) as caught:
                job.call(kind, payload, key=job.key)
            failures.append(str(caught.value))
        return [int(total), *failures]

    with working(worker):
        total, cycle, failed, huge = json.loads(result_of(client, "caller", key="k"))
    assert total == 1
    assert "cycle" in cycle and "not a duration" in failed and "over the limit" in huge


def test_revoked_jobs_are_cancelled_or_flagged(client, worker):
    started, stopped = [], []

    @worker.handler("revoked.sleeper")
    def sleeper(job):
        started.append(job.kind)
        stopped.append(job.revoked.wait(PATIENCE))

    @worker.handler("revoked.caller")
    def caller(job):
        started.append(job.kind)
        with pytest.raises(Revoked):
            job.call("unserved")
        stopped.append(True)

    @worker.handler("revoked.async")
    async def awaited(job):
        started.append(job.kind)
        try:
            await asyncio.sleep(PATIENCE)
        finally:
            stopped.append(job.revoked.is_set())

    with working(worker):
        for n, kind in enumerate(["revoked.async", "revoked.sleeper", "revoked.caller"]):
            job = client.submit(kind)
            wait_until(lambda: kind in started)
            client.cancel(job)
            wait_until(lambda: len(stopped) > n)
            assert client.get(job).status == "cancelled"
        late = failure_of(client, client.submit("revoked.async", timeout=0.5, max_attempts=1))
        assert "timed out" in late.error
    assert len(stopped) >= 3 and all(stopped)


def test_it_runs_as_many_jobs_at_once_as_it_was_told(client, shared_server):
    worker, gate = Worker(shared_server.address, concurrency=5), Gate()
    worker.handler("gated")(gate)
    jobs = list(client.submit_many(JobSpec("gated", n) for n in range(20)))
    with working(worker):
        gate.wait_for(5)
        result_of(client, "sleep", "200ms")
        assert len(gate.arrived) == 5
        gate.open()
        assert [int(client.wait(job).result) for job in jobs] == list(range(20))


def test_heartbeats_go_on_while_handlers_hog_a_thread_and_the_loop(gyre):
    server = gyre.serve("--kernels", 2, "--worker-timeout", "3s")
    worker, release, runs = Worker(server.address), threading.Event(), []

    @worker.handler("hog")
    def hog(job):
        runs.append(job.kind)
        while not release.is_set():
            pass

    @worker.handler("hog.async")
    async def hog_the_loop(job):
        runs.append(job.kind)
        release.wait(PATIENCE)

    with client_of(server) as client, working(worker):
        jobs = [client.submit("hog"), client.submit("hog.async")]
        wait_until(lambda: len(runs) == 2)
        # The server's patience runs out with a silent worker that came later.
        with RawWorker(server, "other", heartbeats=False) as silent:
            assert "silent" in silent.ending().details()
        release.set()
        for job in jobs:
            client.wait(job, PATIENCE)
    assert len(runs) == 2 and server.log.count("a worker connected") == 2


def test_a_running_job_and_its_call_survive_a_reload(server):
    worker, gate, callers = Worker(server.address), Gate(), []
    worker.handler("long")(gate)

    @worker.handler("caller")
    def caller(job):
        callers.append(job.id)
        return job.call("long", "answer")

    with client_of(server) as client, working(worker):
        job = client.submit("caller")
        gate.wait_for(1)
        server.run("reload")
        gate.open()
        assert client.wait(job, PATIENCE).result == b"answer"
    assert len(callers) == len(gate.arrived) == 1


def test_an_outcome_from_an_outage_is_sent_when_the_server_is_back(server):
    worker, gate = Worker(server.address), Gate()
    worker.handler("long")(gate)
    with client_of(server) as client, working(worker):
        job = client.submit("long", "done")
        gate.wait_for(1)
        server.kill()
        gate.open()
        server.start(same_port=True)
        finished = client.wait(job, PATIENCE)
        assert (finished.result, finished.attempt) == (b"done", 1)


def test_effects_happen_once_while_kernels_are_killed_and_reloaded(server):
    worker = Worker(server.address, concurrency=16)

    @worker.handler("tally")
    async def tally(job):
        total = int(job.state or 0) + int(job.payload)
        job.set_state(total)
        job.send("counter", job.payload, key="sent")
        await job.call("counter", job.payload, key="called")
        return total

    faults = [
        lambda: kill_kernel(server, 0),
        lambda: server.run("reload"),
        lambda: kill_kernel(server, 1),
    ]
    totals = Counter()
    with client_of(server) as client, working(worker):
        for fault in faults:
            wait_for_kernels(server, 2)
            specs = [JobSpec("tally", n + 1, key=str(n % 20)) for n in range(200)]
            jobs = list(client.submit_many(specs))
            client.wait(jobs[20], PATIENCE)
            fault()
            for spec, job in zip(specs, jobs):
                totals[spec.key] += spec.payload
                assert int(client.wait(job, PATIENCE).result) == totals[spec.key]
        assert int(client.state("counter", "called").data) == totals.total()
        wait_until(lambda: int(client.state("counter", "sent").data) >= totals.total())
        assert int(client.state("counter", "sent").data) == totals.total()


STOPPABLE = """
import asyncio, signal, sys, threading, gyre
kind, drain, runner = sys.argv[1:]
worker = gyre.Worker(concurrency=3, drain=float(drain))

@worker.handler(kind)
def plain(job):
    sys.stdout.write("started\\n")
    threading.Event().wait() if job.payload == b"stuck" else sys.stdin.readline()
    if job.payload == b"signal":
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

@worker.handler(kind + ".async")
async def stuck(job):
    sys.stdout.write("started\\n")
    try:
        await asyncio.Event().wait()
    finally:
        print("unwound")

worker.run() if runner == "run" else asyncio.run(worker.run_async())
"""


def start_stoppable(server, kind, drain, runner="run"):
    return start_python(server, "-c", STOPPABLE, kind, str(drain), runner, stdin=subprocess.PIPE)


@pytest.mark.parametrize("number, runner", [(signal.SIGTERM, "run"), (signal.SIGINT, "async")])
def test_a_signal_lets_running_jobs_finish(client, shared_server, number, runner):
    process = start_stoppable(shared_server, f"finishing.{runner}", 10 * PATIENCE, runner)
    job = client.submit(f"finishing.{runner}")
    assert process.readline() == b"started\n"
    process.signal(number)
    result_of(client, "sleep", "200ms")
    assert process.running
    assert process.finish().stderr == ""  # This closes its input, which the job waits for.
    assert client.get(job).status == "succeeded"


@pytest.mark.parametrize("runner", ["run", "async"])
def test_a_signal_that_goes_to_another_thread_is_noticed(client, shared_server, runner):
    process = start_stoppable(shared_server, f"signalling.{runner}", PATIENCE, runner)
    job = client.submit(f"signalling.{runner}", "signal")
    assert process.readline() == b"started\n"
    assert process.finish().stderr == ""
    assert client.get(job).status == "succeeded"


@pytest.mark.parametrize("drain, signals", [(0.1, 1), (10 * PATIENCE, 2)])
def test_jobs_that_outlast_the_drain_are_handed_back(client, shared_server, drain, signals):
    kind = f"stuck{signals}"
    process = start_stoppable(shared_server, kind, drain)
    jobs = [client.submit(each, "stuck", max_attempts=1) for each in (kind, kind + ".async")]
    assert process.readline() == process.readline() == b"started\n"
    for number in [signal.SIGTERM, signal.SIGINT][:signals]:
        process.signal(number)
    assert process.finish().text == "unwound\n"
    for job in jobs:
        reach(client, job, "queued")
        assert client.get(job).errors == ()


def test_run_async_uses_the_callers_loop_and_drains_when_cancelled(client, worker):
    async def main():
        started, release = asyncio.Event(), asyncio.Event()

        @worker.handler("embedded")
        async def embedded(job):
            started.set()
            await release.wait()
            return "finished"

        running = asyncio.create_task(worker.run_async())
        await started.wait()
        running.cancel()
        await asyncio.sleep(0.1)
        release.set()
        with pytest.raises(asyncio.CancelledError):
            await running

    job = client.submit("embedded")
    asyncio.run(main())
    assert client.get(job).result == b"finished"


def test_a_refused_worker_exits_with_the_reason(shared_server):
    error = start_stoppable(shared_server, "echo", 1).finish(status=1).stderr.splitlines()[-1]
    assert error.startswith("gyre.Refused: the server refused this worker") and "--disable" in error


def test_a_worker_waits_for_its_server(server):
    server.stop()
    process = start_stoppable(server, "early", 1)
    wait_until(lambda: f"cannot reach {server.address}: connection refused" in process.log)
    server.start(same_port=True).submit("early")
    assert process.readline() == b"started\n"
