"""Notices when a project's Python files change."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import time
from collections.abc import Iterator
from pathlib import Path

_SCAN_SECONDS = 0.5
_FOREIGN_FOLDERS = {"__pycache__", "node_modules", "site-packages"}


class Sources:
    """The files under the working directory, and those of the module's package wherever that is.

    It goes by folders and not by what a worker has imported, which would miss the file that has
    just made the import fail.
    """

    def __init__(self, module: str) -> None:
        self._roots = {Path.cwd()}
        if spec := importlib.util.find_spec(module.partition(".")[0]):
            folders = spec.submodule_search_locations or [os.path.dirname(spec.origin or "")]
            self._roots |= {Path(folder).absolute() for folder in folders}
        self._versions = self._scan()

    def changes(self) -> list[Path]:
        """The files that were written, added or removed since the last call."""
        if time.monotonic() < self._next_scan:
            return []
        before, self._versions = self._versions, self._scan()
        changed = sorted({path for path, _ in before ^ self._versions})
        for path in changed:
            # Python would trust it after an edit that kept the size, within the same second.
            with contextlib.suppress(OSError):
                os.remove(importlib.util.cache_from_source(str(path)))
        return changed

    def _scan(self) -> set[tuple[Path, tuple[int, int]]]:
        versions = set()
        for path in {path for root in self._roots for path in _python_files(root)}:
            with contextlib.suppress(OSError):
                status = path.stat()
                versions.add((path, (status.st_mtime_ns, status.st_size)))
        self._next_scan = time.monotonic() + _SCAN_SECONDS
        return versions


def _python_files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name[0] != "." and name not in _FOREIGN_FOLDERS]
        yield from (Path(folder, name) for name in files if name[0] != "." and name.endswith(".py"))
