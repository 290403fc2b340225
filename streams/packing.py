"""The bulk of a snapshot, with what many records have alike written once: bound pods, and the samples of metrics."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from streams.kinds.pod import Pod
from streams.kinds.policy import Metric
from streams.state.cluster import ClusterState

_OWN_FIELDS = ("key", "uid", "started")
_OWN_PARTS = [attrgetter(name) for name in _OWN_FIELDS]
_common_part = attrgetter(*(name for name in Pod.__struct_fields__ if name not in (*_OWN_FIELDS, "node")))


class _PackedLoad(Struct, array_like=True, gc=False):
    node: str
    requested: dict[str, int]
    keys: list[str]
    uids: list[str]
    started: list[int]
    patterns: list[int]  # positions in `PackedPods.patterns`

    def pods(self, patterns: list[Pod]) -> dict[str, Pod]:
        node = self.node
        return {
            key: replace(patterns[pattern], key=key, uid=uid, node=node, started=started)
            for key, uid, started, pattern in zip(self.keys, self.uids, self.started, self.patterns, strict=True)
        }


class PackedPods(Struct):
    patterns: list[Pod] = []  # with the fields blank in which replicas differ
    loads: list[_PackedLoad] = []

    def keys(self) -> Iterator[str]:
        for load in self.loads:
            yield from load.keys

    def unpack_into(self, state: ClusterState) -> None:
        """The state must hold all other pods."""
        for load in self.loads:
            state.fill_node(load.node, load.pods(self.patterns), load.requested)


def pack_pods(state: ClusterState) -> tuple[PackedPods, list[Pod]]:
    """Also returns the pods that were left out, since they are in indexes that `fill_node` does not keep."""
    others = {
        key: pod
        for key, pod in state.pods.items()
        if not pod.node or pod.finished or pod.claims or pod.footprint.unknown_field
    }
    positions: dict[tuple[object, ...], int] = defaultdict(count().__next__)
    examples: dict[int, Pod] = {}
    loads = []
    for node, load in state.loads.items():
        pods = [pod for key, pod in load.pods.items() if key not in others]
        patterns = list(map(positions.__getitem__, map(_common_part, pods)))
        examples.update(zip(patterns, pods, strict=True))
        keys, uids, started = ([*map(field, pods)] for field in _OWN_PARTS)
        loads.append(_PackedLoad(node, load.requested, keys, uids, started, patterns))
    blanked = [replace(pod, key="", uid="", node="", started=0) for pod in examples.values()]
    return PackedPods(blanked, loads), list(others.values())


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
