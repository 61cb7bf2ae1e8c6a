"""Looks at a running server from outside: its processes, its metrics, its log and its tables."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from harness import wait_until


def kernel_pids(server):
    return [kernel["pid"] for kernel in server.status()["kernels"]]


def children(pid):
    """Zombies included."""
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        if (fields := stat(path.name)) and int(fields[1]) == pid:
            found.append(int(path.name))
    return found


def stat(pid):
    """The fields of /proc/PID/stat from the state on, or None if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def ended(pid):
    return (fields := stat(pid)) is None or fields[0] == "Z"


def wait_for_kernels(server, count):
    """Waits until that many kernels serve even shares of the partitions, and returns them."""

    def even():
        kernels = server.status()["kernels"]
        shares = [kernel["partitions"] for kernel in kernels if kernel["status"] == "serving"]
        done = len(shares) == len(kernels) == count and sum(shares) == 256
        return done and max(shares) - min(shares) <= 1 and kernels

    return wait_until(even, f"{count} kernels to serve")


def kill_kernel(server, slot, number=signal.SIGKILL):
    """Returns once the supervisor has reaped it."""
    pid = wait_until(lambda: kernel_pids(server)[slot], "the slot to have a kernel")
    os.kill(pid, number)
    wait_until(lambda: stat(pid) is None, "the kernel to be reaped")
    return pid


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


@contextmanager
def paused(pids):
    send(pids, signal.SIGSTOP)
    try:
        yield
    finally:
        send(pids, signal.SIGCONT)


def frozen(server, kernels=True):
    """The supervisor is stopped during the block, and unless told otherwise so are its kernels."""
    return paused([-server.pid if kernels else server.pid])


def outages_of(server):
    """Functions that each reload, kill or restart some or all of a server of two kernels."""

    def hang_up():
        old = set(kernel_pids(server))
        server.process.signal(signal.SIGHUP)
        wait_until(lambda: old.isdisjoint(kernel_pids(server)), "the kernels to be replaced")

    def restart(end):
        end()
        server.start(same_port=True)

    return [
        hang_up,
        lambda: kill_kernel(server, 0),
        lambda: kill_kernel(server, 1),
        lambda: restart(server.stop),
        lambda: restart(server.kill),
    ]


def scrape(server):
    """Each sample by its name and labels, as in `gyre_jobs{kind="echo",status="queued"}`."""
    status, page = server.get("/metrics")
    assert status == 200
    return {name: float(value) for name, value in re.findall(r"^([^#]\S*) (\S+)$", page, re.M)}


def total(samples, name, *labels):
    """The sum of a metric's samples that have all of `labels`, such as 'kind="echo"'."""
    return sum(
        value
        for series, value in samples.items()
        if series.partition("{")[0] == name and all(label in series for label in labels)
    )


def logged(server, words):
    """Waits for entries of a --json-logs log with `words` in their message, and returns them."""

    def entries():
        lines = server.log.split("\n")[:-1]
        return [entry for entry in map(json.loads, lines) if words in entry["message"]]

    return wait_until(entries, f"the log to say {words!r}")


def query(store, sql):
    """The rows that a query finds in the tables of a store in a folder."""
    with closing(sqlite3.connect(f"file:{store}/tables.db?mode=ro", uri=True)) as tables:
        return tables.execute(sql).fetchall()
