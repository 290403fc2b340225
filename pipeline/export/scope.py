"""Chooses the objects of an export. Ever wider choices are tried, until one gives the finding again.

A node always comes with every pod on it, so that what an export says of a node is true.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Final

from pipeline.export.survey import Survey
from streams.findings import AUTOSCALER_DOWN, STALE_NOMINATION, STUCK_SCALE_UP
from streams.model import ASSUMED_POD, affects_from_any_node, pod_accepts, pod_signature, policy_labels_on
from streams.objects import (
    NODE_CLAIM,
    NODE_POOL,
    POLICY_KINDS,
    WATCHED_KINDS,
    Node,
    Pod,
    Reference,
    Selection,
    named_policy,
)

# A cluster up to this size goes in whole.
SMALL_NODES: Final = 10
SMALL_PODS: Final = 200
_RELATED_NODES = (10, 100, 1000)


@dataclass(frozen=True)
class Scope:
    """The objects and metrics that an export holds."""

    keys: dict[str, set[str]]  # by kind
    followed: set[str]  # pods that are kept while pending too; the others are kept while they are on a kept node
    metrics: set[str]


def scopes(survey: Survey) -> Iterator[Scope]:
    nodes, pods = ({record.key for record in survey.records[kind]} for kind in ("Node", "Pod"))
    if len(nodes) > SMALL_NODES or len(pods) > SMALL_PODS:
        chooser = _Chooser(survey)
        named, related = chooser.named_nodes(), chooser.related_nodes()
        for count in _RELATED_NODES:
            backlog = survey.backlog()[:count] if count > _RELATED_NODES[0] else []
            followed = {*chooser.named_pods, *backlog, *chooser.kept_off()[:count]}
            yield _around(survey, named.union(related[:count]), followed, set())
    yield _around(survey, nodes, pods, set(survey.revisions))


class _Chooser:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        finding = survey.finding
        self._versions: list[Pod] = survey.versions_of("Pod", finding.pod)
        self._nodes: dict[str, Node] = {node.key: node for node in survey.records["Node"]}
        claims = {claim for pod in self._versions for claim in pod.claims}
        claims |= self._causes("PersistentVolumeClaim")
        self.named_pods = {finding.pod or "", *self._causes("Pod")}
        self.named_pods |= {pod.key for pod in survey.records["Pod"] if pod.claims and claims.intersection(pod.claims)}
        self.named_pods |= self._other_parties()

    def _other_parties(self) -> set[str]:
        """Pods whose own placement or wait the finding rests on, so that they cannot come as mere neighbours."""
        finding, records = self._survey.finding, self._survey.records
        pods: list[Pod] = records["Pod"]
        if finding.kind in ("kubelet-rejection", "volume-overcommit"):
            return {pod.key for pod in pods if pod.node == finding.node}
        if finding.kind == "stuck-preemption":
            nodes = {finding.node, *(pod.nominated for pod in self._versions)} - {None, ""}
            return {pod.key for pod in pods if pod.node in nodes}
        if finding.kind == STUCK_SCALE_UP:  # it ends once all the replicas that waited are bound
            parents = {(pod.namespace, pod.owner) for pod in self._versions if pod.owner}
            return {pod.key for pod in pods if (pod.namespace, pod.owner) in parents and pod.rejection is not None}
        if finding.kind not in ("rollout-skew", "stalled-workload"):
            return set()
        kind, namespace, name = (finding.workload or "//").split("/", 2)
        owners = {f"{kind}/{name}"} | {
            f"{between}/{each.key.partition('/')[2]}"
            for between in ("ReplicaSet", "Job")
            for each in records[between]
            if each.owner == f"{kind}/{name}" and each.key.startswith(f"{namespace}/")
        }
        replicas = [pod for pod in pods if pod.namespace == namespace and pod.owner in owners]
        self._versions = replicas[-1:]  # its spread constraints say which other nodes matter
        return {pod.key for pod in replicas}

    def kept_off(self) -> list[str]:
        """Return pods that a stale nomination or an outage of the autoscaler may hold up: one of each signature."""
        finding = self._survey.finding
        if finding.reason != STALE_NOMINATION and finding.kind != AUTOSCALER_DOWN:
            return []
        by_signature: dict[Hashable, str] = {}
        for pod in sorted(self._survey.records["Pod"], key=lambda pod: pod.key):
            if pod.rejection is not None:
                by_signature.setdefault(pod_signature(pod), pod.key)
        return list(by_signature.values())

    def named_nodes(self) -> set[str]:
        survey = self._survey
        names = {*(each.node or "" for each in survey.episodes), *survey.objectors.values()}
        names |= self._causes("Node") | self._causes("CSINode")
        names |= {pod.node or pod.nominated for pod in survey.records["Pod"] if pod.key in self.named_pods}
        names |= {each.node for each in survey.records[ASSUMED_POD] if each.key in self.named_pods}
        names &= self._nodes.keys()
        # The fold asks whether any node at all has a resource, and takes its version from the newest kubelet.
        everyone = [*(self._nodes[name] for name in sorted(names)), *self._nodes.values()]
        for resource in sorted({resource for pod in self._versions for resource in pod.resources.requests}):
            names.update(_first(node for node in everyone if resource in node.allocatable))
        return names.union(_first(node for node in everyone if node.kubelet_version == survey.version_text))

    def related_nodes(self) -> list[str]:
        """Those that bear on the finding from afar, nearest first."""
        finding, records = self._survey.finding, self._survey.records
        names: set[str] = set()
        if finding.policy or finding.kind == "orphaned-label":
            names |= {node.key for node in records["Node"] if policy_labels_on(node, {}, 0)}
        if finding.kind == STUCK_SCALE_UP:
            names |= {claim.node for claim in records[NODE_CLAIM.name] if claim.pool in self._causes(NODE_POOL.name)}
        if self._versions and finding.kind != "label-keys":
            pod = self._versions[-1]
            names |= {other.node for other in records["Pod"] if other.node and affects_from_any_node(other, pod)}
        home = self._nodes.get(finding.node or "")
        nearby = home.labels.items() if home else set()
        ordered = sorted(names & self._nodes.keys(), key=lambda n: (-len(self._nodes[n].labels.items() & nearby), n))
        return [*self._empty_domains(ordered), *ordered]

    def _causes(self, kind: str) -> set[str]:
        return {key for its_kind, key in self._survey.causes if its_kind == kind}

    def _empty_domains(self, occupied: list[str]) -> Iterator[str]:
        """Spread is measured from the emptiest domain, and needs minDomains of them."""
        for pod in self._versions[-1:]:
            for spread in pod.spec.spread:
                key = spread.topology_key
                taken = {self._nodes[name].labels.get(key) for name in occupied} | {None}
                empty = {
                    node.labels[key]: node.key
                    for node in self._nodes.values()
                    if node.labels.get(key) not in taken
                    and (pod_accepts(pod.spec, node) or not spread.honours_affinity)
                }
                yield from sorted(empty.values())[: spread.min_domains + 1]


def _first(nodes: Iterable[Node]) -> list[str]:
    return next(([node.key] for node in nodes), [])


def _around(survey: Survey, nodes: set[str], followed: set[str], policies: set[Reference]) -> Scope:
    records, finding = survey.records, survey.finding
    followed = followed | {pod.key for pod in records["Pod"] if pod.nominated in nodes}
    followed |= {each.key for each in records[ASSUMED_POD] if each.node in nodes}
    selection = Selection(records, nodes, followed)

    marked = {
        (mark.kind, mark.policy_name) for node in selection.nodes for mark in policy_labels_on(node, {}, 0).values()
    }
    policies = policies | {(kind, key) for kind, key in survey.revisions if (kind, key.rpartition("/")[2]) in marked}
    policies |= {(named[0].kind, named[1]) for pod in selection.followed if (named := named_policy(pod))}
    policies |= {(kind, finding.policy or "") for kind in POLICY_KINDS}
    revisions = [each.policy for key in policies for each in survey.revisions.get(key, ()) if each.policy]

    for kind, key in policies | survey.causes | survey.unreadable:
        selection.keys[kind].add(key)
    kind, _, key = (finding.workload or "").partition("/")
    if finding.pod is None and kind in WATCHED_KINDS:
        selection.keys[kind].add(key)
    _add_related(selection)
    return Scope(
        selection.keys, followed, {name for policy in revisions for name in (*policy.metrics, policy.ranks_by)}
    )


def _add_related(selection: Selection) -> None:
    """Adds what bears on the selection or is referred to from it, and so on. Pods that only take room add nothing."""
    records, keys = selection.records, selection.keys
    count = -1
    while count != (count := sum(map(len, keys.values()))):
        for name, kind in WATCHED_KINDS.items():
            keys[name].update([record.key for record in records[name] if kind.is_needed_for(record, selection)])
            kept = selection.followed if name == "Pod" else [each for each in records[name] if each.key in keys[name]]
            for other_kind, key in chain.from_iterable(map(kind.refers_to, kept)):
                keys[other_kind].add(key)
