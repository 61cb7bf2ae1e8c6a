"""What a flood of one kind costs the others, and whether a resubmission's cost grows with it."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

import measure
from server import scratch_folder, serve_in


def lateness_ms(gyre: Path, flood: int) -> float:
    """Of a job that falls due 20 ms after the flood, until it has finished."""
    due = datetime.now(timezone.utc) + timedelta(seconds=4 + flood / 40_000)
    after = due + timedelta(milliseconds=20)
    with scratch_folder() as folder, serve_in(gyre, folder, "--kernels", "2") as server:
        server.submit(
            [{"kind": "counter", "key": f"k{n}", "at": due.isoformat()} for n in range(flood)]
        )
        if datetime.now(timezone.utc) > due:
            raise RuntimeError("the flood fell due before all of it had been submitted")
        server.submit([{"kind": "echo", "at": after.isoformat()}], "--wait")
        return (datetime.now(timezone.utc) - after) / timedelta(milliseconds=1)


def resubmission_us(gyre: Path, count: int) -> float:
    """For each job, once all have finished and left memory."""
    jobs = [{"kind": "echo", "idempotency_key": str(n)} for n in range(count)]
    with scratch_folder() as folder:
        with serve_in(gyre, folder, "--kernels", "2") as server:
            server.submit(jobs, "--wait")
        with serve_in(gyre, folder, "--kernels", "2") as server:
            start = time.monotonic()
            server.submit(jobs)
            return 1e6 * (time.monotonic() - start) / count


def rows(quick: bool) -> Iterator[measure.Row]:
    gyre = measure.build("//:gyre") / "gyre"
    scale = 10 if quick else 1
    late = {"gyre": partial(lateness_ms, gyre, 400_000 // scale)}
    yield measure.Row("a job that is due behind a flood", "ms late", late, True, limit=500)
    sides = {
        "tenfold": partial(resubmission_us, gyre, 500_000 // scale),
        "base": partial(resubmission_us, gyre, 50_000 // scale),
    }
    yield measure.Row("resubmitting ten times the keys", "µs a job", sides, True, min_ratio=0.7)


measure.main(rows, rounds=3)
