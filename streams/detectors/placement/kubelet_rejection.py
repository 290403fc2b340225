"""Detects that the kubelet refused a pod that a scheduler had bound to its node."""

from msgspec import Struct
from msgspec.structs import replace

from streams.api.pod import Pod
from streams.api.pod.kubelet_admission import OUT_OF
from streams.cache.changes import LOOK_BACK, Change
from streams.cache.workloads import workload_of
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import filters_named
from streams.plugins.node_affinity import NodeAffinity
from streams.plugins.node_ports import NodePorts
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.plugins.node_volume_limits import NodeVolumeLimits
from streams.plugins.taint_toleration import TaintToleration
from streams.projections.causes import cause_of
from streams.projections.open_findings import Draft
from streams.timestamps import format_clock

# By the kubelet's reason: the filter that would have kept the pod off, had the scheduler known what the kubelet knew.
_FILTERS = {
    OUT_OF: NodeResourcesFit.name,
    "UnexpectedAdmissionError": NodeResourcesFit.name,
    "NodeAffinity": NodeAffinity.name,
    "NodePorts": NodePorts.name,
    "TaintToleration": TaintToleration.name,
    "Evicted": TaintToleration.name,  # the node's condition becomes a taint a moment later
    "VolumeAttachmentLimitExceeded": NodeVolumeLimits.name,
}
_STATIC_POD_ADVICE = (
    "Keep new nodes tainted until their static pods show in the API, or reserve room for those with --system-reserved."
)
_OTHER_PLACER_ADVICE = "Let one scheduler place all of the node's pods, or give each placer nodes of its own."
_GENERAL_ADVICE = "Read the pod's status.message and the kubelet's log for what the kubelet found."


class KubeletRefusal(Struct):
    time: int
    pod: Pod
    workload: str | None
    binding: Change | None
    doubt: str | None


class State(Struct):
    refusals: dict[str, KubeletRefusal] = {}  # by uid, while the cause may still show


class KubeletRejection(Detector[State]):
    name = "kubelet-rejection"
    state_type = State
    kinds = ("Pod",)

    def on_change(self, change: Change) -> None:
        old, pod = change.old, change.new
        if not (isinstance(pod, Pod) and pod.refused and isinstance(old, Pod)) or old.finished:
            return
        arrival = self._arrival(pod)
        if _is_static(pod) or not pod.node or (arrival and arrival.old is None):  # no scheduler chose its node
            return
        doubt = None
        if old.started:
            doubt = "the kubelet had admitted the pod before, so it has restarted, and the placement was not at fault"
        elif arrival is None:
            doubt = "the pod's binding was not seen, so it may have been created with its node"
        binding = arrival if arrival and not arrival.listed else None
        now = self.context.now
        self.state.refusals[pod.uid] = KubeletRefusal(now, pod, workload_of(self.cluster, pod), binding, doubt)
        self.set_timer(now + self.context.setup.grace, pod.uid)

    def _arrival(self, pod: Pod) -> Change | None:
        """Return the change that put the pod on its node."""
        for change in self.cluster.changes.since(0, ["Pod"]):
            if change.new and change.new.uid == pod.uid and change.is_arrival and not change.is_first_sight:
                return change
        return None

    def on_timer(self, key: str) -> None:
        refusal = self.state.refusals.pop(key)
        pod, binding = refusal.pod, refusal.binding
        evidence = [(refusal.time, f"The kubelet failed the pod with the reason {pod.refused}.")]
        summary, advice, cause = (
            f"The kubelet on {pod.node} refused pod {pod.key} ({pod.refused})",
            _GENERAL_ADVICE,
            None,
        )
        if binding:
            evidence.append((binding.time, cause_of(binding).sentence))
        if binding and not refusal.doubt and (unseen := self._unseen_change(refusal, binding.time)):
            cause = cause_of(unseen)
            when = "only after" if unseen.time > binding.time else "just before"
            clause, advice = _describe_cause(unseen)
            summary += f": {clause} {when} the binding, at {format_clock(unseen.time)}"
            evidence.append((unseen.time, f"{cause.sentence} With that, the pod does not fit the node."))
        again = "Its controller replaces the pod." if refusal.workload else "The pod will not run: create it again."
        draft = Draft(
            self.name,
            "warning",
            pod.refused,
            refusal.time,
            f"{summary}.",
            f"{advice} {again}",
            evidence,
            node=pod.node,
            reason=pod.refused,
            cause=cause.name if cause else None,
            workload=refusal.workload,
            follow_up=f"The pod is gone, and needs nothing more. {'' if advice == _GENERAL_ADVICE else advice}".strip(),
        )
        self.reporter.report(draft, pod, Grounds(doubts=[refusal.doubt]), lingers=True)

    def _unseen_change(self, refusal: KubeletRefusal, bound: int) -> Change | None:
        """Go back to the node as the scheduler knew it, and add what it cannot have known until the pod fails."""
        pod, cluster, log = refusal.pod, self.cluster, self.cluster.changes
        kinds, since = ("CSINode", "Node", "Pod"), bound - LOOK_BACK
        if log.complete_since(kinds) > since:
            return None
        latest = (change for change in log.since(since, kinds) if not change.is_first_sight)
        nearby = [change for change in latest if pod.node in change.nodes and change.key != pod.key]
        suspects = [change for change in reversed(nearby) if _may_be_news(change, refusal)]
        suspected = {(change.kind, change.key) for change in suspects}
        undone = [change for change in nearby if change.time > refusal.time or (change.kind, change.key) in suspected]
        with cluster.fork() as fork:
            fork.remove("Pod", pod.key)
            for change in undone:
                fork.undo(change)
            if self._is_kept_off(pod):
                return None
            for change in suspects:
                fork.put(change.kind, change.key, change.new)
                if self._is_kept_off(pod):
                    return change
        return None

    def _is_kept_off(self, pod: Pod) -> bool:
        """Return whether the plugin that matches the kubelet's reason rejects the pod's node."""
        plugins = filters_named([_FILTERS.get(OUT_OF if pod.refused.startswith(OUT_OF) else pod.refused, "")])
        cycle = SchedulingCycle(replace(pod, node="", finished=False), self.cluster, plugins, respects_nominees=False)
        return pod.node in self.cluster.nodes and cycle.run_filter_plugins(self.cluster.nodes[pod.node]) is not None


def _is_static(pod: object) -> bool:
    return isinstance(pod, Pod) and pod.owner.startswith("Node/")


def _may_be_news(change: Change, refusal: KubeletRefusal) -> bool:
    """Return whether the kubelet can have known of the change when it refused the pod, and the pod's scheduler not."""
    old, new = change.old, change.new
    if not isinstance(new, Pod):
        return new is not None and (old is not None or change.kind == "CSINode")
    if change.time > refusal.time:  # the kubelet runs a static pod before the API shows it
        return old is None and _is_static(new)
    if not isinstance(old, Pod):
        return True
    if change.is_binding:
        return new.spec.scheduler != refusal.pod.spec.scheduler
    return old.resources is not new.resources


def _describe_cause(change: Change) -> tuple[str, str]:
    """Return what happened, and how to keep it from failing more pods."""
    new, clause = change.new, cause_of(change).clause
    if not isinstance(new, Pod):
        return clause, "Keep nodes tainted or cordoned while their labels, taints or capacity are still changing."
    if _is_static(new):
        return f"the static pod {new.key} appeared", _STATIC_POD_ADVICE
    if change.old is None:
        return f"pod {new.key} was created on the node with no scheduler", _OTHER_PLACER_ADVICE
    if change.is_binding:
        return f"the scheduler {new.spec.scheduler} bound pod {new.key} there", _OTHER_PLACER_ADVICE
    return clause, "Leave some room on nodes whose pods are resized in place."
