"""A Python worker shares its process: with the program, its children and its green threads."""

import contextlib
import signal
import subprocess
from pathlib import Path

import pytest
from gyre import JobSpec
from python_support import client_of, reach, result_of, start_python

PRELUDE = """
import asyncio, multiprocessing, os, signal, sys, time, gyre
kind = sys.argv[1]
worker = gyre.Worker(drain=3600)
def say(text):
    os.write(1, f"{text}\\n".encode())
"""


@pytest.fixture
def client(shared_server):
    with client_of(shared_server) as client:
        yield client


@pytest.fixture
def kind(shared_server):
    return f"kind{len(shared_server.gyre.processes)}"


@pytest.fixture
def start(shared_server, kind):
    started = []

    def start(program, before=""):
        text = before + PRELUDE + program
        started.append(start_python(shared_server, "-c", text, kind, stdin=subprocess.PIPE))
        return started[-1]

    yield start
    for process in started:
        if process.running:
            print_threads(process.pid)


def print_threads(pid):
    """And those of its descendants. pytest shows it if the test fails, which locates a hang."""
    with contextlib.suppress(OSError):  # Threads and processes end meanwhile.
        for task in Path(f"/proc/{pid}/task").iterdir():
            name, place = ((task / file).read_text().strip() for file in ("comm", "wchan"))
            print(f"process {pid}, thread {task.name} ({name}) is in {place}")
            for child in (task / "children").read_text().split():
                print_threads(child)


RUNS = {
    "run": "worker.run()",
    "run_async": """
async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, say, "the program's")
    await worker.run_async()
asyncio.run(main())
""",
}

CHILDREN = """
@worker.handler(kind)
def handler(job):
    with multiprocessing.Pool(2) as pool:
        total = sum(pool.map(abs, [-1, -2]))
        pool.apply_async(time.sleep, [3600])
        time.sleep(0.1)
    child = multiprocessing.Process(target=time.sleep, args=[3600])
    child.start()
    child.terminate()
    child.join()
    return [total, child.exitcode]
"""


@pytest.mark.parametrize("run", RUNS)
def test_a_handlers_children_can_be_terminated(client, start, kind, run):
    process = start(CHILDREN + RUNS[run])
    for _ in range(2):
        assert result_of(client, kind) == b"[3,-15]"
    process.signal(signal.SIGINT)
    assert process.finish().text == ""


@pytest.mark.parametrize("declared", ["def", "async def"])
def test_a_forked_child_ends_where_its_handler_does(client, start, kind, declared):
    program = f"""
client = gyre.Client()
@worker.handler(kind)
{declared} handler(job):
    client.submit("echo")
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    client.close()
    if job.payload == b"exit":
        sys.exit(7)
    if job.payload == b"call":
        job.call("echo"){".send(None)" if declared == "async def" else ""}
worker.run()
"""
    process = start(program)
    assert [result_of(client, kind, how) for how in ("exit", "return", "call")] == [
        b"7",
        b"0",
        b"1",
    ]
    assert "RuntimeError: this process was forked" in process.log


# A child that hangs dies of SIGALRM.
FORK = """
def status_of_child(function):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    signal.alarm(60)
    function()
"""


def test_a_child_that_is_forked_on_a_steps_thread_ends_with_the_step(client, start, kind):
    program = """
@worker.handler(kind)
async def handler(job):
    endings = [lambda: sys.exit(7), lambda: None, lambda: 1 / 0]
    return [await job.step("fork", status_of_child, ending) for ending in endings]
worker.run()
"""
    start(FORK + program)
    assert result_of(client, kind) == b"[7,0,1]"


def test_a_child_that_logs_waits_for_no_lock_of_its_parents(client, start, kind):
    program = """
import threading
@worker.handler(kind)
def handler(job):
    forked = threading.Event()
    def chatter():
        while not forked.is_set():
            job.log("line\\n" * 10_000)
    def report():
        job.log("from the child")
        job.progress(1)
        os._exit(job.revoked.is_set())
    threading.Thread(target=chatter).start()
    statuses = [status_of_child(report) for _ in range(5)]
    forked.set()
    return statuses
worker.run()
"""
    start(FORK + program)
    assert result_of(client, kind) == b"[0,0,0,0,0]"


def test_grpcs_optional_fork_handlers_do_not_run(start):
    """They hang now and then. That they ran shows in the child, whose executors they restart."""
    program = """
def name_of(task):
    try:
        return open(f"/proc/self/task/{task}/comm").read()
    except (FileNotFoundError, ProcessLookupError):
        return "a thread that has just ended"
def executors():
    return sum("-execut" in name_of(task) for task in os.listdir("/proc/self/task"))
for _ in range(10):
    with gyre.Client() as client:
        client.state("counter", "forks")
        assert executors()
        if not (pid := os.fork()):
            os._exit(executors())
        assert os.waitpid(pid, 0)[1] == 0
assert "GRPC_ENABLE_FORK_SUPPORT" not in os.environ
"""
    start(program).finish()


def test_a_worker_that_is_out_of_threads_fails_attempts_and_recovers(client, start, kind):
    program = """
import threading
@worker.handler(kind)
def handler(job):
    if job.payload:
        threading.stack_size(1 << 60)
signal.signal(signal.SIGUSR1, lambda *_: say(threading.stack_size(0)))
worker.run()
"""
    process = start(program)
    result_of(client, kind, "no more threads")
    jobs = [JobSpec(kind, max_attempts=1)] * 20
    endings = list(client.submit_many(jobs, wait=True, return_errors=True))
    assert any("could not start the handler" in str(ending) for ending in endings)
    process.signal(signal.SIGUSR1)
    process.readline()
    assert len(list(client.submit_many(jobs, wait=True))) == 20


HELD = """
@worker.handler(kind)
async def handler(job):
    say("started")
    await asyncio.to_thread(sys.stdin.readline)

def own(*_):
    say("own")
    worker.stop()
"""

OWN_HANDLERS = {
    "run": "signal.signal(signal.SIGTERM, own); worker.run()",
    "run_async": "signal.signal(signal.SIGTERM, own); asyncio.run(worker.run_async())",
    "on the loop": """
async def main():
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, own)
    await worker.run_async()
asyncio.run(main())
""",
}


@pytest.mark.parametrize("case", OWN_HANDLERS)
def test_the_programs_own_handler_is_called_and_jobs_still_finish(client, start, kind, case):
    process = start(HELD + OWN_HANDLERS[case])
    job = client.submit(kind)
    assert process.readline() == b"started\n"
    process.signal(signal.SIGTERM)
    assert process.readline() == b"own\n"
    result_of(client, "sleep", "300ms")
    assert process.finish().stderr == ""  # This closes its input, which the job waits for.
    assert client.get(job).status == "succeeded"


@pytest.mark.parametrize("run", ["worker.run()", "asyncio.run(worker.run_async())"])
def test_an_exit_in_the_programs_handler_comes_after_the_drain(client, start, kind, run):
    own = "signal.signal(signal.SIGTERM, lambda *_: (say('own'), sys.exit(9)))\n"
    process = start(HELD + own + run)
    job = client.submit(kind)
    assert process.readline() == b"started\n"
    process.signal(signal.SIGTERM)
    assert process.readline() == b"own\n"
    process.finish(9)
    assert client.get(job).status == "succeeded"


def test_a_signal_stops_two_workers_and_they_leave_the_handlers_as_they_were(client, start, kind):
    program = """
other = gyre.Worker()
other.handler(kind + ".other")(print)
signal.signal(signal.SIGINT, signal.default_int_handler)
async def main():
    def later(*_):
        pass
    both = asyncio.gather(other.run_async(), worker.run_async())
    await asyncio.sleep(0)
    signal.signal(signal.SIGINT, later)
    await both
    say([signal.getsignal(signal.SIGTERM).name, signal.getsignal(signal.SIGINT) is later])
asyncio.run(main())
"""
    process = start(HELD + program)
    client.submit(kind)
    assert process.readline() == b"started\n"
    process.signal(signal.SIGTERM)
    assert process.finish().text == "['SIG_DFL', True]\n"


def test_a_program_that_ends_around_its_worker_hands_its_jobs_back(client, start, kind):
    program = """
started = asyncio.Event()
@worker.handler(kind)
async def handler(job):
    started.set()
    await asyncio.sleep(3600)
async def main():
    running = asyncio.create_task(worker.run_async())
    await started.wait()
asyncio.run(main())
"""
    job = client.submit(kind, max_attempts=1)
    start(program).finish()
    assert client.get(job).errors == ()
    reach(client, job, "queued")


def test_clients_and_workers_run_under_gevent(client, start, kind):
    program = """
import gevent
together = gevent.event.Event()
@worker.handler(kind)
def handler(job):
    together.set() if job.payload == b"second" else together.wait()
    return job.call("echo", job.payload)
def submit():
    client = gyre.Client()
    jobs = [client.submit(kind, payload) for payload in ("first", "second")]
    say([client.wait(job).result for job in jobs])
gevent.spawn(submit)
worker.run()
"""
    process = start(program, before="from gevent import monkey; monkey.patch_all()")
    assert process.readline() == b"[b'first', b'second']\n"
    process.signal(signal.SIGTERM)
    assert process.finish().stderr == ""


@pytest.mark.parametrize("use", ["gyre.Client().submit('echo')", "worker.run()"])
def test_eventlet_is_refused_with_the_reason(start, use):
    program = "worker.handler(kind)(print)\n" + use
    process = start(program, before="import eventlet; eventlet.monkey_patch()")
    assert "RuntimeError: eventlet" in process.finish(1).stderr
