"""The body of tools/soak: load and faults on real processes, checked from outside."""

import argparse
import json
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime
from pathlib import Path

import gyre
import history
from checker import BURST, CONCURRENCY, RATE, Checker, Violation
from faults import Faults
from harness import BINARY, PATIENCE, wait_until
from machine import isolate
from network import make_bridge
from resources import Resources
from testbed import KEEP_SECONDS, Testbed

# Of each role.
CLIENTS = 3
SECONDS_BETWEEN_FAULTS = 0.4
# Of the peak. The next fault waits while the run is below it.
LEAST_LOAD = 0.35
CRASHES = signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE
# In the log: a kernel has ended for a reason that no fault gives it.
KERNEL_CRASH = re.compile(
    "|".join(each.name for each in CRASHES)
    + "|a kernel (exited|failed: (?!PostgreSQL|.*(lease|for dead)))|violates|deadlock"
)


class Soak:
    """Its methods raise Violation. The process must have a network of its own, with the bridge."""

    def __init__(self, stack, folder, shared, binary=BINARY):
        self.bed = Testbed(stack, folder, binary, shared)
        self.history = history.Reader(folder)
        self.checker = Checker()
        self.resources = Resources(self.bed)
        self.faults = Faults(self.bed)
        stack.callback(self.faults.end_all)
        for node in self.bed.nodes:
            wait_until(lambda: self.set_limits(node), "a node to serve")
        self.clients = []
        self.start_clients("flooder", self.checker.totals)

    def start_other_clients(self):
        self.start_clients("client", self.checker.tokens)

    def start_clients(self, role, keys_answered):
        self.clients += [self.bed.start_client(role, number) for number in range(CLIENTS)]
        self.check_until(
            lambda: len({key.partition("-")[0] for key in keys_answered}) == CLIENTS,
            f"each {role} to start",
        )

    @staticmethod
    def set_limits(node):
        with gyre.Client(f"{node.address}:7420") as client, suppress(gyre.Unavailable):
            client.set_limit("narrow", "narrow", each_group=True, concurrency=CONCURRENCY)
            client.set_limit("paced", "paced", each_group=True, rate=RATE, burst=BURST)
            return True

    def check_until(self, condition, what):
        deadline = time.monotonic() + PATIENCE
        while True:
            met = condition()
            for line in self.history.new_lines():
                self.checker.take(line)
            if met:
                return
            if time.monotonic() > deadline:
                raise Violation(f"gave up waiting for {what}")
            time.sleep(0.1)

    def check_for(self, seconds):
        end = time.monotonic() + seconds
        self.check_until(lambda: time.monotonic() > end, "time to pass")

    def meter(self):
        """Returns a function that gives the jobs a second from now on."""
        jobs, start = self.checker.jobs, time.monotonic()
        return lambda: (self.checker.jobs - jobs) / (time.monotonic() - start)

    def measure_peak(self):
        """The floods' rate alone, once jobs expire too, over one cycle of autovacuum."""
        self.check_for(KEEP_SECONDS)
        rate = self.meter()
        self.check_for(60)
        return rate()

    def disturb(self, count, least_rate):
        """A leak needs time to show, so some processes are spared in the second half."""
        rate, first_node = self.meter(), self.bed.nodes[0]
        for done in range(count):
            if done >= count / 2 and self.faults.spared_kernel not in first_node.pids():
                if done > 0.6 * count:
                    raise Violation("a kernel that no fault had touched has ended")
                self.faults.spared_kernel = next(iter(first_node.pids()[1:]), 0)
            self.faults.begin_any()
            self.check_for(SECONDS_BETWEEN_FAULTS)
            self.check_until(lambda: rate() >= least_rate, "the load to recover")
            self.resources.sample(4 * done // count)
        return rate()

    def finish(self):
        self.faults.end_all()
        for client in self.clients:
            client.terminate()
        self.check_until(lambda: all(c.poll() is not None for c in self.clients), "the last jobs")
        if any(client.returncode for client in self.clients):
            raise Violation("a client failed")
        self.checker.finish()
        for entry in self.logged():
            if KERNEL_CRASH.search(entry["message"]):
                raise Violation(f"a kernel crashed: {entry}")
        for host in self.bed.nodes + self.bed.workers:
            if any(-each in host.exit_codes for each in CRASHES):
                raise Violation(f"{host.name} crashed: it has ended with {host.exit_codes}")

    def logged(self):
        for node in self.bed.nodes:
            for line in node.log_path.read_text(errors="replace").splitlines():
                if line.startswith("{"):
                    yield json.loads(line)

    def takeovers(self):
        """Counts them by whether a fault of that node or of the database accounts for them."""
        counts = Counter()
        for entry in self.logged():
            if "is taken for dead" in entry["message"]:
                at = datetime.fromisoformat(entry["time"]).timestamp()
                [node] = [n for n in self.bed.nodes if entry["node"] == f"{n.address}:7420"]
                counts["caused" if self.is_excused(node, at) else "false"] += 1
        return counts

    def is_excused(self, node, at):
        return any(fault.excuses_takeover(node, at) for fault in self.faults.begun)

    def seconds_exposed(self):
        """For how long a takeover would have been false, added up over the nodes."""
        seconds = range(int(self.faults.begun[0].start), int(self.faults.begun[-1].start))
        return sum(not self.is_excused(node, at) for node in self.bed.nodes for at in seconds)


def report(soak, peak, rate, minutes):
    faults = soak.faults.begun
    print(f"{soak.checker.jobs:,} jobs kept every guarantee, through {len(faults)} faults.")
    print(f"{rate:,.0f} jobs a second for {minutes:.0f} minutes: {rate / peak:.0%} of {peak:,.0f}.")
    print("Takeovers of nodes:", dict(soak.takeovers()))
    print(f"Nodes spent {soak.seconds_exposed()} s in all with no fault to excuse one.")
    for title, counts in [
        ("Faults", Counter(fault.name for fault in faults)),
        ("Lines of the history", soak.checker.lines),
        ("The 90th percentile in each quarter", soak.resources.peaks()),
    ]:
        print(f"{title}:", *(f"  {name}: {n}" for name, n in sorted(counts.items())), sep="\n")


def main():
    parser = argparse.ArgumentParser(prog="tools/soak")
    parser.add_argument("store", choices=["sqlite", "postgresql"])
    parser.add_argument("faults", type=int, nargs="?", default=1000)
    options = parser.parse_args()
    isolate()
    make_bridge()
    folder = Path(tempfile.mkdtemp(prefix="gyre-soak-", dir="/var/tmp"))
    print(f"The logs and the history are in {folder}, which stays if the run fails.", flush=True)
    with ExitStack() as stack:
        soak = Soak(stack, folder, shared=options.store == "postgresql")
        peak = soak.measure_peak()
        print(f"With floods alone, {peak:,.0f} jobs a second.", flush=True)
        soak.start_other_clients()
        start = time.monotonic()
        rate = soak.disturb(options.faults, LEAST_LOAD * peak)
        minutes = (time.monotonic() - start) / 60
        soak.finish()
    report(soak, peak, rate, minutes)
    if soak.takeovers()["false"]:
        sys.exit("FAILED: a healthy node was taken for dead")
    if growing := soak.resources.growing():
        sys.exit(f"FAILED: still growing: {'; '.join(growing)}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
