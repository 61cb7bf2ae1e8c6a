"""What each client command prints, and how it exits, against a real server."""

import base64
import re
from datetime import datetime, timezone

import pytest
from harness import job_lines, wait_until

UNKNOWN_ID = "0000000000000100"
HOSTILE = "\x1b]0;title\x07\x9b2J\x7f\r"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def test_submit_prints_an_id_that_get_and_wait_take(shared_server):
    before = datetime.now(timezone.utc)
    job_id = shared_server.submit("echo", "hello", "--key", "café")
    assert shared_server.run("wait", job_id).text == f"{job_id}\tsucceeded\thello\n"

    job = shared_server.job(job_id)
    assert job.pop("payload") == "hello"
    assert job == shared_server.run("wait", job_id, "--json").json
    created, finished = (datetime.fromisoformat(job.pop(name)) for name in ("created", "finished"))
    assert before <= created <= finished <= datetime.now(timezone.utc)
    assert job == dict(
        id=job_id, kind="echo", key="café", status="succeeded", attempt=1, result="hello"
    )
    shown = dict(line.split(None, 1) for line in shared_server.run("get", job_id).text.splitlines())
    assert (shown["key"], shown["status"], shown["result"]) == ("café", "succeeded", "hello")


@pytest.mark.parametrize("payload", ["[a,b]", "{}", "[]", "status", "a=b", " ", '"quoted"', "-5"])
def test_an_argument_reaches_the_handler_as_typed(shared_server, payload):
    job = shared_server.run("submit", "echo", payload, "--key", payload, "--wait", "--json").json
    assert (job["result"], job["key"]) == (payload, payload)


def test_two_dashes_end_the_flags(shared_server):
    assert shared_server.result("echo", "--", "--json") == b"--json"


def test_bytes_that_are_not_text_travel_in_base64(shared_server):
    job = shared_server.run("submit", "echo", "-", "--wait", "--json", stdin=b"\xff\0").json
    assert base64.b64decode(job["result_base64"]) == b"\xff\0" and "result" not in job
    assert base64.b64decode(shared_server.job(job["id"])["payload_base64"]) == b"\xff\0"


def test_a_failed_job_prints_only_its_error(shared_server):
    result = shared_server.run("submit", "sleep", "soon", "--wait", status=1)
    assert result.stdout == b""
    assert '"soon" is not a duration' in result.stderr


def test_wait_goes_on_past_failed_and_unknown_jobs(shared_server):
    failed = shared_server.submit("sleep", "soon")
    slow = shared_server.submit("sleep", "1500ms")
    result = shared_server.run("wait", failed, UNKNOWN_ID, slow, "--json", status=1)
    outcomes = [(job["id"], job["status"]) for job in result.json_lines]
    assert outcomes == [(failed, "failed"), (slow, "succeeded")]
    assert UNKNOWN_ID in result.stderr and "2 of 3" in result.stderr
    assert shared_server.job(failed)["status"] == "failed"


@pytest.mark.parametrize("command", ["get", "wait"])
@pytest.mark.parametrize("job_id", [UNKNOWN_ID, "nonsense"])
def test_an_unknown_id_is_not_found(shared_server, command, job_id):
    result = shared_server.run(command, job_id, status=1)
    assert result.stdout == b"" and job_id in result.stderr


def test_unfinished_jobs_show_their_status(shared_server):
    first, second = (shared_server.submit("sleep", "1h", "--key", "line") for _ in range(2))
    wait_until(lambda: shared_server.job(first)["status"] == "running")
    job = shared_server.job(second)
    assert (job["status"], job["attempt"], job["payload"]) == ("blocked", 0, "1h")
    assert "finished" not in job and "result" not in job


def test_waiting_for_an_unserved_kind_says_so(shared_server):
    job_id = shared_server.submit("mail")
    assert shared_server.job(job_id)["status"] == "queued"
    for waiter in (
        shared_server.spawn("submit", "mail", "--wait"),
        shared_server.spawn("submit", "--file", "-", "--wait", stdin=b'{"kind":"mail"}\n' * 9),
        shared_server.spawn("wait", job_id),
    ):
        wait_until(lambda: waiter.log)
        assert waiter.running
        waiter.kill()
        assert waiter.log.count('no worker is connected for the kind "mail"') == 1
    wait_until(lambda: re.search("\nmail .*", shared_server.run("status").text))
    assert "no worker is connected" in shared_server.run("status").text


def test_state(shared_server):
    assert shared_server.run("state", "counter", "unused").stdout == b""
    shared_server.result("counter", "7", "--key", "a/b c")
    state = shared_server.run("state", "counter", "a/b c", "--json").json
    assert state == {"kind": "counter", "key": "a/b c", "state": "7", "version": 1}
    assert shared_server.run("state", "echo", "a/b c").stdout == b""


def test_a_terminal_gets_a_final_newline(shared_server):
    assert shared_server.on_terminal("submit", "echo", "a\tb\nc", "--wait") == b"a\tb\nc\n"


@pytest.mark.parametrize("kind, status", [("echo", 0), ("sleep", 1)])
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_hostile_text_cannot_steer_a_terminal(shared_server, kind, status, form):
    job = [kind, HOSTILE, "--key", HOSTILE]
    job_id = shared_server.submit(*job)
    file = job_lines([{"kind": kind, "key": HOSTILE, "payload": HOSTILE}])
    for shown in (
        shared_server.on_terminal("submit", *job, "--wait", *form, status=status),
        shared_server.on_terminal("wait", job_id, *form, status=status),
        shared_server.on_terminal("get", job_id, *form),
        shared_server.on_terminal("get", HOSTILE, *form, status=1),
        shared_server.run(
            "submit", "--file", "-", "--wait", *form, stdin=file, status=status
        ).stdout,
    ):
        assert b"title" in shown
        assert not CONTROL.search(shown.decode())


def test_output_that_cannot_be_written_is_an_error(shared_server):
    with open("/dev/full", "wb") as full:
        result = shared_server.run("submit", "echo", "x", "--wait", stdout=full, status=2)
    assert "cannot write to stdout" in result.stderr


def test_loopback_takes_no_proxy_from_the_environment(shared_server, nowhere):
    proxy = f"http://{nowhere}"
    env = dict(grpc_proxy=proxy, http_proxy=proxy, no_grpc_proxy="", no_proxy="")
    assert shared_server.result("echo", "direct", env=env) == b"direct"


def test_a_client_ignores_the_servers_variables(shared_server):
    env = {"GYRE_POOL_THREADS": "many", "GYRE_KERNELS": "0", "GYRE_CONFIG": "absent.toml"}
    assert shared_server.result("echo", "x", env=env) == b"x"


def test_the_http_port_is_told_from_the_grpc_port(shared_server, gyre):
    address = shared_server.http.removeprefix("http://")
    assert "HTTP" in gyre.run("status", "--server", address, status=3).stderr


def test_status_scale_reload_and_stalls(server):
    node = server.status()
    assert (node["pid"], node["ready"]) == (server.pid, True)
    assert [kernel["id"] for kernel in node["kernels"]] == [0, 1]
    assert re.search(rf"\n +0 +{node['kernels'][0]['pid']} ", server.run("status").text)

    assert server.run("scale", "1", "--json").json == {"kernels": 1}
    wait_until(lambda: [kernel["partitions"] for kernel in server.status()["kernels"]] == [256])
    [before] = server.status()["kernels"]
    assert server.run("reload", "--json").json == {"reloaded": True}
    assert server.status()["kernels"][0]["pid"] != before["pid"]


def test_stalls_show_a_hostile_key_as_text(gyre):
    server = gyre.serve("--kernels", 1, "--enable", "spin")
    job_id = server.submit("spin", "forever", "--key", HOSTILE)

    def stalls_of_the_job():
        listed = server.run("stalls", "--json").json_lines
        return [stall for stall in listed if stall["job"] == job_id and stall["stack"]]

    stall = wait_until(stalls_of_the_job)[0]
    assert (stall["kernel"], stall["kind"], stall["key"]) == (0, "spin", HOSTILE)
    assert stall["seconds"] > 0
    shown = server.on_terminal("stalls").decode()
    assert job_id in shown and "title" in shown and not CONTROL.search(shown + server.log)
    server.kill()
