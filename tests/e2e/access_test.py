"""Who may call each method and route, and what `gyre serve` makes of its security flags."""

import os
import re
from pathlib import Path

import pytest
from harness import wait_until
from node import children
from secured import ADMITTED, NO_HANDSHAKE, OPEN_ROUTES, UNKNOWN, Caller, Fortress
from secured import all_methods, new_authority, new_token, openssl, token_file

HEALTH = {"/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"}
FOR_ADMINS = {f"/gyre.v1.Admin/{name}" for name in ("Scale", "Reload", "Backup", "AdvanceClock")}
FOR_ADMINS |= {
    f"/gyre.v1.Flow/{name}"
    for name in ("SetLimit", "RemoveLimit", "SetGroup", "SetKind", "Pause", "Resume")
}
FOR_ADMINS |= {
    f"/gyre.v1.Access/{name}" for name in ("CreateToken", "ListTokens", "RevokeToken", "ListAudit")
}
SCALE = "/gyre.v1.Admin/Scale"
# An empty request is not valid for every method, but only one that was let in can be told so.
LET_IN = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}


@pytest.fixture(scope="module")
def methods():
    paths = all_methods("grpc/health/v1/health.proto", "grpc/reflection/v1alpha/reflection.proto")
    assert HEALTH | FOR_ADMINS < paths
    return paths


@pytest.fixture(scope="module")
def fortress(shared_gyre):
    return Fortress(shared_gyre)


def refusals(caller, server, methods):
    codes = {path: caller.call(server, path) for path in sorted(methods)}
    return {path: code for path, code in codes.items() if code not in LET_IN}


def requests_for(server, admin):
    """Each route that the server lists, and one that it lacks, with each common method."""
    status, listing = admin.fetch(server, "/absent")
    paths = set(re.findall(r'/[^,"]*', listing))
    assert status == 404 and {"/", "/metrics", "/v1/jobs/{id}", "/dashboard/history"} <= paths
    return [(path, method) for path in paths | {"/absent"} for method in ("GET", "HEAD", "POST")]


def check_only_open_things_answer(caller, server, methods, admin):
    everything = methods | {"/gyre.v1.Later/Added", "/grpc.health.v1.Health/Added"}
    guarded = dict.fromkeys(everything - HEALTH, "UNAUTHENTICATED")
    assert refusals(caller, server, everything) == guarded
    for path, method in requests_for(server, admin):
        wanted = 200 if OPEN_ROUTES.fullmatch(path) and method != "POST" else 401
        assert caller.fetch(server, path, method)[0] == wanted, (method, path)


@pytest.mark.parametrize(
    "lacking",
    [{"token": None}, {"token": "wrong"}, {"identity": None}, {"token": None, "identity": None}],
    ids=str,
)
def test_without_all_credentials_only_the_open_things_answer(fortress, methods, lacking):
    caller = fortress.admin.but(**lacking)
    check_only_open_things_answer(caller, fortress.server, methods, fortress.admin)


def test_tokens_are_checked_without_tls_too(gyre, methods):
    token = new_token()
    server = gyre.serve("--kernels", 1, "--token-file", token_file(gyre.folder / "tokens", token))
    for wrong in (None, token[:-1], token + "0"):
        check_only_open_things_answer(Caller(wrong), server, methods, Caller(token))
    assert refusals(Caller(token), server, methods) == dict.fromkeys(
        FOR_ADMINS, "PERMISSION_DENIED"
    )
    refusal = server.run("reload", env={"GYRE_TOKEN": token}, status=3)
    assert "start it with --admin-token-file" in refusal.stderr


def test_an_untrusted_certificate_gets_nothing(fortress, methods):
    server, stranger = fortress.server, fortress.stranger
    assert refusals(stranger, server, methods) == dict.fromkeys(methods, "UNAVAILABLE")
    for path, method in requests_for(server, fortress.admin):
        assert stranger.fetch(server, path, method)[0] is None


def test_which_certificates_are_trusted(fortress, tmp_path):
    def verdicts(identity):
        return fortress.client.but(identity=identity).verdicts(fortress.server)

    authority = fortress.authority
    assert verdicts(authority.issue("expired", days=-1)) == NO_HANDSHAKE
    assert verdicts(authority.issue("servers", "extendedKeyUsage=serverAuth")) == NO_HANDSHAKE
    assert verdicts(new_authority(tmp_path, "authority").issue("namesake")) == NO_HANDSHAKE
    assert verdicts(authority.issue("nameless", "subjectAltName=DNS:a", subject="/")) == ADMITTED
    assert fortress.client.but(trusts=None).verdicts(fortress.server) == NO_HANDSHAKE


def test_only_an_admin_may_do_everything(fortress, methods):
    denied = dict.fromkeys(FOR_ADMINS, "PERMISSION_DENIED")
    assert refusals(fortress.client, fortress.server, methods) == denied
    assert fortress.client.call(fortress.server, "/gyre.v1.Admin/Added") == "PERMISSION_DENIED"
    assert fortress.client.call(fortress.server, "/gyre.v1.Flow/Added") == "PERMISSION_DENIED"
    assert refusals(fortress.admin, fortress.server, methods) == {}


def test_a_token_counts_for_one_http_request(fortress):
    token = fortress.client.token
    with fortress.client.http(fortress.server) as connection:
        for headers, wanted in [
            ({"AUTHORIZATION": f"bearer  {token} ", "Accept": "*/*"}, 404),
            ({}, 401),
            ({"Authorization": token}, 401),
            ({"Authorization": f"Basic {token}"}, 401),
            ({"Authorization": "", "X-Authorization": f"Bearer {token}"}, 401),
            ({"X-Empty": "", "Authorization": f"Bearer {token}"}, 404),
        ]:
            connection.request("GET", "/absent", headers=headers)
            response = connection.getresponse()
            response.read()
            assert response.status == wanted, headers
            assert ("WWW-Authenticate" in response.headers) == (wanted == 401)


def test_an_admin_file_alone_closes_the_server(gyre):
    admins = token_file(gyre.folder / "admins", "root")
    server = gyre.serve("--kernels", 1, "--insecure", env={"GYRE_ADMIN_TOKEN_FILE": str(admins)})
    assert Caller().verdicts(server) == UNKNOWN
    assert Caller("root").verdicts(server) == ADMITTED


def test_certificates_alone_with_a_chain_and_a_key_in_one_file(gyre):
    root = new_authority(gyre.folder, "root")
    issuer = root.issue("issuer", "basicConstraints=critical,CA:true")
    identity = issuer.issue_for_server("server", key=["rsa:2048"])
    text = "".join(path.read_text() for path in (identity.key, identity.cert, issuer.cert))
    (gyre.folder / "all.pem").write_text("\ufeff" + text, newline="\r\n")
    settings = "tls_cert = 'all.pem'\ntls_key = 'all.pem'\ntls_ca = 'root.pem'"
    (gyre.folder / "gyre.toml").write_text(settings)
    server = gyre.serve("--kernels", 1, "--config", "gyre.toml")
    caller = Caller(trusts=root, identity=root.issue("client"))
    assert caller.verdicts(server) == ADMITTED
    assert caller.call(server, SCALE) in LET_IN
    assert caller.but(identity=None).verdicts(server) == UNKNOWN


def test_a_token_file_as_people_save_it(gyre):
    (gyre.folder / "tokens").write_bytes(b"\xef\xbb\xbffirst\r\n\r\n#old\r\n  a/b+c== \t\r\nlast")
    server = gyre.serve("--kernels", 1, "--token-file", "tokens")
    for token in ("first", "a/b+c==", "last"):
        assert Caller(token).verdicts(server) == ADMITTED
    assert Caller("#old").verdicts(server) == UNKNOWN


def test_tokens_allow_any_address_with_a_warning(gyre):
    places = ("--listen", "0.0.0.0:0", "--http", "127.0.0.1:0", "--kernels", 1)
    tokens = token_file(gyre.folder / "tokens", new_token())
    process = gyre.spawn("serve", *places, "--token-file", tokens)
    assert b"is serving" in process.readline()
    assert "unencrypted" in process.log
    process.popen.terminate()
    process.finish()


@pytest.fixture(scope="module")
def bad_files(shared_gyre, fortress):
    folder = shared_gyre.folder
    certificate = fortress.identity.cert.read_text()
    (folder / "empty").touch()
    (folder / "comments").write_text("# none yet\n\n")
    (folder / "spaced").write_text("fine\nBearer hunter2\n")
    (folder / "utf16").write_text("hunter2\n", encoding="utf-16")
    (folder / "long").write_text("hunter2" * 1000)
    (folder / "cut.pem").write_text(certificate + certificate[:200])
    os.mkfifo(folder / "pipe")
    key = ("pkey", "-in", fortress.identity.key)
    openssl(*key, "-aes128", "-passout", "pass:hunter2", "-out", folder / "locked.key")
    openssl(*key, "-outform", "DER", "-out", folder / "der.key")


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--token-file absent", "--token-file absent: No such file"),
        ("--token-file empty", "--token-file empty: it is empty"),
        ("--admin-token-file comments", "--admin-token-file comments: there is no token"),
        ("--token-file spaced", "line 2 has a space"),
        ("--token-file utf16", "UTF-16"),
        ("--token-file long", "over 4096 bytes"),
        ("--token-file pipe", "not a regular file"),
        ("--token-file ", '--token-file: "" is not'),
        ("--tls-cert server.pem", "--tls-cert needs --tls-key"),
        ("--tls-key server.key", "--tls-key needs --tls-cert"),
        ("--tls-ca authority.pem", "needs --tls-cert and --tls-key"),
        ("--tls-cert server.pem --tls-key client.key", "client.key: the key does not match"),
        ("--tls-cert server.key --tls-key server.pem", "server.key: there is no certificate"),
        ("--tls-cert cut.pem --tls-key server.key", "cut.pem: a certificate is damaged"),
        ("--tls-cert server.pem --tls-key locked.key", "locked.key: the key is encrypted"),
        ("--tls-cert server.pem --tls-key der.key", "der.key: it is binary"),
        ("--tls-cert server.pem --tls-key=-----BEGIN\nhunter2", "not its contents"),
        ("--tls-cert server.pem --tls-key server.key --tls-ca tokens", "--tls-ca tokens: there is"),
        ("--tls-cert server.pem --tls-key server.key --listen 0.0.0.0:0", "--insecure"),
    ],
)
def test_bad_settings_are_refused_by_name(shared_gyre, bad_files, flags, cause):
    ports = {"GYRE_LISTEN": "127.0.0.1:0", "GYRE_HTTP": "127.0.0.1:0"}
    refusal = shared_gyre.run("serve", *flags.split(" "), env=ports, status=2).stderr
    assert cause in refusal and refusal.count("\n") == 1
    assert "hunter2" not in refusal
    assert not (shared_gyre.folder / "gyre-data").exists()


def test_no_secret_shows_anywhere(gyre):
    fortress = Fortress(gyre, env={"GRPC_VERBOSITY": "debug", "GRPC_TRACE": "http"})
    server, admin = fortress.server, fortress.admin
    wrong, misplaced = new_token(), new_token()
    shown = [server.run("status", env=admin.but(token=wrong).env, status=3).stderr]
    shown.append(server.run("reload", env=fortress.client.env, status=3).stderr)
    shown.append(admin.but(token=wrong).fetch(server, "/absent")[1])
    token_file(gyre.folder / "tokens", f"Bearer {misplaced}")
    wait_until(lambda: "turned bad" in server.log)
    shown += [server.run(name, "--json", env=admin.env).text for name in ("status", "stalls")]
    shown.append(admin.fetch(server, "/metrics")[1])
    pids = [server.pid, *children(server.pid)]
    assert len(pids) == 3
    shown += [
        Path(f"/proc/{pid}/{part}").read_text() for pid in pids for part in ("cmdline", "environ")
    ]
    server.stop()
    shown += [server.log, server.output.read_text()]
    shown += [path.read_text("latin-1") for path in server.store.rglob("*") if path.is_file()]
    key = fortress.identity.key.read_text().splitlines()[1:-1]
    for secret in (fortress.client.token, admin.token, wrong, misplaced, *key):
        assert not [text for text in shown if secret in text]
