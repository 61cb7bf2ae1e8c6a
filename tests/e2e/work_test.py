"""What is particular to `gyre work`. handlers_test.py has what it shares with other handlers."""

import itertools
import json
import os
import signal
from pathlib import Path

import pytest
from gyre import Client
from harness import wait_until
from node import ended
from ways import outcome

MIB = 1 << 20
NUMBERS = itertools.count()
EXAMPLE = os.path.abspath("examples/shell/checksum.sh")
# The command notes its own id and a child's, and waits for that child.
FAMILY = 'sleep 1000 & echo $$ $! >pids.new; mv pids.new "$GYRE_JOB_ID.pids"; wait'


class Workshop:
    """One kind of job on a server, and workers for it that run in a folder of their own."""

    def __init__(self, gyre, server, client):
        self.gyre = gyre
        self.server = server
        self.client = client
        self.kind = f"kind{next(NUMBERS)}"
        self.temporary = gyre.folder / "tmp"
        self.temporary.mkdir()

    def start(self, *words, **options):
        env = {"TMPDIR": str(self.temporary), "GYRE_KEY": "the worker's own"}
        words = ["--server", self.server.address, *words]
        return self.gyre.spawn("work", self.kind, *words, env=env, **options)

    def shell(self, script, *flags):
        return self.start(*flags, "--", "sh", "-c", script)

    def submit(self, payload=None, **options):
        return self.client.submit(self.kind, payload, **options)

    def run(self, payload=None, **options):
        return outcome(self.client, self.submit(payload, **{"max_attempts": 1, **options}))

    def family_of(self, job):
        pids = self.gyre.folder / f"{job.id}.pids"
        wait_until(pids.exists, "the command to start")
        return pids.read_text().split()

    def wait_for_file(self, name):
        wait_until((self.gyre.folder / name).exists, name)


@pytest.fixture
def shop(gyre, shared_server):
    with Client(shared_server.address) as client:
        yield Workshop(gyre, shared_server, client)


@pytest.fixture
def own_shop(gyre):
    server = gyre.serve("--kernels", 1, "--worker-timeout", "3s", "--drain", "1s")
    with Client(server.address) as client:
        yield Workshop(gyre, server, client)


def wait_for_end(pids):
    wait_until(lambda: all(map(ended, pids)), "the processes to end")


def test_the_example_keeps_a_quota(shop):
    shop.start("--", EXAMPLE, "10")
    watch = shop.client.watch(shop.kind, "ada")
    next(watch)
    digest = b"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert shop.run("abc", key="ada").result == digest + b"\n"
    assert list(next(watch).events) == [b"3 of 10 bytes used"]
    watch.close()
    refused = shop.run("too much", key="ada", max_attempts=5)
    assert (refused.attempt, refused.error) == (1, "8 more bytes would pass the quota of 10")
    assert shop.run("too much", key="bob").status == "succeeded"
    wait_until(lambda: shop.client.state("counter", "checksummed-bytes").data == b"11")


def test_arguments_reach_the_command_as_they_were_given(shop):
    words = ["[a,b]", "", "--", "--help", "$HOME", "a b", "{}", "%%", "++", "submit", "*"]
    shop.start("--", "printf", "<%s>", *words)
    assert shop.run().result.decode() == "".join(f"<{word}>" for word in words)


def test_payloads_and_keys_are_only_data(shop):
    shop.shell('cat; printf "%s|%s" "$GYRE_KEY" "$GYRE_METADATA"; cat /proc/$$/cmdline >line')
    text = "$(touch owned); `touch owned` '\"\n-x"
    payload = text.encode() + bytes(range(256))
    job = shop.run(payload, key=text, metadata={text: "\0é"})
    given, _, metadata = job.result.rpartition(b"|")
    assert (given, json.loads(metadata)) == (payload + text.encode(), {text: "\0é"})
    assert b"owned" not in (shop.gyre.folder / "line").read_bytes()
    assert not (shop.gyre.folder / "owned").exists()


@pytest.mark.parametrize("field", ["key", "group"])
def test_a_nul_byte_in_a_variable_fails_its_job_alone(shop, field):
    shop.shell("cat")
    job = shop.run(**{field: "a\0b"}, max_attempts=5)
    assert (job.status, job.attempt) == ("failed", 1) and "NUL" in job.error
    assert shop.run(bytes(MIB)).result == bytes(MIB)


@pytest.mark.parametrize(
    "script, error",
    [
        ("exit 3", "the command ended with exit code 3"),
        ("echo oh >&2; kill -SEGV $$", "oh\nthe command ended with signal 11 (SIGSEGV)"),
        (r"printf 'bad \377 byte\n' >&2; exit 1", r"bad \xff byte"),
        ("echo soon >$GYRE_RETRY_AFTER_FILE; exit 1", 'GYRE_RETRY_AFTER_FILE: "soon"'),
        ("echo 30 >$GYRE_SNOOZE_FILE; exit 1", 'GYRE_SNOOZE_FILE: "30" is not a duration'),
        ("echo 1s kind x >$GYRE_SNOOZE_FILE; exit 1", 'GYRE_SNOOZE_FILE: "kind x" is not a scope'),
        ("echo 1h >$GYRE_SNOOZE_FILE; echo never >&2; exit 65", "never"),
        ("yes", f"the result is over the limit of {MIB} bytes"),
        (f"head -c {MIB + 1} /dev/zero >$GYRE_STATE_FILE", "GYRE_STATE_FILE is over the limit"),
        ("rm $GYRE_STATE_FILE; mkfifo $GYRE_STATE_FILE", "not a regular file"),
        ("rm -r ${GYRE_STATE_FILE%/*}", "the folder of GYRE_STATE_FILE has gone"),
        ("(echo; echo '{\"kin\":1}') >$GYRE_FOLLOW_UPS_FILE", 'line 2: unknown field "kin"'),
        ("seq 10001 >$GYRE_EVENTS_FILE", "GYRE_EVENTS_FILE is over the limit of 10000 lines"),
    ],
)
def test_a_failure_has_its_reason(shop, script, error):
    shop.shell(script)
    job = shop.run(key="k")
    assert job.status == "failed" and error in job.error


def test_the_error_is_the_end_of_stderr(shop):
    shop.shell("yes é | head -c 9000000 >&2; echo 'the last word' >&2; exit 1")
    error = shop.run().error
    assert error.startswith("é\n") and error.endswith("é\nthe last word")
    assert 2000 < len(error.encode()) <= 2048


def test_a_command_may_ignore_its_input_and_leave_a_child_holding_its_pipes(shop):
    shop.shell("exec 3<&0; sleep 1000 <&3 & echo $!")
    job = shop.run(bytes(MIB))
    assert job.status == "succeeded"
    wait_for_end([int(job.result)])


def test_a_child_that_has_left_the_group_hangs_nothing_either(shop):
    shop.shell("setsid sh -c 'echo $$ >pid; exec sleep 1000' & until [ -s pid ]; do :; done")
    assert shop.run().status == "succeeded"
    os.kill(int((shop.gyre.folder / "pid").read_text()), signal.SIGKILL)


def test_the_state_file_is_private_may_be_replaced_and_is_removed(shop):
    worker = shop.shell(
        'f=$GYRE_STATE_FILE; echo $f; stat -c %a $f ${f%/*}; read -r new; [ -n "$new" ] || '
        "exec rm $f; echo $new >$f.new; mv $f.new $f"
    )
    path, *modes = shop.run("one\n", key="k").result.decode().split()
    assert modes == ["600", "700"]
    assert Path(path).is_relative_to(shop.temporary) and not Path(path).parent.exists()
    assert shop.client.state(shop.kind, "k").data == b"one\n"
    shop.run(key="k")
    assert shop.client.state(shop.kind, "k").data == b""
    worker.signal(signal.SIGTERM)
    worker.finish()
    assert not list(shop.temporary.iterdir())


@pytest.mark.parametrize("prelude", ["", "trap '' TERM;"])
def test_a_revoked_jobs_group_is_ended(shop, prelude):
    shop.shell(prelude + FAMILY)
    job = shop.submit()
    family = shop.family_of(job)
    shop.client.cancel(job)
    wait_for_end(family)
    shop.family_of(shop.submit())


def test_a_killed_workers_commands_die_and_the_next_one_removes_its_files(own_shop):
    worker = own_shop.shell(FAMILY)
    job = own_shop.submit(max_attempts=1)
    family = own_shop.family_of(job)
    (left,) = own_shop.temporary.iterdir()
    worker.signal(signal.SIGKILL)
    wait_for_end(family)
    own_shop.shell('echo "$GYRE_ATTEMPT"')
    assert outcome(own_shop.client, job).result == b"1\n"
    assert not left.exists()


def test_it_runs_as_many_commands_at_once_as_it_is_told(shop):
    script = "touch $GYRE_JOB_ID.began; until [ -e gate ]; do sleep 0.05; done"
    shop.shell(script, "--concurrency", 3)
    jobs = [shop.submit() for _ in range(7)]
    wait_until(lambda: len(list(shop.gyre.folder.glob("*.began"))) == 3, "three commands")
    assert [shop.client.get(job).status for job in jobs].count("running") == 3
    (shop.gyre.folder / "gate").touch()
    assert {outcome(shop.client, job).status for job in jobs} == {"succeeded"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_told_to_stop_it_finishes_its_job_and_takes_no_more(shop, number):
    script = "touch began; until [ -e gate ]; do sleep 0.05; done; echo done"
    worker = shop.shell(script, "--drain", "1h")
    first = shop.submit()
    shop.wait_for_file("began")
    second = shop.submit()
    os.killpg(worker.pid, number)
    wait_until(lambda: "taking no more jobs" in worker.log)
    (shop.gyre.folder / "gate").touch()
    worker.finish()
    assert shop.client.get(first).result == b"done\n"
    assert shop.client.get(second).status == "queued"


@pytest.mark.parametrize("drain, signals", [("100ms", 1), ("1h", 2)])
def test_what_outlasts_the_drain_is_handed_back(shop, drain, signals):
    worker = shop.shell("trap 'touch warned; exit 0' TERM;" + FAMILY, "--drain", drain)
    job = shop.submit(max_attempts=1)
    family = shop.family_of(job)
    for _ in range(signals):
        worker.signal(signal.SIGTERM)
        wait_until(lambda: "taking no more jobs" in worker.log)
    worker.finish()
    wait_for_end(family)
    assert (shop.gyre.folder / "warned").exists()
    assert shop.client.get(job).status == "queued"
    shop.shell('echo "$GYRE_ATTEMPT"')
    assert outcome(shop.client, job).result == b"1\n"


def test_heartbeats_keep_a_job_past_the_worker_timeout(own_shop):
    worker = own_shop.shell("echo ran >>runs; sleep 4; cat runs")
    assert own_shop.run().result == b"ran\n"
    assert "reconnecting" not in worker.log


def test_an_outcome_waits_for_a_server_that_restarts(own_shop):
    worker = own_shop.shell("echo ran >>runs; until [ -e gate ]; do sleep 0.05; done; cat runs")
    job = own_shop.submit()
    own_shop.wait_for_file("runs")
    own_shop.server.kill()
    (own_shop.gyre.folder / "gate").touch()
    wait_until(lambda: not list(own_shop.temporary.glob("*/*")), "the command to end")
    own_shop.server.start(same_port=True)
    assert outcome(own_shop.client, job).result == b"ran\n"

    own_shop.server.kill()
    worker.signal(signal.SIGTERM)
    worker.finish()


@pytest.mark.parametrize(
    "contents, mode, reason",
    [
        (None, 0, "No such file"),
        (b"#!/bin/sh\n", 0o644, "not executable"),
        (b"#!/bin/sh\r\necho\r\n", 0o755, "CR LF"),
        (b"\xef\xbb\xbf#!/bin/sh\n", 0o755, "byte order mark"),
        (b"#! /no/such/shell -e\n", 0o755, 'interpreter "/no/such/shell"'),
    ],
)
def test_a_command_that_cannot_be_run_is_refused_at_once(shop, contents, mode, reason):
    if contents:
        (shop.gyre.folder / "handler").write_bytes(contents)
        (shop.gyre.folder / "handler").chmod(mode)
    assert reason in shop.start("--", "./handler").finish(2).stderr


def test_a_command_that_goes_missing_costs_no_job(shop):
    handler = shop.gyre.folder / "handler"
    handler.write_text("#!/bin/sh\nrm handler\n")
    handler.chmod(0o755)
    worker = shop.start("--", handler)
    assert shop.run().status == "succeeded"
    job = shop.submit(max_attempts=1)
    assert "cannot start the command" in worker.finish(2).stderr
    shop.shell('echo "$GYRE_ATTEMPT"')
    assert outcome(shop.client, job).result == b"1\n"


@pytest.mark.parametrize(
    "words, reason",
    [
        (["k"], "-- COMMAND"),
        (["k", "--"], "-- COMMAND"),
        (["k", "cat"], "-- COMMAND"),
        (["--", "cat"], "KIND"),
        (["two words", "--", "cat"], "1 to 64 characters"),
        (["k", "--concurrency", "0", "--", "cat"], "from 1 to 10000"),
        (["k", "--drain", "soon", "--", "cat"], "--drain"),
        (["k", "--", "cat | wc"], "sh -c"),
    ],
)
def test_bad_usage_is_explained(shared_server, words, reason):
    assert reason in shared_server.run("work", *words, status=2).stderr


def test_the_servers_refusal_or_absence_ends_it(gyre):
    server = gyre.serve("--kernels", 1)
    refused = server.run("work", "echo", "--", "cat", status=3)
    assert "--disable" in refused.stderr
    server.stop()
    assert "cannot reach" in server.run("work", "k", "--", "cat", status=3).stderr
