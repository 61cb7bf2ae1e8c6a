"""A service manager signals a worker and all of its children together, as systemd does."""

import os
import signal
import time

import pytest
from harness import wait_until
from node import ended
from python_support import start_python

PYTHON_WORKER = """
import subprocess, sys, gyre
kind, script = sys.argv[1:]
worker = gyre.Worker(drain=3600)
worker.handler(kind)(lambda job: subprocess.run(["sh", "-c", script], check=True).returncode)
worker.run()
"""


def command_worker(server, kind, script):
    return server.spawn("work", kind, "--drain", "1h", "--", "sh", "-c", script)


def python_worker(server, kind, script):
    return start_python(server, "-c", PYTHON_WORKER, kind, script)


def start_job(server, start_worker, setup):
    """Returns the worker, the job's id and the pid of its command."""
    kind = f"kind{len(server.gyre.processes)}"
    script = f"{setup}; echo $$ >{kind}.new; mv {kind}.new {kind}; while :; do sleep 0.05; done"
    worker = start_worker(server, kind, script)
    job = server.submit(kind, "--max-attempts", 1)
    wait_until((server.gyre.folder / kind).exists, "the command to start")
    return worker, job, int((server.gyre.folder / kind).read_text())


@pytest.mark.parametrize("start_worker", [command_worker, python_worker])
@pytest.mark.parametrize(
    "setup, worker_first",
    [
        (":", True),
        (":", False),
        ("trap 'exit 143' TERM", False),
        ("trap 'sleep 1; exit 1' TERM", True),
    ],
)
def test_the_job_is_handed_back(shared_server, start_worker, setup, worker_first):
    def stop_both():
        worker, job_id, command = start_job(shared_server, start_worker, setup)
        began = time.monotonic()
        if worker_first:
            worker.signal(signal.SIGTERM)
        os.kill(command, signal.SIGTERM)
        if not worker_first:
            wait_until(lambda: ended(command), "the command to end")
            worker.signal(signal.SIGTERM)
        # A busy machine may keep the two signals so far apart that they are not one stop.
        together = time.monotonic() - began < 0.5
        worker.finish()
        return together and job_id

    job = shared_server.job(wait_until(stop_both, "two signals to be sent together"))
    assert job["status"] == "queued" and "errors" not in job


@pytest.mark.parametrize("start_worker", [command_worker, python_worker])
def test_a_signal_for_the_command_alone_fails_its_attempt(shared_server, start_worker):
    worker, job_id, command = start_job(shared_server, start_worker, ":")
    os.kill(command, signal.SIGTERM)
    assert "SIGTERM" in shared_server.run("wait", job_id, status=1).text
    assert worker.running


@pytest.mark.parametrize(
    "action, status",
    [("exit 0", "succeeded"), ("exit 65", "failed"), ("echo 1h >$RETRY; exit 1", "failed")],
)
def test_what_a_command_asks_for_still_counts(shared_server, action, status):
    setup = f"RETRY=$GYRE_RETRY_AFTER_FILE; trap '{action}' TERM"
    worker, job_id, command = start_job(shared_server, command_worker, setup)
    worker.signal(signal.SIGTERM)
    wait_until(lambda: "taking no more jobs" in worker.log, "the worker to drain")
    os.kill(command, signal.SIGTERM)
    worker.finish()
    assert shared_server.job(job_id)["status"] == status
