"""Pauses, limits, debouncing and expiry act on jobs and survive a restart, on both stores."""

import pytest
from cluster import start_nodes
from flowing import listing, unstarted, why
from harness import wait_until
from node import scrape
from raw_worker import RawWorker
from working import listed, reach, submit_all


@pytest.fixture(params=["sqlite", "postgres"])
def server(gyre, request):
    store = request.getfixturevalue("postgres").url if request.param == "postgres" else None
    return gyre.serve("--kernels", 2, "--drain", "1s", store=store)


def restart(server):
    server.stop()
    server.start()


def test_a_pause_keeps_accepting_survives_a_restart_and_costs_nothing(server):
    running = server.submit("mail")
    with RawWorker(server, "mail", slots=8) as worker:
        lease = worker.next("assignments").lease
        server.run("pause", "--kind", "mail")
        held = submit_all(server, [{"kind": "mail", "max_attempts": 1, "key": k} for k in "abcd"])
        assert worker.answer(lease, success={}) == ""
        assert unstarted(server, *held)
    assert server.job(running)["status"] == "succeeded"
    pauses = listing(server, "pause")

    restart(server)
    assert listing(server, "pause") == pauses != []
    with RawWorker(server, "mail", slots=8) as worker:
        held.append(server.submit("mail"))
        assert unstarted(server, *held)
        server.run("resume", "--kind", "mail")
        assignments = [worker.next("assignments") for _ in held]
    assert {(each.lease.job, each.attempt) for each in assignments} == {(job, 1) for job in held}


def test_a_limit_holds_queued_jobs_survives_a_restart_and_releases_them_when_removed(server):
    jobs = submit_all(server, [{"kind": "mail", "key": f"k{n}"} for n in range(10)])
    server.run("limit", "set", "smtp", "--kind", "mail", "--concurrency", 2)
    restart(server)
    with RawWorker(server, "mail", slots=10) as worker:
        leases = [worker.next("assignments").lease for _ in range(2)]
        assert unstarted(server, *set(jobs) - {lease.job for lease in leases})
        worker.answer(leases[0], success={})
        leases.append(worker.next("assignments").lease)
        assert unstarted(server, *set(jobs) - {lease.job for lease in leases})
        wait_until(lambda: listing(server, "limit")[0]["in_use"] == 2)

        server.run("limit", "remove", "smtp")
        leases += [worker.next("assignments").lease for _ in range(7)]
    assert sorted(lease.job for lease in leases) == sorted(jobs)
    restart(server)
    assert listing(server, "limit") == []


def test_a_slow_rate_is_each_groups_own_and_is_not_refilled_by_a_restart(server):
    server.run("limit", "set", "daily", "--kind=echo", "--each-group", "--rate=1/d", "--burst=2")
    for group in "aab":
        server.result("echo", "--group", group)
    held = server.submit("echo", "--group", "a")
    assert why(server, held, "limited")["limit"] == "daily"
    restart(server)
    server.result("echo", "--group", "b")
    assert unstarted(server, held)


def test_debouncing_merges_until_the_job_starts_also_across_a_restart(server):
    def submit(payload, key="doc", window="1h"):
        return server.submit("index", payload, "--debounce", key, "--window", window)

    job = submit("first")
    due = server.job(job)["next_attempt"]
    other = submit("other", key="another")
    restart(server)
    assert submit("second") == job != other
    assert server.job(job)["payload"] == "second" and server.job(job)["next_attempt"] > due

    quick = {"kind": "index", "debounce": "quick", "window": "1ms"}
    [queued] = submit_all(server, [{**quick, "payload": "old"}])
    reach(server, queued, "queued")
    assert submit_all(server, [{**quick, "payload": n} for n in range(5)]) == [queued] * 5
    with RawWorker(server, "index") as worker:
        assignment = worker.next("assignments")
        assert (assignment.lease.job, assignment.payload) == (queued, b"4")
        assert submit("while it runs", key="quick") not in (queued, job, other)
    assert len(listed(server, "--kind", "index")) == 4


def test_a_job_that_has_not_started_expires_whatever_holds_it(server):
    server.run("pause", "--kind", "echo")
    server.submit("sleep", "1h", "--key", "k")
    soon = {"expire_after": "200ms"}
    held = [{"kind": "echo"}, {"kind": "unserved"}, {"kind": "sleep", "key": "k"}]
    jobs = submit_all(server, [{**job, **soon} for job in held])
    for job in server.run("wait", *jobs, "--json", status=1).json_lines:
        assert (job["status"], job["attempt"]) == ("failed", 0)
        assert job["error"] == "it expired: it had not started within 200ms"

    server.run("retry", jobs[0])
    later = server.submit("echo", "--expire-after", "2s")
    restart(server)
    assert "it expired" in server.run("wait", later, status=1).text
    server.run("resume", "--kind", "echo")
    wait_until(lambda: listed(server, "--status", "succeeded") == jobs[:1])


def test_what_is_set_through_one_node_holds_on_another(gyre, postgres):
    one, other = start_nodes(gyre, postgres, 1, 1)
    one.run("pause", "--group", "acme")
    other.run("limit", "set", "few", "--kind", "sleep", "--concurrency", 3)
    job = {"kind": "sleep", "payload": "1h", "group": "acme"}
    jobs = submit_all(other, [{**job, "key": f"k{n}"} for n in range(20)])
    assert unstarted(other, *jobs)

    other.run("resume", "--group", "acme")
    running = wait_until(lambda: (ids := listed(one, "--status", "running"))[2:] and ids)
    assert len(running) == 3 and unstarted(one, *set(jobs) - set(running))
    in_use = 'gyre_limit_in_use{limit="few"}'
    wait_until(lambda: {scrape(node).get(in_use) for node in (one, other)} == {3, None})
    one.run("cancel", "--kind", "sleep")
