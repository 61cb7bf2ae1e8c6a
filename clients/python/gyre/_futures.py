"""Futures that one thread answers while others wait."""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any


def new_future() -> Future[Any]:
    """One that a waiter who gives up cannot cancel for the others, or under whoever answers it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
