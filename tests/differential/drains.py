"""Really drains nodes, and compares what is left pending and what is refused with the forecast of `what-if`.

The Eviction API, the controllers and the scheduler are real; this plays kubectl and the kubelets. The scheduler is
stopped while pods are evicted and replaced, so that it takes the replacements by priority, and not as a race has it.
"""

import json
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.lab import manifests
from pipeline.lab.client import ApiError, path_of
from pipeline.lab.generators.rng import Rng
from pipeline.lab.manifests import key_of, manifest
from tests.differential.oracle import API_SERVER_FLAGS, decided, objects_of
from tests.differential.random_workloads import NODES, add_workloads
from tests.support.command import eventually, schedaudit, schedaudit_json
from tests.support.control_plane import ControlPlane

_CONTROLLERS = "--controllers=deployment,replicaset,statefulset,daemonset,disruption,serviceaccount"
_REFUSALS = (429, 500)  # a budget has nothing to spare; two budgets cover the pod
_MOST_DRAINS = 20


@dataclass
class DrainTally:
    differences: list = field(default_factory=list)
    pods: int = 0  # on the drained nodes
    drains: int = 0
    fates: Counter = field(default_factory=Counter)


def _app(pod):
    return pod["metadata"].get("labels", {}).get("app", pod["metadata"]["name"])


def _node(pod):
    return pod["spec"].get("nodeName")


def _is_ready(pod):
    return any((each["type"], each["status"]) == ("Ready", "True") for each in pod["status"].get("conditions", ()))


class _Cluster:
    def __init__(self, rng, plane):
        self._rng, self._plane = rng, plane
        plane.create(manifest("scheduling.k8s.io/v1", "PriorityClass", "last", value=-1, preemptionPolicy="Never"))
        self._wanted = add_workloads(rng, plane)
        self.settle()

    def pods(self):
        return self._plane.items("/api/v1/namespaces/default/pods")

    def settle(self):
        """Until every workload has its pods, and the scheduler can place no more of them."""
        pending = None
        while True:
            eventually(self._is_at_rest, 120, "the controllers have caught up")
            before, pending = pending, {key_of(pod) for pod in self.pods() if not _node(pod)}
            if not pending or pending == before:
                return
            self._plane.start_scheduler()
            for name in ("last-1", "last-2"):
                last = manifests.pod(name, namespace="kube-system", requests={"cpu": "999"}, priorityClassName="last")
                self._plane.delete(decided(self._plane, self._plane.create(last)))
            time.sleep(0.5)  # for bindings that are on their way; one that is cut off is made in the next pass
            self._plane.stop("kube-scheduler")

    def make_some_unready(self):
        for pod in self.pods():
            if _is_ready(pod) and self._rng.chance(0.06):
                self._set_ready(pod, "False")
        eventually(self._is_at_rest, 120, "the budgets have caught up")

    def evictable(self, node):
        return [pod for pod in self.pods() if _node(pod) == node and _app(pod) != "agent"]

    def drain(self, node):
        """As `kubectl drain --force --ignore-daemonsets`, which gives up once a whole round is refused."""
        self._plane.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
        while True:
            evicted = [pod for pod in self.evictable(node) if self._evict(pod)]
            self.settle()
            if not evicted or not self.evictable(node):
                return

    def uncordon(self, node):
        self._plane.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})
        self.settle()

    def _evict(self, pod):
        eviction = manifest("policy/v1", "Eviction", pod["metadata"]["name"], "default")
        try:
            self._plane.request("POST", f"{path_of(pod)}/eviction", eviction)
        except ApiError as error:
            if error.status not in _REFUSALS:
                raise
            return False
        return True

    def _set_ready(self, pod, status):
        conditions = [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": status}]
        self._plane.patch(pod, {"status": {"phase": "Running", "conditions": conditions}}, "status")

    def _is_at_rest(self):
        """Does the kubelets' part as it looks."""
        pods = self.pods()
        ending = [pod for pod in pods if "deletionTimestamp" in pod["metadata"]]
        starting = [pod for pod in pods if _node(pod) and pod["status"]["phase"] == "Pending" and pod not in ending]
        for pod in ending:
            self._plane.delete(pod)
        for pod in starting:
            self._set_ready(pod, "True")
        counts, healthy = Counter(map(_app, pods)), Counter(_app(pod) for pod in pods if _is_ready(pod))
        if ending or starting or any(counts[app] != replicas for app, replicas in self._wanted.items()):
            return False
        budgets = self._plane.items("/apis/policy/v1/poddisruptionbudgets")
        apps = [budget["spec"]["selector"]["matchLabels"]["app"] for budget in budgets]
        for app, budget in zip(apps, budgets, strict=True):
            status = budget["status"]
            seen = status["currentHealthy"], status["expectedPods"], status.get("disruptedPods")
            # Of two budgets that cover a pod, the controller keeps only one up to date.
            if apps.count(app) == 1 and seen != (healthy[app], counts[app], None):
                return False
        return True


def ask_scheduler(version, seed, pods):
    """Drains nodes until that many pods were on them. Each drain has the objects before it, and what came of it."""
    rng, drains, cordoned = Rng(f"drains {seed}", version), [], []
    config = {"leaderElection": {"leaderElect": False}}
    with ControlPlane(version, config, scheduler=False, api_server_flags=API_SERVER_FLAGS) as plane:
        plane.start_controllers(_CONTROLLERS, "--kube-api-qps=500", "--kube-api-burst=500")
        cluster = _Cluster(rng, plane)
        while sum(each["pods"] for each in drains) < pods and len(drains) < _MOST_DRAINS:
            if len(cordoned) > rng.one(0, 1, 1):
                cluster.uncordon(cordoned.pop(0))
            cluster.make_some_unready()
            node = rng.choice([name for name in NODES if name not in cordoned])
            before, leaving = objects_of(plane), cluster.evictable(node)
            cluster.drain(node)
            cordoned.append(node)
            after = cluster.pods()
            lost = [pod for pod in leaving if "ownerReferences" not in pod["metadata"]]
            outcome = {
                "stranded": sorted(map(_app, lost + [pod for pod in after if not _node(pod)])),
                "blocked": sorted(map(_app, cluster.evictable(node))),
                "nodes": sorted([_app(pod), _node(pod)] for pod in after if _node(pod)),
            }
            drains.append({"node": node, "pods": len(leaving), "items": before, "outcome": outcome})
    return {"version": version, "seed": seed, "drains": drains}


def _forecast(drain, version):
    with tempfile.TemporaryDirectory() as folder:
        dump, store = Path(folder, "dump.json"), ("--store", Path(folder, "store"))
        dump.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": drain["items"]}))
        schedaudit("audit", dump, *store, "--kubernetes-version", version)
        return schedaudit_json("what-if", "--drain", drain["node"], *store)


def compare(case, tally):
    """By workload, since a replacement has a new name."""
    for number, drain in enumerate(case["drains"]):
        forecast, real = _forecast(drain, case["version"]), drain["outcome"] | {"unknown": []}
        pods = {key_of(each): each for each in drain["items"] if each["kind"] == "Pod"}
        ours = {fate: sorted(_app(pods[each["pod"]]) for each in forecast[fate]) for fate in real.keys() - {"nodes"}}
        if wrong := [
            f"{fate} are {ours[fate]}, and should be {real[fate]}" for fate in ours if ours[fate] != real[fate]
        ]:
            where = f"{case['version']}, seed {case['seed']}, drain {number} of {drain['node']}"
            tally.differences.append(f"{where}: {'; '.join(wrong)}")
        tally.drains += 1
        tally.pods += drain["pods"]
        tally.fates.update(stranded=len(real["stranded"]), blocked=len(real["blocked"]), placed=len(forecast["placed"]))
        tally.fates["placed as forecast"] += sum(
            [_app(pods[each["pod"]]), each["node"]] in real["nodes"] for each in forecast["placed"]
        )
    return tally


def summary(tally):
    yield f"After {tally.drains} drains, counting a pod each time:"
    yield from (f"{times:>8,} pods were {fate}" for fate, times in tally.fates.items())
