"""How `gyre serve` reads its settings, and how it refuses to start."""

import os
import shlex
import socket
import sqlite3
from contextlib import closing

import pytest
from node import kernel_pids

FREE_PORTS = {"GYRE_LISTEN": "127.0.0.1:0", "GYRE_HTTP": "127.0.0.1:0"}


@pytest.fixture
def refusal(gyre):
    """Returns the one line with which `gyre serve ARGS` gives up."""

    def refusal(*args, env=None):
        result = gyre.run("serve", *args, status=2, env={**FREE_PORTS, **(env or {})})
        assert (result.stdout, result.stderr.count("\n")) == (b"", 1), result
        return result.stderr

    return refusal


@pytest.mark.parametrize(
    "args, cause",
    [
        (["--kernels", "0"], "from 1 to 256"),
        (["--kernels", "257"], "from 1 to 256"),
        (["--kernels", "4..2"], "MIN..MAX"),
        (["--kernels", "1.."], "MIN..MAX"),
        (["--pool-threads", "0"], "from 1 to 1024"),
        (["--max-payload", "65MiB"], "64 MiB"),
        (["--max-backlog", "-1"], "--max-backlog"),
        (["--stall-after", "1ms"], "10ms"),
        (["--worker-timeout", "1ms"], "100ms"),
        (["--keep", "0"], "--keep: "),
        (["--keep-max", "0"], "--keep-max: "),
        (["--keep-failed", "forever"], "--keep-failed: "),
        (["--plugin", ""], "--plugin: "),
        (["--drain", "soon"], '"soon"'),
        (["--listen", "7420"], "HOST:PORT"),
        (["--listen", "127.0.0.1:70000"], "65535"),
        (["--listen", "0.0.0.0:0"], "--insecure"),
        (["--http", "[::]:0"], "--insecure"),
        (["--enable", "spinn", "--kernels", "4"], "spinn"),
        (["--disable", "echo,eco"], "eco"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--config", "."], "directory"),
        (["--store", "/dev/null/store"], "/dev/null/store"),
        (["--store", "/proc"], "/proc"),
    ],
)
def test_a_bad_flag(refusal, args, cause):
    assert cause in refusal(*args)


def test_a_bad_variable_is_named(refusal):
    assert "GYRE_POOL_THREADS" in refusal(env={"GYRE_POOL_THREADS": "many"})
    assert "--insecure" in refusal("--listen", "0.0.0.0:0", env={"GYRE_INSECURE": "false"})


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"drain = '1s'\npool_thread = 2", "gyre.toml:2: pool_thread is not a setting"),
        (b"[server]\nkernels = 1", "server is not a setting"),
        (b"\nkernels = 300", "gyre.toml:2: kernels: "),
        (b"kernels = 1.5", "whole number"),
        (b"[kinds.a.b]\ntimout = '1s'", "gyre.toml:2: kinds.a.b.timout: a kind has max_attempts"),
        (b"[kinds.mail]\ntimeout = 5", '"5" is not a duration'),
        (b"[kinds.mail]\nmax-crashes = 101", "from 1 to 100"),
        (b"[kinds.mail]\nmax_attempts = 0", '"unlimited"'),
        (b"[kinds.mail]\nbackoff = '1m'\nmax_backoff = '1s'", "less than its backoff"),
        (b"[kinds.'a b']\ntimeout = '1s'", 'kind "a b"'),
        (b"[kinds]\ntimeout = '1s'", "[kinds.NAME]"),
        (b"[kinds.a.b]\ntimeout = '1s'\n[kinds.'a.b']\ntimeout = '2s'", "twice"),
        (b"enable = [1]", "list of strings"),
        (b"drain = 5s", "gyre.toml:1: "),
        (b"pool_threads = 1\npool-threads = 2", "twice"),
        ("kernels = 1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_config_file(gyre, refusal, content, cause):
    (gyre.folder / "gyre.toml").write_bytes(content)
    assert cause in refusal("--config", "gyre.toml")


def test_a_flag_beats_a_variable_which_beats_the_file(gyre):
    text = """# As Notepad saves it.
        kernels = 3
        max_payload = "3KiB"  # Loses.
        enable = ["spin"]
        disable = "gzip, gunzip"
        json_logs = true"""
    (gyre.folder / "gyre.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    env = {"GYRE_CONFIG": "gyre.toml", "GYRE_KERNELS": "2", "GYRE_MAX_PAYLOAD": "2KiB"}
    server = gyre.serve("--kernels", 1, env={**env, "GYRE_ENABLE": ""})
    status = server.status()
    assert (len(status["kernels"]), status["max_payload_bytes"]) == (1, 2048)
    served = {kind["kind"] for kind in status["kinds"] if kind["served"]}
    assert served & {"spin", "gzip", "gunzip", "echo"} == {"spin", "echo"}
    assert server.log.startswith("{")


def test_the_default_number_of_kernels_follows_affinity(gyre):
    server = gyre.serve(prefix=["taskset", "-c", min(os.sched_getaffinity(0))])
    assert len(kernel_pids(server)) == 1


def test_the_suggested_command_works_and_the_store_is_private(gyre):
    server = gyre.spawn("serve", "--listen", "localhost:0", "--store", "new/store", env=FREE_PORTS)
    while b" submit " not in (line := server.readline()):
        assert line, server.log
    assert gyre.run(*shlex.split(line.decode())[1:]).stdout == b"hello"
    assert (gyre.folder / "new/store").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    "store",
    [
        "mysql://me:secret@127.0.0.1/jobs",
        "host=127.0.0.1 password=secret",
        "postgresql://me:secret@127.0.0.1/jobs?colour=red",
        "postgresql://me:top@secret@127.0.0.1/jobs",
    ],
)
def test_a_bad_database_url_is_refused_and_not_shown(refusal, store):
    message = refusal("--store", store)
    assert "postgresql://" in message and "secret" not in message


@pytest.mark.parametrize("flag", ["--listen", "--http"])
def test_a_port_in_use(refusal, flag):
    # Even a holder that is willing to share it.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        address = f"127.0.0.1:{holder.getsockname()[1]}"
        message = refusal(flag, address)
    assert all(words in message for words in (address, "in use", flag))


def test_a_store_in_use(refusal, server):
    assert f'"{server.store}" is in use' in refusal("--store", server.store)
    assert server.result("echo", "unharmed") == b"unharmed"


def test_a_store_of_a_newer_format_is_left_alone(refusal, server):
    job = server.submit("unserved", "kept")
    server.stop()

    def add_to_format(amount):
        with closing(sqlite3.connect(server.store / "gyre.db")) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            database.execute(f"PRAGMA user_version = {version + amount}")

    add_to_format(1)
    assert "newer" in refusal("--store", server.store)
    add_to_format(-1)
    assert server.start().job(job)["payload"] == "kept"
