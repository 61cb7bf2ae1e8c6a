"""`gyre schedule`, offline and against a server."""

from datetime import datetime, timezone

import pytest
from harness import wait_until
from working import seconds_between


def schedules(server):
    return server.run("schedule", "list", "--json").json_lines


def test_next_needs_no_server_and_follows_the_zone_through_a_gap(gyre):
    flags = ["--zone", "Europe/Berlin", "--from", "2026-03-28T00:00:00+01:00", "--count", 3]
    assert gyre.run("schedule", "next", "30 2 * * *", *flags).text.split() == [
        "2026-03-28T01:30:00Z",
        "2026-03-29T01:00:00Z",
        "2026-03-30T00:30:00Z",
    ]


def test_next_starts_now_in_utc_whatever_the_machines_zone(gyre):
    now = datetime.now(timezone.utc).isoformat()
    times = gyre.run("schedule", "next", "@daily", "--json", env={"TZ": "Asia/Tokyo"}).json_lines
    assert len(times) == 5 and times[0]["time"].endswith("T00:00:00Z")
    assert 0 < seconds_between(now, times[0]["time"]) < 2 * 86400


@pytest.mark.parametrize(
    "args, cause",
    [
        ([], "gyre schedule --help"),
        (["next"], "gyre schedule next --help"),
        (["next", "0 24 * * *"], '"hour"'),
        (["next", "@daily", "--zone", "../UTC"], "zone"),
        (["next", "@daily", "--from", "tomorrow"], "--from"),
        (["next", "@daily", "--count", "0"], "--count"),
        (["add", "a", "0 0 30 2 *", "echo"], "never"),
        (["add", "a", "@daily", "echo", "--zone", "Mars/Olympus"], "Mars/Olympus"),
        (["add", "a b", "@daily", "echo"], "name"),
        (["add", b"\xff", "@daily", "echo"], "UTF-8"),
        (["add", "a", "@daily", "a b"], "kind"),
        (["add", "a", "@daily", "echo", "x" * 70_000], "payload"),
    ],
)
def test_a_bad_schedule_is_refused_with_the_field_at_fault(shared_server, args, cause):
    assert cause in shared_server.run("schedule", *args, status=2).stderr
    assert schedules(shared_server) == []


def test_schedules_are_added_replaced_and_removed_for_good(gyre, server):
    names = [f"s{n}" for n in range(6)]
    for name in reversed(names):
        server.run("schedule", "add", name, "@yearly", "mail")
    cron, zone = "0 9 29 feb *", ["--zone", "Asia/Tokyo"]
    add = ["add", "s1", cron, "list", "-", "--key", "k", *zone, "--json"]
    replaced = server.run("schedule", *add, stdin=b"hi").json
    due = gyre.run("schedule", "next", cron, *zone, "--count", 1).text.strip()
    assert replaced == dict(
        name="s1", cron=cron, zone="Asia/Tokyo", next=due, kind="list", key="k", payload="hi"
    )
    server.run("schedule", "remove", names.pop())
    before = schedules(server)
    assert [each["name"] for each in before] == names and before[1] == replaced

    server.kill()
    server.start()
    server.run("scale", 3)
    assert schedules(server) == before
    text = gyre.run("schedule", "list", "--server", server.address).text
    assert f"\ns1\t{cron}\tAsia/Tokyo\t{due}\tlist\tk\n" in text
    assert "s5" in server.run("schedule", "remove", "s5", status=1).stderr


def test_each_due_time_gives_one_job_even_across_a_restart(gyre):
    def add(name, cron):
        add = ["add", name, cron, "counter", "--key", name, "--json"]
        return server.run("schedule", *add).json["next"]

    def fired(name):
        return server.run("list", "--key", name, "--json").json_lines

    server = gyre.serve("--kernels", 2, "--test-clock")
    add("removed", "* * * * *")
    add("replaced", "* * * * *")
    server.run("schedule", "remove", "removed")
    add("replaced", "0 0 29 2 *")
    before = len(fired("removed") + fired("replaced"))
    due = add("kept", "* * * * *")
    server.kill()
    server.start()

    # The last seconds pass by themselves, so it is the schedule's own timer that fires.
    left = int(seconds_between(server.run("clock").text.strip(), due))
    if left > 2:
        server.run("clock", "advance", f"{left - 2}s")
    wait_until(lambda: server.run("state", "counter", "kept").stdout, "the schedule to be due")
    server.kill()
    server.start()
    minutes = [job["created"][:16] for job in fired("kept")]
    assert minutes == sorted(set(minutes)) and minutes[0] >= due[:16]
    assert schedules(server)[0]["next"] > due
    assert len(fired("removed") + fired("replaced")) == before
