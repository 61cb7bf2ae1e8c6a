"""`gyre serve --test-clock` and `gyre clock`."""

import threading
from datetime import datetime, timedelta, timezone

import grpc
import pytest
from gyre._proto import pb
from harness import PATIENCE, wait_until
from node import kill_kernel, wait_for_kernels
from raw_worker import RawWorker, call, open_channel
from working import listed, reach, submit_all, working

DAY = timedelta(days=1)
# More than any test takes, and far less than it moves the clock by.
SLACK = timedelta(hours=1)
QUEUED = pb.Job(status="JOB_STATUS_QUEUED").status


@pytest.fixture
def server(gyre):
    return gyre.serve("--test-clock", "--kernels", 2, "--drain", "1s")


def advance(server, by):
    return datetime.fromisoformat(server.run("clock", "advance", by, "--json").json["now"])


def is_ahead(time, by):
    return abs(time - datetime.now(timezone.utc) - by) < SLACK


def check_ahead(server, by):
    """The supervisor's clock, and that of each kernel."""
    assert is_ahead(datetime.fromisoformat(server.run("clock").text.strip()), by)
    lines = b"".join(b'{"kind":"echo","key":"%d"}\n' % key for key in range(64))
    for job in server.run("submit", "--file", "-", "--wait", "--json", stdin=lines).json_lines:
        assert is_ahead(datetime.fromisoformat(job["created"]), by)


class Api:
    """Unlike a command, a call takes too little time for anything to happen by itself."""

    def __init__(self, channel):
        self.channel = channel

    def call(self, method, **fields):
        return call(self.channel, method, **fields)

    def advance(self, by):
        self.call("Admin/AdvanceClock", by=dict(seconds=int(by.total_seconds())))

    def status_of(self, job_id):
        return self.call("Jobs/Get", id=job_id).job.status


@pytest.fixture
def api(server):
    with open_channel(server) as channel:
        yield Api(channel)


def test_the_clock_starts_at_the_real_time_and_runs_on(server):
    check_ahead(server, timedelta())
    moved = advance(server, "2d")
    assert is_ahead(moved, 2 * DAY)
    assert datetime.fromisoformat(server.run("clock", "--json").json["now"]) > moved
    advance(server, "24h")
    check_ahead(server, 3 * DAY)
    assert server.result("echo", "soon", "--delay", "50ms") == b"soon"


def test_an_advance_returns_once_all_that_fell_due_is_queued(server, api):
    due = submit_all(server, [{"kind": "nobody", "delay": "1d"}] * 30_000)
    later = server.submit("nobody", "--delay", "3d")
    # So that the jobs have to be read from the disk.
    server.run("reload")
    api.advance(2 * DAY)
    assert api.status_of(due[-1]) == QUEUED
    assert listed(server, "--status", "scheduled") == [later]
    assert sorted(listed(server, "--status", "queued")) == sorted(due)


def test_backoff_follows_the_clock(server, api):
    job = server.submit("flaky")
    with RawWorker(server, "flaky") as worker:
        lease = worker.next("assignments").lease
        worker.answer(lease, failure=dict(error="later", retry_after=dict(seconds=7200)))
    api.advance(timedelta(hours=1))
    assert server.job(job)["status"] == "retrying"
    api.advance(timedelta(hours=1))
    assert server.job(job)["status"] in ("queued", "running")


def test_a_workflows_timer_follows_the_clock(server, api):
    job = server.submit("sleeper")
    wait = dict(positions=[0])
    with RawWorker(server) as worker:

        def operate(lease, **action):
            answered = len(worker.received.results)
            worker.send(operations=[dict(lease=lease, **action)])
            return wait_until(lambda: worker.received.results[answered:], "a result")[0]

        worker.send(hello=dict(kinds=["sleeper"], workflows=True), slots=1)
        lease = worker.next("assignments").lease
        month = dict(seconds=30 * 86400)
        operate(lease, record=dict(type="ENTRY_TYPE_SLEEP", name="month", delay=month))
        worker.answer(lease, suspension=dict(waits=[wait]))
        api.advance(29 * DAY)
        assert api.call("Jobs/Get", id=job).job.waiting_for
        api.advance(DAY)
        assert not api.call("Jobs/Get", id=job).job.waiting_for
        (entry,) = operate(worker.next("assignments").lease, wait=wait).entries
    assert is_ahead(entry.finished.ToDatetime().replace(tzinfo=timezone.utc), 30 * DAY)


def test_each_schedule_gives_one_job_for_an_advance(server, api):
    for number in range(8):
        server.run("schedule", "add", f"s{number}", "@yearly", "nobody", "--key", number)
    for rounds in 1, 2:
        api.advance(800 * DAY)
        keys = [job.key for job in api.call("Jobs/List").jobs]
        assert sorted(keys) == sorted(list("01234567") * rounds)


def test_finished_jobs_expire_by_the_clock(server):
    succeeded = server.run("submit", "echo", "--wait", "--json").json["id"]
    failed = server.run("submit", "gunzip", "bad", "--wait", "--json", status=1).json["id"]
    advance(server, "23h")
    assert listed(server) == [succeeded, failed]
    advance(server, "2h")
    assert listed(server) == [failed]
    advance(server, "13d")
    assert listed(server) == []


def test_a_running_attempt_does_not_time_out(server):
    started, may_end = threading.Event(), threading.Event()

    def slow(job):
        started.set()
        may_end.wait(PATIENCE)

    with working(server, slow=slow):
        job = server.submit("slow", "--timeout", "1h", "--max-attempts", 1)
        assert started.wait(PATIENCE)
        advance(server, "2d")
        # A new owner works out how long the attempt has left.
        server.run("reload")
        assert server.job(job)["status"] == "running"
        may_end.set()
        assert server.run("wait", job, "--json").json["attempt"] == 1


def test_an_attempt_still_times_out_in_real_time(server):
    advance(server, "2d")
    with RawWorker(server, "stuck"):
        job = server.submit("stuck", "--timeout", "100ms", "--max-attempts", 1)
        assert "timed out" in reach(server, job, "failed")["error"]


def test_a_sender_may_resend_after_an_advance(server):
    def send():
        batch = pb.SubmitStreamRequest(jobs=[dict(kind="nobody", key="k")], sender=dict(id=42))
        with open_channel(server) as channel:
            stream = channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
            answers = stream(iter([batch.SerializeToString()]), timeout=PATIENCE)
            return pb.SubmitStreamResponse.FromString(b"".join(answers)).reports[0].job.id

    first = send()
    server.run("reload")
    advance(server, "2d")
    # Receipts expire in a checkpoint, and leave memory with their kernel.
    check_ahead(server, 2 * DAY)
    server.run("reload")
    assert send() == first


def test_the_offset_outlives_kernels_and_the_server(server):
    advance(server, "10d")
    kill_kernel(server, 0)
    check_ahead(server, 10 * DAY)
    server.run("scale", 3)
    check_ahead(server, 10 * DAY)
    server.run("reload")
    check_ahead(server, 10 * DAY)
    advance(server, "10d")
    server.kill()
    check_ahead(server.start(), 20 * DAY)


def test_an_advance_waits_for_the_partitions_of_a_dead_kernel(server, api):
    due = submit_all(server, [{"kind": "nobody", "key": str(n), "delay": "1d"} for n in range(64)])
    # The connection is made first, so it is not to the kernel that dies.
    api.status_of(due[0])
    server.run("scale", 3)
    wait_for_kernels(server, 3)
    kill_kernel(server, 2)
    api.advance(2 * DAY)
    assert {api.status_of(job) for job in due} == {QUEUED}


def test_neither_kind_of_server_opens_the_others_store(gyre, server):
    def refusal(store, *flags):
        return gyre.new_server(*flags, store=store).refusal()

    real = gyre.serve("--kernels", 1)
    advance(server, "5d")
    server.run("backup", gyre.folder / "copy")
    server.stop()
    real.stop()
    assert "made without --test-clock" in refusal(real.store, "--test-clock")
    for store in server.store, gyre.folder / "copy":
        assert "add --test-clock" in refusal(store)
    check_ahead(gyre.serve("--test-clock", "--kernels", 1, store=gyre.folder / "copy"), 5 * DAY)
    assert real.start().result("echo", "unharmed") == b"unharmed"

    mark = server.store / "test-clock"
    mark.write_text(mark.read_text().replace("432", "431", 1))
    assert "test-clock is damaged" in refusal(server.store, "--test-clock")


def test_a_real_server_keeps_its_clock(gyre):
    real = gyre.serve("--kernels", 1)
    for words in [], ["advance", "1d"]:
        assert "--test-clock" in real.run("clock", *words, status=3).stderr


def test_postgresql_is_refused(gyre):
    store = f"postgresql:///gyre?host={gyre.folder}"
    refusal = gyre.new_server("--test-clock", store=store).refusal()
    assert "--test-clock cannot be used with PostgreSQL" in refusal


def test_a_bad_advance_moves_nothing(server, api):
    for by, why in ("soon", "not a duration"), ("", "not a duration"), ("36501d", "36500d"):
        assert why in server.run("clock", "advance", by, status=2).stderr
    server.run("clock", "advance", status=2)
    with pytest.raises(grpc.RpcError, match="cannot go back"):
        api.advance(-DAY)
    check_ahead(server, timedelta())
    advance(server, "36500d")
    check_ahead(server, 36500 * DAY)
