"""The compact form and marked resends, in raw gRPC, as the comments in proto/ promise them."""

import json
import queue
import random
import sqlite3
from collections import defaultdict
from contextlib import closing

import grpc
import pytest
from grpc import StatusCode
from gyre._proto import pb
from harness import PATIENCE, wait_until
from node import scrape, total, wait_for_kernels
from python_support import client_of
from raw_worker import RawWorker, open_channel

BLOCKED, QUEUED, SUCCEEDED = 1, 2, 4


def rows(*columns):
    return zip(*columns, strict=True)


def reports_in(response):
    """Both forms as Reports, in the order in which they are to be read."""

    def report(sequence, number, created_us, **fields):
        job = pb.Job(id=f"{number:016x}", **fields)
        job.created.FromMicroseconds(created_us)
        return pb.Report(sequence=sequence, job=job)

    table = response.accepted
    for *row, status, unserved in rows(
        table.sequences, table.ids, table.created_us, table.statuses, table.unserved
    ):
        assert status in (BLOCKED, QUEUED)
        yield report(*row, status=status, unserved=unserved)
    yield from response.reports
    table = response.succeeded
    for *row, finished_us, attempt, result in rows(
        table.sequences,
        table.ids,
        table.created_us,
        table.finished_us,
        table.attempts,
        table.results,
    ):
        outcome = report(*row, status=SUCCEEDED, attempt=attempt, result=result)
        outcome.job.finished.FromMicroseconds(finished_us)
        yield outcome


class Stream:
    """One SubmitStream. With `compact`, it starts by waiting for the server to allow that form."""

    def __init__(self, server, compact=True, **sender):
        self.sender = sender
        self.received = pb.SubmitStreamResponse()  # Every response, merged.
        self.reports = defaultdict(list)
        self._requests = queue.SimpleQueue()
        self._channel = open_channel(server)
        method = self._channel.stream_stream("/gyre.v1.Jobs/SubmitStream")
        self._call = method(iter(self._requests.get, None), timeout=PATIENCE)
        if compact:
            self.send(compact=True)
            while not self.received.compact:
                self._take(next(self._call))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        self._requests.put(None)

    def send(self, first=0, answered_below=0, **fields):
        if self.sender:
            fields["sender"] = dict(
                self.sender, first_sequence=first, answered_below=answered_below
            )
        self._requests.put(pb.SubmitStreamRequest(**fields).SerializeToString())

    def ids(self, sequences):
        """Waits for these jobs to be accepted."""
        for sequence in sequences:
            while sequence not in self.reports:
                self._take(next(self._call))
            assert self.reports[sequence][0].code == 0, self.reports[sequence]
        return [self.reports[sequence][0].job.id for sequence in sequences]

    def finish(self):
        """Reads the stream to its end, and returns each job's last report, by sequence."""
        self._requests.put(None)
        for response in self._call:
            self._take(response)
        return [self.reports[sequence][-1] for sequence in sorted(self.reports)]

    def _take(self, data):
        self.received.MergeFromString(data)
        for report in reports_in(pb.SubmitStreamResponse.FromString(data)):
            self.reports[report.sequence].append(report)


def submit(server, **batch):
    with Stream(server) as stream:
        stream.send(**batch)
        return stream.finish()


def numbered(sequences):
    return [b"%d" % sequence for sequence in sequences]


def table(kind, sequences, **columns):
    """Each job's payload is its sequence."""
    return dict(shared=dict(kind=kind), payloads=numbered(sequences), **columns)


def new_sender():
    return random.getrandbits(63) + 1


def stored_ids(server, kind):
    with client_of(server) as client:
        return sorted(job.id for job in client.list(kind=kind))


@pytest.fixture(scope="module", autouse=True)
def the_server_agrees(running_server):
    """Otherwise each test would wait for that until its patience ran out."""
    with Stream(running_server, compact=False) as stream:
        stream.send(compact=True, jobs=[dict(kind="echo")])
        stream.finish()
    assert stream.received.compact, "the server did not answer `compact`"


@pytest.fixture
def kind(request):
    """One of this test's own, which nobody serves."""
    return f"kind-{random.Random(request.node.name).getrandbits(64):x}"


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


def send_in_cuts(stream, kind, *cuts):
    """Sends the jobs from the first cut to the last, as tables and as plain jobs in turn."""
    for index, (first, end) in enumerate(zip(cuts, cuts[1:])):
        if index % 2 == 0:
            stream.send(first, cuts[0], tables=[table(kind, range(first, end))])
        else:
            jobs = [dict(kind=kind, payload=payload) for payload in numbered(range(first, end))]
            stream.send(first, cuts[0], jobs=jobs)


@pytest.mark.parametrize("killed", [False, True], ids=["same server", "after a kill"])
def test_keyless_jobs_that_are_resent_get_their_first_ids(server, kind, killed):
    sender = new_sender()
    with Stream(server, id=sender, stream=1) as stream:
        send_in_cuts(stream, kind, 0, 300, 307, 700)
        first = stream.ids(range(700))
    if killed:
        server.kill()
        server.start()
    # It had sent 50 more, which never arrived, and it goes on with new ones.
    with Stream(server, id=sender, stream=2, sent_below=750) as stream:
        send_in_cuts(stream, kind, 5, 6, 255, 513, 690, 800)
        second = stream.ids(range(5, 800))
    assert second[:695] == first[5:]
    with Stream(server, id=sender, stream=3, sent_below=800) as stream:
        send_in_cuts(stream, kind, 600, 800)
        assert stream.ids(range(600, 800)) == second[595:]
    assert stored_ids(server, kind) == sorted(first[:5] + second)
    with client_of(server) as client:
        assert [client.get(job).payload for job in second[::53]] == numbered(range(5, 800, 53))


@pytest.mark.parametrize("moved_on", [False, True], ids=["unanswered", "answered"])
def test_jobs_that_come_late_on_an_old_stream_are_not_accepted_twice(shared_server, kind, moved_on):
    sender = new_sender()
    with Stream(shared_server, id=sender, stream=1) as old:
        with Stream(shared_server, id=sender, stream=2, sent_below=600) as new:
            send_in_cuts(new, kind, 0, 100, 600)
            ids = new.ids(range(600))
            if moved_on:
                send_in_cuts(new, kind, 600, 1200)
                ids += new.ids(range(600, 1200))
        send_in_cuts(old, kind, 0, 16, 300, 600)
        # The server may repeat the ids, refuse the jobs or end the stream.
        try:
            old.finish()
        except grpc.RpcError as ending:
            assert ending.code() != StatusCode.DEADLINE_EXCEEDED
    for sequence, (report,) in old.reports.items():
        assert report.code or report.job.id == ids[sequence]
    assert stored_ids(shared_server, kind) == sorted(ids)


def test_the_command_leaves_no_receipts_for_a_large_file(gyre):
    server = gyre.serve("--kernels", 2)
    lines = "".join(json.dumps({"kind": "idle", "key": str(n % 7)}) + "\n" for n in range(5000))
    server.run("submit", "--file", "-", stdin=lines.encode())

    def forgotten():
        with closing(sqlite3.connect(f"file:{server.store}/tables.db?mode=ro", uri=True)) as tables:
            sizes = [size for size, in tables.execute("SELECT length(receipts) FROM receipts")]
        return 0 < len(sizes) <= 7 and max(sizes) < 10

    wait_until(forgotten, "a checkpoint")


def test_a_short_burst_of_a_marked_sender_reaches_both_kernels(gyre):
    server = gyre.serve("--kernels", 2, "--enable", "spin")
    wait_for_kernels(server, 2)
    with Stream(server, id=new_sender(), stream=1) as stream:
        stream.send(tables=[dict(shared=dict(kind="spin"), payloads=[b"1ms"] * 16)])
        ids = stream.ids(range(16))
    # A new server gives one kernel the lower half of the partitions.
    assert {int(job[-2:], 16) // 128 for job in ids} == {0, 1}


def test_a_client_that_did_not_announce_the_form_never_gets_it(shared_server):
    with Stream(shared_server), Stream(shared_server, compact=False) as stream:
        stream.send(jobs=[dict(kind="echo", payload=b"p")] * 300, wait=True)
        reports = stream.finish()
    assert [(report.job.kind, report.job.result) for report in reports] == [("echo", b"p")] * 300
    assert [field.name for field, _ in stream.received.ListFields()] == ["reports"]


class CompactWorker(RawWorker):
    def __init__(self, server, kind):
        super().__init__(server)
        self.send(hello=dict(kinds=[kind], compact=True), slots=100)
        self.heartbeats = True
        self.welcomed()
        assert self.received.welcome.compact
        self._known = set()

    def take(self, count):
        """The next assignments, from either form."""

        def new():
            return [each for each in self._assignments() if named(each.lease) not in self._known]

        wait_until(lambda: len(new()) >= count, f"{count} assignments")
        assert len(taken := new()) == count
        self._known.update(named(each.lease) for each in taken)
        return taken

    def succeed(self, assignments, **columns):
        leases = dict(
            jobs=[int(each.lease.job, 16) for each in assignments],
            numbers=[each.lease.number for each in assignments],
        )
        self.send(successes=[dict(leases=leases, **columns)])

    def refusals(self, assignments):
        """Waits for their receipts, in either form."""

        def receipts():
            received = self._snapshot()
            recorded = {lease: "" for lease in leases_in(received.recorded)}
            return recorded | {named(each.lease): each.refusal for each in received.receipts}

        leases = [named(each.lease) for each in assignments]
        wait_until(lambda: receipts().keys() >= set(leases), "the receipts")
        return list(map(receipts().get, leases))

    def _snapshot(self):
        with self.lock:
            return pb.WorkResponse.FromString(self.received.SerializeToString())

    def _assignments(self):
        received = self._snapshot()
        yield from received.assignments
        for each in received.tables:
            shared, count = each.shared, len(each.payloads)
            assert not (shared.HasField("lease") or shared.key or shared.payload or shared.state)
            actors = list(rows(each.keys, each.states)) or [("", b"")] * count
            for (job, number), payload, (key, state) in rows(
                leases_in(each.leases), each.payloads, actors
            ):
                lease = dict(job=job, number=number)
                assignment = pb.Assignment(lease=lease, key=key, payload=payload, state=state)
                assignment.MergeFrom(shared)
                yield assignment


def named(lease):
    return lease.job, lease.number


def leases_in(leases):
    return [(f"{job:016x}", number) for job, number in rows(leases.jobs, leases.numbers)]


def test_a_compact_worker_gets_tables_and_sends_results_or_none(shared_server, client, kind):
    shared = dict(kind=kind, metadata={"trace": "t"}, timeout=dict(seconds=3600))
    tables = [dict(shared=shared, payloads=numbered(range(40))), table(kind, range(40, 60))]
    ids = [report.job.id for report in submit(shared_server, tables=tables)]
    with CompactWorker(shared_server, kind) as worker:
        given = sorted(worker.take(60), key=lambda each: int(each.payload))
        assert worker.received.tables
        assert [(each.lease.job, each.payload) for each in given] == list(
            zip(ids, numbered(range(60)))
        )
        assert {(each.kind, each.key, each.state, each.attempt) for each in given} == {
            (kind, "", b"", 1)
        }
        assert [dict(each.metadata) for each in given] == [{"trace": "t"}] * 40 + [{}] * 20
        assert [each.timeout.seconds for each in given] == [3600] * 40 + [300] * 20

        worker.succeed(given[::2], results=[b"of " + each.payload for each in given[::2]])
        worker.succeed(given[1::2])
        assert worker.refusals(given) == [""] * 60
        assert worker.received.recorded.jobs
    jobs = [client.get(job) for job in ids]
    assert {job.status for job in jobs} == {"succeeded"}
    assert [job.result for job in jobs] == [b"" if n % 2 else b"of %d" % n for n in range(60)]


def in_order_of_ids(assignments):
    """By partition first, so that neighbours in a run are neighbours here."""
    return sorted(assignments, key=lambda each: (each.lease.job[-2:], each.lease.job))


@pytest.mark.parametrize("from_disk", [False, True])
def test_each_job_of_a_run_keeps_its_own_fate(gyre, from_disk):
    server = gyre.serve("--kernels=1")
    ids = [report.job.id for report in submit(server, tables=[table("work", range(100))])]
    if from_disk:
        server.stop()
        server.start()
    with CompactWorker(server, "work") as worker:
        given = in_order_of_ids(worker.take(100))
        assert {each.lease.job: each.payload for each in given} == dict(
            zip(ids, numbered(range(100)))
        )
        results = [b"of " + each.payload for each in given]
        worker.succeed(given[:30], results=results[:30])
        worker.succeed(given[30:60])
        worker.send(outcomes=[dict(lease=given[60].lease, failure=dict(permanent=True))])
        worker.succeed(given[61:], results=results[61:])
        assert worker.refusals(given) == [""] * 100
    expected = [("succeeded", result) for result in results]
    expected[30:60] = [("succeeded", b"")] * 30
    expected[60] = ("failed", b"")

    def fates():
        with client_of(server) as client:
            jobs = [client.get(each.lease.job) for each in given]
        assert [(job.payload, job.attempt) for job in jobs] == [(each.payload, 1) for each in given]
        return [(job.status, job.result or b"") for job in jobs]

    assert fates() == expected
    counts = scrape(server)
    assert total(counts, "gyre_jobs_finished_total", 'kind="work"', 'outcome="succeeded"') == 99
    assert total(counts, "gyre_job_run_seconds_count", 'kind="work"') == 100
    assert total(counts, "gyre_job_wait_seconds_count", 'kind="work"') == 100
    server.kill()
    server.start()
    assert fates() == expected


def test_a_success_table_sets_keeps_or_deletes_states(shared_server, client, kind):
    keys = [f"actor {n}" for n in range(10)]
    with CompactWorker(shared_server, kind) as worker:

        def turn(**columns):
            """Runs a job of each actor, and returns the states that they were given."""
            submit(shared_server, tables=[table(kind, range(10), keys=keys)])
            given = sorted(worker.take(10), key=lambda each: each.key)
            assert [(each.key, each.payload) for each in given] == list(
                zip(keys, numbered(range(10)))
            )
            worker.succeed(given, **columns)
            assert worker.refusals(given) == [""] * 10
            return [each.state for each in given]

        states = numbered(range(100, 110))
        assert turn(states=states) == [b""] * 10
        assert turn(results=[b"r"] * 10) == states
        assert turn(results=[b"r"] * 10, states=[b"", b"new"] * 5) == states
    assert [client.state(kind, key).data for key in keys] == [b"", b"new"] * 5


def test_a_stale_lease_in_a_table_is_refused_alone(shared_server, client, kind):
    submit(shared_server, tables=[table(kind, range(5))])
    with CompactWorker(shared_server, kind) as worker:
        given = worker.take(5)
        stale = given[2].lease
        client.cancel(stale.job)
        assert worker.next("revocations").lease == stale
        worker.succeed(given, results=[b"r"] * 5)
        assert list(map(bool, worker.refusals(given))) == [False, False, True, False, False]
        assert named(stale) not in leases_in(worker.received.recorded)
    statuses = [client.get(each.lease.job).status for each in given]
    assert statuses == ["succeeded", "succeeded", "cancelled", "succeeded", "succeeded"]


def test_a_flood_of_empty_tables_is_refused(shared_server, kind):
    # Field 5, with a length of 0.
    flood = pb.WorkRequest(hello=dict(kinds=[kind])).SerializeToString() + b"\x2a\x00" * 1_000_000
    with open_channel(shared_server) as channel:
        call = channel.stream_stream("/gyre.v1.Workers/Work")(iter([flood]), timeout=PATIENCE)
        with pytest.raises(grpc.RpcError, match="over the limit of 50000"):
            list(call)


def test_a_worker_that_did_not_announce_the_form_never_gets_it(shared_server, kind):
    submit(shared_server, tables=[table(kind, range(40))])
    with RawWorker(shared_server, kind, slots=40) as worker:
        leases = [worker.next("assignments").lease for _ in range(40)]
        worker.send(outcomes=[dict(lease=lease, success={}) for lease in leases])
        assert [worker.next("receipts").refusal for _ in leases] == [""] * 40
        received = worker.received
        assert not (received.welcome.compact or received.tables or received.HasField("recorded"))
