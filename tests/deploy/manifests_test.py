"""A real API server accepts the manifests, and their objects refer to each other rightly."""

import os
import secrets
from pathlib import Path

import pytest
import yaml
from harness import wait_until
from machine import sh
from manifests import PROGRAMS, of_kind, ports, render, selected, services, workloads

pytestmark = pytest.mark.usefixtures("isolated")

OVERLAYS = ["single", "cluster"]


@pytest.fixture(scope="module")
def kubectl(shared_gyre):
    """Runs kubectl against an API server that has gyre's namespace. No pod ever runs in it."""
    folder, token = shared_gyre.folder, secrets.token_hex()
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    sh("openssl", "genrsa", "-out", folder / "accounts.key")
    shared_gyre.spawn("--data-dir=etcd", program=os.environ["ETCD"])
    server = shared_gyre.spawn(
        "--etcd-servers=http://127.0.0.1:2379",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=https://127.0.0.1",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
        program=PROGRAMS / "kube-apiserver",
    )

    def kubectl(*words, **options):
        assert server.running, server.log
        flags = ["--server=https://127.0.0.1:6443", "--certificate-authority=apiserver.crt"]
        flags += [f"--token={token}", "--cache-dir=cache", "--warnings-as-errors"]
        program, env = PROGRAMS / "kubectl", {"KUBECONFIG": "/dev/null"}
        return shared_gyre.run(*flags, *words, program=program, env=env, **options)

    wait_until(lambda: kubectl("get", "--raw=/readyz", status=None).status == 0, "the API server")
    kubectl("apply", "--filename", Path("deploy/kubernetes/namespace.yaml").absolute())
    return kubectl


def dry_run(kubectl, objects, status=0):
    text = yaml.safe_dump_all(objects).encode()
    return kubectl("apply", "--dry-run=server", "--filename=-", stdin=text, status=status)


@pytest.mark.parametrize("components", [[], ["pod-monitor", "tls"]], ids=["alone", "with all"])
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_passes_a_dry_run_without_a_warning(kubectl, overlay, components):
    # A PodMonitor's schema comes with the Prometheus Operator.
    objects = [each for each in render(overlay, *components) if each["kind"] != "PodMonitor"]
    assert dry_run(kubectl, objects).text.count("(server dry run)") == len(objects)


def test_the_dry_run_refuses_a_pod_that_is_not_restricted(kubectl):
    server = workloads(render("single"))["gyre"]
    del server["spec"]["template"]["spec"]["securityContext"]["seccompProfile"]
    assert "would violate PodSecurity" in dry_run(kubectl, [server], status=1).stderr


def test_the_dry_run_refuses_an_unknown_field(kubectl):
    server = workloads(render("cluster"))["gyre"]
    server["spec"]["replica"] = 3
    assert 'unknown field "spec.replica"' in dry_run(kubectl, [server], status=1).stderr


# An API server accepts a selector or a name that matches nothing.
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_selectors_and_names_find_what_they_are_for(overlay):
    objects = render(overlay, "pod-monitor")
    named_ports = ports(workloads(objects)["gyre"])

    [budget, monitor] = of_kind(objects, "PodDisruptionBudget", "PodMonitor")
    for each in budget, monitor:
        assert selected(objects, each["spec"]["selector"]["matchLabels"]) == {"gyre"}
    for service in (each["spec"] for each in services(objects).values()):
        assert selected(objects, service["selector"]) == {"gyre"}
        assert all(named_ports[port["targetPort"]] == port["port"] for port in service["ports"])

    opened = set()
    for policy in of_kind(objects, "NetworkPolicy"):
        rules = policy["spec"].get("ingress", [])
        wanted = {"gyre"} if rules else {"gyre", "gyre-worker"}
        assert selected(objects, policy["spec"]["podSelector"]["matchLabels"]) == wanted
        opened |= {port["port"] for rule in rules for port in rule["ports"]}
    assert opened == set(named_ports)

    for autoscaler in of_kind(objects, "HorizontalPodAutoscaler"):
        target = autoscaler["spec"]["scaleTargetRef"]
        workload = workloads(objects)[target["name"]]
        # Each apply would undo the autoscaler's work.
        assert workload["kind"] == target["kind"] and "replicas" not in workload["spec"]


def protocols(service):
    """What Istio takes each port for: its appProtocol, or else the start of its name."""
    return {
        port["port"]: port.get("appProtocol", port["name"].partition("-")[0])
        for port in service["spec"]["ports"]
    }


@pytest.mark.parametrize(
    "parts, expected",
    [
        (["single"], {7420: "grpc", 7421: "http"}),
        (["single", "tls"], {7420: "tcp", 7421: "https"}),
        (["cluster"], {7420: "tcp", 7421: "http"}),
        (["cluster", "tls"], {7420: "tcp", 7421: "https"}),
    ],
)
def test_a_mesh_is_told_to_parse_no_port_that_carries_links_or_tls(parts, expected):
    assert protocols(services(render(*parts))["gyre"]) == expected


def test_a_mesh_knows_the_address_of_each_node_before_it_is_ready():
    nodes = services(render("cluster"))["gyre-nodes"]
    assert nodes["spec"]["clusterIP"] == "None" and nodes["spec"]["publishNotReadyAddresses"]
    assert protocols(nodes) == {7420: "tcp"}
