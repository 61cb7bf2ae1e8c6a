"""Clients that do not read, and the memory that a server takes for them."""

import http.client
import json
import re
import resource
import socket
from contextlib import ExitStack
from pathlib import Path

from gyre._proto import pb
from harness import PATIENCE
from node import kernel_pids
from raw_worker import RawWorker, open_channel

MB = 1_000_000
MIB = 1 << 20


def processes(server):
    return [server.pid, *kernel_pids(server)]


def assert_peak_under(server, pids, mebibytes):
    """Adds up each process's own peak, which is at least the peak of them all together."""
    assert processes(server) == pids, "a kernel was replaced"
    statuses = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    peaks = [int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) >> 10 for status in statuses]
    print(f"peak resident memory: {sum(peaks)} MiB, of which {peaks}")
    # AddressSanitizer holds on to freed memory.
    if "libasan" not in Path(f"/proc/{server.pid}/maps").read_text():
        assert sum(peaks) < mebibytes


def succeed(server, jobs, **success):
    """Runs the jobs, which have one kind, each with this outcome."""
    with RawWorker(server, jobs[0].kind) as worker:
        for _ in jobs:
            # A lease that has run out on a busy machine is refused, and its job comes again.
            while worker.answer(worker.next("assignments").lease, success=success):
                pass


class SlowClients(ExitStack):
    """Makes requests whose answers nobody reads until the test does."""

    def __init__(self, server):
        super().__init__()
        self.server = server
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        # With a window that does not grow, gRPC takes little that the test has not asked for.
        options = [("grpc.http2.bdp_probe", 0), ("grpc.max_receive_message_length", -1)]
        self.channels = [self.enter_context(open_channel(server, *options)) for _ in range(2)]
        self.calls = []

    def http(self, path, method="GET", body=""):
        connection = self.enter_context(socket.socket())
        # The loopback's large segments would have Linux buffer a whole answer.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
        connection.settimeout(PATIENCE)
        host, port = self.server.http.removeprefix("http://").split(":")
        connection.connect((host, int(port)))
        head = f"{method} {path} HTTP/1.1\r\nHost: {host}\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        return connection

    def stream(self, method, request):
        """A call of any kind of method that takes this one request."""
        channel = self.channels[len(self.calls) % len(self.channels)]
        self.calls.append(channel.unary_stream(f"/gyre.v1.{method}")(request.SerializeToString()))
        return self.calls[-1]

    def watch(self, kind, key):
        return self.stream("Actors/Watch", pb.WatchRequest(kind=kind, key=key))


def await_answer(connection):
    """Returns once some of it has come, without reading any."""
    connection.recv(1, socket.MSG_PEEK)


def read_json(connection):
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return json.load(response)
