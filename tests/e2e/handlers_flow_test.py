"""Groups, debouncing, expiry and snoozes, whichever way a handler is written."""

from datetime import timedelta

import pytest
from conftest import gyre_in
from harness import wait_until
from ways import ON_WORKERS, Scripts

HOUR = timedelta(hours=1)
WAYS = ["plugin", *ON_WORKERS]

# A script cannot spawn, and its call is an ordinary submission.
without_commands = pytest.mark.parametrize(
    "running_scripts", [way for way in WAYS if way != "command"], indirect=True
)


@pytest.fixture(scope="module", params=WAYS)
def running_scripts(request, tmp_path_factory):
    for gyre in gyre_in(tmp_path_factory.mktemp(request.param)):
        scripts = Scripts(gyre, request.param, "--test-clock")
        yield scripts
        scripts.close()


@pytest.fixture
def scripts(running_scripts):
    """Shared by the tests of one way, each of which uses keys of its own and leaves no hold."""
    already_logged = len(running_scripts.server.log)
    yield running_scripts
    print(running_scripts.server.log[already_logged:])
    for hold in running_scripts.client.flow_settings().holds:
        running_scripts.client.resume(kind=hold.kind, group=hold.group)


def advance(scripts, duration):
    scripts.server.run("clock", "advance", duration)


def job_of(scripts, key):
    (job,) = wait_until(lambda: list(scripts.client.list(key=key)), "a job with that key")
    return job


def marks(path):
    return path.read_text().split() if path.exists() else []


def logs(scripts):
    return "".join(process.log for process in (scripts.server, *scripts.workers.values()))


def hold_of_snooze(scripts):
    """The only hold, once every kernel has it."""
    (hold,) = wait_until(lambda: scripts.client.flow_settings().holds, "a hold")
    # A change is answered once the kernels have confirmed it, and so all that came before it.
    scripts.client.set_group(scripts.new_key(), weight=2)
    return hold


def test_the_group_reaches_the_handler_and_passes_on(scripts):
    group, first, last = "naïve $(group) 'x'", scripts.new_key(), scripts.new_key()
    steps = ["group", "say |", f"call {scripts.new_key()} group", f"send {first} send {last} group"]
    job = scripts.run(*steps, group=group)
    assert (job.group, job.result.decode()) == (group, f"{group}|{group}")
    follow_up = scripts.outcome(job_of(scripts, last))
    assert (follow_up.group, follow_up.result.decode()) == (group, group)
    assert scripts.result("group") == b""


def test_a_follow_up_and_a_call_may_have_a_group_of_their_own(scripts):
    key = scripts.new_key()
    steps = ["with group own", f"call {scripts.new_key()} group", f"send {key} group"]
    assert scripts.result(*steps, group="parent") == b"own"
    assert scripts.outcome(job_of(scripts, key)).result == b"own"


@without_commands
def test_a_child_inherits_the_group_or_has_its_own_and_may_expire(scripts):
    first, second, third = (scripts.new_key() for _ in range(3))
    steps = [f"spawn {first} group", "with group own", f"spawn {second} group"]
    assert scripts.result(*steps, group="parent,") == b"parent,own"
    job = scripts.run("with kind unserved", "with expiry 0.05", f"spawn {third} say never")
    assert job.status == "failed" and "it expired" in job.error


def test_a_follow_up_and_a_call_may_expire(scripts):
    key = scripts.new_key()
    scripts.result("with kind unserved", "with expiry 3600", f"send {key} say never")
    follow_up = job_of(scripts, key)
    advance(scripts, "50m")
    assert scripts.status(follow_up) == "queued"
    advance(scripts, "10m")
    assert "it expired" in scripts.outcome(follow_up).error

    job = scripts.run("with kind unserved", "with expiry 0.05", f"call {key} say never")
    assert job.status == "failed" and "it expired" in job.error


def test_follow_ups_are_debounced(scripts):
    key = scripts.new_key()

    def send(text):
        """Gives the job that has merged it."""
        scripts.result("with debounce 3600", f"send {key} say {text}")
        wait_until(lambda: text in scripts.client.get(job_of(scripts, key)).payload.decode())
        return job_of(scripts, key)

    first = send("first")
    assert first.status == "scheduled"
    assert abs(first.next_attempt - first.created - HOUR) < HOUR / 60
    advance(scripts, "50m")
    last = send("last")
    # The script's longest wait is one and a half windows.
    assert last.id == first.id and abs(last.next_attempt - first.created - 1.5 * HOUR) < HOUR / 60
    advance(scripts, "41m")
    assert scripts.outcome(first).result == b"last"


@without_commands
@pytest.mark.parametrize("verb", ["call", "spawn"])
def test_a_call_or_a_child_cannot_be_debounced(scripts, verb):
    job = scripts.run("with debounce 3600", f"{verb} {scripts.new_key()} say never")
    assert (job.status, job.attempt) == ("failed", 1) and "debounce" in job.error


def test_a_snooze_costs_no_attempt_and_is_no_failure(scripts):
    log, gate, key = scripts.new_file(), scripts.new_file(), scripts.new_key()
    steps = [f"mark {log}", "append lost,", f"snooze 3600 job {gate}", "attempt"]
    job = scripts.submit(*steps, key=key, max_attempts=1)
    behind = scripts.submit("state", key=key)
    snoozed = scripts.wait_for_status(job, "retrying")
    assert HOUR <= snoozed.next_attempt - snoozed.created < 1.1 * HOUR
    assert scripts.client.why(job).reason == "snoozed"
    assert scripts.status(behind) == "blocked"
    assert scripts.result("say others go on") == b"others go on"
    gate.touch()
    advance(scripts, "1h")

    job = scripts.outcome(job)
    assert (job.result, job.attempt, job.errors, marks(log)) == (b"1", 1, (), ["1", "1"])
    assert scripts.outcome(behind).result == b"lost,"
    assert job.id not in logs(scripts)


def test_snoozes_do_not_grow_the_backoff(scripts):
    log, gate = scripts.new_file(), scripts.new_file()
    scripts.client.set_kind("patient", backoff=HOUR, max_backoff=1000 * HOUR)
    job = scripts.submit(f"mark {log}", f"snooze 0 job {gate}", "fail-before 2", kind="patient")
    wait_until(lambda: len(marks(log)) > 5, "several snoozes")
    gate.touch()
    (error,) = wait_until(lambda: scripts.client.get(job).errors, "the failure")
    assert error.attempt == 1
    assert HOUR / 4 < scripts.client.get(job).next_attempt - error.time < 2 * HOUR
    scripts.client.cancel(job)


@pytest.mark.parametrize("in_a_step", [False, True], ids=["in the handler", "in a step"])
def test_a_groups_snooze_holds_that_group_and_no_other(scripts, in_a_step):
    gate = scripts.new_file()
    job = scripts.submit("step s " * in_a_step + f"snooze 3600 group {gate}", group="noisy")
    hold = hold_of_snooze(scripts)
    assert (hold.kind, hold.group) == ("", "noisy")
    held = [scripts.submit("say held", kind=kind, group="noisy") for kind in ("script", "patient")]
    assert scripts.result("say a", group="quiet") + scripts.result("say b") == b"ab"
    for why in map(scripts.client.why, held):
        assert (why.reason, why.group, why.until) == ("snoozed", "noisy", hold.until)
    gate.touch()
    advance(scripts, "1h")
    assert [scripts.outcome(each).result for each in (job, *held)] == [b"", b"held", b"held"]


@pytest.mark.parametrize("in_a_step", [False, True], ids=["in the handler", "in a step"])
def test_a_kinds_snooze_holds_that_kind_and_no_other(scripts, in_a_step):
    gate = scripts.new_file()
    job = scripts.submit("step s " * in_a_step + f"snooze 3600 kind {gate}", group="one")
    hold = hold_of_snooze(scripts)
    assert (hold.kind, hold.group) == ("script", None)
    held = [scripts.submit("say held", group=group) for group in ("other", "")]
    assert scripts.result("say free", kind="patient", group="one") == b"free"
    for why in map(scripts.client.why, held):
        assert (why.reason, why.kind, why.until) == ("snoozed", "script", hold.until)
    gate.touch()
    advance(scripts, "1h")
    assert [scripts.outcome(each).result for each in (job, *held)] == [b"", b"held", b"held"]


def test_a_snooze_in_a_step_uses_up_no_try(scripts):
    before, log, gate = (scripts.new_file() for _ in range(3))
    steps = [f"step first mark {before};say a", f"step second mark {log};snooze 0 job {gate};say b"]
    job = scripts.submit(*steps, max_attempts=1)
    wait_until(lambda: len(marks(log)) > 2 or scripts.client.get(job).finished, "several snoozes")
    assert [entry.name for entry in scripts.client.history(job)] == ["first"]
    gate.touch()

    job = scripts.outcome(job)
    assert (job.result, job.errors, len(marks(before))) == (b"ab", (), 1)
    entries = [(entry.name, entry.failures) for entry in scripts.client.history(job)]
    assert entries == [("first", 0), ("second", 0)]
    assert job.id not in logs(scripts)


def test_a_waiting_workflow_holds_no_permit(scripts):
    group, gate = scripts.new_key(), scripts.new_file()
    scripts.client.set_limit("one", "script", group=group, concurrency=1)
    workflow = scripts.wait_for_status(scripts.submit("receive go", group=group), "waiting")
    holder = scripts.wait_for_status(scripts.submit(f"await {gate}", group=group), "running")
    scripts.client.signal(workflow, "go", "resumed")
    wait_until(lambda: scripts.client.why(workflow).limit == "one", "the limit to hold it")
    gate.touch()
    assert [scripts.outcome(job).result for job in (holder, workflow)] == [b"", b"resumed"]
    scripts.client.remove_limit("one")
