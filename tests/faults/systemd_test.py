"""What the unit needs of the server: the notify protocol, and a reload that has an outcome."""

import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import PATIENCE, wait_until
from node import kernel_pids
from postgres import free_port
from secured import Fortress

MOODY = Path("tests/e2e/handlers/moody.so").absolute()


class Manager:
    """systemd's end of the notify protocol."""

    def __init__(self, listener):
        self.listener = listener
        self.env = {"NOTIFY_SOCKET": "@" + listener.getsockname()[1:].decode()}
        self.heard = []

    def wait_for(self, start):
        """Returns the next message that begins so."""
        while True:
            self.heard.append(self.listener.recv(65536).decode())
            if self.heard[-1].startswith(start):
                return self.heard[-1]


@pytest.fixture
def manager():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("")  # Linux picks an abstract name.
        listener.settimeout(PATIENCE)
        yield Manager(listener)


def test_it_is_ready_only_once_it_serves_and_says_when_it_stops(postgres, gyre, manager):
    postgres.stop()
    address = f"127.0.0.1:{free_port()}"
    places = ["--listen", address, "--http", "127.0.0.1:0", "--store", postgres.url]
    server = gyre.spawn("serve", *places, "--kernels", 1, env=manager.env)
    manager.wait_for("STATUS=Not ready: the database is away: ")
    assert "READY=1" not in manager.heard

    postgres.start()
    manager.wait_for("READY=1")
    assert b"is serving" in server.readline()
    assert gyre.run("status", "--server", address, "--json").json["kernels"][0]["partitions"] == 256
    server.signal(signal.SIGTERM)
    manager.wait_for("STOPPING=1")
    server.finish()


def test_a_start_that_fails_is_never_ready(gyre, manager):
    (gyre.folder / "bad.so").write_text("junk")
    gyre.new_server("--plugin", "bad.so", env=manager.env).refusal()
    manager.listener.sendto(b"END", manager.listener.getsockname())
    manager.wait_for("END")
    assert "READY=1" not in manager.heard


def test_a_reload_needs_no_credentials_and_returns_its_outcome(gyre, manager):
    plugin = Path(shutil.copy(MOODY, gyre.folder))
    env = {**manager.env, "GYRE_RELOAD_SOCKET": "reload"}
    fortress = Fortress(gyre, "--plugin", plugin, env=env)
    manager.wait_for("READY=1")

    def pids():
        status = fortress.server.run("status", "--json", env=fortress.client.env).json
        return {kernel["pid"] for kernel in status["kernels"]}

    before = pids()
    gyre.run("reload", "--socket", "reload")
    assert not before & pids()

    plugin.unlink()
    plugin.write_text("junk")
    assert "not a shared library" in gyre.run("reload", "--socket", "reload", status=3).stderr
    while "The last reload failed: the plugin" not in manager.wait_for("STATUS="):
        pass


def test_only_a_dead_servers_socket_is_replaced(gyre):
    flags = ["--kernels", 1, "--reload-socket", "reload"]
    assert "cannot reach" in gyre.run("reload", "--socket", "reload", status=3).stderr
    server = gyre.serve(*flags)
    before = kernel_pids(server)
    assert "--reload-socket" in gyre.new_server(*flags).refusal()
    assert kernel_pids(server) == before
    server.kill()
    server.start()
    gyre.run("reload", "--socket", "reload")
    server.stop()
    wait_until(lambda: not (gyre.folder / "reload").exists())

    (gyre.folder / "reload").write_text("mine")
    server.refusal()
    assert (gyre.folder / "reload").read_text() == "mine"
