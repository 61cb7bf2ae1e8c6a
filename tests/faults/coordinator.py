"""A cluster in which a test knows where the coordinator of flow control is."""

from contextlib import contextmanager

from cluster import wait_for_cluster
from harness import wait_until


def start_three_nodes(gyre, postgres):
    """The first has the coordinator, since a node keeps its lowest partitions when others join."""
    first = gyre.serve("--kernels", 1, store=postgres.url)
    others = [gyre.new_server("--kernels", 1, store=postgres.url).launch() for _ in range(2)]
    nodes = [first, *(node.serving() for node in others)]
    wait_for_cluster(nodes)
    return nodes


@contextmanager
def replacing_coordinator(postgres):
    """Waits at the end of the block until another kernel is the coordinator."""

    def coordinator():
        return postgres.sql("SELECT owner FROM gyre.partitions WHERE id = 0")

    before = wait_until(coordinator, "a coordinator")
    yield
    wait_until(lambda: coordinator() not in ("", before), "another coordinator")
