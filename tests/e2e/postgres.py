#!/usr/bin/python3
"""A throwaway PostgreSQL server. As a program, it runs a command with the URL in TEST_POSTGRES."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "a-password-to-keep-out-of-logs"


def program(name):
    """Debian keeps the server's programs off PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    assert found, "PostgreSQL is not installed: apt-get install postgresql"
    return found[-1]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """A context manager. `url` is for a role that owns its database, and is no superuser.

    With `primary`, it is a standby of that server.
    """

    def __init__(self, host="127.0.0.1", primary=None):
        self.host = host
        self.primary = primary
        self.port = free_port()
        self.process = None
        self.databases = 0
        # PostgreSQL refuses to run as root, and a test's own folder is closed to other users.
        self.user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self.folder = Path(tempfile.mkdtemp(prefix="gyre-postgres-", dir="/tmp"))

    def __enter__(self):
        try:
            if self.user:
                shutil.chown(self.folder, "nobody")
            self.copy_primary() if self.primary else self.create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self.folder)

    def create(self):
        options = ["--auth=trust", "--locale=C", "--encoding=UTF8", "--username=postgres"]
        self.make_data("initdb", *options)
        (self.folder / "data/pg_hba.conf").write_text(
            "local all all trust\nlocal replication all trust\nhost all all all scram-sha-256\n"
        )
        self.start()
        self.sql(f"CREATE ROLE gyre LOGIN CREATEDB PASSWORD '{PASSWORD}'", "postgres")
        self.new_database()

    def copy_primary(self):
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-manifest"]
        self.make_data("pg_basebackup", *self.primary.as_superuser, *options)
        self.start()
        self.use(self.primary.database)

    def make_data(self, name, *options):
        words = [program(name), *options, "--no-sync", "--pgdata=data"]
        subprocess.run(words, cwd=self.folder, stdout=subprocess.DEVNULL, check=True, **self.user)

    def start(self):
        where = ["-h", self.host, "-p", str(self.port), "-k", self.folder]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [program("postgres"), "-D", "data", *where, "-c", "shared_buffers=64MB"],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **self.user,
            )
        is_ready = [program("pg_isready"), "-q", "-h", self.folder, "-p", str(self.port)]
        while subprocess.run(is_ready).returncode != 0:
            assert self.process.poll() is None, self.log
            time.sleep(0.05)

    def stop(self, number=signal.SIGINT):
        """SIGINT is PostgreSQL's fast shutdown. After SIGQUIT it recovers as from a crash."""
        self.process.send_signal(number)
        self.process.wait()
        self.process = None

    def new_database(self):
        """Points `url` and `sql` at an empty database, and returns the former."""
        self.databases += 1
        self.sql(f"CREATE DATABASE store{self.databases} OWNER gyre", "postgres")
        return self.use(f"store{self.databases}")

    def use(self, database):
        self.database = database
        self.url = f"postgresql://gyre:{PASSWORD}@{self.host}:{self.port}/{database}"
        return self.url

    @property
    def as_superuser(self):
        return ["-h", self.folder, "-p", str(self.port), "-U", "postgres"]

    def client(self, name, *args, **run):
        """Runs one of PostgreSQL's client programs as the superuser, and returns its stdout."""
        words = [program(name), *self.as_superuser, *args]
        return subprocess.run(words, stdout=subprocess.PIPE, check=True, **run).stdout

    def sql(self, statement, database=None):
        return self.client("psql", "-XAtc", statement, database or self.database).decode().strip()

    def dump(self, *flags):
        """The schema gyre as SQL, less the lines that differ from one dump to the next."""
        text = self.client("pg_dump", "--schema=gyre", *flags, self.database).decode()
        return re.sub(r"^\\(un)?restrict .*", "", text, flags=re.M)

    @contextmanager
    def transaction(self, statement):
        """Runs the statement in a transaction that stays open until the block ends."""
        words = [program("psql"), *self.as_superuser, "-XAtq", "-vON_ERROR_STOP=1", self.database]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as psql:
            psql.stdin.write(f"BEGIN; {statement}; SELECT 'begun';\n".encode())
            psql.stdin.flush()
            assert b"begun\n" in iter(psql.stdout.readline, b"")
            yield

    def configure(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        while self.sql(f"SHOW {name}") != value:
            time.sleep(0.02)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")


if __name__ == "__main__":
    with Postgres() as postgres:
        status = subprocess.call(sys.argv[1:], env={**os.environ, "TEST_POSTGRES": postgres.url})
    sys.exit(status)
