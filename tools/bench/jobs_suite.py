"""gyre beside other queues and its own release. docs/benchmarks.md gives the method."""

import re
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import measure
import queues
import trial
from measure import Row, Sample
from queues import Queue
from sides import Side, Start, rate_of, read, side_by_side

PROGRAMS = ["gyre_driver", "redis_driver", "beanstalkd_driver", "skip_locked_driver"]
KEYS = "--keys=10000"
LONE_JOBS_A_SECOND = 200
COMMANDS_AT_ONCE = 4
# The last commit without workflows, flow control, logs and scopes.
BEFORE_FEATURES = "8a7563a"


def build_of(*commit: str) -> Path:
    """By default, of the last release."""
    folder = subprocess.check_output([measure.ROOT / "tools/build/release", *commit], text=True)
    return Path(folder.strip())


def throughput(name: str, sides: Mapping[str, Side], target: float) -> Row:
    return Row(name, "jobs/s", read(sides, rate_of), min_ratio=target, bystanders=["release"])


def scrape(queue: Queue) -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(queue.metrics_url) as page:
        return str(page.read().decode())


def total(page: str, metric: str) -> float:
    return sum(map(float, re.findall(rf"^{metric}{{.*}} (.*)", page, re.M)))


def lag_counts(queue: Queue) -> dict[float, float]:
    """The histogram of lag over all kernels: how many fell at or under each bound."""
    found = re.findall(r'gyre_loop_lag_seconds_bucket{.*le="(.*)"} (.*)', scrape(queue))
    counts: dict[float, float] = {0: 0}
    for bound, number in found:
        counts[float(bound)] = counts.get(float(bound), 0) + float(number)
    return counts


def p99_ms(before: Mapping[float, float], after: Mapping[float, float]) -> float:
    """Interpolated within its bucket."""
    counts = {bound: after[bound] - before[bound] for bound in after}
    rank = 0.99 * counts[float("inf")]
    low = max(bound for bound in counts if counts[bound] < rank)
    high = min(bound for bound in counts if bound > low)
    return 1000 * (low + (high - low) * (rank - counts[low]) / (counts[high] - counts[low]))


def commands_a_second(commands: int) -> float:
    """With no queue at all."""
    words = ["xargs", "--max-args=1", f"--max-procs={COMMANDS_AT_ONCE}", "cat"]
    start = time.monotonic()
    subprocess.run(words, input=b"/dev/null\n" * commands, check=True)
    return commands / (time.monotonic() - start)


@dataclass(frozen=True)
class Suite:
    built: Path
    released: Path
    seconds: float
    # How many finished jobs a queue keeps. That many go through it before the first sample, so
    # that one expires for each that is measured.
    keep: int
    backlog: int

    @property
    def sample(self) -> list[str]:
        return [f"--seconds={self.seconds}"]

    def gyre(self, *work: str, built: Path | None = None, postgres: bool = False) -> Start:
        flags = [f"--keep-max={self.keep}"]
        return partial(queues.gyre, built or self.built, flags, work, postgres)

    def beside_redis(self, *work: str) -> dict[str, Start]:
        return {
            "gyre": self.gyre(*work),
            "Redis": partial(queues.redis, self.keep),
            "release": self.gyre(*work, built=self.released),
        }

    def batched(self) -> Iterator[Row]:
        with side_by_side(self.keep, self.sample, **self.beside_redis()) as sides:
            yield throughput("through a worker", sides, 2)
            cpu = read(sides, lambda figures: figures.server_cpu_us, "gyre", "release")
            yield Row("through a worker, CPU for each job", "µs", cpu, True, min_ratio=2)
        with side_by_side(self.keep, self.sample, **self.beside_redis(KEYS)) as sides:
            yield throughput("a plugin with state", sides, 2)
        starts = self.beside_redis(KEYS, "--idempotent")
        with side_by_side(self.keep, self.sample, **starts) as sides:
            yield throughput("with idempotency keys", sides, 1.5)
        with side_by_side(
            self.keep,
            self.sample,
            gyre=self.gyre(postgres=True),
            plain=queues.skip_locked,
            release=self.gyre(built=self.released, postgres=True),
        ) as sides:
            yield throughput("on PostgreSQL", sides, 1.5)

    def unused_features(self) -> Iterator[Row]:
        def before(work: list[str]) -> AbstractContextManager[Queue]:
            # Only a row that is run should wait for the old commit to be built.
            return self.gyre(*work, built=build_of(BEFORE_FEATURES))()

        loads: dict[str, list[str]] = {
            "a worker": [],
            "a worker, with keys": ["--worker-keys=10000"],
            "a plugin": [KEYS],
        }
        for name, work in loads.items():
            starts: dict[str, Start] = {"gyre": self.gyre(*work), "before": partial(before, work)}
            with side_by_side(self.keep, self.sample, **starts) as sides:
                cpu = read(sides, lambda figures: figures.server_cpu_us)
                # 5% more time is a ratio of 1 / 1.05.
                yield Row(f"unused features: {name}", "µs of CPU", cpu, True, min_ratio=0.953)

    def drained(self) -> Iterator[Row]:
        def drain(start: Start) -> Sample:
            with start() as queue:
                return rate_of(trial.run(queue, f"--jobs={self.backlog}", "--backlog"))

        sides = {
            "gyre": partial(drain, partial(queues.gyre, self.built)),
            "Redis": partial(drain, partial(queues.redis, self.backlog)),
            "release": partial(drain, partial(queues.gyre, self.released)),
        }
        name = "a backlog, drained from disk"
        yield Row(name, "jobs/s", sides, min_ratio=1.5, bystanders=["release"], rounds=3)

    def lone(self) -> Iterator[Row]:
        load = [*self.sample, "--batch=1", f"--rate={LONE_JOBS_A_SECOND}"]
        with side_by_side(0, load, **self.beside_redis(), beanstalkd=queues.beanstalkd) as sides:
            level = partial(
                Row, lower_is_better=True, min_ratio=1, bystanders=["release", "beanstalkd"]
            )
            p50 = read(sides, lambda figures: Sample(figures.p50_us, figures.costs))
            yield level("a lone job, p50", "µs", p50)
            yield level("a lone job, p99", "µs", read(sides, lambda figures: figures.p99_us))
            flushes = read(sides, lambda figures: figures.flushes, "gyre")
            # The tenth is for checkpoints.
            yield Row("a lone job, flushes", "each job", flushes, True, limit=2.1)

    def commands(self) -> Iterator[Row]:
        with side_by_side(
            0,
            [*self.sample, "--batch=50"],
            gyre=partial(queues.gyre_with_commands, self.built, COMMANDS_AT_ONCE),
            release=partial(queues.gyre_with_commands, self.released, COMMANDS_AT_ONCE),
        ) as sides:
            xargs = partial(commands_a_second, int(1000 * self.seconds))
            yield Row("gyre work", "jobs/s", {**read(sides, rate_of), "xargs": xargs})

    def lag(self) -> Iterator[Row]:
        def at_half_of_peak() -> float:
            with self.gyre(KEYS)() as queue:
                peak = trial.run(queue, f"--jobs={self.keep}").jobs_a_second
                words = [*queue.driver, f"--seconds={3 * self.seconds}", f"--rate={peak / 2}"]
                before = lag_counts(queue)
                subprocess.run(words, input=b"go\n", stdout=subprocess.DEVNULL, check=True)
                return p99_ms(before, lag_counts(queue))

        sides = {"gyre": at_half_of_peak}
        yield Row("lag at half of peak, p99", "ms", sides, True, limit=5, rounds=3)

    def accounting(self) -> Iterator[Row]:
        def outside_services(work: list[str]) -> float:
            with self.gyre(*work)() as queue:
                trial.run(queue, *self.sample)
                page = scrape(queue)
            inside = total(page, "gyre_service_busy_seconds_total")
            return 100 * (1 - inside / total(page, "gyre_loop_busy_seconds_total"))

        for name, work in {"a worker": [], "a plugin": [KEYS]}.items():
            sides = {"gyre": partial(outside_services, work)}
            yield Row(f"busy time outside services, {name}", "%", sides, True, limit=10, rounds=3)

    def growth(self) -> Iterator[Row]:
        base = self.gyre(KEYS)
        with side_by_side(self.keep, self.sample, more=self.gyre(KEYS + "0"), base=base) as sides:
            yield throughput("ten times the keys", sides, 0.7)
        more = partial(queues.gyre, self.built, [f"--keep-max={10 * self.keep}"], [KEYS])
        with side_by_side(self.keep, self.sample, base=base) as sides:
            with side_by_side(10 * self.keep, self.sample, more=more) as larger:
                yield throughput("ten times the jobs kept", larger | sides, 0.7)


def rows(quick: bool) -> Iterator[Row]:
    targets = [f"//tools/bench/jobs:{name}" for name in [*PROGRAMS, "tally.so"]]
    built = measure.build("//:gyre", *targets)
    released = build_of()
    suite = (
        Suite(built, released, seconds=1, keep=30_000, backlog=100_000)
        if quick
        else Suite(built, released, seconds=4, keep=300_000, backlog=2_000_000)
    )
    for group in suite.batched, suite.drained, suite.lone, suite.commands, suite.lag:
        yield from group()
    for group in suite.accounting, suite.growth, suite.unused_features:
        yield from group()


measure.main(rows)
