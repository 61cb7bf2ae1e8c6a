"""Code that changes under a waiting job, and what `python -m gyre check` says of it beforehand."""

import textwrap

import pytest
from harness import wait_until
from python_support import start_python
from python_workflow_support import Lab

pytest_plugins = ["python_workflow_support"]

PROGRAM = """
import gyre
worker = gyre.Worker()

def note(name):
    with open("ran", "a") as ran:
        print(name, file=ran)
    return name
{handlers}
worker.run()
"""
HANDLER = """
@worker.handler({kind!r})
{declared} flow(job):
{body}
"""


def step(name, options=""):
    return f"await job.step({name!r}, note, job.kind + ' {name}', {options})"


A, B, C, WAIT = step("a"), step("b"), step("c"), "await job.receive('go')"
CHILD = "await job.spawn('echo', 1, name='kid')"
CALL = "assert await job.call('echo', 'hi') == b'hi'"
OLD = [CALL, A, B, CHILD, WAIT, C]

# The new code, and the steps that it runs.
WORKS = {
    "unchanged": (OLD, "c"),
    "appended": ([*OLD, step("d")], "cd"),
    "reordered": ([CHILD, B, A, CALL, WAIT, C], "c"),
    "rename-declared": ([CALL, A, step("x", "was='b'"), CHILD, WAIT, C], "c"),
    "removal-declared": ([CALL, A, "job.dropped('b')", CHILD, WAIT, C], "c"),
    "insert-declared": ([CALL, A, step("x", "added=True"), B, CHILD, WAIT, C], "xc"),
    "up-declared": ([CALL, A, B, CHILD, step("c", "added=True"), WAIT], "c"),
    "down-declared": ([CALL, A, "job.dropped('b')", CHILD, WAIT, B, C], "c"),
    "job-in-front": (
        ["await job.call('counter', key='k')", "await job.spawn('counter', key='k')", *OLD],
        "c",
    ),
}
# The new code, and what its error names.
STOPS = {
    "renamed": ([CALL, A, step("x"), CHILD, WAIT, C], ['step "x"', 'step "b"']),
    "removed": ([CALL, A, CHILD, WAIT, C], ['receive "go"', 'step "b"']),
    "inserted": ([CALL, A, step("x"), B, CHILD, WAIT, C], ['step "x"', 'step "b"']),
    "moved-up": ([CALL, A, B, CHILD, C, WAIT], ['step "c"', 'receive "go"']),
    "moved-down": ([CALL, A, CHILD, WAIT, B, C], ['receive "go"', 'step "b"']),
    "child-changed": ([CALL, A, B, CHILD.replace("1", "2"), WAIT, C], ['"kid"', "payload"]),
    "restarted": ([CALL, A, "await job.restart()"], ["a restart", 'step "b"']),
}
CASES = WORKS | STOPS


class Deployments:
    def __init__(self, lab):
        self.lab = lab
        self.worker = None

    def write(self, code_by_kind):
        declared = "def" if self.lab.style == "plain" else "async def"
        handlers = "".join(
            HANDLER.format(kind=kind, declared=declared, body=textwrap.indent("\n".join(code), " "))
            for kind, code in code_by_kind.items()
        )
        if self.lab.style == "plain":
            handlers = handlers.replace("await ", "")
        (self.lab.server.gyre.folder / "app.py").write_text(PROGRAM.format(handlers=handlers))

    def deploy(self, code_by_kind):
        self.write(code_by_kind)
        if self.worker:
            self.worker.popen.terminate()
            self.worker.finish()
        self.worker = start_python(self.lab.server, "app.py")

    def check(self, *arguments, status):
        return start_python(self.lab.server, "-m", "gyre", "check", *arguments).finish(status)

    def ran(self, kind):
        lines = (self.lab.server.gyre.folder / "ran").read_text().splitlines()
        return "".join(line.split()[1] for line in lines if line.split()[0] == kind)


@pytest.fixture
def site(lab):
    return Deployments(lab)


def waiting_jobs(site, code_by_kind):
    site.deploy(code_by_kind)
    jobs = {kind: site.lab.client.submit(kind, max_attempts=1) for kind in code_by_kind}
    return {kind: site.lab.reach(job, "waiting") for kind, job in jobs.items()}


def test_each_change_works_or_stops_as_check_said_and_a_rollback_mends_it(site):
    lab, old = site.lab, dict.fromkeys(CASES, OLD)
    new = {kind: code for kind, (code, _) in CASES.items()}
    jobs = waiting_jobs(site, old)
    histories = {kind: list(lab.client.history(job)) for kind, job in jobs.items()}
    checked = site.check("app:worker", status=0)
    assert (checked.text, checked.stderr) == ("", f"{len(CASES)} checked, 0 would break\n")

    site.write(new)
    lines = [line.split("  ") for line in site.check("app:worker", status=1).text.splitlines()]
    assert [line[:3] for line in lines] == [[jobs[kind].id, kind, "mismatch"] for kind in STOPS]
    for kind, job in jobs.items():
        assert site.ran(kind) == "ab" and list(lab.client.history(job)) == histories[kind]
    assert not list(lab.client.list(kind="counter"))

    site.deploy(new)
    for job in jobs.values():
        lab.client.signal(job, "go")
    for kind, (_, steps) in WORKS.items():
        lab.result(jobs[kind])
        assert site.ran(kind) == "ab" + steps
    for kind, (_, names) in STOPS.items():
        error = lab.reach(jobs[kind], "retrying").error
        assert all(name in error for name in names) and site.ran(kind) == "ab", (kind, error)

    site.deploy(old)

    def mended():
        lab.advance(seconds=5)
        return all(lab.client.get(job).finished for job in jobs.values())

    wait_until(mended, "the jobs to finish")
    for kind in STOPS:
        lab.result(jobs[kind])
        assert site.ran(kind) == "abc"


def test_check_tells_code_that_fails_from_code_that_it_cannot_follow(site):
    race = "await job.first('go', 'stop')"
    old = {"fails": OLD, "unknown": OLD, "choices": [race], "beyond": [A, WAIT], "dozes": OLD}
    jobs = waiting_jobs(site, old)
    site.lab.client.submit("plain")
    site.write(
        {
            "fails": [f"int({A})"],
            "unknown": [f"len({step('x', 'added=True')})", *OLD],
            "choices": ["await job.first('go')"],
            "beyond": [A, WAIT, "note('beyond !')"],
            "dozes": ["raise gyre.Snooze(1)"],
            "plain": ["note('plain !')"],
        }
    )
    checked = site.check("app:worker", status=1)
    lines = [line.split("  ") for line in checked.text.splitlines()]
    assert [line[:3] for line in lines] == [
        [jobs["fails"].id, "fails", "fails"],
        [jobs["unknown"].id, "unknown", "unknown"],
        [jobs["choices"].id, "choices", "mismatch"],
        [jobs["dozes"].id, "dozes", "unknown"],
    ]
    assert "ValueError" in lines[0][3] and 'step "x"' in lines[1][3]
    assert checked.stderr == "5 checked, 2 would break, 2 unknown\n"
    assert (site.ran("beyond"), site.ran("plain")) == ("a", "")


def test_check_never_passes_for_want_of_a_worker_or_a_server(gyre):
    with Lab(gyre, "plain") as lab:
        site = Deployments(lab)
        site.write({"flow": OLD})
        for target, words in [
            ("app", "is not MODULE:WORKER"),
            ("missing:worker", "cannot import missing"),
            ("app:note", "is not a gyre.Worker"),
        ]:
            assert words in site.check(target, status=2).stderr
        lab.server.stop()
        assert "cannot reach" in site.check("app:worker", status=3).stderr


def test_the_package_does_not_need_pytest(server):
    program = "import sys, gyre, gyre.__main__; assert 'pytest' not in sys.modules"
    start_python(server, "-c", program).finish()
