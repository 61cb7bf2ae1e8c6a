"""Several nodes on one PostgreSQL database behave as one server."""

import socket
import ssl
import threading
from pathlib import Path

import pytest
from cluster import start_nodes, wait_for_cluster
from harness import PATIENCE, wait_until
from node import kernel_pids
from postgres import PASSWORD
from web import Api
from working import listed, reach, submit_all, working


def owners(postgres):
    return postgres.sql("SELECT owner FROM gyre.partitions ORDER BY id").split()


def test_any_node_takes_any_request_and_status_shows_them_all(postgres, gyre):
    nodes = start_nodes(gyre, postgres, 1, 2, 1)
    for total, node in enumerate(nodes, 1):
        assert node.result("counter", "--key", "k") == b"%d" % total
    ids = submit_all(nodes[0], [{"kind": "echo", "payload": "x"}] * 300, "--wait")
    assert sorted(listed(nodes[1], "--kind", "echo")) == sorted(ids)
    assert nodes[2].job(ids[0])["result"] == "x"

    for n in range(20):
        assert Api(nodes[2]).submit(kind="echo", payload=f"{n}", wait="5m")["result"] == f"{n}"

    shown = {each["address"]: each for each in nodes[1].status()["nodes"]}
    assert [
        [shown[node.address][field] for field in ("kernels", "partitions", "self")]
        for node in nodes
    ] == [[1, 64, False], [2, 128, True], [1, 64, False]]
    assert all(node.address in nodes[0].run("status").text for node in nodes)


def test_a_node_that_comes_or_goes_moves_only_its_own_share(postgres, gyre):
    nodes = start_nodes(gyre, postgres, 1, 1, 1)
    before = owners(postgres)
    newcomer = gyre.serve("--kernels", 1, store=postgres.url)
    wait_for_cluster([*nodes, newcomer])
    during = owners(postgres)
    newcomer.stop()
    wait_for_cluster(nodes)
    for settled in before, owners(postgres):
        assert sum(old != new for old, new in zip(settled, during)) == 64


def test_a_workers_jobs_run_once_though_their_node_stops(postgres, gyre):
    stays, goes = start_nodes(gyre, postgres, 1, 1)
    started, finish = [], threading.Event()

    def slow(job):
        started.append(job.id)
        finish.wait(PATIENCE)

    with working(stays, slots=40, slow=slow):
        ids = submit_all(goes, [{"kind": "slow"}] * 40)
        wait_until(lambda: len(started) == 40)
        goes.stop()
        wait_for_cluster([stays])
        finish.set()
        for job in ids:
            reach(stays, job, "succeeded")
    assert sorted(started) == sorted(ids)


def test_a_node_that_listens_everywhere_or_advertises_a_name_is_reached(postgres, gyre):
    flags = ["--kernels", 1, "--insecure"]
    nodes = [
        gyre.serve(*flags, store=postgres.url, host="0.0.0.0"),
        gyre.serve(*flags, "--advertise", "localhost", store=postgres.url + "\n", host="0.0.0.0"),
    ]
    wait_for_cluster(nodes)
    expected = {node.address.replace("0.0.0.0", "127.0.0.1") for node in nodes}
    assert {each["address"] for each in nodes[0].status()["nodes"]} == expected
    for node in nodes:
        submit_all(node, [{"kind": "echo"}] * 100, "--wait")


def test_the_password_is_never_shown(postgres, gyre):
    [node] = start_nodes(gyre, postgres, 1)
    shown = [node.output.read_text(), node.run("status").text, node.get("/metrics")[1]]
    shown += [Path(f"/proc/{pid}/cmdline").read_text() for pid in kernel_pids(node)]
    postgres.stop()
    wait_until(lambda: "cannot use the database" in node.log)
    node.stop()
    assert PASSWORD not in "".join([*shown, node.log])


@pytest.mark.parametrize(
    "old, new, cause", [("-logs@", "-logs2@", "password"), ("/store", "/absent", "does not exist")]
)
def test_a_database_that_refuses_ends_the_start(postgres, gyre, old, new, cause):
    refusal = gyre.new_server(store=postgres.url.replace(old, new)).refusal()
    assert cause in refusal and PASSWORD not in refusal


def test_backup_points_to_pg_dump_whose_copy_opens(postgres, gyre):
    [node] = start_nodes(gyre, postgres, 2)
    assert "pg_dump" in node.run("backup", "copy", status=3).stderr
    assert node.result("counter", 7, "--key", "k") == b"7"
    dump = postgres.client("pg_dump", "--schema=gyre", "--format=custom", postgres.database)
    node.stop()
    postgres.new_database()
    postgres.client("pg_restore", "--dbname", postgres.database, input=dump)
    assert gyre.serve(store=postgres.url).result("counter", "--key", "k") == b"8"


def test_a_link_without_the_clusters_key_is_refused(postgres, gyre):
    [node] = start_nodes(gyre, postgres, 1)
    incarnation = int(postgres.sql("SELECT id FROM gyre.incarnations"))
    host, port = node.address.split(":")
    with socket.create_connection((host, port), timeout=PATIENCE) as link:
        link.sendall(b"\x89gyre\r\n\x01" + incarnation.to_bytes(8, "big"))
        with pytest.raises(ssl.SSLError, match="ALERT"):
            ssl._create_unverified_context().wrap_socket(link, server_hostname="1.gyre")
    assert node.result("echo", "still") == b"still"
