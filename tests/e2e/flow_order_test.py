"""Whose job a worker is given next, when the jobs lie on several kernels."""

from collections import Counter

import pytest
from node import wait_for_kernels
from raw_worker import RawWorker
from working import submit_all

KIND = "webhook"
# Their hashes send jobs to every kernel.
KEYS = [f"key{n}" for n in range(12)]


@pytest.fixture
def server(gyre):
    server = gyre.serve("--kernels", 3)
    wait_for_kernels(server, 3)
    return server


def backlog(server, group, jobs=300):
    return submit_all(server, [{"kind": KIND, "group": group}] * jobs)


def submit_one(server, *flags):
    """Reads the job back, since the acknowledgement can overtake its kernel's news of it."""
    return server.job(server.submit(KIND, *flags))["id"]


def next_after(worker, job):
    assert worker.answer(job.lease, success={}) == ""
    return worker.next("assignments")


def test_a_new_tenants_job_starts_before_anothers_backlog(server):
    backlog(server, "flood")
    with RawWorker(server, KIND) as worker:
        job = worker.next("assignments")
        # The flood is itself new to a kernel until it has had a turn there.
        for _ in range(3):
            job = next_after(worker, job)
        for key in KEYS:
            first = submit_one(server, "--group", f"tenant of {key}", "--key", key)
            job = next_after(worker, job)
            assert job.lease.job == first
            job = next_after(worker, job)
            assert job.group == "flood"


def test_an_urgent_job_starts_before_the_backlog_of_any_kernel(server):
    backlog(server, "flood")
    with RawWorker(server, KIND) as worker:
        job = worker.next("assignments")
        for key in KEYS:
            urgent = submit_one(server, "--group", "flood", "--key", key, "--priority", 1)
            job = next_after(worker, job)
            assert job.lease.job == urgent
            job = next_after(worker, job)


def test_groups_share_the_slots_by_weight(server):
    server.run("group", "set", "gold", "--weight", 3)
    backlog(server, "plain")
    backlog(server, "gold")
    with RawWorker(server, KIND, slots=120) as worker:
        slots = Counter(worker.next("assignments").group for _ in range(120))
    # Each kernel may be one turn out.
    assert slots["gold"] == pytest.approx(90, abs=3)


@pytest.mark.parametrize(
    "hold, release, starts",
    [
        ("limit set cap --concurrency 1", "limit remove cap", 1),
        ("limit set cap --rate 1/d --burst 2", "limit remove cap", 2),
        ("pause", f"resume --kind {KIND} --group held", 0),
    ],
)
def test_a_held_group_does_not_block_the_others(server, hold, release, starts):
    server.run(*hold.split(), "--kind", KIND, "--group", "held")
    held = backlog(server, "held", 30)
    with RawWorker(server, KIND, slots=60) as worker:
        started = [worker.next("assignments").lease.job for _ in range(starts)]
        free = backlog(server, "free", 30)
        assert sorted(worker.next("assignments").lease.job for _ in free) == sorted(free)
        assert len(worker.received.assignments) == starts + len(free)

        server.run(*release.split())
        started += [worker.next("assignments").lease.job for _ in held[starts:]]
        assert sorted(started) == sorted(held)
