"""An HTTP server that stands for a third party, and workers whose jobs each call it once."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from python_support import start_python

KIND = "request"

WORKER = f"""
import http.client, os, sys
import gyre

worker = gyre.Worker(concurrency=int(sys.argv[2]))

@worker.handler("{KIND}")
def request(job):
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", "/", headers={{"Tenant": job.group, "Worker": os.getpid()}})
    response = connection.getresponse()
    if response.status != 200:
        raise gyre.Permanent(f"HTTP {{response.status}}")
    return response.read()

worker.run()
"""


class ThirdParty(ThreadingHTTPServer):
    # A connection that overflows the backlog is tried again only after a second.
    request_queue_size = 128

    def start_worker(self, node, slots):
        return start_python(node, "-c", WORKER, str(self.server_port), str(slots))


@contextmanager
def third_party(answer):
    """`answer(tenant, worker's pid)` runs on a thread, and returns a status and a job's result."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = answer(self.headers["Tenant"], int(self.headers["Worker"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

        def handle(self):
            try:
                super().handle()
            except ConnectionError:
                pass  # Its worker has been killed.

    with ThirdParty(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
