"""Starts the queues and drivers that the clients suite compares. Each flushes before it replies.

The drivers are in tools/bench/clients, and take these options:

  --address, --database   where the server and PostgreSQL are
  --work, --submit        what the process does, which may be both
  --slots                 the jobs that a worker runs at a time
  --keep                  the finished jobs that BullMQ keeps
  --steps                 a job is a workflow of three steps
  --plain                 the Python handler is not async
  --unwatched             the worker does not watch its loop for stalls
"""

import os
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import measure
import queues
from client_trial import Rig
from queues import Queue

DRIVERS = measure.ROOT / "tools/bench/clients"
RELEASE = "880a749"
KEEP = 10_000
NODE_SLOTS = 200
PYTHON_WORKERS = 2
PYTHON_SLOTS = 100

# Nothing of the user's may send a driver elsewhere, or turn on its tracing.
ENV = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1"}
RESTATE_ENV = {
    "RESTATE_BIND_IP": "127.0.0.1",
    "RESTATE_LISTEN_MODE": "tcp",
    # Its default of 24 leaves room for a cluster, and halves its speed on two cores.
    "RESTATE_DEFAULT_NUM_PARTITIONS": str(max(1, len(os.sched_getaffinity(0)) // 2)),
    "RESTATE_DISABLE_TELEMETRY": "true",
    # The second part hides the failure of its look for updates.
    "RESTATE_LOG_FILTER": "error,octocrab=off",
}
# No setting keeps Restate from looking for updates, so it gets a network with nothing but loopback.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-ec",
    'ip link set lo up; echo; exec "$@"',
]


def address_of(queue: Queue) -> str:
    return f"--address=127.0.0.1:{queue.port}"


@dataclass(frozen=True)
class Rigs:
    """What a rig needs is installed in `folder` when it is first started."""

    binary: Path
    folder: Path

    @cached_property
    def _node(self) -> str:
        return subprocess.check_output([DRIVERS / "install", self.folder], text=True).strip()

    @cached_property
    def _released_package(self) -> Path:
        words = ["git", "archive", "--prefix=release/", RELEASE, "clients/python"]
        archive = subprocess.check_output(words, cwd=measure.ROOT)
        subprocess.run(["tar", "-x", "-C", self.folder], input=archive, check=True)
        return self.folder / "release/clients/python"

    def _typescript(self, driver: str, *options: str) -> list[str]:
        words = [self._node, "--no-warnings", str(self.folder / f"{driver}.ts")]
        return [*words, f"--slots={NODE_SLOTS}", f"--keep={KEEP}", *options]

    def _typescript_rig(self, queue: Queue, driver: str, *options: str) -> Rig:
        words = self._typescript(driver, address_of(queue), *options)
        return Rig(queue, [*words, "--submit"], [[*words, "--work"]], ENV)

    def _python_rig(
        self, queue: Queue, driver: str, options: Sequence[str] = (), **env: str
    ) -> Rig:
        words = [sys.executable, str(DRIVERS / f"{driver}_driver.py"), address_of(queue)]
        words += [f"--slots={PYTHON_SLOTS}", *options]
        return Rig(queue, [*words, "--submit"], PYTHON_WORKERS * [[*words, "--work"]], ENV | env)

    @contextmanager
    def _gyre(self, postgres: bool = False) -> Iterator[Queue]:
        # The driver on PostgreSQL reads every job back at the end.
        flags = [] if postgres else [f"--keep-max={KEEP}"]
        folder, name = self.binary.parent, self.binary.name
        with queues.gyre(folder, flags, postgres=postgres, binary=name) as queue:
            yield queue

    @contextmanager
    def typescript(self, *options: str) -> Iterator[Rig]:
        with self._gyre() as queue:
            yield self._typescript_rig(queue, "gyre", *options)

    @contextmanager
    def bullmq(self) -> Iterator[Rig]:
        with queues.redis(KEEP) as queue:
            yield self._typescript_rig(queue, "bullmq")

    @contextmanager
    def python(self, *options: str, released: bool = False) -> Iterator[Rig]:
        package = self._released_package if released else measure.ROOT / "clients/python"
        with self._gyre() as queue:
            yield self._python_rig(queue, "gyre", options, PYTHONPATH=str(package))

    @contextmanager
    def celery(self) -> Iterator[Rig]:
        with queues.redis(KEEP) as queue:
            yield self._python_rig(queue, "celery", PYTHONWARNINGS="ignore")

    @contextmanager
    def rq(self) -> Iterator[Rig]:
        with queues.redis(KEEP) as queue:
            yield self._python_rig(queue, "rq")

    @contextmanager
    def workflows(self) -> Iterator[Rig]:
        with self._gyre() as queue:
            words = self._typescript("gyre", address_of(queue), "--steps", "--work", "--submit")
            yield Rig(queue, words, [], ENV)

    @contextmanager
    def dbos(self) -> Iterator[Rig]:
        with Queue() as queue:
            yield Rig(
                queue, self._typescript("dbos", f"--database={queue.add_database()}"), [], ENV
            )

    @contextmanager
    def restate(self) -> Iterator[Rig]:
        driver = self._typescript("restate")
        package = f"restate-server-linux-{'arm64' if platform.machine() == 'aarch64' else 'x64'}"
        program = self.folder / "node_modules/@restatedev" / package / "bin/restate-server"
        with Queue() as queue:
            words = [*ISOLATED, "sh", str(program), "--no-logo"]
            server = subprocess.Popen(
                words, cwd=queue.folder, stdout=subprocess.PIPE, env=ENV | RESTATE_ENV
            )
            queue.enter_context(server)
            queue.callback(server.kill)
            if not (server.stdout and server.stdout.readline()):
                raise subprocess.CalledProcessError(server.wait(), words)
            queue.meter.pids.append(server.pid)
            beside = ["nsenter", f"--target={server.pid}", "--user", "--net"]
            words = [*beside, "--preserve-credentials", *driver]
            yield Rig(queue, words, [], ENV | {"RESTATE_LOGGING": "ERROR"})

    @contextmanager
    def sql(self) -> Iterator[Rig]:
        with self._gyre(postgres=True) as queue:
            database = f"--database={queue.database_url}"
            rig = Rig(queue, self._typescript("sql", address_of(queue), database), [], ENV)
            yield rig
            rig.finish()
