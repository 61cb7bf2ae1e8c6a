"""Fills a store of each sort as old_workflow_stores.py describes, and checks that nothing lacks."""

import fcntl
import sqlite3
from contextlib import closing, contextmanager

from google.protobuf import empty_pb2, unknown_fields
from harness import wait_until
from old_workflow_stores import ADMIN, HANDLERS, TENANTS, YEAR, serve
from puppet import Puppet
from raw_worker import open_channel
from web import Api
from working import reach, working

from gyre import Client, Debounce, JobSpec
from gyre._proto import pb

# The fields of a Commit. The last but one is for PostgreSQL alone.
FIELDS = set(range(1, 15))
TAKEN_FROM_INBOX = 13

# Tracebacks are stored, and would name the folder of whoever ran this.
for handler in HANDLERS.values():
    handler.__code__ = handler.__code__.replace(co_filename="old_workflow_stores.py")


class Writer:
    def __init__(self, gyre, store, env):
        self.server = serve(gyre, 2, store=store, env=env)
        self.client = Client(self.server.address, token=ADMIN)
        self.api = Api(self.server, ADMIN)
        self.jobs = {tenant: {} for tenant in TENANTS}
        self.tokens = {}

    def fill(self, hold_checkpoints, submit_in_sql=lambda amount: None):
        with self.client, working(self.server, slots=8, token=ADMIN, **HANDLERS):
            self.purge("tables")
            self.write("tables")
            submit_in_sql(1)
            # It begins with a checkpoint, and the next is two seconds away.
            self.purge("journal")
            with hold_checkpoints():
                self.write("journal")
                submit_in_sql(10)
                facts = dict(jobs=self.jobs, tokens=self.tokens, answers=self.answers())
                self.server.process.kill()
        return facts

    def purge(self, tenant):
        """Only the first page, which erases. The rest would wait for a checkpoint."""
        job = self.client.wait(self.client.submit("counter", "1", key=f"purged-{tenant}"))
        self.jobs[tenant]["purged"] = job.id
        request = pb.PurgeRequest(kind="counter", key=job.key).SerializeToString()
        with open_channel(self.server) as channel:
            call = channel.unary_unary("/gyre.v1.Search/Purge")
            page = call(request, metadata=[("authorization", f"Bearer {ADMIN}")])
        assert pb.PurgeResponse.FromString(page).jobs == 1

    def write(self, tenant):
        self.write_settings(tenant)
        client, jobs = self.client, self.jobs[tenant]

        def add(name, status, kind, payload="", **options):
            job = client.submit(kind, payload, **{"group": tenant, **options})
            jobs[name] = reach(self.server, job.id, status)["id"]

        for name in "waiting", "finished", "cancelled":
            add(name, "waiting", "order", key=f"{tenant}/{name}", metadata={"of": name})
            jobs[f"{name} child"] = client.tree(jobs[name]).children[-1].job.id
            reach(self.server, jobs[f"{name} child"], "waiting")
        client.signal(jobs["finished"], "approval", "yes")
        client.cancel(jobs["cancelled"])
        for name, status in ("finished", "succeeded"), ("cancelled", "cancelled"):
            reach(self.server, jobs[name], status)
            reach(self.server, jobs[f"{name} child"], status)
        add("restarted", "waiting", "again", "first")
        add("failed", "failed", "broken")
        add("snoozed", "retrying", "sleepy", group=f"sleepy-{tenant}")
        add("paused", "queued", "plain", group=f"paused-{tenant}")
        add("allowed", "succeeded", "daily")
        add("limited", "queued", "daily")
        add("debounced", "scheduled", "idle", debounce=Debounce("once", YEAR))
        add("expiring", "queued", "idle", expire_after=YEAR)
        for kind in "idle", "plain":
            specs = [JobSpec(kind, str(n), group=tenant) for n in range(50)]
            jobs[f"{kind} run"] = list(client.submit_many(specs, wait=kind == "plain"))[25].id
        with Puppet(self.server, f"changed-{tenant}", ADMIN) as worker:
            jobs["mismatched"] = client.submit(f"changed-{tenant}").id
            attempt = worker.take()
            attempt.step("old")
            attempt.end(failure=dict(error="the code has changed", mismatch=True))

    def write_settings(self, tenant):
        """Their answers wait for a checkpoint, so this looks at the settings."""
        daily = ["--kind", "daily", "--group", tenant, "--rate", "1/d", "--concurrency", 2]
        for words in [
            ["limit", "set", tenant, *daily],
            ["pause", "--group", f"paused-{tenant}"],
            ["group", "set", tenant, "--weight", 3],
            ["kind", "set", f"changed-{tenant}", "--max-attempts", 7],
        ]:
            before = self.api.get("/v1/flow")
            self.server.gyre.spawn(*words, "--server", self.server.address)
            wait_until(lambda: self.api.get("/v1/flow") != before, words)
        job = JobSpec("plain", group=tenant)
        self.client.set_schedule(tenant, "@yearly", job, skip_overlap=True)
        create = ["token", "create", tenant, "--allow", "read", "--group", tenant]
        self.tokens[tenant] = self.server.run(*create).text.strip()

    def answers(self):
        paths = ["/v1/flow", "/v1/tokens"]
        for jobs in self.jobs.values():
            for name, job in jobs.items():
                # The second falls due, and is queued again.
                if name not in ("purged", "mismatched"):
                    paths += [f"/v1/jobs/{job}{part}" for part in ("", "/history", "/log")]
        return {path: self.api.get(path) for path in paths}


def fields_of(commits):
    messages = map(empty_pb2.Empty.FromString, commits)
    return {f.field_number for each in messages for f in unknown_fields.UnknownFieldSet(each)}


def write_sqlite(gyre, store, env):
    @contextmanager
    def hold_checkpoints():
        with open(store / "write.lock") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
            # Its kernels end with it, but not at once.
            gyre.run("verify", store)

    facts = Writer(gyre, store, env).fill(hold_checkpoints)
    commits = []
    for path in store.glob("journal-*.db"):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as journal:
            commits += [record for (record,) in journal.execute("SELECT record FROM commits")]
    assert FIELDS - fields_of(commits) == {TAKEN_FROM_INBOX}
    return facts


def write_postgres(gyre, postgres, env):
    def submit(amount):
        postgres.sql(f"SELECT gyre.submit('counter', '{amount}', key => 'sql')")

    def submit_and_wait(amount):
        before = writer.client.state("counter", "sql").data
        submit(amount)
        wait_until(lambda: writer.client.state("counter", "sql").data != before)

    @contextmanager
    def hold_checkpoints():
        with postgres.transaction("LOCK gyre.journals IN EXCLUSIVE MODE"):
            yield
            ours = "FROM pg_stat_activity WHERE usename = 'gyre'"
            wait_until(lambda: not postgres.sql(f"SELECT pg_terminate_backend(pid) {ours}"))

    writer = Writer(gyre, postgres.url, env)
    facts = writer.fill(hold_checkpoints, submit_and_wait)
    submit(100)
    rows = postgres.sql("SELECT encode(record, 'hex') FROM gyre.commits").splitlines()
    assert fields_of(map(bytes.fromhex, rows)) == FIELDS
    return facts
