"""Kernels die, multiply and are replaced, and the server goes on."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import jobs_pb2 as jobs
import pytest
from counters import assert_totals, counter_jobs, outcomes, read_lines
from harness import BINARY, PATIENCE, job_lines, wait_until
from node import (
    children,
    ended,
    kernel_pids,
    kill_kernel,
    logged,
    scrape,
    total,
    wait_for_kernels,
)


def connect(server):
    return grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)])


def submit(channel, **job):
    """Returns the job's result. Unlike gyre's own client, this one tries nothing again."""
    request = jobs.SubmitRequest(job=job, wait=True).SerializeToString()
    answer = channel.unary_unary("/gyre.v1.Jobs/Submit")(request, timeout=PATIENCE)
    return jobs.SubmitResponse.FromString(answer).job.result


@pytest.fixture
def linked(gyre):
    """A server that was started through a link, and a function that points the link elsewhere."""

    def install(script=None):
        new = gyre.folder / "new"
        if script is None:
            new.symlink_to(BINARY)
        else:
            new.write_text(f"#!/bin/sh\n{script}\n")
            new.chmod(0o755)
        new.replace(gyre.folder / "current")

    install()
    prefix = ["sh", "-c", 'exec ./current "$@"']
    return gyre.serve("--kernels", 2, "--json-logs", prefix=prefix), install


@pytest.fixture
def spoilt(linked, gyre):
    """A server whose next kernels exit at once, and a function that cures that."""
    server, install = linked
    install(f'[ -e spoilt ] && exit 7; exec "{BINARY}" "$@"')
    server.run("reload")
    (gyre.folder / "spoilt").touch()
    return server, (gyre.folder / "spoilt").unlink


def test_totals_are_exact_through_kills_scaling_and_reloads(gyre):
    server = gyre.serve("--kernels", 1)
    steps = [
        lambda: kill_kernel(server, 0),
        lambda: server.run("scale", 4),
        lambda: kill_kernel(server, 2),
        lambda: server.run("reload"),
        lambda: [kill_kernel(server, slot) for slot in (0, 3)],
        lambda: server.run("scale", 2),
        lambda: server.run("reload"),
        lambda: kill_kernel(server, 1),
    ]
    # Between steps the submitter is held by its full pipe, so the load outlasts them all.
    share = 20_000
    file, expected = counter_jobs(share * (len(steps) + 2), keys=500, idempotent=False)
    submitter = server.spawn("submit", "--file", "-", "--wait", stdin=file)
    printed = read_lines(submitter, 1)
    with ThreadPoolExecutor() as pool:
        for step in steps:
            reading = pool.submit(read_lines, submitter, share)
            step()
            printed += reading.result()
    assert submitter.running
    assert_totals(outcomes((printed + submitter.finish().stdout).splitlines()), expected)
    wait_for_kernels(server, 2)
    wait_until(lambda: len(children(server.pid)) == 2, "the old kernels to exit")


def test_a_dead_kernel_is_replaced_and_the_other_is_left_alone(gyre):
    server = gyre.serve("--kernels", 2, "--json-logs")
    before = kernel_pids(server)
    kill_kernel(server, 1)
    first, second = wait_for_kernels(server, 2)
    assert (first["pid"], first["restarts"], second["restarts"]) == (before[0], 0, 1)
    (death,) = logged(server, "was killed by SIGKILL")
    assert (death["level"], death["kernel"], death["pid"]) == ("error", 1, before[1])
    assert scrape(server)['gyre_kernel_restarts_total{reason="crash"}'] == 1


def test_a_stopped_kernel_is_replaced(gyre):
    server = gyre.serve("--kernels", 1, "--kill-after", "3s")
    (pid,) = kernel_pids(server)
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: ended(pid))
    assert server.result("echo", "again") == b"again"


def test_a_slot_that_stays_down_backs_off_and_loses_its_partitions(spoilt):
    server, cure = spoilt
    kill_kernel(server, 0)
    wait_until(lambda: [k["partitions"] for k in server.status()["kernels"]] == [0, 256])
    wait_until(lambda: server.status()["kernels"][0]["status"] == "down")
    file, expected = counter_jobs(200, keys=100, idempotent=False)
    printed = server.run("submit", "--file", "-", "--wait", stdin=file).stdout
    assert_totals(outcomes(printed.splitlines()), expected)
    assert "exited with status 7" in logged(server, "could not start")[0]["cause"]
    assert "exited with status 7" in server.run("scale", 3, status=3).stderr

    cure()
    wait_for_kernels(server, 2)


def test_the_ports_stay_open_with_no_kernel(spoilt):
    server, cure = spoilt
    for pid in kernel_pids(server):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: server.get("/readyz")[0] == 503)
    assert server.get("/healthz")[0] == 200
    client = server.spawn("submit", "echo", "held", "--wait")
    cure()
    assert client.finish().stdout == b"held"
    assert server.get("/readyz")[0] == 200


def test_one_old_connection_feeds_kernels_that_are_added(gyre):
    server = gyre.serve("--kernels", 1)
    with connect(server) as channel:
        submit(channel, kind="echo")
        server.run("scale", 3)
        before = scrape(server)
        for _ in range(100):
            submit(channel, kind="echo")
    after = scrape(server)
    for slot in range(3):
        commits = f'gyre_store_commit_seconds_count{{kernel="{slot}"}}'
        assert after[commits] - before[commits] >= 10


@pytest.mark.parametrize("kernels", [1, 2])
def test_a_reload_under_load_fails_no_request(gyre, kernels):
    server = gyre.serve("--kernels", kernels, "--json-logs")
    old = kernel_pids(server)
    reloaded = threading.Event()

    def count(channel, key):
        sent = 0
        while not reloaded.is_set():
            sent += 1
            assert submit(channel, kind="counter", key=key) == str(sent).encode()
        return sent

    with connect(server) as channel, ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(count, channel, f"k{n}") for n in range(4)]
        try:
            wait_until(lambda: total(scrape(server), "gyre_jobs_finished_total") > 20)
            server.process.signal(signal.SIGHUP)
            logged(server, "reloaded")
            server.run("reload")
            wait_until(lambda: len(children(server.pid)) == kernels, "the old kernels to exit")
        finally:
            reloaded.set()
        assert all(caller.result() > 0 for caller in callers)
    assert '"level":"error"' not in server.log
    assert not set(old) & set(kernel_pids(server))
    assert scrape(server)['gyre_kernel_restarts_total{reason="reload"}'] == 2 * kernels


def test_a_reload_runs_the_new_binary_or_keeps_the_old_kernels(linked, gyre):
    server, install = linked
    old = kernel_pids(server)
    install("exit 7")
    assert "exited with status 7" in server.run("reload", status=3).stderr
    (gyre.folder / "current").unlink()
    assert "current" in server.run("reload", status=3).stderr
    assert [kernel["pid"] for kernel in wait_for_kernels(server, 2)] == old
    assert server.result("echo", "still") == b"still"

    install(f'echo >>started; exec "{BINARY}" "$@"')
    server.run("reload")
    assert (gyre.folder / "started").read_text() == "\n\n"


def test_kernels_die_with_the_supervisor_and_a_new_one_starts_at_once(gyre):
    server = gyre.serve("--kernels", 2, "--enable", "spin")
    pids = kernel_pids(server)
    server.submit("spin", "3s")
    server.process.signal(signal.SIGKILL)
    server.start(same_port=True)
    assert all(map(ended, pids))
    assert server.result("echo", "back") == b"back"


def test_sigterm_lets_running_jobs_finish(gyre):
    server = gyre.serve("--kernels", 2, "--drain", "1h")
    pids = kernel_pids(server)
    file = job_lines({"kind": "sleep", "key": f"k{n}", "payload": "3s"} for n in range(8))
    ids = server.run("submit", "--file", "-", stdin=file).text.split()
    wait_until(lambda: all(server.job(id)["status"] in ("running", "succeeded") for id in ids))
    # As a terminal or systemd would: to the kernels too.
    os.killpg(server.pid, signal.SIGTERM)
    server.process.finish()
    assert all(map(ended, pids))
    # With no handler, a job that the drain had cut short would stay queued.
    server.flags += ("--disable", "sleep")
    server.start()
    assert {server.job(id)["status"] for id in ids} == {"succeeded"}


@pytest.mark.parametrize("kind, payload", [("sleep", "1h"), ("spin", "forever")])
def test_the_drain_has_an_end_and_keeps_the_job(gyre, kind, payload):
    server = gyre.serve("--kernels", 2, "--enable", "spin", "--drain", "1s", "--kill-after", "1h")
    job = server.submit(kind, payload)
    wait_until(lambda: total(scrape(server), "gyre_jobs", 'status="running"') == 1)
    server.stop()
    server.flags = ("--disable", "sleep")
    assert server.start().job(job)["status"] == "queued"


def test_a_draining_server_is_unready_and_sigint_ends_it(gyre):
    server = gyre.serve("--kernels", 1, "--drain", "1h")
    job = server.submit("sleep", "1h")
    wait_until(lambda: server.job(job)["status"] == "running")
    server.process.signal(signal.SIGTERM)
    wait_until(lambda: server.get("/readyz") == (503, "shutting down\n"))
    assert server.get("/healthz")[0] == 200
    server.process.signal(signal.SIGINT)
    server.process.finish()


def test_children_that_it_did_not_start_are_reaped(gyre):
    # They reach it through exec here, as orphans reach PID 1.
    server = gyre.serve("--kernels", 1, prefix=["sh", "-c", 'true & sleep 600 & exec "$0" "$@"'])
    kernels = kernel_pids(server)
    wait_until(lambda: len(children(server.pid)) == 2)
    (stranger,) = set(children(server.pid)) - set(kernels)
    os.kill(stranger, signal.SIGKILL)
    wait_until(lambda: children(server.pid) == kernels)


def test_a_range_follows_the_load_and_scale_may_leave_it(gyre):
    server = gyre.serve("--kernels", "1..2", "--enable", "spin", "--drain", "0")
    assert len(kernel_pids(server)) == 1
    server.run(
        "submit", "--file", "-", stdin=job_lines([{"kind": "spin", "payload": "20ms"}] * 20000)
    )
    wait_until(lambda: scrape(server)["gyre_kernels"] == 2)
    server.run("scale", 3)
    assert len(kernel_pids(server)) == 3
