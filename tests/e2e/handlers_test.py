"""What a handler can count on, whichever way it is written."""

from datetime import timedelta

import pytest
from conftest import gyre_in
from harness import wait_until
from node import kernel_pids
from ways import IN_KERNEL, ON_WORKERS, Scripts

WAYS = IN_KERNEL + ON_WORKERS
MIB = 1 << 20


@pytest.fixture(scope="module", params=WAYS)
def running_scripts(request, tmp_path_factory):
    for gyre in gyre_in(tmp_path_factory.mktemp(request.param)):
        scripts = Scripts(gyre, request.param)
        yield scripts
        scripts.close()


@pytest.fixture
def scripts(running_scripts):
    """Shared by the tests of one way, each of which uses keys of its own."""
    already_logged = len(running_scripts.server.log)
    yield running_scripts
    print(running_scripts.server.log[already_logged:])


@pytest.fixture
def own_scripts(gyre):
    """Starts a server for this test alone."""
    started = []

    def start(way, *flags):
        started.append(Scripts(gyre, way, *flags))
        return started[-1]

    yield start
    for scripts in started:
        scripts.close()


def test_a_handler_sees_its_job_and_gives_a_result(scripts):
    key = "naïve $(key) 'x'"
    job = scripts.run("say é", "id", "key", "attempt", "zeros 2", key=key)
    assert (job.status, job.attempt, job.error) == ("succeeded", 1, "")
    assert job.result == f"é{job.id}{key}1\0\0".encode()
    assert scripts.result("key", "state") == b""


def test_state_belongs_to_its_actor_until_it_is_emptied(scripts):
    key, other = scripts.new_key(), scripts.new_key()
    assert scripts.result("state", "append a", key=key) == b""
    assert scripts.result("state", "append b", key=key) == b"a"
    assert scripts.result("state", key=other) == b""
    assert scripts.result("state", key=key) == b"ab"
    state = scripts.client.state("script", key)
    assert (state.data, state.version) == (b"ab", 2)
    scripts.result("clear", key=key)
    assert scripts.state(key) == b""


def test_metadata_reaches_the_handler_and_passes_on_to_follow_ups(scripts):
    first, second = scripts.new_key(), scripts.new_key()
    steps = ["metadata trace", "metadata absent", f"send {first} send {second} metadata trace"]
    assert scripts.result(*steps, metadata={"a": "b", "trace": "t-1"}) == b"t-1none"
    (last,) = wait_until(lambda: list(scripts.client.list(kind="script", key=second)))
    last = scripts.outcome(last)
    assert (last.result, dict(last.metadata)) == (b"t-1", {"a": "b", "trace": "t-1"})


def test_an_actor_runs_one_job_at_a_time_in_order(scripts):
    key, gate = scripts.new_key(), scripts.new_file()
    scripts.wait_for_status(scripts.submit(f"await {gate}", "append 0,", key=key), "running")
    jobs = [scripts.submit(f"append {n},", key=key, priority=n) for n in range(1, 20)]
    assert scripts.result("say others go on", key=scripts.new_key()) == b"others go on"
    assert {scripts.status(job) for job in jobs} == {"blocked"}
    gate.touch()
    assert scripts.result("state", key=key).decode() == "".join(f"{n}," for n in range(20))


def test_a_failed_attempt_is_retried_before_the_next_job(scripts):
    key = scripts.new_key()
    job = scripts.submit("fail-before 3", "attempt", "append first,", key=key)
    assert scripts.result("state", "say second", key=key) == b"first,second"
    job = scripts.outcome(job)
    assert (job.status, job.result, job.error) == ("succeeded", b"3", "")


def test_a_job_that_waits_to_retry_holds_its_key(scripts):
    key = scripts.new_key()
    first = scripts.submit("fail-before 2", "append first,", kind="patient", key=key)
    second = scripts.submit("append second", "state", kind="patient", key=key)
    waiting = scripts.wait_for_status(first, "retrying")
    assert "attempt 1 is too early" in waiting.error
    assert waiting.next_attempt - waiting.created > timedelta(minutes=10)
    assert scripts.status(second) == "blocked"
    scripts.client.cancel(first)
    assert scripts.outcome(second).result == b"second"


def test_a_handler_can_say_when_to_retry(scripts):
    waiting = scripts.wait_for_status(scripts.submit("retry-after 7200"), "retrying")
    assert waiting.error == "not yet"
    assert abs(waiting.next_attempt - waiting.errors[0].time - timedelta(hours=2)).seconds < 1
    assert scripts.result("retry-after 0.05", "attempt", kind="patient") == b"2"


def test_a_permanent_error_fails_the_job_and_frees_its_key(scripts):
    key = scripts.new_key()
    job = scripts.run("permanent no such café", key=key)
    assert (job.status, job.attempt, job.error) == ("failed", 1, "no such café")
    assert scripts.result("say next", key=key) == b"next"


def test_attempts_run_out(scripts):
    job = scripts.run("fail-before 99", max_attempts=3)
    assert (job.status, job.attempt) == ("failed", 3)
    assert "attempt 3 is too early" in job.error
    assert [error.attempt for error in job.errors] == [1, 2, 3]
    assert all(f"attempt {error.attempt} is too early" in error.error for error in job.errors)


def test_an_attempt_times_out(scripts):
    key, never = scripts.new_key(), scripts.new_file()
    # More of them than a worker has slots.
    job = scripts.run("append x", f"await {never}", key=key, timeout=0.1, max_attempts=6)
    assert (job.status, job.attempt) == ("failed", 6)
    assert "timed out" in job.error
    assert scripts.result("state", key=key) == b""


def test_a_running_job_can_be_cancelled(scripts):
    key, never = scripts.new_key(), scripts.new_file()
    for _ in range(5):
        marks = scripts.new_file()
        job = scripts.submit("append x", f"mark {marks}", f"await {never}", key=key)
        wait_until(marks.exists, "the handler to start")
        scripts.client.cancel(job)
        assert scripts.outcome(job).status == "cancelled"
    assert scripts.result("state", key=key) == b""


def test_only_the_attempt_that_succeeds_has_effects(scripts):
    key, target = scripts.new_key(), scripts.new_key()
    watch = scripts.client.watch("script", key)
    assert next(watch).state == b""
    effects = ["append {0}", "emit {0}", f"send {target} append {{0}}"]
    scripts.run(*[step.format("a") for step in effects], "permanent no", key=key)
    scripts.result(*[step.format("b") for step in effects], "fail-before 3", key=key)
    scripts.result(*[step.format(".") for step in effects], key=key)
    assert scripts.state(key) == b"b."
    assert [list(next(watch).events) for _ in range(2)] == [[b"b"], [b"."]]
    wait_until(lambda: scripts.state(target).endswith(b"."), "the last follow-up")
    assert scripts.state(target) == b"b."
    watch.close()


def test_a_result_over_the_limit_fails_its_job(scripts):
    key = scripts.new_key()
    assert scripts.result(f"zeros {MIB}") == bytes(MIB)
    for size in (MIB + 1, 20 * MIB):
        job = scripts.run("append x", f"zeros {size}", key=key)
        assert (job.status, job.attempt) == ("failed", 1)
        assert "result" in job.error and str(MIB) in job.error
    assert scripts.result("state", key=key) == b""


def test_a_follow_up_that_is_invalid_fails_its_sender(scripts):
    key = scripts.new_key()
    job = scripts.run("append x", f"send {'k' * 513} say hi", key=key)
    assert (job.status, job.attempt) == ("failed", 1)
    assert "512" in job.error
    assert scripts.state(key) == b""


def test_follow_ups_arrive_once_and_in_order(scripts):
    # So many that some are on the other kernel.
    source, targets = scripts.new_key(), [scripts.new_key() for _ in range(12)]
    for batch in range(3):
        steps = [f"send {target} append {batch}{n}," for n in range(2) for target in targets]
        scripts.submit(*steps, "fail-before 2", key=source)
    for target in targets:
        wait_until(lambda: scripts.state(target).endswith(b"21,"), "the last follow-up")
        assert scripts.result("state", key=target) == b"00,01,10,11,20,21,"


def test_events_reach_a_watcher_with_their_version(scripts):
    key = scripts.new_key()
    scripts.result("append a", "emit too soon", key=key)
    watch = scripts.client.watch("script", key)
    start = next(watch)
    assert (start.state, start.version) == (b"a", 1)
    scripts.result("emit one", "append b", "emit two", key=key)
    update = next(watch)
    assert (list(update.events), update.version) == ([b"one", b"two"], 2)
    watch.close()


def test_a_call_runs_once_and_gives_every_attempt_the_same_answer(scripts):
    callee = scripts.new_key()
    calls = [f"call {callee} append a;state", "say ,", f"call {callee} append b;state"]
    job = scripts.run(*calls, "fail-before 3", key=scripts.new_key())
    assert (job.result, job.attempt) == (b"a,ab", 3)
    assert scripts.state(callee) == b"ab"


def test_a_call_stands_though_its_caller_fails_and_its_failure_is_permanent(scripts):
    callee = scripts.new_key()
    job = scripts.run(f"call {callee} append a", f"call {callee} permanent out of stock")
    assert (job.status, job.attempt) == ("failed", 1)
    assert "out of stock" in job.error
    assert scripts.state(callee) == b"a"


# A command calls through `gyre submit --wait`, which the server cannot tell from any other client.
with_true_calls = pytest.mark.parametrize("running_scripts", WAYS[:-1], indirect=True)


@with_true_calls
def test_a_cycle_of_calls_fails_by_name(scripts):
    a, b = scripts.new_key(), scripts.new_key()
    job = scripts.run(f"call {b} call {a} say never", key=a)
    assert (job.status, job.attempt) == ("failed", 1)
    assert "cycle" in job.error and f"script/{a}" in job.error and f"script/{b}" in job.error


@with_true_calls
def test_callers_take_no_slot_and_pass_on_their_metadata(scripts):
    chain = "".join(f"call {scripts.new_key()} " for _ in range(8))
    assert scripts.result(chain + "metadata trace", metadata={"trace": "t-2"}) == b"t-2"


@pytest.mark.parametrize("running_scripts", IN_KERNEL, indirect=True)
def test_an_exception_fails_the_attempt(scripts):
    job = scripts.run("throw out of paper", max_attempts=2)
    assert (job.status, job.attempt) == ("failed", 2)
    assert "out of paper" in job.error


@pytest.mark.parametrize("way", WAYS)
def test_a_job_that_kills_whatever_runs_it_fails_alone(own_scripts, way):
    scripts = own_scripts(way, "--worker-timeout", "2s")
    gate, marks = scripts.new_file(), scripts.new_file()
    bystanders = [scripts.submit(f"await {gate}", "attempt", max_attempts=1) for _ in range(3)]
    for job in bystanders:
        scripts.wait_for_status(job, "running")
    killer = scripts.submit(f"mark {marks}", "die", key="deadly")
    behind = scripts.submit("say unharmed", key="deadly")
    wait_until(marks.exists, "the first death")
    gate.touch()

    def all_finished():
        scripts.revive_workers()
        return all(scripts.client.get(job).finished for job in [killer, behind, *bystanders])

    wait_until(all_finished, "the jobs to finish")
    assert scripts.status(killer) == "failed"
    assert ("kernel" if way in IN_KERNEL else "worker") in scripts.outcome(killer).error
    assert 3 <= len(marks.read_text().split()) <= 8
    assert [scripts.outcome(job).result for job in bystanders] == [b"1"] * 3
    assert scripts.outcome(behind).result == b"unharmed"


@pytest.mark.parametrize("way", ON_WORKERS)
def test_a_long_job_on_a_worker_runs_once_through_a_reload(own_scripts, way):
    scripts = own_scripts(way)
    gate, marks = scripts.new_file(), [scripts.new_file() for _ in range(4)]
    jobs = [
        scripts.submit(f"mark {mark}", f"await {gate}", "append x", "state", key=mark.name)
        for mark in marks
    ]
    wait_until(lambda: all(mark.exists() for mark in marks), "the handlers to start")
    before = kernel_pids(scripts.server)
    for _ in range(2):
        scripts.server.run("reload")
    assert not set(before) & set(kernel_pids(scripts.server))
    gate.touch()
    assert [scripts.outcome(job).result for job in jobs] == [b"x"] * 4
    assert [mark.read_text() for mark in marks] == ["1\n"] * 4


def time_out_on_the_pool(scripts, gate):
    """Returns a job whose one attempt is stuck on the pool, and the job behind it."""
    stuck = scripts.submit("append x", f"block {gate}", key="k", timeout=1, max_attempts=1)
    return stuck, scripts.submit(f"mark {gate}.next", "state", "say next", key="k")


def test_an_attempt_that_timed_out_keeps_its_key_until_its_pool_work_returns(own_scripts):
    scripts = own_scripts("plugin", "--kill-after", "1h")
    gate, before = scripts.new_file(), kernel_pids(scripts.server)
    stuck, behind = time_out_on_the_pool(scripts, gate)
    assert "timed out" in scripts.outcome(stuck).error
    # Other actors go on meanwhile, on both kernels.
    for _ in range(10):
        scripts.result("say hi", key=scripts.new_key())
    assert not gate.with_suffix(".next").exists()
    gate.touch()
    assert scripts.outcome(behind).result == b"next"
    assert gate.with_suffix(".next").exists()
    assert kernel_pids(scripts.server) == before


def test_a_kernel_whose_abandoned_pool_work_never_returns_is_replaced(own_scripts):
    scripts = own_scripts("plugin", "--kill-after", "3s")
    before = kernel_pids(scripts.server)
    stuck, behind = time_out_on_the_pool(scripts, scripts.new_file())
    assert scripts.outcome(behind).result == b"next"
    assert scripts.outcome(stuck).status == "failed"
    assert kernel_pids(scripts.server) != before
    assert "--kill-after" in scripts.server.log
