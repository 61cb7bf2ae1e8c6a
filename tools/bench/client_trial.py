"""Puts loads on a queue through drivers that stay up between samples, and so stay warm."""

import json
import select
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from measure import Sample, fail
from meter import PUT_OFF_SECONDS, own_cpu_seconds
from queues import Queue

# A driver that takes this much longer than its load is stuck.
TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class Load:
    """It goes on until both `seconds` and `jobs` are reached."""

    seconds: float
    batch: int = 1
    in_flight: int = 1
    jobs: int = 0
    # Batches a second, however many are in flight. Only the TypeScript drivers have it.
    rate: float = 0


@dataclass(frozen=True)
class Report:
    jobs: float
    seconds: float
    p50_us: float
    p99_us: float


@dataclass(frozen=True)
class Figures:
    rate: Sample
    p50_ms: Sample
    p99_ms: float


class Rig:
    """A queue with its drivers, which stop when it does. One of them submits, and may also work."""

    def __init__(
        self,
        queue: Queue,
        submitter: Sequence[str],
        workers: Sequence[Sequence[str]],
        env: Mapping[str, str],
    ) -> None:
        self._queue = queue
        self._env = env
        self._workers = [self._start(words, subprocess.DEVNULL) for words in workers]
        self._submitter = self._start(submitter, subprocess.PIPE)

    def _start(self, words: Sequence[str], pipe: int) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            words, stdin=pipe, stdout=pipe, cwd=self._queue.folder, env=self._env, text=True
        )
        self._queue.enter_context(process)
        self._queue.callback(process.kill)
        return process

    def run(self, load: Load) -> Report:
        assert self._submitter.stdin and self._submitter.stdout
        print(json.dumps(asdict(load)), file=self._submitter.stdin, flush=True)
        deadline = time.monotonic() + load.seconds + TIMEOUT_SECONDS
        while not select.select([self._submitter.stdout], [], [], 1)[0]:
            for worker in self._workers:
                if worker.poll() is not None:
                    raise subprocess.CalledProcessError(worker.returncode, worker.args)
            if time.monotonic() > deadline:
                fail(f"{self._submitter.args!r} is stuck.")
        if not (line := self._submitter.stdout.readline()):
            raise subprocess.CalledProcessError(self._submitter.wait(), self._submitter.args)
        return Report(*map(float, line.split()))

    def finish(self) -> None:
        """Lets the submitter make its last checks."""
        self._submitter.communicate()
        if self._submitter.returncode != 0:
            raise subprocess.CalledProcessError(self._submitter.returncode, self._submitter.args)

    def workers_cpu_seconds(self) -> float:
        return own_cpu_seconds(worker.pid for worker in self._workers)

    def _drivers_cpu_seconds(self) -> dict[str, float]:
        submitter = own_cpu_seconds([self._submitter.pid])
        if not self._workers:
            return {"the driver's": submitter}
        return {"the submitter's": submitter, "the workers'": self.workers_cpu_seconds()}

    def warm_up(self, load: Load) -> None:
        self.run(load)
        self._queue.meter.read_when_idle(self._put_off_seconds)

    @property
    def _put_off_seconds(self) -> float:
        """Only gyre, which alone has metrics, puts work off by the clock."""
        return PUT_OFF_SECONDS if self._queue.metrics_url else 0

    def measure(self, load: Load) -> Figures:
        """As in trial.run, CPU time that the server spends afterwards lengthens the sample."""
        meter = self._queue.meter
        start, before = meter.read(), self._drivers_cpu_seconds()
        report = self.run(load)
        end, after = meter.read(), self._drivers_cpu_seconds()
        idle = meter.read_when_idle(self._put_off_seconds)

        costs = {"µs of the server's CPU": 1e6 * (idle.cpu_seconds - start.cpu_seconds)}
        costs |= {f"µs of {whose}": 1e6 * (after[whose] - before[whose]) for whose in after}
        # Those of a statically linked server, as Restate's is, cannot be counted.
        if start.flushes:
            costs["flushes"] = idle.flushes - start.flushes
        each = {cost: amount / report.jobs for cost, amount in costs.items()}
        rate = report.jobs / (report.seconds + idle.cpu_seconds - end.cpu_seconds)
        return Figures(Sample(rate, each), Sample(report.p50_us / 1000, each), report.p99_us / 1000)
