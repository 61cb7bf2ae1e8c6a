"""A gRPC server whose side of each stream is played by a test, message by message."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from gyre._proto import pb
from harness import PATIENCE


class ScriptedStream:
    def __init__(self, requests, response_type):
        self._response_type = response_type
        self._requests = queue.SimpleQueue()
        self._responses = queue.SimpleQueue()
        threading.Thread(target=self._receive, args=[requests], daemon=True).start()

    def read(self):
        return self._requests.get(timeout=PATIENCE)

    def write(self, **fields):
        self._responses.put(self._response_type(**fields).SerializeToString())

    def break_off(self):
        """Ends it with UNAVAILABLE, after what has been written."""
        self._responses.put(None)

    def play(self, context):
        context.add_callback(self.break_off)
        yield from iter(self._responses.get, None)
        context.abort(grpc.StatusCode.UNAVAILABLE, "the test broke the stream")

    def _receive(self, requests):
        try:
            for request in requests:
                self._requests.put(request)
        except grpc.RpcError:
            pass  # The client has gone.


class ScriptedServer(grpc.GenericRpcHandler):
    """It serves SubmitStream and Work, on a free port of this machine."""

    def __init__(self):
        self._streams = queue.SimpleQueue()
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=[self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(grace=None).wait()

    def accept(self):
        """The next stream that a client opens."""
        return self._streams.get(timeout=PATIENCE)

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def serve(requests, context):
            stream = ScriptedStream(requests, getattr(pb, method + "Response"))
            self._streams.put(stream)
            return stream.play(context)

        return grpc.stream_stream_rpc_method_handler(
            serve, getattr(pb, method + "Request").FromString
        )
