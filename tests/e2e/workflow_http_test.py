"""Signals, histories, trees, rewinds and forced cancels over HTTP."""

from urllib.parse import quote

import pytest
from harness import wait_until
from puppet import Puppet, waiting_job
from web import Api

ABSENT = "/v1/jobs/0000000000000001"


@pytest.fixture
def api(shared_server):
    return Api(shared_server)


def test_waiting_is_a_status_of_its_own(api):
    waiting, later = waiting_job(api.server, "shown"), api.submit(kind="shown", delay="1h")["id"]
    assert "approval" in api.get(f"/v1/jobs/{waiting}")["waiting_for"]
    for status, job in ("waiting", waiting), ("scheduled", later):
        [found] = api.get(f"/v1/jobs?kind=shown&status={status}")["jobs"]
        assert (found["id"], found["status"]) == (job, status)
    wait_until(
        lambda: ("shown", 1) in [(k["kind"], k["waiting"]) for k in api.get("/v1/status")["kinds"]]
    )


@pytest.mark.parametrize("name", ["a/b c+d%2F", "ключ?#", "nul\0", "history"])
def test_any_name_and_any_bytes_reach_the_job(api, name):
    job = waiting_job(api.server, "named", signal=name)
    payload = bytes(range(256))
    assert api.call("POST", f"/v1/jobs/{job}/signals/{quote(name, safe='')}", payload)["id"] == job
    with Puppet(api.server, "named") as worker:
        attempt = worker.take()
        [received] = attempt.operate([dict(wait=dict(positions=[1]))])[0].entries
        assert received.result == payload
        attempt.end(success={})


def test_the_header_makes_a_signal_safe_to_repeat(api):
    job = api.submit(kind="once", key="a/b")["id"]
    by_id, by_actor = f"/v1/jobs/{job}/signals/n", "/v1/actors/once/a%2Fb/signals/n"
    assert "duplicate" not in api.call("POST", by_id, "first", headers={"Idempotency-Key": "i"})
    again = api.call("POST", by_actor, "first", headers={"Idempotency-Key": '"i"'})
    assert (again["id"], again["duplicate"]) == (job, True)
    for key, words in ("", "empty"), ("k" * 513, "512"), (b"\xff", "UTF-8"):
        assert words in api.call("POST", by_id, "x", 400, {"Idempotency-Key": key})["error"]
    assert "--max-payload" in api.call("POST", by_id, bytes(2**20 + 1), 413)["error"]
    for _ in range(2):
        api.call("POST", by_actor)
    with Puppet(api.server, "once") as worker:
        attempt = worker.take()
        assert [attempt.receive("n", n) for n in range(3)] == [b"first", b"", b""]
        attempt.end(success={})
    assert "finished" in api.call("POST", by_id, status=409)["error"]
    api.call("POST", by_actor, status=404)


def test_a_history_comes_in_pages_and_both_it_and_a_tree_are_as_the_commands_print(api):
    job = api.submit(kind="paged")["id"]
    with Puppet(api.server, "paged") as worker:
        attempt = worker.take()
        for n in range(6):
            attempt.step("part", b"x" * 2**20, occurrence=n)
        step = dict(status="ENTRY_STATUS_PENDING", error="again", encoding="json")
        attempt.record("STEP", "flaky", step=step)
        child = attempt.spawn("ship", kind="echo", key="k", payload=b"\xff", detached=True)
        race = dict(signals=["go"], children=[child.position], delay=dict(seconds=3600))
        attempt.wait(attempt.record("FIRST", "race", **race))
        attempt.wait_for_signal("approval")

    pages = api.pages(f"/v1/jobs/{job}/history")
    entries = [entry for page in pages for entry in page["entries"]]
    assert len(pages) > 1 and [entry["position"] for entry in entries] == list(range(10))
    assert entries[8]["winning_child"] == child.position
    assert entries == api.server.run("history", job, "--json").json_lines
    assert api.get(f"/v1/jobs/{job}/history", page_token=99) == {"entries": []}

    nodes = api.server.run("tree", job, "--json").json_lines
    assert api.get(f"/v1/jobs/{job}/tree") == {"jobs": nodes} and nodes[1]["id"] == child.job


def test_rewind(api):
    path = f"/v1/jobs/{waiting_job(api.server, 'again')}"
    assert "refund" in api.call("POST", f"{path}/rewind", status=404, to="refund")["error"]
    assert api.get(path)["status"] == "waiting"
    assert api.call("POST", f"{path}/rewind", to="approval")["status"] == "queued"
    assert [entry["name"] for entry in api.get(f"{path}/history")["entries"]] == ["reserve"]
    api.call("POST", f"{path}/rewind", position=0)
    assert api.get(f"{path}/history") == {"entries": []}


def test_cancel_asks_unless_it_is_forced(api):
    path = f"/v1/jobs/{waiting_job(api.server, 'saga')}/cancel"
    assert api.call("POST", path)["cancelling"]
    assert api.call("POST", path, force="false")["cancelling"]
    assert api.call("POST", path, force="true")["status"] == "cancelled"


@pytest.mark.parametrize(
    "method, path, status, words",
    [
        ("POST", f"{ABSENT}/signals/n", 404, "no job"),
        ("POST", "/v1/jobs/%FF/signals/n", 404, "16 hexadecimal"),
        ("POST", f"{ABSENT}/signals/", 400, "cannot be empty"),
        ("POST", f"{ABSENT}/signals/%FF", 400, "UTF-8"),
        ("POST", f"{ABSENT}/signals/{'n' * 257}", 400, "256"),
        ("POST", f"{ABSENT}/signals/n?payload=x", 400, "takes none"),
        ("POST", "/v1/actors/order/%FF/signals/n", 400, "UTF-8"),
        ("POST", "/v1/actors/order//signals/n", 400, "empty"),
        ("GET", f"{ABSENT}/history", 404, "no job"),
        ("GET", f"{ABSENT}/history?page_token=-1", 400, "token"),
        ("GET", f"{ABSENT}/tree", 404, "no job"),
        ("POST", f"{ABSENT}/rewind", 400, "either"),
        ("POST", f"{ABSENT}/rewind?to=a&position=0", 400, "either"),
        ("POST", f"{ABSENT}/rewind?position=first", 400, "position"),
        ("POST", f"{ABSENT}/rewind?to=a", 404, "no job"),
        ("POST", f"{ABSENT}/cancel?force=yes", 400, "true or false"),
    ],
)
def test_a_refusal_names_its_cause(api, method, path, status, words):
    assert words in api.call(method, path, status=status)["error"]
