"""Every way to make a server hold bytes, all at once."""

from concurrent.futures import ThreadPoolExecutor

from gyre import JobSpec
from python_support import client_of
from slow_clients import (
    MB,
    MIB,
    SlowClients,
    assert_peak_under,
    await_answer,
    processes,
    read_json,
    succeed,
)


def test_idle_watchers_waits_and_a_large_cancel_stay_under_700_mib(server):
    pids = processes(server)
    with client_of(server) as client, SlowClients(server) as slow, ThreadPoolExecutor() as pool:
        for _ in client.submit_many(JobSpec("bulky", bytes(MIB)) for _ in range(800)):
            pass
        reader = client.watch("loud", "k")
        next(reader)
        for watch in [slow.watch("loud", "k") for _ in range(500)]:
            next(watch)
        for connection in [slow.http("/v1/actors/loud/k/events") for _ in range(500)]:
            await_answer(connection)
        job = client.submit("report")
        waits = [slow.http(f"/v1/jobs/{job.id}?wait=10m") for _ in range(2000)]
        reading = waits[::10]
        idle = set(waits) - set(reading)
        speeches = [client.submit("loud", key="k") for _ in range(5)]

        cancel = server.spawn("cancel", "--kind", "bulky")
        busy = [
            pool.submit(succeed, server, speeches, events=[b"e" * MB]),
            pool.submit(succeed, server, [job], result=b"r" * MB),
            pool.submit(lambda: [await_answer(connection) for connection in idle]),
            pool.submit(lambda: {read_json(connection)["result"] for connection in reading}),
            pool.submit(cancel.finish),
        ]
        served = 0
        while not all(each.done() for each in busy):
            assert client.wait(client.submit("echo", "hi")).result == b"hi"
            served += 1
        *_, results, cancelled = [each.result() for each in busy]

        assert served > 1
        assert len(cancelled.stdout.splitlines()) == 800
        assert all(list(next(reader).events) == [b"e" * MB] for _ in speeches)
        assert results == {"r" * MB}
    assert_peak_under(server, pids, 700)
