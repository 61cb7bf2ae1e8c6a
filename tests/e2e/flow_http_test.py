"""Flow control over HTTP, and over gRPC where no command shields the server."""

import json
from urllib.parse import quote

import grpc
import pytest
from flowing import listing, unstarted, why
from gyre._proto import pb
from harness import PATIENCE, wait_until
from raw_worker import call, open_channel
from secured import new_token, token_file
from web import Api

CHANGES = [
    ("PUT", "/v1/limits/x", '{"kinds":["echo"],"rate":"1/s"}'),
    ("DELETE", "/v1/limits/x", None),
    ("PUT", "/v1/groups/g", '{"weight":2}'),
    ("PUT", "/v1/kinds/echo", '{"timeout":"1s"}'),
    ("PATCH", "/v1/kinds/echo", '{"backoff":"1s"}'),
    ("POST", "/v1/pause", "{}"),
    ("POST", "/v1/resume", "{}"),
]


@pytest.fixture
def api(shared_server):
    return Api(shared_server)


def send(api, method, path, schema, **body):
    api.validate(body, {"$ref": f"#/components/schemas/{schema}"})
    return api.call(method, path, json.dumps(body))


def test_a_limit_holds_jobs_until_it_is_deleted(api):
    limit = {"kinds": ["sleep"], "each_group": True, "concurrency": 1, "rate": "9/s", "burst": 2}
    assert send(api, "PUT", "/v1/limits/one", "LimitSpec", **limit) == {"name": "one", **limit}
    why(api.server, api.submit(202, kind="sleep", payload="1h", group="acme")["id"], "running")
    api.submit(200, kind="sleep", payload="0", group="other", wait="5m")
    held = api.submit(202, kind="sleep", payload="0", group="acme")["id"]
    assert unstarted(api.server, held)
    assert why(api.server, held, "limited") == api.get(f"/v1/jobs/{held}/why")
    wait_until(lambda: api.get("/v1/flow")["limits"][0].get("holding_seconds"))
    wait_until(lambda: api.get("/v1/flow")["limits"][0]["in_use"] == 1)

    assert api.call("DELETE", "/v1/limits/one") == {"name": "one", "removed": True}
    assert api.get(f"/v1/jobs/{held}", wait="5m")["status"] == "succeeded"
    api.call("DELETE", "/v1/limits/one", status=404)


def test_pause_and_resume(api):
    selection = {"kind": "echo", "group": "é/?"}
    assert send(api, "POST", "/v1/pause", "Selection", **selection) == {**selection, "paused": True}
    job = api.submit(202, **selection)
    assert api.get(f"/v1/jobs/{job['id']}/why").items() >= {"reason": "paused", **selection}.items()
    assert api.get("/v1/flow")["holds"] == listing(api.server, "pause") != []
    resumed = send(api, "POST", "/v1/resume", "Selection", **selection)
    assert resumed == {**selection, "paused": False}
    assert api.get(f"/v1/jobs/{job['id']}", wait="5m")["group"] == "é/?"
    assert send(api, "POST", "/v1/resume", "Selection", **selection)["warnings"]


def test_patch_changes_some_of_a_kinds_settings_and_put_replaces_them(api):
    path = "/v1/kinds/gzip"
    first = {"max_attempts": "unlimited", "backoff": "1m30s", "max_backoff": "2h", "timeout": "1s"}
    assert send(api, "PUT", path, "KindSpec", **first) == {"kind": "gzip", **first}
    both = send(api, "PATCH", path, "KindSpec", max_crashes=5.0, max_attempts=3)
    assert both == {"kind": "gzip", **first, "max_crashes": 5, "max_attempts": 3}
    assert api.get("/v1/flow")["kinds"] == [both]
    assert send(api, "PUT", path, "KindSpec") == {"kind": "gzip"}
    assert api.get("/v1/flow")["kinds"] == []
    assert "unseen" in send(api, "PUT", "/v1/kinds/unseen", "KindSpec", timeout="1s")["warnings"][0]


def test_debouncing_and_expiry(api):
    job = {"kind": "echo", "debounce": "d", "window": "1h", "max_wait": "2h", "expire_after": "3h"}
    api.validate(job, {"$ref": "#/components/schemas/JobSpec"})
    first, second = (api.submit(202, payload=payload, **job) for payload in "ab")
    assert first["id"] == second["id"] and "duplicate" not in second
    assert api.get(f"/v1/jobs/{first['id']}")["payload"] == "b"
    assert "expired" in api.submit(200, kind="nobody", expire_after="1ms", wait="5m")["error"]


def test_each_list_is_whole_over_several_pages(server):
    api = Api(server)
    groups = sorted(["", "a/b c%", *(f"{n:0512}" for n in range(600))])
    for group in groups[0], groups[-1]:
        assert send(api, "PUT", f"/v1/groups/{quote(group, safe='')}", "GroupSpec", weight=2) == {
            "group": group,
            "weight": 2,
        }
    with open_channel(server) as channel:
        set_group = channel.unary_unary("/gyre.v1.Flow/SetGroup")
        requests = [
            pb.SetGroupRequest(settings=dict(group=each, weight=2)) for each in groups[1:-1]
        ]
        for sent in [set_group.future(each.SerializeToString(), PATIENCE) for each in requests]:
            sent.result()
    pages = api.pages("/v1/flow")
    found = [each for page in pages for each in page["groups"]]
    assert len(pages) > 1 and [each["group"] for each in found] == groups
    assert listing(server, "group") == found


@pytest.mark.parametrize(
    "request_line, body, words",
    [
        ("PUT /v1/limits/x", "", "not valid JSON"),
        ("PUT /v1/limits/x", "[]", "one JSON object"),
        ("PUT /v1/limits/x", "[" * 30_000 + "]" * 30_000, "one JSON object"),
        ("PUT /v1/limits/x", " " * 70_000, "64 KiB"),
        ("PUT /v1/limits/x", '{"kind":"a"}', 'unknown field "kind"; it takes kinds, group,'),
        ("PUT /v1/limits/x", '{"kinds":"a"}', "an array of strings"),
        ("PUT /v1/limits/x", '{"rate":"1/s"}', "from 1 to 100 kinds"),
        ("PUT /v1/limits/x", '{"kinds":["a"]}', "a concurrency, a rate or both"),
        ("PUT /v1/limits/x", '{"kinds":["a"],"rate":"0/s"}', "a rate of 0"),
        ("PUT /v1/limits/x", '{"kinds":["a"],"rate":"1/week"}', '"week" is not a period'),
        ("PUT /v1/limits/x", '{"kinds":["a"],"rate":20}', '"rate": must be a string'),
        ("PUT /v1/limits/x", '{"kinds":["a"],"concurrency":1,"burst":2}', "a burst needs a rate"),
        ("PUT /v1/limits/x", '{"kinds":["a"],"concurrency":1.5}', "not a whole number"),
        ("PUT /v1/limits/x", '{"kinds":["a"],"concurrency":4294967297}', "too large"),
        ("PUT /v1/limits/x", '{"group":"g","each_group":true}', "not both"),
        ("PUT /v1/limits/x", '{"burst":1,"burst":2}', "given twice"),
        ("PUT /v1/limits/a%20b", '{"kinds":["a"],"rate":"1/s"}', "1 to 64 characters"),
        ("DELETE /v1/limits/%FF", None, "1 to 64 characters"),
        ("PUT /v1/groups/g", "{}", "from 1 to 1000"),
        ("PUT /v1/groups/%FF", '{"weight":2}', "not UTF-8"),
        ("PUT /v1/groups/" + "g" * 513, '{"weight":2}', "over the limit of 512"),
        ("PATCH /v1/kinds/a", '{"timeout":null}', "must be a string"),
        ("PATCH /v1/kinds/a", '{"max_crashes":0}', "from 1 to 100"),
        ("PATCH /v1/kinds/gyre.a", "{}", "reserved"),
        ("GET /v1/flow?page_token=x", None, "token"),
        # None of these may be taken for a pause of everything.
        ("POST /v1/pause", None, "{} for all jobs"),
        ("POST /v1/pause?kind=a", "{}", 'no parameter "kind"'),
        ("POST /v1/pause", '{"kind":""}', "is empty"),
        ("POST /v1/pause", '{"kind":null}', "must be a string"),
        ("POST /v1/pause", '{"kinds":["a"]}', "unknown field"),
        ("POST /v1/pause", '{}\0{"kind":"a"}', "not UTF-8 text"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_nonsense_is_refused_with_the_reason(api, request_line, body, words):
    assert words in api.call(*request_line.split(), body, 400)["error"]


@pytest.mark.parametrize(
    "method, fields, words",
    [
        ("SetLimit", {}, "name"),
        ("SetLimit", dict(limit=dict(name="x", kinds=["a"], rate=dict(starts=1))), "period"),
        ("SetGroup", dict(settings=dict(group="g" * 513, weight=2)), "over the limit of 512"),
        ("SetKind", dict(settings=dict(kind="a", timeout=dict(seconds=-1))), "above 0"),
        ("Pause", dict(selection=dict(kind="a b")), "1 to 64 characters"),
    ],
)
def test_grpc_refuses_nonsense_too(shared_server, method, fields, words):
    with open_channel(shared_server) as channel, pytest.raises(grpc.RpcError) as refusal:
        call(channel, f"Flow/{method}", **fields)
    assert refusal.value.code().name == "INVALID_ARGUMENT" and words in refusal.value.details()


def test_changes_need_an_admin_token_and_reads_a_clients(gyre):
    client, admin = new_token(), new_token()
    server = gyre.serve(
        *("--kernels", 1, "--token-file", token_file(gyre.folder / "tokens", client)),
        *("--admin-token-file", token_file(gyre.folder / "admins", admin)),
    )
    callers = {401: Api(server), 403: Api(server, client), 200: Api(server, admin)}
    for change in CHANGES:
        for status, caller in callers.items():
            caller.call(*change, status)
    for path in "/v1/flow", f"/v1/jobs/{callers[403].submit(kind='echo')['id']}/why":
        callers[401].get(path, status=401)
        callers[403].get(path)
