"""The faults, and the choice of which comes next. Several may be under way at once."""

import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import PATIENCE, wait_until
from node import paused, send

MOST_AT_ONCE = 3


def last(longest):
    time.sleep(random.uniform(0.05, longest))


# But for a kernel's pause, the longest times are past the lease and the worker timeout.


def kill_a_kernel(bed, pid):
    send([pid], signal.SIGKILL)


def pause_a_kernel(bed, pid):
    with paused([pid]):
        last(1.5)


def kill(bed, host):
    with host.kept_down:
        send(host.pids(), signal.SIGKILL)
        last(1)


def pause(bed, host):
    with paused(host.pids()):
        last(5)


def cut_off(bed, host):
    with host.cut_off(f"ip {{}}addr {host.address}"):
        last(5)


def kill_the_supervisor(bed, node):
    send(node.pids()[:1], signal.SIGKILL)


def pause_the_supervisor(bed, node):
    with paused(node.pids()[:1]):
        time.sleep(random.uniform(4, 6))


def stop(bed, node):
    process = node.process
    process.terminate()
    process.wait(PATIENCE)


def reload(bed, node):
    send(node.pids()[:1], signal.SIGHUP)


def cut_off_from_the_database(bed, node):
    with node.cut_off(*[f"tcp {{}}port {port}" for port in bed.database.ports]):
        last(7)


def cut_off_from_the_other_nodes(bed, node):
    with node.cut_off(*[f"ip {{}}addr {other.address}" for other in bed.nodes if other != node]):
        last(5)


def kill_the_primary(bed, database):
    database.kill(database.primary)
    last(1)
    database.primary.start()


def kill_the_standby(bed, database):
    database.kill(database.standby)
    last(1)
    database.standby.start()


def pause_the_primary(bed, database):
    with paused(database.pids(database.primary)):
        last(7)


def cut_off_the_primary(bed, database):
    with database.cut_off():
        last(7)


def fail_over(bed, database):
    database.kill(database.primary)
    with database.failing_over():
        pass


def fail_over_while_the_primary_lives(bed, database):
    with database.failing_over():
        last(7)


# For each sort of victim, the weight of each fault.
FAULTS = {
    "kernel": {kill_a_kernel: 60, pause_a_kernel: 30},
    "worker": {kill: 20, pause: 20, cut_off: 20},
    "node": {kill: 4, pause: 4, cut_off: 4, kill_the_supervisor: 2, stop: 2, reload: 6},
    "cluster node": {
        pause_the_supervisor: 2,
        cut_off_from_the_database: 3,
        cut_off_from_the_other_nodes: 3,
    },
    "database": {
        kill_the_primary: 2,
        kill_the_standby: 2,
        pause_the_primary: 2,
        cut_off_the_primary: 2,
        fail_over: 3,
        fail_over_while_the_primary_lives: 3,
    },
}


# From a fault's end: a connection that has to time out, and then a lease.
SECONDS_TO_RECOVER = 6


@dataclass
class Fault:
    sort: str
    action: object
    victim: object
    start: float
    end: float = float("inf")

    @property
    def name(self):
        return f"{self.sort}: {self.action.__name__}"

    def excuses_takeover(self, node, at):
        """Whether it could have kept the node from renewing its lease."""
        return (
            self.start < at < self.end + SECONDS_TO_RECOVER
            and (self.victim is node or self.sort == "database")
            and self.action not in (reload, cut_off_from_the_other_nodes)
        )


class Faults:
    def __init__(self, bed):
        self.bed = bed
        self.begun = []
        self.under_way = {}
        self.threads = ThreadPoolExecutor(MOST_AT_ONCE)
        # Once set, the first node and this kernel of it are left alone, and so is the database.
        self.spared_kernel = None

    def end_all(self):
        self.threads.shutdown()
        self.forget_ended()

    def forget_ended(self):
        for victim, future in list(self.under_way.items()):
            if future.done():
                self.under_way.pop(victim).result()

    def victims(self, sort):
        bed, sparing = self.bed, self.spared_kernel is not None
        nodes = bed.nodes[1:] if sparing else bed.nodes
        if sort == "kernel":
            pids = [pid for node in bed.nodes for pid in node.pids()[1:]]
            return [pid for pid in pids if pid != self.spared_kernel]
        return {
            "worker": bed.workers,
            "node": nodes,
            "cluster node": nodes if bed.database else [],
            "database": [bed.database] if bed.database and not sparing else [],
        }[sort]

    def try_to_begin(self, sort, fault):
        """Returns false if there is no room for it, or no victim."""
        self.forget_ended()
        free = [victim for victim in self.victims(sort) if victim not in self.under_way]
        if not free or len(self.under_way) == MOST_AT_ONCE:
            return False
        record = Fault(sort, fault, random.choice(free), time.time())
        self.begun.append(record)
        self.under_way[record.victim] = self.threads.submit(self.run, record)
        return True

    def begin(self, sort, fault):
        wait_until(lambda: self.try_to_begin(sort, fault), "room for a fault")

    def begin_any(self):
        choices = [(sort, fault) for sort, faults in FAULTS.items() for fault in faults]
        weights = [FAULTS[sort][fault] for sort, fault in choices]
        wait_until(lambda: self.try_to_begin(*random.choices(choices, weights)[0]), "a victim")

    def run(self, record):
        record.action(self.bed, record.victim)
        record.end = time.time()
        with open(self.bed.folder / "faults.log", "a") as log:
            victim = getattr(record.victim, "name", record.victim)
            print(f"{record.start:.3f} {record.end:.3f} {record.name} {victim}", file=log)
