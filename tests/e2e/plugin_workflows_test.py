"""Workflows in a C++ plugin. handlers/workflow_plugin.cc explains the code that they are given."""

import itertools
from pathlib import Path

import pytest
from harness import wait_until
from node import kill_kernel
from working import SteppedJob, reach

PLUGIN = Path("tests/e2e/handlers/workflow.so").absolute()
NUMBERS = itertools.count()


class Flow(SteppedJob):
    """One job of the plugin's, and the files that steer it."""

    def __init__(self, server, **files):
        self.name = f"flow{next(NUMBERS)}"
        super().__init__(server, server.gyre.folder / f"{self.name}.ran")
        self.write(**files)

    def write(self, **files):
        for name, text in files.items():
            draft = self.server.gyre.folder / "draft"
            draft.write_text(text)
            draft.replace(self.server.gyre.folder / f"{self.name}.{name}")

    def start(self, kind="flow", *flags):
        self.id = self.server.submit(kind, self.name, *flags)
        return self

    def children(self):
        entries = self.server.run("history", self.id, "--json").json_lines
        return [entry["job"] for entry in entries if entry["type"] == "child"]


def parent(server, *children, **files):
    return Flow(server, children=" ".join(child.name for child in children), **files)


@pytest.fixture(scope="module")
def server(shared_gyre):
    return shared_gyre.serve("--kernels", 2, "--plugin", PLUGIN, "--drain", "1s")


def test_a_resumed_job_repeats_nothing(server):
    flow = Flow(server, code="step a; call c; step a; sleep nap ms=1; receive go; step b").start()
    assert "go" in flow.reach("waiting")["waiting_for"]
    flow.signal("go", "now")
    assert flow.end() == "a c a - now b"
    assert flow.runs() == [[name[0], f"{flow.id}/0/{name}"] for name in ["a/0", "a/1", "b/0"]]


def test_a_killed_kernel_repeats_only_the_step_that_it_was_running(gyre):
    server = gyre.serve("--kernels", 1, "--plugin", PLUGIN)
    flow = Flow(server, code="step a; step b; step c", b="hold").start()
    wait_until(lambda: "b" in flow.ran())
    kill_kernel(server, 0)
    flow.write(b="")
    assert flow.end() == "a b c"
    assert flow.ran() == ["a", "b", "b", "c"]
    assert flow.runs()[1] == flow.runs()[2]


def test_branches_keep_their_own_answers_and_a_wait_holds_up_no_other(server):
    code = "step a; step b; receive left | step c; step d; receive right; step e"
    flow = Flow(server, code=code, a="hold").start()
    flow.signal("right", "R")
    wait_until(lambda: "e" in flow.ran())
    flow.write(a="")
    flow.reach("waiting")
    flow.signal("left", "L")
    assert flow.end() == "a b L | c d R e"
    assert sorted(flow.ran()) == list("abcde")


def test_a_step_is_tried_as_often_as_it_asks_and_undoes_nothing_meanwhile(server):
    flow = Flow(server, code="step a; undo u; step b tries=2", b="throw")
    flow.start("flow", "--max-attempts", 1)
    assert flow.end("failed") == 'step "b" failed: it threw an exception: thrown'
    assert flow.ran() == ["a", "b", "b", "u-failure"]


@pytest.mark.parametrize(
    "order, words",
    [("swell", "--max-payload"), ("nest", "out of the step"), ("call", "out of the step")],
)
def test_a_step_that_breaks_a_rule_fails_for_good(server, order, words):
    flow = Flow(server, code="step a", a=order).start()
    assert words in flow.end("failed")
    assert flow.ran() == ["a"]


def test_a_bad_name_runs_nothing(server):
    flow = Flow(server, code="step " + "n" * 257).start()
    assert "1 to 256 bytes" in flow.end("failed")
    assert flow.ran() == []


def test_a_timeout_can_be_told_from_other_errors(server):
    flow = Flow(server, code="undo u; receive go ms=20").start()
    assert flow.end("failed") == 'receive "go" timed out'
    assert flow.ran() == ["u-timeout"]


@pytest.mark.parametrize(
    "changed, names, declared, ran",
    [
        ("step a; step x; receive go", "xb", "step a; step x was=b; receive go", "ab"),
        ("step b; receive go; step x", "xa", "dropped a; step b; receive go; step x", "abx"),
        ("step a; step x; step b; receive go", "xb", "step a; step x added; step b", "abx"),
        ("step x; step b; receive go", "xa", "step a; step b; receive go", "ab"),
    ],
    ids=["renamed", "removed", "inserted", "rolled back"],
)
def test_changed_code_stops_until_it_is_declared(server, changed, names, declared, ran):
    flow = Flow(server, code="step a; step b; receive go").start("flow", "--max-attempts", 1)
    flow.reach("waiting")
    flow.write(code=changed)
    flow.signal("go")
    error = flow.reach("retrying")["error"]
    assert f'"{names[1]}"' in error and (f'"{names[0]}"' in error or '"go"' in error)
    assert flow.ran() == ["a", "b"]
    flow.write(code=declared)
    flow.end()
    assert flow.ran() == list(ran)


def test_a_named_child_with_another_payload_is_a_mismatch(server):
    child = Flow(server, code="receive go")
    flow = parent(server, child).start("fan-out")
    flow.reach("waiting")
    flow.write(children="another")
    server.run("signal", flow.children()[0], "go")
    assert "another payload" in flow.reach("retrying")["error"]
    server.run("cancel", "--force", flow.id)


def test_cancelling_lets_a_job_and_its_children_undo_their_work(server):
    child = Flow(server, code="step a; undo u; receive never; step b")
    flow = parent(server, child).start("fan-out")
    flow.reach("waiting")
    [child.id] = flow.children()
    child.reach("waiting")
    server.run("cancel", flow.id)
    flow.end("cancelled")
    child.end("cancelled")
    assert child.ran() == ["a", "u-cancellation"]


def test_cancelling_lets_a_running_step_finish_and_no_other_begin(server):
    flow = Flow(server, code="step a; undo u; step b; step c", b="hold").start()
    wait_until(lambda: "b" in flow.ran())
    server.run("cancel", flow.id)
    flow.write(b="")
    flow.end("cancelled")
    assert flow.ran() == ["a", "b", "u-cancellation"]


def test_retry_goes_on_from_the_failure(server):
    good, bad = Flow(server, code="step a"), Flow(server, code="step a; step b", b="refuse")
    flow = parent(server, good, bad).start("fan-out")
    assert 'step "b" failed: refused' in flow.end("failed")
    bad.write(b="")
    server.run("retry", flow.id)
    assert flow.end() == "a, a b, again a"
    assert (good.ran(), bad.ran()) == (["a"], ["a", "b", "b"])


def test_retry_is_refused_once_work_has_been_undone(server):
    flow = Flow(server, code="undo u; step a", a="refuse").start()
    flow.end("failed")
    assert "rewind" in server.run("retry", flow.id, status=3).stderr


@pytest.mark.parametrize("winner", ["1 b", "stop now", "timer"])
def test_a_race_cancels_its_losers(server, winner):
    slow = Flow(server, code="receive never")
    other = Flow(server, code="step b" if winner == "1 b" else "receive never")
    flow = parent(server, slow, other, ms="20" if winner == "timer" else "600000").start("race")
    if winner == "stop now":
        flow.signal("stop", "now")
    assert flow.end() == winner
    reach(server, flow.children()[0], "cancelled")


def test_a_job_signals_and_cancels_its_children(server):
    children = [Flow(server, code="receive go") for _ in range(2)]
    signalled, cancelled, late = parent(server, *children).start("boss").end().split("\n")
    assert signalled == "from the boss"
    assert cancelled.endswith("was cancelled")
    assert late.startswith('signal "go" (number 2 of that name) was refused')


def test_a_restart_commits_the_state_and_keeps_unread_signals(server):
    job = server.submit("rounds", 3, "--key", "k")
    for word in "abc":
        server.run("signal", job, "word", word)
    assert reach(server, job, "succeeded")["result"] == "abc"
