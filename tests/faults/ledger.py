"""What every fault of a cluster's database must end in: no job lost, and no crash loop."""

import socket

from cluster import wait_for_cluster
from gyre import Client, JobSpec
from harness import PATIENCE, wait_until
from node import kernel_pids

# In pg_stat_activity. A supervisor's connection is named after its node, followed by zeros.
SUPERVISORS = "application_name LIKE 'gyre %00000000'"
KERNELS = f"application_name LIKE 'gyre %' AND NOT {SUPERVISORS}"


def is_listening(host, port):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def connections(postgres, condition):
    where = f"datname = current_database() AND {condition}"
    return int(postgres.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {where}"))


def wait_while_running(nodes, condition, what):
    """Like wait_until, but fails as soon as one of the nodes has exited."""

    def checked():
        for node in nodes:
            assert node.process.running, node.log
        return condition()

    return wait_until(checked, what)


def with_hosts(postgres, *ports):
    """Its URL, with these ports of the same machine for a list of hosts."""
    hosts = ",".join(f"{postgres.host}:{port}" for port in ports)
    return postgres.url.replace(f"{postgres.host}:{postgres.port}", hosts)


class Ledger:
    """Counts on keys that are spread over all kernels, and knows what was acknowledged."""

    KEYS = [f"k{n}" for n in range(40)]

    def __init__(self):
        self.rounds = 0

    def add(self, node):
        with Client(node.address, patience=PATIENCE) as client:
            self.add_through(client)

    def add_through(self, client):
        """Returns once a job for each key has been acknowledged."""
        list(client.submit_many([JobSpec("counter", key=key) for key in self.KEYS]))
        self.rounds += 1

    def check(self, nodes, restarts=0):
        """Each job ran once, and each slot has had at most so many kernels replaced."""
        wait_for_cluster(nodes)
        before = [kernel_pids(node) for node in nodes]
        for node in nodes:
            with Client(node.address, patience=PATIENCE) as client:
                jobs = [JobSpec("counter", key=key) for key in self.KEYS]
                totals = [int(job.result) for job in client.submit_many(jobs, wait=True)]
            self.rounds += 1
            assert totals == [self.rounds] * len(self.KEYS)
            # A list has every kernel make a checkpoint.
            assert node.run("list", "--status", "failed").text == ""
        assert [kernel_pids(node) for node in nodes] == before
        for node in nodes:
            assert max(kernel["restarts"] for kernel in node.status()["kernels"]) <= restarts
