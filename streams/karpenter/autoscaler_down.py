"""Detects that Karpenter has stopped renewing its Lease while a pod waits for a node that a pool could start."""

from msgspec import Struct

from streams.api.lease import Lease
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.findings import AUTOSCALER_DOWN
from streams.karpenter.api import KARPENTER_LEASE, NODE_CLAIM, NODE_POOL, NodeClaim, NodePool
from streams.karpenter.provisioner import OUTAGE_TIME
from streams.projections.open_findings import Draft
from streams.timestamps import SECOND, format_clock
from streams.wording import name_some

_LOOK_AGAIN = 5 * SECOND
_READS = (KARPENTER_LEASE.name, NODE_POOL.name, "Pod", "Node")


class State(Struct):
    lease: str = ""  # the key of the one that was seen renewed. One that never was may be left over.
    renewed: int = 0  # when its last change was received


class AutoscalerDown(Detector[State]):
    name = AUTOSCALER_DOWN
    state_type = State
    kinds = (KARPENTER_LEASE.name, NODE_CLAIM.name, NODE_POOL.name)

    def on_change(self, change: Change) -> None:
        old, new, state = change.old, change.new, self.state
        if isinstance(old, Lease) and isinstance(new, Lease):
            if new.holder and new.renewed != old.renewed:
                state.lease, state.renewed = change.key, change.time
                self.reporter.resolve(self.name, "", f"The Lease was renewed by {new.holder}.")
                self.set_timer(change.time + OUTAGE_TIME, "")
        elif isinstance(old, Lease) and change.key == state.lease:
            self._forget("The Lease was deleted.")
        elif isinstance(old, NodePool) and not self.cluster.table(NODE_POOL):
            self.reporter.resolve(self.name, "", "No NodePool is left.")
        elif isinstance(new, NodeClaim) and old is None and state.lease and new.created > state.renewed + OUTAGE_TIME:
            self._forget("Karpenter is at work without this Lease.")

    def _forget(self, ending: str) -> None:
        self.state.lease = ""
        self.reporter.resolve(self.name, "", ending)

    def on_timer(self, key: str) -> None:
        context, state = self.context, self.state
        lease, watched = self.cluster.table(KARPENTER_LEASE).get(state.lease), context.watches.clear_since(_READS)
        if lease is None or self.findings.is_reported(self.name, ""):
            return
        self.set_timer(context.now + _LOOK_AGAIN, "")
        if watched is None or context.now < max(state.renewed, watched) + OUTAGE_TIME:
            return
        waiting = self.projections.scale_ups.waiting()
        pods = [pod.key for pod, scale_up in waiting if scale_up.stage in ("expected", "silent", "down")]
        if not pods:
            return
        since = format_clock(state.renewed)
        draft = Draft(
            self.name,
            "critical",
            f"{lease.uid} {lease.renewed}",
            state.renewed,
            f"Karpenter has not renewed its Lease {lease.key} since {since}, "
            "so it starts no node for pods that need one.",
            "Check that Karpenter is running and can reach the API server. "
            "Once it is back it starts the nodes by itself.",
            [
                (state.renewed, f"The Lease was last renewed, by {lease.holder or 'a leader that then stepped down'}."),
                (context.now, f"Pods that fit no node and that a NodePool admits: {len(pods):,} ({name_some(pods)})."),
            ],
            recap=f"Karpenter stopped renewing its Lease {lease.key} at {since}, while pods waited for nodes.",
            follow_up="Karpenter's earlier log may show why it stopped.",
        )
        self.reporter.report(draft, None, Grounds(_READS))
