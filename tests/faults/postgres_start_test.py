"""A node that starts while its database is not ready waits for it."""

import signal
import socket

import pytest
from cluster import start_nodes
from harness import wait_until
from ledger import KERNELS, Ledger, connections, is_listening, wait_while_running, with_hosts
from postgres import Postgres, free_port


@pytest.fixture
def ledger(postgres, gyre):
    """With jobs that a node acknowledged before it stopped."""
    ledger = Ledger()
    [node] = start_nodes(gyre, postgres, 1)
    ledger.add(node)
    node.stop()
    return ledger


def launch(gyre, url, count=2):
    return [gyre.new_server("--kernels", 1, store=url).launch() for _ in range(count)]


def wait_to_say(nodes, words):
    wait_while_running(nodes, lambda: all(words in node.log for node in nodes), repr(words))


def test_a_start_that_finds_only_a_standby_waits_for_its_promotion(postgres, gyre, ledger):
    with Postgres(primary=postgres) as standby:
        postgres.stop()
        nodes = launch(gyre, with_hosts(postgres, postgres.port, standby.port))
        wait_to_say(nodes, "read-only")
        standby.sql("SELECT pg_promote()")
        ledger.check([node.serving() for node in nodes])
        for node in nodes:
            node.stop()


def test_a_start_waits_for_a_server_that_is_shutting_down(postgres, gyre, ledger):
    with postgres.transaction("SELECT"):
        # A smart shutdown, which waits for that transaction.
        postgres.process.send_signal(signal.SIGTERM)
        wait_until(lambda: "smart shutdown" in postgres.log)
        nodes = launch(gyre, postgres.url)
        wait_to_say(nodes, "shutting down")
    postgres.stop()
    postgres.start()
    ledger.check([node.serving() for node in nodes])


@pytest.mark.parametrize("limit", [0, 2], ids=["for the node", "for its kernel"])
def test_a_start_waits_for_a_free_connection(postgres, gyre, ledger, limit):
    postgres.sql(f"ALTER DATABASE {postgres.database} CONNECTION LIMIT {limit}")
    nodes = launch(gyre, postgres.url, count=1)
    wait_to_say(nodes, "too many connections")
    postgres.sql(f"ALTER DATABASE {postgres.database} CONNECTION LIMIT -1")
    ledger.check([node.serving() for node in nodes])


@pytest.mark.parametrize("table", ["journals", "partitions"], ids=["opening", "claiming"])
def test_the_database_drops_before_the_node_first_serves(postgres, gyre, ledger, table):
    with postgres.transaction(f"LOCK gyre.{table}"):
        nodes = launch(gyre, postgres.url)
        waiting = f"{KERNELS} AND wait_event_type = 'Lock'"
        wait_until(lambda: connections(postgres, waiting) == 2, "the kernels to get that far")
        postgres.stop(signal.SIGQUIT)
    wait_to_say(nodes, "a kernel cannot use the database")
    postgres.start()
    ledger.check([node.serving() for node in nodes], restarts=2)


@pytest.mark.parametrize(
    "password, cause", [(":wrong@", "authentication failed"), ("@", "no password")]
)
def test_a_wrong_password_behind_a_host_that_is_down_ends_the_start(
    postgres, gyre, password, cause
):
    hosts = with_hosts(postgres, free_port(), postgres.port).partition("@")[2]
    [node] = launch(gyre, f"postgresql://gyre{password}{hosts}", count=1)
    assert cause in node.process.finish(2).stderr


def test_a_silent_first_host_is_tried_once_by_each_node(postgres, gyre, ledger):
    with socket.create_server((postgres.host, 0)) as silent:
        nodes = launch(gyre, with_hosts(postgres, silent.getsockname()[1], postgres.port))
        for node in nodes:
            node.serving().run("reload")
        ledger.check(nodes, restarts=1)
        silent.setblocking(False)
        for _ in nodes:
            silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_number_of_kernels_that_is_set_during_the_start_is_kept(postgres, gyre):
    def samples():
        return node.get("/dashboard/history?0")[1].count('"time"')

    node = gyre.serve("--kernels", "2..3", store=postgres.url)
    node.stop()
    # The kernels take requests, but the start is not over until they have their partitions.
    with postgres.transaction("SELECT FROM gyre.partitions FOR UPDATE"):
        node.launch(same_port=True)
        wait_until(lambda: is_listening(node.host, int(node.address.split(":")[1])), "its port")
        scaling = node.spawn("scale", 1)
        wait_to_say([node], "scaling")
        assert not node.output.read_text()
    scaling.finish()
    node.serving()
    # The autoscaler would look at the load as often as these are taken, and on the same loop.
    enough = samples() + 2
    wait_until(lambda: samples() >= enough, "two more samples")
    assert len(node.status()["kernels"]) == 1
