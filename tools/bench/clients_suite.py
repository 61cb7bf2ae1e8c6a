"""The TypeScript and Python packages beside their peers. docs/benchmarks.md gives the method.

GYRE_BINARY names a server to measure in place of building one.
"""

import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter, itemgetter
from pathlib import Path

import measure
from client_rigs import KEEP, Rigs
from client_trial import Figures, Load, Rig
from measure import Figure, Row, shared
from server import scratch_folder

# A draw meets a target of 1, and does not meet this one.
BETTER = 1.01
BATCH = 500
IN_FLIGHT = 2000
LONE_JOBS_A_SECOND = 200
LONE_WORKFLOWS_A_SECOND = 40
WATCH_TURN_SECONDS = 0.2
# gyre asks for jobs less often after 10 s without any. The odd part moves each job to another
# point between two of its questions.
IDLE_SECONDS = 10.507

Start = Callable[..., AbstractContextManager[Rig]]


class Turns(ExitStack):
    """Rigs as the sides of rows. Each starts at its first sample, and stays up for the rest."""

    def __init__(self, warm_up: Load, **starts: Start) -> None:
        super().__init__()
        self._warm_up = warm_up
        self._starts = starts
        self._rigs: dict[str, Rig] = {}

    def under(self, load: Load) -> Callable[[str], dict[str, Callable[[], Figure]]]:
        """Gives a function that makes sides from the name of a field of Figures.

        The rows that are made with one such function share their samples.
        """
        sides = {name: shared(partial(self._take, name, load)) for name in self._starts}
        return lambda field: {name: side(attrgetter(field)) for name, side in sides.items()}

    def _take(self, name: str, load: Load) -> Figures:
        if name not in self._rigs:
            self._rigs[name] = self.enter_context(self._starts[name]())
            self._rigs[name].warm_up(self._warm_up)
        return self._rigs[name].measure(load)


@dataclass(frozen=True)
class Suite:
    rigs: Rigs
    seconds: float
    # Node.js takes some thousands of jobs to reach its full speed.
    warm_up_jobs: int
    idle_jobs: int

    @property
    def many(self) -> Load:
        return Load(self.seconds, BATCH, IN_FLIGHT)

    def fixed_rate(self, rate: float) -> Load:
        return Load(self.seconds, rate=rate)

    def typescript(self) -> Iterator[Row]:
        turns_after = partial(Turns, gyre=self.rigs.typescript, BullMQ=self.rigs.bullmq)
        with turns_after(replace(self.many, jobs=KEEP)) as turns:
            read = turns.under(self.many)
            yield Row("TypeScript, many jobs", "jobs/s", read("rate"), min_ratio=5)
        with turns_after(Load(0, in_flight=8, jobs=self.warm_up_jobs)) as turns:
            read = turns.under(self.fixed_rate(LONE_JOBS_A_SECOND))
            yield Row("TypeScript, a lone job, p50", "ms", read("p50_ms"), True, min_ratio=BETTER)
            yield Row("TypeScript, a lone job, p99", "ms", read("p99_ms"), True)

    def python(self) -> Iterator[Row]:
        release = partial(self.rigs.python, released=True)
        with Turns(replace(self.many, jobs=KEEP), gyre=self.rigs.python, release=release) as turns:
            yield Row("Python, many jobs", "jobs/s", turns.under(self.many)("rate"), min_ratio=3)
        plain = partial(self.rigs.python, "--plain")
        one_batch = Load(0, BATCH, BATCH)
        with Turns(one_batch, gyre=plain, Celery=self.rigs.celery, RQ=self.rigs.rq) as turns:
            yield Row("Python, plain functions", "jobs/s", turns.under(self.many)("rate"), rounds=3)

    def workflows(self) -> Iterator[Row]:
        name = "TypeScript, three steps"
        many = Load(self.seconds, in_flight=64)
        with Turns(
            replace(many, jobs=self.warm_up_jobs),
            gyre=self.rigs.workflows,
            Restate=self.rigs.restate,
            DBOS=self.rigs.dbos,
        ) as turns:
            read = turns.under(many)
            yield Row(f"{name}, 64 in flight", "workflows/s", read("rate"), min_ratio=5)
            read = turns.under(self.fixed_rate(LONE_WORKFLOWS_A_SECOND))
            yield Row(f"{name}, one at a time, p50", "ms", read("p50_ms"), True, min_ratio=BETTER)

    def watch_costs(self, start: Start) -> list[float]:
        """The workers' CPU for each job, with the watch and without.

        The difference is smaller than that between two processes or two seconds. So each sample
        has new processes, which take many short turns. Of two equal sides, the one that started
        first is slower, so each has that place once.
        """
        watched, unwatched = (), ("--unwatched",)
        first = self.costs_in_turns(start, watched, unwatched)
        second = self.costs_in_turns(start, unwatched, watched)
        return [math.sqrt(one * other) for one, other in zip(first, reversed(second))]

    def costs_in_turns(self, start: Start, *options: tuple[str, ...]) -> list[float]:
        """Between its turns a side is idle, which has a row of its own."""
        with start(*options[0]) as one, start(*options[1]) as other:
            jobs, cpu = {one: 0.0, other: 0.0}, {one: 0.0, other: 0.0}
            for rig in jobs:
                rig.run(self.many)
            end = time.monotonic() + 3 * self.seconds
            while time.monotonic() < end:
                for rig in one, other, other, one:
                    before = rig.workers_cpu_seconds()
                    jobs[rig] += rig.run(replace(self.many, seconds=WATCH_TURN_SECONDS)).jobs
                    cpu[rig] += rig.workers_cpu_seconds() - before
            return [1e6 * cpu[rig] / jobs[rig] for rig in jobs]

    def idle_cost(self, start: Start) -> float:
        """What the watch adds, in percent of a core for all workers together."""
        with start() as watched, start("--unwatched") as unwatched:
            for rig in watched, unwatched:
                rig.warm_up(Load(0))
            # The watch's thread is still loading its modules, which it does once.
            time.sleep(self.seconds)
            before = watched.workers_cpu_seconds() - unwatched.workers_cpu_seconds()
            time.sleep(seconds := 2.5 * self.seconds)
            after = watched.workers_cpu_seconds() - unwatched.workers_cpu_seconds()
            return 100 * (after - before) / seconds

    def watch(self) -> Iterator[Row]:
        starts: dict[str, Start] = {"TypeScript": self.rigs.typescript, "Python": self.rigs.python}
        for language, start in starts.items():
            side = shared(partial(self.watch_costs, start))
            sides = {"watched": side(itemgetter(0)), "unwatched": side(itemgetter(1))}
            name = f"{language}, the stall watch"
            yield Row(name, "µs of the workers' CPU for each job", sides, True, min_ratio=0.98)
            sides = {"watched": partial(self.idle_cost, start)}
            yield Row(f"{name}, idle workers", "% of a core", sides, True, limit=2, rounds=3)

    def sql(self) -> Iterator[Row]:
        with Turns(replace(self.many, batch=100), gyre=self.rigs.sql) as turns:
            read = turns.under(replace(self.many, batch=100))
            yield Row("gyre.submit, 100 in a transaction", "jobs/s", read("rate"), limit=10_000)
            read = turns.under(replace(self.many, batch=1))
            yield Row("gyre.submit, one in a transaction", "jobs/s", read("rate"), rounds=3)

            read = turns.under(self.fixed_rate(LONE_JOBS_A_SECOND))
            for name, field in {"p50": "p50_ms", "p99": "p99_ms"}.items():
                name = f"gyre.submit, until a job starts, {name}"
                yield Row(name, "ms", read(field), True, limit=100)

            read = turns.under(Load(self.idle_jobs * IDLE_SECONDS, rate=1 / IDLE_SECONDS))
            # With so few jobs, the 99th percentile is the longest, and their costs mean nothing.
            for name, field in {"p50": "p50_ms.value", "the longest": "p99_ms"}.items():
                name = f"gyre.submit, from idle, {name}"
                yield Row(name, "ms", read(field), True, limit=100, rounds=3)


def rows(quick: bool) -> Iterator[Row]:
    binary = Path(os.environ.get("GYRE_BINARY") or measure.build("//:gyre") / "gyre").absolute()
    with scratch_folder() as folder:
        rigs = Rigs(binary, folder)
        suite = (
            Suite(rigs, seconds=1, warm_up_jobs=1000, idle_jobs=1)
            if quick
            else Suite(rigs, seconds=2, warm_up_jobs=6000, idle_jobs=6)
        )
        for group in suite.typescript, suite.python, suite.workflows, suite.watch, suite.sql:
            yield from group()


measure.main(rows)
