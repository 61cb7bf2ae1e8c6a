"""nginx stands between clients and the server, with the shipped configuration."""

import asyncio
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from gyre import AsyncClient, Client, JobSpec, Tls, Worker
from harness import PATIENCE, job_lines, wait_until
from nginx import Nginx
from node import ended
from python_support import Gate, working


@pytest.fixture
def proxy(gyre):
    return Nginx(gyre)


def through(proxy, kind, **options):
    tls = Tls(ca=proxy.caller.trusts.cert)
    return kind(proxy.address, token=proxy.caller.token, tls=tls, **options)


def kill_the_kernel(proxy):
    pid = wait_until(lambda: proxy.direct("status", "--json").json["kernels"][0]["pid"])
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: ended(pid), "the kernel to end")


# As nginx is by default: after a reload its old processes keep their calls, and reset each one
# once it has been quiet for too long.
LINGERING = {"worker_shutdown_timeout 10s": "#", "grpc_read_timeout 1h": "grpc_read_timeout 3s"}

with_each_fault = pytest.mark.parametrize(
    "changes, fault",
    [({}, Nginx.reload), (LINGERING, Nginx.reload), ({}, kill_the_kernel)],
    ids=["a reload closes connections", "a reload resets calls", "a kernel dies"],
)


@with_each_fault
def test_python_clients_and_workers_go_on(gyre, changes, fault):
    proxy = Nginx(gyre, changes)
    worker, gate = through(proxy, Worker, concurrency=1), Gate()

    @worker.handler("tally")
    def tally(job):
        gate(job)
        job.set_state(total := int(job.state or 0) + 1)
        return total

    async def wait_async(job):
        async with through(proxy, AsyncClient, patience=PATIENCE) as client:
            return await client.wait(job)

    client = through(proxy, Client, patience=PATIENCE)
    with ThreadPoolExecutor(3) as pool, client, working(worker):
        first = client.submit("tally", key="k")
        waits = [pool.submit(client.wait, first), pool.submit(asyncio.run, wait_async(first))]
        many = pool.submit(list, client.submit_many([JobSpec("tally", key="k")] * 20, wait=True))
        watch = client.watch("tally", "k")
        try:
            assert next(watch).state == b""
            gate.wait_for(1)
            wait_until(lambda: len(list(client.list(kind="tally"))) == 21, "the jobs to arrive")
            fault(proxy)
            assert next(watch).state == b""
        finally:
            gate.open()
        assert [wait.result(PATIENCE).result for wait in waits] == [b"1", b"1"]
        assert [int(job.result) for job in many.result(PATIENCE)] == list(range(2, 22))
        assert len(list(client.list(kind="tally"))) == 21


@with_each_fault
def test_commands_go_on(gyre, changes, fault):
    proxy = Nginx(gyre, changes)

    def listed():
        return proxy.direct("list", "--kind", "tally", "--json").json_lines

    script = """touch started; until [ -e open ]; do sleep 0.05; done
                printf + >>"$GYRE_STATE_FILE"; wc -c <"$GYRE_STATE_FILE" """
    worker = proxy.spawn("work", "tally", "--", "sh", "-c", script)
    wait = proxy.spawn("wait", "--json", proxy.run("submit", "tally", "--key", "k").text.strip())
    jobs = job_lines([{"kind": "tally", "key": "k"}] * 5)
    many = proxy.spawn("submit", "--file", "-", "--wait", "--json", stdin=jobs)
    watch = proxy.spawn("watch", "tally", "k")
    assert watch.readline() == b"state\t\n"
    wait_until(lambda: (proxy.gyre.folder / "started").exists() and len(listed()) == 6)
    fault(proxy)
    assert watch.readline() == b"state\t\n"
    (proxy.gyre.folder / "open").touch()
    assert int(wait.finish().json["result"]) == 1
    assert [int(job["result"]) for job in many.finish().json_lines] == [2, 3, 4, 5, 6]
    assert [job["attempt"] for job in listed()] == [1] * 6
    worker.signal(signal.SIGTERM)
    worker.finish()


def test_each_job_is_accepted_once_while_nginx_reloads_again_and_again(proxy):
    def reload():
        for _ in range(3):
            before = len(totals)
            wait_until(lambda: len(totals) > before or over, "results")
            proxy.reload()

    def jobs():
        while not reloads.done():
            yield JobSpec("counter", key="k")

    totals, over = [], False
    with ThreadPoolExecutor(1) as pool, through(proxy, Client, patience=PATIENCE) as client:
        reloads = pool.submit(reload)
        try:
            for job in client.submit_many(jobs(), wait=True):
                totals.append(int(job.result))
        finally:
            over = True
        reloads.result()
        assert totals == list(range(1, len(totals) + 1))
        assert int(client.state("counter", "k").data) == len(totals)


def test_nginxs_own_limits_are_out_of_the_way(proxy):
    async def main():
        async with through(proxy, AsyncClient, patience=PATIENCE) as client:
            parked = await client.submit("parked")
            waits = [asyncio.create_task(client.wait(parked)) for _ in range(200)]
            large = [JobSpec("echo", bytes(1 << 20))] * 3
            sizes = [len(job.result) async for job in client.submit_many(large, wait=True)]
            assert sizes == [1 << 20] * 3
            await client.cancel(parked)
            await asyncio.gather(*waits, return_exceptions=True)

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_http_and_its_events_pass(proxy):
    headers = {**dict(proxy.caller.metadata), "Origin": proxy.http}
    with proxy.caller.http(proxy) as connection:
        body = json.dumps({"kind": "echo", "payload": "x" * (1 << 20)})
        connection.request("POST", "/v1/jobs?wait=1h", body, headers)
        assert len(json.load(connection.getresponse())["result"]) == 1 << 20
        connection.request("GET", "/v1/actors/counter/a%2Fb/events", headers=headers)
        assert b"event: state\n" in connection.getresponse()
    assert proxy.caller.but(token=None).fetch(proxy, "/v1/jobs")[0] == 401
