"""What Django does around a request, done around a job. It imports Django only if that is in use.

Django keeps a connection for each thread, and closes it only at the end of a request.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ._process import forked


def set_up() -> None:
    """Loads the project that DJANGO_SETTINGS_MODULE names, so that its models can be imported."""
    if os.environ.get("DJANGO_SETTINGS_MODULE") and importlib.util.find_spec("django"):
        importlib.import_module("django").setup()


def in_use() -> bool:
    return "django.db" in sys.modules and importlib.import_module("django.conf").settings.configured


def close_connections() -> None:
    """Closes the calling thread's. In a forked child that would end the parent's sessions."""
    if in_use() and not forked():
        for connection in importlib.import_module("django.db").connections.all():
            # Such a transaction is around the worker and not the job's, as in an async TestCase.
            if not connection.in_atomic_block:
                connection.close()


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """For a function that has a thread to itself."""
    try:
        return function(*arguments)
    finally:
        close_connections()


async def call_async(function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
    """Gives its queries a thread of their own, or all jobs would share one, and one connection."""
    asgiref = importlib.import_module("asgiref.sync")
    async with asgiref.ThreadSensitiveContext():
        try:
            return await function(*arguments)
        finally:
            if not forked():
                await asgiref.sync_to_async(close_connections)()
