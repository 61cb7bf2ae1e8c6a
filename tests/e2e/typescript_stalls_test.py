"""A handler that blocks a Node.js worker's loop is named, and the worker keeps its jobs."""

import signal

import pytest
import typescript
from gyre import Client
from harness import PATIENCE, wait_until
from node import kill_kernel, scrape, total
from working import reach

SOURCE = typescript.package() / "test/programs/blocker.ts"


def start(server, name, *kinds, options=""):
    env = {"NODE_OPTIONS": f"--enable-source-maps {options}"}
    return typescript.start(server, "blocker", name, *kinds, env=env)


def stop(worker):
    """Gives the ids of the jobs that it has started."""
    worker.signal(signal.SIGTERM)
    return worker.finish().text.split()


def frame_of(function):
    lines = SOURCE.read_text().splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"// line of {function}"))
    return f"{function} at {SOURCE.resolve()}:{number}"


def wait_for_stall(server, **wanted):
    def matching():
        stalls = server.run("stalls", "--json").json_lines
        return [stall for stall in stalls if wanted.items() <= stall.items()]

    return wait_until(matching, f"a stall with {wanted}")[-1]


@pytest.mark.parametrize(
    "kind, function", [("busy", "spin"), ("asleep", "doze"), ("step", "doze"), ("child", "shell")]
)
def test_a_block_is_named_while_it_lasts(server, tmp_path, kind, function):
    release = str(tmp_path / "release")
    worker = start(server, "w")
    reach(server, server.submit("polite", release), "running")
    job = server.submit(kind, release, "--key", "k")

    named = {"worker": "w", "job": job, "kind": kind, "key": "k", "line": frame_of(function)}
    wait_for_stall(server, ongoing=True, **named)
    wait_until(lambda: total(scrape(server), "gyre_worker_lag_seconds") > 1, "the lag to grow")

    open(release, "w").close()
    assert wait_for_stall(server, ongoing=False, **named)["seconds"] > 1
    assert job in stop(worker)
    assert worker.log == ""


def test_a_block_in_a_callback_is_blamed_on_no_job(server, tmp_path):
    release = str(tmp_path / "release")
    start(server, "w")
    reach(server, server.submit("polite", release), "running")
    server.submit("timer", release)
    assert not wait_for_stall(server, ongoing=True, line=frame_of("doze"))["job"]


def test_a_short_block_is_reported_once_it_is_over(server):
    start(server, "w")

    # The first may come before the thread has started.
    def reported():
        server.result("brief", "")
        return [s for s in server.run("stalls", "--json").json_lines if s["kind"] == "brief"]

    assert "blocker.ts" in wait_until(reported, "a stall")[0]["line"]


def test_a_block_past_the_timeout_loses_and_doubles_no_job(gyre, tmp_path):
    server = gyre.serve("--worker-timeout", "3s", "--kernels", 2)
    release = str(tmp_path / "release")
    with Client(server.address) as client:
        # More than the leases that the watchdog has room for at first.
        held = [client.submit("polite", release).id for _ in range(300)]
        blocked = start(server, "blocked")
        # Jobs without a key have no order, so the one that blocks could overtake these.
        started = [blocked.readline().decode().strip() for _ in held]
        held.append(client.submit("asleep", release).id)
        wait_for_stall(server, job=held[-1], ongoing=True)
        unread = [client.submit("quick", "").id for _ in range(5)]

        other = start(server, "other", "quick", "polite")
        for job in unread:
            reach(server, job, "succeeded")
        wait_until(lambda: "was silent" in server.log, "the worker's own stream to be cut off")
        kill_kernel(server, 0)
        server.run("reload")
        # Past the time for which a lease outlives its stream.
        since = wait_for_stall(server, job=held[-1], ongoing=True)["seconds"]
        wait_until(
            lambda: wait_for_stall(server, job=held[-1])["seconds"] > since + 4, "the block to last"
        )

        open(release, "w").close()
        assert {client.wait(job, timeout=PATIENCE).attempt for job in held} == {1}
    assert sorted(started + stop(blocked)) == sorted(held)
    assert sorted(stop(other)) == sorted(unread)


def test_the_thread_does_not_run_what_the_application_preloads(server, tmp_path):
    preload = tmp_path / "preload.cjs"
    preload.write_text('require("fs").writeSync(1, "preloaded\\n");')
    worker = start(server, "w", options=f"--require {preload}")
    job = server.submit("asleep", str(tmp_path / "release"))
    wait_for_stall(server, job=job, ongoing=True)
    (tmp_path / "release").touch()
    assert stop(worker) == ["preloaded", job]
