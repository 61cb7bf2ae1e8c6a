"""The same workflows, begun in one language and finished in the same or the other."""

import itertools
import json
import signal
from types import SimpleNamespace

import pytest
import typescript
from gyre import Client, Refused
from harness import wait_until
from ways import outcome, start_python

PAIRS = list(itertools.product(["python", "typescript"], repeat=2))


def start(server, language):
    if language == "python":
        return start_python(server, "flows.py")
    return typescript.start(server, "flows")


def stop(worker):
    worker.signal(signal.SIGTERM)
    worker.finish()


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def relay(request, running_server):
    """Has the first language take each workflow as far as its signal, and the second finish it."""
    first, second = request.param
    with Client(running_server.address) as client:

        def wait_for(job, type_):
            def arrived():
                pending = [each for each in client.history(job) if each.status == "pending"]
                return any(each.type == type_ and each.name != "late" for each in pending)

            wait_until(arrived, f"{job.kind} to wait for a {type_}")

        jobs = {kind: client.submit(kind) for kind in ["everything", "cancelled", "saga", "late"]}
        worker = start(running_server, first)
        wait_for(jobs["cancelled"], "sleep")
        client.cancel(jobs["cancelled"])
        for job in jobs.values():
            wait_for(job, "receive")
        stop(worker)

        client.signal(jobs["late"], "late", "too late")
        for job in jobs.values():
            client.signal(job, "go", "went")
        worker = start(running_server, second)
        ended = {kind: outcome(client, job) for kind, job in jobs.items()}
        stop(worker)
        yield SimpleNamespace(first=first, second=second, client=client, **ended)


def test_every_kind_of_entry_is_replayed_and_none_repeated(relay):
    job = relay.everything
    assert (job.status, job.errors) == ("succeeded", ())
    assert json.loads(job.result) == {
        "values": {"big": 2**63 + 1, "text": "é☃", "by": relay.first},
        "raw": "00ff",
        "nothing": None,
        "id": f"{job.id}/0/id/0",
        "before": [relay.first] * 4,
        "texts": ['{"n":[1,"é"]}', "unnamed", "called", "went"],
        "timed_out": True,
        "after": relay.second,
    }
    assert len(relay.client.tree(job).children) == 4


def test_a_cancellation_comes_at_the_same_place(relay):
    assert relay.cancelled.status == "cancelled"
    entries = list(relay.client.history(relay.cancelled))
    assert [each.type for each in entries] == ["step", "sleep", "cancel", "receive", "step"]
    assert [json.loads(entries[at].result) for at in (0, -1)] == [relay.first, relay.second]


def test_a_failed_step_stays_failed_and_undone_work_is_not_retried(relay):
    assert relay.saga.error == f'step "charge" failed: declined in {relay.first}'
    with pytest.raises(Refused, match="rewind"):
        relay.client.retry(relay.saga)


def test_a_timeout_stands_though_the_signal_has_come(relay):
    assert relay.late.result == b"timed out"
