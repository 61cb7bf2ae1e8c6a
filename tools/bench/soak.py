"""The body of tools/soak.

One server, or two nodes, take `counter` jobs and jobs for workers that pass follow-ups on. A leak
needs time to show, so the first node's supervisor and its first kernel are spared after the first
quarter.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import measure
from gyre import Client, Job, JobSpec, Worker
from server import Server, database, scratch_folder, serve_in

KEYS = [f"k{n}" for n in range(100)]
PATIENCE = 120
# The last quarter's peak may be this many times the third's.
GROWTH_ALLOWED = 1.25


def work(address: str) -> None:
    worker = Worker(address, concurrency=8)

    @worker.handler("relay")
    def relay(job: Job) -> str:
        total = str(int(job.state or 0) + int(job.payload))
        job.set_state(total)
        job.send("counter", job.payload, key=f"relayed-{job.key}")
        return total

    worker.run()


def send(address: str, stop: threading.Event) -> int:
    """Checks every result as it comes, and the follow-ups at the end. Returns how many jobs ran."""
    totals = {(kind, key): 0 for kind in ("counter", "relay") for key in KEYS}
    count = 0
    with Client(address, patience=PATIENCE) as client:
        while not stop.wait(0.5):
            jobs, expected = [], []
            for kind, key in totals:
                amount = random.randrange(1, 1000)
                totals[kind, key] += amount
                expected.append(totals[kind, key])
                once = str(uuid.uuid4()) if amount % 2 else ""
                jobs.append(JobSpec(kind, str(amount), key=key, idempotency_key=once))
            if [int(job.result) for job in client.submit_many(jobs, wait=True)] != expected:
                sys.exit("FAILED: a job was lost, doubled or out of order")
            count += len(jobs) + len(KEYS)
        deadline = time.monotonic() + PATIENCE
        for key in KEYS:
            while int(client.state("counter", f"relayed-{key}").data or 0) != totals["relay", key]:
                if time.monotonic() > deadline:
                    sys.exit("FAILED: a follow-up was lost or doubled")
                time.sleep(0.1)
    return count


class Soak:
    def __init__(self, stack: ExitStack, url: str) -> None:
        self.gyre = measure.build("//:gyre") / "gyre"
        self.stack = stack
        self.url = url
        self.folders = [stack.enter_context(scratch_folder()) for _ in range(2 if url else 1)]
        self.nodes = [self.serve(folder, "127.0.0.1:0") for folder in self.folders]
        self.workers = [self.start_worker() for _ in range(2)]
        self.kills = 0

    def serve(self, folder: Path, listen: str) -> Server:
        flags = ("--kernels", "2", "--keep", "60s", "--drain", "1s")
        server = serve_in(self.gyre, folder, *flags, store=self.url, listen=listen)
        return self.stack.enter_context(server)

    def start_worker(self) -> subprocess.Popen[bytes]:
        script = f"import soak; soak.work({self.nodes[0].address!r})"
        words = [sys.executable, "-B", "-c", script]
        env = {**os.environ, "PYTHONPATH": str(measure.ROOT / "clients/python")}
        folder = Path(__file__).parent
        worker = subprocess.Popen(words, cwd=folder, env=env, stderr=subprocess.DEVNULL)
        self.stack.enter_context(worker)
        self.stack.callback(worker.kill)
        return worker

    def kill_something(self, spare_first: bool) -> None:
        number = random.randrange(len(self.nodes))
        spared = spare_first and number == 0
        status = self.nodes[number].status()
        luck = random.random()
        if luck < 0.15 and not spared:
            os.kill(status["pid"], signal.SIGKILL)
            time.sleep(1)
            self.nodes[number] = self.serve(self.folders[number], self.nodes[number].address)
        elif luck < 0.35:
            self.workers.pop(0).kill()
            self.workers.append(self.start_worker())
        elif pid := random.choice(status["kernels"][spared:])["pid"]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.kills += 1

    def sample(self) -> dict[str, float]:
        spared = self.nodes[0].processes()[:2]
        if self.url:
            query = ["psql", "-XAtc", "SELECT pg_database_size(current_database())", self.url]
            disk = int(subprocess.check_output(query))
        else:
            disk = int(subprocess.check_output(["du", "-sb", self.folders[0]]).split()[0])
        pages = sum(int((process / "statm").read_text().split()[1]) for process in spared)
        return {
            "memory, MiB": pages * os.sysconf("SC_PAGE_SIZE") / 2**20,
            "descriptors": sum(len(os.listdir(process / "fd")) for process in spared),
            "disk, MiB": disk / 2**20,
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/soak")
    parser.add_argument("store", choices=["sqlite", "postgresql"])
    parser.add_argument("minutes", type=float, nargs="?", default=20)
    options = parser.parse_args()

    quarters: list[list[dict[str, float]]] = [[], [], [], []]
    stop = threading.Event()
    with ExitStack() as stack:
        soak = Soak(stack, stack.enter_context(database()).url if options.store != "sqlite" else "")
        sender = stack.enter_context(ThreadPoolExecutor()).submit(send, soak.nodes[0].address, stop)
        stack.callback(stop.set)
        # A client that has never reached its server does not wait for it.
        time.sleep(3)
        for quarter in quarters:
            end = time.monotonic() + 15 * options.minutes
            while time.monotonic() < end and not sender.done():
                soak.kill_something(spare_first=quarter is not quarters[0])
                time.sleep(random.uniform(3, 9))
                quarter.append(soak.sample())
        stop.set()
        print(f"{sender.result():,} jobs ran once and in order, through {soak.kills} kills.")

    growing = []
    for name in quarters[0][0]:
        peaks = [max(sample[name] for sample in quarter) for quarter in quarters]
        print(f"{name}, at its peak in each quarter:", *map(measure.figure, peaks))
        if peaks[3] > GROWTH_ALLOWED * peaks[2]:
            growing.append(name)
    if growing:
        sys.exit(f"FAILED: still growing: {'; '.join(growing)}")


if __name__ == "__main__":
    main()
