"""`python -m gyre work`: its processes, and what becomes of their jobs."""

import os
import re
import signal
from pathlib import Path

import pytest
from gyre._resources import usable_cores
from harness import PATIENCE, wait_until
from node import ended
from python_support import client_of, reach, result_of, start_python

APP = """
import ctypes, os, pathlib, time
import gyre
from words import WORD

if pathlib.Path("broken").exists():
    raise RuntimeError("the database is away")
worker = gyre.Worker(concurrency=1, drain=float(os.environ.get("DRAIN", 300)))
ballast = []

@worker.handler(os.environ["KIND"])
def obey(job):
    orders = job.payload.decode().split()
    pathlib.Path(f"began-{job.id}").symlink_to(str(os.getpid()))
    if "grow" in orders:
        ballast.append(b"x" * (200 << 20))
    if "freeze" in orders:
        ctypes.PyDLL(None).sleep(3600)
    while "hold" in orders and not pathlib.Path("open").exists():
        time.sleep(0.01)
    return WORD

worker.run()
"""


class Project:
    """A folder with APP in it, and a kind of its own on the shared server."""

    def __init__(self, server, client, folder):
        self.server = server
        self.client = client
        self.folder = folder
        self.kind = folder.name
        self.command = None
        self.write("app.py", APP)
        self.write("words.py", "WORD = 'one'")

    def write(self, name, text=""):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)

    def start(self, *flags, target="app:worker", env=None, python=("-m", "gyre"), **popen):
        words = (*python, "work", target, *map(str, flags))
        env = {"KIND": self.kind, **(env or {})}
        self.command = start_python(self.server, *words, env=env, cwd=self.folder, **popen)
        return self.command

    def submit(self, orders=""):
        return self.client.submit(self.kind, orders, max_attempts=1)

    def begin(self, orders="hold"):
        """Returns a job that has begun, and the process that it is in."""
        job = self.submit(orders)
        mark = self.folder / f"began-{job.id}"
        wait_until(lambda: mark.is_symlink() or not self.command.running, "the job to begin")
        assert self.command.running, self.command.log
        return job, int(os.readlink(mark))

    def word(self):
        return result_of(self.client, self.kind, max_attempts=1).decode()

    def finish(self, *jobs):
        self.write("open")
        for job in jobs:
            assert self.client.wait(job, PATIENCE).attempt == 1

    def children(self):
        pid = self.command.pid
        return set(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def wait_for_log(self, words, times=1):
        def logged():
            assert self.command.running
            return self.command.log.count(words) >= times

        wait_until(logged, repr(words))

    def wait_for_drain(self):
        def slots():
            kinds = self.server.status()["kinds"]
            return sum(each["worker_slots"] for each in kinds if each["kind"] == self.kind)

        wait_until(lambda: not slots(), "the processes to take no more jobs")


@pytest.fixture
def project(shared_server, tmp_path_factory):
    with client_of(shared_server) as client:
        project = Project(shared_server, client, tmp_path_factory.mktemp("project"))
        yield project
    if project.command:
        project.command.kill()
        print(project.command.log)


@pytest.mark.parametrize("cores", [1, None], ids=["one core", "all cores"])
def test_there_is_a_process_for_each_core_that_it_may_use(project, cores):
    allowed = sorted(os.sched_getaffinity(0))[: cores or 4]
    count = min(len(allowed), usable_cores())
    taskset = f"import os, runpy; os.sched_setaffinity(0, {allowed}); "
    project.start(python=["-c", taskset + "runpy.run_module('gyre', run_name='__main__')"])
    assert {project.begin()[1] for _ in range(count)} == project.children()
    project.wait_for_log(f"working with {count} process")


@pytest.mark.parametrize(
    "membership, files, cores",
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "1600000 100000"}, 8),
        ("1:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "5", "cpu/cpu.cfs_period_us": "9"}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8),
    ],
)
def test_a_cpu_quota_lowers_the_number_of_cores(tmp_path, monkeypatch, membership, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_a_dead_process_is_replaced_ever_more_slowly_until_one_starts(project):
    project.start("--processes", 2)
    (_, victim), (spared_job, spared) = project.begin(), project.begin()
    project.write("broken")
    os.kill(victim, signal.SIGKILL)
    project.wait_for_log("cannot import app: the database is away; starting another", times=2)
    (project.folder / "broken").unlink()
    job, successor = project.begin()
    assert project.children() == {spared, successor}
    project.finish(spared_job, job)

    log = project.command.log
    assert f"process {victim} died of signal 9" in log
    _, second, third, *_ = map(float, re.findall(r"starting another in (\S+) s", log))
    assert third == 2 * second > 0


@pytest.mark.parametrize(
    "target, source, flags, words",
    [
        ("nowhere:worker", "", [], "gyre: cannot import nowhere: No module named 'nowhere'"),
        ("no.jobs:worker", "", [], "gyre: cannot import no.jobs: No module named 'no'"),
        ("app:worker", "1 / 0", ["--reload"], "gyre: cannot import app: division by zero"),
        ("app:worker", "worker = 7", [], "gyre: app:worker is not a gyre.Worker with handlers"),
        ("app:worker", "raise SystemExit", [], "exited with status 0 while importing the worker"),
        ("app:worker", APP, ["--max-memory", "1MiB"], "before any job, over --max-memory"),
        ("app:worker", APP, ["--max-memory", "512"], "'512' is not a size"),
        ("app:worker", APP, ["--processes", "0"], "'0' is not a whole number of 1 or more"),
    ],
    ids=["missing", "no package", "raises", "no worker", "exits", "large", "no unit", "none"],
)
def test_a_worker_that_cannot_start_is_reported_once(project, target, source, flags, words):
    project.write("app.py", source)
    log = project.start("--processes", 3, *flags, target=target).finish(2).stderr
    assert words in log.splitlines()[-1] and log.count(words) == 1
    assert log.count("Traceback") == (source == "1 / 0")


def test_it_ends_if_the_server_refuses_the_worker(project):
    env = {"KIND": "echo", "GYRE_SERVER": "overridden.invalid:1"}
    log = project.start("--server", project.server.address, env=env).finish(3).stderr
    assert log.count("the server refused this worker") == 1 and "Traceback" not in log


def test_a_process_that_has_grown_finishes_its_job_beside_its_successor(project):
    # With no drain time, a plain stop would hand the job back.
    project.start("--processes", 1, "--max-memory", "200MiB", env={"DRAIN": "0"})
    job, large = project.begin("grow hold")
    project.wait_for_log(f"process {large} has grown to")
    _, successor = project.begin("")
    assert project.children() == {large, successor}
    project.finish(job)
    wait_until(lambda: project.children() == {successor}, "the large process to end")


def test_draining_processes_do_not_pile_up_and_still_obey_a_signal(project):
    command = project.start("--processes", 1, "--max-memory", "200MiB", env={"DRAIN": "0"})
    jobs, pids = zip(project.begin("grow hold"), project.begin("grow hold"))
    project.wait_for_log("2 large processes are draining; waiting for one to end")
    assert project.children() == set(pids)
    command.signal(signal.SIGTERM)
    assert "killing" not in command.finish().stderr
    assert [project.client.get(job).status for job in jobs] == ["queued"] * 2


@pytest.mark.parametrize(
    "send, number",
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["SIGTERM to it alone", "Ctrl-C to all"],
)
def test_a_signal_lets_the_running_jobs_finish(project, send, number):
    command = project.start("--processes", 2)
    jobs, pids = zip(project.begin(), project.begin())
    send(command.pid, number)
    project.wait_for_log("stopping")
    project.wait_for_drain()
    late = project.submit()
    project.finish(*jobs)
    assert "Traceback" not in command.finish().stderr
    assert project.client.get(late).status == "queued" and all(map(ended, pids))


def test_a_second_signal_hands_the_jobs_back(project):
    command = project.start("--processes", 1)
    job, _ = project.begin()
    command.signal(signal.SIGINT)
    project.wait_for_drain()
    command.signal(signal.SIGTERM)
    command.finish()
    assert project.client.get(job).status == "queued"


def test_a_process_that_cannot_stop_is_killed(project):
    hasty = "import gyre.__main__ as m, gyre._worker_process as p; p.EXIT_SECONDS = 0; m.main()"
    command = project.start("--processes", 1, env={"DRAIN": "0"}, python=["-c", hasty])
    _, pid = project.begin("freeze")
    command.signal(signal.SIGTERM)
    assert f"process {pid} has not stopped; killing it" in command.finish().stderr
    assert ended(pid)


def test_when_it_is_killed_its_processes_hand_back_their_jobs_and_end(project):
    command = project.start("--processes", 2)
    jobs, pids = zip(project.begin(), project.begin())
    command.signal(signal.SIGKILL)
    wait_until(lambda: all(map(ended, pids)), "the processes to end")
    for job in jobs:
        reach(project.client, job, "queued")


def test_an_import_that_never_ends_leaves_no_orphan(project):
    project.write("app.py", "import os, time; print(os.getpid()); time.sleep(3600)")
    command = project.start()
    pid = int(command.readline())
    command.signal(signal.SIGKILL)
    wait_until(lambda: ended(pid), "the process to end")


def test_a_worker_under_gevent_obeys_too(project):
    project.write("app.py", "from gevent import monkey; monkey.patch_all()" + APP)
    command = project.start("--processes", 1)
    job, _ = project.begin()
    command.signal(signal.SIGTERM)
    project.wait_for_drain()
    project.finish(job)
    log = command.finish().stderr
    assert "killing" not in log and "Traceback" not in log


def test_a_change_reloads_and_a_mistake_waits_for_the_next_change(project):
    words = project.folder / "words.py"
    os.utime(words, (1e9, 1e9))
    project.start("--processes", 1, "--reload", env={"PYTHONDONTWRITEBYTECODE": ""})
    old_job, _ = project.begin()

    # Of the same size and in the same second, which Python's cache of bytecode cannot tell apart.
    (project.folder / "draft").write_text("WORD = 'two'")
    os.utime(project.folder / "draft", (1e9, 1e9 + 0.5))
    (project.folder / "draft").replace(words)
    assert project.word() == "two"
    project.finish(old_job)
    assert project.client.get(old_job).result == b"one"

    project.write("words.py", "from later import WORD")
    project.wait_for_log("No module named 'later'; waiting for a change")
    job = project.submit()
    project.write("later.py", "WORD = 'three'")
    assert project.client.wait(job, PATIENCE).result == b"three"
    assert project.command.log.count("reloading") == 3
