"""The bulk of a snapshot, with what many records have alike written once: bound pods, and the samples of metrics."""

from collections import defaultdict
from itertools import count
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.tas.policy import Metric

_OWN_FIELDS = ("key", "uid", "node", "started")
_common_part = attrgetter(*(name for name in Pod.__struct_fields__ if name not in _OWN_FIELDS))


class PackedPods(Struct):
    """A column for each field in which replicas differ."""

    keys: list[str] = []
    uids: list[str] = []
    started: list[int] = []
    nodes: list[int] = []  # positions in `requested`
    patterns: list[int] = []  # positions in `examples`
    examples: list[Pod] = []
    requested: dict[str, dict[str, int]] = {}  # by node

    def unpack_into(self, cluster: ClusterState) -> None:
        """Add the packed pods to a cluster that holds all other pods."""
        examples, names = self.examples, list(self.requested)
        columns = zip(self.keys, self.uids, self.started, self.nodes, self.patterns, strict=True)
        pods = [
            replace(examples[pattern], key=key, uid=uid, node=names[node], started=started)
            for key, uid, started, node, pattern in columns
        ]
        cluster.fill(pods, self.requested)


def pack_pods(cluster: ClusterState) -> tuple[PackedPods, list[Pod]]:
    """Return the packed pods, and those left out because they are in indexes that `ClusterState.fill` does not keep."""
    packed, others = PackedPods(requested={node: info.requested for node, info in cluster.node_infos.items()}), []
    nodes = {node: position for position, node in enumerate(cluster.node_infos)}
    patterns: dict[tuple[object, ...], int] = defaultdict(count().__next__)
    for pod in cluster.pods.values():
        if not pod.node or pod.finished or pod.claims or pod.resources.unknown_field:
            others.append(pod)
            continue
        pattern = patterns[_common_part(pod)]
        if pattern == len(packed.examples):
            packed.examples.append(replace(pod, key="", uid="", node="", started=0))
        packed.keys.append(pod.key)
        packed.uids.append(pod.uid)
        packed.started.append(pod.started)
        packed.nodes.append(nodes[pod.node])
        packed.patterns.append(pattern)
    return packed, others


class PackedSample(Struct, array_like=True, gc=False):
    time: int
    nodes: list[str] | None  # None for those of the sample before
    values: list[str]


def pack_samples(samples: list[Metric]) -> list[PackedSample]:
    packed, last_nodes = [], None
    for sample in samples:
        nodes = list(sample.values)
        packed.append(PackedSample(sample.time, None if nodes == last_nodes else nodes, list(sample.values.values())))
        last_nodes = nodes
    return packed


def unpack_samples(metric: str, packed: list[PackedSample]) -> list[Metric]:
    nodes: list[str] = []
    samples = []
    for sample in packed:
        nodes = nodes if sample.nodes is None else sample.nodes
        samples.append(Metric(metric, "", dict(zip(nodes, sample.values, strict=True)), sample.time))
    return samples
