"""What groups and limits cost, and how exact they are. Suite says how each row is measured."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path

import measure
from measure import Row, Sample, fail, shared
from meter import Meter
from server import Server, database, scratch_folder, serve_in

PROBES = ["groups_probe", "newcomer_probe", "rate_probe", "shares_probe"]
KIND = "work"
NEWCOMERS = 200
RATES = 10, 1000, 20_000
JOBS_OF_A_GROUP = 10
TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Drained:
    rate: Sample
    peak_mib: float


def probe_words(name: str, *args: str | int) -> list[str]:
    """flow/NAME.cc says what the arguments are, and the figures that it prints."""
    return [str(word) for word in (measure.ROOT / "bazel-bin/tools/bench/flow" / name, *args)]


def probe(name: str, *args: str | int) -> list[float]:
    return [float(word) for word in subprocess.check_output(probe_words(name, *args)).split()]


def set_limit(server: Server, *flags: str) -> None:
    words = [str(server.gyre), "limit", "set", "bench", f"--kind={KIND}", *flags]
    # It warns that no job of the kind has been seen.
    done = subprocess.run([*words, f"--server={server.address}"], capture_output=True, text=True)
    if done.returncode != 0:
        fail(done.stderr)


def await_even_shares(nodes: list[Server]) -> None:
    def lacking() -> str | None:
        shares = [kernel["partitions"] for node in nodes for kernel in node.status()["kernels"]]
        if sum(shares) == 256 and max(shares) - min(shares) <= 1:
            return None
        return f"The kernels own {shares} partitions."

    measure.wait_for(lacking, TIMEOUT_SECONDS, interval=0.1)


@dataclass(frozen=True)
class Suite:
    gyre: Path
    # Samples of shares and of limits are a few times as long.
    seconds: int
    backlog: int
    groups: int

    def on_four_kernels(self, name: str, *args: str | int) -> list[float]:
        with scratch_folder() as folder, serve_in(self.gyre, folder, "--kernels=4") as server:
            await_even_shares([server])
            return probe(name, server.address, *args)

    @contextmanager
    def three_nodes(self) -> Iterator[list[Server]]:
        with ExitStack() as stack:
            serve = partial(serve_in, self.gyre, store=stack.enter_context(database()).url)
            folders = [stack.enter_context(scratch_folder()) for _ in range(3)]
            nodes = [stack.enter_context(serve(folder, "--kernels=1")) for folder in folders]
            await_even_shares(nodes)
            yield nodes

    def newcomer(self) -> Iterator[Row]:
        """One group's backlog lies on four kernels, and fills the 16 slots of the only worker.

        A new group submits one job, which goes to a kernel by a hash. As soon as that is
        acknowledged, the worker finishes one job. The wait is from then until the new job arrives.
        If the slot goes to the backlog, the new job was passed over, and the worker frees more
        slots until it comes. That can happen because the kernel's news of the job leaves with the
        acknowledgement. All slots go back to the backlog before the next new group.
        """
        side = shared(partial(self.on_four_kernels, "newcomer_probe", self.backlog, NEWCOMERS))
        for place, (name, unit, limit) in enumerate(
            [
                ("median wait", "ms", None),
                (f"longest wait of {NEWCOMERS}", "ms", 50),
                ("passed over", f"of {NEWCOMERS}", None),
            ]
        ):
            name = f"a new tenant behind {self.backlog:,}: {name}"
            yield Row(name, unit, {"gyre": side(itemgetter(place))}, True, limit=limit)

    def shares(self) -> Iterator[Row]:
        """Two groups have backlogs on all of four kernels, and share one worker with 16 slots.

        The worker keeps a job of one for 10 ms, and of the other for 1 s. A job's slot time is from
        its arrival there until its outcome is sent, and the first 2 s are left out. The shares are
        of the time that slots were held. A slot is empty for a flush between jobs, so that time is
        given too.
        """
        side = shared(partial(self.on_four_kernels, "shares_probe", 10 * self.seconds))
        row = partial(Row, unit="% of the slots' time")
        # The two shares make 100, so neither can be over 55 unless the other is under 45.
        quick = side(lambda held: 100 * held[0] / sum(held))
        yield row("two tenants: jobs of 10 ms", sides={"gyre": quick}, limit=45)
        slow = side(lambda held: 100 * held[1] / sum(held))
        yield row("two tenants: jobs of 1 s", sides={"gyre": slow}, limit=45)
        yield row("two tenants: slots held by either", sides={"gyre": side(sum)})

    def limited(self) -> Iterator[Row]:
        """Three nodes of one kernel each, on PostgreSQL, drain a backlog under a rate.

        The burst is the default of 1. Each node has a worker that finishes jobs at once. The jobs
        are spread over all kernels, or else have idempotency keys that send them all to one
        partition, which is not the coordinator's.

        The limit is on leases, whose numbers are their times in microseconds. So the most leases in
        any one second may be rate + 1. The same count by arrival at the workers is not checked: a
        job arrives a flush after its lease, and a slow flush brings two batches closer together.
        The share used is from the first lease to the last.
        """

        def drain(rate: int, layout: str) -> list[float]:
            with self.three_nodes() as nodes:
                set_limit(nodes[0], f"--rate={rate}/s")
                addresses = (node.address for node in nodes)
                return probe("rate_probe", rate * 4 * self.seconds, layout, *addresses)

        def rows_of(rate: int, layout: str) -> Iterator[Row]:
            side = shared(partial(drain, rate, layout))
            name = f"a limit of {rate:,}/s, {layout.replace('-', ' ')}"
            most = partial(Row, unit="most in a second", lower_is_better=True)
            yield most(f"{name}: leases", sides={"gyre": side(itemgetter(0))}, limit=rate + 1)
            yield most(f"{name}: arrivals", sides={"gyre": side(itemgetter(1))})
            used = side(lambda figures: 100 * figures[2] / rate)
            yield Row(f"{name}: used", "%", {"gyre": used}, limit=95)

        for layout in "spread", "one-partition":
            for rate in RATES:
                yield from rows_of(rate, layout)

    def drain_groups(self, backlog: str) -> Drained:
        with scratch_folder() as folder:
            meter = Meter(folder)
            with serve_in(self.gyre, folder, "--kernels=2", env=meter.env) as server:
                meter.pids.append(server.pid)
                if backlog != "one":
                    set_limit(server, "--each-group", "--rate=1/d", f"--burst={JOBS_OF_A_GROUP}")
                words = probe_words("groups_probe", server.address, self.groups, JOBS_OF_A_GROUP)
                pipe = subprocess.PIPE
                subprocess.run([*words, "held"], input=b"go\n", stdout=pipe, check=True)
                with subprocess.Popen([*words, backlog], stdin=pipe, stdout=pipe) as driver:
                    assert driver.stdout
                    driver.stdout.readline()
                    start = meter.read_when_idle()
                    report, _ = driver.communicate(b"go\n")
                if driver.returncode != 0:
                    raise subprocess.CalledProcessError(driver.returncode, words)
                end, idle = meter.read(), meter.read_when_idle()
                peak_mib = server.peak_mib()
        jobs, seconds, submit_us = map(float, report.split())
        costs = {
            "µs of the server's CPU": 1e6 * (idle.cpu_seconds - start.cpu_seconds) / jobs,
            "flushes": (idle.flushes - start.flushes) / jobs,
            "µs to submit it, untimed": submit_us,
        }
        put_off = idle.cpu_seconds - end.cpu_seconds
        return Drained(Sample(jobs / (seconds + put_off), costs), peak_mib)

    def many_groups(self) -> Iterator[Row]:
        """Each group has 10 jobs queued, on two kernels, and a limit holds every other group.

        The limit gives each group a burst of 10 and then one job a day. Half of the groups have
        used up their bursts beforehand, and the run fails if one of their jobs starts. The others
        have not, so their jobs run, and each takes a permit. Held and free groups are submitted in
        turn, in one of two orders: each group's jobs together, or in rounds of one job from each.

        The other side has as many runnable jobs in one group, with no limit, after the same earlier
        jobs. Four workers of 1,000 slots connect once the backlog is in and the server is idle.
        The time is from then until the last outcome is durable, plus the CPU time that the server
        spends afterwards. The memory is the sum of the peaks of its processes, filling included.
        """
        for backlog, order in ("together", "group by group"), ("rounds", "in rounds"):
            many = shared(partial(self.drain_groups, backlog))
            one = shared(partial(self.drain_groups, "one"))
            name = f"{self.groups:,} groups, submitted {order}"
            rates = {"many": many(lambda run: run.rate), "one group": one(lambda run: run.rate)}
            yield Row(f"{name}: rate", "jobs/s", rates, min_ratio=0.7)
            memory = {"many": many(lambda run: run.peak_mib)}
            yield Row(f"{name}: memory", "MiB", memory, True, limit=500)


def rows(quick: bool) -> Iterator[Row]:
    built = measure.build("//:gyre", *(f"//tools/bench/flow:{name}" for name in PROBES))
    suite = (
        Suite(built / "gyre", seconds=1, backlog=50_000, groups=5000)
        if quick
        else Suite(built / "gyre", seconds=2, backlog=1_000_000, groups=100_000)
    )
    for group in suite.newcomer, suite.shares, suite.limited, suite.many_groups:
        yield from group()


measure.main(rows, rounds=3)
