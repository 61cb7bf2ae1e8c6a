"""Runs a throwaway `gyre serve` for a suite."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import ROOT, fail

# /tmp may be in memory, where a flush costs nothing.
DISK = "/var/tmp"


@dataclass(frozen=True)
class Server:
    gyre: Path
    pid: int
    address: str
    http: str

    def run(self, command: str, *args: str, stdin: bytes = b"") -> bytes:
        words = [str(self.gyre), command, "--server", self.address, *args]
        return subprocess.check_output(words, input=stdin)

    def status(self) -> Any:
        return json.loads(self.run("status", "--json"))

    def submit(self, jobs: list[dict[str, str]], *flags: str) -> None:
        file = "".join(json.dumps(job) + "\n" for job in jobs).encode()
        self.run("submit", "--file", "-", *flags, stdin=file)

    def seconds_to_finish(self, jobs: list[dict[str, str]]) -> float:
        """Sends them over one connection. The time includes starting the client."""
        start = time.monotonic()
        self.submit(jobs, "--wait")
        return time.monotonic() - start

    def processes(self) -> list[Path]:
        status = self.status()
        return [Path(f"/proc/{each['pid']}") for each in (status, *status["kernels"])]

    def peak_mib(self) -> float:
        if any(kernel["restarts"] for kernel in self.status()["kernels"]):
            fail("A kernel died, and took its peak with it.")
        lines = "".join((process / "status").read_text() for process in self.processes())
        peaks = (int(line.split()[1]) for line in lines.splitlines() if line[:6] == "VmHWM:")
        return sum(peaks) / 1024


@dataclass(frozen=True)
class Database:
    # The server's processes are among its descendants.
    pid: int
    url: str


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gyre-bench-", dir=DISK) as folder:
        yield Path(folder)


@contextmanager
def serve_in(
    gyre: Path,
    folder: Path,
    *flags: str,
    store: str = "",
    listen: str = "127.0.0.1:0",
    env: Mapping[str, str] = os.environ,
) -> Iterator[Server]:
    """Its log stays in `folder`, and so does its store unless that is given."""
    words = [str(gyre), "serve", "--listen", listen, "--http", "127.0.0.1:0"]
    words += ["--store", store or str(folder / "store"), *flags]
    env = {name: value for name, value in env.items() if not name.startswith("GYRE_")}
    log = folder / "log"
    with log.open("w") as sink:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=sink, env=env, text=True)
    with process:
        try:
            lines = (line for line in process.stdout or () if line.startswith(("  gRPC", "  HTTP")))
            if not (line := next(lines, "")):
                print(log.read_text(), end="")
                raise subprocess.CalledProcessError(process.wait(), words)
            yield Server(gyre, process.pid, line.split()[1], next(lines).split()[1])
        finally:
            process.terminate()


@contextmanager
def database(env: Mapping[str, str] = os.environ) -> Iterator[Database]:
    """An empty database, on a PostgreSQL server of its own."""
    wrapper = ROOT / "tests/e2e/postgres.py"
    words = [str(wrapper), "sh", "-c", 'echo "$TEST_POSTGRES"; cat']
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True
    ) as server:
        yield Database(server.pid, next(iter(server.stdout or ())).strip())


def counters(count: int) -> list[dict[str, str]]:
    return [{"kind": "counter", "key": f"k{n % 1000}"} for n in range(count)]
