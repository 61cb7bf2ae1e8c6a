"""The programs in docs/workflows.md, as they are written."""

import importlib
import json
import re
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from gyre.testing import Server
from harness import BINARY, PATIENCE
from python_support import start_python

FIRST, MAIN, *HANDLERS, TEST = re.findall(
    r"^```python\n(.*?)^```", Path("docs/workflows.md").read_text(), re.MULTILINE | re.DOTALL
)
PROGRAM = "\n".join([FIRST, *HANDLERS, MAIN])


@pytest.fixture
def signup(tmp_path, monkeypatch):
    (tmp_path / "signup.py").write_text(PROGRAM)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("signup")
    del sys.modules["signup"]


@pytest.fixture
def clocked(monkeypatch):
    monkeypatch.setenv("GYRE_BINARY", BINARY)
    with Server("--kernels", "2") as server:
        yield server


def test_the_first_program_sends_one_mail(server):
    worker = start_python(server, "-c", FIRST + MAIN)
    code = server.result("invite", "ada@example.com").decode()
    worker.popen.terminate()
    assert worker.finish().text == f"mail to ada@example.com: your code is {code}\n"


def test_the_test_passes_and_fails_a_handler_that_cannot_replay(server):
    def run(program, status):
        (server.gyre.folder / "signup.py").write_text(program)
        pytest_words = ["-m", "pytest", "-p", "no:cacheprovider", "signup_test.py"]
        return start_python(server, *pytest_words, env={"GYRE_BINARY": BINARY}).finish(status)

    (server.gyre.folder / "signup_test.py").write_text(TEST)
    run(PROGRAM, 0)
    unstable = PROGRAM.replace('job.step("send bill"', "job.step(secrets.token_hex()")
    unstable = unstable.replace('    return "billed"', '    job.sleep("x", 0)\n    return "billed"')
    assert "does not match the job's history" in run(unstable, 1).text


def test_the_children(signup, clocked):
    clocked.work(signup.worker)
    team = clocked.client.submit("team", "ada grace")
    quote = clocked.client.submit("quote")
    assert clocked.client.wait(quote, PATIENCE).result == b"42"
    assert len(json.loads(clocked.client.wait(team, PATIENCE).result)) == 2


def test_one_advance_takes_a_loop_through_a_year(signup, clocked, capsys):
    clocked.work(signup.worker)
    job = clocked.client.submit("subscription", 1)
    clocked.advance(timedelta(days=359))
    clocked.client.signal(job, "unsubscribe")
    assert clocked.client.wait(job, PATIENCE).result == b"12"
    assert capsys.readouterr().out.splitlines() == [f"bill for month {n}" for n in range(1, 13)]
