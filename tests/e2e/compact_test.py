"""Submitting in the compact form, in raw gRPC, as the comments in proto/ promise it."""

import grpc
import pytest
from compact import BLOCKED, QUEUED, Stream, new_sender, numbered, stored_ids, submit, table
from grpc import StatusCode

pytest_plugins = ["compact"]


def test_tables_follow_jobs_and_sequences_run_on(shared_server, client, kind):
    def plain(sequences):
        return [dict(kind=kind, payload=payload) for payload in numbered(sequences)]

    with Stream(shared_server) as stream:
        tables = [table(kind, range(2, 5)), table(kind, []), table(kind, range(5, 9))]
        stream.send(jobs=plain(range(2)), tables=tables)
        stream.send(tables=[table(kind, range(9, 12))])
        stream.send(jobs=plain([12]))
        reports = stream.finish()
    assert [len(stream.reports[sequence]) for sequence in range(13)] == [1] * 13
    assert [client.get(report.job.id).payload for report in reports] == numbered(range(13))


def test_an_accepted_table_agrees_with_the_stored_jobs(shared_server, client, kind):
    shared = dict(kind=kind, priority=-7, metadata={"trace": "t"})
    with Stream(shared_server) as stream:
        stream.send(tables=[dict(shared=shared, payloads=[b""] * 20, keys=["one"] * 20)])
        reports = stream.finish()
    assert stream.received.accepted.ids
    assert [report.job.status for report in reports] == [QUEUED] + [BLOCKED] * 19
    for report in reports:
        job = client.get(report.job.id)
        assert (job.kind, job.key, job.priority, job.metadata) == (kind, "one", -7, {"trace": "t"})
        assert report.job.created.ToDatetime() == job.created.replace(tzinfo=None)
        assert report.job.unserved and job.unserved


def test_a_tables_delay_holds_for_each_job(shared_server, client):
    shared = dict(kind="echo", delay=dict(seconds=86_400))
    reports = submit(shared_server, tables=[dict(shared=shared, payloads=[b"a", b"b", b"c"])])
    assert [client.get(report.job.id).status for report in reports] == ["scheduled"] * 3
    assert all(report.job.HasField("next_attempt") for report in reports)


def test_keys_in_a_column_keep_each_actors_order(shared_server):
    keys = ["column a", "column b", "column c"] * 100
    jobs = [dict(kind="counter", key="column a", payload=b"1000")]
    tables = [dict(shared=dict(kind="counter"), payloads=[b"1"] * 300, keys=keys)]
    reports = submit(shared_server, jobs=jobs, tables=tables, wait=True)
    totals = [total for n in range(1, 101) for total in (1000 + n, n, n)]
    assert [int(report.job.result) for report in reports] == [1000, *totals]


@pytest.mark.parametrize("keys", [[], ["a", "b", "c"]], ids=["keyless", "keyed"])
def test_idempotency_keys_in_a_column(shared_server, kind, keys):
    def submit_as(sequences, names):
        tables = [table(kind, sequences, keys=keys, idempotency_keys=names)]
        return submit(shared_server, tables=tables)

    first = submit_as([0, 1, 2], ["x", "y", "z"])
    assert [(report.code, report.duplicate) for report in first] == [(0, False)] * 3
    same, other_payload, new = submit_as([0, 9, 2], ["x", "y", "new"])
    assert (same.duplicate, same.job.id) == (True, first[0].job.id)
    assert other_payload.code == StatusCode.ALREADY_EXISTS.value[0]
    assert not new.duplicate
    assert stored_ids(shared_server, kind) == sorted(report.job.id for report in (*first, new))


def test_wait_reports_each_outcome_after_its_acceptance(shared_server, client):
    failing = dict(shared=dict(kind="counter", max_attempts=1), payloads=[b"five"], keys=["bad"])
    with Stream(shared_server) as stream:
        stream.send(tables=[table("echo", range(50)), failing], wait=True)
        *echoes, failed = stream.finish()
    assert stream.received.succeeded.ids
    for *earlier, last in stream.reports.values():
        assert last.job.HasField("finished")
        early = [(report.job.id, report.job.HasField("finished")) for report in earlier]
        assert early in ([], [(last.job.id, False)])
    assert [report.job.result for report in echoes] == numbered(range(50))
    for report in echoes:
        job = client.get(report.job.id)
        assert report.job.attempt == job.attempt == 1
        assert report.job.created.ToDatetime() == job.created.replace(tzinfo=None)
        assert report.job.finished.ToDatetime() == job.finished.replace(tzinfo=None)
    assert failed.job.error == client.get(failed.job.id).error != ""


ONE_BAD_JOB = {
    "payload": (dict(payloads=[b"0", bytes(2**20 + 1), b"2"]), "--max-payload"),
    "key": (dict(keys=["a", "é" * 257, "a"]), "512"),
    "idempotency key": (dict(idempotency_keys=["a", "k" * 513, "b"]), "512"),
}


@pytest.mark.parametrize("case", ONE_BAD_JOB)
def test_one_job_of_a_table_is_refused_alone(shared_server, client, kind, case):
    columns, cause = ONE_BAD_JOB[case]
    before, bad, after = submit(shared_server, tables=[table(kind, range(3)) | columns])
    assert bad.code == StatusCode.INVALID_ARGUMENT.value[0] and cause in bad.message
    assert [client.get(report.job.id).payload for report in (before, after)] == [b"0", b"2"]
    assert stored_ids(shared_server, kind) == sorted([before.job.id, after.job.id])


def assert_batch_is_refused(server, kind, **batch):
    with pytest.raises(grpc.RpcError) as caught:
        submit(server, **batch)
    assert caught.value.code() == StatusCode.INVALID_ARGUMENT
    # Had any job been let in, it would be on disk by the time that a later one is.
    (later,) = submit(server, jobs=[dict(kind=kind)])
    assert stored_ids(server, kind) == [later.job.id]


MALFORMED_TABLES = {
    "too few keys": (dict(), dict(keys=["a"])),
    "too many keys": (dict(), dict(keys=["a", "b", "c"])),
    "too few idempotency keys": (dict(), dict(idempotency_keys=["a"])),
    "too many idempotency keys": (dict(), dict(idempotency_keys=["a", "b", "c"])),
    "shared payload": (dict(payload=b"p"), dict()),
    "shared key": (dict(key="k"), dict()),
    "shared idempotency key": (dict(idempotency_key="k"), dict()),
}


@pytest.mark.parametrize("case", MALFORMED_TABLES)
def test_no_job_is_accepted_of_a_batch_with_a_malformed_table(shared_server, kind, case):
    shared, columns = MALFORMED_TABLES[case]
    bad = dict(shared=dict(kind=kind, **shared), payloads=[b"", b""], **columns)
    tables = [table(kind, range(3)), bad]
    assert_batch_is_refused(shared_server, kind, jobs=[dict(kind=kind)], tables=tables)


def test_tables_count_toward_the_limit_of_a_batch(shared_server, kind):
    tables = [table(kind, range(5000)), table(kind, range(5000))]
    assert_batch_is_refused(shared_server, kind, jobs=[dict(kind=kind)], tables=tables)
    assert [report.code for report in submit(shared_server, tables=tables)] == [0] * 10_000


def test_sequences_that_would_wrap_are_refused(shared_server, kind):
    with Stream(shared_server, id=new_sender(), stream=1) as stream:
        stream.send(2**64 - 2, 2**64 - 2, tables=[table(kind, range(3))])
        with pytest.raises(grpc.RpcError, match="must be less than 2"):
            stream.finish()
    assert stored_ids(shared_server, kind) == []


def test_a_client_that_did_not_announce_the_form_never_gets_it(shared_server):
    with Stream(shared_server), Stream(shared_server, compact=False) as stream:
        stream.send(jobs=[dict(kind="echo", payload=b"p")] * 300, wait=True)
        reports = stream.finish()
    assert [(report.job.kind, report.job.result) for report in reports] == [("echo", b"p")] * 300
    assert [field.name for field, _ in stream.received.ListFields()] == ["reports"]
