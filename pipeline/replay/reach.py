"""On which nodes a change can alter a pod's verdict or its reasons."""

from streams.events import METRIC
from streams.fit.shape import Shape
from streams.fit.tracker import FitTracker
from streams.kinds.pod import Pod
from streams.state import Change, ClusterState
from streams.state.cluster import ASSUMPTION
from streams.state.visibility import metric_kind

# These can make a filter apply that did not, so it is no use asking which kinds the pod's filters read.
_ALWAYS_READ = ("Node", "Namespace", "DeviceClass", ASSUMPTION)


def nodes_touched(change: Change) -> set[str]:
    if change.kind in ("Node", "CSINode"):
        return {change.key}
    return {pod.node or pod.nominated for pod in _pods_in(change)} - {""}


def reaches_afar(change: Change, shape: Shape, tracker: FitTracker, state: ClusterState) -> bool:
    """Whether it can matter to the tracked shape on a node that it does not touch."""
    if change.kind != "Pod":
        kind = metric_kind(change.key) if change.kind == METRIC else change.kind
        return kind in _ALWAYS_READ or kind in shape.reads
    if change.key in state.assumptions:
        return True
    return bool(nodes_touched(change)) and any(shape in tracker.relatives_of(pod) for pod in _pods_in(change))


def _pods_in(change: Change) -> list[Pod]:
    return [record for record in (change.old, change.new) if isinstance(record, Pod)]
