"""Through crashes, reloads and rescales, a concurrency is never exceeded and no permit is lost."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest
from cluster import wait_for_cluster
from coordinator import coordinator_first, replacing_coordinator, start_three_nodes
from gyre import Client, ServerWarning
from harness import wait_until
from node import frozen, kill_kernel, wait_for_kernels
from third_party import KIND, third_party
from working import submit_all

LIMIT = 4
# Any one worker could break the limit.
SLOTS = 2 * LIMIT


@dataclass(eq=False)
class Visit:
    """One attempt's request."""

    worker: int
    # The visits that were open when it came.
    company: list
    released: threading.Event = field(default_factory=threading.Event)
    killed: bool = False


class Room:
    """Keeps each request open until it is released, and answers it with its number."""

    def __init__(self):
        self.lock = threading.Lock()
        self.visits = []
        self.dead_workers = set()
        self.holding = True

    def __call__(self, _tenant, worker):
        with self.lock:
            if worker in self.dead_workers:
                return 500, ""
            number = len(self.visits)
            self.visits.append(visit := Visit(worker, self.open_visits()))
            if not self.holding:
                visit.released.set()
        visit.released.wait()
        return 200, str(number)

    def open_visits(self):
        return [visit for visit in self.visits if not visit.released.is_set()]

    def await_full(self):
        """Returns the open visits, oldest first."""
        wait_until(lambda: len(self.open_visits()) >= LIMIT, "the full concurrency")
        return self.open_visits()

    def kill(self, worker):
        """Its attempts end with it."""
        with self.lock:
            self.dead_workers.add(worker.pid)
            worker.kill()
            for visit in self.open_visits():
                if visit.worker == worker.pid:
                    visit.killed = True
                    visit.released.set()

    def stop_holding(self):
        with self.lock:
            self.holding = False
            for visit in self.visits:
                visit.released.set()

    def most_leases(self, results):
        """An attempt that was revoked may run on without a lease, so it does not count.

        One whose number became its job's result had its lease from start to end.
        """
        leased = {self.visits[int(result)] for result in results}
        leased |= {visit for visit in self.visits if visit.killed}
        return max(1 + len(leased.intersection(visit.company)) for visit in leased)


class Trial:
    def __init__(self, room, party, nodes):
        self.room = room
        self.party = party
        # Its commands go to this one, which must outlive the others.
        self.node = nodes[-1]
        self.node.run("limit", "set", "room", "--kind", KIND, "--concurrency", LIMIT)
        self.ids = submit_all(self.node, [{"kind": KIND, "group": "acme"}] * 200)
        self.workers = {party.start_worker(node, SLOTS): node for node in nodes}

    @contextmanager
    def upset(self):
        """The block begins with all permits in use, and one of them on its way back."""
        self.room.await_full()[-1].released.set()
        yield
        wait_until(lambda: self.permits_in_use() >= LIMIT, "the coordinator to count all permits")
        # The oldest attempts stay, so a coordinator that had forgotten them would lend too many.
        for _ in range(LIMIT):
            self.room.await_full()[-1].released.set()
        for visit in self.room.await_full():
            visit.released.set()
        self.room.await_full()

    def permits_in_use(self):
        listed = self.node.run("limit", "list", "--json", status=None)
        return listed.json["in_use"] if listed.status == 0 else 0

    def replace_busy_worker(self):
        pid = self.room.open_visits()[0].worker
        [worker] = [worker for worker in self.workers if worker.pid == pid]
        self.room.kill(worker)
        node = self.workers.pop(worker)
        self.workers[self.party.start_worker(node, SLOTS)] = node

    def kill_worker_of(self, node):
        [worker] = [worker for worker, its_node in self.workers.items() if its_node is node]
        self.room.kill(worker)

    def finish(self):
        self.room.stop_holding()
        finished = self.node.run("wait", "--json", *self.ids).json_lines
        assert self.room.most_leases(job["result"] for job in finished) == LIMIT


@pytest.fixture
def start_trial():
    room = Room()
    with third_party(room) as party:
        yield lambda nodes: Trial(room, party, nodes)
        room.stop_holding()


def test_three_nodes(postgres, gyre, start_trial):
    nodes = start_three_nodes(gyre, postgres)
    trial = start_trial(nodes)
    with trial.upset():
        trial.replace_busy_worker()
    with trial.upset():
        kill_kernel(nodes[1], 0)
        nodes = coordinator_first(postgres, nodes)
    with trial.upset(), replacing_coordinator(postgres):
        kill_kernel(nodes[0], 0)
    nodes = coordinator_first(postgres, nodes)
    with trial.upset(), replacing_coordinator(postgres):
        nodes[0].run("reload")
    with trial.upset():
        nodes[1].run("scale", 2)
        nodes = coordinator_first(postgres, nodes)
    trial.node = nodes[1]
    with trial.upset(), replacing_coordinator(postgres):
        nodes[0].kill()
        trial.kill_worker_of(nodes[0])
    trial.finish()


def test_one_server(server, start_trial):
    trial = start_trial([server, server])
    # One of the two is the coordinator.
    for slot in range(2):
        with trial.upset():
            kill_kernel(server, slot)
            wait_for_kernels(server, 2)
    for command in ["reload"], ["scale", 3], ["scale", 1]:
        with trial.upset():
            server.run(*command)
    # Nobody is left to report that this worker has gone.
    with trial.upset():
        server.kill()
        trial.replace_busy_worker()
        server.start(same_port=True)
    with trial.upset():
        trial.replace_busy_worker()
    trial.finish()


def test_every_change_warns_of_a_kernel_that_has_not_confirmed_it(gyre, postgres):
    first = gyre.serve("--kernels", 1, store=postgres.url)
    other = gyre.serve("--kernels", 1, "--lease", "1h", store=postgres.url)
    wait_for_cluster([first, other])
    with Client(first.address) as client:
        for name in "one", "two":
            client.set_limit(name, "echo", concurrency=1)
        with frozen(other):
            for words in ["limit", "remove", "one"], ["group", "set", "acme", "--weight", 2]:
                assert "has not confirmed" in gyre.run(*words, "--server", first.address).stderr
            with pytest.warns(ServerWarning, match="has not confirmed"):
                client.remove_limit("two")
            with pytest.warns(ServerWarning, match="has not confirmed"):
                client.set_group("acme", weight=3)
