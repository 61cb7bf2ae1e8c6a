"""Puts one sample's load on a queue, and says what came of it."""

import subprocess
from dataclasses import dataclass

from queues import Queue


@dataclass(frozen=True)
class Figures:
    jobs_a_second: float
    p50_us: float
    p99_us: float
    # These three are for each job.
    server_cpu_us: float
    driver_cpu_us: float
    flushes: float

    @property
    def costs(self) -> dict[str, float]:
        return {
            "µs of the server's CPU": self.server_cpu_us,
            "µs of the driver's": self.driver_cpu_us,
            "flushes": self.flushes,
        }


def run(queue: Queue, *load: str) -> Figures:
    """`load` is the options of jobs/load.h.

    The CPU time that the server spends between the last job and falling idle is added to the
    sample's length, so that no side gains by putting off its checkpoints and expiry.
    """
    words = [*queue.driver, *load]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as driver:
        assert driver.stdin and driver.stdout
        if driver.stdout.readline() == "filled\n":
            queue.meter.read_when_idle()
            queue.restart()
            queue.meter.read_when_idle()
        start = queue.meter.read()
        report, _ = driver.communicate("go\n")
    if driver.returncode != 0:
        raise subprocess.CalledProcessError(driver.returncode, words)
    jobs, seconds, driver_cpu, p50_us, p99_us = map(float, report.split())
    end, idle = queue.meter.read(), queue.meter.read_when_idle()
    return Figures(
        jobs / (seconds + idle.cpu_seconds - end.cpu_seconds),
        p50_us,
        p99_us,
        1e6 * (idle.cpu_seconds - start.cpu_seconds) / jobs,
        1e6 * driver_cpu / jobs,
        (idle.flushes - start.flushes) / jobs,
    )
