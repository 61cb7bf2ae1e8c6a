"""`gyre step`, `sleep`, `receive` and `dropped`, in scripts that `gyre work` runs."""

import itertools
import os
import signal
from pathlib import Path

import pytest
from harness import BINARY, wait_until
from node import ended
from working import SteppedJob, reach

EXAMPLE = Path("examples/shell/publish.sh").absolute()
NUMBERS = itertools.count()
# `work NAME` notes that it has run, waits while NAME.hold exists, and exits as NAME.status says.
WORK = """#!/bin/sh
echo "$1 $GYRE_STEP_ID" >>ran
while [ -e "$1.hold" ]; do sleep 0.01; done
echo "$1 says so" >&2
printf %s "$1"
exit "$(cat "$1.status" 2>/dev/null || echo 0)"
"""
PRELUDE = 'step() { name=$1; shift; gyre step "$name" "$@" -- work "$name"; }\n'


class Shop(SteppedJob):
    """A kind, a script for it that can be changed, and one job."""

    def __init__(self, gyre, server):
        super().__init__(server, gyre.folder / "ran")
        self.gyre = gyre
        self.kind = f"kind{next(NUMBERS)}"
        programs = gyre.folder / "bin"
        programs.mkdir()
        (programs / "gyre").symlink_to(BINARY)
        (programs / "work").write_text(WORK)
        (programs / "work").chmod(0o755)
        self.env = {"PATH": f"{programs}:{os.environ['PATH']}"}

    def __truediv__(self, name):
        return self.gyre.folder / name

    def deploy(self, script):
        (self / "draft").write_text(PRELUDE + script)
        (self / "draft").replace(self / "script")

    def work(self, *command):
        command = command or ("bash", "./script")
        flags = ["--server", self.server.address]
        return self.gyre.spawn("work", self.kind, *flags, "--", *command, env=self.env)

    def start(self, script, *flags):
        self.deploy(script)
        self.id = self.server.submit(self.kind, *flags)
        return self.work()


@pytest.fixture
def shop(gyre, shared_server):
    return Shop(gyre, shared_server)


def test_a_waiting_script_has_no_process_and_neither_runs_on_nor_runs_its_traps(shop):
    shop.start(
        """
        echo $$ >pid; trap 'echo >>trapped' EXIT TERM
        step a; step a; gyre sleep nap 1ms; gyre receive go; step b"""
    )
    shop.reach("waiting")
    assert ended((shop / "pid").read_text().strip())
    assert shop.ran() == ["a", "a"] and not (shop / "trapped").exists()
    shop.signal("go", "=now=")
    assert shop.end() == "aa=now=b"
    assert shop.runs() == [[name[0], f"{shop.id}/0/{name}"] for name in ["a/0", "a/1", "b/0"]]


def test_a_value_is_the_same_bytes_on_replay(shop):
    shop.start(
        """
        gyre step noise -- head -c 1048576 /dev/urandom | sha256sum >>sums
        gyre receive go"""
    )
    shop.reach("waiting")
    shop.signal("go")
    shop.end()
    first, second = (shop / "sums").read_text().splitlines()
    assert first == second and not first.startswith("e3b0c442")  # That of no bytes.


def test_a_killed_worker_repeats_only_the_step_that_it_was_running(shop):
    (shop / "b.hold").touch()
    worker = shop.start("step a; step b; step c")
    wait_until(lambda: "b" in shop.ran())
    worker.kill()
    (shop / "b.hold").unlink()
    shop.work()
    assert shop.end() == "abc"
    assert shop.ran() == ["a", "b", "b", "c"]


def test_a_worker_that_stops_costs_a_step_none_of_its_tries(shop):
    (shop / "a.hold").touch()
    worker = shop.start("trap : TERM; step a --max-attempts 1 || step undo")
    wait_until(shop.ran)
    worker.signal(signal.SIGTERM)
    worker.signal(signal.SIGINT)
    worker.finish()
    (shop / "a.hold").unlink()
    shop.work()
    assert shop.end() == "a"
    assert shop.ran() == ["a", "a"]


def test_a_step_whose_record_was_lost_with_a_kernel_does_not_run_again(gyre):
    shop = Shop(gyre, gyre.serve("--kernels", 1))
    kernel = shop.server.status()["kernels"][0]["pid"]
    shop.start(f"step a; gyre step b -- sh -c 'kill -STOP {kernel}; work b'; step c")
    wait_until(lambda: "b" in shop.ran())
    os.kill(kernel, signal.SIGKILL)
    assert shop.end() == "abc"
    assert shop.ran() == ["a", "b", "c"]


def test_a_wait_holds_up_no_other_branch(shop):
    shop.start(
        """
        gyre receive go >go &
        { step a; step b; } >left &
        { sleep 0.2; step c; step d; } >right &
        wait; cat go left right; step e"""
    )
    shop.reach("waiting")
    assert sorted(shop.ran()) == list("abcd")
    shop.signal("go", "!")
    assert shop.end() == "!abcde"
    assert sorted(shop.ran()) == list("abcde")


def test_a_passing_failure_is_not_shown_to_the_script(shop):
    (shop / "b.status").write_text("1")
    shop.start('echo 1h >"$GYRE_RETRY_AFTER_FILE"; step a; step b || step undo; step c')
    job = shop.reach("retrying")
    assert job["error"] == 'step "b" failed: b says so'
    assert job["next_attempt"][:13] > job["created"][:13]
    (shop / "b.status").unlink()
    shop.server.run("retry", shop.id)
    assert shop.end() == "abc"
    assert shop.ran() == ["a", "b", "b", "c"]


def test_a_snooze_is_not_shown_to_the_script_and_wins_over_a_retry_time(shop):
    (shop / "a.status").write_text("1")
    asking = 'echo 1h job >"$GYRE_SNOOZE_FILE"; echo 0 >"$GYRE_RETRY_AFTER_FILE"'
    shop.start(f"{asking}; step a --max-attempts 1 || step undo")
    job = shop.reach("retrying")
    assert job["next_attempt"][:13] > job["created"][:13]
    (shop / "a.status").unlink()
    shop.server.run("retry", shop.id)
    assert shop.end() == "a"
    assert shop.ran() == ["a", "a"]


def test_a_step_that_asks_badly_for_a_snooze_has_failed(shop):
    (shop / "a.status").write_text("1")
    shop.start('echo 1h all >"$GYRE_SNOOZE_FILE"; step a --max-attempts 1')
    error = shop.end("failed")
    assert "a says so" in error and "is not a scope" in error


def test_a_permanent_error_that_is_let_through_wins_over_a_snooze(shop):
    shop.start('echo 1h >"$GYRE_SNOOZE_FILE"; gyre receive never --timeout 1ms')
    assert "never" in shop.end("failed")


def test_a_killed_step_is_not_skipped(shop):
    shop.start("gyre step a -- sh -c 'kill -KILL $PPID'; step b", "--max-attempts", 1)
    assert "was killed" in shop.end("failed")
    assert shop.ran() == []


def test_each_error_has_its_exit_status(shop):
    (shop / "a.status").write_text("65")
    (shop / "b.status").write_text("1")
    shop.start(
        """
        step a; echo $?
        step b --max-attempts 2; echo $?
        gyre receive go --timeout 1ms; echo $?"""
    )
    assert shop.end().split() == ["65", "65", "112"]
    assert shop.ran() == ["a", "b", "b"]


@pytest.mark.parametrize(
    "script, words",
    [
        ("gyre step a -- gyre step b -- true", "is inside the step"),
        ("gyre step a -- yes", "over the limit of 1048576 bytes"),
        ("gyre step '' -- true", "1 to 256 bytes"),
        ("gyre receive go --timeout 0", 'receive "go" timed out'),
    ],
)
def test_an_error_that_the_script_lets_through_fails_the_job_for_good(shop, script, words):
    shop.start(script)
    assert words in shop.end("failed")
    assert shop.server.job(shop.id)["attempt"] == 1


def test_changed_code_stops_until_it_is_declared(shop):
    shop.start("step a; step b; step c; gyre receive go")
    shop.reach("waiting")
    shop.deploy("step new; step x; step c; gyre receive go; step d")
    shop.signal("go")
    error = shop.reach("retrying")["error"]
    assert 'step "new"' in error and 'step "a"' in error and "--was" in error
    assert shop.ran() == ["a", "b", "c"]
    shop.deploy("gyre dropped a; step new --added; step x --was b; step c; gyre receive go; step d")
    assert shop.end() == "newbcd"
    assert shop.ran() == ["a", "b", "c", "new", "d"]


def test_retry_goes_on_from_the_failure_unless_work_was_undone(shop):
    for name in "bc":
        (shop / f"{name}.status").write_text("65")
    shop.start("set -e; step a; step b; step c || { step undo; exit 65; }")
    assert 'step "b" failed' in shop.end("failed")
    (shop / "b.status").unlink()
    shop.server.run("retry", shop.id)
    assert 'step "c" failed' in shop.end("failed")
    assert shop.ran() == ["a", "b", "b", "c", "undo"]
    assert "rewind" in shop.server.run("retry", shop.id, status=3).stderr


@pytest.mark.parametrize("words", ["step a -- true", "sleep a 1s", "receive a", "dropped a"])
def test_they_work_only_inside_gyre_work(gyre, words):
    assert (
        "only inside a command that `gyre work` runs" in gyre.run(*words.split(), status=2).stderr
    )


def test_a_process_outside_the_command_is_refused_though_it_has_the_environment(shop):
    (shop / "a.hold").touch()
    shop.start('printf %s "$GYRE_WORK_SOCKET" >socket; step a')
    wait_until(shop.ran)
    env = {**shop.env, "GYRE_WORK_SOCKET": (shop / "socket").read_text()}
    refused = shop.gyre.run("step", "b", "--", "work", "b", env=env, status=3)
    assert "not one of its command's" in refused.stderr
    (shop / "a.hold").unlink()
    assert shop.end() == "a" and shop.ran() == ["a"]


def test_the_example_publishes_what_is_approved_and_discards_what_is_cancelled(shop):
    site = shop / "site"
    site.mkdir()
    shop.work(EXAMPLE, site)
    cancelled, shop.id = (shop.server.submit(shop.kind, text) for text in ["no", "yes"])
    reach(shop.server, cancelled, "waiting")
    shop.reach("waiting")
    assert len(list(site.glob("*.draft"))) == 2
    shop.server.run("cancel", cancelled)
    shop.signal("approval", "Ada")
    assert "approved by Ada" in shop.end()
    reach(shop.server, cancelled, "cancelled")
    assert {path.name: path.read_text() for path in site.iterdir()} == {f"{shop.id}.txt": "yes"}
