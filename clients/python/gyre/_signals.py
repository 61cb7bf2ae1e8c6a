"""SIGTERM and SIGINT, which a worker shares with its program and hides from forked children."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class _Catcher:
    """A signal's handler that tells one worker, and then calls the handler that it replaced."""

    def __init__(self, number: int, tell: Callable[[], None], raised: list[BaseException]) -> None:
        self.active = True
        self._tell = tell
        self._raised = raised
        self.before = signal.getsignal(number)

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self.active:
            self._tell()
        if callable(self.before) and not _is_pythons_own(self.before):
            try:
                self.before(number, frame)
            except BaseException as error:
                if not self.active:
                    raise
                # It would land in whatever the main thread is doing, which may be a job.
                self._raised.append(error)


_catchers: dict[_Catcher, int] = {}
_forking = threading.local()


def _is_pythons_own(handler: object) -> bool:
    """These two stand for the default action, which is what a worker takes the place of."""
    owner = getattr(getattr(handler, "func", None), "__self__", None)
    return handler is signal.default_int_handler or isinstance(owner, asyncio.Runner)


@contextlib.contextmanager
def catching_stop_signals(tell: Callable[[], None]) -> Iterator[None]:
    """Calls `tell` at each one, if this is the main thread. The program's handlers still run.

    What one of those raises, as with sys.exit(), is raised when the block ends.
    """
    raised: list[BaseException] = []
    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            # None stands for a handler that C code set, which Python can neither call nor restore.
            for number in (n for n in STOP_SIGNALS if signal.getsignal(n) is not None):
                catcher = _Catcher(number, tell, raised)
                _catchers[catcher] = number
                undo.callback(_release, catcher)
                signal.signal(number, catcher)
        yield
    if raised:
        raise raised[0]


def _release(catcher: _Catcher) -> None:
    catcher.active = False
    if number := _catchers.pop(catcher, None):
        # Workers may end in any order, and the program may have set another handler since.
        while isinstance(top := signal.getsignal(number), _Catcher) and not top.active:
            signal.signal(number, top.before)


def _before_fork() -> None:
    # Python forgets a signal that reaches a child early, and Pool.terminate() may be that quick.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS) if _catchers else None


def _after_fork() -> None:
    if (mask := getattr(_forking, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    """A child has no worker to stop, so it gets the signals of a plain script."""
    if _catchers:
        # Through this, asyncio would take the child's signals for the parent's.
        signal.set_wakeup_fd(-1)
    for catcher, number in reversed(_catchers.items()):
        catcher.active = False
        default: Any = signal.default_int_handler if number == signal.SIGINT else signal.SIG_DFL
        signal.signal(number, signal.SIG_IGN if catcher.before is signal.SIG_IGN else default)
    _catchers.clear()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child
    )
