"""What happens in a soak. The seed fixes every choice, and the real components fix the timing.

Rollouts, scaling, preemption, gates and volumes go on throughout. Beside them runs a cycle: a burst of pods, a drain
and a spot loss; then a scale-up; then planted misses, while the nodes stay as they are, since a changed taint makes the
scheduler retry every pod.
"""

import itertools
import mmap
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from pipeline.lab import manifests
from pipeline.lab.client import ApiError, path_of
from pipeline.lab.control_plane import SCHEDULER
from pipeline.lab.manifests import ZONE, key_of
from tests.soak import plants, workloads
from tests.soak.recording import now

ZONES = ("a", "b", "c")
_APPS = f"/apis/apps/v1/namespaces/{workloads.NAMESPACE}"
_BATCH_PODS = "/api/v1/namespaces/batch/pods"
_BATCH_PODS_PER_NODE = 100
_PATIENCE_SECONDS = 180
_TIME_TO_REPORT = 75  # seconds for which a planted miss is left standing, unless it is reported sooner


class Plan(NamedTuple):
    minutes: float  # no cycle begins after this, and there is at least one
    burst: int = 1200
    rate_limit: int = 50  # the scheduler's default, in requests a second


class Over(Exception):
    pass


class Story:
    """`is_reported(pod)` says whether a requeue miss has been printed for the pod."""

    def __init__(self, plane, kubelets, seed, plan, is_reported):
        self._plane, self._kubelets, self._seed, self._plan = plane, kubelets, seed, plan
        self._is_reported, self._over, self._numbers = is_reported, threading.Event(), itertools.count()
        self._pools = {"general": [], "spot": [], "batch": []}
        self._threads = ThreadPoolExecutor(16)
        self.told, self.planted = [], []  # of (time, text), and of {"pod", "since", "until"}

    def play(self):
        background = (self._roll, self._scale, self._preempt, self._gate, self._use_volumes)
        lasting = [self._threads.submit(self._kubelets.work, self._over)]
        try:
            self._build()
            lasting += [self._threads.submit(self._repeat, act) for act in background]
            rng, end = self._rng("cycle"), time.monotonic() + 60 * self._plan.minutes
            while True:
                self._cycle(rng)
                if time.monotonic() > end or any(each.done() for each in lasting):
                    break
                self._scale_down()
        finally:
            self._over.set()
            self._threads.shutdown()
        for each in lasting:
            each.result()

    def _rng(self, name):
        return random.Random(f"{self._seed} {name}")

    def _tell(self, text):
        self.told.append((now(), text))

    def _sleep(self, seconds):
        if self._over.wait(seconds):
            raise Over

    def _until(self, probe, seconds=_PATIENCE_SECONDS, what=None):
        """Without `what`, running out of time is no error."""
        deadline = time.monotonic() + seconds
        while not (result := probe()) and time.monotonic() < deadline:
            self._plane.programs.check()
            self._sleep(1)
        assert result or not what, f"not within {seconds} s: {what}"
        return result

    def _repeat(self, act):
        rng = self._rng(act.__name__)
        with suppress(Over):
            while True:
                self._sleep(rng.uniform(3, 30))
                act(rng)

    def _build(self):
        for pool, zone in itertools.product(("general", "general", "spot"), ZONES):
            self._join(pool, zone)
        for name in plants.NODES:
            self._kubelets.join(name, {ZONE: ZONES[0]}, [{"key": "plants", "effect": "NoSchedule"}])
        self._await_nodes()
        for each in workloads.standing_objects():
            self._plane.create(each)
        self._tell("built")

    # Nodes.

    def _join(self, pool, zone):
        name = f"{pool}-{zone}{next(self._numbers)}"
        self._pools[pool].append(name)
        if pool == "batch":
            self._kubelets.join(name, {ZONE: zone, "tier": "batch"}, [workloads.BATCH_TAINT], cpu=25.1, memory="64Gi")
        else:
            self._kubelets.join(name, {ZONE: zone, "tier": "apps"}, cpu=8, memory="32Gi")

    def _await_nodes(self):
        def passing_taints():
            taints = [taint for node in self._plane.items("/api/v1/nodes") for taint in node["spec"].get("taints", ())]
            return [taint for taint in taints if taint["key"].startswith("node.kubernetes.io/")]

        self._until(lambda: not passing_taints(), what="every node is ready")

    def _evict_all(self, node, seconds):
        def evict():
            pods = self._plane.items(f"/api/v1/pods?fieldSelector=spec.nodeName={node}")
            pods = [pod for pod in pods if pod["metadata"].get("labels", {}).get("app") != "agent"]
            for pod in pods:
                names = pod["metadata"]["name"], pod["metadata"]["namespace"]
                with suppress(ApiError):  # a budget forbids it for now, or the pod has gone
                    self._plane.request(
                        "POST", f"{path_of(pod)}/eviction", manifests.manifest("policy/v1", "Eviction", *names)
                    )
            return not pods

        self._until(evict, seconds)

    def _drain(self, node):
        self._tell(f"drain {node}")
        self._plane.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
        self._evict_all(node, 15)
        self._plane.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})

    def _lose_spot_node(self, node, notice):
        self._tell(f"spot node {node} goes in {notice} s")
        self._plane.patch(f"/api/v1/nodes/{node}", {"spec": {"taints": [{"key": "going", "effect": "NoSchedule"}]}})
        if notice:
            self._evict_all(node, notice)
        self._pools["spot"].remove(node)
        self._kubelets.leave(node)
        self._sleep(5)
        self._join("spot", node.removeprefix("spot-")[0])

    # The cycle.

    def _cycle(self, rng):
        self._sleep(rng.uniform(0, 5))
        disruptions = [
            self._threads.submit(self._drain, rng.choice(self._pools["general"])),
            self._threads.submit(self._lose_spot_node, rng.choice(self._pools["spot"]), rng.choice((0, 5, 10))),
        ]
        prepared = [self._prepare(make) for make in plants.PLANTS]
        size = round(self._plan.burst * rng.uniform(1, 1.2))
        self._burst(size)
        for each in disruptions:
            each.result()
        nodes = size // _BATCH_PODS_PER_NODE + rng.choice((0, 1))  # sometimes too few
        self._tell(f"scale-up by {nodes} nodes")
        for number in range(nodes):
            self._join("batch", ZONES[number % len(ZONES)])
        self._await_nodes()
        self._sleep(rng.choice((1, 1, 15, 30)) if self._plan.minutes else 1)
        self._until(lambda: all(self._is_parked(plant.waiter) for plant in prepared), what="the planted pods rest")
        self._spring(prepared)

    def _burst(self, size):
        self._tell(f"burst of {size} pods")
        pods = [self._plane.create(workloads.batch_pod(f"task-{next(self._numbers)}")) for _ in range(size)]
        self._await_rejection(pods[-1])

    def _await_rejection(self, pod):
        self._until(lambda: self._plane.get(pod)["status"].get("conditions"), what=f"{key_of(pod)} is tried")

    def _scale_down(self):
        self._tell("the burst ends")
        while self._plane.request("DELETE", f"{_BATCH_PODS}?limit=200", {"gracePeriodSeconds": 0}).get("items"):
            pass
        while self._pools["batch"]:
            self._kubelets.leave(self._pools["batch"].pop())

    def _prepare(self, make):
        namespace = f"{make.__name__.replace('_', '-')}-{next(self._numbers)}"
        plant = make(namespace)
        for each in (manifests.namespace(namespace), *plant.bound):
            self._plane.create(each)
        self._sleep(0.5)
        self._plane.create(plant.waiter)
        return plant

    def _is_parked(self, pod):
        """Whether the scheduler last put it with the unschedulable pods, which only its log tells."""
        move = f'scheduling queue" pod="{key_of(pod)}"'.encode()
        path = self._plane.programs.log_file(SCHEDULER)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log:
            log.seek(max(log.rfind(move), 0))
            return b'queue="Unschedulable"' in log.readline()

    def _spring(self, prepared):
        """Leaves the misses standing until they are reported, and then proves each with a twin."""

        def is_pending(pod):
            return not self._plane.get(pod)["spec"].get("nodeName")

        def is_over(plant):
            return self._is_reported(key_of(plant.waiter)) or not is_pending(plant.waiter)

        # The backlog may have ended with these pods. An attempt reported after the change looks like a requeue.
        time.sleep(3)
        self._tell("misses are planted")
        since = now()
        for plant in prepared:
            plant.trigger(self._plane)
        self._until(lambda: all(map(is_over, prepared)), _TIME_TO_REPORT)
        until = now()
        twins = [plant.waiter | {"metadata": plant.waiter["metadata"] | {"name": "twin"}} for plant in prepared]
        for plant, twin in zip(prepared, twins, strict=True):
            self.planted.append({"pod": key_of(plant.waiter), "since": since, "until": until})
            self._plane.create(twin)
        self._until(lambda: not any(map(is_pending, twins)), what="the planted pods' twins are bound")
        for twin in twins:
            self._plane.delete(f"/api/v1/namespaces/{twin['metadata']['namespace']}/pods")

    # What goes on throughout.

    def _roll(self, rng):
        app = rng.choice(("web", "web", "api", "cache", "ingress"))
        self._tell(f"roll {app}")
        restarted = {"metadata": {"annotations": {"restarted": str(next(self._numbers))}}}
        self._plane.patch(f"{_APPS}/deployments/{app}", {"spec": {"template": restarted}})

    def _scale(self, rng):
        app = rng.choice(("web", "api", "filler"))
        replicas = round(workloads.DEPLOYMENTS[app] * rng.uniform(0.6, 2))
        self._tell(f"scale {app} to {replicas}")
        self._plane.patch(f"{_APPS}/deployments/{app}", {"spec": {"replicas": replicas}})

    def _preempt(self, rng):
        pods = rng.randint(1, 3)
        self._tell(f"an urgent job of {pods} pods")
        self._plane.create(workloads.urgent_job(f"urgent-{next(self._numbers)}", pods))
        self._sleep(15)

    def _gate(self, rng):
        pods = [self._plane.create(workloads.gated_pod(f"gated-{next(self._numbers)}")) for _ in range(4)]
        self._sleep(rng.choice((10, 25, 80)))
        self._tell("gates open")
        for pod in pods:
            self._plane.patch(pod, {"spec": {"schedulingGates": None}})
        self._sleep(15)
        for pod in pods:
            with suppress(ApiError):  # it was evicted
                self._plane.delete(pod, grace_seconds=30)

    def _use_volumes(self, rng):
        replicas = rng.randint(2, 12)
        self._tell(f"scale db to {replicas}")
        self._plane.patch(f"{_APPS}/statefulsets/db", {"spec": {"replicas": replicas}})
