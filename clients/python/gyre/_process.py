"""What gRPC needs of the process that it runs in: real threads, and no fork since it began."""

from __future__ import annotations

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator

import grpc.experimental.gevent  # type: ignore[import]

_FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"

_grpc_pid: int | None = None
_grpc_started = False


def forked() -> bool:
    """Whether gRPC's threads stayed behind in a parent, so that waiting for them would hang."""
    return _grpc_pid not in (None, os.getpid())


def prepare_process() -> None:
    """Call it before each use of gRPC. Raises RuntimeError where that would hang."""
    global _grpc_pid
    if _grpc_pid is None:
        _adapt_to_green_threads()
        _grpc_pid = os.getpid()
    if forked():
        raise RuntimeError(
            "this process was forked from one that had already talked to gyre, which gRPC does not"
            ' allow: make the first request after the fork, or use multiprocessing\'s "spawn"'
        )


def end_if_forked(ending: BaseException | None = None) -> None:
    """A child of os.fork() that leaves its handler ends, as it would at the end of a script."""
    if not forked():
        return
    status, ending = 1, ending or SystemExit()
    try:
        if not isinstance(ending, SystemExit):
            traceback.print_exception(ending)
        elif ending.code is None or isinstance(ending.code, int):
            status = ending.code or 0
        else:
            print(ending.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)


@contextlib.contextmanager
def without_grpcs_fork_handlers() -> Iterator[None]:
    """For making a channel. gRPC reads the variable once, as the process's first channel is made.

    Those handlers can hang the parent inside fork(): they bar gRPC's threads from starting work,
    and then wait for one that was about to. They are for children that use gRPC, as ours do not.

    In grpcio 1.51 the EventEngine's own handlers ignore the variable, and start threads in every
    child. So a child outlives the thread that forked it, unless end_if_forked() ends it.
    """
    global _grpc_started
    if _grpc_started or _FORK_SUPPORT in os.environ:
        yield
        return
    os.environ[_FORK_SUPPORT] = "0"
    try:
        yield
        _grpc_started = True
    finally:
        # Programs that a handler runs must not inherit it.
        os.environ.pop(_FORK_SUPPORT, None)


def _adapt_to_green_threads() -> None:
    """gRPC waits in native code, which would stop every green thread."""
    eventlet, gevent = sys.modules.get("eventlet.patcher"), sys.modules.get("gevent.monkey")
    if eventlet and eventlet.is_monkey_patched("thread"):
        raise RuntimeError(
            "eventlet has replaced this process's threads, and gRPC would hang on them: use gevent"
            " or real threads"
        )
    if gevent and gevent.is_module_patched("threading"):
        grpc.experimental.gevent.init_gevent()
