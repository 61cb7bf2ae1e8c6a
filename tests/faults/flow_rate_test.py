"""A third party's rate limit is never broken, while workers, kernels and servers are killed."""

import threading
import time

import pytest
from coordinator import coordinator_first, replacing_coordinator, start_three_nodes
from harness import wait_until
from node import kill_kernel
from third_party import KIND, third_party
from working import submit_all

TENANTS = ["acme", "globex"]
# Two seconds hold at most 41 leases. Older leases that have not yet made their request are no more
# than there are slots, so with up to 9 slots no delay of a busy machine can cause a 429.
SLOTS_OF_EACH_OF_THREE_WORKERS = 3


class Quota:
    """Allows each tenant 50 requests in any two seconds."""

    def __init__(self):
        self.lock = threading.Lock()
        self.times = {tenant: [] for tenant in TENANTS}
        self.refused = []

    def __call__(self, tenant, _worker):
        with self.lock:
            times = self.times[tenant]
            times.append(time.monotonic())
            if len(times) > 50 and times[-1] - times[-51] <= 2:
                self.refused.append((tenant, len(times)))
                return 429, ""
        return 200, tenant

    def await_requests(self, count):
        wait_until(lambda: min(map(len, self.times.values())) >= count, f"{count} requests each")
        assert self.refused == []


class Traffic:
    def __init__(self, party, nodes, jobs_each):
        self.party = party
        nodes[0].run("limit", "set", "api", "--kind", KIND, "--each-group", "--rate", "20/s")
        self.jobs = [{"kind": KIND, "group": tenant} for tenant in TENANTS] * jobs_each
        self.ids = submit_all(nodes[0], self.jobs)
        self.workers = [self.start_worker(node) for node in nodes]

    def start_worker(self, node):
        return self.party.start_worker(node, SLOTS_OF_EACH_OF_THREE_WORKERS)

    def kill_worker(self, number, replacement_at):
        self.workers[number].kill()
        self.workers[number] = self.start_worker(replacement_at)

    def finish(self, node):
        finished = node.run("wait", "--json", *self.ids).json_lines
        assert [job["result"] for job in finished] == [job["group"] for job in self.jobs]


@pytest.fixture
def quota():
    return Quota()


@pytest.fixture
def party(quota):
    with third_party(quota) as party:
        yield party


def test_three_nodes(postgres, gyre, party, quota):
    nodes = start_three_nodes(gyre, postgres)
    traffic = Traffic(party, nodes, jobs_each=220)
    quota.await_requests(20)
    traffic.kill_worker(1, replacement_at=nodes[1])
    quota.await_requests(40)
    kill_kernel(nodes[2], 0)
    quota.await_requests(80)
    victim, _, _ = coordinator_first(postgres, nodes)
    with replacing_coordinator(postgres):
        kill_kernel(victim, 0)
    quota.await_requests(140)
    victim, second, third = coordinator_first(postgres, nodes)
    with replacing_coordinator(postgres):
        victim.kill()
        traffic.kill_worker(nodes.index(victim), replacement_at=third)
    traffic.finish(second)
    assert quota.refused == []


def test_one_server(server, party, quota):
    traffic = Traffic(party, [server] * 3, jobs_each=130)
    quota.await_requests(10)
    traffic.kill_worker(0, replacement_at=server)
    for slot, requests in enumerate([30, 50]):
        quota.await_requests(requests)
        kill_kernel(server, slot)
    quota.await_requests(70)
    server.kill()
    server.start(same_port=True)
    traffic.finish(server)
    assert quota.refused == []
