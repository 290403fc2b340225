"""Which of Karpenter's changes belong in a timeline: edits of pools, and the stages of the claims a pod waits for."""

from pipeline.replay.scope import TimelineScope
from streams.model import Change, Forecast, PodNeeds, Processor
from streams.objects import NODE_CLAIM, NODE_POOL, WATCHED_KINDS, NodeClaim, NodePool, Pod
from streams.timestamps import SECOND

_PODS_PER_SECOND = 50  # a look places every pending pod, so a long queue gets fewer


class ScaleUpChanges:
    """Which claim a pod waits for shows only once it is launched, so those of all its pools are taken until the end."""

    def __init__(self, scope: TimelineScope, processor: Processor) -> None:
        self._scope = scope
        self._processor = processor
        self._taken: set[str] = set()
        self._awaited: set[str] = set()
        self._next_look = 0

    def takes(self, change: Change) -> bool:
        record, scope = change.new or change.old, self._scope
        if not isinstance(record, NodePool | NodeClaim) or not is_step(change) or scope.workload:
            return False
        if not scope.pod:
            return bool(record.node) and record.node == scope.node if isinstance(record, NodeClaim) else not scope.node
        pod = self._waiting_pod()
        if pod is None:
            return False
        needs = PodNeeds(pod, self._processor.cluster)
        if isinstance(record, NodePool):
            return any(isinstance(pool, NodePool) and needs.is_admitted_by(pool) for pool in (change.old, change.new))
        pool = self._processor.cluster.table(NODE_POOL).get(record.pool)
        if record.key in self._taken or record.key in self._awaited or (pool and needs.is_admitted_by(pool)):
            self._taken.add(record.key)
            self.look()
        return record.key in self._taken

    def look(self) -> None:
        """Note the claims that the pod waits for now."""
        pod = self._waiting_pod()
        if pod is None or self._processor.time < self._next_look:
            return
        self._next_look = self._processor.time + len(self._processor.cluster.pending) // _PODS_PER_SECOND * SECOND
        if scale_up := Forecast(self._processor.context).scale_up(pod):
            self._awaited.update(name for name, _ in scale_up.started)

    def note_binding(self, node: str) -> None:
        claims = self._processor.cluster.table(NODE_CLAIM).values()
        self._awaited.update(claim.key for claim in claims if claim.node == node)

    def others(self) -> set[str]:
        """Return the subjects of the claims that were taken, and that the pod never waited for."""
        return {f"{NODE_CLAIM.name}/{name}" for name in self._taken - self._awaited}

    def _waiting_pod(self) -> Pod | None:
        pod = self._processor.cluster.pending.get(self._scope.pod or "")
        return pod if pod and pod.rejection is not None and self._scope.pod_uid in (None, pod.uid) else None


def is_step(change: Change) -> bool:
    """Return whether the change is more than a pool's or a claim's bookkeeping. That of any other kind is."""
    if change.kind not in (NODE_POOL.name, NODE_CLAIM.name):
        return True
    if change.old is None or change.new is None:
        return not change.is_first_sight
    return any(WATCHED_KINDS[change.kind].edits(change.old, change.new))
