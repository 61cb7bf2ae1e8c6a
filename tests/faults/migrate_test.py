"""`gyre migrate`: what it carries over, what it refuses, and what a kill leaves."""

import signal

import pytest
from cluster import start_nodes
from gyre import Debounce, JobSpec
from harness import wait_until
from node import query
from old_store_contents import FORMATS, assert_whole, restore_postgres, unpack_sqlite
from postgres import PASSWORD
from python_support import client_of
from transactions import commit
from working import reach, submit_all, working


def migrate(gyre, source, target, status=0):
    return gyre.run("migrate", "--from", source, "--to", target, "--json", status=status)


def refusal(gyre, source, target):
    said = migrate(gyre, source, target, status=2).stderr
    assert PASSWORD not in said
    return said


def assert_not_served(gyre, store):
    for words in [
        ["serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--store"],
        ["verify"],
    ]:
        assert "unfinished copy" in gyre.run(*words, store, status=2).stderr


def rows_of(folder):
    tables = query(folder, "SELECT name FROM sqlite_schema WHERE type = 'table'")
    rows = {name: set(query(folder, f"SELECT * FROM {name}")) for (name,) in tables}
    # Its last column counts the file's own transactions.
    return {**rows, "totals": {row[:-1] for row in rows["totals"]}}


def small_store(gyre, store=None):
    server = gyre.serve("--kernels", 1, store=store)
    submit_all(server, [dict(kind="counter", key="k", payload="1")] * 10, "--wait")
    server.submit("mail", "waiting")
    server.run("pause", "--kind", "other")
    server.stop()
    return server.store


def assert_small_store(gyre, store):
    gyre.run("verify", store)
    server = gyre.serve("--kernels", 1, store=store)
    assert len(server.run("list").text.splitlines()) == 11
    assert server.result("counter", 0, "--key", "k") == b"10"
    server.stop()


def fill(server, order):
    """Leaves a row in every table but the outbox, which the old stores have."""
    with client_of(server) as client, working(server, order=order):
        client.set_schedule("yearly", "@yearly", JobSpec("echo"))
        list(client.submit_many([JobSpec("echo", str(n)) for n in range(700)], wait=True))
        list(client.submit_many(JobSpec("idle", str(n)) for n in range(700)))
        for n in range(5):
            client.submit("mail", str(n), key="zero\0byte ż", group="acme")
        client.set_limit("gentle", "mail", concurrency=1)
        client.submit("idle", delay=3600, priority=-7, expire_after=7200)
        client.submit("idle", debounce=Debounce("d", 3600))
        client.wait(client.submit("counter", "5", key="k", idempotency_key="first"))
        server.run("submit", "counter", "x", "--key", "k", "--wait", status=1)
        done, waiting = (client.submit("order", key=key) for key in ["done", "waiting"])
        client.signal(done, "go", "now")
        client.wait(done)
        reach(server, waiting.id, "waiting")
        return waiting.id


@pytest.mark.parametrize("end", ["postgres", "sqlite"])
def test_there_and_back(gyre, postgres, end):
    steps, mails = [], []

    def order(job):
        # Too large to move into the job's own record when it succeeds.
        job.step("reserve", lambda: steps.append(job.key) or "x" * 20_000)
        job.call("counter", "1", key="orders")
        return job.receive("go")

    def everything(server):
        with client_of(server) as client:
            jobs = [client.get(job) for job in client.list()]
            histories = [list(client.history(job)) for job in jobs if job.kind == "order"]
            return jobs, histories, list(client.schedules()), client.flow_settings()

    first = gyre.serve("--kernels", 2)
    waiting = fill(first, order)
    before = everything(first)
    first.kill()
    back = gyre.folder / "back"
    counts = dict(jobs=len(before[0]), actors=4, schedules=1)
    assert migrate(gyre, first.store, postgres.url).json == counts
    assert migrate(gyre, postgres.url, back).json == counts
    rows = rows_of(first.store)
    assert rows_of(back) == rows
    assert {table for table in rows if not rows[table]} <= {"incarnations", "outbox"}

    store = postgres.url if end == "postgres" else back
    gyre.run("verify", store)
    server = gyre.serve("--kernels", 3, store=store)
    assert everything(server) == before
    with client_of(server) as client:
        again = client.submit("counter", "5", key="k", idempotency_key="first")
        assert again.id in [job.id for job in before[0]]
        assert client.submit("echo").id > max(job.id for job in before[0])
        client.signal(waiting, "go", "later")
        with working(server, order=order, mail=lambda job: mails.append(job.payload)):
            reach(server, waiting, "succeeded", result="later")
            wait_until(lambda: len(mails) == 5)
        assert client.state("counter", "orders").data == b"2"
    assert sorted(steps) == ["done", "waiting"]
    assert mails == [b"0", b"1", b"2", b"3", b"4"]


@pytest.mark.parametrize("stores", FORMATS, ids=lambda path: path.name)
def test_a_store_that_an_old_release_began(gyre, postgres, stores):
    folder, url = unpack_sqlite(stores, gyre.folder), restore_postgres(stores, postgres)
    for source in (folder, url) if stores != FORMATS[-1] else ():
        assert "start it with this gyre" in refusal(gyre, source, gyre.folder / "unused")
    for source, middle, target in [
        (folder, postgres.new_database(), gyre.folder / "last"),
        (url, gyre.folder / "middle", postgres.new_database()),
    ]:
        gyre.serve("--kernels", 1, "--worker-timeout", "1h", store=source).stop()
        migrate(gyre, source, middle)
        migrate(gyre, middle, target)
        gyre.run("verify", target)
        assert_whole(gyre.serve("--kernels", 3, store=target), stores)


def test_jobs_expire_from_the_copy(gyre, postgres):
    def echo(server, count):
        submit_all(server, [dict(kind="echo")] * count, "--wait")

    def kept(server):
        return len(server.run("list", "--limit", 0).text.splitlines())

    store = gyre.folder / "first"
    for target in [postgres.url, gyre.folder / "back", None]:
        server = gyre.serve("--kernels", 1, "--keep-max", 100, store=store)
        echo(server, 300)
        wait_until(lambda: 50 <= kept(server) <= 100, "old jobs to expire")
        server.stop()
        gyre.run("verify", store)
        if target:
            assert 50 <= migrate(gyre, store, target).json["jobs"] <= 100
            store = target


def test_a_killed_nodes_journal_is_carried_over(gyre, postgres):
    [node] = start_nodes(gyre, postgres, 2)
    job = node.submit("mail", "last words")
    node.kill()
    target = gyre.folder / "target"
    wait_until(lambda: postgres.sql("SELECT count(*) FROM gyre.nodes WHERE expires > now()") == "0")
    migrate(gyre, postgres.url, target)
    assert gyre.serve(store=target).job(job)["payload"] == "last words"


def wait_for_a_lock(postgres):
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
    wait_until(lambda: postgres.sql(waiting) == "1", "the migration to reach the last table")


def kill(process):
    process.signal(signal.SIGKILL)
    process.finish(-signal.SIGKILL)


def wait_for_no_session(postgres):
    sessions = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
    wait_until(lambda: postgres.sql(sessions) == "0")


def test_killed_on_the_way_to_a_folder(gyre, postgres):
    source, target = small_store(gyre, postgres.url), gyre.folder / "target"
    with postgres.transaction("LOCK TABLE gyre.flow"):
        process = gyre.spawn("migrate", "--from", source, "--to", target)
        wait_for_a_lock(postgres)
        assert "already using it" in refusal(gyre, source, gyre.folder / "other")
        kill(process)
    assert "copying: 0 of 11 jobs" in process.log
    wait_for_no_session(postgres)
    assert_not_served(gyre, target)
    assert "unfinished copy" in refusal(gyre, target, gyre.folder / "other")
    migrate(gyre, source, target)
    assert_small_store(gyre, target)
    assert_small_store(gyre, source)


def empty_store_with_trigger(gyre, postgres, table, body):
    gyre.serve("--kernels", 1, store=postgres.url).stop()
    postgres.sql(
        f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {body}; RETURN NEW; END $$;
        CREATE TRIGGER meddle BEFORE INSERT ON gyre.{table}
            FOR EACH ROW EXECUTE FUNCTION meddle()"""
    )


def test_killed_on_the_way_to_a_database(gyre, postgres):
    source = small_store(gyre)
    empty_store_with_trigger(gyre, postgres, "flow", "PERFORM pg_advisory_xact_lock(1)")
    with postgres.transaction("SELECT pg_advisory_xact_lock(1)"):
        process = gyre.spawn("migrate", "--from", source, "--to", postgres.url)
        wait_for_a_lock(postgres)
        kill(process)
    wait_for_no_session(postgres)
    assert_not_served(gyre, postgres.url)
    migrate(gyre, source, postgres.url)
    assert_small_store(gyre, postgres.url)
    assert_small_store(gyre, source)


def test_a_copy_that_differs_is_not_finished(gyre, postgres):
    empty_store_with_trigger(gyre, postgres, "actors", "NEW.version := NEW.version + 1")
    said = migrate(gyre, small_store(gyre), postgres.url, status=1).stderr
    assert "the copy's actors differ" in said
    assert_not_served(gyre, postgres.url)


@pytest.mark.parametrize(
    "damage, said",
    [
        ("UPDATE gyre.actors SET state = '11'", "does not match its checksum"),
        ("DELETE FROM gyre.jobs", "it has 10 jobs, and has counted 11"),
    ],
)
def test_damage_is_not_given_new_checksums(gyre, postgres, damage, said):
    source, target = small_store(gyre, postgres.url), gyre.folder / "target"
    postgres.sql(damage)
    assert said in migrate(gyre, source, target, status=1).stderr
    assert_not_served(gyre, target)


def test_jobs_of_a_transaction_are_not_left_behind(gyre, postgres):
    source, target = small_store(gyre, postgres.url), gyre.folder / "target"
    with postgres.transaction("LOCK TABLE gyre.flow"):
        process = gyre.spawn("migrate", "--from", source, "--to", target)
        wait_for_a_lock(postgres)
        commit(postgres, "SELECT gyre.submit('mail')")
    assert "jobs of gyre.submit are waiting" in process.finish(1).stderr
    assert "jobs of gyre.submit are waiting" in refusal(gyre, source, target)
    assert_not_served(gyre, target)


def test_what_is_refused_is_left_alone(gyre, postgres):
    folder, url, new = small_store(gyre), small_store(gyre, postgres.url), gyre.folder / "new"
    for source, target in [(folder, url), (url, folder)]:
        assert "--to: it has jobs, and must be empty" in refusal(gyre, source, target)
        server = gyre.serve("--kernels", 1, store=target)
        assert "in use by" in refusal(gyre, source, target)
        assert "in use by" in refusal(gyre, target, new)
        server.stop()
    assert "the same folder" in refusal(gyre, folder, f"{folder}/.")
    assert "already using it" in refusal(gyre, url, url)
    assert "is not a folder" in refusal(gyre, "misspelt", new)
    assert "holds no store" in refusal(gyre, gyre.folder, new)
    assert "holds no store" in refusal(gyre, postgres.new_database(), new)
    assert "starts postgresql://" in refusal(gyre, folder, url.replace("postgresql", "pgsql"))
    testing = gyre.serve("--kernels", 1, "--test-clock")
    testing.stop()
    assert "--test-clock" in refusal(gyre, testing.store, new)
    assert not new.exists()
    assert_small_store(gyre, folder)
    assert_small_store(gyre, url)
