"""The store in PostgreSQL: its migration, its checksums, and a publication of all its tables."""

import itertools
import select
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager

import pytest
from cluster import start_nodes
from harness import wait_until
from ledger import Ledger, with_hosts
from old_store_contents import FORMATS, assert_whole, restore_postgres
from working import submit_all

FORMAT1 = FORMATS[0]


def stored_format(postgres):
    return int(postgres.sql("SELECT format FROM gyre.cluster"))


def test_a_publication_of_all_tables(gyre, postgres):
    nodes, ledger = start_nodes(gyre, postgres, 1, 1), Ledger()
    ledger.add(nodes[0])
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    keyless = postgres.sql(
        "SELECT relname FROM pg_class WHERE relnamespace = 'gyre'::regnamespace AND relkind = 'r' "
        "AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)"
    )
    assert keyless == ""
    nodes.append(gyre.serve("--kernels", 1, "--keep-max", 1, store=postgres.url))
    ledger.check(nodes)
    wait_until(lambda: postgres.sql("SELECT packs > 0 FROM gyre.expiry") == "t")


def test_nodes_that_start_together_migrate_once_under_a_publication(gyre, postgres):
    restore_postgres(FORMAT1, postgres)
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    nodes = [gyre.new_server("--kernels", 1, store=postgres.url).launch() for _ in range(3)]
    assert_whole(nodes[0].serving(), FORMAT1)
    assert sum(node.serving().log.count("migrating the store") for node in nodes) == 1
    assert postgres.sql("SELECT DISTINCT reads_format FROM gyre.nodes") == "2"


def test_archive_blocks_of_format_1_count_toward_keep_max(gyre, postgres):
    gyre.serve("--kernels", 1, store=restore_postgres(FORMAT1, postgres)).stop()
    old = "SELECT count(*) FROM gyre.packs WHERE jobs IS NULL"
    assert postgres.sql(old) != "0"
    server = gyre.serve("--kernels", 1, "--keep-max", 1, store=postgres.url)
    server.result("echo", "last")
    left = "SELECT count(*) = 1 AND sum(jobs) = 1 FROM gyre.packs"
    wait_until(lambda: postgres.sql(left) == "t")
    server.stop()
    gyre.run("verify", postgres.url)


def test_a_migrated_store_has_the_schema_of_a_new_one(gyre, postgres):
    gyre.serve("--kernels", 1, store=postgres.url).stop()
    new = postgres.dump("--schema-only")
    postgres.new_database()
    gyre.serve("--kernels", 1, store=restore_postgres(FORMAT1, postgres)).stop()
    assert postgres.dump("--schema-only") == new


@contextmanager
def relay(postgres, messages):
    """Passes on so many messages to the database. Gives its port, and an event for when it has."""
    used_up, ending = threading.Event(), threading.Event()

    def run(listener):
        other, left = {}, messages
        with ExitStack() as sockets:
            while not ending.is_set():
                for source in select.select([listener, *other], [], [], 0.02)[0]:
                    if source is listener:
                        client = sockets.enter_context(listener.accept()[0])
                        server = socket.create_connection((postgres.host, postgres.port))
                        other.update({client: sockets.enter_context(server), server: client})
                    elif source in other and not (data := source.recv(1 << 20)):
                        del other[other.pop(source)]
                    elif source in other:
                        other[source].sendall(data)
                        left -= source.getpeername()[1] != postgres.port
                        if left == 0:
                            used_up.set()
                            return ending.wait()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=run, args=[listener])
        thread.start()
        try:
            yield listener.getsockname()[1], used_up
        finally:
            ending.set()
            thread.join()


def test_a_migration_that_is_killed_after_each_message(gyre, postgres):
    restore_postgres(FORMAT1, postgres)
    before, begun = postgres.dump(), 0
    for messages in itertools.count(1):
        with relay(postgres, messages) as (port, used_up):
            server = gyre.new_server(store=with_hosts(postgres, port)).launch()
            wait_until(used_up.is_set)
            server.kill()
        sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'gyre'"
        wait_until(lambda: postgres.sql(sessions) == "0")
        if stored_format(postgres) == 2:
            break
        if "migrating the store" in server.log:
            begun += 1
            assert postgres.dump() == before
    assert begun > 5
    assert_whole(gyre.serve("--kernels", 2, store=postgres.url), FORMAT1)


def test_a_node_of_format_1_that_holds_a_lease_is_waited_for(gyre, postgres):
    restore_postgres(FORMAT1, postgres)
    postgres.sql("UPDATE gyre.nodes SET expires = now() + interval '1 day'")
    before = postgres.dump()
    server = gyre.new_server("--kernels", 1, store=postgres.url).launch()
    wait_until(lambda: "still uses the store in format 1" in server.log)
    assert postgres.dump() == before and server.output.read_text() == ""
    postgres.sql("UPDATE gyre.nodes SET expires = now()")
    assert_whole(server.serving(), FORMAT1)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO gyre.nodes VALUES(1, now(), '')",
        "INSERT INTO gyre.incarnations VALUES(1, '', false, 0)",
        "INSERT INTO gyre.commits SELECT 1, 1, ''",
    ],
)
def test_format_1_can_neither_join_nor_commit(gyre, postgres, statement):
    restore_postgres(FORMAT1, postgres)
    postgres.sql(f"BEGIN; {statement}; ROLLBACK")
    gyre.serve("--kernels", 1, store=postgres.url).stop()
    with pytest.raises(subprocess.CalledProcessError):
        postgres.sql(statement)


def flip(postgres, table, column):
    last = f"length({column}) - 1"
    change = f"set_byte({column}, {last}, get_byte({column}, {last}) # 1)"
    postgres.sql(f"UPDATE gyre.{table} SET {column} = {change} WHERE length({column}) > 0")


def test_changed_bytes_are_named_and_not_served(gyre, postgres):
    server = gyre.serve("--kernels", 1, store=postgres.url)
    succeeded = server.submit("counter", 5, "--key", "k")
    server.run("wait", succeeded)
    [waiting] = submit_all(server, [dict(kind="mail", payload="letter")])
    gyre.run("schedule", "add", "--server", server.address, "yearly", "@yearly", "echo")
    server.stop()
    assert "tables: 2." in gyre.run("verify", postgres.url).text
    for table, column, request in [
        ("packs", "pack", ["get", succeeded]),
        ("jobs", "record", ["get", waiting]),
        ("actors", "state", ["state", "counter", "k"]),
        ("schedules", "schedule", None),
    ]:
        flip(postgres, table, column)
        words = f"gyre.{table} does not match its checksum"
        assert words in gyre.run("verify", postgres.url, status=1).stderr
        if table == "schedules":
            assert words in server.refusal()
        else:
            asking = server.start().spawn(*request)
            wait_until(lambda: words in asking.log + server.log)
            asking.kill()
            assert asking.finish(None).stdout == b""
            server.stop()
        flip(postgres, table, column)
    gyre.run("verify", postgres.url)
    for table, words in [("packs", "gyre.packs is missing"), ("jobs", "fewer jobs")]:
        postgres.sql(f"DELETE FROM gyre.{table}")
        assert words in gyre.run("verify", postgres.url, status=1).stderr


def test_a_changed_commit_stops_its_takeover(gyre, postgres):
    server = gyre.serve("--kernels", 1, store=postgres.url)
    with postgres.transaction("LOCK gyre.journals"):
        server.submit("mail", "letter")
        server.process.kill()
    flip(postgres, "commits", "record")
    assert "gyre.commits" in gyre.run("verify", postgres.url, status=1).stderr
    postgres.sql("UPDATE gyre.nodes SET expires = now()")
    assert "does not match its checksum" in server.refusal()


def test_verify_changes_nothing_in_a_database_that_it_cannot_check(gyre, postgres):
    assert "no store" in gyre.run("verify", postgres.url, status=2).stderr
    restore_postgres(FORMAT1, postgres)
    assert "format 1" in gyre.run("verify", postgres.url, status=2).stderr
    assert stored_format(postgres) == 1
