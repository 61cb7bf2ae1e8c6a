"""A cluster, and the coordinator of flow control in it, which is the owner of partition 0."""

from contextlib import contextmanager

from cluster import wait_for_cluster
from harness import wait_until


def start_three_nodes(gyre, postgres):
    first = gyre.serve("--kernels", 1, store=postgres.url)
    others = [gyre.new_server("--kernels", 1, store=postgres.url).launch() for _ in range(2)]
    nodes = [first, *(node.serving() for node in others)]
    wait_for_cluster(nodes)
    return nodes


def coordinator_first(postgres, nodes):
    """The nodes, once they have settled, starting with the one that has the coordinator."""
    wait_for_cluster(nodes)
    report = postgres.sql(
        "SELECT encode(report, 'hex') FROM gyre.nodes JOIN gyre.partitions"
        " ON nodes.id = owner >> 32 WHERE partitions.id = 0"
    )
    [first] = [node for node in nodes if node.address.encode() in bytes.fromhex(report)]
    return [first, *(node for node in nodes if node is not first)]


@contextmanager
def replacing_coordinator(postgres):
    """Waits at the end of the block until another kernel is the coordinator."""

    def coordinator():
        return postgres.sql("SELECT owner FROM gyre.partitions WHERE id = 0")

    before = wait_until(coordinator, "a coordinator")
    yield
    wait_until(lambda: coordinator() not in ("", before), "another coordinator")
