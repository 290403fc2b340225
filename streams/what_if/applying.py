"""Creates a manifest's objects in a simulation. A workload that exists ends up as after its rollout."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from streams.admission.limit_ranges import Defaulted
from streams.diagnosis.workloads import pods_of
from streams.events import object_key
from streams.fit import filters_for, first_objector
from streams.kinds.kueue.pod_set import ResourceSpec
from streams.kinds.limit_range import LIMIT_RANGE, LimitRange
from streams.kinds.pod import Pod, read_pod
from streams.kinds.record import UNREADABLE
from streams.kinds.registry import READERS, WATCHED_KINDS
from streams.quantity import format_amount
from streams.simulation import Simulation
from streams.simulation.nodes import is_lifecycle_taint
from streams.simulation.pods import pinned_to, tolerating
from streams.timestamps import format_time
from streams.what_if.templates import (
    Manifest,
    claims_for,
    has_known_replicas,
    makes_pods,
    pods_from,
    replica_count,
    with_defaults,
    with_limit_defaults,
)

MOST_PODS = 10_000
_HASH_LABELS = {
    "Deployment": "pod-template-hash",
    "StatefulSet": "controller-revision-hash",
    "Rollout": "rollouts-pod-template-hash",
}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class ManifestError(ValueError):
    """An object of a manifest is malformed. The message names it."""


class Applier:
    """Creates objects in a simulation, and keeps track of the new pods that cannot be placed or judged."""

    def __init__(self, simulation: Simulation, now: int) -> None:
        self._simulation = simulation
        self._state = simulation.state
        self._created = format_time(now)
        self._priorities = dict(_SYSTEM_PRIORITIES)
        self.notes: list[str] = []
        self.created: set[str] = set()  # pods
        self.unjudged: dict[str, str] = {}  # by pod, why
        self.refused: dict[str, str] = {}  # by pod, why the API server would not create it
        self.unknown_workloads: list[str] = []  # each as Kind/namespace/name

    def apply(self, manifests: Sequence[Manifest], namespace: str) -> None:
        """Create the objects, those that make pods last. Raises ManifestError."""
        for manifest in sorted(manifests, key=makes_pods):
            name = f"{manifest['kind']}/{manifest['metadata']['name']}"
            try:
                self._apply_object(manifest, manifest["metadata"].get("namespace") or namespace)
            except KeyError as error:
                raise ManifestError(f"{name} lacks the field {error}") from None
            except UNREADABLE as error:
                raise ManifestError(f"{name}: {error}") from None
        if ignored := {manifest["kind"] for manifest in manifests if not bears_on_scheduling(manifest)}:
            self.notes.append(f"These kinds hold no pod template, and were left out: {', '.join(sorted(ignored))}.")

    def _apply_object(self, manifest: Manifest, namespace: str) -> None:
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        if kind == "Pod":
            self._create_pod(manifest, namespace)
        elif makes_pods(manifest):
            if has_known_replicas(manifest):
                self._apply_workload(manifest, namespace)
            else:
                self.unknown_workloads.append(f"{kind}/{namespace}/{name}")
        elif kind == "PriorityClass":
            self._priorities[name] = int(manifest["value"])
        elif kind == LIMIT_RANGE.name:
            self._simulation.put(kind, object_key(namespace, name), None)
            self._create(kind, with_limit_defaults(manifest), namespace)
        elif bears_on_scheduling(manifest):
            self._create(kind, manifest, namespace)

    def _create(self, kind: str, manifest: Manifest, namespace: str) -> None:
        key = object_key(namespace if WATCHED_KINDS[kind].namespaced else "", manifest["metadata"]["name"])
        if key in self._state.tables[kind]:  # a manifest lacks the status, such as a claim's volume
            return
        if kind == "PersistentVolumeClaim" and manifest["spec"].get("storageClassName") is None:
            defaults = [name for name, each in sorted(self._state.storage_classes.items()) if each.is_default]
            manifest = manifest | {"spec": manifest["spec"] | {"storageClassName": defaults[0] if defaults else ""}}
        record: Any = READERS[kind](key, key, msgspec.Raw(msgspec.json.encode(manifest)))
        self._simulation.put(kind, key, record)

    def _read_pod(self, manifest: Manifest, namespace: str) -> Pod:
        manifest, key = with_defaults(manifest), f"{namespace}/{manifest['metadata']['name']}"
        if (name := manifest["spec"].get("priorityClassName")) and "priority" not in manifest["spec"]:
            manifest["spec"]["priority"] = self._priorities.get(name, 0)
            note = f"The PriorityClass {name} is not in the manifest, so its pods are queued with priority 0."
            self.notes += [] if name in self._priorities or note in self.notes else [note]
        self._add_default_requests(manifest["spec"], namespace)
        return replace(read_pod(key, key, msgspec.Raw(msgspec.json.encode(manifest))), created=self._created)

    def _limit_ranges(self, namespace: str) -> list[LimitRange]:
        table = self._state.table(LIMIT_RANGE)
        return [table[key] for key in sorted(table) if table[key].namespace == namespace]

    def _add_default_requests(self, spec: Manifest, namespace: str) -> None:
        ranges = self._limit_ranges(namespace)
        for container in (*spec["containers"], *(spec.get("initContainers") or ())) if ranges else ():
            requests = Defaulted(msgspec.convert({"containers": [container]}, ResourceSpec), ranges).pod_requests()
            written = {name: format_amount(name, amount) for name, amount in requests.items()}
            container.setdefault("resources", {})["requests"] = written

    def _is_admitted(self, key: str, manifest: Manifest, namespace: str) -> bool:
        """Return whether the pod is within its namespace's LimitRanges, and record why if it is not."""
        if not (ranges := self._limit_ranges(namespace)):
            return True
        defaulted = Defaulted(msgspec.convert(with_defaults(manifest)["spec"], ResourceSpec), ranges)
        if defaulted.is_ambiguous:
            self.unjudged[key] = f"the LimitRanges of {namespace} differ in a default that it needs"
        elif violation := defaulted.violation():
            self.refused[key] = violation.reason
        return key not in self.refused

    def _create_pod(self, manifest: Manifest, namespace: str, pod: Pod | None = None) -> None:
        pod = pod or self._read_pod(manifest, namespace)
        if not self._is_admitted(pod.key, manifest, namespace):
            return
        self.created.add(pod.key)
        for written in claims_for(manifest, pod.uid):
            self._create("PersistentVolumeClaim", written, namespace)
        if any("resourceClaimTemplateName" in each for each in manifest["spec"].get("resourceClaims") or ()):
            self.unjudged[pod.key] = "its device claim would be made from a template, which is not read"
        for key in pod.claims:
            claim = self._state.claims.get(key)
            storage_class = self._state.storage_classes.get(claim.storage_class) if claim else None
            if claim and claim.uid == key and storage_class and not storage_class.waits_for_consumer:
                self.unjudged[pod.key] = f"where the volume of the new claim {key} would be made is not known"
        self._simulation.remove_pod(pod.key)
        self._simulation.put_pod(pod)

    def _apply_workload(self, manifest: Manifest, namespace: str) -> None:
        kind = manifest["kind"]
        existing = pods_of(self._state, f"{kind}/{namespace}/{manifest['metadata']['name']}")
        model = self._read_pod(next(pods_from(manifest, {})), namespace)
        kept = [pod for pod in existing if _is_made_like(pod, model)]
        nodes = self._daemon_nodes(model) if kind == "DaemonSet" else None
        wanted = replica_count(manifest) if nodes is None else len(nodes)
        if not 0 <= wanted <= MOST_PODS:
            raise ValueError(f"it asks for {wanted:,} pods, and at most {MOST_PODS:,} can be tried")
        kept = sorted(kept, key=lambda pod: (pod.is_pending and kind != "StatefulSet", len(pod.key), pod.key))[:wanted]
        for key in sorted({pod.key for pod in existing} - {pod.key for pod in kept}):
            self._simulation.remove_pod(key)
        label = _HASH_LABELS.get(kind)
        labels = {label: kept[0].labels.get(label, "new") if kept else "new"} if label else {}
        new = self._with_free_names(pods_from(manifest, labels), namespace)
        if nodes is None:
            for each in islice(new, wanted - len(kept)):
                self._create_pod(each, namespace)
            return
        for node, each in zip(sorted(set(nodes) - {pod.node for pod in kept}), new, strict=False):
            self._create_pod(each, namespace, pinned_to(self._as_daemon(self._read_pod(each, namespace)), node))

    def _with_free_names(self, pods: Iterator[Manifest], namespace: str) -> Iterator[Manifest]:
        return (pod for pod in pods if f"{namespace}/{pod['metadata']['name']}" not in self._state.pods)

    def _as_daemon(self, pod: Pod) -> Pod:
        """The DaemonSet controller makes its pods tolerate nodes that are cordoned or under pressure."""
        taints = {taint for node in self._state.nodes.values() for taint in node.taints if is_lifecycle_taint(taint)}
        return tolerating(
            pod, sorted((each for each in taints if each.key.endswith(("pressure", "unschedulable"))), key=str)
        )

    def _daemon_nodes(self, model: Pod) -> list[str]:
        static = [each for each in filters_for(self._simulation.subject(self._as_daemon(model))) if each.static]
        return [name for name, node in sorted(self._state.nodes.items()) if not first_objector(static, node)]


def bears_on_scheduling(manifest: Manifest) -> bool:
    """Return whether applying the object can change where pods go."""
    kind = manifest["kind"]
    # A custom resource may share a kind's name, as Longhorn's Node does.
    group = str(manifest.get("apiVersion", "")).rpartition("/")[0]
    is_watched = kind in READERS and (not group or group in WATCHED_KINDS[kind].groups)
    return is_watched or kind == "PriorityClass" or makes_pods(manifest)


def _is_made_like(pod: Pod, model: Pod) -> bool:
    """As far as scheduling goes. Admission adds labels and tolerations to a pod, and merges label keys."""

    def outline(each: Pod) -> tuple[object, ...]:
        rules = each.rules
        terms = [[term.topology_key for term in terms] for terms in (rules.affinity, rules.anti_affinity)]
        spread = [replace(constraint, selector=None) for constraint in rules.spread]
        affinity = None if each.owner.startswith("DaemonSet/") else rules.node_affinity
        return each.footprint.requests, each.footprint.ports, rules.node_selector, affinity, terms, spread

    has_the_rest = model.labels.items() <= pod.labels.items() and {*model.rules.tolerations} <= {*pod.rules.tolerations}
    return has_the_rest and outline(pod) == outline(model)
