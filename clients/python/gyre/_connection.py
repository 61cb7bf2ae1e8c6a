"""The channel to a server, and the rule for when a failed request is sent again."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

from ._errors import Error, Refused, Unavailable
from ._process import forked, keep_from_children, open_channel, prepare_process
from ._proto import Message, pb
from ._security import Credentials

DEFAULT_SERVER = "127.0.0.1:7420"

_FIRST_PAUSE = 0.01
_LONGEST_PAUSE = 0.25
# A request that lasted this long had reached a server, so its failure begins a new outage.
_HELD_LONG_ENOUGH = 2.0

_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Otherwise a new channel would inherit the last one's connection, or its backoff.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    # Without pings, a wait would never notice that the server's machine has gone.
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 15_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_THIS_MACHINE = ("127.", "localhost:", "[::1]:", "0.0.0.0:")

# Only gRPC's text tells a missing server from one whose kernel died during the handshake.
_SIGNS_OF_ABSENCE = {
    "Connection refused": "connection refused",
    "DNS resolution failed": "unknown host",
    "http1.x": "that port speaks HTTP, not gRPC",
    "ALPN": "that port speaks HTTPS, not gRPC",
}
_NEVER_CONNECTED = "failed to connect"
# Any other method's response is named after it.
_RESPONSES = {
    "Flow/List": "ListFlowResponse",
    "Schedules/Delete": "DeleteScheduleResponse",
    "Schedules/List": "ListSchedulesResponse",
    "Schedules/Put": "PutScheduleResponse",
}


def server_address(server: str | None) -> str:
    address = server or os.environ.get("GYRE_SERVER") or DEFAULT_SERVER
    parts = re.fullmatch(r"[^/\s]+:([0-9]{1,5})", address)
    if not parts or not 0 < int(parts[1]) < 65536:
        raise ValueError(f"the server's address {address!r} is not HOST:PORT, as {DEFAULT_SERVER}")
    return address


class Connection:
    """Connects at first use, and again after a failure. Any thread may call it."""

    def __init__(self, address: str, credentials: Credentials) -> None:
        self.address = address
        self.credentials = credentials
        self.ever_answered = False
        self._lock = threading.Lock()
        self._channel: Any = None
        self._closed = False

    def channel(self) -> Any:
        prepare_process()
        with self._lock:
            if self._closed:
                raise Error("the client is closed")
            if self._channel is None:
                direct = self.address.startswith(_THIS_MACHINE)
                options = [*_OPTIONS, ("grpc.enable_http_proxy", int(not direct))]
                target = f"dns:///{self.address}"
                self._channel = open_channel(lambda: self.credentials.channel(target, options))
            return self._channel

    def discard(self, channel: Any) -> None:
        """The channel closes itself when its last call has ended."""
        with self._lock:
            if self._channel is channel:
                self._channel = None

    def close(self) -> None:
        if forked():  # The channel is the parent's, and so may the lock be.
            return
        with self._lock:
            channel, self._channel, self._closed = self._channel, None, True
        if channel is not None:
            channel.close()


class Tries:
    """The tries of one request, or the successive streams of one conversation."""

    def __init__(self, connection: Connection, patience: float) -> None:
        self._connection = connection
        self._metadata = connection.credentials.metadata
        self._patience = patience
        self._channel: Any = None
        self._began = 0.0
        self._failing_since: float | None = None
        self._pause = 0.0
        self._mismatch: str | None = None

    def unary(self, method: str, request: Message, timeout: float | None) -> Any:
        """Begins a try of a method such as "Jobs/Get", and returns gRPC's future for it."""
        return self._begin("unary_unary", method).future(request, timeout, metadata=self._metadata)

    def watch(self, request: Message) -> Any:
        call = self._begin("unary_stream", "Actors/Watch")(request, metadata=self._metadata)
        return keep_from_children(call)

    def converse(self, method: str, requests: Iterator[Message]) -> Any:
        return self._begin("stream_stream", method)(requests, metadata=self._metadata)

    def _begin(self, shape: str, method: str) -> Any:
        self._channel = self._connection.channel()
        self._began = time.monotonic()
        response = getattr(pb, _RESPONSES.get(method) or method.partition("/")[2] + "Response")
        return getattr(self._channel, shape)(
            f"/gyre.v1.{method}", lambda request: request.SerializeToString(), response.FromString
        )

    def answered(self) -> None:
        self._connection.ever_answered = True
        self._failing_since = None

    def pause(self, error: Error) -> float:
        """Notes a failed try, and returns how many seconds to leave before the next.

        Raises Refused if the server disagrees about TLS. Finding that out may block.
        """
        self._connection.discard(self._channel)
        self._check_handshake(error)
        now = time.monotonic()
        connected = _had_connected(error)
        if connected and now - self._began >= _HELD_LONG_ENOUGH:
            self.answered()
        if self._failing_since is None:
            self._failing_since, self._pause = now if connected else self._began, 0.0
        else:
            self._pause = min(max(self._pause * 2, _FIRST_PAUSE), _LONGEST_PAUSE)
        return self._pause

    def _check_handshake(self, error: Error) -> None:
        address, before, self._mismatch = self._connection.address, self._mismatch, None
        if _NEVER_CONNECTED in str(error) and not why_absent(error):
            self._mismatch = self._connection.credentials.find_mismatch(address)
        # Twice, since a kernel that dies at the wrong moment looks like one that refuses.
        if self._mismatch and self._mismatch == before:
            raise Refused(f"{address} {self._mismatch}", "UNAUTHENTICATED") from None

    def pause_or_raise(self, error: Error) -> float:
        """Like pause(), but raises if another try is pointless."""
        if not isinstance(error, Unavailable):
            self.answered()
            raise error from None
        pause = self.pause(error)
        address, absent = self._connection.address, why_absent(error)
        if absent and not self._connection.ever_answered:
            raise Unavailable(
                f"cannot reach {address}: {absent}. Start a server with `gyre serve`, or name one"
                " with GYRE_SERVER"
            ) from None
        assert self._failing_since is not None
        if time.monotonic() - self._failing_since >= self._patience:
            raise Unavailable(
                f"gave up on {address} after {self._patience:g} s: {absent or error}"
            ) from None
        return pause


def may_have_arrived(error: Error) -> bool:
    """Whether a request that failed so may have taken effect."""
    return isinstance(error, Unavailable) and _had_connected(error)


def _had_connected(error: Error) -> bool:
    return _NEVER_CONNECTED not in str(error) and not why_absent(error)


def why_absent(error: Error) -> str | None:
    return next((why for sign, why in _SIGNS_OF_ABSENCE.items() if sign in str(error)), None)
