"""Samples what a leak would make grow."""

import os
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

# The last quarter's peak may be this many times the third's.
GROWTH_ALLOWED = 1.15


class Resources:
    def __init__(self, bed):
        self.bed = bed
        self.quarters = defaultdict(lambda: [[], [], [], []])

    def sample(self, quarter):
        """The first node's supervisor and its oldest kernel, and the store."""
        with suppress(OSError):
            for name, pid in zip(("supervisor", "kernel"), self.bed.nodes[0].pids()):
                pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                mib = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
                self.quarters[f"{name}'s memory, MiB"][quarter].append(mib)
                descriptors = len(os.listdir(f"/proc/{pid}/fd"))
                self.quarters[f"{name}'s descriptors"][quarter].append(descriptors)
        store = self.bed.folder / "store"
        if database := self.bed.database:
            store = database.primary.folder / "data/base"
            processes = len(database.pids(database.primary))
            self.quarters["PostgreSQL's processes"][quarter].append(processes)
        # Files come and go under it, so its status says nothing.
        if size := subprocess.run(["du", "-sm", store], capture_output=True).stdout:
            self.quarters["disk, MiB"][quarter].append(int(size.split()[0]))

    def peaks(self):
        """The 90th percentiles. Memory swings with the load, but between the same bounds."""
        return {
            name: [round(sorted(samples or [0])[len(samples) * 9 // 10]) for samples in quarters]
            for name, quarters in self.quarters.items()
        }

    def growing(self):
        peaks = self.peaks().items()
        return [name for name, (*_, third, last) in peaks if last > GROWTH_ALLOWED * third]
