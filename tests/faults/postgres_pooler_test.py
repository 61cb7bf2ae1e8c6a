"""A cluster behind PgBouncer."""

import shutil
import subprocess
from contextlib import contextmanager

import pytest
from cluster import wait_for_cluster
from harness import wait_until
from ledger import Ledger, is_listening, wait_while_running, with_hosts
from postgres import PASSWORD, free_port


@contextmanager
def pooler(postgres, **settings):
    """Yields the URL that goes through it."""
    program = shutil.which("pgbouncer")
    assert program, "PgBouncer is not installed: tools/test installs it"
    port = free_port()
    settings |= dict(
        listen_addr=postgres.host,
        listen_port=port,
        unix_socket_dir="",
        auth_type="scram-sha-256",
        auth_file="users",
        server_login_retry=1,
    )
    lines = ["[databases]", f"* = host={postgres.host} port={postgres.port}", "[pgbouncer]"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    (postgres.folder / "pooler.ini").write_text("\n".join(lines) + "\n")
    (postgres.folder / "users").write_text(f'"gyre" "{PASSWORD}"\n')

    with subprocess.Popen([program, "pooler.ini"], cwd=postgres.folder, **postgres.user) as process:

        def listening():
            assert process.poll() is None
            return is_listening(postgres.host, port)

        try:
            wait_until(listening, "PgBouncer to listen")
            yield with_hosts(postgres, port)
        finally:
            process.kill()


@pytest.mark.parametrize(
    "settings",
    [
        dict(pool_mode="transaction"),
        dict(pool_mode="transaction", server_round_robin=1, min_pool_size=3),
        dict(pool_mode="statement"),
    ],
    ids=["transaction", "in turn", "statement"],
)
def test_a_pooler_that_shares_sessions_is_named_at_the_start(postgres, gyre, settings):
    with pooler(postgres, **settings) as url:
        refusal = gyre.new_server(store=url).refusal()
    assert "pool_mode = session" in refusal
    assert postgres.sql("SELECT to_regnamespace('gyre')") == ""


def test_a_wrong_password_for_the_pooler_ends_the_start(postgres, gyre):
    with pooler(postgres) as url:
        refusal = gyre.new_server(store=url.replace(PASSWORD, "wrong")).refusal()
    assert "authentication failed" in refusal


def test_session_mode_works_through_an_outage_and_a_takeover(postgres, gyre):
    with pooler(postgres, pool_mode="session") as url:
        postgres.stop()
        nodes = [gyre.new_server("--kernels", 1, store=url).launch() for _ in range(2)]
        wait_while_running(
            nodes, lambda: all("cannot use the database" in node.log for node in nodes), "a try"
        )
        postgres.start()
        wait_for_cluster([node.serving() for node in nodes])
        ledger = Ledger()
        ledger.add(nodes[1])
        nodes[1].kill()
        ledger.check(nodes[:1])
        nodes[0].stop()
