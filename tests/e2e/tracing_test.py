"""Traces, with OpenTelemetry's own SDKs: in Python, and on through the other kinds of handler."""

import asyncio
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg2
import pytest
import typescript
from gyre import AsyncClient, JobSpec, Permanent, Refused, Snooze, Worker, submit_in_transaction
from gyre._check import check
from harness import PATIENCE, wait_until
from python_support import client_of, result_of, start_python, working
from python_workflow_support import Lab
from traces import SDK, Spans, baggage, context, tracer
from ways import Scripts

pytest_plugins = ["python_workflow_support"]

OWN_PARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


@pytest.fixture
def spans(tmp_path):
    return Spans(tmp_path / "spans.jsonl")


@contextmanager
def in_context(changed):
    token = context.attach(changed)
    try:
        yield
    finally:
        context.detach(token)


def traceparent(span):
    return f"00-{span.trace_id}-{span.span_id}"


def parent_of(client, job):
    """Without the flags."""
    return client.get(job).metadata["traceparent"].rpartition("-")[0]


async def nothing(job):
    pass


def test_one_trace_has_a_python_submitter_a_typescript_workflow_and_its_child(server, spans):
    worker = typescript.start(server, "traced", env={"SPANS": str(spans.file)})
    with client_of(server) as client:
        with tracer.start_as_current_span("checkout"):
            job = client.submit("order", {"child": "ship"}, key="acct-7")
        assert client.wait(job, PATIENCE).result == b"shipped"
    worker.signal(signal.SIGTERM)
    worker.finish()

    [root] = spans.tree()
    [send] = root["checkout"]
    # A workflow that has to wait long for its child is resumed, with nothing new to do.
    attempts = [attempt for attempt in send["send order"] if attempt != "process order"]
    steps = [{"send ship": ["process ship"]}, "step charge", "step reserve"]
    assert attempts == [{"process order": steps}]
    assert len({span.trace_id for span in spans.all()}) == 1


def test_both_packages_give_a_span_the_same_attributes(server, spans):
    typescript.start(server, "traced", env={"SPANS": str(spans.file)})
    worker = Worker(server.address)
    worker.handler("pack")(nothing)
    with client_of(server) as client, working(worker):
        for kind in "ship", "pack":
            job = client.wait(client.submit(kind, key="k"), PATIENCE)
            send, process = spans.one(f"send {kind}"), spans.one(f"process {kind}")
            assert (send.kind, send.scope, process.kind) == ("PRODUCER", "gyre", "CONSUMER")
            for span, operation, more in (
                (send, "send", {}),
                (process, "process", {"gyre.job.attempt": 1}),
            ):
                assert span.attributes == {
                    "messaging.system": "gyre",
                    "messaging.operation.name": operation,
                    "messaging.operation.type": operation,
                    "messaging.destination.name": kind,
                    "messaging.message.id": job.id,
                    "gyre.job.key": "k",
                    **more,
                }


@pytest.mark.parametrize(
    "way, verb",
    [("plugin", "send"), ("plugin", "call"), ("plugin", "spawn")]
    + [("command", "send"), ("command", "call")],
)
def test_a_trace_goes_on_through_a_handler_that_makes_no_spans(gyre, spans, way, verb):
    with closing(Scripts(gyre, way)) as scripts:
        worker, seen = Worker(scripts.server.address), []
        worker.handler("last")(lambda job: seen.append(baggage.get_baggage("tenant")))
        with working(worker):
            with in_context(baggage.set_baggage("tenant", "acme")):
                scripts.result("with kind last", f"{verb} k hello")
            spans.one("process last")
    assert spans.tree() == [{"send script": ["process last"]}]
    assert seen == ["acme"]


def test_a_command_finds_the_context_in_its_environment(shared_server, client, spans):
    shared_server.spawn("work", "shown", "--", "printenv", "TRACEPARENT")
    shown = result_of(client, "shown").decode()
    assert shown.startswith(traceparent(spans.one("send shown")))


def test_steps_follow_ups_calls_and_children_have_their_spans_once(lab, spans):
    def reserve():
        with tracer.start_as_current_span("query"):
            pass

    async def flow(job):
        await job.step("reserve", reserve)
        await job.call("called")
        await (await job.spawn("child")).result()
        if job.attempt == 1:
            raise OSError("the line dropped")
        job.send("later")

    job = lab.start(flow, others=dict.fromkeys(["called", "child", "later"], nothing))
    lab.result(job)
    spans.one("process later")
    [root] = spans.tree()
    first = [
        {"send called": ["process called"]},
        {"send child": ["process child"]},
        {"step reserve": ["query"]},
    ]
    busy = [attempt for attempt in root["send flow"] if attempt != "process flow"]
    assert busy == [{"process flow": first}, {"process flow": ["process later"]}]

    [failed] = [span for span in spans.all() if span.error]
    assert (failed.name, failed.error) == ("process flow", "OSError: the line dropped")
    assert (failed.attributes["error.type"], failed.events) == ("OSError", ["exception"])
    assert spans.one("step reserve").kind == "INTERNAL"
    for kind in "called", "child":
        ends = spans.one(f"send {kind}"), spans.one(f"process {kind}")
        assert len({span.attributes["messaging.message.id"] for span in ends}) == 1


def test_a_wait_and_a_snooze_are_no_errors_and_a_failed_step_is_one(lab, spans):
    def snooze_once():
        if not lab.ran["snooze"]:
            raise lab.note("snooze", Snooze(0))

    def decline():
        raise Permanent("declined")

    async def flow(job):
        await job.step("patient", snooze_once)
        await job.sleep("nap", 3600)
        await job.step("charge", decline)

    job = lab.start(flow)
    lab.reach(job, "waiting")
    # Checking the code before a deploy replays the job, and is no attempt.
    assert [verdict.word for verdict in check(lab.client, {"flow": flow})] == ["ok"]
    lab.advance(hours=1)
    lab.failure(job)
    assert [span.error for span in spans.named("step patient")] == [None, None]
    assert spans.one("step charge").error == "declined"
    errors = [span.error for span in spans.named("process flow")]
    assert errors == [None, None, 'step "charge" failed: declined']
    assert len(spans.tree()) == 1


def test_a_step_on_a_thread_of_the_handlers_own_stays_in_the_trace(shared_server, client, spans):
    worker = Worker(shared_server.address)

    @worker.handler("threaded")
    def threaded(job):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(job.step, "aside", dict).result()

    with working(worker):
        result_of(client, "threaded")
    assert spans.tree() == [{"send threaded": [{"process threaded": ["step aside"]}]}]


def test_a_job_belongs_to_no_trace_of_its_workers(shared_server, spans):
    worker = Worker(shared_server.address)
    worker.handler("untraced")(lambda job: worker.stop())
    shared_server.submit("untraced")
    with tracer.start_as_current_span("main"):
        worker.run()
    assert spans.tree() == ["main", "process untraced"]


@pytest.mark.parametrize("how", ["delay", "schedule"])
def test_a_delayed_or_scheduled_job_links_to_its_origin(gyre, spans, how):
    seen = []

    async def late(job):
        seen.append(baggage.get_baggage("tenant"))
        job.send("next")

    with Lab(gyre, "async") as lab:
        lab.work(late=late, next=nothing)
        with in_context(baggage.set_baggage("tenant", "acme")):
            with tracer.start_as_current_span("request"):
                if how == "delay":
                    lab.client.submit("late", delay=3600)
                else:
                    lab.client.set_schedule("yearly", "0 0 1 7 *", JobSpec("late"))
        lab.advance(days=366)
        spans.one("process next")
    origin = spans.one("send late" if how == "delay" else "request")
    process = spans.named("process late")[0]
    assert (process.parent_id, process.links, seen[0]) == (None, [origin.span_id], "acme")
    assert process.trace_id != origin.trace_id
    assert {"process late": ["process next"]} in spans.tree()


def test_a_follow_up_does_not_inherit_baggage_that_its_handler_has_dropped(lab):
    seen = []

    async def flow(job):
        with in_context(baggage.clear()):
            job.send("next")

    async def following(job):
        seen.append(dict(baggage.get_all()))

    with in_context(baggage.set_baggage("secret", "1")):
        lab.start(flow, others={"next": following})
    assert wait_until(lambda: seen) == [{}]


def test_many_jobs_share_one_span(client, spans):
    jobs = list(client.submit_many([JobSpec("idle"), JobSpec("idle", metadata={"m": "1"})]))
    span = spans.one("send idle")
    assert span.attributes["messaging.batch.message_count"] == 2
    assert [parent_of(client, job) for job in jobs] == [traceparent(span)] * 2
    assert client.get(jobs[1]).metadata["m"] == "1"

    list(client.submit_many([JobSpec("idle"), JobSpec("echo")]))
    assert "messaging.destination.name" not in spans.one("send").attributes


def test_the_async_client_sends_from_each_tasks_own_span(shared_server, client, spans):
    async def submit(sender, name):
        with tracer.start_as_current_span(name):
            return await sender.submit(name)

    async def main():
        async with AsyncClient(shared_server.address) as sender:
            return await asyncio.gather(submit(sender, "a"), submit(sender, "b"))

    for job in asyncio.run(main()):
        assert parent_of(client, job) == traceparent(spans.one(f"send {job.kind}"))
    assert spans.tree() == [{"a": ["send a"]}, {"b": ["send b"]}]


def test_a_job_from_a_transaction_is_in_its_trace(gyre, postgres, spans):
    server = gyre.serve(store=postgres.url)
    worker = Worker(server.address)
    worker.handler("mail")(nothing)
    with working(worker), closing(psycopg2.connect(postgres.url)) as connection:
        submit_in_transaction(connection, "mail")
        connection.commit()
        spans.one("process mail")
    assert spans.tree() == [{"send mail": ["process mail"]}]


def test_a_refused_job_marks_its_span(client, spans):
    with pytest.raises(Refused) as refusal:
        client.submit("idle", priority=101)
    assert spans.one("send idle").error == str(refusal.value)


def test_a_job_that_is_submitted_again_in_another_trace_is_the_same_job(client):
    assert len({client.submit("idle", idempotency_key="once").id for _ in range(2)}) == 1


def test_the_callers_own_traceparent_wins(client):
    with in_context(baggage.set_baggage("tenant", "acme")):
        job = client.submit("idle", metadata={"traceparent": OWN_PARENT})
    assert client.get(job).metadata == {"traceparent": OWN_PARENT}


@pytest.mark.parametrize(
    "room, added", [(65, []), (66, ["traceparent"]), (84, ["baggage", "traceparent"])]
)
def test_the_context_takes_only_the_room_that_the_metadata_has_left(client, room, added):
    with in_context(baggage.set_baggage("tenant", "acme")):
        job = client.submit("idle", metadata={"é": "x" * (4096 - 2 - room)})
    assert sorted(client.get(job).metadata) == [*added, "é"]


def test_inherited_metadata_counts_against_that_room(lab):
    async def flow(job):
        with in_context(baggage.set_baggage("tenant", "acme")):
            return (await job.call("echo", "1")).decode()

    assert lab.result(lab.start(flow, metadata={"m": "x" * (4096 - 1 - 66)})) == 1


PLAIN_PROGRAM = """
import sys, gyre
worker, client = gyre.Worker(), gyre.Client()
@worker.handler("quiet")
def quiet(job):
    job.step("one", worker.stop)
    print(job.metadata, sorted(name for name in sys.modules if "opentelemetry" in name) == before)
before = sorted(name for name in sys.modules if "opentelemetry" in name)
client.submit("quiet")
worker.run()
print(bool(before))
"""


@pytest.mark.parametrize("first", ["", "import opentelemetry.trace"], ids=["unused", "no provider"])
def test_nothing_is_imported_or_added_until_the_application_has_set_it_up(shared_server, first):
    env = {"PYTHONPATH": f"{SDK}:{shared_server.gyre.env['PYTHONPATH']}"}
    run = start_python(shared_server, "-c", first + PLAIN_PROGRAM, env=env).finish()
    assert (run.text, run.stderr) == (f"{{}} True\n{bool(first)}\n", "")


def test_the_manuals_programs_print_its_trace(server):
    blocks = re.findall(r"^```\w*\n(.*?)^```", Path("docs/tracing.md").read_text(), re.M | re.S)
    submitter, worker, drawing = blocks
    program = typescript.package() / "manual.mjs"
    program.write_text(worker)
    output = server.gyre.folder / "printed"
    with output.open("wb") as sink:
        env = {"GYRE_SERVER": server.address, "OTEL_BSP_SCHEDULE_DELAY": "50"}
        typescript.spawn(server.gyre, "node", program, env=env, stdout=sink)
    env = {"PYTHONPATH": f"{SDK}:{server.gyre.env['PYTHONPATH']}"}
    sent = start_python(server, "-c", submitter, env=env).finish().text

    def names():
        printed = sent + output.read_text()
        return set(re.findall(r"""^(?:    "name"|  name): ["'](.*)["']""", printed, re.M))

    drawn = set(re.findall(r"\w.*", drawing))
    wait_until(lambda: len(names()) >= len(drawn), "the spans")
    assert names() == drawn
