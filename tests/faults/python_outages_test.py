"""A Python client and worker lose and double nothing while the server comes and goes."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from gyre import AsyncClient, JobSpec, Worker
from harness import PATIENCE, wait_until
from node import outages_of
from python_support import client_of, working

KEYS = [f"k{number}" for number in range(20)]
ROUND = [JobSpec("add", key=key) for key in KEYS] * 5


def add(job):
    total = int(job.state or 0) + 1
    job.set_state(total)
    job.send("counter", key=job.key)
    return total


async def add_async(job):
    return add(job)


def submit_in_bulk(server, finished, enough):
    with client_of(server) as client:
        while not enough.is_set():
            finished.extend(client.submit_many(ROUND, wait=True))


def submit_from_tasks(server, finished, enough):
    async def lane(client, key):
        while not enough.is_set():
            finished.append(await client.wait(await client.submit("add", key=key)))

    async def main():
        async with AsyncClient(server.address, patience=PATIENCE) as client:
            await asyncio.gather(*(lane(client, key) for key in KEYS))

    asyncio.run(main())


@pytest.mark.parametrize(
    "submit, handler",
    [(submit_in_bulk, add_async), (submit_from_tasks, add)],
    ids=["bulk", "tasks"],
)
def test_a_reload_killed_kernels_and_restarts(server, submit, handler):
    worker = Worker(server.address, concurrency=50)
    worker.handler("add")(handler)
    finished, enough = [], threading.Event()

    def wait_for_progress():
        """Past a whole round, so that some of the jobs were submitted after the fault."""
        goal = len(finished) + 2 * len(ROUND)
        wait_until(lambda: len(finished) > goal or submitting.done(), "progress")
        assert not submitting.done(), submitting.exception()

    with working(worker), ThreadPoolExecutor(1) as pool:
        submitting = pool.submit(submit, server, finished, enough)
        try:
            for fault in outages_of(server):
                wait_for_progress()
                fault()
            wait_for_progress()
        finally:
            enough.set()
        submitting.result(PATIENCE)

    with client_of(server) as client:
        for key in KEYS:
            totals = [int(job.result) for job in finished if job.key == key]
            assert totals == list(range(1, len(totals) + 1))
            assert int(client.state("add", key).data) == len(totals)
            wait_until(lambda: int(client.state("counter", key).data) >= len(totals), "follow-ups")
            assert int(client.state("counter", key).data) == len(totals)


def test_a_client_keeps_its_connection_while_nothing_fails(server):
    def clients_ports():
        """Linux lists those of closed connections too, for a minute."""
        port = f":{int(server.address.rpartition(':')[2]):04X}"
        tables = "".join(Path(f"/proc/net/{name}").read_text() for name in ("tcp", "tcp6"))
        rows = [line.split() for line in tables.splitlines()]
        return {row[1] for row in rows if row[2].endswith(port)}

    before = clients_ports()
    with client_of(server) as client:
        for wait in [True, False] * 10:
            [job] = client.submit_many([JobSpec("sleep", "0s" if wait else "1h")], wait=wait)
            next(client.watch("counter", "k"))
            if not wait:
                with pytest.raises(TimeoutError):
                    client.wait(job, timeout=0.01)
                client.cancel(job)
        assert len(clients_ports() - before) == 1
