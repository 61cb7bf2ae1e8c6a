"""Workers and servers that are started again whenever they die."""

import textwrap
import time
from pathlib import Path

import pytest
from harness import wait_until
from python_support import client_of, start_python

PLUGIN = Path("tests/e2e/handlers/script.so").absolute()

# Forks a worker again and again, which is far quicker than starting Python. The processes write
# each start of a handler to the file `starts`.
REVIVER = """
import os, signal, sys, time, gyre

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def handle(job):
    with open("starts", "a") as starts:
        print(os.getpid(), job.payload.decode(), file=starts)
{body}

while True:
    if os.fork() == 0:
        worker = gyre.Worker(concurrency={slots})
        worker.handler("{kind}")(handle)
        worker.run()
        os._exit(0)
    os.wait()
"""


def keep_a_worker(server, kind, body, slots=16):
    """`body` is that of a handler of `job`, which may call die()."""
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return start_python(server, "-c", REVIVER.format(kind=kind, body=body, slots=slots))


def starts(server, payload):
    """The process of each start of the jobs with that payload."""
    path = server.gyre.folder / "starts"
    lines = path.read_text().splitlines() if path.exists() else []
    return [line.split()[0] for line in lines if line.split()[1:] == [payload]]


def finished(client, jobs):
    wait_until(lambda: all(client.get(job).finished for job in jobs), "the jobs to finish")
    return [client.get(job) for job in jobs]


def queue_up(gyre, store, scripts):
    """Stores jobs with no plugin to run them. Returns them, and a server that has the plugin."""
    first = gyre.serve("--kernels", 1, store=store)
    with client_of(first) as client:
        jobs = [client.submit("script", "\n".join(each), max_attempts=1).id for each in scripts]
    first.stop()
    return jobs, gyre.new_server("--kernels", 2, "--plugin", PLUGIN, store=first.store)


def restart_until_failed(server, job, most, gate=None):
    """Returns the number of deaths. The file `gate` exists once a server has lived for 3 s."""

    def dead_or_failed():
        if not server.process.running:
            return "dead"
        if gate and time.monotonic() > launched + 3:
            gate.touch()
        if "HTTP" not in server.output.read_text():
            return None
        try:
            return '"failed"' in server.serving().get(f"/v1/jobs/{job}")[1] and "failed"
        except (AssertionError, OSError):  # It died meanwhile.
            return None

    for deaths in range(most + 1):
        if gate:
            gate.unlink(missing_ok=True)
        launched = time.monotonic()
        server.launch()
        if wait_until(dead_or_failed) == "failed":
            return deaths
    pytest.fail(f"the job has killed the server {most + 1} times")
