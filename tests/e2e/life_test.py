"""A job's life as the commands show it: delays, priority, attempts, cancelling and retrying."""

import json
import queue
import re
import threading
from datetime import datetime, timedelta, timezone

import pytest
from gyre import Permanent, RetryAfter
from harness import PATIENCE, wait_until
from node import kill_kernel, scrape, total
from working import counts, listed, reach, seconds_between, submit_all, working

UNKNOWN_ID = "0000000000000100"


def fail(job):
    raise RuntimeError(f"number {job.attempt}")


def put_off(job):
    raise RetryAfter(timedelta(hours=5))


def test_a_delayed_job_waits_and_then_joins_the_back_of_its_queue(shared_server):
    jobs = [dict(kind="counter", key="delay", delay="1500ms"), dict(kind="counter", key="delay")]
    late, prompt = submit_all(shared_server, jobs, "--wait")
    job = shared_server.job(late)
    assert seconds_between(job["created"], job["finished"]) >= 1.5
    assert (shared_server.job(prompt)["result"], job["result"]) == ("1", "2")


def test_at_is_an_instant_in_any_offset_and_may_be_past(shared_server):
    soon = (datetime.now(timezone(timedelta(hours=-7))) + timedelta(seconds=1)).isoformat()
    job = shared_server.run("submit", "echo", "--at", soon, "--wait", "--json").json
    assert seconds_between(soon, job["finished"]) >= 0
    assert shared_server.result("echo", "late", "--at", "1960-01-01T00:00:00Z") == b"late"


def test_jobs_months_ahead_stay_scheduled_through_a_restart(server):
    delayed = server.submit("echo", "--delay", "200d")
    timed = server.submit("echo", "--key", "k", "--at", "2101-02-03T05:05:06+01:00")
    server.kill()
    server.start()
    assert server.result("echo", "passes", "--key", "k", "--delay", "100ms") == b"passes"
    job = server.job(delayed)
    assert job["status"] == "scheduled"
    assert seconds_between(job["created"], job["next_attempt"]) == pytest.approx(200 * 86400, abs=1)
    assert server.job(timed)["next_attempt"] == "2101-02-03T04:05:06.000000Z"
    assert set(listed(server, "--status", "scheduled")) == {delayed, timed}
    wait_until(lambda: counts(server, "echo").get("scheduled") == 2)


def test_priority_orders_actors_and_keyless_jobs_but_not_one_actors(gyre):
    server = gyre.serve("--kernels", 1)
    server.submit("ranked", "low", "--priority", "-100")
    server.submit("ranked", "plain")
    server.submit("ranked", "head", "--key", "k", "--priority", 10)
    server.submit("ranked", "behind", "--key", "k", "--priority", 100)
    top = server.submit("ranked", "top", "--priority", 50)
    assert server.job(top)["priority"] == 50
    ran = queue.Queue()
    with working(server, ranked=lambda job: ran.put(job.payload.decode())):
        order = [ran.get(timeout=PATIENCE) for _ in range(5)]
    assert order[:2] == ["top", "head"]
    assert order.index("plain") < order.index("low")


def test_metadata_reaches_the_handler_and_get(shared_server):
    flags = ["--metadata", "trace=a=b,c", "--metadata", 'é"\x1b=']
    metadata = {"trace": "a=b,c", 'é"\x1b': ""}
    with working(shared_server, traced=lambda job: dict(job.metadata)):
        job = shared_server.run("submit", *flags, "traced", "--wait", "--json").json
    assert json.loads(job["result"]) == shared_server.job(job["id"])["metadata"] == metadata
    assert 'metadata  é"\\x1b=\n' in shared_server.run("get", job["id"]).text


def test_a_kinds_defaults_apply_unless_the_job_has_its_own(gyre):
    (gyre.folder / "gyre.toml").write_text(
        """
        [kinds.mail.send]
        max_attempts = 3
        backoff = "1ms"
        [kinds."a:b"]
        max_attempts = "unlimited"
        backoff = "1ms"
        max_backoff = "2ms"
        [kinds.sleep]
        timeout = "50ms"
        max_attempts = 1
        """
    )
    server = gyre.serve("--kernels", 2, "--config", "gyre.toml")
    with working(server, **{"mail.send": fail, "a:b": lambda job: job.attempt == 25 or fail(job)}):
        usual = server.submit("mail.send")
        own = server.submit("mail.send", "--max-attempts", 2)
        assert server.run("submit", "a:b", "--wait", "--json").json["attempt"] == 25
        job = reach(server, usual, "failed", attempt=3, error="RuntimeError: number 3")
        reach(server, own, "failed", attempt=2)
    assert [(each["attempt"], each["error"][-1]) for each in job["errors"]] == [
        (1, "1"),
        (2, "2"),
        (3, "3"),
    ]
    shown = server.run("get", usual).text
    assert re.search(r"attempt 2 at \S+Z on python \S+: RuntimeError: number 2\n", shown)
    assert "time" in server.run("submit", "sleep", "1h", "--wait", status=1).stderr
    server.result("sleep", "200ms", "--timeout", "1h")


def test_a_timeout_ends_each_attempt_and_at_last_frees_the_key(server):
    slow = server.submit("sleep", "1h", "--key", "k", "--timeout", "50ms", "--max-attempts", 2)
    server.result("sleep", "0", "--key", "k")
    job = server.job(slow)
    assert (job["status"], job["attempt"], len(job["errors"])) == ("failed", 2, 2)
    wait_until(lambda: total(scrape(server), "gyre_attempts_total", '"timed_out"') == 2)


def test_cancel_ends_a_job_of_every_unfinished_status_for_good(server):
    ids = dict(
        scheduled=server.submit("echo", "--delay", "1h"),
        running=server.submit("sleep", "1h", "--key", "k"),
        blocked=server.submit("sleep", "1h", "--key", "k"),
        queued=server.submit("unserved"),
        retrying=server.submit("busy"),
    )
    behind = server.submit("sleep", "0", "--key", "k")
    with working(server, busy=put_off):
        for status, job_id in ids.items():
            reach(server, job_id, status)
    for status, job_id in ids.items():
        assert job_id in listed(server, "--status", status)
    waiter = server.spawn("wait", ids["running"])

    # The second round shows that cancelling a cancelled job changes nothing.
    rounds = [server.run("cancel", *ids.values(), "--json").json_lines for _ in range(2)]
    assert [(job["id"], job["status"]) for job in rounds[0]] == [
        (job_id, "cancelled") for job_id in ids.values()
    ]
    assert rounds[0] == rounds[1]
    assert waiter.finish(1).text.startswith(f"{ids['running']}\tcancelled\t")
    server.run("wait", behind)
    wait_until(lambda: total(scrape(server), "gyre_jobs_finished_total", '"cancelled"') == 5)

    server.kill()
    server.start()
    assert listed(server, "--status", "cancelled") == sorted(ids.values())
    wait_until(lambda: total(scrape(server), "gyre_jobs", '"cancelled"') == 5)
    assert total(scrape(server), "gyre_jobs") == 5


def test_cancel_reaches_a_workers_job_and_its_submitter(shared_server):
    started = queue.Queue()

    def hold(job):
        started.put(job)
        job.revoked.wait()
        job.set_state("too late")

    with working(shared_server, held=hold):
        submitter = shared_server.spawn("submit", "held", "--key", "k", "--wait")
        job = started.get(timeout=PATIENCE)
        wait_until(lambda: counts(shared_server, "held").get("worker_slots") == 1)
        assert scrape(shared_server)['gyre_worker_slots{kind="held"}'] == 1
        shared_server.run("cancel", job.id)
        assert job.revoked.wait(PATIENCE)
    assert f"job {job.id} was cancelled" in submitter.finish(1).stderr
    assert shared_server.run("state", "held", "k").stdout == b""


@pytest.mark.parametrize("command, fit", [("cancel", ["unserved"]), ("retry", ["sleep", "soon"])])
def test_a_job_that_cannot_be_changed_does_not_stop_the_others(shared_server, command, fit):
    done, job_id = shared_server.submit("echo"), shared_server.submit(*fit)
    reach(shared_server, done, "succeeded")
    reach(shared_server, job_id, "queued" if command == "cancel" else "failed")
    result = shared_server.run(command, done, job_id, job_id, "--json", status=3)
    assert result.json["id"] == job_id
    assert done in result.stderr and "1 of 2" in result.stderr
    for unknown in UNKNOWN_ID, "nonsense":
        assert unknown in shared_server.run(command, unknown, status=1).stderr


def test_retry_keeps_the_id_resets_the_attempts_and_joins_the_back(server):
    def refuse(job):
        raise Permanent("not now")

    with working(server, mend=refuse):
        failed = server.submit("mend", "failed", "--key", "k", "--metadata", "a=b")
        reach(server, failed, "failed", attempt=1, error="not now")
    cancelled = server.submit("mend", "cancelled", "--key", "k")
    server.run("cancel", cancelled)
    server.submit("mend", "fresh", "--key", "k")
    server.kill()
    server.start()

    retried = server.run("retry", failed, cancelled, "--json").json_lines
    assert [(job["status"], job["attempt"]) for job in retried] == [("blocked", 0)] * 2
    with working(server, mend=lambda job: job.set_state(job.state + b" " + job.payload)):
        server.run("wait", failed, cancelled)
    assert server.run("state", "mend", "k").text == " fresh failed cancelled"
    job = server.job(failed)
    assert (job["attempt"], job["metadata"], "error" in job) == (1, {"a": "b"}, False)
    assert listed(server, "--status", "failed") == []
    wait_until(lambda: total(scrape(server), "gyre_jobs") == 0)


def test_a_retrying_job_holds_its_key_until_retry_runs_it_now(shared_server):
    ready = threading.Event()
    with working(
        shared_server, patient=lambda job: job.payload if ready.is_set() else put_off(job)
    ):
        first = shared_server.submit("patient", "at last", "--key", "k")
        second = shared_server.submit("patient", "next", "--key", "k")
        job = reach(shared_server, first, "retrying")
        assert seconds_between(job["created"], job["next_attempt"]) >= 5 * 3600
        assert shared_server.job(second)["status"] == "blocked"
        wait_until(lambda: counts(shared_server, "patient").get("retrying") == 1)
        ready.set()
        shared_server.run("retry", "--kind", "patient", "--status", "retrying")
        outcomes = shared_server.run("wait", first, second, "--json").json_lines
    assert [job["result"] for job in outcomes] == ["at last", "next"]


def test_watch_prints_state_and_events_and_outlasts_its_kernel(gyre):
    server = gyre.serve("--kernels", 1)

    def say(job):
        job.set_state(job.payload)
        job.emit(job.payload)

    watcher = server.spawn("watch", "room", "k", "--json")
    assert json.loads(watcher.readline()) == dict(state="", version=0)
    with working(server, room=say):
        job_id = server.submit("room", "one\n", "--key", "k")
        assert json.loads(watcher.readline()) == dict(event="one\n", version=1, job=job_id)
        kill_kernel(server, 0)
        assert json.loads(watcher.readline()) == dict(state="one\n", version=1)

        plain = server.spawn("watch", "room", "k")
        assert plain.readline() == b"state\tone\\n\n"
        server.submit("room", b"\xff", "--key", "k")
        assert json.loads(watcher.readline())["event_base64"] == "/w=="
        assert plain.readline() == b"event\t\\xff\n"
    with open("/dev/full", "wb") as full:
        server.run("watch", "room", "k", stdout=full, status=2)
