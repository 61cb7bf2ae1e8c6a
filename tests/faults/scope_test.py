"""A token for one group, or for some kinds, learns nothing of the rest and cannot touch it."""

import json
from types import SimpleNamespace

import pytest
from guarded import ADMIN, Guarded
from gyre import Debounce, JobSpec, Refused
from gyre._proto import pb
from harness import wait_until
from puppet import Puppet, recording
from raw_worker import RawWorker, open_channel
from secured import Caller
from web import Api
from working import first_column, reach

pytest_plugins = ["guarded"]

ALL = "submit,read,work,manage"


def fill(guarded, group):
    """Gives the group one of everything, all of which has its name."""
    server, key = guarded.server, f"{group}/1"
    own = ["--group", group, "--key", key]
    done = server.submit("counter", "5", *own)
    server.run("wait", done)
    failed = server.submit("counter", f"{group} is no number", *own)
    server.run("wait", failed, status=1)
    waiting = server.submit("order", group, *own)
    with Puppet(server, "order", token=ADMIN) as worker:
        attempt = worker.take()
        attempt.step("reserve", group.encode())
        worker.send(notes=[dict(lease=attempt.lease, lines=[group])])
        attempt.wait_for_signal("go")
    server.run("schedule", "add", group, "@yearly", "echo", group, "--group", group)
    server.run("limit", "set", group, "--kind", "order", "--group", group, "--concurrency", 9)
    server.run("pause", "--group", group, "--kind", "echo")
    server.run("group", "set", group, "--weight", 2)
    return SimpleNamespace(done=done, failed=failed, waiting=waiting, key=key)


def test_it_learns_nothing_of_another_group_and_changes_nothing(guarded):
    own, theirs = fill(guarded, "acme"), fill(guarded, "rival")
    token = guarded.token("app", ALL, "--group", "acme")
    api, admin = Api(guarded.other, token), Api(guarded.other, ADMIN)
    ids = [theirs.done, theirs.failed, theirs.waiting]
    before = [admin.get(f"/v1/jobs/{job}") for job in ids]
    absent = "0" * 15 + "1"
    routes = ["GET ", "GET ?wait=1ms", "GET /why", "GET /log", "GET /history", "GET /tree"]
    routes += ["POST /cancel", "POST /retry", "POST /rewind?to=reserve", "POST /signals/go"]
    for method, rest in (route.split(" ") for route in routes):
        missing = api.call(method, f"/v1/jobs/{absent}{rest}", status=404)["error"]
        for job in ids:
            said = api.call(method, f"/v1/jobs/{job}{rest}", status=404)["error"]
            assert said == missing.replace(absent, job)
        if method == "GET":
            api.get(f"/v1/jobs/{own.waiting}{rest}")
    for job in ids:
        assert "no job" in guarded.run(token, "wait", job, status=1).stderr
    for rest in "", "/events":
        api.get(f"/v1/actors/counter/rival%2F1{rest}", status=404)
    api.call("POST", "/v1/actors/order/rival%2F1/signals/go", status=404)
    api.call("DELETE", "/v1/schedules/rival", status=404)
    api.call("PUT", "/v1/schedules/rival", '{"cron":"@daily","kind":"echo"}', status=403)
    assert api.get("/v1/actors/counter/acme%2F1")["state"] == "5"

    with RawWorker(guarded.server, "other", token=ADMIN, name="rival"):
        wait_until(lambda: admin.get("/v1/workers")["workers"])
        assert api.get("/v1/workers")["workers"] == []
    for route in "jobs", "errors", "actors", "schedules", "flow", "actors?limit=1", "jobs?limit=1":
        shown = json.dumps(api.get(f"/v1/{route}"))
        assert "rival" not in shown and not any(job in shown for job in ids), route
        assert "acme" in shown, route
    assert api.get("/v1/errors")["errors"][0]["count"] == 1
    assert api.get("/v1/jobs", group="rival")["jobs"] == []
    assert api.get("/v1/actors", prefix="rival/")["actors"] == []
    status = api.get("/v1/status")
    assert status["narrowed"] and status["kinds"] == status["cluster"]["kinds"] == []
    assert status["kernels"] == status["nodes"] == []
    assert "rival" not in guarded.run(token, "status").text
    assert api.open("GET", "/dashboard/history?0").read() == b'{"samples":[]}\n'

    assert first_column(guarded.run(token, "retry", "--kind", "counter")) == [own.failed]
    assert first_column(guarded.run(token, "cancel", "--force", "--kind", "order")) == [own.waiting]
    nothing = {"jobs": 0, "actors": 0}
    assert api.call("POST", "/v1/purge", group="rival") == nothing
    assert api.call("POST", "/v1/purge", kind="counter", key=theirs.key) == nothing
    assert api.call("POST", "/v1/purge", group="acme") == {"jobs": 3, "actors": 1}
    assert [admin.get(f"/v1/jobs/{job}") for job in ids] == before
    assert admin.get("/v1/actors/counter/rival%2F1")["state"] == "5"


def test_a_token_for_some_kinds(gyre):
    guarded = Guarded(gyre)
    jobs = fill(guarded, "acme")
    guarded.server.submit("zebra", "--key", "k")
    token = guarded.token("app", ALL, "--kind", "zebra,order")
    api = Api(guarded.other, token)
    api.get(f"/v1/jobs/{jobs.done}", status=404)
    api.get("/v1/actors/counter/acme%2F1", status=404)
    assert "only for order, zebra" in api.submit(403, kind="echo")["error"]
    for command in "list", "actors":
        found = guarded.run(token, command, "--json").json_lines
        assert [each["kind"] for each in found] == ["order", "zebra"]
    assert [each["kind"] for each in api.get("/v1/status")["cluster"]["kinds"]] == [
        "order",
        "zebra",
    ]
    flow = api.get("/v1/flow")
    assert len(flow["limits"]) == 1 and flow["holds"] == flow["groups"] == []
    assert "not for the kind" in guarded.run(token, "work", "mail", "--", "cat", status=3).stderr
    blind = Api(guarded.other, guarded.token("blind", "submit")).get("/v1/status")
    assert blind["max_payload_bytes"] and blind["kinds"] == blind["kernels"] == []


def test_a_page_token_names_no_other_groups_kind(gyre):
    guarded = Guarded(gyre)
    own = [("a", "acme/1"), ("m", "acme/1"), ("m", "acme/2"), ("z", "acme/1")]
    theirs = [(f"{first}rival{n}", "rival/1") for first in "bnz" for n in range(70)]
    with guarded.client() as admin:
        list(admin.submit_many(JobSpec(kind, key=key) for kind, key in own + theirs))
    api = Api(guarded.other, guarded.token("app", "read", "--group", "acme"))
    pages = api.pages("/v1/actors", limit=1)
    assert [(each["kind"], each["key"]) for page in pages for each in page["actors"]] == own
    assert "rival" not in json.dumps(pages)


def test_a_worker_can_neither_forge_nor_take_over_another_groups_stall(gyre):
    guarded = Guarded(gyre)
    acme, rival = (guarded.token(group, ALL, "--group", group) for group in ("acme", "rival"))

    def report(token, number, key, frame):
        with RawWorker(guarded.server, "mail", token=token, name="shared") as worker:
            worker.send(stalls=[dict(number=number, kind="mail", key=key, stack=frame)])
            reported.append(key)
            wait_until(lambda: len(stacks(ADMIN)) == len(reported))

    def stacks(token):
        return [
            each.get("stack", []) for each in Api(guarded.other, token).get("/v1/stalls")["stalls"]
        ]

    reported = []
    report(rival, 7, "rival/1", ["secret at rival.py:1"])
    report(acme, 7, "acme/1", [])
    report(acme, 8, "rival/1", ["forged at acme.py:1"])
    assert (stacks(acme), stacks(rival)) == ([[]], [["secret at rival.py:1"]])


def test_it_submits_only_into_its_group(gyre):
    guarded = Guarded(gyre)
    token = guarded.token("app", "submit", "--group", "acme")
    outside = [dict(group="rival"), dict(key="k"), dict(key="acme"), dict(key="acmeX/1")]
    outside += [dict(idempotency_key="i"), dict(debounce=Debounce("d", 1))]
    with guarded.client(token) as client, guarded.client() as admin:
        jobs = [JobSpec("echo", "hi", **fields) for fields in [{}, *outside, dict(key="acme/1")]]
        first, *refused, last = client.submit_many(jobs, wait=True, return_errors=True)
        assert [each.code for each in refused] == ["PERMISSION_DENIED"] * len(outside)
        assert (first.result, last.result) == (b"hi", b"hi")
        many = [*client.submit_many([JobSpec("idle", n) for n in range(600)])]
        assert {admin.get(job).group for job in [first, last, many[0], many[-1]]} == {"acme"}
        assert client.wait(client.submit("echo", "one")).result == b"one"
        admin.submit("echo", "secret", idempotency_key="acme/1", group="rival")
        with pytest.raises(Refused, match="outside the token's scope"):
            client.submit("echo", "secret", idempotency_key="acme/1")
    request = pb.SubmitRequest(job=dict(kind="echo", key="k"))
    assert guarded.ask(token, "Jobs/Submit", request, pb.SubmitResponse) == "PERMISSION_DENIED"
    api = Api(guarded.other, token)
    assert 'must start with "acme/"' in api.submit(403, kind="echo", key="k")["error"]
    assert api.submit(202, kind="idle")["group"] == "acme"


def test_it_cannot_have_anothers_submission_answered_again(gyre):
    guarded = Guarded(gyre)

    def result(token, payload):
        jobs = [dict(kind="echo", payload=payload)]
        request = pb.SubmitStreamRequest(sender=dict(id=7), jobs=jobs, wait=True)
        with open_channel(guarded.server) as channel:
            method = channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
            answers = method(iter([request.SerializeToString()]), metadata=Caller(token).metadata)
            return pb.SubmitStreamResponse.FromString(b"".join(answers)).reports[-1].job.result

    token = guarded.token("app", "submit", "--group", "acme")
    assert result(ADMIN, b"secret") == b"secret"
    assert result(token, b"own") == result(token, b"sent again") == b"own"


def test_each_groups_worker_gets_its_own_jobs_alone(guarded):
    groups = ["acme", "rival"]
    with guarded.client() as admin:
        others = [*admin.submit_many([JobSpec("mail", priority=9)] * 50)]
        for group in groups:
            token = guarded.token(group, "work", "--group", group)
            command = ["mail", "--concurrency", 2, "--", "echo", "-n", group]
            guarded.other.spawn("work", *command, env={"GYRE_TOKEN": token})
        guarded.server.run("limit", "set", "few", "--kind", "mail", "--concurrency", 3)
        specs = [
            JobSpec("mail", group=group, key=f"{group}/{n % 5}" if n % 2 else "", priority=n % 3)
            for n in range(60)
            for group in groups
        ]
        done = admin.submit_many(specs, wait=True)
        assert [job.result.decode() for job in done] == [spec.group for spec in specs]
        assert {admin.get(job).attempt for job in others} == {0}
    workers = guarded.server.run("workers", "--json").json_lines
    assert sorted(worker["group"] for worker in workers) == groups


def test_a_worker_cannot_use_a_lease_from_outside_its_scope(guarded):
    server = guarded.server
    job = server.submit("mail", "--group", "rival")
    token = guarded.token("app", "work", "--group", "acme")
    with RawWorker(server, "mail", token=ADMIN) as owner:
        lease = owner.next("assignments").lease
        with RawWorker(guarded.other, token=token) as thief:
            step = dict(lease=lease, **recording("STEP", "s", step=dict(status=2)))
            thief.send(
                hello=dict(kinds=["mail"], held=[lease], workflows=True),
                notes=[dict(lease=lease, lines=["forged"])],
                calls=[dict(lease=lease, job=dict(kind="echo"))],
                operations=[step],
            )
            assert thief.next("revocations").lease == lease
            assert thief.next("results").code != 0
            assert thief.answer(lease, success=dict(result=b"forged")) != ""
        assert owner.answer(lease, success=dict(result=b"real")) == ""
    assert server.job(job)["result"] == "real"
    assert server.run("logs", job).text == server.run("history", job).text == ""


def test_a_handler_reaches_nothing_outside_its_scope(guarded):
    server, theirs = guarded.server, fill(guarded, "rival")
    token = guarded.token("app", "work", "--group", "acme", "--kind", "mail,counter")
    outside = [dict(kind="counter", key=theirs.key), dict(kind="counter", group="rival")]
    outside.append(dict(kind="echo"))
    with Puppet(guarded.other, "mail", token=token) as worker:

        def take():
            server.submit("mail", "--group", "acme")
            return worker.take()

        for job in outside:
            attempt = take()
            worker.send(calls=[dict(lease=attempt.lease, job=job)])
            assert "the token is" in worker.next("answers").report.message
            worker.send(operations=[dict(lease=attempt.lease, **recording("CHILD", "", job=job))])
            assert "the token is" in worker.next("results").message
            attempt.end(success=dict(follow_ups=[job]))
            assert "in a follow-up, the token is" in reach(server, attempt.id, "failed")["error"]

        attempt = take()
        [signal] = attempt.wait(attempt.record("SIGNAL", "go", to=theirs.waiting))
        assert signal.error == f"there is no job {theirs.waiting}"
        assert attempt.call(kind="counter", key="acme/1", payload=b"2").result == b"2"
        snooze = dict(retry_after=dict(seconds=3600), snooze="SNOOZE_SCOPE_KIND")
        attempt.end(failure=snooze)

    def snoozes():
        return [
            each for each in server.run("pause", "list", "--json").json_lines if "until" in each
        ]

    assert [(each["kind"], each["group"]) for each in wait_until(snoozes)] == [("mail", "acme")]
    assert server.job(theirs.waiting)["status"] == "waiting"
    assert server.run("state", "counter", theirs.key).text == "5"
