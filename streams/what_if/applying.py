"""Creates a manifest's objects in a simulation. A workload that exists ends up as after its rollout."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import replace

from streams.diagnosis.workloads import pods_of
from streams.events import object_key
from streams.fit import filters_for, first_objector
from streams.kinds.pod import Pod, read_pod
from streams.kinds.registry import READERS, WATCHED_KINDS
from streams.simulation import Simulation
from streams.simulation.nodes import is_lifecycle_taint
from streams.simulation.pods import pinned_to, tolerating
from streams.timestamps import format_time
from streams.what_if.templates import WORKLOAD_KINDS, Manifest, claims_for, pods_from, replica_count, with_defaults

MOST_PODS = 10_000
_HASH_LABELS = {"Deployment": "pod-template-hash", "StatefulSet": "controller-revision-hash"}
_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}


class Applier:
    """Malformed manifests raise one of UNREADABLE, or KeyError for a missing field."""

    def __init__(self, simulation: Simulation, now: int) -> None:
        self._simulation = simulation
        self._state = simulation.state
        self._created = format_time(now)
        self._priorities = dict(_SYSTEM_PRIORITIES)
        self.notes: list[str] = []
        self.unjudged: dict[str, str] = {}  # by pod, why

    def apply(self, manifests: Sequence[Manifest], namespace: str) -> None:
        for manifest in sorted(manifests, key=lambda each: each["kind"] in ("Pod", *WORKLOAD_KINDS)):
            kind, its_namespace = manifest["kind"], manifest["metadata"].get("namespace") or namespace
            if kind == "Pod":
                self._create_pod(manifest, its_namespace)
            elif kind in WORKLOAD_KINDS:
                self._apply_workload(manifest, its_namespace)
            elif kind == "PriorityClass":
                self._priorities[manifest["metadata"]["name"]] = int(manifest["value"])
            elif kind in READERS:
                self._create(kind, manifest, its_namespace)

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
        return replace(read_pod(key, key, msgspec.Raw(msgspec.json.encode(manifest))), created=self._created)

    def _create_pod(self, manifest: Manifest, namespace: str, pod: Pod | None = None) -> None:
        pod = pod or self._read_pod(manifest, namespace)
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
