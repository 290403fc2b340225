"""The lab's control plane at a version that the tests install, with the scenes that several tests share.

with ControlPlane() as plane:
    miss = plane.prepare_miss()   # a pod is rejected because of another
    miss.trigger()                # the other goes, and the scheduler does not notice
"""

import shutil
import signal
import subprocess
import time
from dataclasses import dataclass

from pipeline.lab import control_plane
from pipeline.lab.client import ApiError, collection_path, path_of
from tests.support import manifests
from tests.support.command import eventually
from tests.support.kubernetes_binaries import DEFAULT_VERSION, binaries

__all__ = ["ApiError", "ControlPlane", "collection_path", "path_of"]


@dataclass
class Miss:
    plane: "ControlPlane"
    node: dict
    blocker: dict
    waiter: dict

    @property
    def pod(self):
        return "{namespace}/{name}".format(**self.waiter["metadata"])

    @property
    def cause(self):
        return "Pod/{namespace}/{name}".format(**self.blocker["metadata"])

    def trigger(self):
        """Deletes the blocker, and returns time.monotonic() of that moment."""
        self.plane.delete(self.blocker)
        return time.monotonic()


class ControlPlane(control_plane.ControlPlane):
    def __init__(self, version=DEFAULT_VERSION, scheduler_config=None, **options):
        super().__init__(binaries(version), scheduler_config, **options)

    def service_account_token(self, namespace, name):
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}}
        reply = self.request("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", request)
        return reply["status"]["token"]

    def kubectl(self, *arguments, input=None):
        command = [
            self.bin / "kubectl",
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.folder}",
            *arguments,
        ]
        done = subprocess.run(list(map(str, command)), input=input, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    def back_up_etcd(self):
        etcd = self.programs.running["etcd"]
        etcd.send_signal(signal.SIGSTOP)
        shutil.copytree(self.folder / "etcd", self.folder / "etcd-backup")
        etcd.send_signal(signal.SIGCONT)

    def restore_etcd(self):
        self.stop("kube-apiserver")
        self.stop("etcd")
        shutil.rmtree(self.folder / "etcd")
        (self.folder / "etcd-backup").rename(self.folder / "etcd")
        self._start_etcd()
        self.start_api_server()

    def install_tas_crd(self):
        crd = self.create(manifests.TAS_CRD)
        eventually(lambda: self.find("/apis/telemetry.intel.com/v1alpha1/taspolicies"), what="the CRD is served")
        return crd

    def wait_bound(self, pod):
        return eventually(lambda: self.get(pod)["spec"].get("nodeName"), what="the pod is bound")

    def wait_rejected(self, pod):
        """Returns the scheduler's message."""

        def message():
            conditions = self.get(pod)["status"].get("conditions", [])
            return next((c["message"] for c in conditions if c.get("reason") == "Unschedulable"), None)

        return eventually(message, what="the pod is rejected")

    def prepare_miss(self, name="miss", namespace="default"):
        """Sets up a real requeue miss of 1.32 to 1.34: deleting a pod whose anti-affinity rejected another.

        The pods are NAME-guard and NAME-web, on a node NAME-node of their own. Until the test is done, add or change
        no node and delete no other pod: that may retry the waiting pod.
        """
        node = self.add_node(f"{name}-node")
        pinned = {"nodeSelector": {manifests.HOSTNAME: f"{name}-node"}}
        term = {"labelSelector": {"matchLabels": {"app": name}}, "topologyKey": manifests.HOSTNAME}
        apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        blocker = self.create(manifests.pod(f"{name}-guard", namespace=namespace, affinity=apart, **pinned))
        self.wait_bound(blocker)
        waiter = self.create(manifests.pod(f"{name}-web", {"app": name}, namespace=namespace, **pinned))
        self.wait_rejected(waiter)
        return Miss(self, node, blocker, waiter)
