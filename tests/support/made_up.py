"""Writes watch recordings of made-up clusters, for what the real recordings lack: great size, and hostile text."""

import json
import random
from itertools import count

from streams.timestamps import SECOND, format_time, parse_time
from tests.support import builders

START = parse_time("2026-03-01T12:00:00Z")
NO_ROOM = "0/1 nodes are available: 1 Insufficient cpu."
_LEASES = "coordination.k8s.io/v1"


def at(seconds):
    return format_time(START + round(seconds * SECOND))


class Recording:
    """Objects of the first two seconds count as listed."""

    def __init__(self):
        self.lines = []
        self._versions = count(1)
        self.add(0, "ADDED", "Namespace", "kube-system")

    def add(self, seconds, type, kind, name, namespace=None, labels=None, uid=None, owner=None, **body):
        metadata = {"name": name, "uid": uid or f"{kind}-{name}", "resourceVersion": str(next(self._versions))}
        metadata |= {"labels": labels or {}} | ({"namespace": namespace} if namespace else {})
        if owner:
            owner_kind, _, owner_name = owner.partition("/")
            metadata["ownerReferences"] = [{"kind": owner_kind, "name": owner_name, "controller": True}]
        whole = {"apiVersion": "v1", "kind": kind, "metadata": metadata, **body}
        self.lines.append((seconds, json.dumps({"time": at(seconds), "type": type, "object": whole})))

    def node(self, seconds, name, type="ADDED", cpu=4, labels=None, **spec):
        labels = {"kubernetes.io/hostname": name, **(labels or {})}
        status = {"allocatable": {"cpu": str(cpu), "pods": "110"}}
        self.add(seconds, type, "Node", name, labels=labels, spec=spec, status=status)

    def pod(self, seconds, name, type="ADDED", cpu="1", rejected=None, labels=None, uid=None, owner=None, **spec):
        built = builders.pod(name).requests(cpu=cpu).spec(**spec)
        built = built.in_phase("Running" if "nodeName" in spec else "Pending")
        built = built.with_message(rejected) if rejected else built
        self.add(seconds, type, "Pod", name, "default", labels, uid, owner, spec=built["spec"], status=built["status"])

    def waiting_pod(self, seconds, name, message=NO_ROOM, **options):
        self.pod(seconds, name, **options)
        self.pod(seconds + 0.01, name, "MODIFIED", rejected=message, **options)

    def write(self, path, until=None):
        if until:
            self.add(until, "MODIFIED", "Namespace", "kube-system")
        for second in range(1, int(max(seconds for seconds, _ in self.lines)), 10):
            spec = {"holderIdentity": "leader", "leaseDurationSeconds": 15, "renewTime": at(second)}
            self.add(second, "MODIFIED", "Lease", "kube-scheduler", "kube-system", spec=spec, apiVersion=_LEASES)
        path.write_text("".join(f"{line}\n" for _, line in sorted(self.lines, key=lambda each: each[0])))
        return path


def large_cluster(nodes, pods_per_node, churn, seconds=120):
    """Every node is too full for default/web until default/hog leaves node-7, at 40 s. Small pods come and go."""
    recording, rng = Recording(), random.Random(7)
    for index in range(nodes):
        recording.node(0.1, f"node-{index}", **({"unschedulable": True} if index % 10 == 9 else {}))
        for number in range(pods_per_node if index != 7 else 0):
            cpu = f"{(2100 + index % 50 * 20) // pods_per_node}m"
            recording.pod(0.2, f"app-{index}-{number}", cpu=cpu, nodeName=f"node-{index}")
    recording.pod(0.2, "hog", cpu="3", nodeName="node-7")
    recording.waiting_pod(30, "web", f"0/{nodes} nodes are available: {nodes} Insufficient cpu.", cpu="3")
    recording.pod(40, "hog", "DELETED", cpu="3", nodeName="node-7")
    for number in range(churn):
        born, node = rng.uniform(5, seconds - 5), f"node-{rng.randrange(10, nodes)}"
        recording.pod(born, f"job-{number}", cpu="10m", nodeName=node)
        recording.pod(born + 4, f"job-{number}", "DELETED", cpu="10m", nodeName=node)
    return recording
