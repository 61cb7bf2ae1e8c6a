"""Each operation of a Python workflow, in plain and async handlers."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest
from gyre import AsyncClient, ChildFailed, NotFound, Permanent, SignalFailed, StepFailed
from harness import PATIENCE, wait_until
from python_workflow_support import Lab

pytest_plugins = ["python_workflow_support"]


async def listener(job):
    return await job.receive("go")


async def failing(job):
    raise Permanent(job.payload.decode())


def test_a_step_gives_the_same_value_at_first_and_on_replay(lab):
    values, seen, ids = [b"\xff", "text", None, {1: (2, 3.5)}], [], []

    def produce(job, value):
        ids.append(job.step_id)
        return value

    async def flow(job):
        seen.append([await job.step("value", produce, job, value) for value in values])
        if len(seen) == 1:
            raise ConnectionError("try again")

    job = lab.start(flow)
    lab.result(job)
    assert seen == [[b"\xff", "text", None, {"1": [2, 3.5]}]] * 2
    assert ids == [f"{job.id}/0/value/{n}" for n in range(4)]
    assert [entry.result for entry in lab.client.history(job)][:2] == [b"\xff", b'"text"']


def test_timers_and_timeouts_are_recorded(lab):
    until = datetime.now(timezone.utc) + timedelta(days=30)

    async def flow(job):
        await job.sleep("past", -1)
        try:
            await job.receive("reply", timeout=timedelta(days=2))
        except TimeoutError:
            await job.sleep("month", until=until)
            return "timed out"

    job = lab.start(flow)
    assert "reply" in lab.reach(job, "waiting").waiting_for
    lab.advance(days=3)
    wait_until(lambda: "month" in lab.client.get(job).waiting_for)
    lab.client.signal(job, "reply", "too late")
    assert list(lab.client.history(job))[-1].due == until
    lab.advance(days=28)
    assert lab.client.wait(job, PATIENCE).result == b"timed out"


def test_early_signals_are_kept_in_order_for_each_name_and_once(lab):
    job = lab.client.submit("flow", key="k")
    for name, payload, once in ("a", 1, "x"), ("b", 2, ""), ("a", 9, "x"), ("a", 3, ""):
        lab.client.signal(job, name, payload, idempotency_key=once)
    assert lab.client.signal(kind="flow", key="k", name="a", payload=4).id == job.id

    async def flow(job):
        return [int(await job.receive(name)) for name in "baaa"]

    lab.work(flow=flow)
    assert lab.result(job) == [2, 1, 3, 4]
    with pytest.raises(NotFound):
        lab.client.signal(kind="flow", key="k", name="a")


def test_children_are_started_once_and_joined_in_order(lab):
    async def flow(job):
        slow = await job.spawn("listener", name="slow", priority=3)
        counts = [await job.spawn("counter", n, key="children") for n in (1, 10)]
        await job.receive("on")
        await job.signal(slow, "go", 7)
        return [int(each) for each in await job.join([slow, *counts]) + [await slow.result()]]

    job = lab.start(flow, others=dict(listener=listener))
    lab.reach(job, "waiting")
    lab.client.signal(job, "on")
    assert lab.result(job) == [7, 1, 11, 7]
    children = lab.client.tree(job).children
    assert [(each.name, each.job.kind) for each in children] == [
        ("slow", "listener"),
        ("", "counter"),
        ("", "counter"),
    ]
    slow = lab.client.get(children[0].job)
    assert (slow.parent, slow.priority) == (job.id, 3)


def test_join_waits_for_all_and_raises_the_first_failure(lab):
    async def flow(job):
        children = [await job.spawn("failing", name) for name in ("one", "two")]
        children.append(await job.spawn("sleep", "200ms"))
        stopped = await job.spawn("unserved")
        await stopped.cancel()
        errors = []
        for some in children, [stopped]:
            try:
                await job.join(some)
            except ChildFailed as error:
                errors.append(str(error))
            assert lab.client.get(children[-1].id).status == "succeeded"
        return errors

    failed, cancelled = lab.result(lab.start(flow, others=dict(failing=failing), max_attempts=1))
    assert failed.endswith("failed: one") and cancelled.endswith("was cancelled")


def test_first_gives_its_winner_in_every_replay_and_cancels_the_losers(lab):
    async def flow(job):
        loser, winner = await job.spawn("unserved"), await job.spawn("echo", "won")
        assert await job.first(loser, winner, "stop", timedelta(days=1)) == (winner, b"won")
        assert await job.first("stop", 0.01, 3600, name="quiet") == (0.01, b"")
        assert await job.first("stop", "go", timedelta(days=1)) == ("go", b"now")
        return loser.id.encode()

    job = lab.start(flow, max_attempts=1)
    lab.reach(job, "waiting")
    lab.client.signal(job, "go", "now")
    lab.reach(lab.client.wait(job, PATIENCE).result.decode(), "cancelled")


def test_a_restart_keeps_the_id_the_state_and_unread_signals(lab):
    async def flow(job):
        total = int(job.payload) + int(await job.receive("add"))
        step_id = await job.step("id", lambda: job.step_id)
        job.set_state(job.state + b"+")
        job.send("counter", key="rounds")
        if total < 6:
            await job.restart(total)
        return total, step_id

    job = lab.client.submit("flow", 0, key="k")
    for amount in 1, 2, 3:
        lab.client.signal(job, "add", amount)
    lab.work(flow=flow)
    assert lab.result(job) == [6, f"{job.id}/2/id/0"]
    assert len(lab.entries(job)) == 2 and lab.client.state("flow", "k").data == b"+++"
    wait_until(lambda: lab.client.state("counter", "rounds").data == b"3")


def test_a_signal_that_a_finished_job_refuses_is_an_error_in_every_replay(lab):
    finished = lab.client.wait(lab.client.submit("echo"), PATIENCE)

    async def flow(job):
        with pytest.raises(SignalFailed, match=finished.id):
            await job.signal(finished, "hello")
        assert job.attempt > 1

    lab.result(lab.start(flow, max_attempts=2))


def test_a_steps_passing_failure_cannot_be_caught_and_its_last_one_can(lab):
    def flaky():
        lab.note("flaky")
        raise ConnectionError("down")

    async def flow(job):
        try:
            await job.step("flaky", flaky, max_attempts=4)
        except Exception as error:
            lab.note("caught")
            await job.receive("on")
            return isinstance(error, StepFailed), str(error)

    job = lab.start(flow, max_attempts=2)
    lab.reach(job, "waiting")
    assert lab.ran == {"flaky": 4, "caught": 1}
    lab.client.signal(job, "on")
    assert lab.result(job) == [True, 'step "flaky" failed: ConnectionError: down']
    assert lab.ran["flaky"] == next(lab.client.history(job)).failures == 4


def test_each_entry_renews_the_attempts_and_the_timeout(lab):
    async def flow(job):
        for n in range(5):
            await job.step("slow", time.sleep, 0.3)
        lab.note("passed")
        for n in range(4):
            await job.step("progress", int)
            if not lab.ran[n]:
                raise ConnectionError(lab.note(n, "try again"))

    job = lab.start(flow, max_attempts=2, timeout=1.2)
    lab.result(job)
    assert [each.error for each in lab.client.get(job).errors] == ["ConnectionError: try again"] * 4


def test_a_step_with_no_limit_of_its_own_has_the_jobs(lab):
    async def flow(job):
        await job.step("broken", lambda: lab.note("broken", 1) / 0)

    failed = lab.failure(lab.start(flow, max_attempts=3))
    assert failed.error == 'step "broken": ZeroDivisionError: division by zero'
    assert lab.ran["broken"] == 3


def test_a_waiting_job_holds_its_key_and_nothing_else(lab):
    async def flow(job):
        lab.note(job.id)
        try:
            return int(await job.receive("go"))
        finally:
            lab.ran[job.id] -= 1

    lab.work(concurrency=1, flow=flow)
    jobs = [lab.client.submit("flow", key=key, max_attempts=1, timeout=60) for key in "abca"]
    later = lab.client.submit("flow", delay=timedelta(days=365))
    for job in jobs[:3]:
        lab.reach(job, "waiting")
    lab.advance(days=1)
    assert not any(lab.ran.values()) and lab.client.get(jobs[3]).status == "blocked"
    assert {job.id for job in lab.client.list(status="waiting")} == {job.id for job in jobs[:3]}
    assert [job.id for job in lab.client.list(status="scheduled")] == [later.id]
    for n, job in reversed(list(enumerate(jobs))):
        lab.client.signal(job, "go", n)
    assert [lab.result(job) for job in jobs] == [0, 1, 2, 3]


def test_a_long_history_is_replayed_from_its_pages(lab):
    async def flow(job):
        sizes = [len(await job.step("big", lab.note, "big", bytes(n << 15))) for n in range(24)]
        total = sum([await job.step("small", lab.note, "small", n) for n in range(1100)])
        assert job.attempt > 1
        return sum(sizes) >> 15, total

    job = lab.start(flow)
    assert lab.result(job) == [sum(range(24)), sum(range(1100))]
    assert lab.ran == {"big": 24, "small": 1100}
    assert [entry.position for entry in lab.client.history(job)] == list(range(1124))


def test_a_parent_is_not_replayed_for_each_child(async_lab):
    async def flow(job):
        async_lab.note("attempts")
        children = await asyncio.gather(*(job.spawn("slow", n) for n in range(1000)))
        return list(map(int, await job.join(children)))

    async def slow(job):
        return job.payload

    job = async_lab.start(flow)
    async_lab.reach(job, "waiting")
    async_lab.work(flow=flow, slow=slow)
    assert async_lab.result(job) == list(range(1000))
    assert async_lab.ran["attempts"] == 2


@pytest.mark.parametrize("shared", [False, True], ids=["own names", "shared names"])
def test_tasks_that_finished_in_reverse_get_their_own_values(async_lab, caplog, shared):
    lab, seen = async_lab, []

    async def flow(job):
        done = [asyncio.Event() for _ in range(6)]
        done[5].set()

        async def after_the_next(n):
            await done[n + 1].wait()
            return n

        async def branch(n):
            suffix = "" if shared else str(n)
            first = await job.step("first" + suffix, after_the_next, n)
            second = await job.step("second" + suffix, lab.note, n, n * 10)
            done[n].set()
            return first, second

        seen.append(await asyncio.gather(*map(branch, range(5))))
        assert job.attempt > 1

    lab.result(lab.start(flow))
    assert seen == [[(n, n * 10) for n in range(5)]] * 2
    assert lab.ran == dict.fromkeys(range(5), 1)
    assert ("parallel branches share the name" in caplog.text) == shared


def test_threads_replay_side_by_side_and_suspend_together(async_lab):
    lab = async_lab

    def flow(job):
        def branch(name):
            job.step(f"before {name}", lab.note, name)
            return job.step(f"after {name}", int, job.receive(name))

        with ThreadPoolExecutor() as threads:
            return list(threads.map(branch, "abc"))

    job = lab.start(flow)
    lab.reach(job, "waiting")
    lab.client.signal(job, "c", 3)
    wait_until(lambda: ("step", "after c", "succeeded") in lab.entries(job))
    lab.reach(job, "waiting")
    lab.client.signal(job, "a", 1)
    lab.client.signal(job, "b", 2)
    assert lab.result(job) == [1, 2, 3]
    assert lab.ran == dict.fromkeys("abc", 1)


def test_a_branch_that_waits_does_not_hold_up_one_that_works(async_lab):
    lab = async_lab

    async def flow(job):
        async def work():
            for _ in range(5):
                await job.step("slow", lambda: lab.note("slow", time.sleep(0.3)))

        await asyncio.gather(job.receive("go"), work())

    job = lab.start(flow)
    lab.reach(job, "waiting")
    assert lab.ran["slow"] == 5
    lab.client.signal(job, "go")
    lab.result(job)
    assert lab.ran["slow"] == 5


@pytest.mark.parametrize("fails", ["in a step", "outside"])
def test_a_running_step_is_recorded_before_another_branch_ends_the_attempt(async_lab, fails):
    lab, began, failed = async_lab, asyncio.Event(), threading.Event()

    async def fail_once():
        if not failed.is_set():
            await began.wait()
            failed.set()
            raise ConnectionError("down")

    async def slow():
        began.set()
        await asyncio.sleep(lab.note("slow", 0.3))

    async def flow(job):
        other = job.step("flaky", fail_once) if fails == "in a step" else fail_once()
        await asyncio.gather(other, job.step("slow", slow))

    lab.result(lab.start(flow))
    assert failed.is_set() and lab.ran["slow"] == 1


def test_plain_steps_of_an_async_job_leave_the_loop_free(async_lab):
    meeting = threading.Barrier(40, timeout=PATIENCE)

    async def flow(job):
        return sorted(await asyncio.gather(*(job.step("meet", meeting.wait) for _ in range(40))))

    assert async_lab.result(async_lab.start(flow)) == list(range(40))


def test_a_calls_effect_commits_once_though_its_job_has_expired(gyre):
    with Lab(gyre, "plain", "--keep", "1s", "--keep-max", 1) as lab:

        async def flow(job):
            total = await job.call("counter", 5, key="paid")
            await job.receive("on")
            return int(total)

        job = lab.start(flow)
        lab.reach(job, "waiting")
        called = next(lab.client.history(job)).job

        def expired():
            lab.client.wait(lab.client.submit("echo"), PATIENCE)
            lab.advance(minutes=5)
            return lab.server.run("get", called, status=None).status == 1

        wait_until(expired, "the called job to expire")
        lab.client.signal(job, "on")
        wait_until(lambda: not list(lab.client.list(status="waiting")))
        assert lab.result(job) == 5
        assert lab.client.state("counter", "paid").data == b"5"


def test_calls_keep_their_answers_in_another_order_and_behind_a_new_call(async_lab):
    lab = async_lab

    async def flow(job):
        words = ["a", "b", "c"] if job.attempt == 1 else ["c", "a", "b"]
        if job.attempt > 1:
            await job.call("counter", key="in front")
        answers = await asyncio.gather(*(job.call("shout", word) for word in words))
        assert job.attempt > 1
        return b"".join(answers)

    async def shout(job):
        return lab.note(job.payload, job.payload.upper())

    job = lab.start(flow, others=dict(shout=shout))
    assert lab.client.wait(job, PATIENCE).result == b"CAB"
    assert lab.ran == {b"a": 1, b"b": 1, b"c": 1}


def test_the_async_client_drives_a_workflow(async_lab):
    async def flow(job):
        await job.spawn("echo", name="child")
        await job.receive("one")
        await job.receive("two")

    async def drive(job):
        async with AsyncClient(async_lab.server.address) as client:
            await client.signal(job, "one", "payload")
            wait_until(lambda: "two" in async_lab.client.get(job).waiting_for)
            assert [each.result async for each in client.history(job)] == [b"", b"payload", b""]
            assert [each.name for each in (await client.tree(job)).children] == ["child"]
            await client.rewind(job, 1)
            wait_until(lambda: "one" in async_lab.client.get(job).waiting_for)
            assert (await client.cancel(job, force=True)).status == "cancelled"

    asyncio.run(drive(async_lab.start(flow)))
