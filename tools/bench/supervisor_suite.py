"""Recovery from a killed kernel, scaling over cores, and the cost of an idle server."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import measure
from meter import own_cpu_seconds
from server import Server, counters, scratch_folder, serve_in


@contextmanager
def serve(gyre: Path, kernels: int) -> Iterator[Server]:
    flags = ("--kernels", str(kernels), "--enable", "spin")
    with scratch_folder() as folder, serve_in(gyre, folder, *flags) as server:
        yield server


def recovery_ms(gyre: Path, history: int) -> float:
    """From SIGKILL until a job for each of 1,000 keys, half of them the victim's, has finished."""
    with serve(gyre, kernels=2) as server:
        # The kill follows at once, so the next owner has a journal to checkpoint.
        victim = server.status()["kernels"][1]["pid"]
        server.seconds_to_finish(counters(history))
        start = time.monotonic()
        os.kill(victim, signal.SIGKILL)
        server.seconds_to_finish(counters(1000))
        return 1000 * (time.monotonic() - start)


def spins_a_second(gyre: Path, kernels: int, count: int) -> float:
    with serve(gyre, kernels) as server:
        return count / server.seconds_to_finish([{"kind": "spin", "payload": "1ms"}] * count)


@contextmanager
def idle_processes(gyre: Path) -> Iterator[list[Path]]:
    """Those of a server with two kernels that have each done a little work."""
    with serve(gyre, kernels=2) as server:
        server.seconds_to_finish(counters(1000))
        processes = server.processes()
        time.sleep(2)
        yield processes


def idle_cpu_percent(gyre: Path, seconds: float) -> float:
    with idle_processes(gyre) as processes:
        pids = [int(process.name) for process in processes]
        before = own_cpu_seconds(pids)
        time.sleep(seconds)
        return 100 * (own_cpu_seconds(pids) - before) / seconds


def idle_mib(gyre: Path) -> float:
    with idle_processes(gyre) as processes:
        lines = "".join((process / "smaps_rollup").read_text() for process in processes)
        return sum(int(line.split()[1]) for line in lines.splitlines() if line[:4] == "Pss:") / 1024


def rows(quick: bool) -> Iterator[measure.Row]:
    gyre = measure.build("//:gyre") / "gyre"
    yield measure.Row(
        "keys served again after SIGKILL",
        "ms",
        {"gyre": partial(recovery_ms, gyre, 10_000 if quick else 100_000)},
        lower_is_better=True,
        limit=150,
    )
    spins = partial(spins_a_second, gyre, count=1000 if quick else 6000)
    yield measure.Row(
        "spin 1ms over one connection",
        "jobs/s",
        {"2 kernels": partial(spins, 2), "1 kernel": partial(spins, 1)},
        min_ratio=1.7,
    )
    yield measure.Row(
        "idle CPU with two kernels",
        "% of a core",
        {"gyre": partial(idle_cpu_percent, gyre, 2 if quick else 10)},
        lower_is_better=True,
        limit=2,
    )
    yield measure.Row(
        "idle memory with two kernels",
        "MiB of PSS",
        {"gyre": partial(idle_mib, gyre)},
        lower_is_better=True,
        limit=100,
    )


measure.main(rows)
