"""What the benchmark suites share: alternating samples, their ratios, and the check of targets.

A suite is a file NAME_suite.py that ends with `measure.main(rows)`, where `rows(quick)` gives its
Rows. It may be a generator, so that it can keep a server running around them.
"""

import argparse
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from statistics import median
from typing import NoReturn, TypeVar

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Sample:
    value: float
    # What each job cost, by unit. These are printed beside the value, and never checked.
    costs: Mapping[str, float] = field(default_factory=dict)


Figure = float | Sample
T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """One thing to measure. A row with neither target is reported and not checked."""

    name: str
    unit: str
    # Each takes one sample. The first is the subject; the others, if any, are its peers.
    sides: Mapping[str, Callable[[], Figure]]
    lower_is_better: bool = False
    # The subject must be this many times as good as each peer but the bystanders.
    min_ratio: float | None = None
    bystanders: Collection[str] = ()
    # The subject's own figure must not be worse than this.
    limit: float | None = None
    # The most samples to take of each side, where one takes long.
    rounds: int | None = None


def build(*targets: str) -> Path:
    """Builds the Bazel targets and returns the folder that holds the results."""
    command = ["bazel", "build", "--noshow_progress", "--show_result=0", *targets]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
    return ROOT / "bazel-bin"


def fail(reason: str) -> NoReturn:
    """For a measurement that has gone wrong."""
    print(reason, file=sys.stderr)
    sys.exit(2)


def wait_for(lacking: Callable[[], str | None], timeout: float, interval: float) -> None:
    """`lacking` says what is still wrong, if anything. After `timeout` seconds, that fails."""
    deadline = time.monotonic() + timeout
    while reason := lacking():
        if time.monotonic() > deadline:
            fail(reason)
        time.sleep(interval)


def program(*command: str | Path | int) -> Callable[[], float]:
    """A side that runs a fresh process, which prints one number."""
    arguments = [str(argument) for argument in command]
    return lambda: float(subprocess.check_output(arguments, text=True))


def shared(take: Callable[[], T]) -> Callable[[Callable[[T], Figure]], Callable[[], Figure]]:
    """Makes sides that each pick a figure from the same samples."""
    sample = cache(lambda _: take())

    def side(pick: Callable[[T], Figure]) -> Callable[[], Figure]:
        rounds = count()
        return lambda: pick(sample(next(rounds)))

    return side


def take_samples(row: Row, rounds: int) -> dict[str, list[Sample]]:
    """The subject goes between its peers, and each round reverses the last, to cancel drift."""
    subject, *peers = row.sides
    order = [*peers[:1], subject, *peers[1:]]
    samples: dict[str, list[Sample]] = {name: [] for name in row.sides}
    for _ in range(rounds):
        for name in order:
            taken = row.sides[name]()
            samples[name].append(taken if isinstance(taken, Sample) else Sample(taken))
        order.reverse()
    return samples


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def with_range(values: Sequence[float]) -> str:
    return f"{figure(median(values))} ({figure(min(values))} to {figure(max(values))})"


def ratios(row: Row, ours: Sequence[Sample], theirs: Sequence[Sample]) -> list[float]:
    """Of the samples of each round. A ratio above 1 means that the subject did better."""
    pairs = zip(theirs, ours) if row.lower_is_better else zip(ours, theirs)
    return [above.value / below.value if below.value > 0 else math.inf for above, below in pairs]


def is_draw(found: Sequence[float]) -> bool:
    return min(found) <= 1 <= max(found)


def meets(target: float, found: Sequence[float]) -> bool:
    """A draw is level, whatever its median: it meets a target of 1, and none above."""
    if is_draw(found) and target >= 1:
        return target == 1
    return median(found) >= target


def report(row: Row, rounds: int) -> bool:
    """Measures and prints one row. Returns whether it met its targets."""
    samples = take_samples(row, min(rounds, row.rounds or rounds))
    subject, *peers = samples
    found = {peer: ratios(row, samples[subject], samples[peer]) for peer in peers}

    targets, met = [], True
    if row.min_ratio is not None:
        rivals = [peer for peer in peers if peer not in row.bystanders]
        targets.append(f"target {row.min_ratio:g} times {' and '.join(rivals)}")
        met = all(meets(row.min_ratio, found[peer]) for peer in rivals)
    if row.limit is not None:
        ours = median(sample.value for sample in samples[subject])
        targets.append(f"at {'most' if row.lower_is_better else 'least'} {figure(row.limit)}")
        met = met and (ours <= row.limit if row.lower_is_better else ours >= row.limit)
    print(f"{row.name} ({row.unit}): {', '.join(targets)}{'' if met else ', MISSED'}".rstrip(": "))

    for name, taken in samples.items():
        line = f"  {name:<12}{with_range([sample.value for sample in taken]):<36}"
        if name in found:
            line += f"ratio {with_range(found[name])}{', a draw' if is_draw(found[name]) else ''}"
        print(line.rstrip(), flush=True)
        costs = {cost: median(each.costs[cost] for each in taken) for cost in taken[0].costs}
        if costs:
            words = (f"{figure(amount)} {cost}" for cost, amount in costs.items())
            print(f"{'':<14}each job: {', '.join(words)}", flush=True)
    return met


def new_parser() -> argparse.ArgumentParser:
    """The options of every suite. One that adds its own hands the parser to main()."""
    suite = Path(sys.argv[0]).name.removesuffix("_suite.py")
    parser = argparse.ArgumentParser(prog=f"tools/bench/run {suite}")
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    parser.add_argument("--quick", action="store_true", help="one short round: not for quoting")
    parser.add_argument("--rounds", type=int, metavar="N", help="how many samples of each side")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows with this in their name")
    return parser


def main(
    rows: Callable[[bool], Iterable[Row]],
    rounds: int = 5,
    parser: argparse.ArgumentParser | None = None,
) -> None:
    """Exits with 1 if --check finds a missed target, and with 2 if a measurement fails."""
    parser = parser or new_parser()
    options = parser.parse_args()
    rounds = 1 if options.quick else options.rounds or rounds
    # No server, and no store of gigabytes, must be left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}.", end=" ")
    print(f"Medians of {rounds} with their ranges; a ratio above 1 beats that peer.", flush=True)
    try:
        chosen = (row for row in rows(options.quick) if options.only in row.name)
        met = {row.name: report(row, rounds) for row in chosen}
    except subprocess.CalledProcessError as error:
        parser.exit(2, f"{error}\n")
    if not met:
        parser.error(f"no row has {options.only!r} in its name")
    missed = [name for name in met if not met[name]]
    print(f"Missed: {'; '.join(missed)}" if missed else "Every target was met.")
    sys.exit(1 if missed and options.check else 0)
