"""What an operator does with workflows: signal, history, tree, rewind, cancel and the counts."""

import base64
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import wait_until
from node import kill_kernel
from puppet import Puppet, recording, waiting_job
from raw_worker import call, open_channel
from working import counts

ABSENT = "0000000000000001"
HOSTILE = "a\x1b[2J\tb\nc"
ESCAPED = r"a\x1b[2J\tb\nc"


def rows(result):
    return [line.split("\t") for line in result.text.splitlines()]


def listed(server, *flags):
    return [job["id"] for job in server.run("list", *flags, "--json").json_lines]


def history(server, job):
    return server.run("history", job, "--json").json_lines


def tree(server, job):
    return server.run("tree", job, "--json").json_lines


def call_jobs(server, method, **fields):
    """Over gRPC, with the default limit on the size of an answer."""
    with open_channel(server) as channel:
        return call(channel, f"Jobs/{method}", **fields)


def spawn_many(attempt, jobs):
    """Returns the children's entries."""
    entries = []
    for start in range(0, len(jobs), 500):
        batch = [recording("CHILD", "", job=job) for job in jobs[start : start + 500]]
        entries += [result.entries[0] for result in attempt.operate(batch)]
    return sorted(entries, key=lambda entry: entry.position)


def test_a_waiting_job_is_shown_counted_and_filtered_apart_from_a_scheduled_one(shared_server):
    server = shared_server
    waiting, later = waiting_job(server, "shown"), server.submit("shown", "--delay", "1h")
    job = server.job(waiting)
    assert job["status"] == "waiting" and "approval" in job["waiting_for"]
    assert "next_attempt" not in job and "waiting_for" not in server.job(later)
    assert f"\nwaits for {job['waiting_for']}\n" in server.run("get", waiting).text
    [line] = rows(server.run("list", "--kind", "shown", "--status", "waiting"))
    assert (line[0], line[1], line[6]) == (waiting, "waiting", job["waiting_for"])
    assert listed(server, "--kind", "shown", "--status", "scheduled") == [later]

    expected = {"waiting": 1, "scheduled": 1, "retrying": 0}
    wait_until(lambda: expected.items() <= counts(server, "shown").items())
    assert 'gyre_jobs{kind="shown",status="waiting"} 1\n' in server.get("/metrics")[1]
    for command in "status", "top":
        lines = [line.split() for line in server.run(command).text.splitlines() if line]
        heading, row = (next(x for x in lines if x[0] == first) for first in ("KIND", "shown"))
        assert row[heading.index("WAITING")] == "1"

    assert rows(server.run("cancel", "--kind", "shown", "--status", "scheduled"))[0][0] == later
    assert server.job(waiting)["status"] == "waiting"
    server.run("cancel", "--kind", "shown", "--status", "waiting", "--force")
    assert server.job(waiting)["status"] == "cancelled"


def test_a_mismatch_replaces_only_the_error_of_another(shared_server):
    server = shared_server
    job = server.submit("moody", "--timeout", "2s")
    with Puppet(server, "moody") as worker:
        first = worker.take()
        first.step("old")
        first.end(failure=dict(error="first", mismatch=True))
        late = worker.take()
        worker.next("revocations")
        worker.answer(late.lease, failure=dict(error="too late"))
        for error in "second", "third":
            worker.take().end(failure=dict(error=error, mismatch=True))
    errors = [each["error"] for each in server.job(job)["errors"]]
    assert errors == ["first", "the attempt timed out after 2s", "third"]
    server.run("cancel", job, "--force")


def test_a_mismatched_job_is_counted_among_the_retrying(shared_server):
    server = shared_server
    job = waiting_job(server, "changed")
    server.run("signal", job, "approval")
    mismatch = dict(error="new is not old", mismatch=True)
    with Puppet(server, "changed") as worker:
        # Each mismatch in a row waits longer than the last, which leaves most of a minute to look.
        for _ in range(6):
            worker.take().end(failure=mismatch)
            server.run("retry", job, status=None)
        worker.take().end(failure=mismatch)
    wait_until(lambda: counts(server, "changed")["mismatched"] == 1)
    metrics = server.get("/metrics")[1]
    assert 'gyre_mismatched_jobs{kind="changed"} 1\n' in metrics
    assert 'gyre_jobs{kind="changed",status="retrying"} 1\n' in metrics
    assert "1 mismatched" in server.run("status").text
    assert listed(server, "--kind", "changed", "--status", "retrying") == [job]
    server.run("cancel", job, "--force")
    wait_until(lambda: counts(server, "changed")["mismatched"] == 0)


def test_signals_are_kept_in_order_and_an_idempotency_key_counts_once(shared_server):
    server = shared_server
    job = server.submit("early")
    assert server.run("signal", job, "n", "[1,2]").text == f"{job}\n"
    once = ("signal", job, "n", "-", "--idempotency-key", "i", "--json")
    assert "duplicate" not in server.run(*once, stdin=b"\xff\0").json
    assert server.run(*once, stdin=b"\xff\0").json["duplicate"]
    server.run("signal", job, "n")
    server.run("signal", job, "n", "--", "--last")
    with Puppet(server, "early") as worker:
        attempt = worker.take()
        assert [attempt.receive("n", n) for n in range(4)] == [b"[1,2]", b"\xff\0", b"", b"--last"]
        attempt.end(success={})
    # This is also what the command sends when its first answer was lost.
    assert server.run(*once, stdin=b"\xff\0").json["duplicate"]


def test_a_signal_for_an_actor_reaches_the_job_that_has_its_turn(shared_server):
    server = shared_server
    signal = ("signal", "--kind", "turns", "--key", "k", "approval")
    assert "turns" in server.run(*signal, status=1).stderr
    first, second = waiting_job(server, "turns", "--key", "k"), server.submit("turns", "--key", "k")
    assert server.run(*signal, "for the first").text == f"{first}\n"
    with Puppet(server, "turns") as worker:
        worker.take().end(success={})
        attempt = worker.take()
        assert server.run(*signal, "-", stdin=b"for the second").text == f"{second}\n"
        assert attempt.receive("approval") == b"for the second"


def test_signals_are_neither_lost_nor_doubled_while_kernels_die(server):
    job = server.submit("steady")
    with ThreadPoolExecutor(1) as pool:
        kills = pool.submit(lambda: [kill_kernel(server, slot) for slot in (0, 1, 0, 1)])
        sent = 0
        while not kills.done():
            server.run("signal", job, "n", sent)
            sent += 1
        kills.result()
    server.run("signal", job, "n", sent)
    with Puppet(server, "steady") as worker:
        attempt = worker.take()
        assert [int(attempt.receive("n", n)) for n in range(sent + 1)] == list(range(sent + 1))


def test_a_signal_that_cannot_be_taken_says_why(shared_server):
    server = shared_server
    done = server.run("submit", "echo", "--wait", "--json").json["id"]
    assert "finished" in server.run("signal", done, "late", status=3).stderr
    assert "no job" in server.run("signal", ABSENT, "n", status=1).stderr
    assert "16 hexadecimal" in server.run("signal", "17", "n", status=1).stderr
    job = server.submit("roomy")
    for size in (1 << 20) + 1, 20 << 20:
        refusal = server.run("signal", job, "n", "-", stdin=bytes(size), status=2)
        assert "--max-payload" in refusal.stderr
    server.run("signal", job, "é" * 128, "-", stdin=b"x" * (1 << 20))
    with Puppet(server, "roomy") as worker:
        assert worker.take().receive("é" * 128) == b"x" * (1 << 20)


@pytest.mark.parametrize(
    "method, fields, code, words",
    [
        ("Signal", dict(name="n"), "INVALID_ARGUMENT", "either"),
        ("Signal", dict(id=ABSENT, kind="a", key="k", name="n"), "INVALID_ARGUMENT", "either"),
        ("Signal", dict(kind="a", name="n"), "INVALID_ARGUMENT", "key cannot be empty"),
        ("Signal", dict(id=ABSENT), "INVALID_ARGUMENT", "name cannot be empty"),
        ("Signal", dict(id=ABSENT, name="n" * 257), "INVALID_ARGUMENT", "256"),
        ("Signal", dict(id=ABSENT, name="n", payload=bytes(2 << 20)), "INVALID_ARGUMENT", "limit"),
        ("Signal", dict(kind="a", key="k", name="n"), "NOT_FOUND", ""),
        ("History", dict(id="x"), "NOT_FOUND", "16 hexadecimal"),
        ("History", dict(id=ABSENT), "NOT_FOUND", "no job"),
        ("Tree", dict(id=ABSENT), "NOT_FOUND", "no job"),
        ("Rewind", dict(id=ABSENT), "INVALID_ARGUMENT", "either"),
        ("Rewind", dict(id=ABSENT, to="a", position=0), "INVALID_ARGUMENT", "either"),
        ("Rewind", dict(id=ABSENT, position=0), "NOT_FOUND", "no job"),
        ("List", dict(status="JOB_STATUS_FAILED", waiting=True), "INVALID_ARGUMENT", "SCHEDULED"),
    ],
)
def test_grpc_checks_what_the_command_would_not_send(shared_server, method, fields, code, words):
    with pytest.raises(grpc.RpcError) as caught:
        call_jobs(shared_server, method, **fields)
    assert caught.value.code().name == code and words in caught.value.details()


def test_history_shows_each_type_of_entry(shared_server):
    server = shared_server
    job, other = server.submit("varied"), server.submit("listener")
    assert history(server, job) == []
    server.run("signal", job, "go", "now")
    with Puppet(server, "varied") as worker:
        attempt = worker.take()
        attempt.step("bytes", b"\xff")
        attempt.record("STEP", "charge", step=dict(status="ENTRY_STATUS_FAILED", error="declined"))
        [child] = attempt.wait(attempt.spawn("ship", kind="echo", key="k", payload=b"sent"))
        called = attempt.call(kind="echo", payload=b"answer")
        attempt.wait(attempt.record("SIGNAL", "news", to=other))
        attempt.wait(attempt.record("FIRST", "race", signals=["go"], delay=dict(seconds=3600)))
        attempt.suspend(attempt.record("SLEEP", "nap", delay=dict(seconds=3600)))

    entries = history(server, job)
    assert entries[0]["result_base64"] == base64.b64encode(b"\xff").decode()
    assert entries[5]["winning_signal"] == "go"
    fields = ("type", "name", "status", "result", "job")
    assert [tuple(map(entry.get, fields)) for entry in entries] == [
        ("step", "bytes", "succeeded", None, None),
        ("step", "charge", "failed", None, None),
        ("child", "ship", "succeeded", "sent", child.job),
        ("call", "", "succeeded", "answer", called.id),
        ("signal", "news", "succeeded", "", other),
        ("first", "race", "succeeded", "now", None),
        ("sleep", "nap", "pending", None, None),
    ]
    assert all(each["started"] <= each["finished"] for each in entries[:-1])
    assert "finished" not in entries[-1]
    assert [(row[0], row[2], row[6]) for row in rows(server.run("history", job))] == [
        ("0", "bytes", r"\xff"),
        ("1", "charge", "declined"),
        ("2", "ship", "sent"),
        ("3", "echo", "answer"),
        ("4", "news", ""),
        ("5", "race", "signal go: now"),
        ("6", "nap", f"due {entries[6]['due']}"),
    ]


def test_a_long_history_comes_whole_and_outlasts_the_attempt(shared_server):
    job = shared_server.submit("long")
    values = [f"{n}€" * 100_000 for n in range(12)]
    with Puppet(shared_server, "long") as worker:
        attempt = worker.take()
        for n, value in enumerate(values):
            attempt.step("part", value.encode(), occurrence=n)
        attempt.end(success={})
    assert [entry["result"] for entry in history(shared_server, job)] == values
    assert rows(shared_server.run("history", job))[11][6] == "11€" * 40 + "... (500000 bytes)"


def test_names_and_results_cannot_steer_a_terminal(shared_server):
    job = shared_server.submit("hostile")
    with Puppet(shared_server, "hostile") as worker:
        attempt = worker.take()
        attempt.step(HOSTILE, HOSTILE.encode())
        attempt.spawn(HOSTILE, kind="nobody", key=HOSTILE)
        attempt.wait_for_signal(HOSTILE)
    for *command, status in [
        ("history", job, 0),
        ("tree", job, 0),
        ("get", job, 0),
        ("list", "--kind", "hostile", 0),
        ("rewind", job, "--to", HOSTILE + "?", 1),
    ]:
        shown = shared_server.on_terminal(*command, status=status).decode()
        assert ESCAPED in shown and "\x1b" not in shown, command
    assert history(shared_server, job)[0]["name"] == HOSTILE


def test_a_tree_has_each_job_before_its_children(shared_server):
    server = shared_server
    root = server.submit("trunk")
    with Puppet(server, "trunk") as worker, Puppet(server, "branch") as branches:
        attempt = worker.take()
        branch = attempt.spawn("left", kind="branch", key="k")
        # A reply this large is fetched apart from the others.
        [large] = attempt.wait(attempt.spawn(kind="echo", payload=bytes(1 << 20), detached=True))
        called = attempt.call(kind="echo")
        attempt.record("SIGNAL", "news", to=branch.job)
        attempt.suspend(branch)
        inner = branches.take()
        [leaf] = inner.wait(inner.spawn("leaf", kind="sleep", payload=b"soon"))
        inner.wait_for_signal("approval")

    nodes = tree(server, root)
    fields = ("id", "depth", "status", "parent", "name", "detached")
    assert [tuple(map(node.get, fields)) for node in nodes] == [
        (root, 0, "waiting", None, None, None),
        (branch.job, 1, "waiting", root, "left", None),
        (leaf.job, 2, "failed", branch.job, "leaf", None),
        (large.job, 1, "succeeded", root, None, True),
        (called.id, 1, "succeeded", root, None, True),
    ]
    assert not any("result" in node for node in nodes)
    assert rows(server.run("tree", branch.job)) == [
        [branch.job, "waiting", "branch", "k", "", nodes[1]["waiting_for"]],
        ["  " + leaf.job, "failed", "sleep", "", "leaf", nodes[2]["error"]],
    ]
    assert server.job(leaf.job)["parent"] == branch.job


def test_a_child_that_has_expired_is_still_in_the_tree(gyre):
    server = gyre.serve("--kernels", 2, "--keep", "1s")
    root = server.submit("trunk")
    with Puppet(server, "trunk") as worker:
        attempt = worker.take()
        [child] = attempt.wait(attempt.spawn("gone", kind="echo", key="k"))
        attempt.wait_for_signal("approval")
    wait_until(lambda: server.run("get", child.job, status=None).status == 1, "the child to expire")
    expected = {"id": child.job, "kind": "echo", "key": "k", "name": "gone", "status": "succeeded"}
    assert expected.items() <= tree(server, root)[1].items()


def test_a_tree_of_10000_children_is_whole_and_a_larger_answer_is_cut_short(server):
    wide, heavy = server.submit("wide"), server.submit("heavy")
    with Puppet(server, "wide") as worker:
        children = spawn_many(worker.take(), [dict(kind="nobody")] * 10_000)
        assert [node["id"] for node in tree(server, wide)[1:]] == [each.job for each in children]
    with Puppet(server, "heavy") as worker:
        spawn_many(worker.take(), [dict(kind="nobody", key=f"{n:512}") for n in range(8000)])
        answer = call_jobs(server, "Tree", id=heavy)
        assert answer.truncated and 6000 < len(answer.nodes) < 8000
        assert "jobs of the tree are shown" in server.run("tree", heavy).stderr


def test_rewind_forgets_from_the_latest_entry_of_a_name_or_from_a_position(shared_server):
    server = shared_server
    job = server.submit("again")
    with Puppet(server, "again") as worker:
        attempt = worker.take()
        for name, occurrence in ("a", 0), ("b", 0), ("a", 1):
            attempt.step(name, occurrence=occurrence)
        child = attempt.spawn(kind="nobody")
        attempt.end(failure=dict(error="no", permanent=True))

    assert '"c"' in server.run("rewind", job, "--to", "c", status=1).stderr
    assert "no entry 4" in server.run("rewind", job, "--position", 4, status=1).stderr
    assert len(history(server, job)) == 4 and server.job(job)["status"] == "failed"
    assert rows(server.run("rewind", job, "--to", "a"))[0][:2] == [job, "queued"]
    assert [entry["name"] for entry in history(server, job)] == ["a", "b"]
    wait_until(lambda: server.job(child.job)["status"] == "cancelled")
    assert server.run("rewind", job, "--position", 0, "--json").json["status"] == "queued"
    assert history(server, job) == []

    with Puppet(server, "again") as worker:
        attempt = worker.take()
        attempt.step("a")
        attempt.end(success={})
    assert "succeeded" in server.run("rewind", job, "--to", "a", status=3).stderr


def test_cancel_asks_a_workflow_to_end_and_force_ends_its_tree(shared_server):
    server = shared_server
    job = server.submit("saga")
    with Puppet(server, "saga") as worker:
        attempt = worker.take()
        child = attempt.spawn("part", kind="saga-part")
        detached = attempt.spawn(kind="nobody", detached=True)
        attempt.suspend(child)
    with Puppet(server, "saga-part") as worker:
        worker.take().wait_for_signal("approval")

    asked = server.run("cancel", job, "--json")
    assert asked.json["cancelling"] and "1 job was asked to end" in asked.stderr
    assert "(asked to end)" in server.run("get", job).text
    wait_until(lambda: server.job(child.job).get("cancelling"))
    forced = server.run("cancel", job, "--force", "--json")
    assert (forced.json["status"], forced.stderr) == ("cancelled", "")
    assert "cancelling" not in forced.json
    wait_until(lambda: server.job(child.job)["status"] == "cancelled")
    assert server.job(detached.job)["status"] == "queued"
    assert server.run("cancel", detached.job).stderr == ""
