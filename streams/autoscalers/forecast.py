"""Says what the cluster's autoscaler does for each pending pod. `why`, `waits` and the detectors all ask here."""

from collections.abc import Hashable

from streams.api.pod import Pod, belongs_to_its_node
from streams.autoscalers.cluster_autoscaler import ClusterAutoscaler
from streams.autoscalers.scale_up import ScaleUp, is_beyond_help
from streams.framework.binding import is_queued
from streams.framework.signature import pod_signature
from streams.karpenter.api import KARPENTER_LEASE, NODE_CLAIM, NODE_POOL
from streams.karpenter.provisioner import Provisioner
from streams.projections.context import Context


def has_autoscaler(context: Context) -> bool:
    cluster = context.cluster
    if cluster.starting_nodes or any(cluster.tables[kind.name] for kind in (NODE_POOL, NODE_CLAIM, KARPENTER_LEASE)):
        return True
    was_last_pool_deleted = NODE_POOL.name in cluster.changes.by_kind
    return was_last_pool_deleted or ClusterAutoscaler.is_present(context.recent_events, context.now)


class Forecast:
    """The answers for one state of the cluster, which must not change while it is in use."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_autoscaler = has_autoscaler(context)
        self._beyond_help: dict[Hashable, bool] = {}
        self._karpenter = Provisioner(context.cluster, context.recent_events, context.now)
        self._cluster_autoscaler = ClusterAutoscaler(context.cluster, context.recent_events, context.now)

    def scale_up(self, pod: Pod) -> ScaleUp | None:
        """Return the answer for a pod that fits no node in service, or None if no autoscaler has to do with it."""
        context = self._context
        if not (self._has_autoscaler and is_queued(pod, context.cluster)) or self._is_beyond_help(pod):
            return None
        found = self._karpenter.scale_up(pod)
        is_for_groups = ClusterAutoscaler.is_present(context.recent_events, context.now) and not belongs_to_its_node(
            pod
        )
        if is_for_groups and (found is None or found.stage == "refused"):  # a cluster may have both
            return self._cluster_autoscaler.scale_up(pod) or found
        return found

    def _is_beyond_help(self, pod: Pod) -> bool:
        if pod_signature(pod) not in self._beyond_help:
            self._beyond_help[pod_signature(pod)] = is_beyond_help(pod, self._context.cluster)
        return self._beyond_help[pod_signature(pod)]
