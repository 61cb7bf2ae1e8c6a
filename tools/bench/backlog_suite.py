"""What a backlog that nobody serves costs: memory, the time to restart, and others' latency."""

import argparse
import os
import shutil
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import]
import measure
from measure import fail
from server import DISK, Server, scratch_folder, serve_in

KIND = "backlog"
BATCH = 1000
PROBES = 200
DISK_BYTES_A_JOB = 600
# With a full backlog on disk, this long without an answer is a hang.
TIMEOUT_SECONDS = 120
BATCH_MARK = b"@" * 8

# The key of a batch's nth job. The mark is replaced by the batch's number.
SHAPES: dict[str, Callable[[int], bytes]] = {
    "keyless": lambda n: b"",
    "one-key": lambda n: b"the-key",
    "many-keys": lambda n: b"%03d-%s" % (n, BATCH_MARK),
}


@dataclass(frozen=True)
class Figures:
    jobs_a_second: float
    filling_mib: float
    filling_ms: float
    restart_seconds: float
    restarted_mib: float
    restarted_ms: float
    disk_bytes_a_job: float

    @property
    def peak_mib(self) -> float:
        return max(self.filling_mib, self.restarted_mib)


def field(number: int, value: bytes) -> bytes:
    """A short Protobuf field. Batches are sent as bytes, which leaves the cores to the server."""
    assert len(value) < 128
    return bytes([number << 3 | 2, len(value)]) + value


def job(kind: str, key: bytes, payload: bytes) -> bytes:
    """A JobSpec as field 1, which is where both SubmitRequest and SubmitStreamRequest have it."""
    return field(1, field(1, kind.encode()) + field(2, key) + field(3, payload))


def connect(server: Server) -> Any:
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.address, options)


def fill(server: Server, shape: str, batches: range) -> None:
    """Sends as fast as the server's flow control allows."""
    batch = b"".join(job(KIND, SHAPES[shape](n), os.urandom(100)) for n in range(BATCH))
    requests = (batch.replace(BATCH_MARK, b"%08d" % number) for number in batches)
    with connect(server) as channel:
        for _ in channel.stream_stream("/gyre.v1.Jobs/SubmitStream")(requests):
            pass


def echo_ms(channel: Any) -> float:
    payload = os.urandom(100)
    wait = bytes([2 << 3, 1])
    start = time.monotonic()
    submit = channel.unary_unary("/gyre.v1.Jobs/Submit")
    if payload not in submit(job("echo", b"", payload) + wait, timeout=TIMEOUT_SECONDS):
        fail("An echo job did not return its payload.")
    return 1000 * (time.monotonic() - start)


def p99(samples: list[float]) -> float:
    return sorted(samples)[len(samples) * 99 // 100]


def await_backlog(server: Server, jobs: int) -> None:
    def lacking() -> str | None:
        status = server.status()
        held = sum(k["queued"] + k["blocked"] for k in status["kinds"] if k["kind"] == KIND)
        if held == jobs and sum(kernel["partitions"] for kernel in status["kernels"]) == 256:
            return None
        return f"The server holds {held:,} jobs, not {jobs:,}."

    measure.wait_for(lacking, TIMEOUT_SECONDS, interval=0.02)


def grow(
    serve: Callable[[], AbstractContextManager[Server]], store: Path, shape: str, jobs: range
) -> Figures:
    """Adds these jobs to the store, kills the server and starts it again."""
    with ThreadPoolExecutor(1) as pool, serve() as server:
        start = time.monotonic()
        filling = pool.submit(fill, server, shape, range(jobs.start // BATCH, jobs.stop // BATCH))
        with connect(server) as channel:
            during = [echo_ms(channel)]
            while not filling.done():
                time.sleep(0.02)
                during.append(echo_ms(channel))
        filling.result()
        rate = len(jobs) / (time.monotonic() - start)
        await_backlog(server, jobs.stop)
        filling_mib = server.peak_mib()
        os.kill(server.status()["pid"], signal.SIGKILL)

    start = time.monotonic()
    with serve() as server, connect(server) as channel:
        await_backlog(server, jobs.stop)
        echo_ms(channel)
        seconds = time.monotonic() - start
        after = [echo_ms(channel) for _ in range(PROBES)]
        restarted_mib = server.peak_mib()
    disk = sum(path.stat().st_size for path in store.rglob("*")) / jobs.stop
    return Figures(rate, filling_mib, p99(during), seconds, restarted_mib, p99(after), disk)


def take_sample(gyre: Path, shape: str, kernels: int, sizes: list[int]) -> dict[int, Figures]:
    """A new store grows to each of the sizes in turn."""
    flags = ["--kernels", str(kernels), "--max-key-backlog", "1000000000"]
    with scratch_folder() as folder:
        serve = partial(serve_in, gyre, folder, *flags)
        return {
            jobs: grow(serve, folder / "store", shape, range(held, jobs))
            for held, jobs in pairwise([0, *sizes])
        }


def rows_of(gyre: Path, shape: str, kernels: int, jobs: int, factor: int) -> Iterator[measure.Row]:
    sizes = sorted({jobs, jobs * factor})
    side = measure.shared(partial(take_sample, gyre, shape, kernels, sizes))

    def row(size: int, name: str, unit: str, figure: str, limit: float | None) -> measure.Row:
        return measure.Row(
            f"{shape}, {size:,} jobs: {name}",
            unit,
            {"gyre": side(lambda sample: float(getattr(sample[size], figure)))},
            lower_is_better=True,
            limit=limit if size == jobs else None,
        )

    for size in sizes:
        yield row(size, "memory while filling", "MiB", "filling_mib", 500)
        yield row(size, "memory after a restart", "MiB", "restarted_mib", 500)
        yield row(size, "restart", "s", "restart_seconds", 5)
        yield row(size, "echo p99 after a restart", "ms", "restarted_ms", 100)
        yield row(size, "echo p99 while filling", "ms", "filling_ms", 100)
        yield row(size, "filling", "jobs/s", "jobs_a_second", None)
        yield row(size, "disk", "bytes a job", "disk_bytes_a_job", None)
    if factor > 1:
        name = f"{shape}: memory at {factor} times the backlog"
        growth = side(lambda sample: sample[jobs * factor].peak_mib / sample[jobs].peak_mib)
        yield measure.Row(name, "times", {"gyre": growth}, lower_is_better=True, limit=2)


def rows(options: argparse.Namespace) -> Iterator[measure.Row]:
    jobs = options.jobs or (20_000 if options.quick else 2_000_000)
    needed, free = jobs * options.factor * DISK_BYTES_A_JOB, shutil.disk_usage(DISK).free
    if needed > free:
        fail(f"{DISK} has {free / 1e9:.1f} GB free, and this needs {needed / 1e9:.1f} GB.")
    gyre = measure.build("//:gyre") / "gyre"
    for shape in options.shape or SHAPES:
        yield from rows_of(gyre, shape, options.kernels, jobs, options.factor)


def main() -> None:
    parser = measure.new_parser()
    add = parser.add_argument
    add("--jobs", type=int, metavar="N", help=f"a multiple of {BATCH} (default: 2000000)")
    add("--factor", type=int, default=10, metavar="N", help="grow it this many times; 1 skips that")
    add("--shape", action="append", choices=SHAPES, help="may be repeated (default: all)")
    add("--kernels", type=int, default=2, metavar="N", help="default: 2")
    options = parser.parse_args()
    if (
        options.factor < 1
        or options.jobs is not None
        and (options.jobs < 1 or options.jobs % BATCH)
    ):
        parser.error(f"--factor must be positive, and --jobs a positive multiple of {BATCH}")
    try:
        measure.main(lambda _: rows(options), rounds=3, parser=parser)
    except grpc.RpcError as error:
        fail(str(error))


main()
