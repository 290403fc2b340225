"""Creates a manifest's objects in a fork. A workload that exists ends up as after its rollout."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from streams.api.limit_range import LIMIT_RANGE, LimitRange
from streams.api.pod import Pod, read_pod
from streams.api.record import UNREADABLE
from streams.cache.cluster import Fork
from streams.events import object_key
from streams.explain.pod_edits import pinned_to, tolerating
from streams.explain.what_if.templates import (
    Manifest,
    claims_for,
    has_known_replicas,
    makes_pods,
    pods_from,
    replica_count,
    with_defaults,
    with_limit_defaults,
)
from streams.explain.workloads import pods_of
from streams.framework.cycle import SchedulingCycle
from streams.framework.daemon_sets import is_tolerated_by_daemons
from streams.kueue.api.pod_set import ResourceSpec
from streams.kueue.model.limit_ranges import Defaulted
from streams.quantity import format_amount
from streams.registry import READERS, WATCHED_KINDS
from streams.timestamps import format_time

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
    """The applier of manifests to a fork. It keeps track of the new pods that cannot be placed or judged."""

    def __init__(self, fork: Fork, now: int) -> None:
        self._fork = fork
        self._cluster = fork.cluster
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
        if ignored := {manifest["kind"] for manifest in manifests if not affects_scheduling(manifest)}:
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
            self._fork.put(kind, object_key(namespace, name), None)
            self._create(kind, with_limit_defaults(manifest), namespace)
        elif affects_scheduling(manifest):
            self._create(kind, manifest, namespace)

    def _create(self, kind: str, manifest: Manifest, namespace: str) -> None:
        key = object_key(namespace if WATCHED_KINDS[kind].namespaced else "", manifest["metadata"]["name"])
        if key in self._cluster.tables[kind]:  # a manifest lacks the status, such as a claim's volume
            return
        if kind == "PersistentVolumeClaim" and manifest["spec"].get("storageClassName") is None:
            defaults = [
                name
                for name, storage_class in sorted(self._cluster.storage_classes.items())
                if storage_class.is_default
            ]
            manifest = manifest | {"spec": manifest["spec"] | {"storageClassName": defaults[0] if defaults else ""}}
        record: Any = READERS[kind](key, key, msgspec.Raw(msgspec.json.encode(manifest)))
        self._fork.put(kind, key, record)

    def _read_pod(self, manifest: Manifest, namespace: str) -> Pod:
        manifest, key = with_defaults(manifest), f"{namespace}/{manifest['metadata']['name']}"
        if (name := manifest["spec"].get("priorityClassName")) and "priority" not in manifest["spec"]:
            manifest["spec"]["priority"] = self._priorities.get(name, 0)
            note = f"The PriorityClass {name} is not in the manifest, so its pods are queued with priority 0."
            self.notes += [] if name in self._priorities or note in self.notes else [note]
        self._add_default_requests(manifest["spec"], namespace)
        return replace(read_pod(key, key, msgspec.Raw(msgspec.json.encode(manifest))), created=self._created)

    def _limit_ranges(self, namespace: str) -> list[LimitRange]:
        table = self._cluster.table(LIMIT_RANGE)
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
        if any("resourceClaimTemplateName" in claim for claim in manifest["spec"].get("resourceClaims") or ()):
            self.unjudged[pod.key] = "its device claim would be made from a template, which is not read"
        for key in pod.claims:
            claim = self._cluster.claims.get(key)
            storage_class = self._cluster.storage_classes.get(claim.storage_class) if claim else None
            if claim and claim.uid == key and storage_class and not storage_class.waits_for_consumer:
                self.unjudged[pod.key] = f"where the volume of the new claim {key} would be made is not known"
        self._fork.remove_pod(pod.key)
        self._fork.put_pod(pod)

    def _apply_workload(self, manifest: Manifest, namespace: str) -> None:
        kind = manifest["kind"]
        existing = pods_of(self._cluster, f"{kind}/{namespace}/{manifest['metadata']['name']}")
        model = self._read_pod(next(pods_from(manifest, {})), namespace)
        kept = [pod for pod in existing if _is_made_like(pod, model)]
        nodes = self._daemon_nodes(model) if kind == "DaemonSet" else None
        wanted = replica_count(manifest) if nodes is None else len(nodes)
        if not 0 <= wanted <= MOST_PODS:
            raise ValueError(f"it asks for {wanted:,} pods, and at most {MOST_PODS:,} can be tried")
        kept = sorted(kept, key=lambda pod: (pod.is_pending and kind != "StatefulSet", len(pod.key), pod.key))[:wanted]
        for key in sorted({pod.key for pod in existing} - {pod.key for pod in kept}):
            self._fork.remove_pod(key)
        label = _HASH_LABELS.get(kind)
        labels = {label: kept[0].labels.get(label, "new") if kept else "new"} if label else {}
        new = self._with_free_names(pods_from(manifest, labels), namespace)
        if nodes is None:
            for replica in islice(new, wanted - len(kept)):
                self._create_pod(replica, namespace)
            return
        for node, daemon in zip(sorted(set(nodes) - {pod.node for pod in kept}), new, strict=False):
            self._create_pod(daemon, namespace, pinned_to(self._as_daemon(self._read_pod(daemon, namespace)), node))

    def _with_free_names(self, pods: Iterator[Manifest], namespace: str) -> Iterator[Manifest]:
        return (pod for pod in pods if f"{namespace}/{pod['metadata']['name']}" not in self._cluster.pods)

    def _as_daemon(self, pod: Pod) -> Pod:
        """Return the pod with the tolerations that the DaemonSet controller adds."""
        taints = {taint for node in self._cluster.nodes.values() for taint in node.taints}
        return tolerating(pod, sorted(filter(is_tolerated_by_daemons, taints), key=str))

    def _daemon_nodes(self, model: Pod) -> list[str]:
        return sorted(SchedulingCycle(self._as_daemon(model), self._cluster).eligible_nodes().names)


def affects_scheduling(manifest: Manifest) -> bool:
    """Return whether applying the object can change where pods go."""
    kind = manifest["kind"]
    # A custom resource may share a kind's name, as Longhorn's Node does.
    group = str(manifest.get("apiVersion", "")).rpartition("/")[0]
    is_watched = kind in READERS and (not group or group in WATCHED_KINDS[kind].groups)
    return is_watched or kind == "PriorityClass" or makes_pods(manifest)


def _is_made_like(pod: Pod, model: Pod) -> bool:
    """Return whether a pod is scheduled like the template's.

    Admission adds labels and tolerations, and merges label keys.
    """

    def outline(made: Pod) -> tuple[object, ...]:
        spec = made.spec
        terms = [[term.topology_key for term in terms] for terms in (spec.affinity, spec.anti_affinity)]
        spread = [replace(constraint, selector=None) for constraint in spec.spread]
        affinity = None if made.owner.startswith("DaemonSet/") else spec.node_affinity
        return made.resources.requests, made.resources.ports, spec.node_selector, affinity, terms, spread

    has_the_rest = model.labels.items() <= pod.labels.items() and {*model.spec.tolerations} <= {*pod.spec.tolerations}
    return has_the_rest and outline(pod) == outline(model)
