"""What steps, waits and children cost. docs/benchmarks.md gives the method."""

import os
import signal
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path

import measure
import queues
from measure import Row, fail, shared
from server import Server, scratch_folder, serve_in
from sides import Start, rate_of, read, side_by_side

PROGRAMS = ["gyre_driver", "workflow_driver", "workflow_probe", "tally.so"]
KIND = "work"
SIGNALS = 200
# With a million workflows on disk, this long without them is a hang.
TIMEOUT_SECONDS = 120

Pair = tuple[float, float]


def probe(server: Server, *words: str | int) -> Pair:
    """jobs/workflow_probe.cc says what the words and the two numbers are."""
    command = [str(word) for word in (queues.DRIVERS / "workflow_probe", server.address, *words)]
    first, second = map(float, subprocess.check_output(command).split())
    return first, second


def await_waiting(server: Server, workflows: int) -> None:
    def lacking() -> str | None:
        kinds = [kind for kind in server.status()["kinds"] if kind["kind"] == KIND]
        if kinds and kinds[0]["waiting"] == workflows:
            return None
        return f"The server has {kinds}, not {workflows:,} waiting workflows."

    measure.wait_for(lacking, TIMEOUT_SECONDS, interval=0.02)


@dataclass(frozen=True)
class Parked:
    filling_mib: float
    restart_seconds: float
    restarted_mib: float
    resume_p50_ms: float
    resume_p99_ms: float


def park(gyre: Path, workflows: int) -> Parked:
    with scratch_folder() as folder:
        serve = partial(serve_in, gyre, folder, "--kernels=2")
        with serve() as server:
            words = [str(queues.DRIVERS / "workflow_driver"), server.address]
            words += [f"--jobs={workflows}", f"--park={folder / 'ids'}"]
            subprocess.run(words, input=b"go\n", stdout=subprocess.DEVNULL, check=True)
            await_waiting(server, workflows)
            filling_mib = server.peak_mib()
            os.kill(server.pid, signal.SIGKILL)
        ids = sorted((folder / "ids").read_text().split())
        signalled = ids[:: workflows // SIGNALS]

        start = time.monotonic()
        with serve() as server:
            await_waiting(server, workflows)
            server.run("submit", "echo", "--wait")
            seconds = time.monotonic() - start
            resume_ms = probe(server, "resume", *signalled)
            restarted_mib = server.peak_mib()
            lines = server.run("list", "--status=waiting", "--limit=0").decode().splitlines()
        if sorted([line.partition("\t")[0] for line in lines] + signalled) != ids:
            fail("The workflows that wait after the restart are not those that were suspended.")
    return Parked(filling_mib, seconds, restarted_mib, *resume_ms)


@dataclass(frozen=True)
class Suite:
    built: Path
    seconds: float
    # As in the jobs suite.
    keep: int
    steps: int
    waiting: int
    children: int

    def queue(self, driver: str) -> Start:
        return partial(queues.gyre, self.built, [f"--keep-max={self.keep}"], driver=driver)

    def probe(self, kernels: int, *words: str | int) -> Pair:
        with (
            scratch_folder() as folder,
            serve_in(self.built / "gyre", folder, f"--kernels={kernels}") as server,
        ):
            return probe(server, *words)

    def lone(self) -> Iterator[Row]:
        load = [f"--seconds={self.seconds}", "--batch=1", "--in-flight=1"]
        with side_by_side(0, load, gyre=self.queue("workflow_driver")) as sides:
            flushes = read(sides, attrgetter("flushes"))
            # The tenth is for checkpoints.
            yield Row("three steps, one at a time", "flushes", flushes, True, limit=5.1)

    def batched(self) -> Iterator[Row]:
        with side_by_side(
            self.keep,
            [f"--seconds={self.seconds}"],
            workflows=self.queue("workflow_driver"),
            plain=self.queue("gyre_driver"),
        ) as sides:
            yield Row("three steps, many in flight", "jobs/s", read(sides, rate_of), min_ratio=0.25)

    def long(self) -> Iterator[Row]:
        # One kernel, or some steps would be forwarded and others not.
        side = shared(partial(self.probe, 1, "step", self.steps))
        sides = {"late": side(itemgetter(0)), "the 10th": side(itemgetter(1))}
        yield Row(f"the {self.steps:,}th step", "µs", sides, True, min_ratio=0.67)

    def parked(self) -> Iterator[Row]:
        side = shared(partial(park, self.built / "gyre", self.waiting))

        def row(name: str, unit: str, figure: str, limit: float | None = None) -> Row:
            sides = {"gyre": side(attrgetter(figure))}
            return Row(
                f"{self.waiting:,} waiting: {name}", unit, sides, True, limit=limit, rounds=3
            )

        yield row("memory while filling", "MiB", "filling_mib", 500)
        yield row("memory after a restart", "MiB", "restarted_mib", 500)
        yield row("restart", "s", "restart_seconds", 5)
        yield row("a signal resumes one, p50", "ms", "resume_p50_ms")
        yield row("a signal resumes one, p99", "ms", "resume_p99_ms", 50)

    def fanned_out(self) -> Iterator[Row]:
        fewer = self.children // 10
        large = shared(partial(self.probe, 2, "children", self.children))
        small = shared(partial(self.probe, 2, "children", fewer))
        each = {
            f"{self.children:,}": large(lambda figures: 1e6 * figures[0] / self.children),
            f"{fewer:,}": small(lambda figures: 1e6 * figures[0] / fewer),
        }
        name = f"a parent of {self.children:,} children"
        yield Row(f"{name}: time", "µs a child", each, True, min_ratio=0.7)
        yield Row(
            f"{name}: its assignments", "times", {"gyre": large(itemgetter(1))}, True, limit=2
        )


def rows(quick: bool) -> Iterator[Row]:
    built = measure.build("//:gyre", *(f"//tools/bench/jobs:{name}" for name in PROGRAMS))
    suite = (
        Suite(built, seconds=1, keep=30_000, steps=1000, waiting=20_000, children=1000)
        if quick
        else Suite(built, seconds=4, keep=300_000, steps=10_000, waiting=1_000_000, children=10_000)
    )
    for group in suite.lone, suite.batched, suite.long, suite.parked, suite.fanned_out:
        yield from group()


measure.main(rows)
