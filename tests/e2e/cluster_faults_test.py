"""Three nodes under load, while nodes and their database die, pause and restart."""

import signal
import time

import pytest
from cluster import Load, start_nodes, wait_for_cluster
from harness import wait_until
from node import children, frozen, kernel_pids, kill_kernel, paused


@pytest.fixture
def nodes(postgres, gyre):
    return start_nodes(gyre, postgres, 1, 2, 1)


def test_a_kernel_and_then_a_node_are_killed(nodes):
    with Load(nodes) as load:
        load.flows(nodes)
        kill_kernel(nodes[1], 0)
        load.flows(nodes)
        nodes[1].kill()
        load.flows(nodes[::2])
        wait_for_cluster(nodes[::2])
        nodes[1].start(same_port=True)
        wait_for_cluster(nodes)
        load.flows(nodes)


def test_a_node_is_paused_past_its_lease(nodes):
    with Load(nodes) as load:
        load.flows(nodes)
        with frozen(nodes[1]):
            load.flows(nodes[::2])
            wait_for_cluster(nodes[::2])
        load.flows(nodes)
        wait_for_cluster(nodes)
    assert "lease has run out" in nodes[1].log


def test_a_pause_of_the_database_past_every_lease_costs_no_kernel(postgres, gyre):
    nodes = [gyre.serve("--kernels", 1, "--lease", "1s", store=postgres.url) for _ in range(2)]
    wait_for_cluster(nodes)
    kernels = list(map(kernel_pids, nodes))
    with Load(nodes) as load:
        load.flows(nodes)
        with paused([postgres.process.pid, *children(postgres.process.pid)]):
            time.sleep(1.2)
        load.flows(nodes)
    assert list(map(kernel_pids, nodes)) == kernels


def test_a_node_keeps_its_partitions_for_as_long_as_its_own_lease(postgres, gyre):
    other = gyre.serve("--kernels", 1, "--lease", "1s", store=postgres.url)
    patient = gyre.serve("--kernels", 1, "--lease", "1h", store=postgres.url)
    hasty = gyre.serve("--kernels", 1, "--lease", "1s", store=postgres.url)
    wait_for_cluster([other, patient, hasty])
    with frozen(patient), frozen(hasty):
        wait_until(lambda: f"is taken for dead node={hasty.address}" in other.log)
    assert f"is taken for dead node={patient.address}" not in other.log
    assert "--lease" in gyre.run("serve", "--lease", "999ms", status=2).stderr


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["stopped", "crashed"])
def test_the_database_restarts(nodes, postgres, how):
    with Load(nodes) as load:
        load.flows(nodes)
        postgres.stop(how)
        postgres.start()
        load.flows(nodes)
        wait_for_cluster(nodes)


def test_a_rolling_restart_hands_over_and_fails_no_job(nodes, postgres):
    with Load(nodes) as load:
        for node in nodes:
            load.flows(nodes)
            node.stop()
            assert postgres.sql("SELECT count(*) FROM gyre.nodes") == "2"
            load.flows([other for other in nodes if other is not node])
            node.start(same_port=True)
        wait_for_cluster(nodes)
    assert nodes[0].run("list", "--status", "failed").text == ""


def test_while_the_database_is_away_nothing_is_acknowledged(postgres, gyre):
    [node] = start_nodes(gyre, postgres, 2)
    assert node.result("counter", 5, "--key", "k") == b"5"
    postgres.stop()
    wait_until(lambda: node.get("/readyz") == (503, "the database is away\n"))
    assert node.run("submit", "counter", 100, "--key", "k", status=3).text == ""
    wait_until(lambda: "lease has run out" in node.log)
    late = gyre.new_server("--kernels", 1, store=postgres.url).launch()
    wait_until(lambda: "cannot use the database" in late.log)
    assert node.get("/healthz")[0] == 200

    postgres.start()
    wait_for_cluster([node, late.serving()])
    assert node.result("counter", 1, "--key", "k") == b"6"
