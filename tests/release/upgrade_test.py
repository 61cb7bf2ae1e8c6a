"""The released server beside this one: neither may run on the other's store."""

import os

import pytest
from cluster import Load, wait_for_cluster
from gyre import Client, JobSpec
from harness import BINARY, wait_until
from node import children, frozen, kernel_pids
from working import working

RELEASED = os.environ["RELEASED_GYRE"]


def count(server, amount):
    return int(server.result("counter", amount, "--key", "k"))


def refusal_by_release(gyre, store):
    return gyre.new_server(store=store, program=RELEASED).refusal()


def test_this_version_is_later(gyre):
    """Or apt, pip and Kubernetes would each find nothing to upgrade."""

    def version(program):
        return list(map(int, gyre.run("version", program=program).text.split()[1].split(".")))

    assert version(BINARY) > version(RELEASED)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_the_release_refuses_a_migrated_folder_untouched(gyre, end):
    old = gyre.serve("--kernels", 2, program=RELEASED)
    count(old, 1)
    old.kill()
    new = gyre.serve("--kernels", 2, store=old.store)
    assert count(new, 2) == 3 and "migrating" in new.log
    getattr(new, end)()

    def files():
        return {file: (file.read_bytes(), file.stat().st_mtime_ns) for file in old.store.iterdir()}

    gyre.run("verify", old.store)  # It waits for the kernels to have gone.
    before = files()
    assert "format 2, which is newer" in refusal_by_release(gyre, old.store)
    assert files() == before
    assert count(new.start(), 4) == 7


def test_a_new_node_waits_for_the_release_which_then_refuses(gyre, postgres):
    old = gyre.serve("--kernels", 1, store=postgres.url, program=RELEASED)
    new = gyre.new_server("--kernels", 1, store=postgres.url).launch()
    wait_until(lambda: f"the node at {old.address} still uses" in new.log)
    assert count(old, 1) == 1
    old.stop()
    assert count(new.serving(), 2) == 3
    new.stop()
    before = postgres.dump()
    assert "format 2, which is newer" in refusal_by_release(gyre, postgres.url)
    assert postgres.dump() == before


def test_the_manuals_steps_upgrade_a_cluster_under_load_and_its_backup_goes_back(gyre, postgres):
    nodes = [gyre.serve("--kernels", 2, store=postgres.url, program=RELEASED) for _ in range(3)]
    wait_for_cluster(nodes)
    count(nodes[0], 5)
    with Client(nodes[0].address) as client:
        mail = [JobSpec("mail", str(n), key=str(n % 9)) for n in range(900)]
        backlog = list(client.submit_many(mail))
    with Load(nodes) as load:
        load.flows(nodes)
        backup = postgres.client("pg_dump", "--schema=gyre", postgres.database)
        for node in nodes:
            node.stop()
        for node in nodes:
            del node.options["program"]
            node.launch(same_port=True)
        wait_for_cluster([node.serving() for node in nodes])
        load.flows(nodes)
    assert count(nodes[1], 1) == 6
    with working(nodes[2], 9, mail=lambda job: job.payload), Client(nodes[1].address) as client:
        assert [int(client.wait(job).result) for job in backlog] == list(range(900))

    postgres.new_database()
    postgres.client("psql", "-vON_ERROR_STOP=1", postgres.database, input=backup)
    old = gyre.serve("--kernels", 1, store=postgres.url, program=RELEASED)
    assert count(old, 2) == 7
    assert old.job(backlog[0].id)["status"] == "queued"


def test_a_node_of_the_release_that_was_paused_through_the_upgrade(gyre, postgres):
    old = gyre.serve("--kernels", 2, store=postgres.url, program=RELEASED)
    count(old, 1)
    with frozen(old):
        new = gyre.serve("--kernels", 1, store=postgres.url)
        assert count(new, 2) == 3
        new.stop()
        before = postgres.dump()
    wait_until(lambda: "format 2, which is newer" in old.log and not children(old.pid))
    assert old.get("/readyz")[0] == 503
    assert postgres.dump() == before
    assert count(new.start(), 4) == 7


@pytest.mark.parametrize("shared", [False, True], ids=["sqlite", "postgres"])
@pytest.mark.parametrize("order", [(RELEASED, BINARY), (BINARY, RELEASED)], ids=["up", "down"])
def test_a_reload_does_not_cross_formats(gyre, postgres, shared, order):
    link = gyre.folder / "gyre"
    link.symlink_to(order[0])
    server = gyre.serve("--kernels", 1, store=postgres.url if shared else None, program=link)
    before = kernel_pids(server)
    link.unlink()
    link.symlink_to(order[1])
    assert "restart the server" in server.run("reload", status=3).stderr
    assert kernel_pids(server) == before and count(server, 1) == 1
