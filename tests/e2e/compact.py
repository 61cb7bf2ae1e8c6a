"""A raw gRPC stream that submits in the compact form."""

import queue
import random
from collections import defaultdict

import pytest
from gyre._proto import pb
from harness import PATIENCE
from python_support import client_of
from raw_worker import open_channel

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
