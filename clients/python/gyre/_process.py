"""What gRPC needs of the process that it runs in: real threads, and no fork since it began."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import grpc.experimental.gevent  # type: ignore[import]

_FORK_SUPPORT = "GRPC_ENABLE_FORK_SUPPORT"

_grpc_pid: int | None = None
_grpc_started = False
_parents_own: weakref.WeakSet[Any] = weakref.WeakSet()
_idle_channel: Any = None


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


def open_channel(make: Callable[[], Any]) -> Any:
    """Returns a channel from `make`, and prepares for the process to fork.

    gRPC destroys its EventEngine in the background once the last channel has gone. In grpcio 1.51
    a fork at that moment aborts the parent, or hangs its later requests. So the first call makes
    one more channel, which is never used, and so never connects, but keeps the engine alive.
    """
    global _idle_channel
    if os.environ.get(_FORK_SUPPORT, "0").lower() not in ("0", "false", "no"):
        return make()  # gRPC is to shut down in each child, which a kept channel would prevent.
    with _without_grpcs_fork_handlers():
        if _idle_channel is None:
            _idle_channel = make()
            keep_from_children(_idle_channel)
        return keep_from_children(make())


def keep_from_children(channel_or_call: Any) -> Any:
    """Returns its argument, which no forked child will finalize, even as its interpreter exits.

    That would write to the parent's connection, or wait for threads that the child does not have.
    """
    if _idle_channel is not None:  # Otherwise gRPC's own handlers see to the child.
        _parents_own.add(channel_or_call)
    return channel_or_call


def _leak_parents_own() -> None:
    for channel_or_call in _parents_own:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(channel_or_call))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_parents_own)


@contextlib.contextmanager
def _without_grpcs_fork_handlers() -> Iterator[None]:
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
