"""Workflows that clients/typescript/test/programs/flows.ts has too.

Each step's value names the language that ran it.
"""

import asyncio

import gyre

worker = gyre.Worker(drain=1)


def here():
    return "python"


@worker.handler("everything")
async def everything(job):
    values = await job.step("values", lambda: {"big": 2**63 + 1, "text": "é☃", "by": here()})
    raw = await job.step("raw", lambda: bytes([0, 255]))
    nothing = await job.step("nothing", lambda: None)
    step_id = await job.step("id", lambda: job.step_id)
    loop = [await job.step("loop", here), await job.step("loop", here)]
    sides = await asyncio.gather(job.step("left", here), job.step("right", here))
    await job.sleep("nap", 0.001)
    named = await job.spawn("echo", {"n": [1, "é"]}, name="named")
    children = await job.join([named, await job.spawn("echo", "unnamed")])
    called = await job.call("echo", "called")
    winner, _ = await job.first(await job.spawn("nobody"), "never", 0.001)
    go = await job.receive("go")
    return {
        "values": values,
        "raw": raw.hex(),
        "nothing": nothing,
        "id": step_id,
        "before": [*loop, *sides],
        "texts": [each.decode() for each in (*children, called, go)],
        "timed_out": winner == 0.001,
        "after": await job.step("loop", here),
    }


def undo(job):
    job.receive("go")
    job.step("release", here)


@worker.handler("cancelled")
def cancelled(job):
    job.step("reserve", here)
    try:
        # So long a name that the cancellation's place is recorded as a digest.
        job.sleep("long" * 63, 24 * 3600)
    except gyre.Cancelled:
        undo(job)
        raise


def decline():
    raise gyre.Permanent(f"declined in {here()}")


@worker.handler("saga")
def saga(job):
    try:
        job.step("charge", decline)
    except gyre.StepFailed:
        undo(job)
        raise


@worker.handler("late")
def late(job):
    try:
        return job.receive("late", timeout=0.001)
    except gyre.ReceiveTimeout:
        job.receive("go")
        return "timed out"


worker.run()
