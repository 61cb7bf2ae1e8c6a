"""The Python package as a whole: how it is built and installed, its manual and its example."""

import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from gyre import JobSpec, Worker
from harness import PATIENCE
from python_support import client_of, failure_of, result_of, start_python, working

PACKAGE = Path("clients/python").absolute()
ROOMS = Path("examples/rooms").absolute()
WORKER, SUBMITTER, MANY, _, SCHEDULE, FLOW, ORDER = re.findall(
    r"^```python\n(.*?)^```", Path("docs/python.md").read_text(), re.MULTILINE | re.DOTALL
)


def test_the_descriptors_match_the_protos(tmp_path):
    subprocess.run([PACKAGE / "describe_api", tmp_path / "fresh"], check=True)
    stale = (tmp_path / "fresh").read_bytes() != (PACKAGE / "gyre/_api.binpb").read_bytes()
    assert not stale, "run clients/python/describe_api"


def test_the_readmes_example_runs_in_an_empty_folder_that_pip_installed_into(server, tmp_path):
    source = shutil.copytree(PACKAGE, tmp_path / "source")
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", site, source]
    subprocess.run(pip, check=True, timeout=PATIENCE)
    shutil.rmtree(source)
    assert (site / "gyre/py.typed").exists()
    version = server.gyre.run("version").text.split()[1]
    readme = (site / f"gyre-{version}.dist-info/METADATA").read_text()
    examples = dict(re.findall(r"`(\w+\.py)`:\n\n```python\n(.*?)```", readme, re.DOTALL))
    assert examples == {"worker.py": WORKER, "submit.py": SUBMITTER}
    for name, text in examples.items():
        (site / name).write_text(text)

    def start(*words):
        return start_python(server, *words, env={"PYTHONPATH": ""}, cwd=site)

    for visit, words in enumerate([["worker.py"], ["-m", "gyre", "work", "worker:worker"]], 1):
        worker = start(*words)
        run = start("submit.py").finish()
        assert (run.text, run.stderr) == (f"Hello, Ada! This is visit {visit}.\n", "")
        worker.signal(signal.SIGTERM)
        worker.finish()


def test_the_manual_runs_as_written(shared_server):
    assert len((WORKER + SUBMITTER).splitlines()) < 20
    worker = start_python(shared_server, "-c", WORKER)
    first = start_python(shared_server, "-c", SUBMITTER).finish()
    assert (first.text, first.stderr) == ("Hello, Ada! This is visit 1.\n", "")
    many = start_python(shared_server, "-c", SUBMITTER + MANY).finish()
    assert re.findall(r"(\w+)! This is visit (\d)", many.text) == [
        ("Ada", "2"),
        ("Ada", "1"),
        ("Grace", "1"),
        ("Ada", "2"),
    ]
    worker.signal(signal.SIGTERM)
    assert worker.finish().stderr == ""


def test_the_manuals_schedule(shared_server):
    program = "import gyre; client = gyre.Client()\n" + SCHEDULE
    run = start_python(shared_server, "-c", program).finish()
    assert run.text.splitlines() == re.findall(r"# (.*)", SCHEDULE)


def test_the_manuals_flow_control(shared_server):
    run = start_python(shared_server, "-c", "import gyre; client = gyre.Client()\n" + FLOW).finish()
    assert run.text.split() == re.findall(r"# (.*)", FLOW)


def test_the_manuals_async_handler(shared_server):
    stock = "worker.handler('stock')(lambda job: 'reserved' if job.payload == b'tea' else 'none')\n"
    start_python(shared_server, "-c", WORKER.replace("worker.run", ORDER + stock + "worker.run"))
    with client_of(shared_server) as client:
        assert result_of(client, "order", "tea", key="ada") == b"ok"
        assert failure_of(client, client.submit("order", "cake", key="ada")).error == "sold out"


def test_a_forked_child_can_use_a_client_only_if_its_parent_has_not(shared_server):
    program = """
import os, gyre
client = gyre.Client()
def in_child():
    if os.fork() == 0:
        try:
            print(client.wait(client.submit("counter", key="forks")).result.decode())
        except RuntimeError as error:
            print(error)
        os._exit(0)
    os.wait()
in_child()
in_child()
client.state("counter", "forks")
in_child()
"""
    lines = start_python(shared_server, "-c", program).finish().text.splitlines()
    assert lines[:2] == ["1", "2"] and "forked" in lines[2]


def test_a_process_can_fork_just_after_it_closes_its_only_client(shared_server):
    """A fork that meets the end of gRPC's EventEngine is fatal but rare, so look at the threads."""
    program = """
import os, time, gyre
def ask():
    with gyre.Client() as client:
        client.state("counter", "forks")
ask()
time.sleep(0.5)
assert len(os.listdir("/proc/self/task")) > 1, "gRPC has shut down"
for _ in range(25):
    ask()
    if not (pid := os.fork()):
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0
"""
    assert start_python(shared_server, "-c", program).finish().stderr == ""


def test_a_forked_child_that_exits_normally_leaves_its_parents_connection_alone(shared_server):
    program = """
import os, signal, sys, gyre
def sockets():
    paths = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
    return {name for name in map(os.path.realpath, paths) if "socket:" in name}
client = gyre.Client()
watch = client.watch("herald", "forks")
next(watch)
before = sockets()
for _ in range(5):
    if not (pid := os.fork()):
        signal.alarm(20)
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
    client.submit("herald", key="forks")
    assert next(watch).events == (b"news",)
assert sockets() == before
"""
    worker = Worker(server=shared_server.address)
    worker.handler("herald")(lambda job: job.emit("news"))
    with working(worker):
        assert start_python(shared_server, "-c", program).finish().stderr == ""


def join(server, room, name):
    return start_python(server, ROOMS / "chat.py", room, name, stdin=subprocess.PIPE)


def say(member, text):
    member.popen.stdin.write(text.encode() + b"\n")
    member.popen.stdin.flush()


def test_rooms_give_newcomers_the_history_and_members_each_message_once(server):
    start_python(server, ROOMS / "rooms.py")
    ada = join(server, "lobby", "Ada")
    say(ada, "anyone here?")
    assert ada.readline() == b"Ada: anyone here?\n"

    grace = join(server, "lobby", "Grace")
    assert grace.readline() == b"Ada: anyone here?\n"
    say(grace, "yes \x1b[2J")
    assert ada.readline() == grace.readline() == b"Grace: yes \\x1b[2J\n"

    server.run("reload")
    say(ada, "x" * 1001)
    say(ada, "still there?")
    assert ada.readline() == grace.readline() == b"Ada: still there?\n"
    left = ada.finish()
    assert left.stdout == b"" and "a text of 1 to 1000 characters" in left.stderr
    assert grace.finish().stdout == b""
    assert join(server, "attic", "Alan").finish().stdout == b""


def test_a_room_keeps_its_latest_messages(shared_server):
    start_python(shared_server, ROOMS / "rooms.py")
    with client_of(shared_server) as client:
        jobs = [JobSpec("room", {"name": "n", "text": str(n)}, key="busy") for n in range(105)]
        numbers = [int(job.result) for job in client.submit_many(jobs, wait=True)]
        assert numbers == list(range(1, 106))
        assert failure_of(client, client.submit("room", "[", key="busy")).attempt == 1
    shown = join(shared_server, "busy", "Ada").finish().text
    assert shown.splitlines() == [f"n: {n}" for n in range(5, 105)]
