"""What the stores in old_stores/*/workflows hold, which is all that format 2 added.

Each thing is there twice, for two tenants: one's is in the tables, and the other's in a journal.
"""

import json
import secrets
from pathlib import Path

import gyre
from harness import wait_until
from secured import token_file
from web import Api
from working import reach, working

FOLDERS = sorted(Path("tests/e2e/old_stores").resolve().glob("format*/workflows"))
TENANTS = ["tables", "journal"]
ADMIN = "admin-secret"
YEAR = 365 * 86400
# These depend on the time, or on who is connected.
PASSING = {"unserved", "next_attempt", "until", "in_use", "holding_seconds"}


def order(job):
    job.log("reserving")
    job.progress(1, 3, "reserved")
    reserved = job.step("reserve", secrets.token_hex)
    job.sleep("rest", 0)
    total = job.call("counter", "1", key=job.key)
    child = job.spawn("part", name="part")
    job.signal(child, "note", "unread")
    _, approval = job.first("approval", YEAR)
    job.signal(child, "go", "")
    return f"{reserved} {total.decode()} {approval.decode()} {child.result().decode()}"


def part(job):
    job.receive("go")
    return job.receive("note")


def again(job):
    if job.payload == b"first":
        job.restart("second")
    return job.payload + job.receive("approval")


def broken(job):
    raise gyre.Permanent("it is broken")


def sleepy(job):
    raise gyre.Snooze(YEAR, scope="group")


HANDLERS = dict(order=order, part=part, again=again, broken=broken, sleepy=sleepy)
HANDLERS |= dict.fromkeys(["plain", "daily"], lambda job: job.payload)


def serve(gyre, kernels, **options):
    gyre.env["GYRE_TOKEN"] = ADMIN
    tokens = token_file(gyre.folder / "admins", ADMIN)
    return gyre.serve("--kernels", kernels, "--admin-token-file", tokens, **options)


def assert_within(before, now, where):
    """A later version may show more fields."""
    if isinstance(before, dict):
        # The stores are dated in the future, so a job's own snooze ends soon after the start.
        passing = PASSING | {"status"} if before.get("kind") == "sleepy" else PASSING
        for name in before.keys() - passing:
            assert_within(before[name], now.get(name), f"{where}: {name}")
    elif isinstance(before, list):
        for each, other in zip(before, now, strict=True):
            assert_within(each, other, where)
    else:
        assert now == before, f"{where} was {before!r}, and is {now!r}"


def assert_whole(server, folder):
    shared = str(server.store).startswith("postgresql:")
    facts = json.loads((folder / "facts.json").read_text())["postgres" if shared else "sqlite"]
    api = Api(server, ADMIN)
    for path, answer in facts["answers"].items():
        assert_within(answer, api.get(path), path)
    audit = [(each["action"], each["target"]) for each in api.get("/v1/audit")["entries"]]
    with gyre.Client(server.address, token=ADMIN) as client:
        for tenant in TENANTS:
            jobs = facts["jobs"][tenant]
            assert ("token create", tenant) in audit
            api.get(f"/v1/jobs/{jobs['purged']}", status=404)
            Api(server, facts["tokens"][tenant]).get(f"/v1/jobs/{jobs['waiting']}")
            assert_jobs_are_held(client, tenant, jobs)
            assert_workflows_go_on(server, client, jobs)
        if shared:
            wait_until(lambda: client.state("counter", "sql").data == b"111", "gyre.submit's jobs")
            assert client.wait(client.submit("counter", "0", key="sql")).result == b"111"


def assert_jobs_are_held(client, tenant, jobs):
    debounce = gyre.Debounce("once", YEAR)
    assert client.submit("idle", group=tenant, debounce=debounce).id == jobs["debounced"]
    assert client.why(jobs["paused"]).reason == "paused"
    wait_until(lambda: client.get(jobs["snoozed"]).status == "queued", "only its group to hold it")
    assert client.why(jobs["snoozed"]).reason == "snoozed"
    assert client.get(jobs["mismatched"]).errors[0].error == "the code has changed"
    assert len(list(client.list(kind="idle", group=tenant))) == 52


def assert_workflows_go_on(server, client, jobs):
    [reserved, *_] = client.history(jobs["waiting"])
    with working(server, slots=4, token=ADMIN, **HANDLERS):
        for name in "waiting", "restarted":
            client.signal(jobs[name], "approval", "yes")
        result = client.wait(jobs["waiting"]).result
        assert result == reserved.result.strip(b'"') + b" 1 yes unread"
        assert client.wait(jobs["restarted"]).result == b"secondyes"
        # Its rate of one a day was used up.
        wait_until(lambda: client.why(jobs["limited"]).reason == "limited", "the rate to count")
    reach(server, jobs["limited"], "queued")
