"""Rates, snoozes, debouncing, expiry and overlapping schedules, over days of the test clock."""

import pytest
from flowing import listing, unstarted, why
from raw_worker import RawWorker
from working import listed, reach, seconds_between


@pytest.fixture
def server(gyre):
    return gyre.serve("--test-clock", "--kernels", 2, "--drain", "1s")


def advance(server, by):
    server.run("clock", "advance", by)


def test_the_clock_moves_a_slow_rate(server):
    server.run("limit", "set", "daily", "--kind", "echo", "--rate", "1/d")
    first, second, third = (server.submit("echo", "--key", "k") for _ in range(3))
    server.run("wait", first)
    advance(server, "23h")
    assert unstarted(server, second)
    advance(server, "61m")
    server.run("wait", second)
    why(server, third, "limited")
    assert unstarted(server, third)


def test_a_snooze_of_a_group_is_listed_and_ends_by_the_clock_or_by_resume(server):
    def snooze(group):
        job = server.submit("api", "--group", group)
        with RawWorker(server, "api") as worker:
            failure = dict(snooze="SNOOZE_SCOPE_GROUP", retry_after=dict(seconds=7200))
            worker.answer(worker.next("assignments").lease, failure=failure)
        why(server, job, "snoozed")
        why(server, server.submit("unserved", "--group", group), "snoozed")
        server.run("cancel", "--kind", "unserved")
        return server.submit("echo", "--group", group)

    early, late = snooze("early"), snooze("late")
    holds = listing(server, "pause")
    assert [hold["group"] for hold in holds] == ["early", "late"]
    assert all(7100 < seconds_between(hold["since"], hold["until"]) < 7300 for hold in holds)
    assert server.run("pause", "list").text.startswith('snoozed\tall jobs in the group "early"\t')
    assert server.status()["pauses"] == []

    server.run("resume", "--group", "early")
    server.run("wait", early)
    advance(server, "1h")
    assert unstarted(server, late)
    advance(server, "61m")
    server.run("wait", late)
    assert listing(server, "pause") == []


def test_a_debounced_job_starts_a_window_after_the_last_or_at_the_longest_wait(server):
    def submit(payload, *flags):
        return server.submit("echo", payload, "--debounce", len(flags), "--window", "2h", *flags)

    def submit_both(payload):
        return submit(payload), submit(payload, "--max-wait", "3h")

    patient, capped = submit_both("a")
    for payload in "bc":
        advance(server, "80m")
        assert submit_both(payload) == (patient, capped)
    advance(server, "21m")
    reach(server, capped, "succeeded", result="c")
    assert server.job(patient)["status"] == "scheduled"
    advance(server, "100m")
    reach(server, patient, "succeeded", result="c")


def test_expiry_spares_a_job_that_has_started(server):
    flags = ("--expire-after", "1h")
    started, waiting = (server.submit("once", "--key", "k", *flags) for _ in range(2))
    with RawWorker(server, "once") as worker:
        failure = dict(error="later", retry_after=dict(seconds=86400))
        worker.answer(worker.next("assignments").lease, failure=failure)
    advance(server, "50m")
    assert server.job(waiting)["status"] == "blocked"
    advance(server, "11m")
    reach(server, waiting, "failed", error="it expired: it had not started within 1h")
    assert server.job(started)["status"] == "retrying"


def test_a_schedule_skips_due_times_while_its_last_job_is_unfinished(server):
    def jobs(kind):
        return listed(server, "--kind", kind)

    add = ("schedule", "add")
    flags = ("--overlap", "skip", "--group", "acme", "--expire-after", "100d", "--json")
    shown = server.run(*add, "skips", "@weekly", "alone", *flags).json
    assert shown.items() >= {"overlap": "skip", "group": "acme", "expire_after": "2400h"}.items()
    assert "overlap" not in server.run(*add, "piles", "@weekly", "piled", "--json").json
    for _ in range(2):
        advance(server, "7d")
        server.stop()
        server.start()
    advance(server, "7d")
    [only] = jobs("alone")
    assert len(jobs("piled")) >= 3 and server.job(only)["group"] == "acme"

    server.run("cancel", only)
    assert jobs("alone") == [only]
    advance(server, "7d")
    first, second = jobs("alone")
    assert first == only

    # This one is deleted before the next due time.
    with RawWorker(server, "alone") as worker:
        worker.answer(worker.next("assignments").lease, success={})
    advance(server, "7d")
    assert len(set(jobs("alone")) - {first, second}) == 1
