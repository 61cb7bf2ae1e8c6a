"""A store that has lost or changed what it acknowledged says so, and is never served as sound."""

import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from gyre import Client, JobSpec
from harness import wait_until

KEYS = [f"key {n}" for n in range(5)]


def write_round(server, name):
    with Client(server.address) as client:
        echoes = [JobSpec("echo", f"{name} result {n} " * 20) for n in range(100)]
        counts = [JobSpec("counter", "1234567", key=key) for key in KEYS]
        list(client.submit_many(echoes + counts, wait=True))
        for n in range(5):
            client.submit("mail", f"{name} payload {n} " * 500, key=KEYS[n % 2])


def contents(server):
    with Client(server.address) as client:
        jobs = [client.get(job) if job.kind == "mail" else job for job in client.list()]
        return (
            [(job.id, job.kind, job.key, job.status, job.payload, job.result) for job in jobs],
            [client.state("counter", key) for key in KEYS],
        )


class Stopped:
    """A store as its server left it, and what that server had acknowledged."""

    def __init__(self, gyre, how):
        server = gyre.serve("--kernels", 2)
        write_round(server, "first")
        server.stop()
        write_round(server.start(), "second")
        self.expected = contents(server)  # A list has every kernel make a checkpoint.
        if how == "killed":
            with Client(server.address) as client:
                for n in range(10):
                    job = client.get(client.submit("mail", f"last payload {n}"))
                    self.expected[0].append((job.id, "mail", "", "queued", job.payload, b""))
        server.kill() if how == "killed" else server.stop()
        self.folder = server.store

    def copy(self, gyre):
        shutil.rmtree(gyre.folder / "copy", ignore_errors=True)
        return Path(shutil.copytree(self.folder, gyre.folder / "copy"))


@pytest.fixture(scope="module")
def killed(shared_gyre):
    return Stopped(shared_gyre, "killed")


@pytest.fixture(scope="module")
def stopped(shared_gyre):
    return Stopped(shared_gyre, "stopped")


def files(folder):
    """But for SQLite's indexes of its logs, which it makes anew."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name[-4:] != "-shm"}


def start(gyre, store):
    """Returns the server if it serves, or else what it said."""
    server = gyre.new_server("--kernels", 1, store=store).launch()
    wait_until(lambda: not server.process.running or "HTTP" in server.output.read_text())
    return server.serving() if server.process.running else server.process.finish(2).stderr


def assert_refused(gyre, store, file):
    before = files(store)
    refusal = start(gyre, store)
    assert isinstance(refusal, str), "it started"
    assert file.name.removesuffix("-wal") in refusal and "backup" in refusal
    assert gyre.run("verify", store, status=1).stderr == refusal
    assert files(store) == before


def holding(store, text):
    return next(path for path in sorted(store.iterdir()) if text in path.read_bytes())


def flip(file, text):
    data = bytearray(file.read_bytes())
    data[data.index(text)] ^= 1
    file.write_bytes(data)


def test_a_sound_store_is_verified_and_left_as_it_is(gyre, killed, stopped):
    for original in (killed, stopped):
        store = original.copy(gyre)
        before = files(store)
        assert "sound" in gyre.run("verify", store).text
        assert files(store) == before
    assert "tables: 220." in gyre.run("verify", env={"GYRE_STORE": str(store)}).text


@pytest.mark.parametrize("text", [b"first result 50", b"first payload 3", b"2469134"])
def test_a_flipped_bit_in_the_tables(gyre, stopped, text):
    store = stopped.copy(gyre)
    file = holding(store, text)
    flip(file, text)
    assert_refused(gyre, store, file)


def test_a_flipped_bit_in_a_journal(gyre, killed):
    store = killed.copy(gyre)
    file = holding(store, b"last payload 9")
    flip(file, b"last payload 9")
    assert_refused(gyre, store, file)


@pytest.mark.parametrize("how", ["killed", "stopped"])
def test_an_empty_gyre_db(gyre, request, how):
    store = request.getfixturevalue(how).copy(gyre)
    (store / "gyre.db").write_bytes(b"")
    assert_refused(gyre, store, store / "gyre.db")


def test_each_file_deleted_or_emptied(gyre, killed):
    for name in sorted(files(killed.folder).keys() - {"write.lock"}):
        for spoil in (Path.unlink, lambda file: file.write_bytes(b"")):
            store = killed.copy(gyre)
            spoil(store / name)
            assert_refused(gyre, store, store / name)


@pytest.mark.parametrize("part", range(4))
def test_no_seeded_change_is_served(gyre, killed, stopped, part):
    """200 in all. None here is like a torn write, since no power was cut."""
    outcomes = Counter()
    for seed in range(part * 50, part * 50 + 50):
        chance = random.Random(seed)
        original = stopped if seed % 4 == 0 else killed
        store = original.copy(gyre)
        file = chance.choice(sorted(path for path in store.iterdir() if path.stat().st_size))
        data = bytearray(file.read_bytes())
        # Half of the time, where something has been written.
        places = [at for at in chance.choices(range(len(data)), k=100) if seed % 2 or data[at]]
        at = places[0] if places else 0
        if chance.random() < 0.25:
            del data[at:]
        else:
            data[at] ^= chance.randrange(1, 256)
        file.write_bytes(data)

        server = start(gyre, store)
        if isinstance(server, str):
            assert file.name.removesuffix("-wal") in server, f"seed {seed}"
        else:
            assert contents(server) == original.expected, f"seed {seed}"
            server.stop()
        outcomes["refused" if isinstance(server, str) else "harmless"] += 1
    print(outcomes)
    assert outcomes["refused"] and outcomes["harmless"]


def test_accepting_the_loss_of_a_journals_end(gyre, killed):
    store = killed.copy(gyre)
    file = holding(store, b"last payload 9")
    flip(file, b"last payload 9")
    assert file.name.removesuffix("-wal") in gyre.run("verify", store, "--accept-loss").stderr
    server = gyre.serve("--kernels", 1, store=store)
    jobs, states = killed.expected
    assert contents(server) == (jobs[:-1], states)


@pytest.mark.parametrize("name", ["gyre.db", "tables.db-sums", "tables.db-position"])
def test_accepting_the_loss_of_a_file_that_holds_no_jobs(gyre, killed, name):
    store = killed.copy(gyre)
    (store / name).unlink()
    gyre.run("verify", store, "--accept-loss")
    assert contents(gyre.serve("--kernels", 1, store=store)) == killed.expected


def test_tables_that_disagree_are_not_accepted(gyre, stopped):
    store = stopped.copy(gyre)
    with closing(sqlite3.connect(store / "tables.db")) as database, database:
        database.execute("DELETE FROM jobs")
    before = files(store)
    assert "too damaged" in gyre.run("verify", store, "--accept-loss", status=1).stderr
    assert files(store) == before


def test_what_cannot_be_verified(gyre, server):
    assert "in use" in gyre.run("verify", server.store, status=2).stderr
    assert "not a folder" in gyre.run("verify", "nowhere", status=2).stderr
    (gyre.folder / "empty").mkdir()
    for flags in ([], ["--accept-loss"]):
        assert "no store" in gyre.run("verify", "empty", *flags, status=2).stderr
    assert not (gyre.folder / "nowhere").exists() and not files(gyre.folder / "empty")
