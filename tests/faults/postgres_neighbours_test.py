"""Other users of a cluster's database, and other nodes, harm it as little as they can."""

from cluster import start_nodes, wait_for_cluster
from gyre import Client
from harness import PATIENCE, wait_until
from ledger import SUPERVISORS, Ledger, connections
from working import listed, submit_all


def test_commits_leave_no_row_versions_for_an_old_snapshot_to_keep(postgres, gyre):
    nodes = start_nodes(gyre, postgres, 1, 1)
    ledger, commits = Ledger(), 600
    postgres.sql("CREATE EXTENSION pgstattuple")
    with postgres.transaction("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1"):
        ledger.add(nodes[0])
        with Client(nodes[0].address, patience=PATIENCE) as client:
            for _ in range(commits):
                client.submit("nobody")
        ledger.check(nodes)

        def versions(table):
            counts = f"tuple_count + dead_tuple_count FROM pgstattuple('gyre.{table}')"
            return int(postgres.sql(f"SELECT {counts}"))

        # Every commit walks past the old versions of its kernel's row. A checkpoint may add one.
        assert versions("commits") >= commits
        assert versions("incarnations") <= versions("journals") + 10


def test_connections_do_not_pile_up_behind_a_lock(postgres, gyre):
    nodes = start_nodes(gyre, postgres, 1, 1)
    ledger = Ledger()
    ledger.add(nodes[0])
    waiting = f"{SUPERVISORS} AND wait_event_type = 'Lock'"
    seen = set()

    def tried_often():
        seen.update(postgres.sql(f"SELECT pid FROM pg_stat_activity WHERE {waiting}").split())
        return len(seen) >= 4 * len(nodes)

    with postgres.transaction("LOCK gyre.cluster"):
        wait_until(tried_often, "the nodes to try again and again")
        assert connections(postgres, waiting) <= 2 * len(nodes)
    ledger.check(nodes, restarts=2)


def test_keep_max_counts_the_whole_clusters_jobs(postgres, gyre):
    flags = ["--kernels", 1, "--keep-max", 300]
    nodes = [gyre.new_server(*flags, store=postgres.url).launch() for _ in range(3)]
    wait_for_cluster([node.serving() for node in nodes])
    waiting = submit_all(nodes[0], [dict(kind="nobody")] * 30)
    submit_all(nodes[1], [dict(kind="echo")] * 1200, "--wait")
    wait_until(lambda: len(listed(nodes[2], "--kind", "echo")) <= 900, "jobs to expire")
    # Each list has every kernel make a checkpoint, and expire what it should.
    assert 280 <= len(listed(nodes[2], "--kind", "echo")) <= 300
    assert listed(nodes[2], "--kind", "nobody") == sorted(waiting)
    Ledger().check(nodes)
