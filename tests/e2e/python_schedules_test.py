"""Schedules through the plain and the async Python client."""

import asyncio
import inspect
from dataclasses import replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from gyre import AsyncClient, Client, JobSpec, NotFound, Refused
from harness import PATIENCE, wait_until

ECHO = JobSpec("echo")


class Blocking:
    """An AsyncClient behind the plain client's methods."""

    def __init__(self, client):
        self._client = client

    def __getattr__(self, name):
        async def call(*args, **options):
            answer = getattr(self._client, name)(*args, **options)
            return [each async for each in answer] if inspect.isasyncgen(answer) else await answer

        return lambda *args, **options: asyncio.run(call(*args, **options))


@pytest.fixture(scope="module")
def running_server(shared_gyre):
    return shared_gyre.serve("--test-clock", "--kernels", 2, "--drain", "1s")


@pytest.fixture(params=["plain", "async"])
def client(request, shared_server):
    plain = Client(shared_server.address, patience=PATIENCE)
    other = AsyncClient(shared_server.address, patience=PATIENCE)
    with plain:
        yield plain if request.param == "plain" else Blocking(other)
        for schedule in list(plain.schedules()):
            plain.remove_schedule(schedule.name)
    other.close()


def test_a_schedule_comes_back_as_it_was_set(client, shared_server):
    job = JobSpec(
        "report",
        b"\xff",
        key="sales",
        priority=-3,
        max_attempts="unlimited",
        timeout=timedelta(minutes=5),
        metadata={"by": "ada"},
        group="acme",
        expire_after=timedelta(hours=1),
    )
    tokyo = ZoneInfo("Asia/Tokyo")
    stored = client.set_schedule("nightly", "30 2 * * *", job, zone=tokyo, skip_overlap=True)
    assert (stored.name, stored.cron, stored.job) == ("nightly", "30 2 * * *", job)
    assert (stored.zone, stored.skip_overlap) == ("Asia/Tokyo", True)
    assert f"{stored.next.astimezone(tokyo):%H:%M}" == "02:30"
    assert list(client.schedules()) == [stored]
    assert shared_server.run("schedule", "list", "--json").json["overlap"] == "skip"


def test_a_schedule_is_replaced_and_removed_by_name(client):
    client.set_schedule("one", "@daily", JobSpec("report", key="a"), skip_overlap=True)
    client.set_schedule("one", "@yearly", ECHO)
    [only] = client.schedules()
    assert (only.cron, only.zone, only.skip_overlap) == ("@yearly", "UTC", False)
    assert only.job == replace(ECHO, payload=b"")

    client.remove_schedule("one")
    assert list(client.schedules()) == []
    with pytest.raises(NotFound):
        client.remove_schedule("one")


def test_only_a_schedule_that_skips_overlaps_waits_for_its_last_job(client, shared_server, request):
    def jobs(name):
        return list(client.list(kind="unserved", key=name + request.node.name))

    def pass_a_due_time():
        before = len(jobs("piles"))
        shared_server.run("clock", "advance", "366d")
        wait_until(lambda: len(jobs("piles")) > before, "the schedules to be due")

    for name in ("alone", "piles"):
        job = JobSpec("unserved", {"n": 1}, key=name + request.node.name)
        client.set_schedule(name, "@yearly", job, skip_overlap=name == "alone")
    for _ in range(3):
        pass_a_due_time()
    [only] = jobs("alone")
    assert client.get(only).payload == b'{"n":1}'

    client.cancel(only)
    pass_a_due_time()
    wait_until(lambda: {job.id for job in jobs("alone")} - {only.id}, "its next job")


@pytest.mark.parametrize(
    "change, error, words",
    [
        (dict(cron="61 * * * *"), Refused, "minute"),
        (dict(zone="Mars/Olympus"), Refused, "Mars/Olympus"),
        (dict(job=JobSpec("echo", delay=5)), Refused, "delay"),
        (dict(job="echo"), TypeError, "gyre.JobSpec"),
        (dict(zone=None), TypeError, "zone must be a str"),
    ],
)
def test_a_bad_schedule_is_not_stored(client, change, error, words):
    with pytest.raises(error, match=words):
        client.set_schedule(**{"name": "bad", "cron": "@daily", "job": ECHO, **change})
    assert list(client.schedules()) == []


def test_the_list_goes_on_past_a_page(client):
    names = [f"large-{number:02}" for number in range(20)]
    for name in names:
        client.set_schedule(name, "@yearly", JobSpec("echo", bytes(64 << 10)))
    assert [schedule.name for schedule in client.schedules()] == names
