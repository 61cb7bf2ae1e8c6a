"""How long a node's keys go unserved when it dies, freezes or is stopped."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import measure
from server import counters, database, scratch_folder, serve_in


def takeover_seconds(gyre: Path, how: signal.Signals, history: int) -> float:
    """From the signal until a job for each of 1,000 keys, a third of them the victim's, is done."""
    with ExitStack() as stack:
        url = stack.enter_context(database()).url
        folders = [stack.enter_context(scratch_folder()) for _ in range(3)]
        survivor, _, victim = (
            stack.enter_context(serve_in(gyre, folder, "--kernels", "1", store=url))
            for folder in folders
        )
        pids = [int(process.name) for process in victim.processes()]
        survivor.seconds_to_finish(counters(history))
        start = time.monotonic()
        for pid in pids if how == signal.SIGSTOP else pids[:1]:
            os.kill(pid, how)
            if how == signal.SIGSTOP:
                stack.callback(wake, pid)
        survivor.seconds_to_finish(counters(1000))
        seconds = time.monotonic() - start
    return seconds


def wake(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


def rows(quick: bool) -> Iterator[measure.Row]:
    gyre = measure.build("//:gyre") / "gyre"
    for how in signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM:
        yield measure.Row(
            f"a node's keys served again after {how.name}",
            "s",
            {"gyre": partial(takeover_seconds, gyre, how, 10_000 if quick else 100_000)},
            lower_is_better=True,
            limit=3,
        )


measure.main(rows, rounds=3)
