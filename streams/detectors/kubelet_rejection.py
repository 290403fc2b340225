"""The kubelet refused a pod that a scheduler had bound to its node."""

from contextlib import closing
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from streams.detection.causes import cause_of
from streams.detection.detector import Detector
from streams.detection.evidence import Grounds
from streams.detection.open_findings import Draft
from streams.detection.past_states import is_binding
from streams.fit import Subject, filters_for
from streams.fit.node_affinity import NodeAffinity
from streams.fit.node_ports import NodePorts
from streams.fit.node_resources_fit import NodeResourcesFit
from streams.fit.node_volume_limits import NodeVolumeLimits
from streams.fit.taint_toleration import TaintToleration
from streams.kinds.pod import Pod
from streams.kinds.pod_admission import OUT_OF
from streams.state import Change
from streams.state.cluster import LOOK_BACK
from streams.state.workloads import workload_of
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


class Memory(Struct):
    refusals: dict[str, KubeletRefusal] = {}  # by uid, while the cause may still show


class KubeletRejection(Detector[Memory]):
    name = "kubelet-rejection"
    memory_type = Memory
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
        self.memory.refusals[pod.uid] = KubeletRefusal(now, pod, workload_of(self.state, pod), binding, doubt)
        self.wake_at(now + self.context.setup.grace, pod.uid)

    def _arrival(self, pod: Pod) -> Change | None:
        """The change that put the pod on its node."""
        for change in self.context.change_log.newest_first("Pod"):
            if change.new and change.new.uid == pod.uid and (change.old is None or is_binding(change)):
                return change
        return None

    def on_deadline(self, key: str) -> None:
        refusal = self.memory.refusals.pop(key)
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
            clause, advice = _account(unseen)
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
        self.context.report(draft, pod, Grounds(doubts=[refusal.doubt]), lingers=True)

    def _unseen_change(self, refusal: KubeletRefusal, bound: int) -> Change | None:
        """Goes back to the node as the scheduler knew it, and adds what it cannot have known until the pod fails."""
        pod, state, log = refusal.pod, self.state, self.context.change_log
        kinds, since = ("CSINode", "Node", "Pod"), bound - LOOK_BACK
        if log.complete_since(kinds) > since:
            return None
        latest = takewhile(lambda change: change.time >= since, log.newest_first(*kinds))
        nearby = [change for change in latest if _concerns(change, pod.node) and change.key != pod.key]
        suspects = [change for change in reversed(nearby) if _may_be_news(change, refusal)]
        suspected = {(change.kind, change.key) for change in suspects}
        undone = [each for each in nearby if each.time > refusal.time or (each.kind, each.key) in suspected]
        with state.without("Pod", pod.key), closing(state.rewind(undone)) as steps:
            for _ in undone:
                next(steps)
            if self._is_kept_off(pod):
                return None
            for change in suspects:
                state.put(change.kind, change.key, change.new)
                if self._is_kept_off(pod):
                    return change
        return None

    def _is_kept_off(self, pod: Pod) -> bool:
        node, name = (
            self.state.nodes.get(pod.node),
            _FILTERS.get(OUT_OF if pod.refused.startswith(OUT_OF) else pod.refused),
        )
        unbound = replace(pod, node="", finished=False)
        filters = filters_for(Subject(unbound, self.state, self.context.setup, respects_nominees=False))
        return node is not None and any(each.obstacles(node) for each in filters if each.name == name)


def _is_static(pod: object) -> bool:
    return isinstance(pod, Pod) and pod.owner.startswith("Node/")


def _concerns(change: Change, node: str) -> bool:
    record = change.new or change.old
    return record.node == node if isinstance(record, Pod) else change.key == node


def _may_be_news(change: Change, refusal: KubeletRefusal) -> bool:
    """Whether the kubelet can have known of the change when it refused the pod, and the pod's scheduler not."""
    old, new = change.old, change.new
    if not isinstance(new, Pod):
        return new is not None and (old is not None or change.kind == "CSINode")
    if change.time > refusal.time:  # the kubelet runs a static pod before the API shows it
        return old is None and _is_static(new)
    if not isinstance(old, Pod):
        return True
    if is_binding(change):
        return new.rules.scheduler != refusal.pod.rules.scheduler
    return old.footprint is not new.footprint


def _account(change: Change) -> tuple[str, str]:
    """What happened, and how to keep it from failing more pods."""
    new, clause = change.new, cause_of(change).clause
    if not isinstance(new, Pod):
        return clause, "Keep nodes tainted or cordoned while their labels, taints or capacity are still changing."
    if _is_static(new):
        return f"the static pod {new.key} appeared", _STATIC_POD_ADVICE
    if change.old is None:
        return f"pod {new.key} was created on the node with no scheduler", _OTHER_PLACER_ADVICE
    if is_binding(change):
        return f"the scheduler {new.rules.scheduler} bound pod {new.key} there", _OTHER_PLACER_ADVICE
    return clause, "Leave some room on nodes whose pods are resized in place."
