"""Marked resends, in raw gRPC, as the comments in proto/ promise them."""

import grpc
import pytest
from compact import Stream, new_sender, numbered, stored_ids, table
from grpc import StatusCode
from harness import job_lines, wait_until
from node import query, wait_for_kernels
from python_support import client_of

pytest_plugins = ["compact"]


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
    jobs = [{"kind": "idle", "key": str(n % 7)} for n in range(5000)]
    server.run("submit", "--file", "-", stdin=job_lines(jobs))

    def forgotten():
        sizes = [size for size, in query(server.store, "SELECT length(receipts) FROM receipts")]
        return 0 < len(sizes) <= 7 and max(sizes) < 10

    wait_until(forgotten, "a checkpoint")


def test_the_pages_of_forgotten_receipts_are_free_again(gyre):
    server = gyre.serve("--kernels", 1)
    senders = [new_sender() for _ in range(40)]
    for sender in senders:
        with Stream(server, id=sender, stream=1) as stream:
            # Two keys in turn, so that neither partition's receipts make one range.
            stream.send(tables=[table("idle", range(400), keys=["a", "b"] * 200)])
            stream.ids(range(400))
    server.stop()
    pages = "SELECT count(*) FROM dbstat WHERE name = 'receipts'"
    assert query(server.store, pages)[0][0] > 5

    server.start()
    for sender in senders:
        with Stream(server, id=sender, stream=2, sent_below=400) as stream:
            stream.send(400, answered_below=400)
            stream.finish()
    longest = "SELECT max(length(receipts)) FROM receipts"
    wait_until(lambda: query(server.store, longest)[0][0] < 10, "a checkpoint")
    assert query(server.store, pages)[0][0] == 1


def test_a_short_burst_of_a_marked_sender_reaches_both_kernels(gyre):
    server = gyre.serve("--kernels", 2, "--enable", "spin")
    wait_for_kernels(server, 2)
    with Stream(server, id=new_sender(), stream=1) as stream:
        stream.send(tables=[dict(shared=dict(kind="spin"), payloads=[b"1ms"] * 16)])
        ids = stream.ids(range(16))
    # A new server gives one kernel the lower half of the partitions.
    assert {int(job[-2:], 16) // 128 for job in ids} == {0, 1}
