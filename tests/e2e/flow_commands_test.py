"""What the commands of flow control set, print and refuse, and what the server then shows."""

import re

import pytest
from flowing import fail, listing, unstarted, why
from harness import wait_until
from node import scrape
from raw_worker import RawWorker
from secured import new_token, token_file
from working import counts, reach, seconds_between, submit_all, working

HOSTILE = 'a"\x1b[2J\nb'
ESCAPED = r'a"\x1b[2J\nb'


def test_limits_are_set_replaced_listed_and_removed(server):
    flags = ["--kind", "echo,gzip", "--kind", "sleep", "--concurrency", "010"]
    result = server.run("limit", "set", "list", *flags, "--rate=100/15m", "--burst=5", "--json")
    wide = {"name": "list", "kinds": ["echo", "gzip", "sleep"], "concurrency": 10}
    wide |= {"rate": "100/15m", "burst": 5}
    assert (result.json, result.stderr) == (wide, "")
    server.run("limit", "set", "each", "--kind=echo", "--concurrency=1")
    server.run("limit", "set", "each", "--kind=echo", "--each-group", "--rate=9/60s")
    server.run("limit", "set", "none", "--kind=echo", "--group", "", "--rate=1/24h")
    shown = server.run("limit", "set", "one", "--kind=echo", "--group", HOSTILE, "--rate=2/0.5s")
    assert shown.text == f'one\techo: 2/500ms, for the group "{ESCAPED}"\n'

    assert listing(server, "limit") == [
        {"name": "each", "kinds": ["echo"], "each_group": True, "rate": "9/m"},
        {**wide, "in_use": 0},
        {"name": "none", "kinds": ["echo"], "group": "", "rate": "1/d"},
        {"name": "one", "kinds": ["echo"], "group": HOSTILE, "rate": "2/500ms"},
    ]
    assert server.run("limit", "list").text.splitlines()[:3] == [
        "each\techo: 9/m, for each group\tholding nothing",
        "list\techo,gzip,sleep: 10 at once and 100/15m with a burst of 5\t"
        "0 in use, holding nothing",
        "none\techo: 1/d, for jobs without a group\tholding nothing",
    ]
    assert server.run("limit", "remove", "one").text == "Removed the limit one.\n"
    assert "no limit" in server.run("limit", "remove", "one", status=1).stderr
    assert len(listing(server, "limit")) == 3


@pytest.mark.parametrize(
    "words",
    [
        ["limit", "set", "typo", "--rate=1/s", "--kind"],
        ["kind", "set", "--timeout=1h"],
        ["pause", "--kind"],
    ],
    ids=lambda words: words[0],
)
def test_a_kind_that_nobody_has_seen_is_accepted_with_a_warning(shared_server, words):
    kind = f"unseen-{words[0]}"
    result = shared_server.run(*words, kind, "--json")
    assert kind in result.stderr and kind in str(result.json)
    assert kind in str(listing(shared_server, words[0]))
    shared_server.submit(kind)
    assert shared_server.run(*words, kind).stderr == ""


def test_weights_are_set_listed_and_reset(shared_server):
    server = shared_server
    assert server.run("group", "set", HOSTILE, "--weight", 3).text == f"{ESCAPED}\t3\n"
    ungrouped = server.run("group", "set", "", "--weight", 1000, "--json").json
    assert listing(server, "group") == [ungrouped, {"group": HOSTILE, "weight": 3}]
    server.run("group", "set", HOSTILE, "--weight", 1)
    assert server.run("group", "list").text == "\t1000\n"


def test_a_jobs_group_is_shown_wherever_the_job_is(shared_server):
    server = shared_server
    lines = b'{"kind":"echo","group":"acme"}\n{"kind":"echo"}\n' * 50
    for flags in [], ["--wait"]:
        jobs = server.run("submit", "--file", "-", "--json", *flags, stdin=lines).json_lines
        assert [job.get("group") for job in jobs] == ["acme", None] * 50
    job = server.run(
        "submit", "echo", "--key", "shown", "--group", HOSTILE, "--wait", "--json"
    ).json
    [listed] = server.run("list", "--key", "shown", "--json").json_lines
    assert job["group"] == listed["group"] == server.job(job["id"])["group"] == HOSTILE
    assert f"\ngroup     {ESCAPED}\n" in server.run("get", job["id"]).text


def test_a_pause_holds_its_selection_and_says_so(server):
    def pause(*flags):
        return server.run("pause", *flags).text.partition(", until")[0]

    assert pause("--kind=echo", "--group=list") == (
        'Paused the jobs of the kind echo in the group "list"'
    )
    assert pause("--kind=gzip", "--group", "") == (
        "Paused the jobs of the kind gzip that have no group"
    )
    held = [server.submit("echo", "--group", "list"), server.submit("gzip")]
    server.result("echo")
    server.result("gzip", "--group", "list")
    assert unstarted(server, *held)

    assert pause() == "Paused all jobs"
    everything = server.submit("counter", "--key", "k")
    why(server, everything, "paused")
    narrow = server.run("resume", "--kind=echo", "--group=list")
    assert narrow.text == "" and "1 other pause holds" in narrow.stderr
    wide = server.run("resume")
    assert wide.text == "" and "1 other pause holds" in wide.stderr
    server.run("wait", everything, held[0])
    assert unstarted(server, held[1])

    assert [(each["kind"], each["group"]) for each in listing(server, "pause")] == [("gzip", "")]
    last = ("resume", "--kind=gzip", "--group", "")
    assert server.run(*last).text == "Resumed the jobs of the kind gzip that have no group.\n"
    assert "no pause" in server.run(*last).stderr
    assert server.run("pause", "list").text == ""
    server.run("wait", held[1])


def test_a_kinds_settings_beat_the_config_file_and_apply_to_queued_jobs(gyre):
    (gyre.folder / "gyre.toml").write_text('[kinds.mail]\nmax_attempts = 2\nbackoff = "1h"\n')
    server = gyre.serve("--kernels", 2, "--config", "gyre.toml")
    queued, own = server.submit("mail"), server.submit("mail", "--max-attempts", 1)
    server.run("kind", "set", "mail", "--max-attempts", 4)
    shown = server.run("kind", "set", "mail", "--backoff", "1ms", "--max-backoff", "2ms").text
    assert shown == "mail\t--max-attempts 4 --backoff 1ms --max-backoff 2ms\n"
    server.stop()
    server.start()
    assert server.run("kind", "list").text == shown
    with working(server, mail=fail):
        reach(server, queued, "failed", attempt=4)
        reach(server, own, "failed", attempt=1)

        kept = server.run("kind", "set", "mail", "--clear", "--backoff", "1ms", "--json").json
        assert kept == {"kind": "mail", "backoff": "1ms"}
        reach(server, server.submit("mail"), "failed", attempt=2)
        assert server.run("kind", "set", "mail", "--clear").text == "mail\tnothing is set\n"
        job = reach(server, server.submit("mail"), "retrying")
    assert seconds_between(job["created"], job["next_attempt"]) > 600
    assert listing(server, "kind") == []

    server.run("kind", "set", "sleep", "--timeout", "20ms", "--max-attempts", 1)
    assert "time" in server.run("submit", "sleep", "1h", "--wait", status=1).stderr


def test_max_crashes_comes_from_the_config_file_or_the_command(gyre):
    (gyre.folder / "gyre.toml").write_text("[kinds.a]\nmax_crashes = 1\n[kinds.b]\nmax_crashes = 1")
    server = gyre.serve("--kernels", 2, "--config", "gyre.toml", "--worker-timeout", "1s")
    server.run("kind", "set", "b", "--max-crashes", 2)

    def deaths_until_it_fails(kind):
        job = server.submit(kind)
        for deaths in range(10):
            with RawWorker(server, kind) as worker:
                wait_until(lambda: worker.received.assignments or "finished" in server.job(job))
                if not worker.received.assignments:
                    assert "to blame" in server.job(job)["error"]
                    return deaths

    assert deaths_until_it_fails("b") == deaths_until_it_fails("a") + 1


def test_status_and_metrics_show_limits_pauses_and_snoozes_but_no_group(server):
    server.run("limit", "set", "smtp", "--kind=mail", "--each-group", "--concurrency=2")
    server.run("limit", "set", "idle", "--kind=gzip", "--group=tenant", "--rate=5/s")
    server.run("pause", "--kind=echo", "--group=tenant")
    server.submit("echo", "--group=tenant")
    submit_all(server, [{"kind": "mail", "group": "tenant"}] * 4)
    with RawWorker(server, "mail", slots=4) as worker:
        snooze = dict(snooze="SNOOZE_SCOPE_JOB", retry_after=dict(seconds=3600))
        worker.answer(worker.next("assignments").lease, failure=snooze)
        for _ in range(2):
            worker.next("assignments")
        exact = {
            'gyre_limit_in_use{limit="smtp"}': 2,
            'gyre_limit_holding_seconds{limit="idle"}': 0,
            'gyre_attempts_total{kind="mail",outcome="snoozed"}': 1,
            'gyre_attempts_total{kind="mail",outcome="failed"}': 0,
            'gyre_paused_seconds{kind="mail"}': 0,
            # The alert that calls for more workers counts on these.
            'gyre_oldest_queued_job_age_seconds{kind="mail"}': 0,
            'gyre_oldest_queued_job_age_seconds{kind="echo"}': 0,
        }
        ages = ['gyre_limit_holding_seconds{limit="smtp"}', 'gyre_paused_seconds{kind="echo"}']
        wait_until(
            lambda: exact.items() <= scrape(server).items() and all(map(scrape(server).get, ages))
        )
        assert "tenant" not in server.get("/metrics")[1]

        status = wait_until(lambda: "limits" in (status := server.status()) and status)
        idle, smtp = status["limits"]
        assert "holding_seconds" not in idle and smtp["holding_seconds"] > 0 and smtp["in_use"] == 2
        assert status["pauses"] == listing(server, "pause") != []
        assert counts(server, "echo")["paused_seconds"] > counts(server, "mail")["paused_seconds"]
        text = wait_until(lambda: "LIMIT" in (text := server.run("status").text) and text)
    assert re.search(r"\necho( +\d+){8}  paused for \w+\n", text)
    assert re.search(r"\nsmtp +2 +\d\w+  mail: 2 at once, for each group\n", text)
    assert re.search(r'\n\S+Z  the jobs of the kind echo in the group "tenant"\n', text)

    server.run("limit", "remove", "smtp")
    server.run("resume", "--kind=echo", "--group=tenant")
    wait_until(lambda: "smtp" not in server.get("/metrics")[1] and not scrape(server)[ages[1]])


def test_status_does_without_limits_and_pauses_while_their_kernel_is_blocked(gyre):
    server = gyre.serve("--kernels", 1, "--enable", "spin", "--kill-after", "1h")
    server.spawn("submit", "spin", "forever")
    wait_until(lambda: server.status()["kernels"][0]["status"] == "blocked")
    assert not {"limits", "pauses"} & server.status().keys()
    result = server.run("status")
    assert "blocked for" in result.text and "limits and pauses are left out" in result.stderr
    server.kill()


def test_changes_need_an_admin_token_and_reads_a_clients(gyre):
    client, admin = ({"GYRE_TOKEN": new_token()} for _ in range(2))
    server = gyre.serve(
        *("--kernels", 1, "--token-file", token_file(gyre.folder / "tokens", *client.values())),
        *("--admin-token-file", token_file(gyre.folder / "admins", *admin.values())),
    )
    changes = ["limit set x --kind=echo --rate=1/s", "limit remove x", "group set g --weight=2"]
    for words in map(str.split, [*changes, "kind set echo --timeout=1s", "pause", "resume"]):
        assert "admin token" in server.run(*words, env=client, status=3).stderr
        server.run(*words, env=admin)
    job = server.submit("echo", env=client)
    for words in [("why", job), *((each, "list") for each in ("limit", "group", "kind", "pause"))]:
        server.run(*words, env=client)
        assert "token" in server.run(*words, status=3).stderr
