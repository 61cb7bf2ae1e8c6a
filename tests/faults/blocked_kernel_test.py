"""One of two loops is blocked, and whatever can go on without it does."""

import json
import os
import signal
from contextlib import suppress

import pytest
from harness import PATIENCE, wait_until
from node import kernel_pids, scrape, total, wait_for_kernels
from python_support import client_of
from working import working


@pytest.fixture
def server(gyre):
    server = gyre.serve("--kernels", 2, "--enable", "spin", "--kill-after", "1h", "--drain", "0s")
    wait_for_kernels(server, 2)
    return server


def blocked_slots(server):
    return [kernel["id"] for kernel in server.status()["kernels"] if kernel["status"] == "blocked"]


def block_one(server):
    """Returns the job that blocks it, and the partitions that a list lacks."""
    job = server.submit("spin", "1h", "--key", "blocker")
    wait_until(lambda: blocked_slots(server), "a loop to be blocked")

    def lacking():
        status, page = server.get("/v1/jobs?partial=true")
        assert status == 200, page
        found = json.loads(page)["lacking_partitions"]
        return len(found) == 128 and found

    return job, wait_until(lacking, "a list to lack only that kernel's partitions")


def end(server):
    (slot,) = blocked_slots(server)
    pid = kernel_pids(server)[slot]
    server.kill()
    # It may have ended with its supervisor already.
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def test_new_jobs_without_keys_are_served_elsewhere_by_workers_that_have_moved(server):
    # Kernels take connections in turn, so each has one of these workers.
    with working(server, first=lambda job: b"1"), working(server, second=lambda job: b"2"):
        wait_until(lambda: total(scrape(server), "gyre_worker_slots") == 2, "both workers")
        _, lacking = block_one(server)
        with client_of(server) as client:
            kinds = ["first", "second", "echo"] * 20
            jobs = [client.wait(client.submit(kind), PATIENCE) for kind in kinds]
        assert not {int(job.id[-2:], 16) for job in jobs} & set(lacking)
        assert blocked_slots(server)
    end(server)


def test_a_list_says_which_partitions_it_lacks(server):
    job, lacking = block_one(server)
    assert int(job[-2:], 16) in lacking
    other = server.submit("echo")
    listing = server.run("list", "--partial")
    assert other in listing.text
    assert listing.stderr.split(": ")[-1].split() == [f"{number:02x}" for number in lacking]
    end(server)
