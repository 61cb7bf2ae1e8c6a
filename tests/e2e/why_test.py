"""`gyre why` gives the right reason, and names what the job waits for."""

import pytest
from flowing import named, why
from harness import wait_until
from puppet import Puppet, waiting_job
from raw_worker import RawWorker
from working import reach, seconds_between

HOUR = dict(seconds=3600)


@pytest.fixture
def server(shared_server):
    return shared_server


def is_in_an_hour(answer):
    return 3600 <= seconds_between(answer["job"]["created"], answer["until"]) < 4200


def test_running_and_finished_jobs_wait_for_nothing(server):
    job = server.submit("sleep", "1h")
    assert named(why(server, job, "running")) == {}
    server.run("cancel", job)
    assert why(server, job, "finished")["job"]["status"] == "cancelled"


def test_a_worker_that_may_yet_come_back(gyre):
    server = gyre.serve("--kernels", 1, "--worker-timeout", "10m")
    job = server.submit("left")
    with RawWorker(server, "left") as worker:
        worker.next("assignments")
        assert why(server, job, "running")["explanation"] == "it is running"
    wait_until(lambda: "disconnected" in why(server, job, "running")["explanation"], "the news")


def test_an_unknown_job(server):
    assert "no job" in server.run("why", "0000000000000001", status=1).stderr
    assert "16 hexadecimal digits" in server.run("why", "latest", status=1).stderr


def test_behind_which_job_of_its_key(server):
    first, second = (server.submit("sleep", "1h", "--key", "line") for _ in range(2))
    answer = why(server, second, "blocked")
    assert named(answer) == {"jobs": [first]} and answer["job"]["id"] == second
    assert server.run("why", second).text == f"blocked\t{answer['explanation']}\n"
    assert first in answer["explanation"]


def test_no_worker_and_then_no_free_slot(server):
    busy = server.submit("scarce")
    assert named(why(server, busy, "no_worker")) == {}
    with RawWorker(server, "scarce") as worker:
        worker.next("assignments")
        assert named(why(server, server.submit("scarce"), "no_slot")) == {}


@pytest.mark.parametrize(
    "selection",
    [{"kind": "gzip"}, {"group": "acme"}, {"kind": "gzip", "group": "acme"}, {}],
    ids=str,
)
def test_which_pause(server, selection):
    flags = [f"--{name}={value}" for name, value in selection.items()]
    server.run("pause", *flags)
    job = server.submit("gzip", "--group", "acme")
    answer = server.run("why", job, "--json").json
    server.run("resume", *flags)
    assert (answer["reason"], named(answer)) == ("paused", selection)
    server.run("wait", job)


@pytest.mark.parametrize("name, tight", [("few", "--concurrency=1"), ("slow", "--rate=1/d")])
def test_which_limit(server, name, tight):
    server.run("limit", "set", f"ample-{name}", "--kind", name, "--concurrency", 100)
    server.run("limit", "set", name, "--kind", name, tight)
    with RawWorker(server, name, slots=2) as worker:
        server.submit(name)
        worker.next("assignments")
        answer = why(server, server.submit(name), "limited")
    assert answer["limit"] == name and name in answer["explanation"]


@pytest.mark.parametrize(
    "scope, names", [("JOB", {}), ("GROUP", {"group": "noisy"}), ("KIND", {"kind": "napKIND"})]
)
def test_snoozed_until_when(server, scope, names):
    kind = f"nap{scope}"
    flags = ("--group", names.get("group", "quiet"))
    job = server.submit(kind, *flags)
    with RawWorker(server, kind) as worker:
        snooze = dict(snooze=f"SNOOZE_SCOPE_{scope}", retry_after=HOUR)
        worker.answer(worker.next("assignments").lease, failure=snooze)
        own = why(server, job, "snoozed")
        assert is_in_an_hour(own) and "error" not in own["job"]
    if names:
        other = named(why(server, server.submit(kind, *flags), "snoozed"))
        assert abs(seconds_between(other.pop("until"), own["until"])) < 60
        assert other == names


@pytest.mark.parametrize("flags", [["--delay=1h"], ["--debounce=d", "--window=1h"]], ids=str)
def test_scheduled_until_when(server, flags):
    answer = why(server, server.submit("echo", *flags), "scheduled")
    assert named(answer) == {"until": answer["job"]["next_attempt"]} and is_in_an_hour(answer)


def test_retrying_until_when(server):
    job = server.submit("flaky")
    with RawWorker(server, "flaky") as worker:
        worker.answer(worker.next("assignments").lease, failure=dict(error="503", retry_after=HOUR))
    answer = why(server, job, "retrying")
    assert named(answer) == {"until": server.job(job)["next_attempt"]} and is_in_an_hour(answer)


def test_waiting_for_which_signal(server):
    name = "approval\x1b[2J\n"
    job = waiting_job(server, "order", signal=name)
    assert named(why(server, job, "waiting")) == {"signals": [name]}
    [line] = server.run("why", job).text.splitlines()
    assert r"approval\x1b[2J\n" in line


def test_waiting_for_which_child(server):
    job = server.submit("parent")
    with Puppet(server, "parent") as worker:
        attempt = worker.take()
        attempt.wait(attempt.spawn("done", kind="echo"))
        attempt.suspend(attempt.spawn("ship", kind="unserved"))
    reach(server, job, "waiting")
    child = server.run("history", job, "--json").json_lines[-1]["job"]
    assert named(why(server, job, "waiting")) == {"jobs": [child]}
    why(server, child, "no_worker")


def test_waiting_for_a_timer(server):
    job = server.submit("sleeper")
    with Puppet(server, "sleeper") as worker:
        attempt = worker.take()
        attempt.suspend(attempt.record("SLEEP", "nap", delay=HOUR))
    answer = why(server, job, "waiting")
    assert named(answer).keys() == {"until"} and is_in_an_hour(answer)
