"""Renders deploy/kubernetes."""

import json
import os
import shutil
from pathlib import Path

import yaml
from machine import new_folder, sh

PROGRAMS = Path(os.environ["KUBERNETES_BIN"])


def render(overlay, *components):
    """The objects of an overlay, used as docs/deploying.md says to."""
    folder = new_folder()
    # Kustomize refuses the symbolic links that Bazel gives a test.
    shutil.copytree("deploy/kubernetes", folder / "gyre")
    own = {
        "namespace": "gyre",
        "resources": [f"gyre/{overlay}"],
        "components": [f"gyre/components/{name}" for name in components],
    }
    (folder / "kustomization.yaml").write_text(json.dumps(own))
    return list(yaml.safe_load_all(sh(PROGRAMS / "kubectl", "kustomize", folder)))


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def workloads(objects):
    found = of_kind(objects, "Deployment", "StatefulSet")
    return {each["metadata"]["name"]: each for each in found}


def services(objects):
    return {each["metadata"]["name"]: each for each in of_kind(objects, "Service")}


def selected(objects, labels):
    """The names of the workloads whose pods have these labels."""
    return {
        name
        for name, workload in workloads(objects).items()
        if labels.items() <= workload["spec"]["template"]["metadata"]["labels"].items()
    }


def ports(workload):
    [container] = workload["spec"]["template"]["spec"]["containers"]
    return {port["name"]: port["containerPort"] for port in container.get("ports", [])}
