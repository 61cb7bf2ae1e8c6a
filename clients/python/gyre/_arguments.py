"""The command line of `python -m gyre`."""

from __future__ import annotations

import argparse
import os
import re

from ._connection import server_address
from ._resources import resident_bytes, usable_cores

_BYTES_IN = {"KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("worker", metavar="MODULE:WORKER", type=_target, help="as in orders:worker")
    common.add_argument(
        "--server", metavar="HOST:PORT", type=_address, help="by default the worker's own"
    )

    parser = argparse.ArgumentParser(prog="python -m gyre")
    commands = parser.add_subparsers(required=True, dest="command")
    work = commands.add_parser(
        "work",
        parents=[common],
        help="run a worker in several processes",
        description="Runs a worker in several processes, and replaces those that die. SIGTERM or"
        " SIGINT lets running jobs finish, and a second one hands them back.",
    )
    work.add_argument(
        "--processes",
        metavar="N",
        type=_count,
        default=usable_cores(),
        help="by default one for each core that it may use, here %(default)s",
    )
    work.add_argument(
        "--max-memory",
        metavar="SIZE",
        type=_memory,
        help="drain and replace a process that holds more than this, as in 512MiB",
    )
    work.add_argument(
        "--reload",
        action="store_true",
        help="replace the processes when a Python file changes; for development",
    )
    commands.add_parser(
        "check",
        parents=[common],
        help="list the unfinished jobs that a worker's code would break",
        description="Replays the history of every unfinished job of a worker's kinds, and lists"
        " those that its code would break. It runs no step and changes nothing.",
    )
    return parser.parse_args()


def _target(text: str) -> str:
    module, _, name = text.partition(":")
    if not all(module.split(".")) or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not MODULE:WORKER, as in orders:worker")
    return text


def _address(text: str) -> str:
    try:
        return text and server_address(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _memory(text: str) -> int:
    size = re.fullmatch(rf"([0-9]+(?:\.[0-9]+)?)({'|'.join(_BYTES_IN)})", text)
    if not size or (count := int(float(size[1]) * _BYTES_IN[size[2]])) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, as in 512MiB or 1.5GiB")
    if not resident_bytes(os.getpid()):
        raise argparse.ArgumentTypeError("this system has no /proc to read a process's size from")
    return count
