"""A pod was given a node on which it fitted in none of the states of the last five seconds."""

from contextlib import closing

from msgspec import Struct

from streams.detection.accounting import REPORTING_DELAY
from streams.detection.detector import Decision, Detector
from streams.detection.journal import Entry, made_by
from streams.detection.open_findings import Draft
from streams.events import METRIC
from streams.fit import Filters, Subject, filters_for, first_objector, kinds_read
from streams.fit.node_resources_fit import NodeResourcesFit, is_extended
from streams.fit.policy_extender import PolicyExtender
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT, WATCHED_KINDS
from streams.state import Change
from streams.state.cluster import ASSUMPTION, LOOK_BACK
from streams.timestamps import SECOND
from streams.verdicts import Reason

# A live watch can be dead for almost this long before a tick says so.
_HEALTH_DELAY = 10 * SECOND
_NO_BEARING = frozenset({METRIC, *NO_BEARING_ON_FIT})


class Suspect(Struct):
    """A decision that looks wrong. What excuses it may still be on its way, in another watch or a slower binding."""

    pod: Pod
    node: str
    time: int
    actor: str
    is_assumed: bool
    reasons: list[Reason]
    reads: list[str]


class Memory(Struct):
    suspects: dict[str, Suspect] = {}


class BadPlacement(Detector[Memory]):
    name = "bad-placement"
    memory_type = Memory
    kinds = frozenset({*WATCHED_KINDS, ASSUMPTION} - _NO_BEARING)

    def on_decision(self, decision: Decision) -> None:
        context, pod, node = self.context, decision.pod, decision.node
        filters = self._filters(pod)
        if node not in self.state.nodes or not first_objector(filters, self.state.nodes[node]):
            return
        reads = kinds_read(filters)
        if pod.rules.has_device_claims or pod.rules.unmodelled:
            return
        if not context.visibility.clear_throughout(reads, context.now - LOOK_BACK):
            return
        reasons = self._objections(pod, node)
        if reasons and not self._fitted_lately(pod, node):
            suspect = Suspect(pod, node, context.now, decision.actor, decision.is_assumed, reasons, sorted(reads))
            self.memory.suspects[pod.key] = suspect
            self.wake_at(context.now + (_HEALTH_DELAY if context.visibility.is_live else REPORTING_DELAY), pod.key)

    def on_change(self, change: Change) -> None:
        if not self.memory.suspects:
            return
        # Pods' own changes arrive in order. Only a binding can be overtaken by a later decision's.
        if change.kind == "Pod" and not (isinstance(change.new, Pod) and change.new.node and _was_unbound(change)):
            return
        for key, suspect in list(self.memory.suspects.items()):
            if key != change.key or change.kind not in ("Pod", ASSUMPTION):
                with self.state.without("Pod", key):
                    if not self._objections(suspect.pod, suspect.node):
                        del self.memory.suspects[key]

    def on_deadline(self, key: str) -> None:
        suspect, visibility = self.memory.suspects.pop(key, None), self.context.visibility
        if (
            suspect is None
            or key in self.context.failed
            or not visibility.clear_throughout(suspect.reads, suspect.time - LOOK_BACK)
        ):
            return
        self.context.report(self._draft(suspect, self._doubt(suspect)), suspect.pod, lingers=True)

    def _filters(self, pod: Pod) -> Filters:
        """Taking room that is held for a nominated pod breaks no constraint. Policies have their own detectors."""
        subject = Subject(pod, self.state, self.context.setup, respects_nominees=False)
        return [each for each in filters_for(subject) if not isinstance(each, PolicyExtender)]

    def _objections(self, pod: Pod, name: str) -> list[Reason]:
        """Only certain ones. The scheduler may have given up an assumed pod unseen, so those are tried both ways."""
        reasons = self._certain_reasons(pod, name)
        if reasons and self.state.assumptions:
            with self.state.without(ASSUMPTION, *self.state.assumptions):
                return self._certain_reasons(pod, name) and reasons
        return reasons

    def _certain_reasons(self, pod: Pod, name: str) -> list[Reason]:
        node = self.state.nodes.get(name)
        if node is None:
            return [Reason("NodeName", "does not exist")]
        reasons = [
            each.describe(obstacle, node)
            for each in self._filters(pod)
            for obstacle in each.obstacles(node)
            if not (isinstance(each, NodeResourcesFit) and self._is_unadvertised(obstacle))
        ]
        return sorted(
            (reason for reason in reasons if reason.doubt is None), key=lambda reason: (reason.plugin, reason.message)
        )

    def _is_unadvertised(self, resource: str) -> bool:
        """The scheduler may have been told to ignore a resource that no node has."""
        return is_extended(resource) and not any(resource in node.allocatable for node in self.state.nodes.values())

    def _fitted_lately(self, pod: Pod, node: str) -> bool:
        with closing(self.state.step_back(self.context.now - LOOK_BACK)) as undone:
            for change in undone:
                if change.kind not in _NO_BEARING:
                    then = self.state.pending.get(pod.key, pod)
                    if change.listed or not self._objections(then, node):
                        return True
        return False

    def _doubt(self, suspect: Suspect) -> str | None:
        visibility = self.context.visibility
        if lossy := visibility.lossy.intersection(suspect.reads):
            return f"some {min(lossy)} events were lost"
        if visibility.partial.intersection(suspect.reads) and all(map(_is_excusable, suspect.reasons)):
            return "objects from before the log began may excuse it"
        return None

    def _draft(self, suspect: Suspect, doubt: str | None) -> Draft:
        pod, node, time = suspect.pod, suspect.node, suspect.time
        how = "chosen for the pod, as its claim's selected node" if suspect.is_assumed else "given the pod"
        by = made_by(suspect.actor)
        evidence: list[Entry] = [(time, f"Node {node} was {how}{by}. The pod's scheduler is {pod.rules.scheduler}.")]
        evidence += [(time, f"{reason.plugin}: {reason.message}.") for reason in suspect.reasons]
        evidence.append((self.context.now, "The pod fitted there in no state from 5 s before the decision until now."))
        if doubt:
            evidence.append((self.context.now, f"This is not certain: {doubt}."))
        first = suspect.reasons[0]
        return Draft(
            self.name,
            "info" if doubt else "warning",
            node,
            time,
            f"Pod {pod.key} was placed on {node} against {first.plugin} ({first.message}).",
            f"Delete the pod to have it placed again. Find out what placed it: a second scheduler, a controller "
            f"that binds pods, or a profile with {first.plugin} disabled, which --scheduler-config makes known.",
            evidence,
            node=node,
        )


def _was_unbound(change: Change) -> bool:
    return not (isinstance(change.old, Pod) and change.old.node)


def _is_excusable(reason: Reason) -> bool:
    """Whether more objects could lift the objection, rather than only add to it."""
    lacks_company = reason.plugin == "InterPodAffinity" and reason.message.startswith("has no pod")
    return lacks_company or reason.plugin in ("PodTopologySpread", "VolumeBinding", "NodeVolumeLimits")
