"""workloads.py NAME HOST HISTORY [DATABASE]: a client that loads one node until SIGTERM.

Each workload runs in several lanes, and a lane sends more as soon as it has its results. They only
write down what they see: checker.py judges it. A client whose name starts with "flooder" runs only
floods, and any other runs the rest.
"""

import asyncio
import http.client
import itertools
import json
import random
import signal
import sys
import time
import traceback
import urllib.request
from contextlib import suppress
from subprocess import PIPE

import gyre
import history
import psycopg
from checker import AMOUNTS, KEY_BACKLOG
from harness import BINARY

# For follow-ups and transactions to arrive, once the faults have ended.
SETTLE_SECONDS = 60
FLOOD_KEYS = 50
FLOOD_LANES = 3


def commas(values):
    return ",".join(map(str, values))


class Workloads:
    def __init__(self, name, host, path, database=None):
        self.name = name
        self.host = host
        self.database = database
        self.saw = history.Writer(path)
        self.client = gyre.AsyncClient(f"{host}:7420", patience=None)
        self.stopping = asyncio.Event()

    async def run(self):
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self.stopping.set)
        # A client that has never reached its server would not wait for it through a fault.
        await self.client.state("counter", self.name)
        async with asyncio.TaskGroup() as tasks:
            for workload, count in self.lanes().items():
                for lane in range(count):
                    work = workload(f"{self.name}-{workload.__name__}{lane}")
                    tasks.create_task(work)

    def lanes(self):
        if self.name.startswith("flooder"):
            return {self.flood: FLOOD_LANES}
        lanes = {self.ledger: 24, self.plain: 4, self.workflow: 16}
        lanes |= {self.narrow: 1, self.paced: 1, self.backlog: 1, self.scrape: 1}
        return lanes | {self.transactions: bool(self.database), self.poison: self.name[-1] == "0"}

    def rounds(self, first=1, step=1):
        """The first round always runs."""
        for number in itertools.count(first, step):
            yield number
            if self.stopping.is_set():
                return

    async def rest(self, seconds):
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    async def finish(self, jobs):
        return [job async for job in self.client.submit_many(jobs, wait=True)]

    async def refusal(self, *args, **options):
        try:
            return (await self.client.submit(*args, **options)).id
        except gyre.Refused as refused:
            return refused.code

    async def settle(self, kind, key, sent):
        deadline = time.monotonic() + SETTLE_SECONDS
        while (state := int((await self.client.state(kind, key)).data or 0)) < sent:
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        self.saw("settled", kind, key, state, sent)

    async def ledger(self, key):
        """Numbered jobs for one actor, each of which sends a follow-up and an event."""
        async with asyncio.TaskGroup() as tasks:
            watch = tasks.create_task(self.watch(key) if key[-1] == "0" else asyncio.sleep(0))
            for first in self.rounds(step=10):
                last = first + 9
                jobs = [gyre.JobSpec("ledger", str(n), key=key) for n in range(first, last)]
                once = {"key": key, "idempotency_key": str(last)}
                done = await self.finish([*jobs, gyre.JobSpec("ledger", str(last), **once)])
                for number, job in enumerate(done, first):
                    self.saw("done", key, number, job.result.decode().partition(" ")[2])
                if random.random() < 0.2:
                    same = await self.refusal("ledger", str(last), **once)
                    self.saw("repeated", job.id, same, await self.refusal("ledger", "0", **once))
                    state = await self.client.state("ledger", key)
                    self.saw("read", key, last, state.data.decode() or "0 0")
            await self.settle("mirror", key, last)
            watch.cancel()

    async def watch(self, key):
        async for update in self.client.watch("ledger", key):
            for event in update.events:
                self.saw("event", key, event.decode())

    async def flood(self, lane):
        """Many jobs for a handler inside the server, through the command, which is quick enough.

        It gives up on a long outage without saying what it sent, so the lane goes on with new keys.
        """
        submit = [BINARY, "submit", "--server", f"{self.host}:7420", "--file", "-", "--wait"]
        for epoch in self.rounds():
            keys = [f"{lane}.{epoch}.{number}" for number in range(FLOOD_KEYS)]
            line = '{{"kind":"counter","key":"{}","payload":"{}"}}\n'
            jobs = "".join(line.format(key, n) for n in AMOUNTS for key in keys).encode()
            for _ in self.rounds():
                command = await asyncio.create_subprocess_exec(*submit, stdin=PIPE, stdout=PIPE)
                words = (await command.communicate(jobs))[0].split()
                if other := set(words[1::3]) - {b"succeeded"}:
                    self.saw("error", lane, *other)
                for number, key in enumerate(keys):
                    if totals := words[2 + 3 * number :: 3 * FLOOD_KEYS]:
                        self.saw("counted", key, b",".join(totals).decode())
                if command.returncode < 0:
                    self.saw("error", lane, "signal", -command.returncode)
                if command.returncode:
                    await self.rest(0.5)
                    break
            for key in keys:
                self.saw("kept", key, int((await self.client.state("counter", key)).data or 0))

    async def plain(self, lane):
        """Jobs without keys, which travel in runs."""
        for first in self.rounds(step=100):
            jobs = [gyre.JobSpec("plain", f"{lane} {n}") for n in range(first, first + 100)]
            self.saw("plain_done", lane, first, *[job.id for job in await self.finish(jobs)])

    async def workflow(self, lane):
        for number in self.rounds():
            job = await self.client.submit("order", f"{lane} {number}")
            for payload in "ab":
                await self.client.signal(job, "go", payload)
            self.saw("workflow", lane, number, (await self.client.wait(job)).result.decode())

    async def times_of(self, kind, group):
        done = await self.finish([gyre.JobSpec(kind, group=group)] * 30)
        return map(commas, zip(*(job.result.decode().split() for job in done)))

    async def narrow(self, group):
        for _ in self.rounds():
            self.saw("narrow", *await self.times_of("narrow", group))

    async def paced(self, group):
        for _ in self.rounds():
            sent_ns = time.monotonic_ns()
            starts, _ = await self.times_of("paced", group)
            self.saw("paced", sent_ns, starts)

    async def backlog(self, key):
        """Keeps trying to add to an actor that nobody serves."""
        accepted = 0
        for number in self.rounds():
            jobs = [gyre.JobSpec("unserved", key=key)] * (KEY_BACKLOG if number == 1 else 1)
            async for job in self.client.submit_many(jobs, return_errors=True):
                accepted += not isinstance(job, gyre.Overloaded)
            await self.rest(2)
        listed = [job async for job in self.client.list(kind="unserved", key=key)]
        self.saw("backlog", accepted, len(listed))

    async def poison(self, _):
        for _ in self.rounds():
            await self.rest(240)
            job = await self.client.submit("poison")
            while (job := await self.client.get(job)).status not in ("failed", "succeeded"):
                # A fault can destroy the evidence of a death, and each such death doubles its wait.
                wait = job.next_attempt.timestamp() - time.time() if job.next_attempt else 0
                if self.stopping.is_set() and wait > 10:
                    print(f"The poison job would wait {wait:.0f} s.", file=sys.stderr)
                    await self.client.retry(job)
                await asyncio.sleep(1)
            self.saw("poison", job.error.replace("\n", " "))

    async def transactions(self, lane):
        """A commit that gets no answer may yet succeed, so the lane goes on with another key."""
        keys = []
        for number in self.rounds():
            keys.append(f"{lane}.{number}")
            with suppress(psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
                async with await psycopg.AsyncConnection.connect(self.database) as connection:
                    await self.book(connection, keys[-1])
            await self.rest(0.5)
        async with await psycopg.AsyncConnection.connect(self.database) as connection:
            rows = dict(await (await connection.execute("SELECT * FROM bookings")).fetchall())
        for key in keys:
            await self.settle("booking", key, rows.get(key, 0))

    async def book(self, connection, key):
        store = "INSERT INTO bookings VALUES(%s, %s) ON CONFLICT(key) DO UPDATE SET last = %s"
        for number in self.rounds():
            if random.random() < 0.3:
                await gyre.submit_in_transaction_async(connection, "booking", "0", key=key)
                await connection.rollback()
            await gyre.submit_in_transaction_async(connection, "booking", str(number), key=key)
            await connection.execute(store, [key, number, number])
            await connection.commit()
            await asyncio.sleep(0.05)

    async def scrape(self, _):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def get(path):
            with opener.open(f"http://{self.host}:7421{path}", timeout=5) as response:
                return response.read().decode()

        def sample():
            pids = [json.loads(get("/v1/status"))["pid"]]
            page = get("/metrics")
            pids.append(json.loads(get("/v1/status"))["pid"])
            for line in page.splitlines() if pids[0] == pids[1] else ():
                if line.partition("{")[0].split()[0].endswith("_total") and line.count(" ") == 1:
                    self.saw("counter", f"{self.name}/{pids[0]}", line)

        for _ in self.rounds():
            with suppress(OSError, http.client.HTTPException):
                await asyncio.to_thread(sample)
            await self.rest(3)


async def main():
    workloads = Workloads(*sys.argv[1:])
    try:
        await workloads.run()
    except ExceptionGroup as errors:
        traceback.print_exc()
        workloads.saw("error", repr(errors.exceptions[0]))
        sys.exit(1)


asyncio.run(main())
