"""examples/orders, and jobs that signal each other, while what runs them is killed."""

import json
import random
import signal
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from cluster import start_nodes
from gyre import JobFailed, Worker
from harness import PATIENCE, wait_until
from node import kill_kernel
from python_support import client_of, start_python, working

ORDERS = Path("examples/orders").absolute()
sys.path.insert(0, str(ORDERS))

import orders  # noqa: E402
import shop  # noqa: E402

# The worker, with SIGKILL as soon as it has an entry on disk. It notes each step that it runs.
DYING_WORKER = """
import os, orders, shop
from gyre._replay import Replay
def die(*_):
    os.kill(os.getpid(), 9)
def move(key, amounts, move=shop._move):
    print(key, flush=True)
    move(key, amounts)
Replay.recorded, shop._move = die, move
orders.worker._concurrency = 1
orders.worker.run()
"""


@pytest.fixture(autouse=True)
def ledger(gyre, monkeypatch):
    gyre.env["SHOP_LEDGER"] = str(gyre.folder / "shop.db")
    monkeypatch.setenv("SHOP_LEDGER", gyre.env["SHOP_LEDGER"])


def test_an_order_is_right_with_its_worker_killed_after_every_entry(gyre):
    server = gyre.serve("--kernels", 2, "--worker-timeout", "2s")
    env = {"PYTHONPATH": f"{ORDERS}:{gyre.env['PYTHONPATH']}"}
    with client_of(server) as client:
        job = client.submit("order", {"card": "ada", "items": ["samovar", "tea"]})
        client.signal(job, "approval", "yes")
        steps, deaths = [], 0
        while True:
            worker = start_python(server, "-c", DYING_WORKER, env=env)
            wait_until(lambda: not worker.running or client.get(job).finished)
            if worker.running:
                break
            steps += worker.finish(-signal.SIGKILL).text.split()
            deaths += 1
        assert len(json.loads(client.wait(job).result)) == 2
    # Four steps, the approval and two children.
    assert deaths == 7 and len(steps) == len(set(steps)) == 4
    assert shop.balances() == {"paid by ada": 904, "shipped samovar": 1, "shipped tea": 1}


class Watched:
    """A job that notes any step which runs although it was recorded before the attempt began."""

    def __init__(self, job, recorded, repeated):
        self._job, self._recorded, self._repeated = job, recorded, repeated
        self._known = set(recorded.setdefault(job.id, set()))

    def __getattr__(self, name):
        return getattr(self._job, name)

    def step(self, name, function, **options):
        def watched():
            if name in self._known:
                self._repeated.append(self._job.step_id)
            return function()

        value = self._job.step(name, watched, **options)
        self._recorded[self._job.id].add(name)
        return value


def tally(job):
    """Each child reports by a signal, by its result and by a follow-up."""
    children = [job.spawn("report", [job.id, n]) for n in range(3)]
    signalled = sorted(int(job.receive("report")) for _ in children)
    results = list(map(int, job.join(children)))
    with suppress(TimeoutError):
        signalled.append(int(job.receive("report", timeout=0)))
    return signalled, results


def report(job):
    parent, n = json.loads(job.payload)
    job.signal(parent, "report", n)
    job.send("counter", key="reports")
    return n


class Trade(ExitStack):
    """Has workers on some servers take orders from customers who keep books of their own."""

    def __init__(self, servers):
        super().__init__()
        self.client = self.enter_context(client_of(servers[0]))
        self.books, self.rounds, self.repeated = Counter(), 0, []
        self._lock, self._stop, recorded = threading.Lock(), threading.Event(), {}
        for server in servers:
            worker = Worker(server.address, drain=0)
            for kind, handler in dict(order=orders.order, ship=orders.ship).items():
                worker.handler(kind)(
                    lambda job, h=handler: h(Watched(job, recorded, self.repeated))
                )
            worker.handler("tally")(tally)
            worker.handler("report")(report)
            self.enter_context(working(worker))
        threads = self.enter_context(ThreadPoolExecutor(6))
        self.callback(self._stop.set)
        self._customers = [threads.submit(self._shop, random.Random(n)) for n in range(6)]

    def _shop(self, dice):
        while not self._stop.is_set():
            items = ["samovar", *dice.choices(["tea", "kettle"], k=dice.randrange(3))]
            job = self.client.submit("order", {"card": "ada", "items": items})
            tallied = self.client.submit("tally")
            approved = dice.random() < 0.7
            self.client.signal(job, "approval", "yes" if approved else "no")
            if approved:
                self.client.wait(job, PATIENCE)
            else:
                with pytest.raises(JobFailed, match="not approved"):
                    self.client.wait(job, PATIENCE)
            assert len(self.client.tree(job).children) == len(items) * approved
            assert json.loads(self.client.wait(tallied, PATIENCE).result) == [[0, 1, 2]] * 2
            with self._lock:
                self.rounds += 1
                for item in items * approved:
                    self.books.update({f"shipped {item}": 1, "paid by ada": shop.PRICES[item]})

    def flows(self, rounds):
        enough = self.rounds + rounds

        def flowing():
            for customer in self._customers:
                assert not customer.done(), customer.result()
            return self.rounds >= enough

        wait_until(flowing, "more orders")

    def audit(self):
        self._stop.set()
        for customer in self._customers:
            customer.result(PATIENCE)
        assert not self.repeated
        assert shop.balances() == self.books
        parcels = sum(count for account, count in self.books.items() if "shipped" in account)
        for kind, count in ("ship", parcels), ("report", 3 * self.rounds):
            assert [job.status for job in self.client.list(kind=kind)] == ["succeeded"] * count
        reports = b"%d" % (3 * self.rounds)
        wait_until(lambda: self.client.state("counter", "reports").data == reports)


def test_the_totals_are_right_while_kernels_are_killed(gyre):
    server = gyre.serve("--kernels", 3, "--worker-timeout", "2s")
    with Trade([server]) as trade:
        for slot in random.sample([0, 1, 2] * 2, 6):
            trade.flows(random.randrange(6, 15))
            kill_kernel(server, slot)
        trade.flows(10)
        trade.audit()


def test_the_totals_are_right_while_nodes_are_killed(postgres, gyre):
    nodes = start_nodes(gyre, postgres, 1, 1, 1)
    with Trade(nodes) as trade:
        for node in random.sample(nodes, 2):
            trade.flows(random.randrange(6, 15))
            node.kill()
            node.start(same_port=True)
        trade.flows(10)
        trade.audit()
