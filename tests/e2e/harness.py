"""Runs the real `gyre` binary for tests. conftest.py hands these out as fixtures."""

import json
import os
import pty
import re
import signal
import subprocess
import time
import tty
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

BINARY = os.path.realpath(os.environ["GYRE_UNDER_TEST"])

# Only a hang should reach this: the tests also run unoptimised, under ASan, on busy machines.
PATIENCE = 300

KNOWN_LEAKS = Path(__file__).with_name("known_leaks.txt")
SANITIZER_REPORT = re.compile(r"(ERROR|SUMMARY): \w+Sanitizer|: runtime error: ")


def wait_until(condition, what="the condition"):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def job_lines(jobs):
    """The bytes of a job file."""
    return "".join(json.dumps(job) + "\n" for job in jobs).encode()


@dataclass(repr=False)
class Result:
    status: int
    stdout: bytes
    stderr: str

    @property
    def text(self):
        return self.stdout.decode()

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def json_lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    def __repr__(self):
        return f"exit {self.status}, stdout {self.stdout[:500]!r}, stderr:\n{self.stderr[-5000:]}"


class Process:
    """A running command. Its stderr goes to a file, and its stdout is a pipe unless given."""

    def __init__(self, words, log_path, **popen):
        self.words = words
        self.log_path = log_path
        with open(log_path, "ab") as log:
            popen = {"stdout": subprocess.PIPE, "stderr": log, **popen}
            self.popen = subprocess.Popen(words, start_new_session=True, **popen)
        self.pid = self.popen.pid
        self.stdout = self.popen.stdout

    @property
    def log(self):
        """Its stderr so far."""
        return self.log_path.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    def signal(self, number):
        self.popen.send_signal(number)

    def readline(self):
        """One line of stdout. It reads no further, so finish() returns all the rest."""
        return self.stdout.raw.readline()

    def finish(self, status=0):
        """Waits for it to end, and checks its exit status unless that is None."""
        stdout, _ = self.popen.communicate(timeout=PATIENCE)
        result = Result(self.popen.returncode, stdout or b"", self.log)
        assert status in (None, result.status), f"expected exit {status}, got {result}"
        return result

    def kill(self):
        """SIGKILL for it and its process group."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
        self.popen.wait()


class Gyre:
    """Starts commands in `folder`, and ends whichever are left when it is closed."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = []
        self.servers = []
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith("GYRE_")
        }
        # A file catches the reports of processes whose stderr the tests never see. Some tests
        # preload a library, which then comes before ASan's.
        options = f"log_path={folder}/sanitizer:verify_asan_link_order=0:"
        self.env["ASAN_OPTIONS"] = options + self.env.get("ASAN_OPTIONS", "")
        self.env["LSAN_OPTIONS"] = f"suppressions={KNOWN_LEAKS}:print_suppressions=0"

    def spawn(self, *args, stdin=b"", env=None, prefix=(), program=BINARY, **popen):
        """Starts `gyre ARGS`, or `PREFIX gyre ARGS`. `env` adds to the environment."""
        stem = self.folder / f"process{len(self.processes)}"
        stem.with_suffix(".in").write_bytes(stdin)
        words = [arg if isinstance(arg, bytes) else str(arg) for arg in (*prefix, program, *args)]
        with open(stem.with_suffix(".in"), "rb") as source:
            popen = {"cwd": self.folder, "env": {**self.env, **(env or {})}, **popen}
            self.processes.append(Process(words, stem.with_suffix(".log"), stdin=source, **popen))
        return self.processes[-1]

    def run(self, *args, status=0, **options):
        """Runs `gyre ARGS` to its end, and checks its exit status unless that is None."""
        return self.spawn(*args, **options).finish(status)

    def on_terminal(self, *args, status=0, **options):
        """Like run(), with stdout and stderr on a terminal. Returns what that received."""
        screen, line = pty.openpty()
        tty.setraw(line)
        process = self.spawn(*args, stdout=line, stderr=line, **options)
        os.close(line)
        shown = b""
        with open(screen, "rb", buffering=0) as source:
            try:
                while piece := source.read(65536):
                    shown += piece
            except OSError:  # How a terminal says that its other end has closed.
                pass
        process.log_path.write_bytes(shown)
        process.finish(status)
        return shown

    def serve(self, *flags, **options):
        """Starts a server on a new store, and returns once it accepts jobs."""
        return self.new_server(*flags, **options).start()

    def new_server(self, *flags, store=None, host="127.0.0.1", **options):
        """A server that has not been started."""
        stem = self.folder / f"store{len(self.servers)}"
        server = Server(self, store or stem, host, stem.with_suffix(".out"), flags, options)
        self.servers.append(server)
        return server

    def close(self):
        """Ends every process, prints what each logged, and fails on any sanitizer's report."""
        try:
            # In good order, since leaks are reported only at exit.
            for server in self.servers:
                if server.process and server.process.running:
                    server.stop(status=None)
        finally:
            for process in self.processes:
                process.kill()
            logs = [(process.words[1:], process.log) for process in self.processes]
            logs += [(path.name, path.read_text()) for path in self.folder.glob("sanitizer.*")]
            for source, log in logs:
                if log:
                    print(f"--- {str(source)[:200]}\n{log[-20000:]}")
        assert not [source for source, log in logs if SANITIZER_REPORT.search(log)]


class Server:
    """`gyre serve` on free ports. It can be stopped and started again on the same store."""

    def __init__(self, gyre, store, host, output, flags, options):
        self.gyre = gyre
        self.store = store
        self.host = host
        self.output = output
        self.flags = flags
        self.options = options
        self.process = None
        self.address = None  # HOST:PORT
        self.http = None  # http://HOST:PORT

    def start(self, same_port=False):
        return self.launch(same_port).serving()

    def launch(self, same_port=False):
        listen = self.address if same_port else f"{self.host}:0"
        places = ["--listen", listen, "--http", f"{self.host}:0", "--store", self.store]
        with open(self.output, "wb") as sink:
            self.process = self.gyre.spawn(
                "serve", *places, *self.flags, stdout=sink, **self.options
            )
        return self

    def serving(self):
        def addresses():
            assert self.process.running, f"the server did not start:\n{self.log}"
            found = dict(re.findall(r"^  (gRPC|HTTP)  (\S+)\n", self.output.read_text(), re.M))
            return len(found) == 2 and (found["gRPC"], found["HTTP"])

        self.address, self.http = wait_until(addresses, "the server to start")
        return self

    def refusal(self):
        """Launches a server that must refuse to start, and returns what it said."""
        return self.launch().process.finish(2).stderr

    def stop(self, status=0):
        """SIGTERM, and waits for the end."""
        self.process.signal(signal.SIGTERM)
        return self.process.finish(status)

    def kill(self):
        """SIGKILL for the supervisor alone."""
        self.process.signal(signal.SIGKILL)
        self.process.finish(-signal.SIGKILL)

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self.process.log

    # These three are Gyre's, for a client of this server.

    def spawn(self, command, *args, **options):
        return self.gyre.spawn(command, "--server", self.address, *args, **options)

    def run(self, command, *args, **options):
        return self.gyre.run(command, "--server", self.address, *args, **options)

    def on_terminal(self, command, *args, **options):
        return self.gyre.on_terminal(command, "--server", self.address, *args, **options)

    def submit(self, *args, **options):
        """`gyre submit ARGS`, which returns the job's id."""
        return self.run("submit", *args, **options).text.strip()

    def result(self, *args, **options):
        """`gyre submit --wait ARGS`, which returns the job's result as bytes."""
        return self.run("submit", "--wait", *args, **options).stdout

    def job(self, job_id):
        return self.run("get", job_id, "--json").json

    def status(self):
        return self.run("status", "--json").json

    def get(self, path):
        """An HTTP GET, which returns the status code and the body's text."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(self.http + path, timeout=PATIENCE)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return response.status, response.read().decode()
