"""Keeps a worker connected: it opens a Work stream, reads it, and opens the next when it ends."""

from __future__ import annotations

import logging
import math
import threading
import time
from typing import Any

import grpc  # type: ignore[import]

from ._connection import Connection, Tries, why_absent
from ._errors import Error, Refused, Unavailable, error_of_call
from ._leases import Leases
from ._log import log
from ._proto import Message
from ._work_writer import WorkWriter

# A shorter outage is a reload or a kernel's restart, and not worth a warning.
_QUIET_SECONDS = 1.0


class Link:
    """It works on the thread that calls run(), and any thread may call the rest.

    It never runs a handler, so no handler can hold up a heartbeat.
    """

    def __init__(self, connection: Connection, hello: Message, leases: Leases) -> None:
        self._connection = connection
        self._hello = hello
        self._leases = leases
        self._lock = threading.Lock()  # So that no stream begins after close().
        self._writer: WorkWriter | None = None
        self._closed = threading.Event()
        # In seconds, as the latest welcome had it.
        self.stall_after = math.inf

    def run(self) -> None:
        """Returns after close(). Raises Refused if the server will not have this worker."""
        tries = Tries(self._connection, math.inf)
        lost_at, warned = time.monotonic(), False
        while stream := self._next_stream(tries):
            call, writer = stream
            error = self._listen(call, writer, tries, announce=warned)
            if self._closed.is_set():
                return
            if writer.welcomed:
                lost_at, warned = time.monotonic(), False
                if not isinstance(error, Unavailable):
                    log.warning("the server ended this worker's stream: %s", error)
            elif isinstance(error, Refused) and error.code != "DEADLINE_EXCEEDED":
                raise Refused(f"the server refused this worker: {error}", error.code)
            elif not warned and time.monotonic() - lost_at >= _QUIET_SECONDS:
                warned = True
                address = self._connection.address
                log.warning(
                    "cannot reach %s: %s; still trying", address, why_absent(error) or error
                )
            self._closed.wait(tries.pause(error))

    def report_lag(self, seconds: float) -> None:
        if writer := self._writer:
            writer.send_lag(seconds)

    def report_stall(self, stall: Message) -> None:
        if writer := self._writer:
            writer.send_stall(stall)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._writer is not None:
                self._writer.end()
        self._connection.close()

    def _next_stream(self, tries: Tries) -> tuple[Any, WorkWriter] | None:
        with self._lock:
            if self._closed.is_set():
                return None
            self._writer = writer = self._leases.begin_stream(self._hello)
            return tries.converse("Workers/Work", writer.requests()), writer

    def _listen(self, call: Any, writer: WorkWriter, tries: Tries, announce: bool) -> Error:
        """Reads a stream to its end, and returns the reason for that."""
        try:
            for response in call:
                if response.HasField("welcome"):
                    tries.answered()
                    level = logging.WARNING if announce else logging.INFO
                    log.log(level, "connected to %s", self._connection.address)
                    writer.take_welcome(response.welcome)
                    self.stall_after = writer.stall_after or math.inf
                self._leases.take(response)
            return Unavailable("the server ended the stream")
        except grpc.RpcError as failure:
            return error_of_call(failure)
        finally:
            call.cancel()
            writer.end()
