"""The Python clients' methods for flow control. Each test runs with both clients."""

import asyncio
import inspect
import math
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import pytest
from gyre import AsyncClient, Client, Debounce, JobSpec, KindSettings, Limit, NotFound, Refused
from gyre import ServerWarning, Snooze, Worker
from gyre._proto import pb
from gyre.testing import Server
from harness import BINARY, PATIENCE, wait_until
from python_support import Gate, client_of, failure_of, reach, result_of, working

HOUR = timedelta(hours=1)

pytestmark = pytest.mark.filterwarnings("error::gyre.ServerWarning")


class Blocking:
    """A client whose coroutines are run where they are called."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        def method(*arguments, **options):
            value = getattr(self._client, name)(*arguments, **options)
            return asyncio.run(awaited(value)) if inspect.iscoroutine(value) else value

        return method


async def awaited(coroutine):
    return await coroutine


@pytest.fixture(params=["plain", "async"])
def client(request, shared_server):
    """It leaves no settings behind."""
    with client_of(shared_server) as plain:
        other = AsyncClient(shared_server.address, patience=PATIENCE)
        yield plain if request.param == "plain" else Blocking(other)
        other.close()
        left = plain.flow_settings()
        for name in left.limits:
            plain.remove_limit(name)
        for hold in left.holds:
            plain.resume(kind=hold.kind, group=hold.group)
        for kind in left.kinds:
            plain.set_kind(kind, clear=True)
        for group in left.weights:
            plain.set_group(group, weight=1)


class Canned(grpc.GenericRpcHandler):
    """Answers each call with the next of `answers`: a message, or a status to fail with."""

    def __init__(self):
        self.answers = []
        self.requests = []
        self.client = None

    def service(self, _):
        def answer(request, context):
            self.requests.append(request)
            if isinstance(given := self.answers.pop(0), grpc.StatusCode):
                context.abort(given, "as the test asked")
            return given.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer)


@pytest.fixture(params=[Client, AsyncClient])
def canned(request):
    canned = Canned()
    server = grpc.server(ThreadPoolExecutor(1), handlers=[canned])
    canned.client = Blocking(request.param(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"))
    server.start()
    yield canned
    canned.client.close()
    server.stop(grace=None).wait()


def reason_comes(client, job, reason):
    return wait_until(lambda: (why := client.why(job)).reason == reason and why, reason)


def test_limits_are_listed_as_they_were_set(client):
    client.set_limit("a", "echo", concurrency=3, group="")
    client.set_limit("b", iter(["echo", "sleep"]), rate=20, each_group=True)
    client.set_limit("c", ["echo"], rate=100.0, per=15 * 60, burst=5, group="acme")
    idle = dict(in_use=0, holding_for=None)
    assert client.flow_settings().limits == {
        "a": Limit("a", ("echo",), "", False, 3, None, None, None, **idle),
        "b": Limit("b", ("echo", "sleep"), None, True, None, 20, timedelta(seconds=1), 1, **idle),
        "c": Limit("c", ("echo",), "acme", False, None, 100, HOUR / 4, 5, **idle),
    }


def test_a_limit_holds_jobs_until_it_is_removed(client):
    client.set_limit("one", "sleep", concurrency=1, group="acme")
    running = client.submit("sleep", "1h", group="acme")
    reach(client, running, "running")
    held = client.submit("sleep", "0s", group="acme")
    assert reason_comes(client, held, "limited").limit == "one"
    wait_until(lambda: client.flow_settings().limits["one"].holding_for, "the limit to say so")
    assert client.flow_settings().limits["one"].in_use == 1

    client.remove_limit("one")
    client.wait(held, PATIENCE)
    with pytest.raises(NotFound):
        client.remove_limit("one")
    client.cancel(running)


@pytest.mark.parametrize(
    "selection, free",
    [
        (dict(), []),
        (dict(kind="echo"), [("sleep", "acme"), ("sleep", "")]),
        (dict(group="acme"), [("echo", ""), ("sleep", "")]),
        (dict(kind="echo", group=""), [("echo", "acme"), ("sleep", "acme"), ("sleep", "")]),
    ],
    ids=["all", "kind", "group", "kind's ungrouped"],
)
def test_a_pause_holds_what_it_selects_until_it_is_resumed(client, selection, free):
    client.pause(**selection)
    named = selection.get("kind", ""), selection.get("group")
    (hold,) = client.flow_settings().holds
    assert (hold.kind, hold.group, hold.until) == (*named, None)
    jobs = [client.submit(k, "0s", group=g) for k in ("echo", "sleep") for g in ("acme", "")]
    for job in jobs:
        if (job.kind, job.group) in free:
            client.wait(job, PATIENCE)
        else:
            why = client.why(job)
            assert (why.reason, why.kind, why.group, why.job.id) == ("paused", *named, job.id)
            assert hold.since <= job.created
    client.resume(**selection)
    assert {client.wait(job, PATIENCE).status for job in jobs} == {"succeeded"}
    assert client.flow_settings().holds == ()


def test_a_kinds_settings_add_up_until_they_are_cleared(client):
    client.set_kind("sleep", max_attempts="unlimited", backoff=2, max_crashes=4)
    settings = client.set_kind("sleep", max_backoff=HOUR, timeout=2 * HOUR)
    assert settings == KindSettings("sleep", "unlimited", timedelta(seconds=2), HOUR, 2 * HOUR, 4)
    assert client.flow_settings().kinds == {"sleep": settings}

    settings = client.set_kind("sleep", max_attempts=1, timeout=0.05, clear=True)
    assert settings == KindSettings("sleep", 1, None, None, timedelta(seconds=0.05), None)
    assert failure_of(client, client.submit("sleep", "1h")).attempt == 1


def test_weights_are_listed_unless_they_are_1(client):
    client.set_group("acme", weight=5)
    client.set_group("", weight=2)
    assert client.flow_settings().weights == {"acme": 5, "": 2}
    client.set_group("acme", weight=1)
    assert client.flow_settings().weights == {"": 2}


def test_the_settings_are_gathered_from_every_page(canned):
    canned.answers = [
        pb.ListFlowResponse(groups=[dict(group="a", weight=2)], next_page_token="more"),
        pb.ListFlowResponse(groups=[dict(group="b", weight=3)]),
    ]
    assert canned.client.flow_settings().weights == {"a": 2, "b": 3}
    assert [pb.ListFlowRequest.FromString(r).page_token for r in canned.requests] == ["", "more"]


@pytest.mark.parametrize("remove", ["remove_limit", "remove_schedule"])
def test_what_an_unanswered_try_removed_is_not_missing(canned, remove):
    canned.answers = [grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.NOT_FOUND]
    getattr(canned.client, remove)("gone")
    assert not canned.answers


def test_a_newer_servers_reason_is_unknown(canned):
    canned.answers = [pb.WhyResponse(reason=99, explanation="for a reason of its own")]
    why = canned.client.why("0123456789abcdef")
    assert (why.reason, str(why)) == ("unknown", "for a reason of its own")


def test_why_names_what_a_job_waits_for(client, shared_server):
    later = client.submit("echo", delay=HOUR)
    why = client.why(later)
    assert (why.reason, why.until) == ("scheduled", client.get(later).next_attempt)
    assert str(why) == why.explanation != ""
    assert client.why(client.cancel(later)).reason == "finished"

    workflow = client.submit("asks", key="k")
    behind = client.submit("asks", key="k")
    reason_comes(client, workflow.id, "no_worker")
    assert (client.why(behind).reason, client.why(behind).jobs) == ("blocked", (workflow.id,))
    client.cancel(behind)

    worker, gate = Worker(shared_server.address, concurrency=1), Gate()
    worker.handler("asks")(lambda job: gate(job) if job.payload else job.receive("answer"))
    with working(worker):
        wait_until(lambda: client.get(workflow).status != "queued", "the workflow to start")
        running = client.submit("asks", "hold")
        reason_comes(client, running, "running")
        assert reason_comes(client, workflow, "waiting").signals == ("answer",)
        queued = client.submit("asks", "next")
        assert client.why(queued).reason == "no_slot"
        gate.open()
        client.wait(queued, PATIENCE)
    client.cancel(workflow, force=True)
    with pytest.raises(NotFound):
        client.why("0123456789abcdef")


def test_the_servers_warnings_point_at_the_caller(client):
    changes = [
        (lambda: client.set_limit("typo", "ehco", concurrency=1), "ehco"),
        (lambda: client.set_kind("ehco", max_attempts=2), "ehco"),
        (lambda: client.pause(kind="ehco"), "ehco"),
        (lambda: client.resume(kind="echo"), "no pause"),
    ]
    for change, word in changes:
        with pytest.warns(ServerWarning, match=word) as caught:
            change()
        assert [each.filename for each in caught] == [__file__]
    assert "typo" in client.flow_settings().limits
    # The clean-up would be warned too.
    warnings.simplefilter("ignore", ServerWarning)


def test_settings_that_make_no_sense_are_refused(client):
    cases = [
        (Refused, "rate of 0", lambda: client.set_limit("n", "echo", rate=0)),
        (Refused, "needs a rate", lambda: client.set_limit("n", "echo", concurrency=1, burst=2)),
        (Refused, "period", lambda: client.set_limit("n", "echo", rate=1, per=math.inf)),
        (Refused, "period", lambda: client.set_limit("n", "echo", rate=1, per=0)),
        (Refused, "concurrency is 0", lambda: client.set_limit("n", "echo", concurrency=0)),
        (Refused, "weight", lambda: client.set_group("acme", weight=0)),
        (Refused, "backoff", lambda: client.set_kind("echo", backoff=0)),
        (Refused, "512", lambda: client.pause(group="x" * 513)),
        (ValueError, "concurrency", lambda: client.set_limit("n", "echo", concurrency=-1)),
        (ValueError, "whole", lambda: client.set_limit("n", "echo", rate=0.5)),
        (ValueError, "needs rate", lambda: client.set_limit("n", "echo", concurrency=1, per=60)),
        (ValueError, "not both", lambda: client.set_limit("n", "echo", group="", each_group=True)),
        (TypeError, "kind", lambda: client.pause(kind=None)),
        (TypeError, "group", lambda: client.set_group(None, weight=2)),
    ]
    for error, words, change in cases:
        with pytest.raises(error, match=words):
            change()
    left = client.flow_settings()
    assert not (left.limits or left.holds or left.kinds or left.weights)


def test_debounced_submissions_share_a_job_within_their_group(client):
    def submit(payload, group, window=HOUR):
        return client.submit("echo", payload, group=group, debounce=Debounce("d", window))

    first, other = submit("first", "acme"), submit("other", "globex")
    assert (first.status, first.group) == ("scheduled", "acme") and other.id != first.id
    assert submit("last", "acme", window=0.01).id == first.id
    assert client.wait(first, PATIENCE).result == b"last"
    assert client.get(other).payload == b"other"
    client.cancel(other)


def test_each_debounced_job_of_a_batch_gets_the_one_result(shared_server):
    # The first submission is merged into for as long as the pause keeps it from starting.
    specs = [JobSpec("echo", n, group="batch", debounce=Debounce("d", 0.01)) for n in range(50)]
    with client_of(shared_server) as client, ThreadPoolExecutor(1) as pool:
        client.pause(group="batch")
        first = client.submit("echo", group="batch", debounce=Debounce("d", 0.01))
        results = pool.submit(list, client.submit_many(specs, wait=True))
        wait_until(lambda: client.get(first).payload == b"49", "the last submission")
        client.resume(group="batch")
        assert [(job.id, job.result) for job in results.result(PATIENCE)] == [
            (first.id, b"49")
        ] * 50


def test_a_job_that_has_not_started_expires(client):
    job = failure_of(client, client.submit("unserved", expire_after=0.05))
    assert "it expired" in job.error
    assert result_of(client, "echo", "in time", expire_after=math.inf) == b"in time"


def test_jobs_that_make_no_sense_are_refused(client):
    cases = [
        (TypeError, "group must be a str", dict(group=None)),
        (TypeError, "gyre.Debounce", dict(debounce="d")),
        (TypeError, "key must be a str", dict(debounce=Debounce(7, 1))),
        (ValueError, "finite", dict(debounce=Debounce("d", math.inf))),
        (ValueError, "expire_after", dict(expire_after=-1)),
        (Refused, "512", dict(group="x" * 513)),
        (Refused, "expiry", dict(expire_after=0)),
        (Refused, "window", dict(debounce=Debounce("d", 0))),
        (Refused, "longest wait", dict(debounce=Debounce("d", 1, max_wait=0))),
        (Refused, "idempotency", dict(debounce=Debounce("d", 1), idempotency_key="i")),
    ]
    for error, words, options in cases:
        with pytest.raises(error, match=words):
            client.submit("echo", **options)


def test_each_of_many_jobs_keeps_its_group(shared_server):
    async def tell(job):
        return job.group

    worker = Worker(shared_server.address, concurrency=100)
    worker.handler("tell")(tell)
    groups = [("", "acme", f"tenant {n}")[n // 5 % 3] for n in range(3000)]
    with client_of(shared_server) as client, working(worker):
        jobs = client.submit_many((JobSpec("tell", group=group) for group in groups), wait=True)
        assert [(job.group, job.result.decode()) for job in jobs] == list(zip(groups, groups))
        assert {job.group for job in client.list(kind="tell")} == set(groups)


@pytest.fixture
def clocked(monkeypatch):
    monkeypatch.setenv("GYRE_BINARY", BINARY)
    with Server() as server:
        yield server


def succeeded(clocked):
    return len(list(clocked.client.list(status="succeeded")))


def test_a_test_server_settles_under_a_pause_and_lets_jobs_expire(clocked):
    clocked.client.pause(kind="echo")
    expiring = clocked.client.submit("echo", expire_after=HOUR)
    clocked.client.submit("echo")
    clocked.advance(2 * HOUR)
    assert clocked.client.get(expiring).status == "failed" and succeeded(clocked) == 0
    clocked.client.resume(kind="echo")
    clocked.settle()
    assert succeeded(clocked) == 1


def test_one_advance_of_a_test_server_uses_each_permit_of_a_rate(clocked):
    clocked.client.set_limit("hourly", "echo", rate=1, per=HOUR, each_group=True)
    list(clocked.client.submit_many(JobSpec("echo", group=group) for group in "ab" * 6))
    clocked.settle()
    assert succeeded(clocked) == 2
    clocked.advance(3.5 * HOUR)
    assert succeeded(clocked) == 8


def test_a_test_server_sees_an_async_steps_snooze_through(clocked):
    worker, step_ids = Worker(), []

    async def ask(job):
        step_ids.append(job.step_id)
        if len(step_ids) < 3:
            raise Snooze(HOUR, scope="group")

    @worker.handler("polite")
    async def polite(job):
        await job.step("ask", ask, job, max_attempts=1)

    clocked.work(worker, kill_after_entries=True)
    job = clocked.client.submit("polite", group="acme", max_attempts=1)
    clocked.settle()
    clocked.client.submit("echo", group="acme")
    clocked.advance(0.9 * HOUR)
    assert (len(step_ids), succeeded(clocked)) == (1, 0)
    clocked.advance(1.2 * HOUR)
    assert (len(step_ids), len(set(step_ids)), succeeded(clocked)) == (3, 1, 2)
    assert clocked.client.get(job).errors == ()


def test_a_snooze_checks_its_scope_and_can_be_pickled():
    with pytest.raises(ValueError, match="job, group, kind"):
        Snooze(1, scope="tenant")
    copy = pickle.loads(pickle.dumps(Snooze(3600, scope="group")))
    assert (copy.delay, copy.scope) == (HOUR, "group")
