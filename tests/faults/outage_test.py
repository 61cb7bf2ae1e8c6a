"""A node that cannot serve says so, and why, to whoever asks and on both ports."""

import json
import os
import resource
import signal
import urllib.error
import urllib.request

import grpc
import pytest
from harness import BINARY, PATIENCE, wait_until
from node import children, kill_kernel
from postgres import free_port
from secured import Caller, Fortress, new_token, token_file

# Encoded HealthCheckResponses, and a request that names a service.
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
JOBS = b"\x0a\x0cgyre.v1.Jobs"
AWAY = "the database is away"


def call(channel, path, request=b""):
    """Unlike gyre's own clients, this tries nothing again."""
    return channel.unary_unary(path)(request, timeout=PATIENCE)


def health(server, request=b"", caller=Caller()):
    with caller.channel(server) as channel:
        return call(channel, "/grpc.health.v1.Health/Check", request)


def watch_health(channel):
    return channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=PATIENCE)


def refusal(server):
    """Why a new connection's first request was UNAVAILABLE. Empty if it was answered."""
    with Caller().channel(server) as channel:
        try:
            call(channel, "/gyre.v1.Jobs/List")
        except grpc.RpcError as error:
            assert error.code() == grpc.StatusCode.UNAVAILABLE
            return error.details()
    return ""


def http_refusal(server):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(server.http + "/v1/jobs", b'{"kind":"echo"}', headers)
    with pytest.raises(urllib.error.HTTPError) as refused:
        opener.open(request, timeout=PATIENCE)
    assert refused.value.code == 503
    return refused.value.read().decode()


class Breakable:
    """Reloads a server onto a wrapper of its binary, whose kernels obey files in the folder."""

    def __init__(self, gyre):
        self.path = gyre.folder / "current"
        self.path.symlink_to(BINARY)
        self.broken = gyre.folder / "broken"
        self.slow = gyre.folder / "slow"

    def wrap(self, server, env=None):
        self.path.unlink()
        self.path.write_text(
            "#!/bin/sh\n[ -e broken ] && exit 7\nwhile [ -e slow ]; do sleep 0.05; done\n"
            f'exec "{BINARY}" "$@"\n'
        )
        self.path.chmod(0o755)
        server.run("reload", env=env)

    def break_kernels(self, server, env=None):
        self.broken.touch()
        for kernel in server.run("status", "--json", env=env).json["kernels"]:
            os.kill(kernel["pid"], signal.SIGKILL)


@pytest.fixture
def breakable(gyre):
    return Breakable(gyre)


def limit_files(server, size):
    """For the supervisor first, whose new kernels inherit it."""
    for pid in [server.pid, *children(server.pid)]:
        try:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
        except ProcessLookupError:
            pass


def test_a_full_disk_is_named_and_work_goes_on_when_there_is_room(gyre):
    server = gyre.serve("--kernels", 1)
    limit_files(server, 8 << 20)
    acknowledged = []

    def full():
        submitter = server.spawn("submit", "waiting", "-", stdin=os.urandom(1 << 20))
        wait_until(lambda: not submitter.running or "replacement waits" in server.log)
        submitter.kill()
        acknowledged.extend(submitter.finish(None).text.split())
        return "replacement waits" in server.log or "could not start" in server.log

    wait_until(full, "the disk to fill")
    # Until the waits between them have grown, each new kernel is given its chance.
    wait_until(lambda: server.log.count("a kernel failed") + server.log.count("not start") >= 5)
    wait_until(lambda: "disk" in server.get("/readyz")[1] and "disk" in refusal(server))
    status = server.status()
    assert not status["ready"] and "disk" in status["cause"]
    assert "disk" in status["kernels"][0]["last_failure"]
    assert "Cause: no kernel can accept jobs: " in server.run("status").text
    assert "disk" in json.loads(server.get("/v1/status")[1])["cause"]
    assert "disk" in http_refusal(server)
    assert health(server) == NOT_SERVING

    limit_files(server, resource.RLIM_INFINITY)
    wait_until(lambda: server.get("/readyz")[0] == 200)
    assert server.get("/v1/jobs?limit=1")[0] == 200
    assert server.status()["cause"] == ""
    assert acknowledged and {server.job(job)["status"] for job in acknowledged} == {"queued"}


def test_a_database_that_is_away_is_named_and_health_agrees(postgres, gyre):
    server = gyre.serve("--kernels", 1, store=postgres.url)
    assert health(server) == SERVING
    postgres.stop()
    wait_until(lambda: server.get("/readyz") == (503, AWAY + "\n"))
    assert health(server) == health(server, JOBS) == NOT_SERVING
    assert refusal(server).startswith(AWAY)

    wait_until(lambda: "lease has run out" in server.log and not children(server.pid))
    assert server.status()["cause"].startswith(AWAY + ": PostgreSQL: ")
    assert AWAY in http_refusal(server)
    assert AWAY in server.run("reload", status=3).stderr
    server.run("stalls")

    # A client that connected during the outage finds its way back to a kernel.
    with Caller().channel(server) as channel:
        watch = watch_health(channel)
        assert next(watch) == NOT_SERVING
        postgres.start()
        assert next(watch) == SERVING
        wait_until(lambda: not channel.unary_unary("/gyre.v1.Jobs/List").future(b"").exception())


def test_a_node_that_has_never_served_answers(postgres, gyre):
    postgres.stop()
    address = f"127.0.0.1:{free_port()}"
    node = gyre.spawn(
        "serve", "--listen", address, "--http", "127.0.0.1:0", "--store", postgres.url
    )
    wait_until(lambda: "cannot use the database" in node.log)
    status = gyre.run("status", "--server", address, "--json").json
    assert not status["ready"] and "Connection refused" in status["cause"]
    node.signal(signal.SIGTERM)
    node.finish()


def test_tokens_and_certificates_are_checked_as_usual(gyre, breakable):
    fortress = Fortress(gyre, program=breakable.path)
    server, client, admin = fortress.server, fortress.client, fortress.admin
    breakable.wrap(server, admin.env)
    breakable.break_kernels(server, admin.env)
    wait_until(lambda: "status 7" in client.fetch(server, "/readyz")[1])
    anybody = Caller(trusts=fortress.authority)
    assert anybody.fetch(server, "/readyz") == (503, "no kernel can accept jobs\n")

    status = "/gyre.v1.Admin/Status"
    assert "status 7" in server.run("status", "--json", env=client.env).json["cause"]
    assert health(server, caller=anybody) == NOT_SERVING
    assert client.call(server) == "UNAVAILABLE"
    assert client.call(server, "/gyre.v1.Admin/Reload") == "PERMISSION_DENIED"
    for stranger in client.but(token=None), client.but(identity=None):
        assert stranger.call(server) == stranger.call(server, status) == "UNAUTHENTICATED"
    assert fortress.stranger.call(server, status) == Caller().call(server, status) == "UNAVAILABLE"

    renewed = client.but(token=new_token())
    token_file(gyre.folder / "tokens", renewed.token)
    wait_until(lambda: renewed.call(server, status) == "OK")
    assert client.call(server, status) == "UNAUTHENTICATED"


def test_a_reload_cures_a_node_that_has_no_kernel(gyre, breakable):
    server = gyre.serve("--kernels", 2, program=breakable.path)
    breakable.wrap(server)
    breakable.break_kernels(server)
    wait_until(lambda: "exited with status 7" in refusal(server))
    assert "exited with status 7" in server.run("reload", status=3).stderr
    breakable.path.unlink()
    breakable.path.symlink_to(BINARY)
    server.run("reload")
    assert server.result("echo", "cured") == b"cured"


def test_clients_wait_for_a_replacement_and_hear_why_if_it_is_overdue(gyre, breakable):
    server = gyre.serve("--kernels", 1, program=breakable.path)
    breakable.wrap(server)
    kill_kernel(server, 0)
    assert refusal(server) == ""

    breakable.slow.touch()
    kill_kernel(server, 0)
    assert "was killed by SIGKILL" in refusal(server)


def test_health_follows_blocked_loops_and_a_drain(gyre):
    script = os.path.abspath("tests/e2e/handlers/script.so")
    server = gyre.serve("--kernels", 1, "--plugin", script, "--kill-after", "1h", "--drain", "1h")
    with Caller().channel(server) as channel:
        watch = watch_health(channel)
        wait_until(lambda: next(watch) == SERVING)
        server.spawn("submit", "script", "spin gate")
        try:
            wait_until(lambda: server.get("/readyz")[0] == 503 and "stalling" in server.log)
            assert health(server) == next(watch) == NOT_SERVING
            assert "blocked" in server.status()["cause"]
        finally:
            (gyre.folder / "gate").touch()
        assert next(watch) == SERVING

        job = server.submit("sleep", "1h")
        wait_until(lambda: server.job(job)["status"] == "running")
        server.process.signal(signal.SIGTERM)
        wait_until(lambda: call(channel, "/grpc.health.v1.Health/Check") == NOT_SERVING)
        server.process.signal(signal.SIGINT)
        server.process.finish()
