"""worker.py SERVER HISTORY: clients/typescript/test/programs/witness.ts has the same handlers."""

import asyncio
import os
import random
import sys
import time

import gyre
import history

worker = gyre.Worker(sys.argv[1], concurrency=128)
saw = history.Writer(sys.argv[2])


async def new_token():
    return str(1 + random.getrandbits(48))


@worker.handler("ledger")
async def ledger(job):
    number, state = job.payload.decode(), job.state.decode() or "0 0"
    saw("ran", job.key, number, job.attempt, state)
    entry = f"{number} {await new_token()}"
    job.set_state(entry)
    job.send("mirror", entry, key=job.key)
    job.emit(entry)
    return f"{entry} {state}"


@worker.handler("mirror")
@worker.handler("booking")
async def follow(job):
    saw(job.kind, job.key, job.state.decode() or 0, job.payload.decode())
    job.set_state(job.payload.split()[0])


@worker.handler("plain")
async def plain(job):
    saw("plain", job.payload.decode(), job.id)


@worker.handler("order")
async def order(job):
    name = job.payload.decode()

    def went_on_with(entry, value):
        saw("entry", name, entry, value)
        return value

    reserved = went_on_with("reserve", await job.step("reserve", new_token))
    await job.sleep("rest", 0.02)
    child = went_on_with("child", (await (await job.spawn("part", name)).result()).decode())
    call = (await job.call("counter", "1", key=name.split()[0])).decode()
    signals = (await job.receive("go") + await job.receive("go")).decode()
    shipped = went_on_with("ship", await job.step("ship", new_token))
    return f"{reserved} {child} {call} {signals} {shipped}"


@worker.handler("part")
async def part(job):
    saw("entry", job.payload.decode(), "child", job.id)
    return job.id


@worker.handler("narrow")
@worker.handler("paced")
async def limited(job):
    start_ns = time.monotonic_ns()
    await asyncio.sleep(0.02)
    return f"{start_ns} {time.monotonic_ns()}"


@worker.handler("poison")
async def poison(job):
    os._exit(1)


worker.run()
