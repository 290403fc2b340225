"""Whether a NodePool admits a pod: by its taints, and by the labels that it can give a node."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, product
from typing import Final, NamedTuple

from msgspec.structs import replace

from streams.api.node import HOSTNAME, ZONE, Node, Taint
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState, Fork
from streams.framework.cycle import SchedulingCycle
from streams.karpenter.api import NodePool
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.pod_topology_spread import PodTopologySpread
from streams.selectors import NodeSelector, Requirement, Selector

# A pool that leaves one of these open gives a node whatever value its instance type has. It must set any other itself.
_WELL_KNOWN = re.compile(
    r"karpenter\.|topology\.(kubernetes\.io|k8s\.aws)/|kubernetes\.io/(arch|os)$"
    r"|node\.kubernetes\.io/(instance-type|windows-build)$|eks\.amazonaws\.com/(instance-|compute-type|nodeclass)"
    r"|kubernetes\.azure\.com/(sku-|mode|scalesetpriority|priority|os-sku|fips_enabled|cluster)"
)
ALIASES: Final = {
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
    "beta.kubernetes.io/arch": "kubernetes.io/arch",
    "beta.kubernetes.io/os": "kubernetes.io/os",
    "beta.kubernetes.io/instance-type": "node.kubernetes.io/instance-type",
    "topology.ebs.csi.aws.com/zone": ZONE,
    "topology.disk.csi.azure.com/zone": ZONE,
}
_ANY_VALUE = "any"
_MOST_CHOICES = 16


class Need(NamedTuple):
    """Something that a pod asks of a node's labels."""

    requirement: Requirement
    source: str  # such as "its nodeSelector"


class Refusal(NamedTuple):
    """What keeps a pool from admitting a pod. Both are empty if it does admit it."""

    unmet: tuple[tuple[Need, ...], ...]  # for each label: the need that the pool cannot meet, or those that clash
    taints: tuple[Taint, ...]

    @property
    def distance(self) -> tuple[int, int]:
        return len(self.unmet), len(self.taints)


def _canonical(requirement: Requirement) -> Requirement:
    return replace(requirement, key=ALIASES[requirement.key]) if requirement.key in ALIASES else requirement


def with_aliases(labels: Mapping[str, str]) -> dict[str, str]:
    return {alias: labels[key] for alias, key in ALIASES.items() if key in labels} | dict(labels)


def requirements_on(pool: NodePool, key: str) -> list[Requirement]:
    return [requirement for requirement in map(_canonical, pool.requirements) if requirement.key == key]


class PodNeeds:
    """What a pod asks of a new node's labels, through its own spec and through its volumes."""

    def __init__(self, pod: Pod, cluster: ClusterState, excluded: Sequence[Need] = ()) -> None:
        """Collect the needs. `excluded` are further ones, such as to avoid a zone that is lost."""
        self._pod = pod
        self._cluster = cluster
        choices = [
            [[Need(_canonical(requirement), source) for requirement in selector] for selector in selectors]
            for source, selectors in _selectors_of(pod, cluster)
        ]
        # Any one of these is enough.
        self._alternatives = [[*chain(*chosen), *excluded] for chosen in islice(product(*choices), _MOST_CHOICES)]

    @property
    def is_tied_to_a_node(self) -> bool:
        """Whether it asks for an existing node by name, as a local volume does, so that no new one can serve it."""
        return all(
            any((need.requirement.key, need.requirement.operator) == (HOSTNAME, "In") for need in needs)
            for needs in self._alternatives
        )

    def refusal(self, pool: NodePool) -> Refusal:
        unmet = min((self._unmet(pool, needs) for needs in self._alternatives), key=len, default=())
        return Refusal(unmet, tuple(taint for taint in pool.taints if not self._pod.spec.tolerates(taint)))

    def is_admitted_by(self, pool: NodePool) -> bool:
        return bool(self._alternatives) and not any(self.refusal(pool))

    def put_trial_node(self, fork: Fork, pool: NodePool, name: str) -> Node | None:
        """Add a node of the pool on which the pod's spread and affinity are met, if there can be one.

        It has no resources, since the sizes of instance types cannot be seen.
        """
        for labels in self._label_choices(pool):
            node = Node(name, name, with_aliases(labels) | {HOSTNAME: name}, pool.taints, False, {}, "")
            fork.put_node(node)
            if not SchedulingCycle(self._pod, self._cluster, (PodTopologySpread, InterPodAffinity)).run_filter_plugins(
                node
            ):
                return node
            fork.remove("Node", name)
        return None

    def _unmet(self, pool: NodePool, needs: Sequence[Need]) -> tuple[tuple[Need, ...], ...]:
        found = []
        for key in dict.fromkeys(need.requirement.key for need in needs):
            if not self._values(pool, key, needs):
                on_key = tuple(need for need in needs if need.requirement.key == key)
                found.append(next(((need,) for need in on_key if not self._values(pool, key, [need])), on_key))
        return tuple(found)

    def _label_choices(self, pool: NodePool) -> Iterator[dict[str, str]]:
        """Yield the labels that a node for the pod may get, once for each topology domain that it cares about."""
        spec = self._pod.spec
        used = [it.topology_key for it in spec.spread] + [
            it.topology_key for it in (*spec.affinity, *spec.anti_affinity)
        ]
        domains = {ZONE, *(ALIASES.get(key, key) for key in used)} - {HOSTNAME}
        for needs in self._alternatives:
            requirements = (*map(_canonical, pool.requirements), *(need.requirement for need in needs))
            keys = sorted({requirement.key for requirement in requirements} | domains)
            values = [self._values(pool, key, needs)[: None if key in domains else 1] for key in keys]
            for chosen in islice(product(*values), _MOST_CHOICES):
                yield {key: value for key, value in zip(keys, chosen, strict=True) if value is not None}

    def _values(self, pool: NodePool, key: str, needs: Sequence[Need]) -> list[str | None]:
        """Return the values of a label that suit both the pool and the pod. None stands for a node without it."""
        of_pool = requirements_on(pool, key)
        both = of_pool + [need.requirement for need in needs if need.requirement.key == key]
        candidates: Iterable[str | None]
        if key == HOSTNAME:
            candidates = [_ANY_VALUE]
        elif not (of_pool or _WELL_KNOWN.match(key)):
            candidates = [None]
        elif listing := next((requirement for requirement in both if requirement.operator == "In"), None):
            candidates = listing.values or ()
        else:
            candidates = self._open_values(key, both)
        return [
            value
            for value in candidates
            if all(requirement.matches({} if value is None else {key: value}) for requirement in both)
        ]

    def _open_values(self, key: str, requirements: Sequence[Requirement]) -> Sequence[str | None]:
        """Return values to try for a label for which neither side lists any."""
        if key == ZONE and (zones := sorted(self._cluster.topologies.of(ZONE).members)):
            return zones
        bounds = [value for it in requirements if it.operator in ("Gt", "Lt") for value in it.values or ()]
        return [
            *(str(int(bound) + step) for bound in bounds if bound.isdecimal() for step in (1, -1)),
            _ANY_VALUE,
            None,
        ]


def _selectors_of(pod: Pod, cluster: ClusterState) -> Iterator[tuple[str, Sequence[Selector]]]:
    """Yield each source of needs, with selectors of which any one must hold."""
    yield "its nodeSelector", [pod.spec.node_selector]
    if pod.spec.node_affinity:
        yield "its node affinity", _terms(pod.spec.node_affinity)
    for claim in filter(None, map(cluster.claims.get, pod.claims)):
        volume, storage_class = cluster.volumes.get(claim.volume), cluster.storage_classes.get(claim.storage_class)
        if volume and volume.node_affinity:
            yield f"its volume {volume.key}", _terms(volume.node_affinity)
        elif not volume and storage_class and storage_class.allowed_topologies:
            yield f"its StorageClass {storage_class.key}", storage_class.allowed_topologies


def _terms(affinity: NodeSelector) -> list[Selector]:
    return [term.match_expressions for term in affinity.terms or () if term.match_expressions and not term.match_fields]
