"""A store on a file system that gyre's guarantees do not hold on gets a warning."""

import os
import subprocess

import pytest
from harness import wait_until
from node import logged


@pytest.fixture
def fuse(gyre):
    """A folder on a real FUSE file system."""
    source, mount = gyre.folder / "source", gyre.folder / "mount"
    source.mkdir()
    mount.mkdir()
    daemon = gyre.spawn("-f", "--no-allow-other", source, mount, program="bindfs")
    wait_until(lambda: os.path.ismount(mount) or not daemon.running, "the mount")
    assert daemon.running, daemon.log
    yield mount
    subprocess.run(["fusermount", "-uz", mount], check=True)


def test_a_store_on_fuse_is_warned_of_and_still_starts(gyre, fuse):
    (gyre.folder / "link").symlink_to(fuse)
    server = gyre.serve("--kernels", 1, "--json-logs", store="link/store")
    assert "file system" in server.log
    (warning,) = logged(server, "file system")
    assert (warning["level"], warning["file_system"]) == ("warning", "FUSE")
    assert server.result("echo", "here") == b"here"
    server.stop()


def test_a_store_on_a_local_file_system_is_not(gyre):
    assert "file system" not in gyre.serve("--kernels", 1).log
