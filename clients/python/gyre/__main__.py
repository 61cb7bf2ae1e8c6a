"""python -m gyre work MODULE:WORKER, and python -m gyre check MODULE:WORKER"""

from __future__ import annotations

import argparse
import logging
import os
import sys
from collections import Counter

from ._arguments import parse_arguments
from ._check import check
from ._client import Client
from ._errors import Error
from ._loading import LoadError, load_worker
from ._log import log
from ._sources import Sources
from ._supervised import PIPE_VARIABLE, Supervised
from ._supervisor import Supervisor
from ._worker import Worker

# As for the gyre command.
_WOULD_BREAK, _BAD_INPUT, _NO_ANSWER = 1, 2, 3


def main() -> int:
    arguments = parse_arguments()
    return _work(arguments) if arguments.command == "work" else _check(arguments)


def _work(arguments: argparse.Namespace) -> int:
    if pipe := os.environ.pop(PIPE_VARIABLE, None):
        return Supervised(int(pipe)).run(arguments.worker, arguments.server, arguments.max_memory)
    logging.basicConfig(format="gyre: %(message)s", level=logging.INFO)
    sources = Sources(arguments.worker.partition(":")[0]) if arguments.reload else None
    if failure := Supervisor(arguments.processes, arguments.max_memory, sources).run():
        return _fail(failure.reason, _NO_ANSWER if failure.refused else _BAD_INPUT)
    return 0


def _check(arguments: argparse.Namespace) -> int:
    try:
        worker = load_worker(arguments.worker)
    except LoadError as error:
        return _fail(error, _BAD_INPUT)
    log.setLevel(logging.ERROR)  # Or each failure would be told twice.
    address = arguments.server or worker._address
    try:
        with Client(address, token=worker._token, tls=worker._tls) as client:
            return _report(client, worker)
    except Error as error:
        return _fail(error, _NO_ANSWER)


def _fail(reason: object, status: int) -> int:
    print(f"gyre: {reason}", file=sys.stderr)
    return status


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
