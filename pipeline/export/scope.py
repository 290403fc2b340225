"""Chooses the objects of an export. Ever wider choices are tried, until one gives the finding again.

A node always comes with every pod on it, so that what an export says of a node is true.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Final

from pipeline.export.survey import Survey
from streams.detection.policy_labels import marks_on
from streams.fit.node_affinity import pod_accepts
from streams.kinds.kind import Reference
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.registry import WATCHED_KINDS
from streams.kinds.selection import Selection
from streams.policy import POLICY_KINDS, named_policy
from streams.selectors import matches
from streams.state.cluster import ASSUMPTION

# A cluster up to this size goes in whole.
SMALL_NODES: Final = 10
SMALL_PODS: Final = 200
_RELATED_NODES = (10, 100, 1000)
_POD_KEY = re.compile(r"[\w-]+/[\w.-]*\w")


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
            yield _around(survey, named.union(related[:count]), {*chooser.named_pods, *backlog}, set())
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
            return {key for entry in finding.evidence for key in _POD_KEY.findall(entry.text)}
        if finding.kind != "rollout-skew":
            return set()
        kind, namespace, name = (finding.workload or "//").split("/", 2)
        revisions = {each.key for each in records["ReplicaSet"] if each.owner == f"{kind}/{name}"}
        replicas = [
            pod
            for pod in pods
            if pod.namespace == namespace and pod.owner.replace("ReplicaSet", namespace) in revisions
        ]
        self._versions = replicas[-1:]  # its spread constraints say which other nodes matter
        return {pod.key for pod in replicas}

    def named_nodes(self) -> set[str]:
        survey = self._survey
        names = {*(each.node or "" for each in survey.episodes), *survey.objectors.values()}
        names |= self._causes("Node") | self._causes("CSINode")
        names |= {pod.node or pod.nominated for pod in survey.records["Pod"] if pod.key in self.named_pods}
        names |= {each.node for each in survey.records[ASSUMPTION] if each.key in self.named_pods}
        names &= self._nodes.keys()
        # The fold asks whether any node at all has a resource, and takes its version from the newest kubelet.
        everyone = [*(self._nodes[name] for name in sorted(names)), *self._nodes.values()]
        for resource in sorted({resource for pod in self._versions for resource in pod.footprint.requests}):
            names.update(_first(node for node in everyone if resource in node.allocatable))
        return names.union(_first(node for node in everyone if node.kubelet_version == survey.version_text))

    def related_nodes(self) -> list[str]:
        """Those that bear on the finding from afar, nearest first."""
        finding, records = self._survey.finding, self._survey.records
        names: set[str] = set()
        if finding.policy or finding.kind == "orphaned-label":
            names |= {node.key for node in records["Node"] if marks_on(node, {}, 0)}
        if self._versions and finding.kind != "label-keys":
            pod = self._versions[-1]
            names |= {other.node for other in records["Pod"] if other.node and _is_related(pod, other)}
        home = self._nodes.get(finding.node or "")
        nearby = home.labels.items() if home else set()
        ordered = sorted(names & self._nodes.keys(), key=lambda n: (-len(self._nodes[n].labels.items() & nearby), n))
        return [*self._empty_domains(ordered), *ordered]

    def _causes(self, kind: str) -> set[str]:
        return {key for its_kind, key in self._survey.causes if its_kind == kind}

    def _empty_domains(self, occupied: list[str]) -> Iterator[str]:
        """Spread is measured from the emptiest domain, and needs minDomains of them."""
        for pod in self._versions[-1:]:
            for spread in pod.rules.spread:
                key = spread.topology_key
                taken = {self._nodes[name].labels.get(key) for name in occupied} | {None}
                empty = {
                    node.labels[key]: node.key
                    for node in self._nodes.values()
                    if node.labels.get(key) not in taken
                    and (pod_accepts(pod.rules, node) or not spread.honours_affinity)
                }
                yield from sorted(empty.values())[: spread.min_domains + 1]


def _first(nodes: Iterable[Node]) -> list[str]:
    return next(([node.key] for node in nodes), [])


def _is_related(pod: Pod, other: Pod) -> bool:
    """Errs toward yes: it does not look at namespaces' labels or at label keys."""
    rules = pod.rules
    terms = chain(
        ((term, other) for term in rules.affinity + rules.anti_affinity), ((t, pod) for t in other.rules.anti_affinity)
    )
    return any(
        (term.namespace_selector is not None or target.namespace in term.namespaces)
        and matches(term.selector, target.labels)
        for term, target in terms
    ) or any(other.namespace == pod.namespace and matches(spread.selector, other.labels) for spread in rules.spread)


def _around(survey: Survey, nodes: set[str], followed: set[str], policies: set[Reference]) -> Scope:
    records, finding = survey.records, survey.finding
    followed = followed | {pod.key for pod in records["Pod"] if pod.nominated in nodes}
    followed |= {each.key for each in records[ASSUMPTION] if each.node in nodes}
    selection = Selection(records, nodes, followed)

    marked = {(mark.kind, mark.policy_name) for node in selection.nodes for mark in marks_on(node, {}, 0).values()}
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
            keys[name].update([record.key for record in records[name] if kind.bears_on(record, selection)])
            kept = selection.followed if name == "Pod" else [each for each in records[name] if each.key in keys[name]]
            for other_kind, key in chain.from_iterable(map(kind.refers_to, kept)):
                keys[other_kind].add(key)
