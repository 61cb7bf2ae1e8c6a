"""How long an operator waits, on a large store of each sort: to search it, mend it and move it."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import measure
from measure import Row, fail
from server import Server, database, scratch_folder, serve_in

JOBS = 5_000_000
FLAGS = ("--keep-max", str(2 * JOBS))
# Its handler fails for good on a payload that is no duration.
FAILING = "sleep"
FAILURES = ("--kind", FAILING, "--status", "failed")
BATCH = 50_000


def fill(server: Server, jobs: int) -> None:
    """The failures that are asked for are the oldest jobs, behind twice as many of another kind."""
    payload = "x" * 100
    shares: list[tuple[int, str, list[str]]] = [
        (2, '{"kind":"sleep","payload":"no %d","group":"acme"}', ["--wait"]),
        (4, '{"kind":"counter","payload":"no","key":"k%d"}', ["--wait"]),
        (20, '{"kind":"unserved","payload":"' + payload + '","key":"k%d"}', []),
        (74, '{"kind":"echo","payload":"' + payload[7:] + '%07d"}', ["--wait"]),
    ]
    for percent, job, flags in shares:
        count = jobs * percent // 100
        for first in range(0, count, BATCH):
            lines = "\n".join(job % n for n in range(first, min(first + BATCH, count)))
            words = [str(server.gyre), "submit", "--server", server.address, "--file", "-", *flags]
            done = subprocess.run(words, input=lines, capture_output=True, text=True)
            if done.returncode not in (0, 1):
                fail(done.stderr)


def timed(server: Server, lines: int, command: str, *args: str) -> tuple[float, bytes]:
    """The time includes starting the command."""
    words = [str(server.gyre), command, "--server", server.address, *args]
    start = time.monotonic()
    output = subprocess.run(words, capture_output=True, check=True).stdout
    seconds = time.monotonic() - start
    if (found := output.count(b"\n")) != lines:
        fail(f"gyre {command} printed {found} lines, and not {lines}.")
    return seconds, output


def newest_ms(server: Server) -> float:
    return 1000 * timed(server, 100, "list", *FAILURES, "--newest")[0]


def scan_seconds(server: Server) -> float:
    return timed(server, 0, "list", "--group", "nobody", "--newest")[0]


def errors_seconds(server: Server, failures: int) -> float:
    seconds, output = timed(server, 1, "errors", "--kind", FAILING, "--json")
    if json.loads(output)["count"] != failures:
        fail(f"gyre errors miscounted: {output!r}")
    return seconds


def retry(server: Server, failures: int) -> tuple[float, float]:
    """Seconds, and the MiB that the server grew by at its peak. The jobs run and fail again."""
    for process in server.processes():
        (process / "clear_refs").write_text("5")
    at_first = server.peak_mib()
    seconds = timed(server, failures, "retry", *FAILURES)[0]
    grown = server.peak_mib() - at_first
    for status in "queued", "running":
        while server.run("list", "--kind", FAILING, "--status", status, "--limit", "0"):
            time.sleep(0.1)
    return seconds, grown


def migrate(gyre: Path, source: str, target: str, jobs: int) -> tuple[float, float]:
    """Jobs a second, and the command's peak in MiB."""
    words = [str(gyre), "migrate", "--from", source, "--to", target, "--json"]
    start = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        output = b"".join(process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    if status != 0 or json.loads(output.splitlines()[-1])["jobs"] != jobs:
        fail(f"gyre migrate failed: {output.decode()}")
    return jobs / (time.monotonic() - start), usage.ru_maxrss / 1024


def operator_rows(name: str, server: Server, failures: int) -> Iterator[Row]:
    row = partial(Row, lower_is_better=True)
    yield row(
        f"{name}, the newest 100 failures", "ms", {"gyre": partial(newest_ms, server)}, limit=200
    )
    yield row(f"{name}, errors", "s", {"gyre": partial(errors_seconds, server, failures)}, limit=2)
    yield row(f"{name}, a search of every job", "s", {"gyre": partial(scan_seconds, server)})
    of_retry = measure.shared(partial(retry, server, failures))
    yield row(f"{name}, a bulk retry", "s", {"gyre": of_retry(lambda x: x[0])}, limit=10)
    yield row(
        f"{name}, a bulk retry's memory", "MiB", {"gyre": of_retry(lambda x: x[1])}, limit=100
    )


def to_postgresql(gyre: Path, source: str, jobs: int) -> tuple[float, float]:
    with database() as postgres:
        return migrate(gyre, source, postgres.url, jobs)


def to_sqlite(gyre: Path, source: str, jobs: int) -> tuple[float, float]:
    with scratch_folder() as folder:
        return migrate(gyre, source, str(folder / "store"), jobs)


def migration_rows(name: str, move: Callable[[], tuple[float, float]]) -> Iterator[Row]:
    of_move = measure.shared(move)
    yield Row(name, "jobs/s", {"gyre": of_move(lambda x: x[0])}, limit=50_000)
    yield Row(f"{name}, memory", "MiB", {"gyre": of_move(lambda x: x[1])}, True)


def rows(quick: bool) -> Iterator[Row]:
    gyre = measure.build("//:gyre") / "gyre"
    jobs = JOBS // 50 if quick else JOBS
    with scratch_folder() as folder, database() as postgres:
        store = str(folder / "store")
        with serve_in(gyre, folder, *FLAGS) as server:
            fill(server, jobs)
            yield from operator_rows("SQLite", server, jobs // 50)
        yield from migration_rows("to PostgreSQL", partial(to_postgresql, gyre, store, jobs))
        migrate(gyre, store, postgres.url, jobs)
        shutil.rmtree(store)
        with serve_in(gyre, folder, *FLAGS, store=postgres.url) as server:
            yield from operator_rows("PostgreSQL", server, jobs // 50)
        yield from migration_rows("to SQLite", partial(to_sqlite, gyre, postgres.url, jobs))


measure.main(rows, rounds=3)
