"""A client that has never seen the protos can use the server."""

import base64
import json
import os
import subprocess

from harness import PATIENCE


def grpcurl(server, *args, request=None):
    data = [] if request is None else ["-d", json.dumps(request)]
    command = [os.environ["GRPCURL"], "-plaintext", *data, server.address, *args]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout


def test_services_are_listed(shared_server):
    listed = set(grpcurl(shared_server, "list").decode().split())
    assert {"gyre.v1.Jobs", "gyre.v1.Actors", "gyre.v1.Admin", "grpc.health.v1.Health"} <= listed
    assert b"rpc SetLimit" in grpcurl(shared_server, "describe", "gyre.v1.Flow")
    assert b"rpc SubmitStream" in grpcurl(shared_server, "describe")
    assert not [name for name in listed if "internal" in name]


def test_pbkdf2_gives_the_value_of_rfc_6070(shared_server):
    payload = b'{"password":"password","salt":"salt","iterations":4096,"length":20,"digest":"sha1"}'
    request = {"job": {"kind": "pbkdf2", "payload": base64.b64encode(payload).decode()}}
    answer = grpcurl(shared_server, "gyre.v1.Jobs/Submit", request={**request, "wait": True})
    job = json.loads(answer)["job"]
    assert job["status"] == "JOB_STATUS_SUCCEEDED"
    assert base64.b64decode(job["result"]) == b"4b007901b765489abead49d926f721d065a429c1"


def test_health(shared_server):
    answer = grpcurl(shared_server, "grpc.health.v1.Health/Check")
    assert json.loads(answer) == {"status": "SERVING"}
