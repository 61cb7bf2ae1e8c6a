"""What a server spends: CPU time and flushes, over all of its processes."""

import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import measure
import psutil  # type: ignore[import]

# gyre puts a checkpoint off for 2 s at most.
PUT_OFF_SECONDS = 2.2
STEP_SECONDS = 0.2
IDLE_SHARE_OF_A_CORE = 0.15


@dataclass(frozen=True)
class Reading:
    cpu_seconds: float
    flushes: int


class Meter:
    """Start each server with `env`, and add its process id to `pids`. Its children count too."""

    def __init__(self, folder: Path) -> None:
        # PostgreSQL runs as another user, who must reach both files.
        folder.chmod(0o755)
        library = shutil.copy(measure.ROOT / "bazel-bin/tools/bench/jobs/flush_counter.so", folder)
        self._count = folder / "flushes"
        self._count.write_bytes(bytes(8))
        self._count.chmod(0o666)
        self.env = {**os.environ, "LD_PRELOAD": library, "FLUSH_COUNT_FILE": str(self._count)}
        self.pids: list[int] = []

    def read(self) -> Reading:
        seconds = 0.0
        for root in map(psutil.Process, self.pids):
            for process in root, *root.children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    used = process.cpu_times()
                    seconds += used.user + used.system + used.children_user + used.children_system
        return Reading(seconds, int.from_bytes(self._count.read_bytes(), "little"))

    def read_when_idle(self) -> Reading:
        """Waits until the server has done the work that it had put off."""
        time.sleep(PUT_OFF_SECONDS)
        while True:
            before = self.read()
            time.sleep(STEP_SECONDS)
            after = self.read()
            if after.cpu_seconds - before.cpu_seconds < IDLE_SHARE_OF_A_CORE * STEP_SECONDS:
                return after
