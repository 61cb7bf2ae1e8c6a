"""Stored tokens: their life, and what each verb allows."""

import json
import re

import pytest
from guarded import ADMIN, ORDINARY, Guarded
from harness import wait_until
from node import frozen, kill_kernel
from raw_worker import RawWorker
from secured import OPEN_ROUTES, Caller, all_methods
from web import Api

pytest_plugins = ["guarded"]

VERBS = ["submit", "read", "work", "manage"]
# What each method and route needs. A token from --token-file has every verb.
NEEDS = {
    "any": """Admin/Status, GET /v1/status, GET /v1/cron""",
    "submit": """Jobs/Submit, Jobs/SubmitStream, Jobs/Signal, POST /v1/jobs,
        POST /v1/jobs/{id}/signals/{name}, POST /v1/actors/{kind}/{key}/signals/{name}""",
    "submit or read": "Jobs/Wait",
    "read": """Jobs/Get, Jobs/List, Jobs/History, Jobs/Tree, Jobs/Why, Jobs/Log, Search/FindJobs,
        Search/CountErrors, Search/FindActors, Actors/GetState, Actors/Watch, Schedules/List,
        Flow/List, Admin/ListStalls, Admin/ListWorkers, GET /v1/jobs, GET /v1/jobs/{id},
        GET /v1/jobs/{id}/history, GET /v1/jobs/{id}/tree, GET /v1/jobs/{id}/why,
        GET /v1/jobs/{id}/log, GET /v1/errors, GET /v1/actors, GET /v1/actors/{kind}/{key},
        GET /v1/actors/{kind}/{key}/events, GET /v1/schedules, GET /v1/flow, GET /v1/stalls,
        GET /v1/workers, GET /dashboard/history""",
    "work": "Workers/Work",
    "manage": """Jobs/Cancel, Jobs/Retry, Jobs/Rewind, Search/ChangeJobs, Search/Purge,
        Schedules/Put, Schedules/Delete, POST /v1/jobs/{id}/cancel, POST /v1/jobs/{id}/retry,
        POST /v1/jobs/{id}/rewind, POST /v1/bulk/cancel, POST /v1/bulk/retry, POST /v1/purge,
        PUT /v1/schedules/{name}, DELETE /v1/schedules/{name}""",
    "admin": """Admin/Scale, Admin/Reload, Admin/Backup, Admin/AdvanceClock, Flow/SetLimit,
        Flow/RemoveLimit, Flow/SetGroup, Flow/SetKind, Flow/Pause, Flow/Resume, Access/CreateToken,
        Access/ListTokens, Access/RevokeToken, Access/ListAudit, PUT /v1/limits/{name},
        DELETE /v1/limits/{name}, PUT /v1/groups/{group}, PUT /v1/kinds/{kind},
        PATCH /v1/kinds/{kind}, POST /v1/pause, POST /v1/resume, GET /v1/tokens, POST /v1/tokens,
        DELETE /v1/tokens/{name}, GET /v1/audit""",
}
TABLE = {each.strip(): need for need, all in NEEDS.items() for each in all.split(",")}


def all_routes(server):
    api = Api(server, ADMIN)
    paths = re.findall(r'/[^,"]*', api.open("GET", "/absent").read().decode())
    return {
        f"{method} {path}"
        for path in paths
        if not OPEN_ROUTES.fullmatch(path)
        for method in api.open("OPTIONS", path).headers["Allow"].split(", ")
        if method != "HEAD"
    }


def verdict(server, token, what):
    if " " not in what:
        code = Caller(token).call(server, f"/gyre.v1.{what}")
        assert code not in ("UNAVAILABLE", "UNIMPLEMENTED", "INTERNAL"), what
        return {"UNAUTHENTICATED": "unknown", "PERMISSION_DENIED": "denied"}.get(code, "let in")
    method, path = what.split()
    # No kind has this name, so the request is refused before its scope matters.
    with Api(server, token).open(method, re.sub(r"{\w+}", "!", path)) as response:
        assert response.status not in (405, 500, 503), what
        return {401: "unknown", 403: "denied"}.get(response.status, "let in")


def test_every_method_and_route_with_every_kind_of_token(gyre):
    guarded = Guarded(gyre)
    server = guarded.server
    methods = {path.removeprefix("/gyre.v1.") for path in all_methods()}
    assert set(TABLE) == methods | all_routes(server)
    holders = {ORDINARY: VERBS, guarded.token("all"): VERBS, ADMIN: [*VERBS, "admin"]}
    for verb in VERBS:
        for n, scope in enumerate([[], ["--kind", "mail"], ["--group", "acme"]]):
            holders[guarded.token(f"{verb}{n}", verb, *scope)] = [verb]
    revoked, expired = guarded.token("revoked"), guarded.token("old", "read", "--expires", "1ms")
    server.run("token", "revoke", "revoked")
    for token in None, "wrong", "gyre_wrong", revoked, expired:
        assert {verdict(server, token, what) for what in TABLE} == {"unknown"}
    for token, verbs in holders.items():
        allowed = {what for what, need in TABLE.items() if {*need.split(" or ")} & {"any", *verbs}}
        expected = {what: "let in" if what in allowed else "denied" for what in TABLE}
        assert {what: verdict(server, token, what) for what in TABLE} == expected, verbs
    assert Caller(guarded.token("any")).call(server, "/gyre.v1.Jobs/Added") == "PERMISSION_DENIED"


def test_a_token_works_everywhere_at_once_survives_and_is_revoked(guarded):
    server, other = guarded.server, guarded.other
    for n in range(5):
        token = guarded.token(f"app{n}", "submit,read,work")
        assert Api(other, token).submit(200, kind="echo", wait="5m")
        assert guarded.run(token, "submit", "echo", "hi", "--wait").stdout == b"hi"
    assert "revoke it" in server.run("token", "create", "app0", "--allow", "read", status=2).stderr
    kill_kernel(server, 0)
    for node in guarded.nodes:
        node.stop()
    for node in guarded.nodes:
        node.start()
    # From its first moment, a node never takes a good token for a wrong one.
    guarded.run(token, "list")
    watcher = other.spawn("watch", "counter", "k", env={"GYRE_TOKEN": token})
    assert watcher.readline().startswith(b"state")
    with RawWorker(other, "mail", token=token) as worker:
        worker.welcomed()
        events = Api(other, token).watch("/v1/actors/counter/k/events")
        assert next(events)[0] == "state"
        server.run("token", "revoke", "app4")
        assert Caller(token).fetch(other, "/v1/status")[0] == 401
        assert worker.ending().code().name == "UNAUTHENTICATED"
    assert "revoked" in watcher.finish(3).stderr and "revoked" in next(events)[1]["error"]
    assert "no token" in server.run("token", "revoke", "app4", status=1).stderr
    names = [each["name"] for each in other.run("token", "list", "--json").json_lines]
    assert names == ["app0", "app1", "app2", "app3"]


def test_an_expiry_ends_a_stream_and_the_secret_is_kept_nowhere(gyre):
    guarded = Guarded(gyre)
    server, api = guarded.server, Api(guarded.server, ADMIN)
    body = dict(name="brief", allow=["read"], kinds=["b", "a"], group="é", expires="3s")
    made = api.call("POST", "/v1/tokens", json.dumps(body))
    token = made.pop("token")
    assert api.get("/v1/tokens") == {"tokens": [made]} and made["kinds"] == ["a", "b"]
    assert "has expired" in guarded.run(token, "watch", "a", "é/1", status=3).stderr
    assert server.run("token", "list").text.startswith("brief\tread\tkinds a,b\tgroup é\texpired ")
    shown = [server.run("audit").text, server.run("token", "list", "--json").text, server.log]
    assert api.call("DELETE", "/v1/tokens/brief")["removed"]
    server.stop()
    shown += [path.read_text("latin-1") for path in server.store.iterdir()]
    assert not [text for text in shown if token.removeprefix("gyre_") in text]


def test_a_node_that_is_frozen_is_warned_of_and_catches_up(gyre, postgres):
    guarded = Guarded(gyre, postgres=postgres)
    token = guarded.token("app")
    with frozen(guarded.other, kernels=False):
        assert "has not confirmed" in guarded.server.run("token", "revoke", "app").stderr
    wait_until(lambda: Caller(token).fetch(guarded.other, "/v1/status")[0] == 401)


def test_a_server_that_checks_no_tokens_makes_none(shared_server):
    said = shared_server.run("token", "create", "a", "--allow", "read", status=3).stderr
    assert "--admin-token-file" in said
    Api(shared_server).call("POST", "/v1/tokens", '{"name":"a","allow":["read"]}', status=409)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["a"], "--allow"),
        (["a", "--allow", "read,admin"], '"admin" is not submit'),
        (["a b", "--allow", "read"], "name"),
        (["a", "--allow", "read", "--kind", ""], "--kind"),
        (["a", "--allow", "read", "--kind", "a,"], "--kind"),
        (["a", "--allow", "read", "--group", ""], "--group"),
        (["a", "--allow", "read", "--group", "a/b"], "slash"),
        (["a", "--allow", "read", "--expires", "soon"], "--expires"),
        (["a", "--allow", "read", "--expires", "0s"], "lifetime"),
    ],
)
def test_a_bad_scope_is_refused_with_the_reason(shared_server, flags, cause):
    assert cause in shared_server.run("token", "create", *flags, status=2).stderr
