"""The image runs with the arguments, environment, user and volumes of each rendered manifest."""

import hashlib

import pytest
from harness import wait_until
from kubelet import Kubelet
from machine import new_folder, sh, stop
from manifests import of_kind, render, services, workloads

pytestmark = pytest.mark.usefixtures("bridge")

with_and_without_tls = pytest.mark.parametrize("extra", [[], ["tls"]], ids=["plain", "tls"])


@pytest.fixture
def kubelet(gyre, image):
    """It has the Secrets that docs/deploying.md asks for."""
    key = new_folder() / "key"
    request = "req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=gyre"
    pem = sh("openssl", *request.split(), "-addext", "subjectAltName=DNS:gyre", "-keyout", key)
    secrets = {
        "gyre-server": {"tokens": "c" * 64, "admin-tokens": "a" * 64},
        "gyre-client": {"token": "c" * 64},
        "gyre-tls": {"tls.crt": pem.decode(), "tls.key": key.read_text(), "ca.crt": pem.decode()},
    }
    return Kubelet(gyre, image, secrets)


def check_service(kubelet, objects, server):
    """Points the Service at `server`, and returns a worker's pod that has run a job through it."""
    kubelet.services[services(objects)["gyre"]["metadata"]["name"]] = server.address
    worker = kubelet.start(workloads(objects)["gyre-worker"])
    digest = worker.exec("gyre", "submit", "checksum", "text", "--key", "k", "--wait").text
    assert digest.split()[0] == hashlib.sha256(b"text").hexdigest()
    worker.exec("gyre", "status", env={"GYRE_TOKEN": ""}, status=3)
    worker.exec("gyre", "scale", 2, status=3)
    worker.exec("gyre", "scale", 2, env={"GYRE_TOKEN": "a" * 64})
    assert not list(worker.machine.path("/etc/gyre").rglob("*.key"))

    [monitor] = of_kind(objects, "PodMonitor")
    [endpoint] = monitor["spec"]["podMetricsEndpoints"]
    page = server.get(endpoint["path"], endpoint["port"], endpoint.get("scheme", "http"))[1]
    assert "\ngyre_kernels 2\n" in page
    return worker


@with_and_without_tls
def test_one_node_serves_a_worker_and_keeps_its_state_on_the_volume(kubelet, extra):
    objects = render("single", "pod-monitor", *extra)
    for total in "1", "2":
        server = kubelet.start(workloads(objects)["gyre"]).ready()
        worker = check_service(kubelet, objects, server)
        assert worker.exec("gyre", "submit", "counter", "--key", "k", "--wait").text == total
        stop(worker.process)
        stop(server.process)


@with_and_without_tls
def test_three_nodes_form_a_cluster_and_outlive_their_database(postgres, kubelet, extra):
    objects = render("cluster", "pod-monitor", *extra)
    kubelet.secrets["gyre-database"] = {"url": postgres.url}
    servers = [kubelet.start(workloads(objects)["gyre"]) for _ in range(3)]
    worker = check_service(kubelet, objects, [server.ready() for server in servers][0])
    expected = [f"{server.address}:7420" for server in servers]

    def members():
        return [node["address"] for node in worker.exec("gyre", "status", "--json").json["nodes"]]

    wait_until(lambda: sorted(members()) == sorted(expected))
    worker.machine.path("/tmp/jobs").write_text('{"kind":"checksum","payload":"text"}\n' * 50)
    worker.exec("gyre", "submit", "--file", "/tmp/jobs", "--wait")

    postgres.stop()
    wait_until(lambda: not any(server.passes("readinessProbe") for server in servers))
    assert all(server.passes("livenessProbe") for server in servers)
    postgres.start()
    for pod in [*(server.ready() for server in servers), worker][::-1]:
        stop(pod.process)
