"""Only a reload takes new files: a bad plugin or binary on disk harms no replacement."""

import os
import shutil
from pathlib import Path

import pytest
from harness import BINARY, wait_until
from node import kernel_pids, kill_kernel, wait_for_kernels

HANDLERS = Path("tests/e2e/handlers").absolute()
MOODY = (HANDLERS / "moody.so").read_bytes()
SECOND_EDITION = MOODY.replace(b"edition one", b"edition two")


def editions(server):
    """Of the plugin in every kernel: these jobs have no key, and are spread over all."""
    lines = b'{"kind":"moody"}\n' * 60
    jobs = server.run("submit", "--file", "-", "--wait", "--json", stdin=lines).json_lines
    return {job["result"] for job in jobs}


def crash(server):
    """Kills a kernel, and waits for its replacement."""
    ups = server.log.count("a kernel is up")
    kill_kernel(server, 0)
    wait_until(lambda: server.log.count("a kernel is up") > ups or "could not start" in server.log)
    assert server.log.count("a kernel is up") > ups


def replace(path, contents):
    new = path.with_name("new")
    new.write_bytes(contents)
    new.chmod(0o755)
    new.replace(path)


@pytest.fixture
def plugin(gyre):
    path = gyre.folder / "plugin.so"
    path.write_bytes(MOODY)
    return path


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda path: path.write_bytes(b"junk"), id="overwritten"),
        pytest.param(Path.unlink, id="deleted"),
        pytest.param(lambda path: replace(path, SECOND_EDITION), id="upgraded"),
    ],
)
def test_replacements_and_added_kernels_get_the_plugin_that_was_running(gyre, plugin, spoil):
    server = gyre.serve("--kernels", 1, "--plugin", plugin)
    spoil(plugin)
    crash(server)
    server.run("scale", 2)
    assert editions(server) == {"edition one"}


def test_a_reload_changes_what_replacements_get_only_if_it_works(gyre, plugin):
    server = gyre.serve("--kernels", 1, "--plugin", plugin)
    plugin.write_bytes(SECOND_EDITION)
    server.run("reload")
    plugin.unlink()
    assert "No such file" in server.run("reload", status=3).stderr
    plugin.write_bytes(b"junk")
    assert "not a shared library" in server.run("reload", status=3).stderr
    kill_kernel(server, 0)
    assert editions(server) == {"edition two"}

    # The copies of earlier reloads are gone.
    def copies():
        links = Path(f"/proc/{server.pid}/fd").iterdir()
        return sum("plugin.so" in os.path.realpath(link) for link in links)

    wait_until(lambda: copies() == 1)


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda path: replace(path, b"#!/bin/sh\nexit 7\n"), id="bad"),
        pytest.param(Path.unlink, id="deleted"),
    ],
)
def test_replacements_and_added_kernels_get_the_binary_that_was_running(gyre, spoil):
    binary = Path(shutil.copy(BINARY, gyre.folder / "gyre"))
    server = gyre.serve("--kernels", 1, program=binary)
    spoil(binary)
    crash(server)
    server.run("scale", 2)
    assert server.result("echo", "same") == b"same"
    assert {Path(f"/proc/{pid}/comm").read_text() for pid in kernel_pids(server)} == {"gyre\n"}


def test_a_replacements_stall_has_its_lines_though_the_files_are_gone(gyre):
    binary = Path(shutil.copy(BINARY, gyre.folder / "gyre"))
    plugin = Path(shutil.copy(HANDLERS / "script.so", gyre.folder))
    server = gyre.serve("--kernels", 1, "--kill-after", "1h", "--plugin", plugin, program=binary)
    binary.unlink()
    plugin.unlink()
    crash(server)
    wait_for_kernels(server, 1)
    server.spawn("submit", "script", "spin gate", "--key", "slow")

    def stack():
        stalls = server.run("stalls", "--json").json_lines
        return "\n".join(line for each in stalls if each["key"] == "slow" for line in each["stack"])

    try:
        frames = wait_until(stack, "the stall")
    finally:
        (gyre.folder / "gate").touch()
    assert "script::BlockUntilExists at tests/e2e/handlers/script.h:" in frames
    assert "gyre::RunKernel" in frames
