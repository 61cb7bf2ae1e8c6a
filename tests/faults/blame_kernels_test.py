"""The whole server is killed, with nothing left alive to see which handlers were running."""

import os
import signal

from dying import queue_up, restart_until_failed
from harness import wait_until
from node import scrape, total
from python_support import client_of


def lines_in(path):
    return len(path.read_text().split()) if path.exists() else 0


def test_a_job_that_kills_the_process_group_fails_and_one_on_any_kernel_beside_it_does_not(gyre):
    gate = gyre.folder / "gate"
    # Half of the partitions are each kernel's, so both have some of these.
    healthy = [[f"await {gate}", "attempt"]] * 7
    (killer, *others), server = queue_up(gyre, None, [["kill-group"], *healthy])
    restart_until_failed(server, killer, most=30, gate=gate)
    assert "to blame 3 times" in server.job(killer)["error"]
    gate.touch()
    with client_of(server) as client:
        assert [client.wait(job).result for job in others] == [b"1"] * 7


def test_it_takes_a_few_rounds_and_spares_the_job_that_waits_for_it(gyre):
    (caller,), server = queue_up(gyre, None, [["call deadly kill-group"]])
    assert restart_until_failed(server, caller, most=8) >= 4
    assert server.job(caller)["error"].startswith("the call to script")


def test_jobs_that_share_a_dozen_kills_all_succeed(gyre):
    gate, marks = gyre.folder / "gate", gyre.folder / "marks"
    jobs, server = queue_up(gyre, None, [[f"mark {marks}", f"await {gate}", "attempt"]] * 8)
    for _ in range(12):
        before = lines_in(marks)
        server.start()
        wait_until(lambda: lines_in(marks) > before, "a handler to start")
        os.killpg(server.pid, signal.SIGKILL)
        server.process.finish(-signal.SIGKILL)
    gate.touch()
    with client_of(server.start()) as client:
        assert [client.wait(job).result for job in jobs] == [b"1"] * 8


def test_a_healthy_job_costs_two_flushes_even_after_a_kill(gyre):
    server = gyre.serve("--kernels", 1)
    server.result("echo")
    server.kill()
    with client_of(server.start()) as client:
        for _ in range(50):
            client.wait(client.submit("echo"))
    assert total(scrape(server), "gyre_store_commit_seconds_count") == 2 * 50
