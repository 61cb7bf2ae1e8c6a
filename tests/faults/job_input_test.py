"""Jobs and schedules, written as other programs write them."""

import json
from datetime import datetime

import pytest
from harness import job_lines
from web import Api, connect


@pytest.fixture
def api(shared_server):
    return Api(shared_server)


def test_a_whole_number_may_have_a_fraction_or_an_exponent(shared_server, api):
    for written, priority in [("3.0", 3), ("-1e2", -100), ("70E-1", 7), ("-0.0", 0)]:
        line = '{"kind":"sleep","payload":"1h","timeout":"1ms","max_attempts":1.0,"priority":%s}'
        body = line % written
        by_file = shared_server.run(
            "submit", "--file", "-", "--wait", "--json", stdin=body.encode(), status=1
        ).json
        for job in (by_file, api.call("POST", "/v1/jobs", body, wait="1h")):
            assert (job.get("priority", 0), job["status"], job["attempt"]) == (
                priority,
                "failed",
                1,
            )
    payload = dict(password="password", salt="salt", iterations=1.0, length=4.0, digest="sha1")
    assert api.submit(kind="pbkdf2", payload=payload, wait="1h")["result"] == "0c60c80f"


@pytest.mark.parametrize("field", ["priority", "max_attempts"])
@pytest.mark.parametrize("number", [2.5, 1e30, -101.0, 4294967297.0])
def test_other_numbers_are_refused_by_name(shared_server, api, field, number):
    job = {"kind": "echo", field: number}
    assert field in api.submit(400, **job)["error"]
    assert (
        field in shared_server.run("submit", "--file", "-", stdin=job_lines([job]), status=2).stderr
    )


def post(api, header, status=202, **job):
    body = json.dumps({"kind": "unserved", **job})
    return api.call("POST", "/v1/jobs", body, status, {"Idempotency-Key": header})


def test_the_idempotency_key_header_is_the_jobs_idempotency_key(api):
    key = 'order "7", é'
    first = post(api, key.encode())
    quoted = '"order \\"7\\", é" '.encode()
    for again in (
        post(api, key.encode()),
        post(api, quoted),
        post(api, quoted, idempotency_key=key),
        api.submit(kind="unserved", idempotency_key=key),
    ):
        assert (again["id"], again["duplicate"]) == (first["id"], True)
    post(api, quoted, 409, payload="other")
    assert post(api, "another")["id"] != first["id"]
    [parameter] = api.description["paths"]["/v1/jobs"]["post"]["parameters"][1:]
    assert (parameter["in"], parameter["name"]) == ("header", "Idempotency-Key")


def test_a_header_that_cannot_be_honoured_is_refused(api):
    for header, job, cause in [
        ("a", {"idempotency_key": "b"}, "differs from the body"),
        ("", {}, "empty"),
        ('""', {}, "empty"),
        ('"a', {}, "quote"),
        ('"a", "b"', {}, "quote"),
        ("k" * 513, {}, "512"),
        (b"\xff", {}, "UTF-8"),
    ]:
        error = post(api, header, 400, kind="refused", **job)["error"]
        assert error.startswith("Idempotency-Key: ") and cause in error
    array = api.call("POST", "/v1/jobs", '[{"kind":"refused"}]', 400, {"Idempotency-Key": "a"})
    assert "one JSON object" in array["error"]
    assert api.get("/v1/jobs", kind="refused")["jobs"] == []


def test_the_header_is_given_once_and_is_for_one_request(shared_server):
    def request(*headers):
        lines = ["POST /v1/jobs HTTP/1.1", "Content-Length: 16", *headers, "", '{"kind":"reuse"}']
        return "\r\n".join(lines).encode()

    with connect(shared_server) as connection:
        connection.sendall(
            request("idempotency-key: a")
            + request()
            + request("Idempotency-Key: a", "Idempotency-Key: b", "Connection: close")
        )
        answers = connection.makefile().read()
    assert answers.count("HTTP/1.1 202") == 2 and "duplicate" not in answers
    assert "given twice" in answers


@pytest.mark.parametrize(
    "field, days, warned",
    [
        ("1/2", "Mon Wed Fri Sun", True),
        ("sat,thu/3", "Thu Sat Sun Thu", True),
        ("1-6/2", "Mon Wed Fri Mon", False),
        ("1-7/2", "Mon Wed Fri Sun", False),
        ("1/2,sun", "Mon Wed Fri Sun", False),
        ("2/2", "Tue Thu Sat Tue", False),
        ("*/2", "Tue Thu Sat Sun", False),
    ],
)
def test_a_step_that_reaches_sunday_keeps_its_meaning_and_says_so(
    shared_server, field, days, warned
):
    cron, run = f"0 0 * * {field}", shared_server.gyre.run
    due = run("schedule", "next", cron, "--from", "2026-01-04T12:00:00Z", "--count", 4)
    assert [f"{datetime.fromisoformat(time):%a}" for time in due.text.split()] == days.split()
    added = run("schedule", "add", "s", cron, "echo", "--server", shared_server.address)
    assert ("Sundays" in due.stderr) == ("Sundays" in added.stderr) == warned
