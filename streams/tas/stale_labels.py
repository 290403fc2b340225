"""Detects that a policy's node labels outlive it, and go on steering pods through their own node affinity."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.events import METRIC
from streams.framework.cycle import SchedulingCycle
from streams.plugins.node_affinity import pod_accepts
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import Entry, shorten
from streams.tas.engine import ENGINE_BY_KIND, POLICY_KINDS, named_policy
from streams.tas.node_labels import (
    MODELLED_FILTERS,
    LabelAudit,
    LeftoverLabel,
    PolicyLabel,
    is_engines_label,
    policy_labels_on,
)
from streams.timestamps import SECOND, format_duration
from streams.wording import name_some

_KIND = "stale-policy"
_ORPHAN = "orphaned-label"


NodeLabel = tuple[str, str, PolicyLabel]  # the node, the label's key, and the label


class Steering(Struct):
    """A case in which policies' labels made a difference to where a pod could go."""

    pod: Pod
    labels: list[NodeLabel]
    let_onto: bool  # else they kept it off their nodes
    node: str  # that it was given; empty if it is pending
    time: int
    earliest: int  # when the decision could first have been made


class State(Struct):
    marks: dict[str, dict[str, PolicyLabel]] = {}  # by node and label key
    orphans: list[str] = []  # label keys with an open finding
    reviewed: int = 0
    placements: list[Steering] = []  # by labels that may yet be removed within the grace period


class StaleLabels(Detector[State]):
    name = "stale-labels"
    state_type = State
    kinds = ("Node", METRIC, *POLICY_KINDS)

    def on_change(self, change: Change) -> None:
        context, marks = self.context, self.state.marks
        if change.kind == "Node":
            known = marks.pop(change.key, {})
            found = policy_labels_on(change.new, known, context.now) if isinstance(change.new, Node) else {}
            if found:
                marks[change.key] = found
            if found != known:
                due = context.now + context.setup.grace
                self.set_timer(due, f"second {due // SECOND}")  # one review for a burst of nodes
                if self.state.orphans:
                    self._close_orphans({key for on_node in marks.values() for key in on_node})
        elif change.kind != METRIC:
            self.set_timer(context.now + context.setup.grace, change.key)
        elif marks and context.now - self.state.reviewed >= context.setup.grace:
            self.on_timer("")

    def on_departure(self, pod: Pod, ending: str) -> None:
        finding = self.findings.get(_KIND, pod.uid) or self.findings.held_draft(_KIND, pod.uid)
        if finding and finding.reason in ("kept-pending", "rejected"):
            self.reporter.resolve(_KIND, pod.uid, ending)

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Node" in kinds or not POLICY_KINDS.isdisjoint(kinds):
            self.set_timer(self.context.now + self.context.setup.grace, "")

    def on_decision(self, decision: Decision) -> None:
        context, pod = self.context, decision.pod
        labels = self._labels(pod.spec.node_label_keys()) if self.state.marks else []
        if not labels or self._judge(pod, self._leftovers(labels), decision):
            return
        audit = LabelAudit(context)
        if steering := self._steering(pod, [label for label in labels if audit.may_become_leftover(*label)], decision):
            self.state.placements.append(steering)
            self.set_timer(context.now + context.setup.grace, "placements")

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        if self.state.marks:
            self._judge(pod, self._leftovers(self._labels(pod.spec.node_label_keys())))

    def on_timer(self, key: str) -> None:
        """Check the pods that read the labels.

        Labels that have just become leftovers may be holding pods, or have steered some that were placed.
        """
        self.state.reviewed = self.context.now
        leftovers = self._leftovers(self._labels(None))
        keys = {leftover.key for leftover in leftovers}
        for pod in sorted(self.cluster.pending.values(), key=lambda pod: pod.key) if keys else ():
            waits = pod.rejection is not None and not pod.terminating and pod.key not in self.cluster.assumed_pods
            if waits and (used := keys & pod.spec.node_label_keys()):
                self._judge(pod, [leftover for leftover in leftovers if leftover.key in used])
        self._review_placements(leftovers)
        if self.context.watches.clear_throughout(("Node", *POLICY_KINDS), self.context.now - self.context.setup.grace):
            self._close_orphans(keys)
        orphans = [leftover for leftover in leftovers if self._may_be_engines(leftover, None)]
        for label in sorted({orphan.key for orphan in orphans} - set(self.state.orphans)):
            self.state.orphans.append(label)
            draft = self._draft_orphan([orphan for orphan in orphans if orphan.key == label])
            self.reporter.inform(draft, None, subject=label)

    def _may_be_engines(self, label: LeftoverLabel, pod: Pod | None) -> bool:
        """Return whether there is any sign of the engine that would have set the label."""
        return is_engines_label(label, pod) or bool(self.context.history.of(label.mark.kind).by_key)

    def _close_orphans(self, remaining: set[str]) -> None:
        for label in [label for label in self.state.orphans if label not in remaining]:
            self.state.orphans.remove(label)
            self.reporter.resolve(_ORPHAN, label, "The label is gone, or a policy accounts for it again.")

    def _labels(self, keys: set[str] | None) -> list[NodeLabel]:
        """Return the policies' labels with those keys, or with any."""
        labels = (
            (node, key, mark)
            for node, on_node in (self.state.marks.items() if keys is None or keys else ())
            for key, mark in on_node.items()
            if keys is None or key in keys
        )
        return sorted(labels, key=lambda label: label[:2])

    def _leftovers(self, labels: list[NodeLabel]) -> list[LeftoverLabel]:
        audit = LabelAudit(self.context) if labels else None
        return [found for label in labels if audit and (found := audit.leftover(*label))]

    def _review_placements(self, leftovers: list[LeftoverLabel]) -> None:
        oldest = self.context.now - self.context.setup.grace
        self.state.placements = [
            placement
            for placement in self.state.placements
            if not self._report(placement, leftovers) and placement.time > oldest
        ]

    def _judge(self, pod: Pod, leftovers: list[LeftoverLabel], decision: Decision | None = None) -> bool:
        steering = self._steering(
            pod, [(leftover.node, leftover.key, leftover.mark) for leftover in leftovers], decision
        )
        return steering is not None and self._report(steering, leftovers)

    def _steering(self, pod: Pod, labels: list[NodeLabel], decision: Decision | None) -> Steering | None:
        context, given = self.context, decision.node if decision else ""
        if not labels or context.watches.why_blind("Pod"):
            return None
        cycle = SchedulingCycle(pod, self.cluster, MODELLED_FILTERS)
        kept_off: list[NodeLabel] = []
        let_onto: list[NodeLabel] = []
        for name, group in groupby(labels, key=itemgetter(0)):
            node, on_node = self.cluster.nodes[name], list(group)
            keys = {key for _, key, _ in on_node}
            clean = replace(node, labels={key: value for key, value in node.labels.items() if key not in keys})
            if name == given:
                if pod_accepts(pod.spec, node) and not pod_accepts(pod.spec, clean):
                    let_onto += on_node
            elif not pod_accepts(pod.spec, node) and not cycle.run_filter_plugins(clean):
                kept_off += on_node
        if not (let_onto or kept_off):
            return None
        earliest = decision.window.earliest if decision else context.now
        return Steering(pod, let_onto or kept_off, bool(let_onto), given, context.now, earliest)

    def _report(self, steering: Steering, leftovers: list[LeftoverLabel]) -> bool:
        """Report a pod that leftover labels have steered.

        Only nodes count whose labels were all without a policy already when the pod was decided.
        """
        stale = {
            (leftover.node, leftover.key, leftover.mark): leftover
            for leftover in leftovers
            if leftover.since <= steering.earliest
        }
        excused = {label[0] for label in steering.labels if label not in stale}
        acting = [stale[label] for label in steering.labels if label[0] not in excused]
        acting = [label for label in acting if self._may_be_engines(label, steering.pod)]
        acting = [label for label in acting if not label.doubt and is_engines_label(label, steering.pod)] or acting
        if not acting:
            return False
        first, doubts = acting[0], [acting[0].doubt]
        if not is_engines_label(first, steering.pod):
            doubts.append(f"no policy {first.mark.policy_name} was ever seen, so the label may be a team's own")
        draft = self._draft(steering, [label for label in acting if label.key == first.key])
        grounds = Grounds(("Pod", "Node", first.mark.kind), self.context.now, doubts=doubts)
        self.reporter.report(draft, steering.pod, grounds, lingers=bool(steering.node))
        return True

    def _draft(self, steering: Steering, acting: list[LeftoverLabel]) -> Draft:
        now, first, pod, let_onto, given = self.context.now, acting[0], steering.pod, steering.let_onto, steering.node
        named = named_policy(pod)
        own = (
            named[1]
            if named
            and named[1].endswith(f"/{first.mark.policy_name}")
            and named[1] in self.context.history.of(named[0].kind).by_key
            else None
        )
        policy = own or first.policy or f"{pod.namespace}/{first.mark.policy_name}"
        nodes = name_some(leftover.node for leftover in acting)
        effect = f"let onto {nodes}" if let_onto else f"kept off {nodes}"
        by_label = f"by the label {first.label}, though the policy {policy} {first.what}."
        affinity = "needs that label" if let_onto else "avoids that label, and it would fit there without it"
        evidence: list[Entry] = [
            first.evidence,
            (now, f"The label {first.label} is still on {nodes}, {format_duration(now - first.since)} later."),
            (steering.time, f"The pod's node affinity {affinity}."),
            (steering.time, f"The pod was given {given}.")
            if given
            else (now, f"The scheduler says: {shorten(pod.rejection or '')}"),
        ]
        if skip := self.context.scheduler_log.skipped_extender(pod.key, steering.time):
            side_effect = "That is a side effect, not the cause: the labels steer the pod without the extender."
            evidence.append((skip[0], f"Scheduler log: it skipped the extender ({skip[1]}). {side_effect}"))
        return Draft(
            _KIND,
            "warning",
            f"{policy} {first.trigger} {'placed' if given else 'pending'}",
            first.since,
            f"Pod {pod.key} {'was' if given else 'is'} {effect} {by_label}",
            f"{_advice(first)} Placed pods stay where they are until they are deleted." if given else _advice(first),
            evidence,
            node=first.node,
            policy=policy,
            reason="let-onto" if let_onto else "kept-off" if given else "kept-pending",
            cause=f"{first.mark.kind}/{policy}",
            recap="" if given else f"Pod {pod.key} was {effect} {by_label}",
            follow_up=f"This pod needs nothing more, but the label may steer others. {_advice(first)}",
        )

    def _draft_orphan(self, leftovers: list[LeftoverLabel]) -> Draft:
        first, nodes = leftovers[0], name_some(leftover.node for leftover in leftovers)
        name = first.policy or first.mark.policy_name
        return Draft(
            _ORPHAN,
            "info",
            f"{first.trigger} {self.context.deduplicator.version_of('Node', first.node)}",
            first.since,
            f"The label {first.label} is on {nodes}, though the policy {name} {first.what}.",
            _advice(first),
            [
                first.evidence,
                (self.context.now, f"The label is still on {nodes}. It steers any pod whose affinity names it."),
            ],
            node=first.node,
            policy=first.policy,
            recap=f"The label {first.label} stayed on {nodes}, though the policy {name} {first.what}.",
        )


def _advice(leftover: LeftoverLabel) -> str:
    removal = f"Remove the label with `kubectl label nodes -l {leftover.label} {leftover.key}-`."
    plugin = ENGINE_BY_KIND[leftover.mark.kind].plugin
    return f"{removal} If it comes back, restart {plugin}, which is still applying old rules."
