"""The load that every Python driver puts on its queue. load.ts is its counterpart."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from statistics import median

PAYLOAD_BYTES = 100
SERIAL_DIGITS = 12
KIND = "bench"

# Submits the jobs together, and gives their ids and results in the same order.
Run = Callable[[list[str]], list[tuple[str, str]]]


def read_options() -> argparse.Namespace:
    """A driver's command line. client_rigs.py says what each option means."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--address", required=True)
    parser.add_argument("--slots", type=int)
    for switch in "--work", "--submit", "--plain", "--unwatched":
        parser.add_argument(switch, action="store_true")
    return parser.parse_args()


def result_of(job_id: str, payload: str) -> str:
    """What every handler returns."""
    return f"{job_id} {payload[:SERIAL_DIGITS]}"


class Sample:
    """Each lane sends its next batch when the last has finished."""

    _serials = count()

    def __init__(self, run: Run, line: str) -> None:
        self._run = run
        # See `Load` in client_trial.py.
        self._load = json.loads(line)
        self._ids: list[str] = []
        self._latencies: list[float] = []
        self._start = time.monotonic()

    def take(self, threads: ThreadPoolExecutor) -> str:
        lanes = self._load["in_flight"] // self._load["batch"]
        for lane in [threads.submit(self._lane) for _ in range(lanes)]:
            lane.result()
        seconds = time.monotonic() - self._start
        if len(set(self._ids)) != len(self._ids):
            raise ValueError("two jobs have one id")
        p50, longest = median(self._latencies), max(self._latencies)
        return f"{len(self._ids)} {seconds} {1e6 * p50} {1e6 * longest}"

    def _lane(self) -> None:
        end = self._start + self._load["seconds"]
        self._batch()
        while time.monotonic() < end or len(self._ids) < self._load["jobs"]:
            self._batch()

    def _batch(self) -> None:
        serials = islice(self._serials, self._load["batch"])
        payloads = [f"{serial:0{SERIAL_DIGITS}}".ljust(PAYLOAD_BYTES, "x") for serial in serials]
        sent = time.monotonic()
        outcomes = self._run(payloads)
        self._latencies.append(time.monotonic() - sent)
        for payload, (job_id, result) in zip(payloads, outcomes, strict=True):
            if not job_id or result != result_of(job_id, payload):
                raise ValueError(f"the job {job_id} with the payload {payload} gave {result!r}")
            self._ids.append(job_id)


def take_samples(run: Run) -> None:
    """Takes a sample for each line of input, and prints what load.ts does.

    With so few batches, the longest latency stands for the 99th percentile.
    """
    with ThreadPoolExecutor(max_workers=64) as threads:
        for line in sys.stdin:
            print(Sample(run, line).take(threads), flush=True)
