"""Finding jobs, errors and actors, and changing all that match, on both stores."""

import json
from datetime import datetime, timezone
from urllib.parse import urlencode

import pytest
from cluster import start_nodes
from gyre import JobSpec
from node import kill_kernel
from python_support import client_of
from raw_worker import RawWorker
from web import Api
from working import first_column, listed, reach, submit_all, working


@pytest.fixture(params=["sqlite", "postgres"])
def server(request, gyre):
    if request.param == "sqlite":
        return gyre.serve("--kernels", 2)
    return start_nodes(gyre, request.getfixturevalue("postgres"), 1, 1)[0]


def now():
    return datetime.now(timezone.utc).isoformat()


def fail_queued(server, kind, count):
    """Fails that many jobs for good, each with its payload as the error."""
    with RawWorker(server, kind, slots=count) as worker:
        given = [worker.next("assignments") for _ in range(count)]
        worker.send(
            outcomes=[
                dict(lease=each.lease, failure=dict(error=each.payload.decode(), permanent=True))
                for each in given
            ]
        )
        assert [worker.next("receipts").refusal for _ in given] == [""] * count


def fail(server, *jobs, kind="mail"):
    """Each is an error, or the fields of a job whose payload is its error."""
    jobs = [dict(kind=kind, **(dict(payload=job) if isinstance(job, str) else job)) for job in jobs]
    ids = submit_all(server, jobs)
    fail_queued(server, kind, len(ids))
    return ids


def test_each_part_of_a_filter(server):
    [early] = fail(server, dict(payload="Timed out after 30s", group="acme", metadata={"o": "1"}))
    plain = submit_all(server, [dict(kind="echo", group="acme")] * 300, "--wait")
    [slow] = submit_all(server, [dict(kind="slow", payload="late")])
    middle = now()
    fail_queued(server, "slow", 1)
    reach(server, slow, "failed")
    [late] = fail(
        server, dict(payload="timed out after 2ms: 100% \\_", metadata={"o": "1", "r": ""})
    )
    waiting = server.submit("other", "--group", "acme", "--metadata", "o=12")
    api = Api(server)
    for wanted, expected in [
        (dict(group="acme"), [early, *plain, waiting]),
        (dict(group="acme", status="failed"), [early]),
        (dict(error="TIMED OUT"), [early, late]),
        (dict(error="after #"), [early, late]),
        (dict(error="0% \\_"), [late]),
        (dict(error="t%d"), []),
        (dict(cause="Timed out after #"), [early]),
        (dict(metadata="o=1"), [early, late]),
        (dict(metadata="r="), [late]),
        (dict(since=middle), [late, waiting]),
        (dict(until=middle, status="failed"), [early, slow]),
        (dict(finished_since=middle), [slow, late]),
        (dict(finished_since="1h", kind="echo"), plain),
        (dict(until="1h"), []),
    ]:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in wanted.items()]
        assert listed(server, *flags) == sorted(expected), wanted
        assert listed(server, *flags, "--newest") == sorted(expected, reverse=True), wanted
        page = api.get(f"/v1/jobs?limit=1000&{urlencode(wanted)}")
        assert [job["id"] for job in page["jobs"]] == sorted(expected), wanted
    assert listed(server, "--metadata", "o=1", "--metadata", "r=") == [late]


def test_the_newest_failures_are_the_last_to_fail(server):
    [oldest] = fail(server, "again")
    rest = fail(server, *["no"] * 1200) + fail(server, "no", kind="other")
    server.run("retry", oldest)
    fail_queued(server, "mail", 1)
    reach(server, oldest, "failed")
    for flags, count in ([], len(rest) + 1), (["--kind", "mail"], len(rest)):
        newest = ["--status", "failed", "--newest", *flags]
        jobs = server.run("list", *newest, "--limit", 0, "--json").json_lines
        order = [(job["finished"], job["id"]) for job in jobs]
        assert order == sorted(set(order), reverse=True) and len(order) == count
        some = server.run("list", *newest, "--limit", 1)
        assert first_column(some) == [oldest] and "the newest 1" in some.stderr
    assert listed(server, "--status", "failed", "--newest", "--finished-since", now()) == []


def test_a_match_is_found_behind_more_than_one_lookup_reads(server):
    wanted = dict(kind="idle", metadata={"customer": "7"})
    ids = submit_all(server, [wanted])
    submit_all(server, [dict(kind="idle", key=f"k{n}") for n in range(9000)])
    with client_of(server) as client:
        list(client.submit_many([JobSpec("echo", "x" * 50_000)] * 200, wait=True))
    ids += submit_all(server, [{**wanted, "kind": "echo"}], "--wait")
    submit_all(server, [dict(kind="idle", key=f"k{n}") for n in range(3000)])
    assert listed(server, "--metadata", "customer=7") == ids
    assert listed(server, "--metadata", "customer=7", "--newest") == ids[::-1]


def test_errors_are_counted_by_kind_and_cause(server):
    fail(server, *[f"order {n} timed out after {n % 7}.5s" for n in range(1500)])
    [last] = fail(server, dict(payload="order 1 timed out after 9s", group="acme"))
    fail(server, "\x1b[2J\tno\nsuch user", "\x1b[2J\tno\nsuch user")
    fail(server, "order 1 timed out after 9s", kind="sms")
    errors = server.run("errors", "--json").json_lines
    assert [(each["kind"], each["error"], each["count"]) for each in errors] == [
        ("mail", "order # timed out after #", 1501),
        ("mail", "\x1b[#\tno\nsuch user", 2),
        ("sms", "order # timed out after #", 1),
    ]
    assert errors[0]["job"] == last and errors[0]["first"] < errors[0]["last"]
    assert errors[0]["last"] == server.job(last)["errors"][-1]["time"]
    assert Api(server).get("/v1/errors") == {"errors": errors}
    lines = server.run("errors").text.splitlines()
    assert lines[1].startswith("2\tmail\t") and lines[1].endswith("\\x1b[#\\tno\\nsuch user")
    assert server.run("errors", "--group", "acme", "--json").json["count"] == 1
    assert "no such job" in server.run("errors", "--status", "retrying").stderr

    retried = server.run("retry", "--kind", "mail", "--cause", errors[0]["error"])
    assert len(first_column(retried)) == 1501 and "1501 jobs retried" in retried.stderr
    assert server.run("errors", "--json").json_lines == errors[1:]


def test_more_causes_than_fit_on_a_page_are_added_up(server):
    words = ["".join("ghijklmnop"[int(digit)] for digit in str(n)) for n in range(700)]
    fail(server, *words * 3)
    errors = server.run("errors", "--json").json_lines
    assert {each["error"]: each["count"] for each in errors} == dict.fromkeys(words, 3)
    assert len(errors) == len(words)


def test_actors_by_kind_and_prefix(server):
    keys = sorted(["acme/1", "acme/2", "acme", "b", "a", "acme/\0ż"])
    submit_all(server, [dict(kind="counter", key=key, payload="10") for key in keys], "--wait")
    kinds = [f"kind{n:03}" for n in range(100)]
    submit_all(server, [dict(kind=kind, key=key) for kind in kinds for key in "az"])
    head, _ = submit_all(server, [dict(kind="mail", key="acme/1")] * 2)

    def actors(*flags):
        found = server.run("actors", "--json", "--limit", 0, *flags).json_lines
        return [(each["kind"], each["key"]) for each in found]

    assert actors("--kind", "counter") == [("counter", key) for key in keys]
    acme = [("counter", key) for key in keys if key.startswith("acme/")]
    assert actors("--prefix", "acme/") == [*acme, ("mail", "acme/1")]
    assert actors("--kind", "counter", "--prefix", "acme/") == acme
    assert actors("--kind", "count") == []
    assert server.run("actors", "--kind", "mail").text == f"mail\tacme/1\t0\t2\t{head}\n"
    api, paged, page = Api(server), [], {"next_page_token": ""}
    while "next_page_token" in page:
        page = api.get("/v1/actors", limit=7, page_token=page["next_page_token"])
        paged += page["actors"]
    assert [(each["kind"], each["key"]) for each in paged] == actors()
    assert paged[0] == dict(kind="counter", key="a", state_bytes=2, version=1, backlog=0)


def test_a_change_leaves_the_jobs_that_came_to_match_after_its_dry_run(server):
    api = Api(server)
    seen = fail(server, *["no"] * 1100)
    [fails_later] = submit_all(server, [dict(kind="mail", payload="no")])
    head, blocked = submit_all(server, [dict(kind="line", key="k")] * 2)
    [waits_later] = submit_all(server, [dict(kind="order")])
    dry = server.run("retry", "--kind", "mail", "--dry-run")
    assert first_column(dry) == sorted(seen) and "1100 jobs would be retried" in dry.stderr
    assert "dry_run" in api.call("POST", "/v1/bulk/retry?kind=mail&dry_run", status=400)["error"]
    dry = api.call("POST", "/v1/bulk/retry", kind="mail", dry_run="true")
    assert dry["count"] == len(seen)

    fail_queued(server, "mail", 1)
    reach(server, fails_later, "failed")
    [new] = fail(server, "no")
    server.run("cancel", head)
    with working(server, order=lambda job: job.receive("go")):
        reach(server, waits_later, "waiting")

    def change(action, **wanted):
        query = urlencode({"as_of": dry["as_of"], **wanted})
        return api.call("POST", f"/v1/bulk/{action}?{query}")["count"]

    assert change("cancel", status="queued") == change("cancel", status="waiting") == 0
    assert change("retry", kind="mail") == len(seen)
    assert listed(server, "--status", "failed") == [fails_later, new]
    assert change("retry", kind="mail") == 0
    assert change("cancel", kind="line") == change("cancel", kind="order", force="true") == 1
    assert listed(server, "--status", "cancelled") == sorted([head, blocked, waits_later])


def test_a_change_goes_on_from_its_token_after_its_kernel_has_died(gyre):
    server = gyre.serve("--kernels", 1)
    ids = submit_all(server, [dict(kind="mail")] * 2500)
    api, done, page = Api(server), [], {"next_page_token": ""}
    while "next_page_token" in page:
        token = page["next_page_token"]
        page = api.call("POST", "/v1/bulk/cancel", kind="mail", paged="true", page_token=token)
        done.append(page["count"])
        server.submit("mail")
        kill_kernel(server, 0)
    assert done == [0, 1000, 1000, 500]
    assert listed(server, "--status", "cancelled") == sorted(ids)


@pytest.mark.parametrize(
    "wanted, cause",
    [
        (dict(since="yesterday"), "15m for that long ago"),
        (dict(since="1m", until="1h"), "later than"),
        (dict(metadata="name"), "NAME=VALUE"),
        (dict(status="queued", finished_since="1h"), "none could match"),
        (dict(error="x" * 20_000), "16 KiB"),
        (dict(group=""), "empty"),
    ],
)
def test_a_bad_filter_is_refused_with_the_reason(shared_server, wanted, cause):
    flags = [
        word for name, value in wanted.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    for command in "list", "errors", "cancel":
        assert cause in shared_server.run(command, *flags, status=2).stderr
    if len(json.dumps(wanted)) < 1000:
        said = Api(shared_server).call("POST", f"/v1/bulk/cancel?{urlencode(wanted)}", status=400)
        assert cause in said["error"]


def test_a_change_is_never_wider_than_what_was_typed(shared_server):
    api = Api(shared_server)
    assert "every job" in api.call("POST", "/v1/bulk/cancel", status=400)["error"]
    assert (
        "token" in api.call("POST", "/v1/bulk/retry", status=400, kind="k", page_token="x")["error"]
    )
    assert "--kind" in shared_server.run("cancel", "--kind", "a", "--kind", "b", status=2).stderr
    job = shared_server.submit("untouched")
    assert "--dry-run" in shared_server.run("cancel", job, "--dry-run", status=2).stderr
    assert shared_server.job(job)["status"] == "queued"
