"""Nodes, workers and PostgreSQL, on a network that belongs to this process. It needs root."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path

import typescript
from checker import KEY_BACKLOG
from network import GATEWAY, dropping, make_network
from node import children, send, stat
from postgres import Postgres

HERE = Path(__file__).parent
KEEP_SECONDS = 120
SETTINGS = {
    "synchronous_standby_names": "*",
    "wal_keep_size": "1GB",
    "wal_retrieve_retry_interval": "200ms",
}


def oldest_first(pids):
    started = {pid: int(fields[19]) for pid in pids if (fields := stat(pid))}
    return sorted(started, key=started.get)


class Host:
    """A network namespace with one program, which is started again whenever it ends."""

    def __init__(self, name, folder):
        self.name = name
        self.log_path = folder / f"{name}.log"
        network, self.address = make_network()
        self.prefix = ["nsenter", f"--net=/run/netns/{network}"]
        self.process = None
        self.exit_codes = set()
        # The program is not started while this is held.
        self.kept_down = threading.Lock()
        self.ending = threading.Event()

    @contextmanager
    def running(self, *words, env=None):
        def start():
            with open(self.log_path, "ab") as log:
                self.process = subprocess.Popen(
                    [*self.prefix, *map(str, words)],
                    env={**os.environ, **(env or {})},
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                )

        def keep():
            while True:
                self.exit_codes.add(self.process.wait())
                self.ending.wait(0.1)
                with self.kept_down:
                    if self.ending.is_set():
                        return
                    start()

        start()
        keeper = threading.Thread(target=keep)
        keeper.start()
        try:
            yield self
        finally:
            with self.kept_down:
                self.ending.set()
                send(self.pids(), signal.SIGKILL)
            keeper.join()

    def pids(self):
        """The program and then its children, oldest first."""
        process = self.process
        return (
            []
            if process.returncode is not None
            else [process.pid, *oldest_first(children(process.pid))]
        )

    def cut_off(self, *matches):
        return dropping(self.prefix, matches)


class Database:
    """A primary and its synchronous standby."""

    name = "database"

    def __enter__(self):
        self.stack = ExitStack()
        self.primary = Postgres(GATEWAY).__enter__()
        self.standby = None
        self.stack.callback(self.remove)
        self.primary.sql("SET ROLE gyre; CREATE TABLE bookings(key text PRIMARY KEY, last int)")
        for name, value in SETTINGS.items():
            self.primary.configure(name, value)
        self.standby = Postgres(GATEWAY, self.primary).__enter__()
        self.ports = [self.primary.port, self.standby.port]
        hosts = ",".join(f"{GATEWAY}:{port}" for port in self.ports)
        self.url = self.primary.url.replace(f"{GATEWAY}:{self.primary.port}", hosts)
        return self

    def __exit__(self, *_):
        self.stack.close()

    def remove(self):
        for server in self.primary, self.standby:
            if server:
                server.__exit__()

    @staticmethod
    def pids(server):
        process = server.process
        return [process.pid, *children(process.pid)] if process else []

    def kill(self, server):
        # Stopped, it starts no child that would be missed.
        server.process.send_signal(signal.SIGSTOP)
        send(self.pids(server)[1:], signal.SIGKILL)
        server.stop(signal.SIGKILL)

    def cut_off(self):
        return dropping([], [f"tcp {{}}port {self.primary.port}"])

    @contextmanager
    def failing_over(self):
        """Promotes the standby. Afterwards the old primary is replaced by a new standby."""
        self.standby.sql("SELECT pg_promote()")
        yield
        if self.primary.process:
            self.kill(self.primary)
        old, self.primary, self.standby = self.primary, self.standby, None
        old.__exit__()
        standby = Postgres(GATEWAY, self.primary)
        standby.port = old.port
        self.standby = standby.__enter__()


class Testbed:
    """Three nodes of two kernels on PostgreSQL, or one of three on SQLite, and four workers."""

    def __init__(self, stack, folder, binary, shared):
        self.stack = stack
        self.folder = folder
        self.database = stack.enter_context(Database()) if shared else None
        self.nodes = [self.start_node(f"node{n}", binary) for n in range(3 if shared else 1)]
        self.workers = [self.start_worker(n) for n in range(4)]

    def node_for(self, number):
        return self.nodes[number % len(self.nodes)]

    def start_node(self, name, binary):
        node = Host(name, self.folder)
        flags = ["--listen", f"{node.address}:7420", "--http", f"{node.address}:7421", "--insecure"]
        flags += ["--kernels", 2 if self.database else 3, "--max-key-backlog", KEY_BACKLOG]
        flags += ["--keep", f"{KEEP_SECONDS}s", "--drain", "1s", "--worker-timeout", "3s"]
        flags += ["--json-logs"]
        store = self.database.url if self.database else str(self.folder / "store")
        running = node.running(binary, "serve", *flags, env={"GYRE_STORE": store})
        return self.stack.enter_context(running)

    def start_worker(self, number):
        worker = Host(f"worker{number}", self.folder)
        server = f"{self.node_for(number).address}:7420"
        history = self.folder / f"{worker.name}.history"
        if number % 2:
            words = ["node", typescript.package() / "build/programs/witness.js", history]
        else:
            words = [sys.executable, HERE / "worker.py", server, history]
        env = {**typescript.environment(), "GYRE_SERVER": server}
        return self.stack.enter_context(worker.running(*words, env=env))

    def start_client(self, role, number):
        name = f"{role}{number}"
        words = [name, self.node_for(number).address, self.folder / f"{name}.history"]
        words += [f"{self.database.url}?target_session_attrs=read-write"] if self.database else []
        with open(self.folder / f"{name}.log", "ab") as log:
            words = [sys.executable, HERE / "workloads.py", *words]
            client = subprocess.Popen(words, stderr=log, process_group=0)
        self.stack.enter_context(client)
        # Its commands too.
        self.stack.callback(send, [-client.pid], signal.SIGKILL)
        return client
