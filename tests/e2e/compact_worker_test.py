"""Working in the compact form, in raw gRPC, as the comments in proto/ promise it."""

import grpc
import pytest
from compact import numbered, rows, submit, table
from gyre._proto import pb
from harness import PATIENCE, wait_until
from node import scrape, total
from python_support import client_of
from raw_worker import RawWorker, open_channel

pytest_plugins = ["compact"]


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
