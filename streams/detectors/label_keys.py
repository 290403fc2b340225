"""matchLabelKeys or mismatchLabelKeys does not do what was meant."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from msgspec import Struct

from streams.detection.detector import Detector
from streams.detection.evidence import Grounds
from streams.detection.open_findings import Draft, slot_of
from streams.findings import Severity
from streams.kinds.pod import Pod
from streams.kinds.pod_rules import LabelKeyUse
from streams.kinds.template import TEMPLATE_KINDS, Template
from streams.state import Change

_HASH_LABELS = (
    "pod-template-hash",
    "controller-revision-hash",
    "rollouts-pod-template-hash",
    "pod-template-generation",
)
_SPREAD = "topologySpreadConstraints"


class Fault(NamedTuple):
    reason: str
    severity: Severity
    summary: str
    evidence: str
    advice: str


def _dropped(pod: Pod, use: LabelKeyUse) -> Fault:
    return Fault(
        "dropped",
        "warning",
        f"Pod {pod.key} lacks the {use.path} that its template has, so the rule ignores {use.key}.",
        f"The template of its own revision of {pod.owner} has {use.key} in {use.path}. The pod does not.",
        "The API server drops the field in silence while its feature gate is off, and so does a webhook built on "
        "an older API. Turn the gate on, or mend the webhook, and then delete the pod.",
    )


def _drift(pod: Pod, use: LabelKeyUse) -> Fault:
    value = pod.labels.get(use.key)
    now = f"is now {value}" if value is not None else "is now gone"
    then = f"{use.key}={use.merged[-1]}" if use.merged else f"no {use.key}"
    effect = "spreading has stopped" if use.place == _SPREAD and value is not None else "the rule still goes by that"
    return Fault(
        "drift",
        "warning",
        f"The label {use.key} of pod {pod.key} {now}, but its {use.path} was merged with {then}, and {effect}.",
        f"The API server merges {use.field} once, at creation. The selector has {then}; the label {now}.",
        "Restore the label, or delete the pod and create it with the new one. The selector cannot be edited.",
    )


def _absent(pod: Pod, use: LabelKeyUse) -> Fault:
    return Fault(
        "absent",
        "info" if use.key in _HASH_LABELS else "warning",
        f"Pod {pod.key} has no label {use.key}, so Kubernetes ignores that key in its {use.path}.",
        f"{use.path} names {use.key}. The pod's labels are: {', '.join(sorted(pod.labels)) or 'none'}.",
        "Mend the key's spelling, or give the pod's template the label. Until then the rule covers too many pods.",
    )


def _own_fault(pod: Pod) -> Fault | None:
    absent = []
    for use in pod.rules.label_key_uses:
        value = pod.labels.get(use.key)
        # An unmerged spread constraint is the scheduler's to merge, with the labels of the day.
        if value not in use.merged and (use.merged or (value is not None and use.place != _SPREAD)):
            return _drift(pod, use)
        if value is None:
            absent.append(_absent(pod, use))
    return min(absent, key=lambda fault: fault.severity == "info", default=None)


class Memory(Struct):
    flagged: set[str] = set()  # pod keys
    older_than_template: set[str] = set()  # uids of pods whose ReplicaSet was edited in place after they were made


class LabelKeys(Detector[Memory]):
    name = "label-keys"
    memory_type = Memory
    kinds = ("Pod", *TEMPLATE_KINDS)

    def on_change(self, change: Change) -> None:
        old, new = change.old, change.new
        if isinstance(new, Template):
            if isinstance(old, Template) and old.uses != new.uses and change.kind == "ReplicaSet":
                namespace, _, name = change.key.partition("/")
                owned = (pod for pod in self.state.pods.values() if pod.owner == f"{change.kind}/{name}")
                self.memory.older_than_template.update(pod.uid for pod in owned if pod.namespace == namespace)
            elif new.uses and old is None and self.context.visibility.why_blind(change.kind) is None:
                # Its first pods may have overtaken it.
                for key in sorted(
                    {each.key for each in self.state.recent if each.old is None} & self.state.pods.keys()
                ):
                    self._judge(self.state.pods[key])
        elif isinstance(new, Pod):
            if not (
                isinstance(old, Pod)
                and (old.identity, old.owner, old.finished) == (new.identity, new.owner, new.finished)
            ):
                self._judge(new)
        elif isinstance(old, Pod):
            self.memory.older_than_template.discard(old.uid)
            if old.key in self.memory.flagged:
                self.memory.flagged.remove(old.key)
                self.context.resolve(self.name, old.uid, "The pod was deleted.")

    def on_visible(self, kinds: Collection[str]) -> None:
        tables = self.state.tables
        keyed = {kind for kind in TEMPLATE_KINDS if any(template.uses for template in tables[kind].values())}
        if self.context.visibility.why_blind("Pod") or not ("Pod" in kinds or keyed.intersection(kinds)):
            return
        # Pods that are alike have one fault or none, and there may be 150,000 of them.
        is_sound: dict[Hashable, bool] = {}
        suspects = set(self.memory.flagged)
        for key, pod in self.state.pods.items():
            if keyed or pod.rules.label_key_uses:
                likeness = (pod.identity, pod.rules.label_key_uses and pod.rules, pod.owner)
                if likeness not in is_sound:
                    is_sound[likeness] = not (self._dropped_fault(pod) or _own_fault(pod))
                if not is_sound[likeness]:
                    suspects.add(key)
        for key in sorted(suspects):
            self._judge(self.state.pods[key])

    def _judge(self, pod: Pod) -> None:
        context = self.context
        if context.visibility.why_blind("Pod"):
            return
        dropped = None if pod.uid in self.memory.older_than_template else self._dropped_fault(pod)
        fault = None if pod.finished else dropped or _own_fault(pod)
        if pod.key in self.memory.flagged:
            current = context.findings.get(slot_of(self.name, pod.uid))
            # The field never comes back, even if the template goes.
            if current and not pod.finished and current.reason in ("dropped", fault and fault.reason):
                return
            self.memory.flagged.remove(pod.key)
            context.resolve(self.name, pod.uid, "The pod finished." if pod.finished else "The pod's labels changed.")
        if fault:
            self.memory.flagged.add(pod.key)
            trigger = f"{fault.reason} {context.version_of(pod)}"
            evidence = [(context.now, fault.evidence)]
            draft = Draft(
                self.name, fault.severity, trigger, context.now, fault.summary, fault.advice, evidence, pod.node or None
            )
            recap = f"The label keys of pod {pod.key} did not do what was meant ({fault.reason})."
            follow_up = "This pod needs nothing more. Pods from the same template may have the same fault."
            # The other faults are in the pod itself.
            grounds = Grounds([pod.owner.partition("/")[0]], context.now) if fault is dropped else Grounds()
            context.report(draft._replace(reason=fault.reason, recap=recap, follow_up=follow_up), pod, grounds)

    def _dropped_fault(self, pod: Pod) -> Fault | None:
        template = self._own_template(pod) if pod.owner else None
        if template:
            kept = {(use.path, use.key) for use in pod.rules.label_key_uses}
            return next((_dropped(pod, use) for use in template.uses if (use.path, use.key) not in kept), None)
        return None

    def _own_template(self, pod: Pod) -> Template | None:
        """The template that the pod was made from, where that is certain and it uses label keys."""
        kind, _, name = pod.owner.partition("/")
        tables, labels = self.state.tables, pod.labels
        if kind not in TEMPLATE_KINDS:
            return None
        revision = labels.get("controller-revision-hash" if kind == "StatefulSet" else "pod-template-hash")
        template: Template | None = (
            tables["ControllerRevision"].get(f"{pod.namespace}/{revision}") if kind == "StatefulSet" else None
        )
        if template is None:
            template = tables[kind].get(f"{pod.namespace}/{name}")
            if template is None or not template.uses:
                return None
            if not (template.revision == revision if revision else kind == "ReplicaSet" and template.never_edited):
                return None
        return template
