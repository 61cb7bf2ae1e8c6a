"""A worker that sends whatever a test tells it to, and keeps all that it is told."""

import collections
import queue
import threading

import grpc
from gyre._proto import pb
from harness import PATIENCE, wait_until


def open_channel(server, *options):
    own_connection = ("grpc.use_local_subchannel_pool", 1)
    return grpc.insecure_channel(
        server.address, [("grpc.enable_http_proxy", 0), own_connection, *options]
    )


def call(channel, method, **fields):
    """One try of a method such as "Jobs/Get", with no check of the request."""
    name = method.partition("/")[2]
    request = getattr(pb, f"{name}Request")(**fields).SerializeToString()
    answer = channel.unary_unary(f"/gyre.v1.{method}")(request, timeout=PATIENCE)
    return getattr(pb, f"{name}Response").FromString(answer)


class RawWorker:
    """One Work stream. Without a kind it sends no hello."""

    def __init__(self, server, kind=None, slots=1, held=(), heartbeats=True, token=None, **hello):
        self.heartbeats = heartbeats and kind is not None
        self.received = pb.WorkResponse()  # Every response, merged. `lock` guards it.
        self.lock = threading.Lock()
        self._taken = collections.Counter()
        self._requests = queue.SimpleQueue()
        self._channel = open_channel(server)
        if kind is not None:
            self.send(hello={"kinds": [kind], "name": "raw", "held": held, **hello}, slots=slots)
        work = self._channel.stream_stream("/gyre.v1.Workers/Work")
        self._call = work(self._write(), metadata=token and [("authorization", f"Bearer {token}")])
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.die()

    def die(self):
        self._channel.close()
        self._requests.put(None)

    def send(self, **fields):
        self.send_bytes(pb.WorkRequest(**fields).SerializeToString())

    def send_bytes(self, request):
        self._requests.put(request)

    def welcomed(self):
        wait_until(lambda: self.received.HasField("welcome"), "the welcome")
        return self

    def next(self, field):
        """The next of its assignments, receipts, revocations, answers or results."""

        def arrived():
            ended = not self._reader.is_alive()
            with self.lock:
                if len(getattr(self.received, field)) > self._taken[field]:
                    return True
            assert not ended, f"the stream ended: {self._call.details()}"

        wait_until(arrived, field)
        self._taken[field] += 1
        with self.lock:
            return getattr(self.received, field)[self._taken[field] - 1]

    def answer(self, lease, **ending):
        """Sends an outcome, and returns the refusal in its receipt."""
        self.send(outcomes=[dict(lease=lease, **ending)])
        receipt = self.next("receipts")
        assert receipt.lease == lease
        return receipt.refusal

    def ending(self):
        """Waits for the server to end the stream, and returns gRPC's call."""
        self._reader.join(PATIENCE)
        assert not self._reader.is_alive(), "the stream is still open"
        return self._call

    def _write(self):
        while True:
            try:
                if (request := self._requests.get(timeout=0.1)) is None:
                    return
                yield request
            except queue.Empty:
                if self.heartbeats:
                    yield b""

    def _read(self):
        try:
            for response in self._call:
                with self.lock:
                    self.received.MergeFromString(response)
        except grpc.RpcError:
            pass  # ending() gives the reason.
