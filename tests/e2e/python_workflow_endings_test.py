"""Cancelling, retrying and rewinding Python workflows, and what bad input does to them."""

import asyncio
import contextlib
import threading

import pytest
from gyre import AsyncClient, Cancelled, Permanent, Refused, StepFailed, Worker
from harness import PATIENCE, wait_until
from python_support import working
from scripted_server import ScriptedServer

pytest_plugins = ["python_workflow_support"]


def refusal_of(request, *arguments):
    with pytest.raises(Refused) as caught:
        request(*arguments)
    return caught.value


def undoing(lab, wait):
    """A handler that waits, and once it is cancelled undoes its work on either side of a wait."""

    async def flow(job):
        await job.step("do", lab.note, "do")
        try:
            await wait(job)
        except Cancelled:
            await job.step("undo", lab.note, "undo")
            await job.receive("undone")
            await job.step("tidy", lab.note, "tidy")
            raise

    return flow


async def joining(job):
    await job.join([await job.spawn("unserved")])


async def racing(job):
    await job.first(await job.spawn("unserved"), "never")


WAITS = dict(sleep=lambda job: job.sleep("long", 1e6), join=joining, first=racing)


@pytest.mark.parametrize("wait", WAITS)
def test_cancelled_is_raised_once_and_at_the_same_place_in_each_replay(lab, wait):
    job = lab.start(undoing(lab, WAITS[wait]))
    lab.reach(job, "waiting")
    assert lab.client.cancel(job).cancelling
    wait_until(lambda: "undone" in lab.client.get(job).waiting_for)
    lab.client.cancel(job)
    lab.client.signal(job, "undone")
    assert lab.failure(job).status == "cancelled"
    assert lab.ran == {"do": 1, "undo": 1, "tidy": 1}
    assert [entry[0] for entry in lab.entries(job)].count("cancel") == 1


def test_a_running_step_finishes_and_the_next_is_cancelled(lab):
    cancelled = threading.Event()

    async def steps(job):
        await job.step("slow", lambda: lab.note("slow") or cancelled.wait(PATIENCE))
        await job.step("next", lab.note, "next")

    job = lab.start(undoing(lab, steps))
    wait_until(lambda: lab.ran["slow"])
    lab.client.signal(job, "undone")
    lab.client.cancel(job)
    cancelled.set()
    assert lab.failure(job).status == "cancelled"
    assert lab.ran == {"do": 1, "slow": 1, "undo": 1, "tidy": 1}


@pytest.mark.parametrize("force", [False, True], ids=["asked", "forced"])
def test_cancelling_reaches_the_children_that_are_not_detached(async_lab, force):
    lab = async_lab

    async def flow(job):
        await job.join([await job.spawn("child", name="kid", detach=n) for n in (False, True)])

    async def child(job):
        try:
            await job.receive("go")
        except Cancelled:
            await job.step("undo", lab.note, "undo")
            raise

    job = lab.start(flow, others=dict(child=child))
    lab.reach(job, "waiting")
    attached, detached = (lab.reach(each.job, "waiting") for each in lab.client.tree(job).children)
    assert (lab.client.cancel(job, force=force).status == "cancelled") == force
    assert lab.failure(job).status == lab.failure(attached).status == "cancelled"
    assert lab.ran["undo"] == (not force)
    lab.client.signal(detached, "go")
    lab.result(detached)


def test_a_task_group_that_was_cancelled_replays_up_to_its_undoing(async_lab):
    lab = async_lab

    async def branches(job):
        async def branch(name, steps):
            for _ in range(steps):
                await job.step(name, int)
            await job.receive(name)

        try:
            async with asyncio.TaskGroup() as group:
                for name, steps in ("a", 0), ("b", 20), ("c", 5):
                    group.create_task(branch(name, steps))
        except* Cancelled as errors:
            cancelled = errors.exceptions[0]
        raise cancelled

    job = lab.start(undoing(lab, branches))
    lab.reach(job, "waiting")
    lab.client.cancel(job)
    wait_until(lambda: "undone" in lab.client.get(job).waiting_for)
    lab.client.signal(job, "undone")
    assert lab.failure(job).status == "cancelled"
    assert lab.ran == {"do": 1, "undo": 1, "tidy": 1} and not lab.client.get(job).errors


def fails_once(lab, name):
    lab.note(name)
    if lab.ran[name] == 1:
        raise Permanent(f"{name} is broken")


@pytest.mark.parametrize("what", ["step", "call", "child", "receive"])
def test_retry_goes_on_from_the_failure(lab, what):
    async def flow(job):
        await job.step("before", lab.note, "before")
        if what == "step":
            await job.step("flaky", fails_once, lab, "flaky")
        elif what == "call":
            await job.call("flaky")
        elif what == "child":
            await job.join([await job.spawn(kind, key="k") for kind in ("flaky", "counter")])
        else:
            await job.receive("reply", timeout=3600)
        await job.step("after", lab.note, "after")

    async def flaky(job):
        fails_once(lab, "flaky")

    job = lab.start(flow, others=dict(flaky=flaky))
    if what == "receive":
        lab.reach(job, "waiting")
        lab.advance(hours=2)
    assert lab.failure(job).status == "failed"
    lab.client.retry(job)
    if what == "receive":
        lab.client.signal(job, "reply")
    lab.result(job)
    assert [lab.ran[name] for name in ("before", "after")] == [1, 1]
    assert lab.ran["flaky"] == (0 if what == "receive" else 2)
    assert lab.client.state("counter", "k").data == (b"1" if what == "child" else b"")


def test_retry_is_refused_after_undoing_and_rewind_starts_over(lab):
    async def flow(job):
        await job.step("check", lab.note, "check")
        await job.step("reserve", lambda: lab.note(job.step_id))
        try:
            await job.step("charge", fails_once, lab, "charge")
        except StepFailed as error:
            await job.step("release", lab.note, "release")
            raise Permanent("called off") from error

    job = lab.start(flow)
    assert lab.failure(job).error == "called off"
    assert "rewind" in str(refusal_of(lab.client.retry, job))
    before = lab.entries(job)
    assert "nothing" in str(refusal_of(lab.client.rewind, job, "nothing"))
    assert lab.entries(job) == before
    lab.client.rewind(job, "reserve")
    lab.result(job)
    reserves = {f"{job.id}/{generation}/reserve/0": 1 for generation in (0, 1)}
    assert lab.ran == {"check": 1, "charge": 2, "release": 1, **reserves}
    assert refusal_of(lab.client.signal, job, "late").code == "FAILED_PRECONDITION"


def test_retry_after_a_failed_undo_step_runs_that_step(async_lab):
    lab = async_lab

    async def flow(job):
        try:
            await job.step("charge", fails_once, lab, "charge")
        except StepFailed:
            await job.step("release", fails_once, lab, "release")
            raise

    job = lab.start(flow)
    assert "release is broken" in lab.failure(job).error
    lab.client.retry(job)
    assert "charge is broken" in lab.failure(job).error
    assert lab.ran == {"charge": 1, "release": 2}


@pytest.mark.parametrize(
    "value, words",
    [({1, 2}, "neither bytes nor JSON"), (bytes(20 << 20), "over the limit of 1048576")],
    ids=["a set", "too large"],
)
def test_a_value_that_cannot_be_kept_fails_its_step_once(lab, value, words):
    async def flow(job):
        await job.step("good", int)
        await job.step("bad", lambda: lab.note("bad", value))

    job = lab.start(flow)
    error = lab.failure(job).error
    assert error.startswith('step "bad" failed') and words in error and lab.ran["bad"] == 1
    assert lab.entries(job) == [("step", "good", "succeeded"), ("step", "bad", "failed")]


def test_nothing_that_a_replay_would_skip_may_be_done_inside_a_step(async_lab):
    lab = async_lab

    def flow(job):
        errors = []
        for inner in [
            lambda: job.step("inner", lab.note, "inner"),
            lambda: job.sleep("nap", 1),
            lambda: job.call("echo"),
            lambda: job.set_state("lost"),
        ]:
            with pytest.raises(StepFailed, match='cannot be used inside step "outer"') as caught:
                job.step("outer", inner)
            errors.append(str(caught.value))
        return errors

    async def twin(job):
        await job.step("outer", lambda: job.step("inner", lab.note, "inner"))

    job = lab.start(flow, others=dict(twin=twin), max_attempts=1)
    assert 'step "inner" cannot be used inside' in lab.result(job)[0]
    assert "cannot be used inside" in lab.failure(lab.client.submit("twin")).error
    assert not lab.ran


def test_bad_arguments_are_refused_before_anything_is_recorded(async_lab):
    def flow(job):
        for error, words, operation in [
            (Permanent, "1 to 256 bytes", lambda: job.step("", print)),
            (Permanent, "1 to 256 bytes", lambda: job.receive("é" * 129)),
            (TypeError, "must be a str", lambda: job.step(print, print)),
            (TypeError, "takes a function", lambda: job.step("called", 5)),
            (ValueError, "at least 1", lambda: job.step("never", print, max_attempts=0)),
            (ValueError, "either a duration", lambda: job.sleep("nap")),
            (ValueError, "something to wait for", job.first),
            (TypeError, "expected a child", lambda: job.join(["id"])),
            (Permanent, "over the limit", lambda: job.spawn("echo", bytes(20 << 20))),
            (RuntimeError, "inside a step", lambda: job.step_id),
        ]:
            with pytest.raises(error, match=words):
                operation()
        return job.join([])

    job = async_lab.start(flow, max_attempts=1)
    assert async_lab.result(job) == async_lab.entries(job) == []


@pytest.mark.parametrize("then", ["returns", "raises", "goes on", "tries for ever"])
def test_a_handler_that_swallows_its_suspension_waits_all_the_same(lab, caplog, then):
    released = threading.Event()

    async def flow(job):
        while True:
            with contextlib.suppress(BaseException):
                return await job.receive("go")
            if then != "tries for ever" or released.is_set():
                break
        if then == "raises":
            raise Permanent("wrong")
        if then == "goes on":
            with contextlib.suppress(BaseException):
                await job.step("early", lab.note, "early")
        return "wrong"

    job = lab.start(flow, max_attempts=1)
    lab.reach(job, "waiting")
    released.set()
    assert "the handler swallowed the exception" in caplog.text
    lab.client.signal(job, "go", 1)
    assert lab.result(job) == 1 and not lab.ran


def test_a_full_history_refuses_a_step_before_it_runs_and_a_restart_goes_on(async_lab):
    lab = async_lab

    def flow(job):
        if job.payload:
            return job.payload
        try:
            while True:
                job.step("fill", lab.note, "ran", bytes(job.max_bytes))
                lab.note("recorded")
        except Permanent as error:
            job.restart(str(error))

    assert b"history is at its limit" in lab.client.wait(lab.start(flow), PATIENCE).result
    assert 250 <= lab.ran["ran"] == lab.ran["recorded"] <= 256


def test_one_child_too_many_fails_the_attempt_until_another_has_ended(async_lab):
    lab = async_lab

    async def flow(job):
        for _ in range(10):
            await asyncio.gather(*(job.spawn("unserved") for _ in range(1000)))
        try:
            await job.spawn("echo")
        except Exception:
            lab.note("caught")

    job = lab.start(flow, max_attempts="unlimited")
    assert "children" in wait_until(lambda: lab.client.get(job).errors)[0].error
    lab.client.cancel(next(lab.client.history(job)).job)
    lab.result(job)
    assert len(lab.entries(job)) == 10_001 and not lab.ran


def test_one_unread_signal_too_many_is_refused(async_lab):
    client = async_lab.client
    job = client.submit("unserved")

    async def flood():
        async with AsyncClient(async_lab.server.address) as sender:
            for _ in range(50):
                await asyncio.gather(*(sender.signal(job, "more") for _ in range(200)))

    asyncio.run(flood())
    assert refusal_of(client.signal, job, "more").code == "RESOURCE_EXHAUSTED"


def test_a_wait_for_a_child_that_is_behind_its_parent_fails(async_lab):
    async def flow(job):
        if not job.payload:
            await (await job.spawn("flow", "child", key=job.key)).result()

    assert "cycle" in async_lab.failure(async_lab.start(flow, key="k")).error


def test_an_older_server_fails_the_attempt_before_any_step_runs():
    ran = []
    with ScriptedServer() as server:
        worker = Worker(server.address)
        worker.handler("flow")(lambda job: job.step("one", ran.append, 1))
        with working(worker):
            stream, lease = server.accept(), dict(job="1" * 16, number=1)
            assert stream.read().hello.workflows
            stream.write(welcome=dict(heartbeat=dict(seconds=3600), max_payload_bytes=1 << 20))
            stream.write(assignments=[dict(lease=lease, kind="flow")])
            request = stream.read()
            stream.write(receipts=[dict(lease=lease)])
    failure = request.outcomes[0].failure
    assert "too old" in failure.error and not failure.permanent
    assert not request.operations and not ran
