"""A policy's node labels outlive it, and go on steering pods through their own node affinity."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from streams.detection.detector import Decision, Detector, departure
from streams.detection.journal import Entry, shorten
from streams.detection.open_findings import Draft, slot_of
from streams.detection.policy_labels import LabelAudit, Leftover, Mark, engine_of, marks_on
from streams.events import METRIC
from streams.fit import Subject, filters_for, first_objector
from streams.fit.filter import name_some
from streams.fit.node_affinity import pod_accepts
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.policy import POLICY_KINDS, named_policy
from streams.state import Change
from streams.timestamps import SECOND, format_duration

_KIND = "stale-policy"
_ORPHAN = "orphaned-label"


class Memory(Struct):
    marks: dict[str, dict[str, Mark]] = {}  # by node and label key
    orphans: list[str] = []  # label keys with an open finding
    reviewed: int = 0


class StaleLabels(Detector[Memory]):
    name = "stale-labels"
    memory_type = Memory
    kinds = ("Node", "Pod", METRIC, *POLICY_KINDS)

    def on_change(self, change: Change) -> None:
        context, marks = self.context, self.memory.marks
        if change.kind == "Pod":
            old = change.old
            was_pending = isinstance(old, Pod) and old.rejection is not None
            if was_pending and isinstance(old, Pod) and (ending := departure(old, self.state.pods.get(change.key))):
                finding = context.findings.get(slot_of(_KIND, old.uid))
                if finding and finding.reason in ("kept-pending", "rejected"):
                    context.resolve(_KIND, old.uid, ending)
        elif change.kind == "Node":
            known = marks.pop(change.key, {})
            found = marks_on(change.new, known, context.now) if isinstance(change.new, Node) else {}
            if found:
                marks[change.key] = found
            if found != known:
                due = context.now + context.setup.grace
                self.wake_at(due, f"second {due // SECOND}")  # one review for a burst of nodes
                if self.memory.orphans:
                    self._close_orphans({key for on_node in marks.values() for key in on_node})
        elif change.kind != METRIC:
            self.wake_at(context.now + context.setup.grace, change.key)
        elif marks and context.now - self.memory.reviewed >= context.setup.grace:
            self.on_deadline("")

    def on_visible(self, kinds: Collection[str]) -> None:
        if "Node" in kinds or not POLICY_KINDS.isdisjoint(kinds):
            self.wake_at(self.context.now + self.context.setup.grace, "")

    def on_decision(self, decision: Decision) -> None:
        if self.memory.marks:
            self._judge(decision.pod, self._leftovers(decision.pod.rules.node_label_keys()), decision)

    def on_rejection(self, pod: Pod) -> None:
        if self.memory.marks:
            self._judge(pod, self._leftovers(pod.rules.node_label_keys()), None)

    def on_deadline(self, key: str) -> None:
        """Labels that have just become leftovers may be holding pods that were rejected earlier."""
        self.memory.reviewed = self.context.now
        leftovers = self._leftovers(None)
        keys = {each.key for each in leftovers}
        for pod in sorted(self.state.pending.values(), key=lambda pod: pod.key) if keys else ():
            waits = pod.rejection is not None and not pod.terminating and pod.key not in self.state.assumptions
            if waits and (used := keys & pod.rules.node_label_keys()):
                self._judge(pod, [each for each in leftovers if each.key in used], None)
        if self.context.visibility.clear_throughout(
            ("Node", *POLICY_KINDS), self.context.now - self.context.setup.grace
        ):
            self._close_orphans(keys)
        for label in sorted(keys - set(self.memory.orphans)):
            self.memory.orphans.append(label)
            self.context.report(
                self._draft_orphan([each for each in leftovers if each.key == label]), None, subject=label
            )

    def _close_orphans(self, remaining: set[str]) -> None:
        for label in [label for label in self.memory.orphans if label not in remaining]:
            self.memory.orphans.remove(label)
            self.context.resolve(_ORPHAN, label, "The label is gone, or a policy accounts for it again.")

    def _leftovers(self, keys: set[str] | None) -> list[Leftover]:
        if keys is not None and not keys:
            return []
        marks = [
            (node, key, mark)
            for node, on_node in self.memory.marks.items()
            for key, mark in on_node.items()
            if keys is None or key in keys
        ]
        audit = LabelAudit(self.context) if marks else None
        return [
            found for each in sorted(marks, key=lambda each: each[:2]) if audit and (found := audit.leftover(*each))
        ]

    def _judge(self, pod: Pod, leftovers: list[Leftover], decision: Decision | None) -> None:
        context = self.context
        if not leftovers or context.visibility.why_blind("Pod"):
            return
        filters = [each for each in filters_for(Subject(pod, self.state, context.setup)) if each.name != "Unmodelled"]
        kept_off, let_onto = [], []
        for leftover in leftovers:
            node = self.state.nodes[leftover.node]
            stale_keys = {each.key for each in leftovers if each.node == node.key}
            clean = replace(node, labels={key: value for key, value in node.labels.items() if key not in stale_keys})
            if decision and decision.node == node.key:
                if pod_accepts(pod.rules, node) and not pod_accepts(pod.rules, clean):
                    let_onto.append(leftover)
            elif not pod_accepts(pod.rules, node) and not first_objector(filters, clean):
                kept_off.append(leftover)
        if acting := let_onto or kept_off:
            acting = [each for each in acting if each.is_certain] or acting
            acting = [each for each in acting if each.key == acting[0].key]
            context.report(self._draft(pod, acting, decision, bool(let_onto)), pod, lingers=decision is not None)

    def _draft(self, pod: Pod, acting: list[Leftover], decision: Decision | None, let_onto: bool) -> Draft:
        now, first = self.context.now, acting[0]
        named = named_policy(pod)
        own = (
            named[1]
            if named and named[1].endswith(f"/{first.mark.policy_name}") and named[1] in self.context.history.revisions
            else None
        )
        policy = own or first.policy or f"{pod.namespace}/{first.mark.policy_name}"
        nodes = name_some(each.node for each in acting)
        effect = (
            f"was let onto {nodes}" if let_onto else f"was kept off {nodes}" if decision else f"is kept off {nodes}"
        )
        evidence: list[Entry] = [
            first.story,
            (now, f"The label {first.label} is still on {nodes}, {format_duration(now - first.since)} later."),
            (
                now,
                f"The pod's node affinity {'needs' if let_onto else 'avoids'} that label"
                + ("." if let_onto else ", and it would fit there without it."),
            ),
            (
                now,
                f"The pod was given {decision.node}."
                if decision
                else f"The scheduler says: {shorten(pod.rejection or '')}",
            ),
        ]
        if skip := self.context.journal.skipped_extender(pod.key, now):
            side_effect = "That is a side effect, not the cause: the labels steer the pod without the extender."
            evidence.append((skip[0], f"Scheduler log: it skipped the extender ({skip[1]}). {side_effect}"))
        return Draft(
            _KIND,
            "warning" if first.is_certain else "info",
            f"{policy} {first.trigger} {'placed' if decision else 'pending'}",
            first.since,
            f"Pod {pod.key} {effect} by the label {first.label}, though the policy {policy} {first.what}.",
            _advice(first)
            + (" Pods that were already placed stay where they are until they are deleted." if decision else ""),
            evidence,
            node=first.node,
            policy=policy,
            reason="let-onto" if let_onto else "kept-off" if decision else "kept-pending",
            cause=f"{first.mark.kind}/{policy}",
        )

    def _draft_orphan(self, leftovers: list[Leftover]) -> Draft:
        first, nodes = leftovers[0], name_some(each.node for each in leftovers)
        name = first.policy or first.mark.policy_name
        return Draft(
            _ORPHAN,
            "info",
            f"{first.trigger} {self.context.repeats.version_of('Node', first.node)}",
            first.since,
            f"The label {first.label} is on {nodes}, though the policy {name} {first.what}.",
            _advice(first),
            [
                first.story,
                (self.context.now, f"The label is still on {nodes}. It steers any pod whose affinity names it."),
            ],
            node=first.node,
            policy=first.policy,
        )


def _advice(leftover: Leftover) -> str:
    removal = f"Remove the label with `kubectl label nodes -l {leftover.label} {leftover.key}-`."
    return f"{removal} If it comes back, restart {engine_of(leftover.mark).plugin}, which is still applying old rules."
