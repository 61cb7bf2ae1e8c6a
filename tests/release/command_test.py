"""Every client command of the released `gyre`, against this server."""

import os
import re
import signal

import pytest
from harness import job_lines, wait_until
from node import kernel_pids, kill_kernel, wait_for_kernels
from puppet import Puppet, waiting_job

RELEASED = os.environ["RELEASED_GYRE"]


class Released:
    """The released command, as a client of a server."""

    def __init__(self, server):
        self.gyre = server.gyre
        self.options = dict(program=RELEASED, env={"GYRE_SERVER": server.address})

    def spawn(self, *args, **options):
        return self.gyre.spawn(*args, **self.options, **options)

    def __call__(self, *args, status=0, **options):
        return self.spawn(*args, **options).finish(status)

    def submit(self, *args):
        return self("submit", *args).text.strip()

    def job(self, job_id):
        return self("get", job_id, "--json").json


@pytest.fixture
def old(shared_server):
    return Released(shared_server)


def test_no_command_is_left_out(old):
    commands = re.findall(r"^  ([a-z]+)  ", old("--help").text, re.MULTILINE)
    with open(__file__) as source:
        used = re.findall(r'(?:old|spawn)\(\s*"([a-z]+)"', source.read())
    assert set(commands) - set(used) == {"serve"}
    assert old("version").text.startswith("gyre ")


def test_submit_get_wait_and_state(old):
    flags = ("--key", "k", "--idempotency-key", "i", "--priority", 7, "--metadata", "a=b")
    first = old.submit("counter", 5, *flags, "--max-attempts", 2, "--timeout", "1h")
    assert old("wait", first).text == f"{first}\tsucceeded\t5\n"
    expected = {"key": "k", "payload": "5", "result": "5", "priority": 7, "metadata": {"a": "b"}}
    assert expected.items() <= old.job(first).items()
    again = old("submit", "counter", 5, *flags, "--json").json
    assert (again["id"], again["duplicate"]) == (first, True)
    old("submit", "counter", 6, *flags, status=2)
    assert old("submit", "counter", 2, "--key", "k", "--wait").stdout == b"7"
    assert old("state", "counter", "k").stdout == b"7"
    assert old("submit", "echo", "-", "--wait", stdin=b"\xff\0").stdout == b"\xff\0"
    assert "not a duration" in old("submit", "sleep", "soon", "--wait", status=1).stderr
    assert "limit" in old("submit", "echo", "-", stdin=bytes(2 << 20), status=2).stderr
    old("get", "0" * 16, status=1)


def test_a_job_file(old):
    jobs = [{"kind": "counter", "key": f"file{n % 5}", "payload": "1"} for n in range(2500)]
    done = old("submit", "--file", "-", "--wait", "--json", stdin=job_lines(jobs)).json_lines
    assert [int(job["result"]) for job in done] == [n // 5 + 1 for n in range(2500)]
    listed = old("list", "--kind", "counter", "--limit", 0, "--json").json_lines
    assert {job["id"] for job in done} <= {job["id"] for job in listed}


def test_list_cancel_and_retry(old):
    queued, later = old.submit("idle"), old.submit("idle", "--at", "2100-01-01T00:00:00Z")

    def statuses():
        return {job["id"]: job["status"] for job in old("list", *idle, "--json").json_lines}

    idle = ("--kind", "idle")
    assert statuses() == {queued: "queued", later: "scheduled"}
    old("retry", queued, status=3)
    old("cancel", queued)
    assert statuses() == {queued: "cancelled", later: "scheduled"}
    old("cancel", *idle)
    old("retry", queued)
    assert statuses() == {queued: "queued", later: "cancelled"}
    old("retry", *idle, "--status", "cancelled")
    assert "cancelled" not in statuses().values()


WORK = """
payload=$(cat)
case $payload in
  bad) echo "no good" >&2; exit 65 ;;
  flaky) [ "$GYRE_ATTEMPT" = 2 ] || { echo 1ms >"$GYRE_RETRY_AFTER_FILE"; exit 1; } ;;
  stuck) touch "$GYRE_JOB_ID"; exec sleep 1000 ;;
esac
printf + >>"$GYRE_STATE_FILE"
echo "saw $payload" >"$GYRE_EVENTS_FILE"
echo '{"kind":"counter","key":"follow-ups"}' >"$GYRE_FOLLOW_UPS_FILE"
printf %s "$payload"
"""


def test_work_and_watch(old):
    watch = old.spawn("watch", "shell", "k")
    assert watch.readline() == b"state\t\n"
    worker = old.spawn("work", "shell", "--drain", "0s", "--", "sh", "-c", WORK)
    for payload in ("good", "flaky"):
        assert old("submit", "shell", payload, "--key", "k", "--wait").text == payload
        assert watch.readline() == f"event\tsaw {payload}\n".encode()
    assert old("state", "shell", "k").text == "++"
    wait_until(lambda: old("state", "counter", "follow-ups").text == "2", "the follow-ups")
    assert "no good" in old("submit", "shell", "bad", "--wait", status=1).stderr

    cancelled = old.submit("shell", "stuck")
    wait_until((old.gyre.folder / cancelled).exists, "the job to start")
    old("cancel", cancelled)
    handed_back = old.submit("shell", "stuck", "--max-attempts", 1)
    wait_until((old.gyre.folder / handed_back).exists, "the next job to start")
    worker.signal(signal.SIGTERM)
    worker.finish()
    job = old.job(handed_back)
    assert job["status"] == "queued" and "errors" not in job


def test_schedules(old):
    old("schedule", "add", "yearly", "@yearly", "echo", "tick", "--zone", "Europe/Berlin")
    [schedule] = old("schedule", "list", "--json").json_lines
    due = old("schedule", "next", "@yearly", "--zone", "Europe/Berlin", "--count", 1).text
    assert (schedule["name"], schedule["payload"]) == ("yearly", "tick")
    assert schedule["next"][:19] == due[:19]
    old("schedule", "remove", "yearly")
    old("schedule", "remove", "yearly", status=1)


def test_status_stalls_top_and_bench(old, shared_server):
    old.submit("shown")
    wait_until(lambda: "shown" in old("status").text, "the kind to show")
    status = old("status", "--json").json
    assert status["ready"] and sum(kernel["partitions"] for kernel in status["kernels"]) == 256
    assert all("seconds" in stall for stall in old("stalls", "--json").json_lines)
    assert "shown" in old("top").text
    place = ("--server", shared_server.address, "--dir", old.gyre.folder)
    report = old("bench", *place, "--jobs", 500, "--json").json
    assert report["jobs_per_second"] > 0


def test_backup(old, gyre):
    job = old.submit("saved", "payload")
    copy = gyre.folder / "copy"
    assert old("backup", copy, "--json").json["bytes"] > 0
    assert Released(gyre.serve("--kernels", 1, store=copy)).job(job)["payload"] == "payload"


def test_a_wait_and_a_worker_outlast_scale_reload_and_a_kill(server):
    old = Released(server)
    script = 'echo >>runs; until [ -e open ]; do sleep 0.05; done; printf "$GYRE_ATTEMPT"'
    old.spawn("work", "long", "--", "sh", "-c", script)
    waiting = old.spawn("submit", "long", "--wait", "--json")
    wait_until((server.gyre.folder / "runs").exists, "the job to start")
    old("scale", 1)
    before = kernel_pids(server)
    old("reload")
    assert len(before) == 1 and kernel_pids(server) != before
    kill_kernel(server, 0)
    wait_for_kernels(server, 1)
    (server.gyre.folder / "open").touch()
    assert waiting.finish().json["result"] == "1"


def test_a_waiting_job_shows_as_scheduled(old, shared_server):
    job = waiting_job(shared_server, "order")
    assert old.job(job)["status"] == "scheduled" and "scheduled" in old("get", job).text
    assert old("list", "--kind", "order", "--status", "scheduled").text.startswith(job)
    assert "order" in old("status").text and "order" in old("top").text
    waiting = old.spawn("wait", job)
    shared_server.run("signal", job, "approval")
    with Puppet(shared_server, "order") as worker:
        worker.take().end(success=dict(result=b"done"))
    assert waiting.finish().text == f"{job}\tsucceeded\tdone\n"


def test_a_worker_gets_plain_jobs_and_none_with_named_entries(old, shared_server):
    workflow = waiting_job(shared_server, "mixed")
    shared_server.run("signal", workflow, "approval")
    wait_until(lambda: old.job(workflow)["status"] == "queued")
    old.spawn("work", "mixed", "--", "cat")
    # The workflow has been queued for longer, so it would have gone first.
    assert old("submit", "mixed", "plain", "--wait").text == "plain"
    assert old.job(workflow)["status"] == "queued"


def test_this_command_takes_no_job_of_the_released_server_for_a_waiting_one(gyre):
    server = gyre.serve("--kernels", 1, program=RELEASED)
    later = server.submit("echo", "--delay", "1h")
    for command in "list", "cancel":
        assert "older" in server.run(command, "--status", "waiting", status=3).stderr
    assert server.job(later)["status"] == "scheduled"
    assert "older" in server.run("signal", later, "go", status=3).stderr
