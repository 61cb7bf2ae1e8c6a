"""What the Python package sends, and makes of the answers, with and without the compact form."""

import asyncio
import itertools
import queue
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone

import pytest
from gyre import (
    Debounce,
    JobFailed,
    JobInfo,
    JobSpec,
    Permanent,
    Refused,
    RetryAfter,
    Snooze,
    Worker,
)
from gyre._compact import add_jobs, job_row
from gyre._proto import pb
from harness import PATIENCE
from python_support import client_of, working
from scripted_server import ScriptedServer

BLOCKED, QUEUED, SUCCEEDED = 1, 2, 4
CREATED = datetime(2030, 1, 2, 3, 4, 5, 678_901, timezone.utc)
CREATED_US = 1_893_553_445_678_901
# An id with this added has its highest bit set, and letters among its digits.
HIGH = 0xFEDC_0000_0000_0000


@pytest.fixture
def scripted():
    with ScriptedServer() as server:
        yield server


class Bulk:
    """A submit_many on a thread, whose input comes when the test gives it."""

    def __init__(self, client, pool, wait):
        self._specs = queue.SimpleQueue()
        jobs = client.submit_many(iter(self._specs.get, None), wait=wait, return_errors=True)
        self._results = pool.submit(list, jobs)

    def give(self, *specs):
        for spec in specs:
            self._specs.put(spec)

    def results(self):
        self.give(None)
        return self._results.result(PATIENCE)


@pytest.fixture
def bulk(scripted):
    started = []

    def start(wait=False):
        started.append(Bulk(client, pool, wait))
        return started[-1]

    with ThreadPoolExecutor(1) as pool, client_of(scripted) as client:
        yield start
        for each in started:
            each.give(None)


def jobs_in(batch):
    yield from batch.jobs
    for table in batch.tables:
        assert not (table.shared.payload or table.shared.key or table.shared.idempotency_key)
        none = [""] * len(table.payloads)
        for payload, key, idempotency_key in zip(
            table.payloads, table.keys or none, table.idempotency_keys or none, strict=True
        ):
            job = pb.JobSpec(payload=payload, key=key, idempotency_key=idempotency_key)
            job.MergeFrom(table.shared)
            yield job


def read_jobs(stream, count):
    """The batches that hold the next jobs, however they were cut, and the jobs by sequence."""
    batches, jobs = [], {}
    while len(jobs) < count:
        batches.append(stream.read())
        jobs.update(enumerate(jobs_in(batches[-1]), batches[-1].sender.first_sequence))
    return batches, jobs


def accepted(*sequences):
    return dict(
        sequences=sequences,
        ids=[HIGH + sequence for sequence in sequences],
        created_us=[CREATED_US] * len(sequences),
        statuses=[QUEUED] * len(sequences),
        unserved=[False] * len(sequences),
    )


def id_of(sequence):
    return f"{HIGH + sequence:x}"


def report(sequence, **job):
    return dict(sequence=sequence, job={"id": id_of(sequence), "status": QUEUED, **job})


def info(job_id, kind, status, **fields):
    blank = dict(key="", attempt=0, priority=0, result=b"", error="", finished=None, payload=b"")
    blank |= dict(next_attempt=None, unserved=False, metadata={}, errors=())
    return JobInfo(id=job_id, kind=kind, status=status, created=CREATED, **blank | fields)


def begin(scripted, submission, compact):
    """Returns a stream whose first response the client has read, and the next sequence."""
    submission.give(JobSpec("filler"))
    stream = scripted.accept()
    batch = stream.read()
    assert batch.compact and not batch.tables
    # A batch shows what the client has read, so jobs are sent until one shows an answer.
    for sequence in itertools.count():
        outcome = report(sequence, status=SUCCEEDED, finished={})
        stream.write(compact=compact and sequence == 0, reports=[outcome])
        if batch.sender.answered_below > 0:
            return stream, sequence + 1
        submission.give(JobSpec("filler"))
        batch = stream.read()


VARIED = [
    (JobSpec("a", "1"), dict(kind="a", payload=b"1")),
    (JobSpec("a"), dict(kind="a")),
    (JobSpec("a", [2], key="é"), dict(kind="a", payload=b"[2]", key="é")),
    (JobSpec("a", key="k", idempotency_key="i"), dict(kind="a", key="k", idempotency_key="i")),
    (JobSpec("a", idempotency_key="j"), dict(kind="a", idempotency_key="j")),
    (JobSpec("b", "3"), dict(kind="b", payload=b"3")),
    (JobSpec("b", "4", priority=-1), dict(kind="b", payload=b"4", priority=-1)),
    (JobSpec("b", delay=0), dict(kind="b", delay={})),
    (JobSpec("b", at=CREATED), dict(kind="b", at=dict(seconds=1_893_553_445, nanos=678_901_000))),
    (JobSpec("b", max_attempts=2), dict(kind="b", max_attempts=2)),
    (JobSpec("b", timeout=9), dict(kind="b", timeout=dict(seconds=9))),
    (JobSpec("b", metadata={"m": "1"}), dict(kind="b", metadata={"m": "1"})),
    (JobSpec("b", metadata={"m": "2"}), dict(kind="b", metadata={"m": "2"})),
    (JobSpec("b", group="g"), dict(kind="b", group="g")),
    (JobSpec("b", group="é"), dict(kind="b", group="é")),
    (JobSpec("b", group="é", priority=1), dict(kind="b", group="é", priority=1)),
    (JobSpec("b", expire_after=7), dict(kind="b", expire_after=dict(seconds=7))),
    (
        JobSpec("b", debounce=Debounce("d", 2, max_wait=3)),
        dict(kind="b", debounce=dict(key="d", window=dict(seconds=2), max_wait=dict(seconds=3))),
    ),
    (JobSpec("b"), dict(kind="b")),
]


@pytest.mark.parametrize("compact", [False, True], ids=["never allowed", "allowed"])
def test_jobs_arrive_whole_and_in_order(scripted, bulk, compact):
    submission = bulk()
    stream, first = begin(scripted, submission, compact)
    submission.give(*(spec for spec, _ in VARIED))
    batches, jobs = read_jobs(stream, len(VARIED))
    assert jobs == {n: pb.JobSpec(**fields) for n, (_, fields) in enumerate(VARIED, first)}
    assert {(bool(batch.jobs), bool(batch.tables)) for batch in batches} == {(not compact, compact)}
    assert {(batch.sender.stream, batch.sender.sent_below) for batch in batches} == {(1, 0)}
    stream.write(reports=[report(sequence) for sequence in jobs])
    assert [job.id for job in submission.results()[first:]] == list(map(id_of, jobs))


def test_neighbours_that_are_alike_share_a_table():
    specs = [JobSpec("a", n, key=str(n), metadata={"m": "1"}) for n in range(3)]
    request = pb.SubmitStreamRequest()
    add_jobs(request, map(job_row, [*specs, JobSpec("a"), JobSpec("a")]), compact=True)
    shared = dict(kind="a", metadata={"m": "1"})
    assert list(request.tables) == [
        pb.JobTable(shared=shared, payloads=[b"0", b"1", b"2"], keys=["0", "1", "2"]),
        pb.JobTable(shared=dict(kind="a"), payloads=[b"", b""]),
    ]


def test_a_table_ends_where_the_group_changes():
    request = pb.SubmitStreamRequest()
    add_jobs(request, (job_row(JobSpec("a", group=group)) for group in "xxxyyx"), compact=True)
    sizes = [(table.shared.group, len(table.payloads)) for table in request.tables]
    assert sizes == [("x", 3), ("y", 2), ("x", 1)]


def test_an_accepted_table_and_reports_in_one_response(scripted, bulk):
    submission = bulk()
    submission.give(JobSpec("a", key="k", priority=5), JobSpec("b"), JobSpec("c", "p", group="g"))
    stream = scripted.accept()
    read_jobs(stream, 3)
    table = accepted(2, 0) | dict(ids=[7, HIGH], statuses=[QUEUED, BLOCKED], unserved=[True, False])
    stream.write(compact=True, accepted=table, reports=[dict(sequence=1, code=3, message="no")])
    first, refusal, last = submission.results()
    assert first == info("fedc000000000000", "a", "blocked", key="k", priority=5)
    assert isinstance(refusal, Refused) and refusal.code == "INVALID_ARGUMENT"
    assert last == info("0000000000000007", "c", "queued", unserved=True, group="g")


def test_outcomes_in_a_table_follow_acceptances_in_either_form(scripted, bulk):
    submission = bulk(wait=True)
    submission.give(*(JobSpec("a", key=f"k{n}", priority=n) for n in range(3)))
    stream = scripted.accept()
    read_jobs(stream, 3)
    succeeded = dict(
        sequences=[0, 1, 2],
        ids=[HIGH, HIGH + 1, HIGH + 2],
        created_us=[CREATED_US] * 3,
        finished_us=[CREATED_US + 1] * 3,
        attempts=[1, 2, 3],
        results=[b"0", b"1", b"2"],
    )
    # The last job's acceptance and its outcome are one report.
    stream.write(compact=True, accepted=accepted(0), reports=[report(1)], succeeded=succeeded)
    done = dict(kind="a", status="succeeded", finished=CREATED.replace(microsecond=678_902))
    assert submission.results() == [
        info(id_of(n), key=f"k{n}", priority=n, attempt=n + 1, result=b"%d" % n, **done)
        for n in range(3)
    ]


def test_resends_are_marked_and_each_stream_settles_its_own_form(scripted, bulk):
    def marks(batches):
        (one,) = {(b.sender.id, b.sender.stream, b.sender.sent_below) for b in batches}
        return one

    submission = bulk(wait=True)
    stream, n = begin(scripted, submission, compact=True)
    submission.give(*(JobSpec("a", payload) for payload in "xyz"))
    batches, sent = read_jobs(stream, 3)
    sender = batches[0].sender.id
    assert marks(batches) == (sender, 1, 0) and batches[0].tables
    stream.write(accepted=accepted(n + 1))
    stream.break_off()

    stream = scripted.accept()
    submission.give(JobSpec("a", "new"))
    batches, resent = read_jobs(stream, 3)
    assert resent == {n: sent[n], n + 2: sent[n + 2], n + 3: pb.JobSpec(kind="a", payload=b"new")}
    assert marks(batches) == (sender, 2, n + 3)
    assert batches[0].compact and not any(batch.tables for batch in batches)
    assert dict(batches[0].resume_waits) == {n + 1: id_of(n + 1)}
    stream.break_off()

    stream = scripted.accept()
    batches, again = read_jobs(stream, 3)
    assert (again, marks(batches)) == (resent, (sender, 3, n + 4))
    stream.write(reports=[report(n + i, status=SUCCEEDED, finished={}) for i in range(4)])
    assert [job.id for job in submission.results()[n:]] == [id_of(n + i) for i in range(4)]


def welcome(scripted, compact):
    """Returns a worker's next stream, and its hello."""
    stream = scripted.accept()
    hello = stream.read().hello
    terms = dict(heartbeat=dict(seconds=3600), max_payload_bytes=2**20, compact=compact)
    stream.write(welcome=terms)
    return stream, hello


def lease(n):
    return dict(job=id_of(n), number=100 + n)


def leases(*numbers):
    return dict(jobs=[HIGH + n for n in numbers], numbers=[100 + n for n in numbers])


def read_outcomes(stream, count):
    """The next outcomes by their leases' numbers, and those of the numbers that came in tables."""
    outcomes, in_tables = {}, set()
    while len(outcomes) < count:
        request = stream.read()
        outcomes.update((each.lease.number - 100, each) for each in request.outcomes)
        for table in request.successes:
            size = len(table.leases.jobs)
            for job, number, result, state in zip(
                table.leases.jobs,
                table.leases.numbers,
                table.results or [b""] * size,
                table.states or [None] * size,
                strict=True,
            ):
                outcomes[number - 100] = pb.Outcome(
                    lease=dict(job=f"{job:016x}", number=number),
                    success=dict(result=result, state=state),
                )
                in_tables.add(number - 100)
    return outcomes, in_tables


def worker_of(scripted, handler, style="plain"):
    async def awaited(job):
        return handler(job)

    worker = Worker(scripted.address)
    worker.handler("a")(handler if style == "plain" else awaited)
    return working(worker)


@pytest.mark.parametrize("style", ["plain", "async"])
def test_a_handler_gets_assignments_of_either_form(scripted, style):
    seen = {}

    def handle(job):
        seen[job.id] = job.kind, job.key, job.payload, job.state, job.attempt, dict(job.metadata)
        job.metadata["m"] = "a neighbour must not see this"

    with worker_of(scripted, handle, style):
        stream, hello = welcome(scripted, compact=True)
        assert hello.compact
        shared = dict(kind="a", attempt=2, metadata={"m": "1"})
        keyless = dict(shared=shared, leases=leases(0, 1), payloads=[b"0", b"1"])
        keyed = dict(shared=dict(kind="a", attempt=1), leases=leases(2, 3), payloads=[b"", b"3"])
        keyed |= dict(keys=["x", "y"], states=[b"s", b""])
        alone = dict(shared, lease=lease(4), key="z", payload=b"4", state=b"t")
        stream.write(tables=[keyless, keyed], assignments=[alone])
        read_outcomes(stream, 5)
        stream.write(recorded=leases(*range(5)))
    assert seen == {
        id_of(0): ("a", "", b"0", b"", 2, {"m": "1"}),
        id_of(1): ("a", "", b"1", b"", 2, {"m": "1"}),
        id_of(2): ("a", "x", b"", b"s", 1, {}),
        id_of(3): ("a", "y", b"3", b"", 1, {}),
        id_of(4): ("a", "z", b"4", b"t", 2, {"m": "1"}),
    }


def test_a_handler_gets_its_group_from_either_form(scripted):
    with worker_of(scripted, lambda job: job.group):
        stream, _ = welcome(scripted, compact=True)
        table = dict(shared=dict(kind="a", group="x"), leases=leases(0, 1), payloads=[b"", b""])
        alone = [dict(lease=lease(2), kind="a", group="y"), dict(lease=lease(3), kind="a")]
        stream.write(tables=[table], assignments=alone)
        outcomes, _ = read_outcomes(stream, 4)
        stream.write(recorded=leases(*range(4)))
    assert [outcomes[n].success.result for n in range(4)] == [b"x", b"x", b"y", b""]


def test_several_errors_are_a_snooze_only_if_each_is(scripted):
    no_snooze, of_job, of_group, of_kind = range(4)
    cases = [
        ([Snooze(-1)], (of_job, 0, False)),
        ([Snooze(5, "kind"), Snooze(9, "group")], (of_group, 9, False)),
        ([Snooze(9), Snooze(9, "kind")], (of_kind, 9, False)),
        ([Snooze(9, "kind"), OSError()], (no_snooze, 9, False)),
        ([Snooze(5), RetryAfter(9)], (no_snooze, 9, False)),
        ([Snooze(5), Permanent()], (no_snooze, 0, True)),
    ]

    def handle(job):
        raise ExceptionGroup("several", cases[int(job.payload)][0])

    with worker_of(scripted, handle):
        stream, _ = welcome(scripted, compact=True)
        numbers = range(len(cases))
        stream.write(
            assignments=[dict(lease=lease(n), kind="a", payload=b"%d" % n) for n in numbers]
        )
        outcomes, _ = read_outcomes(stream, len(cases))
        stream.write(recorded=leases(*numbers))
    failures = [outcomes[n].failure for n in numbers]
    sent = [(each.snooze, each.retry_after.seconds, each.permanent) for each in failures]
    assert sent == [expected for _, expected in cases]


ENDINGS = [
    (lambda job: None, dict(success={})),
    (lambda job: "r", dict(success=dict(result=b"r"))),
    (lambda job: job.set_state("s") or "r", dict(success=dict(result=b"r", state=b"s"))),
    (lambda job: job.set_state(None), dict(success=dict(state=b""))),
    (lambda job: job.send("b"), dict(success=dict(follow_ups=[dict(kind="b")]))),
    (lambda job: job.emit("e"), dict(success=dict(events=[b"e"]))),
]


def assign_endings(stream):
    """Returns the outcomes that are to come."""
    given = [dict(lease=lease(n), kind="a", payload=b"%d" % n) for n in range(len(ENDINGS))]
    stream.write(assignments=given)
    return {n: pb.Outcome(lease=lease(n), **ending) for n, (_, ending) in enumerate(ENDINGS)}


def end_as_told(job):
    return ENDINGS[int(job.payload)][0](job)


@pytest.mark.parametrize("compact", [False, True], ids=["never allowed", "allowed"])
def test_only_simple_successes_go_in_tables(scripted, compact):
    with worker_of(scripted, end_as_told, "async"):
        stream, _ = welcome(scripted, compact)
        expected = assign_endings(stream)
        assert read_outcomes(stream, 6) == (expected, {0, 1, 2, 3} if compact else set())
        stream.write(receipts=[dict(lease=lease(n)) for n in expected])


def test_outcomes_without_a_receipt_are_resent_in_the_new_streams_form(scripted):
    with worker_of(scripted, end_as_told):
        stream, _ = welcome(scripted, compact=True)
        owed = assign_endings(stream)
        read_outcomes(stream, 6)
        stream.write(recorded=leases(0, 4), receipts=[dict(lease=lease(1), refusal="stale")])
        owed = {n: owed[n] for n in (2, 3, 5)}
        for compact, in_tables in (False, set()), (True, {2, 3}):
            stream.break_off()
            stream, hello = welcome(scripted, compact)
            assert hello.compact and list(hello.held) == [pb.Lease(**lease(n)) for n in owed]
            assert read_outcomes(stream, 3) == (owed, in_tables)
        stream.write(recorded=leases(*owed))


def test_outcomes_that_gather_do_not_wait_for_receipts_that_never_come(scripted):
    def assign(*numbers):
        stream.write(assignments=[dict(lease=lease(n), kind="a") for n in numbers])
        assert set(read_outcomes(stream, len(numbers))[0]) == set(numbers)

    with worker_of(scripted, lambda job: None, "async"):
        stream, _ = welcome(scripted, compact=True)
        assign(*range(100))
        for number in range(100, 120):
            assign(number)
        stream.write(recorded=leases(*range(120)))


def test_a_job_whose_task_is_cancelled_before_it_starts_is_handed_back(scripted):
    def cancel_the_others(job):
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    with worker_of(scripted, cancel_the_others, "async"):
        stream, _ = welcome(scripted, compact=True)
        stream.write(assignments=[dict(lease=lease(n), kind="a") for n in range(3)])
        outcomes, _ = read_outcomes(stream, 3)
        stream.write(recorded=leases(*range(3)))
    endings = [outcomes[n].WhichOneof("ending") for n in range(3)]
    assert endings == ["success", "hand_back", "hand_back"]


def test_submit_many_goes_on_as_the_sender_of_the_last_call(scripted, bulk):
    senders = []
    for sequence in range(2):
        submission = bulk()
        submission.give(JobSpec("a"))
        stream = scripted.accept()
        senders.append(stream.read().sender)
        stream.write(reports=[report(sequence)])
        assert [job.id for job in submission.results()] == [id_of(sequence)]
    marks = dict(first_sequence=1, answered_below=1, stream=2, sent_below=1)
    assert senders[1] == pb.Sender(id=senders[0].id, **marks)


def test_a_later_call_counts_its_jobs_from_zero(shared_server):
    with client_of(shared_server) as client:
        for _ in range(2):
            with pytest.raises(JobFailed) as failure:
                list(client.submit_many([JobSpec("echo"), JobSpec("sleep", "never")], wait=True))
            assert "index 1 " in failure.value.__notes__[0]
