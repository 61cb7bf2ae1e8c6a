"""Runs Python workers and programs against a server, for the tests of the package."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from gyre import Client, JobFailed
from harness import PATIENCE, Process, wait_until


def client_of(server):
    return Client(server.address, patience=PATIENCE)


def start_python(server, *args, env=None, **popen):
    """Starts `python3 ARGS`, which the harness ends with the test."""
    gyre = server.gyre
    env = {**gyre.env, "GYRE_SERVER": server.address, "PYTHONUNBUFFERED": "1", **(env or {})}
    log = gyre.folder / f"process{len(gyre.processes)}.log"
    words = [sys.executable, *map(os.fspath, args)]
    gyre.processes.append(Process(words, log, env=env, **{"cwd": gyre.folder, **popen}))
    return gyre.processes[-1]


@contextmanager
def working(worker):
    """Runs a Worker on a thread."""
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(worker.run)
        try:
            yield worker
        finally:
            worker.stop()
            run.result(PATIENCE)


class Gate:
    """Holds up the handlers that pass through it until it is opened, and counts them."""

    def __init__(self):
        self.arrived = []
        self._open = threading.Event()

    def __call__(self, job):
        self.arrived.append(job)
        assert self._open.wait(PATIENCE)
        return job.payload

    def wait_for(self, count):
        wait_until(lambda: len(self.arrived) >= count, f"{count} jobs to start")

    def open(self):
        self._open.set()


def result_of(client, *args, **fields):
    return client.wait(client.submit(*args, **fields), PATIENCE).result


def failure_of(client, job):
    with pytest.raises(JobFailed) as caught:
        client.wait(job, PATIENCE)
    return caught.value.job


def reach(client, job, status):
    wait_until(lambda: client.get(job).status == status, f"the job to be {status}")
