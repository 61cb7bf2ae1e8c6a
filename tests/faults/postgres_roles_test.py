"""Nodes that log in as one role and act as another take over from a node that is dead."""

import os
import signal
from contextlib import contextmanager

import pytest
from cluster import wait_for_cluster
from harness import wait_until
from ledger import KERNELS, Ledger, connections
from postgres import PASSWORD

TIMED_OUT = "idle-in-transaction timeout"


def start_as(gyre, postgres, *logins):
    """Starts a node for each login role, which owns nothing and does SET ROLE gyre."""
    for login in set(logins):
        postgres.sql(f"CREATE ROLE {login} LOGIN NOINHERIT PASSWORD '{PASSWORD}' IN ROLE gyre")
        postgres.sql(f"ALTER ROLE {login} SET role = gyre")
    urls = [postgres.url.replace("//gyre:", f"//{login}:") for login in logins]
    nodes = [gyre.new_server("--kernels", 1, store=url).launch() for url in urls]
    wait_for_cluster([node.serving() for node in nodes])
    return nodes


@contextmanager
def frozen_in_a_checkpoint(postgres, ledger, node):
    """One of two nodes is stopped while its open transaction has its journal locked."""
    with postgres.transaction("LOCK gyre.receipts"):
        ledger.add(node)
        waiting = f"{KERNELS} AND wait_event_type = 'Lock' AND backend_xid IS NOT NULL"
        wait_until(lambda: connections(postgres, waiting) == 2, "both kernels to checkpoint")
        os.killpg(node.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.killpg(node.pid, signal.SIGCONT)


def wait_for_takeover(postgres, survivor):
    def taken():
        assert "this node's lease has run out" not in survivor.log
        return postgres.sql("SELECT count(*) FROM gyre.incarnations") == "1"

    wait_until(taken, "the takeover")


def test_a_shared_login_role_ends_the_frozen_nodes_connections(postgres, gyre):
    survivor, frozen = start_as(gyre, postgres, "shared", "shared")
    ledger, timeouts = Ledger(), postgres.log.count(TIMED_OUT)
    with frozen_in_a_checkpoint(postgres, ledger, frozen):
        wait_for_takeover(postgres, survivor)
        ledger.check([survivor])
    assert postgres.log.count(TIMED_OUT) == timeouts
    assert "may not end" not in survivor.log
    ledger.check([survivor, frozen], restarts=2)


def test_without_the_right_to_end_them_the_database_does(postgres, gyre):
    survivor, frozen = start_as(gyre, postgres, "first", "second")
    ledger = Ledger()
    with frozen_in_a_checkpoint(postgres, ledger, frozen):
        wait_for_takeover(postgres, survivor)
        ledger.check([survivor])
    assert survivor.log.count("pg_signal_backend") == 1


@pytest.mark.parametrize("right", ["CONNECT", "CREATE"])
def test_a_missing_right_ends_the_start_with_the_reason(postgres, gyre, right):
    postgres.sql(f"REVOKE {right} ON DATABASE {postgres.database} FROM gyre, PUBLIC")
    assert "permission denied" in gyre.new_server(store=postgres.url).refusal()
