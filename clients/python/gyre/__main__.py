"""python -m gyre check MODULE:WORKER"""

from __future__ import annotations

import argparse
import importlib
import logging
import sys
import traceback
from collections import Counter

from ._check import check
from ._client import Client
from ._connection import server_address
from ._errors import Error
from ._leases import log
from ._worker import Worker

# As for the gyre command.
_WOULD_BREAK, _NO_ANSWER = 1, 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gyre")
    command = parser.add_subparsers(required=True, dest="command").add_parser(
        "check",
        help="list the unfinished jobs that a worker's code would break",
        description="Replays the history of every unfinished job of a worker's kinds, and lists"
        " those that its code would break. It runs no step and changes nothing.",
    )
    command.add_argument("worker", metavar="MODULE:WORKER", help="as in orders:worker")
    command.add_argument("--server", metavar="HOST:PORT", help="by default the worker's own")
    arguments = parser.parse_args()
    module, _, name = arguments.worker.partition(":")
    if not module or not name:
        command.error(f"{arguments.worker!r} is not MODULE:WORKER, as in orders:worker")

    Worker._only_imported = True
    try:
        worker = getattr(importlib.import_module(module), name, None)
    except Exception as error:
        if not (isinstance(error, ModuleNotFoundError) and error.name == module):
            traceback.print_exc()
        command.error(f"cannot import {module}: {error}")
    if not isinstance(worker, Worker) or not worker._handlers:
        command.error(f"{arguments.worker} is not a gyre.Worker with handlers")
    try:
        address = server_address(arguments.server or worker._address)
    except ValueError as error:
        command.error(str(error))

    log.setLevel(logging.ERROR)  # Or each failure would be told twice.
    try:
        with Client(address, token=worker._token, tls=worker._tls) as client:
            return _report(client, worker)
    except Error as error:
        print(f"gyre: {error}", file=sys.stderr)
        return _NO_ANSWER


def _report(client: Client, worker: Worker) -> int:
    counts: Counter[str] = Counter()
    for verdict in check(client, worker._handlers):
        counts[verdict.word] += 1
        if verdict.word != "ok":
            line = f"{verdict.job.id}  {verdict.job.kind}  {verdict.word}  {verdict.reason}"
            # Names and errors are users' text, and must not reach a terminal as commands.
            print("".join(each if each.isprintable() else ascii(each)[1:-1] for each in line))
    broken = counts["mismatch"] + counts["fails"]
    unknown = f", {counts['unknown']} unknown" if counts["unknown"] else ""
    print(f"{counts.total()} checked, {broken} would break{unknown}", file=sys.stderr)
    return _WOULD_BREAK if broken else 0


if __name__ == "__main__":
    sys.exit(main())
