"""The gRPC API through Python's client, which checks nothing before it sends."""

import actors_pb2 as actors
import grpc
import jobs_pb2 as jobs
import pytest
from grpc import StatusCode
from harness import PATIENCE, wait_until


class Api:
    def __init__(self, channel):
        self.channel = channel

    def call(self, module, method, timeout=PATIENCE, **fields):
        service = "Jobs" if module is jobs else "Actors"
        request = getattr(module, method + "Request")(**fields).SerializeToString()
        answer = self.channel.unary_unary(f"/gyre.v1.{service}/{method}")(request, timeout=timeout)
        return getattr(module, method + "Response").FromString(answer)

    def stream(self, *batches):
        """Sends the batches on one stream, and returns the last report on each sequence."""
        requests = (jobs.SubmitStreamRequest(**batch).SerializeToString() for batch in batches)
        call = self.channel.stream_stream("/gyre.v1.Jobs/SubmitStream")(requests, timeout=PATIENCE)
        responses = map(jobs.SubmitStreamResponse.FromString, call)
        return {report.sequence: report for each in responses for report in each.reports}


@pytest.fixture
def api(shared_server):
    with grpc.insecure_channel(shared_server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield Api(channel)


def refusal(call, *args, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(*args, **fields)
    return caught.value.code(), caught.value.details()


def test_health(api):
    # Field 1 of HealthCheckResponse is its status, and SERVING is 1.
    check = api.channel.unary_unary("/grpc.health.v1.Health/Check")
    assert check(b"", timeout=PATIENCE) == b"\x08\x01"
    for service in "Jobs Actors Workers Schedules Flow Search Access Admin".split():
        name = f"gyre.v1.{service}".encode()
        assert check(bytes([10, len(name)]) + name, timeout=PATIENCE) == b"\x08\x01"


def test_submit_wait_get_and_get_state(api):
    spec = dict(kind="counter", key="unary", payload=b"3", idempotency_key="x")
    first = api.call(jobs, "Submit", job=spec)
    finished = api.call(jobs, "Wait", id=first.job.id).job
    assert (finished.status, finished.result) == (jobs.JOB_STATUS_SUCCEEDED, b"3")
    assert api.call(jobs, "Get", id=first.job.id).job.payload == b"3"
    assert api.call(actors, "GetState", kind="counter", key="unary").state == b"3"

    again = api.call(jobs, "Submit", job=spec, wait=True)
    assert (first.duplicate, again.duplicate, again.job) == (False, True, finished)
    code, _ = refusal(api.call, jobs, "Submit", job={**spec, "payload": b"4"})
    assert code == StatusCode.ALREADY_EXISTS


def test_a_deadline_ends_the_wait_and_not_the_job(api):
    job_id = api.call(jobs, "Submit", job=dict(kind="sleep", payload=b"1h")).job.id
    code, _ = refusal(api.call, jobs, "Wait", id=job_id, timeout=0.2)
    assert code == StatusCode.DEADLINE_EXCEEDED
    wait_until(lambda: api.call(jobs, "Get", id=job_id).job.status == jobs.JOB_STATUS_RUNNING)


BAD_JOBS = {
    "no kind": (dict(), "kind"),
    "bad kind": (dict(kind="two words"), "kind"),
    "long kind": (dict(kind="k" * 65), "64"),
    "long key": (dict(kind="echo", key="é" * 257), "512"),
    "long idempotency key": (dict(kind="echo", idempotency_key="k" * 513), "512"),
    "oversized payload": (dict(kind="echo", payload=bytes(2**20 + 1)), "--max-payload"),
}


@pytest.mark.parametrize("case", BAD_JOBS)
def test_a_bad_job_is_refused_and_costs_no_other(api, case):
    bad, cause = BAD_JOBS[case]
    code, message = refusal(api.call, jobs, "Submit", job=bad)
    assert code == StatusCode.INVALID_ARGUMENT and cause in message

    good = dict(kind="counter", key=case)
    reports = api.stream(dict(jobs=[good, bad], wait=True), dict(jobs=[good], wait=True))
    assert (reports[1].code, reports[1].message) == (code.value[0], message)
    assert (reports[0].job.result, reports[2].job.result) == (b"1", b"2")


def test_a_job_at_every_limit_is_accepted(api):
    spec = dict(
        kind="aZ09_.:-" * 8, key="é" * 256, idempotency_key="k" * 512, payload=bytes(2**20)
    )
    job = api.call(jobs, "Get", id=api.call(jobs, "Submit", job=spec).job.id).job
    assert (job.kind, job.key, len(job.payload)) == (spec["kind"], spec["key"], 2**20)


def test_a_sender_may_resend(api):
    batch = [dict(kind="counter", key="resent"), dict(kind="echo")] * 3
    first = api.stream(dict(jobs=batch[:4], sender=dict(id=42)))
    again = api.stream(
        dict(
            jobs=batch[2:],
            wait=True,
            sender=dict(id=42, first_sequence=2, answered_below=2),
            resume_waits={0: first[0].job.id, 1: "0000000000000100"},
        )
    )
    assert [again[n].job.id for n in (0, 2, 3)] == [first[n].job.id for n in (0, 2, 3)]
    assert [again[n].job.result for n in (0, 2, 4)] == [b"1", b"2", b"3"]
    assert again[1].code == StatusCode.NOT_FOUND.value[0]


def test_a_resent_job_that_has_been_deleted_is_not_refused(gyre):
    server = gyre.serve("--kernels", 2, "--keep", "1s")
    batch = dict(jobs=[dict(kind="counter", key="k"), dict(kind="echo")], sender=dict(id=42))
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        api = Api(channel)
        first = api.stream(batch)
        wait_until(lambda: not server.run("list").text, "the jobs to expire")
        again, awaited = api.stream(batch), api.stream(batch | dict(wait=True))
    for n in 0, 1:
        assert (again[n].code, again[n].job.id) == (0, first[n].job.id)
        assert (again[n].job.kind, again[n].job.key) == (first[n].job.kind, first[n].job.key)
        assert awaited[n].code == StatusCode.NOT_FOUND.value[0]
        assert f"{first[n].job.id} was accepted" in awaited[n].message
    assert server.result("counter", "--key", "k") == b"2"


@pytest.mark.parametrize(
    "batch",
    [
        dict(jobs=[dict(kind="echo")] * 10_001),
        dict(jobs=[dict(kind="echo")], sender=dict(id=0)),
        dict(jobs=[dict(kind="echo")], sender=dict(id=1, first_sequence=70_000)),
    ],
    ids=["too many jobs", "sender without an id", "too far ahead"],
)
def test_a_bad_batch_ends_its_stream(api, batch):
    assert refusal(api.stream, batch)[0] == StatusCode.INVALID_ARGUMENT


@pytest.mark.parametrize(
    "rest", [b"\x0a\x03\x12\x01\xff", b"\x0a\x09\x0a"], ids=["not UTF-8", "cut"]
)
def test_no_job_of_a_malformed_batch_is_accepted(api, rest):
    batch = jobs.SubmitStreamRequest(jobs=[dict(kind="counter", key="malformed")])
    stream = api.channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
    code, why = refusal(list, stream(iter([batch.SerializeToString() + rest]), timeout=PATIENCE))
    assert code == StatusCode.INVALID_ARGUMENT and "malformed" in why
    probe = dict(kind="counter", key="malformed", payload=b"0")
    assert api.call(jobs, "Submit", job=probe, wait=True).job.result == b"0"


def test_unknown_fields_are_not_stored(server):
    # Groups of field 100, nested as deeply as a request allows and more so than a stored record.
    spec = jobs.JobSpec(kind="echo").SerializeToString() + b"\xa3\x06" * 99 + b"\xa4\x06" * 99
    request = b"\x0a" + bytes([len(spec) & 0x7F | 0x80, len(spec) >> 7]) + spec
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        channel.unary_unary("/gyre.v1.Jobs/Submit")(request, timeout=PATIENCE)
        list(channel.stream_stream("/gyre.v1.Jobs/SubmitStream")(iter([request]), timeout=PATIENCE))
        assert len(Api(channel).call(jobs, "List").jobs) == 2
