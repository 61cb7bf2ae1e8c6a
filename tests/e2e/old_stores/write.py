"""Fills a store of each sort with every kind of record, both in its tables and in its journals.

A checkpoint comes every two seconds, and nothing announces it, so this sleeps to be sure of one.
It then checks that what it meant to leave is there.
"""

import ctypes
import itertools
import json
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import write_workflows
from harness import Gyre, wait_until
from postgres import Postgres
from raw_worker import RawWorker, open_channel
from working import reach, submit_all

from gyre._proto import pb

# Sets the server's clock 70 years on, so that no job will have expired when the test runs.
LATER = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec* now) {
  int status = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += 70L * 365 * 86400;
  return status;
}
"""

xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
xxh3.restype = ctypes.c_uint8  # The low byte, which is the partition.


def later(gyre):
    library = gyre.folder / "later.so"
    words = ["gcc", "-shared", "-fPIC", "-xc", "-o", library, "-"]
    subprocess.run(words, input=LATER, text=True, check=True)
    return {"LD_PRELOAD": str(library)}


def wait_for_a_checkpoint():
    time.sleep(2.5)


class Kernel:
    """One of the two, with a worker of the kind `parent` that is connected to it."""

    def __init__(self, server, partitions):
        self.server = server
        self.partitions = partitions
        self.keys = (f"k{n}" for n in itertools.count())
        self.pid = None

    def key_for(self, kind):
        """A new key that lives here."""
        for key in self.keys:
            name = f"{kind}\0{key}".encode()
            if xxh3(name, len(name)) in self.partitions:
                return key

    def submit(self, kind, payload):
        """Over HTTP, which reaches this kernel whatever the other does."""
        job = dict(kind=kind, key=self.key_for(kind), payload=payload)
        words = ["curl", "-fsS", "--noproxy", "*", self.server.http + "/v1/jobs"]
        subprocess.run([*words, "-d", json.dumps(job)], check=True, stdout=subprocess.DEVNULL)

    def worker(self, kind):
        """The other kernel must be paused."""
        while True:
            worker = RawWorker(self.server, kind, slots=10)
            time.sleep(0.3)
            if worker.received.HasField("welcome"):
                return worker
            worker.die()

    def pause(self):
        os.kill(self.pid, signal.SIGSTOP)

    def resume(self):
        os.kill(self.pid, signal.SIGCONT)


def find_kernels(server, query):
    """In the order of their slots, in which they were started."""
    owners = {}
    for partition, owner in query("SELECT id, owner FROM partitions"):
        owners.setdefault(int(owner), set()).add(int(partition))
    kernels = [Kernel(server, owners[owner]) for owner in sorted(owners)]
    for kernel, entry in zip(kernels, server.status()["kernels"], strict=True):
        kernel.pid = entry["pid"]
    return kernels


def write_plain_jobs(server):
    server.result("counter", 5, "--key", "total", "--idempotency-key", "first", "--metadata", "a=b")
    server.run("submit", "counter", "x", "--key", "total", "--wait", status=1)
    server.run("cancel", server.submit("echo", "never", "--delay", "1h"))
    server.submit("echo", "later", "--at", "2200-01-01T00:00:00Z", "--priority", 7)
    schedule = ["yearly", "@yearly", "echo", "tick", "--zone", "Europe/Berlin"]
    server.gyre.run("schedule", "add", "--server", server.address, *schedule)
    submit_all(server, [dict(kind="echo", payload=f"bulk {n}") for n in range(600)], "--wait")
    server.submit("waiting", "one", "--key", "line")
    server.submit("waiting", "two", "--key", "line")
    server.submit("large", "-", "--key", "large", stdin=bytes(range(256)) * 400)
    with RawWorker(server, "large") as worker:
        assigned = worker.next("assignments")
        worker.answer(assigned.lease, success=dict(result=b"done", state=assigned.payload[::-1]))
    server.submit("flaky", "retrying")
    with RawWorker(server, "flaky") as worker:
        failure = dict(error="not yet", retry_after=dict(seconds=86400))
        worker.answer(worker.next("assignments").lease, failure=failure)
    with open_channel(server) as channel:
        batch = pb.SubmitStreamRequest(jobs=[dict(kind="echo", payload=b"sent")], sender=dict(id=7))
        send = channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
        list(send(iter([batch.SerializeToString()])))


def write_suspect(server):
    """Three workers die with it, which leaves it one death short of failing."""
    job_id = server.submit("doubtful", "suspect")
    for _ in range(3):
        with RawWorker(server, "doubtful") as worker:
            worker.next("assignments")
        reach(server, job_id, "queued")


def write_caller(server):
    """Its first call has been answered, and its second has not."""
    server.submit("caller", "calling", "--key", "c")
    worker = RawWorker(server, "caller")
    lease = worker.next("assignments").lease
    first = dict(kind="counter", key="called", payload=b"3")
    worker.send(calls=[dict(lease=lease, number=0, job=first)])
    worker.next("answers")
    worker.send(calls=[dict(lease=lease, number=1, job=dict(kind="callee", payload=b"asked"))])
    wait_until(lambda: server.run("list", "--kind", "callee").stdout)
    return lease


def send_follow_ups(source, target, name):
    """While the target is paused. The first goes into the tables, the second into the journal."""
    worker = source.worker(name)
    keys = []
    for _ in range(2):
        wait_for_a_checkpoint()
        source.submit(name, name)
        keys.append(target.key_for("counter"))
        follow_up = dict(kind="counter", key=keys[-1], payload=b"11")
        lease = worker.next("assignments").lease
        assert not worker.answer(lease, success=dict(follow_ups=[follow_up]))
    return keys


def fill(gyre, store, query):
    """Returns what the test cannot find out from the store."""
    server = gyre.serve("--kernels", 2, "--worker-timeout", "2s", store=store, env=later(gyre))
    first, second = find_kernels(server, query)
    write_plain_jobs(server)
    write_suspect(server)
    # A lease lasts while its worker's kernel is paused.
    leases = {"calling": write_caller(server)}

    # These arrive, and their outbox never hears of it: only a high-water mark stops a second copy.
    second.pause()
    keys = send_follow_ups(first, second, "arrived")
    time.sleep(0.1)
    first.pause()
    second.resume()

    holder = second.worker("held")
    second.submit("held", "leased")
    leases["leased"] = holder.next("assignments").lease
    keys += send_follow_ups(second, first, "undelivered")
    second.submit("held", "leased last")
    leases["leased last"] = holder.next("assignments").lease
    server.process.kill()
    return {
        "followed_up": keys,
        "leases": {name: dict(job=each.job, number=each.number) for name, each in leases.items()},
    }


def check(query, facts):
    def count(rows):
        return int(query(f"SELECT count(*) FROM {rows}")[0][0])

    assert count("marks") and count("receipts")
    ids = [int(facts["leases"][name]["job"], 16) for name in ("leased", "leased last")]
    found = [count("outbox"), *(count(f"jobs WHERE id = {each} AND status = 3") for each in ids)]
    assert found == [2, 1, 0], f"a checkpoint came; try again: {found}"


def write_sqlite(gyre, store):
    def query(sql, file="tables.db"):
        with closing(sqlite3.connect(f"file:{store / file}?mode=ro", uri=True)) as database:
            return database.execute(sql).fetchall()

    facts = fill(gyre, store, query)
    check(query, facts)
    for journal, folded in query("SELECT id, folded FROM incarnations"):
        assert query("SELECT max(position) FROM commits", f"journal-{journal:016x}.db") > [
            (folded,)
        ]
    return facts


def write_postgres(gyre, postgres):
    def query(sql):
        rows = postgres.sql(sql.replace("FROM ", "FROM gyre."))
        return [row.split("|") for row in rows.splitlines()]

    facts = fill(gyre, postgres.url, query)
    check(query, facts)
    assert len(query("SELECT DISTINCT incarnation FROM commits")) == 2
    return facts


def save(folder, fill_sqlite, fill_postgres):
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch, closing(Gyre(Path(scratch))) as gyre:
        facts = {"sqlite": fill_sqlite(gyre, gyre.folder / "store")}
        options = ["--exclude=*-shm", "--owner=0", "--group=0", "-cJf", folder / "sqlite.tar.xz"]
        subprocess.run(["tar", "-C", gyre.folder, *options, "store"], check=True)
        with Postgres() as postgres:
            facts["postgres"] = fill_postgres(gyre, postgres)
            # The dump must not hold a lease that is still running.
            wait_until(lambda: not postgres.sql("SELECT id FROM gyre.nodes WHERE expires > now()"))
            options = ["--schema=gyre", "--format=custom", "--file", folder / "postgres.dump"]
            postgres.client("pg_dump", *options, postgres.database)
    (folder / "facts.json").write_text(json.dumps(facts, indent=2) + "\n")


def main(folder):
    save(folder, write_sqlite, write_postgres)
    save(
        folder / "workflows",
        lambda gyre, store: write_workflows.write_sqlite(gyre, store, later(gyre)),
        lambda gyre, postgres: write_workflows.write_postgres(gyre, postgres, later(gyre)),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
