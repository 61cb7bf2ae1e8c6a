"""The clock runs a year fast and is corrected, on one machine and in a cluster."""

import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path

import pytest
from cluster import wait_for_cluster
from harness import wait_until
from ledger import Ledger
from node import query, scrape
from working import listed, reach, working

DAY = 86400
YEAR = 365 * DAY


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Clock:
    """The servers' wall clock. It starts a year ahead, and stands still so that nothing is due."""

    def __init__(self, folder):
        library, self.file = folder / "set_clock.so", folder / "clock"
        source = Path(__file__).with_name("set_clock.c")
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, source], check=True)
        self.env = {"LD_PRELOAD": str(library), "CLOCK_FILE": str(self.file)}
        self.file.touch()
        self.stop_at(time.time() + YEAR)

    def stop_at(self, moment):
        with open(self.file, "r+b") as file:
            file.write(int(moment).to_bytes(8, sys.byteorder))

    def correct(self):
        self.stop_at(0)


@pytest.fixture
def clock(gyre):
    return Clock(gyre.folder)


@pytest.fixture(params=["sqlite", "cluster"])
def nodes(request, gyre, clock):
    urls = [None] if request.param == "sqlite" else [request.getfixturevalue("postgres").url] * 2
    flags = ["--kernels", 1, "--keep", "2s", "--keep-failed", "2s"]
    nodes = [gyre.new_server(*flags, store=url, env=clock.env).launch() for url in urls]
    for node in nodes:
        node.serving()
    if len(nodes) > 1:
        wait_for_cluster(nodes)
    return nodes


@pytest.fixture(params=["running", "stopped"])
def correct(request, clock, nodes):
    def while_stopped():
        for node in nodes:
            node.stop()
        clock.correct()
        for node in [node.launch() for node in nodes]:
            node.serving()

    return clock.correct if request.param == "running" else while_stopped


def test_schedules_retries_and_expiry_go_on(nodes, clock, correct):
    server, ledger, attempts = nodes[0], Ledger(), []

    def flaky(job):
        attempts.append(job.attempt)
        assert job.attempt > 1

    def next_time():
        return seconds(server.run("schedule", "list", "--json").json["next"])

    server.run("schedule", "add", "daily", "@daily", "report")
    assert next_time() > time.time() + YEAR - DAY
    ledger.add(server)
    succeeded, failed = server.submit("echo"), server.submit("sleep", "soon")
    cancelled, retrying = server.submit("nobody"), server.submit("flaky")
    timed = server.submit("echo", "--at", "2200-01-01T00:00:00Z")
    server.run("cancel", cancelled)
    with working(server, flaky=flaky):
        reach(server, retrying, "retrying")
    reach(server, failed, "failed")
    assert {succeeded, failed, cancelled} <= set(listed(server))

    correct()
    with working(server, flaky=flaky):
        wait_until(lambda: attempts == [1, 2], "the retry")
    # This one has the right date, but comes after those that have not.
    server.result("echo")
    wait_until(lambda: listed(server, "--status", "succeeded") == [], "succeeded jobs to expire")
    wait_until(lambda: not {failed, cancelled} & set(listed(server)), "the others to expire")
    assert server.job(timed)["status"] == "scheduled"
    wait_until(lambda: next_time() <= time.time() + DAY, "the schedule to follow the clock")
    before = len(listed(server, "--kind", "report"))
    clock.stop_at(next_time() + 1)
    wait_until(lambda: len(listed(server, "--kind", "report")) > before, "the schedule's job")
    if len(nodes) > 1:
        ledger.check(nodes)


def test_receipts_expire(request, nodes, clock):
    def latest_receipt():
        listed(nodes[0])  # Has every kernel make a checkpoint.
        latest = "SELECT coalesce(max(used_us), 0) / 1000000 FROM "
        if len(nodes) > 1:
            return int(request.getfixturevalue("postgres").sql(latest + "gyre.receipts"))
        return query(nodes[0].store, latest + "receipts")[0][0]

    Ledger().add(nodes[0])
    assert latest_receipt() > time.time() + DAY
    clock.correct()
    nodes[0].submit("echo")
    assert latest_receipt() <= time.time()


def test_a_clock_that_is_a_year_behind_deletes_nothing(gyre, clock):
    clock.correct()
    server = gyre.serve("--kernels", 1, "--keep", "1h", "--keep-failed", "1h", env=clock.env)
    kept = [server.submit("echo"), server.submit("sleep", "soon")]
    reach(server, kept[1], "failed")
    assert listed(server) == sorted(kept)
    clock.stop_at(time.time() - YEAR)
    wait_until(lambda: "the clock has been set back" in server.log)
    assert listed(server) == sorted(kept)
    clock.correct()
    assert listed(server) == sorted(kept)


def test_a_queues_age_is_still_measured(gyre, clock):
    server = gyre.serve("--kernels", 1, env=clock.env)
    server.result("echo")
    clock.correct()

    def age():
        # Each new job has the kernel work out the age afresh.
        server.submit("nobody")
        return scrape(server)['gyre_oldest_queued_job_age_seconds{kind="nobody"}']

    assert wait_until(lambda: (found := age()) > 3 and found, "the oldest job to age") < DAY
