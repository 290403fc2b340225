"""Stands in for every kubelet and for a CSI provisioner, on one thread."""

import heapq
import itertools
import random
import threading
import time
from datetime import UTC, datetime

from pipeline.lab import manifests
from pipeline.lab.client import ApiError, path_of
from pipeline.lab.manifests import ZONE, manifest
from tests.soak.referee import SELECTED_NODE

DRIVER = "disk.example.com"
_HEARTBEAT_SECONDS = 15
_LONGEST_SHUTDOWN_SECONDS = 8


def _stamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Kubelets:
    def __init__(self, plane, seed):
        self._plane, self._random = plane, random.Random(seed)
        self._due, self._order, self._wake = [], itertools.count(), threading.Condition()
        self._done = set()  # (uid, what), so that an object's later versions do not repeat it
        self._zones = {}  # of the nodes that are alive

    def work(self, over):
        while not over.is_set():
            with self._wake:
                wait = self._due[0][0] - time.monotonic() if self._due else 1
                if wait > 0:
                    self._wake.wait(min(wait, 1))
                    continue
                _, _, action, arguments = heapq.heappop(self._due)
            try:
                action(*arguments)
            except ApiError as error:
                if error.status not in (404, 409, 422):  # the object went, or another took its name
                    raise

    def join(self, name, labels, taints=(), **room):
        """The node joins not ready, as a real one does, and the controller manager then takes the taint off."""
        node = manifests.node(name, labels, **room) | {"spec": {"taints": list(taints)}}
        node["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
        driver = {"name": DRIVER, "nodeID": name, "allocatable": {"count": 4}}
        self._zones[name] = labels[ZONE]
        self._plane.create(manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": [driver]}))
        self._plane.create(node)
        lease = self._plane.create(manifest("coordination.k8s.io/v1", "Lease", name, "kube-node-lease"))
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": _stamp()}]}}
        self._later(self._random.uniform(0.5, 2), self._plane.patch, node, ready, "status")
        self._later(0, self._heartbeat, lease)

    def leave(self, name):
        del self._zones[name]
        self._plane.delete(f"/api/v1/nodes/{name}")
        self._plane.delete(f"/apis/storage.k8s.io/v1/csinodes/{name}")

    def on_change(self, type, obj):
        metadata, spec = obj["metadata"], obj["spec"]
        if type == "DELETED":
            return
        if obj["kind"] == "PersistentVolumeClaim":
            if (node := metadata.get("annotations", {}).get(SELECTED_NODE)) and not spec.get("volumeName"):
                self._once(obj, node, self._random.uniform(1, 8), self._provision, obj, node)
        elif spec.get("nodeName") in self._zones:
            if grace := metadata.get("deletionGracePeriodSeconds"):
                self._once(obj, "stop", self._random.uniform(0, min(grace, _LONGEST_SHUTDOWN_SECONDS)), self._stop, obj)
            elif "ownerReferences" in metadata:  # only a controller waits for a pod to be ready
                self._once(obj, "start", self._random.uniform(0.3, 3), self._start, obj)

    def _once(self, obj, what, *task):
        if (obj["metadata"]["uid"], what) not in self._done:
            self._done.add((obj["metadata"]["uid"], what))
            self._later(*task)

    def _later(self, seconds, action, *arguments):
        with self._wake:
            heapq.heappush(self._due, (time.monotonic() + seconds, next(self._order), action, arguments))
            self._wake.notify()

    def _heartbeat(self, lease):
        if lease["metadata"]["name"] in self._zones:
            self._plane.patch(lease, {"spec": {"renewTime": _stamp()}})
            self._later(_HEARTBEAT_SECONDS, self._heartbeat, lease)

    def _set_status(self, pod, status):
        change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self._plane.request("PATCH", f"{path_of(pod)}/status", change, "application/strategic-merge-patch+json")

    def _start(self, pod):
        ready = [{"type": "Ready", "status": "True", "lastTransitionTime": _stamp()}]
        self._set_status(pod, {"phase": "Running", "startTime": _stamp(), "conditions": ready})
        if pod["spec"]["restartPolicy"] == "Never":
            self._later(self._random.uniform(10, 25), self._set_status, pod, {"phase": "Succeeded"})

    def _stop(self, pod):
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        self._plane.request("DELETE", path_of(pod), options)

    def _provision(self, claim, node):
        if node not in self._zones:
            self._plane.patch(claim, {"metadata": {"annotations": {SELECTED_NODE: None}}})
            return
        metadata = claim["metadata"]
        reach = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [self._zones[node]]}]}
        spec = {
            "storageClassName": claim["spec"]["storageClassName"],
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": metadata["uid"]},
            "claimRef": {name: metadata[name] for name in ("namespace", "name", "uid")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [reach]}},
        }
        self._plane.create(manifest("v1", "PersistentVolume", f"pvc-{metadata['uid']}", spec=spec))
