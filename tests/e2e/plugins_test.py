"""Loading, refusing and reloading plugins. handlers_test.py has what their handlers do."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import BINARY, wait_until
from node import kernel_pids, kill_kernel

HANDLERS = Path("tests/e2e/handlers").absolute()
MOODY = (HANDLERS / "moody.so").read_bytes()


def edited(pattern, replacement, plugin=MOODY):
    """The plugin with some of its bytes changed for as many others."""
    changed = re.sub(pattern, replacement, plugin)
    assert changed != plugin and len(changed) == len(plugin)
    return changed


def refusal(gyre, *flags, **options):
    """What a server says when it will not start."""
    places = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--kernels", 1]
    return gyre.run("serve", *places, *flags, status=2, **options).stderr


@pytest.fixture
def plugin(gyre):
    path = gyre.folder / "my plugin.so"
    path.write_bytes(MOODY)
    return path


def test_plugins_run_side_by_side(gyre, plugin):
    flags = ["--plugin", plugin.name, "--plugin", HANDLERS / "script.so"]
    server = gyre.serve("--kernels", 1, *flags, env={"MOODY_LOADED": "loaded"})
    assert (gyre.folder / "loaded").exists()
    assert server.result("moody") == server.result("moody-too") == b"edition one"
    assert server.result("script", "say hi") == server.result("echo", "hi") == b"hi"


WITHOUT_A_SYMBOL = (b"_ZN4gyre9Permanent", b"_ZN4gyre9Permanenx")


@pytest.mark.parametrize(
    "pattern, replacement",
    [
        (rb"headers \w{16}", b"headers 0123456789abcdef"),
        (rb"C\+\+ ABI \d{4}", b"C++ ABI 1001"),
        (rb"Abseil \d{8}", b"Abseil 20190808"),
    ],
)
def test_another_binary_interface_is_refused_before_any_code_runs(
    gyre, plugin, pattern, replacement
):
    plugin.write_bytes(edited(pattern, replacement, edited(*WITHOUT_A_SYMBOL)))
    said = refusal(gyre, "--plugin", plugin)
    assert str(plugin) in said and replacement.decode() in said and "rebuild it" in said
    plugin.write_bytes(edited(pattern, replacement))
    assert "rebuild it" in refusal(gyre, "--plugin", plugin, env={"MOODY_LOADED": "loaded"})
    assert not (gyre.folder / "loaded").exists()


@pytest.mark.parametrize(
    "contents, reason",
    [
        pytest.param(b"", "is not a shared library", id="empty"),
        pytest.param(b"#include <vector>\n" * 9, "tools/build-plugin", id="source"),
        pytest.param(MOODY[: len(MOODY) // 2], "is not a", id="half"),
        pytest.param(edited(b"gyre_abi", b"some_abi"), "no GYRE_PLUGIN", id="library"),
        pytest.param(edited(*WITHOUT_A_SYMBOL), "undefined symbol", id="symbol"),
    ],
)
def test_a_file_that_is_no_plugin_is_refused(gyre, plugin, contents, reason):
    plugin.write_bytes(contents)
    said = refusal(gyre, "--plugin", plugin)
    assert str(plugin) in said and reason in said


def test_a_path_that_is_no_file_is_refused(gyre):
    said = refusal(gyre, "--plugin", "absent.so")
    assert "absent.so" in said and "No such file" in said
    os.mkfifo(gyre.folder / "pipe.so")
    assert "not a file" in refusal(gyre, "--plugin", "pipe.so")


@pytest.mark.parametrize(
    "kind, reason",
    [
        ("", "1 to 64 characters"),
        ("two words", '"two words" is not 1 to 64 characters'),
        ("gyre.mine", "reserved"),
        ("moody-too", "moody-too is already registered"),
        ("echo", "--disable echo"),
        ("throw", "no mood"),
        ("throw 7", "something that is not an exception"),
    ],
)
def test_a_bad_kind_is_refused(gyre, plugin, kind, reason):
    said = refusal(gyre, "--plugin", plugin, env={"MOODY_KIND": kind})
    assert str(plugin) in said and reason in said


def test_a_plugin_cannot_take_a_linked_handlers_kind(gyre):
    said = refusal(gyre, "--plugin", HANDLERS / "script.so", program=HANDLERS / "script_server")
    assert "script is already registered, by a handler linked into this binary" in said


def test_disabling_a_built_in_frees_its_name(gyre, plugin):
    flags = ["--kernels", 1, "--plugin", plugin, "--disable", "echo"]
    assert gyre.serve(*flags, env={"MOODY_KIND": "echo"}).result("echo") == b"edition one"


def test_a_reload_takes_a_plugin_that_was_overwritten_unless_it_is_bad(gyre, plugin):
    server = gyre.serve("--kernels", 2, "--plugin", plugin)
    before = kernel_pids(server)

    def editions():
        lines = b'{"kind":"moody"}\n' * 40
        jobs = server.run("submit", "--file", "-", "--wait", "--json", stdin=lines).json_lines
        return {job["result"] for job in jobs}

    for bad, reason in [
        (b"", "not a shared library"),
        (edited(b"Abseil 2", b"Abseil 1"), "rebuild"),
    ]:
        plugin.write_bytes(bad)
        assert editions() == {"edition one"}
        assert reason in server.run("reload", status=3).stderr
    plugin.write_bytes(edited(b"edition one", b"edition two"))
    assert editions() == {"edition one"}
    assert kernel_pids(server) == before
    server.run("reload")
    assert editions() == {"edition two"}
    kill_kernel(server, 0)
    assert editions() == {"edition two"}


def test_a_stall_in_a_plugin_is_shown_with_its_file_and_line(gyre, plugin):
    copy = gyre.folder / "script.so"
    copy.write_bytes((HANDLERS / "script.so").read_bytes())
    # On two kernels, so that one can answer while the other is stalled.
    flags = ["--kernels", 2, "--kill-after", "1h", "--plugin", plugin, "--plugin", copy]
    server = gyre.serve(*flags)
    copy.write_bytes(b"")
    server.spawn("submit", "script", "spin gate", "--key", "slow")
    source = (HANDLERS / "script.h").read_text().splitlines()
    (line,) = [n for n, text in enumerate(source, 1) if "a stall should name" in text]
    try:
        wait_until(lambda: "BlockUntilExists" in server.log, "the stall to be logged")
    finally:
        (gyre.folder / "gate").touch()
    stalls = server.run("stalls", "--json").json_lines
    (stall,) = [stall for stall in stalls if stall.get("key") == "slow"]
    assert f"script::BlockUntilExists at tests/e2e/handlers/script.h:{line}" in stall["stack"]


def test_the_binary_exports_the_parts_of_the_kernel_that_it_does_not_use():
    exported = subprocess.check_output(["nm", "-DC", "--defined-only", BINARY], text=True)
    for name in ["TlsStream", "UdpSocket", "Terminal", "FileEvents", "FilePoll", "fs::File"]:
        assert f" gyre::{name}::" in exported
    assert not re.search(r"^\w+ [TW] (CLI|nlohmann|spdlog)::", exported, re.MULTILINE)
