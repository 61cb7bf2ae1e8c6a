"""A TypeScript client and worker lose and double nothing while the server comes and goes."""

import signal

import typescript
from gyre import Client
from harness import wait_until
from node import outages_of

KEYS = "0123"


def test_a_reload_killed_kernels_and_restarts(server):
    ledger = typescript.start(server, "ledger")
    with Client(server.address, patience=None) as client:

        def totals(kind):
            assert ledger.running, ledger.log
            return [int(client.state(kind, key).data or 0) for key in KEYS]

        def wait_for_progress():
            before = totals("add")
            # Past a whole round of submissions, so that some were made after the fault.
            wait_until(lambda: all(a > b + 20 for a, b in zip(totals("add"), before)), "progress")

        for fault in [lambda: server.run("reload"), *outages_of(server)]:
            wait_for_progress()
            fault()
        wait_for_progress()

        ledger.signal(signal.SIGUSR2)
        told = ledger.finish().json
        for key, results in zip(KEYS, told, strict=True):
            assert results == list(range(1, len(results) + 1))
            for kind in ["add", "audit"]:
                assert int(client.state(kind, key).data) == len(results)
