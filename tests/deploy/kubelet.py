"""Starts a pod's container from its manifest, as far as that can be done without Kubernetes.

It has the manifest's image, arguments, environment, user, volumes and read-only root, and an
address of its own. It has no cgroup, seccomp profile or network policy.
"""

import http.client
import os
import ssl

from harness import PATIENCE, wait_until
from machine import Machine, new_folder, sh
from manifests import ports
from network import make_network


class Kubelet:
    """`secrets` has each Secret's keys and values, and `services` each Service's address."""

    def __init__(self, gyre, image, secrets):
        self.gyre = gyre
        self.image = image
        self.secrets = secrets
        self.services = {}
        self.claims = {}

    def start(self, workload):
        return Pod(self, workload)


class Pod:
    def __init__(self, kubelet, workload):
        self.kubelet = kubelet
        self.spec = workload["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.ports = ports(workload)
        assert self.container["image"] == kubelet.image.name
        network, self.address = make_network()
        self.machine = Machine(kubelet.gyre, kubelet.image.files, network)
        self.mount_volumes(workload["spec"].get("volumeClaimTemplates", []))
        names = {"localhost": "127.0.0.1", **kubelet.services}
        self.machine.path("/etc/hosts").write_text("".join(f"{names[n]} {n}\n" for n in names))
        if self.container["securityContext"]["readOnlyRootFilesystem"]:
            sh("mount", "-o", "remount,bind,ro", self.machine.root)

        variables = {entry["name"]: self.value(entry) for entry in self.container["env"]}
        self.env = {**kubelet.image.env, **variables}
        self.user = "{runAsUser}:{runAsGroup}".format(**self.spec["securityContext"])
        words = kubelet.image.config["Entrypoint"] + self.container["args"]
        self.process = self.machine.spawn(*words, user=self.user, env=self.env)

    def value(self, entry):
        match entry:
            case {"value": text}:
                return text
            case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                return self.kubelet.secrets[name][key]
        assert entry["valueFrom"] == {"fieldRef": {"fieldPath": "status.podIP"}}
        return self.address

    def mount_volumes(self, claims):
        folders = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}
        for claim in claims:
            name = claim["metadata"]["name"]
            folders[name] = self.kubelet.claims.setdefault(name, self.group_folder())
        for mount in self.container["volumeMounts"]:
            self.machine.mount(folders[mount["name"]], mount["mountPath"], mount.get("readOnly"))

    def group_folder(self):
        """A volume is root's. The pod reaches it through its fsGroup."""
        folder = new_folder()
        os.chown(folder, 0, self.spec["securityContext"]["fsGroup"])
        folder.chmod(0o2775)
        return folder

    def make_volume(self, volume):
        folder = self.group_folder()
        if "emptyDir" in volume:
            return folder
        source = volume["secret"]
        secret = self.kubelet.secrets[source["secretName"]]
        for item in source.get("items", [{"key": key, "path": key} for key in secret]):
            (folder / item["path"]).write_text(secret[item["key"]])
            (folder / item["path"]).chmod(source.get("defaultMode", 0o644))
        return folder

    def get(self, path, port, scheme="HTTP"):
        """Returns the status, which is None if the port is closed, and the body."""
        assert self.process.running, self.process.log
        options = {"host": self.address, "port": self.ports[port], "timeout": PATIENCE}
        if scheme.upper() == "HTTPS":
            # A kubelet does not check the certificate.
            options["context"] = ssl._create_unverified_context()
        connection = getattr(http.client, f"{scheme.upper()}Connection")(**options)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except ConnectionRefusedError:
            return None, ""
        finally:
            connection.close()

    def passes(self, probe):
        return self.get(**self.container[probe]["httpGet"])[0] == 200

    def ready(self):
        wait_until(lambda: self.passes("readinessProbe"), "the pod to be ready")
        assert self.passes("startupProbe") and self.passes("livenessProbe")
        return self

    def exec(self, *words, env=None, **options):
        """Like `kubectl exec`."""
        return self.machine.run(*words, user=self.user, env={**self.env, **(env or {})}, **options)
