"""Three nodes under load, each on a host of its own, while nftables drops their packets."""

import pytest
from cluster import Load, wait_for_cluster
from harness import wait_until
from network import dropping, make_network


@pytest.fixture
def nodes(postgres, gyre):
    nodes = []
    for _ in range(3):
        network, host = make_network()
        inside = ["nsenter", f"--net=/run/netns/{network}"]
        flags = ["--kernels", 1, "--insecure"]
        nodes.append(gyre.serve(*flags, store=postgres.url, host=host, prefix=inside))
    wait_for_cluster(nodes)
    return nodes


def cut_off(node, others, postgres=None):
    """The node hears nothing from these, nor they from it. Its clients still reach it."""
    matches = [f"ip {{}}addr {other.host}" for other in others]
    matches += [f"tcp {{}}port {postgres.port}"] if postgres else []
    return dropping(node.options["prefix"], matches)


def test_a_node_that_is_cut_off_is_replaced_and_comes_back(nodes, postgres):
    lost, *rest = nodes
    with Load(nodes) as load:
        load.flows(nodes)
        with cut_off(lost, rest, postgres):
            load.flows(rest)
            wait_for_cluster(rest)
            # It waits longer for the database's answer than the others do for its lease.
            wait_until(lambda: lost.get("/readyz")[0] == 503, "the node to be unready")
            assert lost.get("/healthz")[0] == 200
        load.flows(nodes)
        wait_for_cluster(nodes)


def test_nodes_that_reach_the_database_but_not_each_other_lose_nothing(nodes):
    lost, *rest = nodes
    with Load(nodes) as load:
        load.flows(nodes)
        with cut_off(lost, rest):
            wait_until(lambda: "cannot reach another node" in lost.log)
        load.flows(nodes)
