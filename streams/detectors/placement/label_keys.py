"""Detects that matchLabelKeys or mismatchLabelKeys does not do what was meant."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

from msgspec import Struct

from streams.api.controllers import TEMPLATE_KINDS, Controller
from streams.api.pod import Pod
from streams.api.pod.spec import LabelKeyUse
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.findings import Severity
from streams.projections.open_findings import Draft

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
    for use in pod.spec.label_key_uses:
        value = pod.labels.get(use.key)
        # An unmerged spread constraint is the scheduler's to merge, with the labels of the day.
        if value not in use.merged and (use.merged or (value is not None and use.place != _SPREAD)):
            return _drift(pod, use)
        if value is None:
            absent.append(_absent(pod, use))
    return min(absent, key=lambda fault: fault.severity == "info", default=None)


class State(Struct):
    flagged: set[str] = set()  # pod keys
    older_than_template: set[str] = set()  # uids of pods whose ReplicaSet was edited in place after they were made


class LabelKeys(Detector[State]):
    name = "label-keys"
    state_type = State
    kinds = ("Pod", *TEMPLATE_KINDS)

    def on_change(self, change: Change) -> None:
        old, new = change.old, change.new
        if isinstance(new, Controller):
            if isinstance(old, Controller) and old.uses != new.uses and change.kind == "ReplicaSet":
                namespace, _, name = change.key.partition("/")
                owned = (pod for pod in self.cluster.pods.values() if pod.owner == f"{change.kind}/{name}")
                self.state.older_than_template.update(pod.uid for pod in owned if pod.namespace == namespace)
            elif new.uses and old is None and self.context.watches.why_blind(change.kind) is None:
                # Its first pods may have overtaken it.
                for key in sorted(
                    {change.key for change in self.cluster.changes.recent if change.old is None}
                    & self.cluster.pods.keys()
                ):
                    self._judge(self.cluster.pods[key])
        elif isinstance(new, Pod):
            if not (
                isinstance(old, Pod)
                and (old.namespaced_labels, old.owner, old.finished) == (new.namespaced_labels, new.owner, new.finished)
            ):
                self._judge(new)
        elif isinstance(old, Pod):
            self.state.older_than_template.discard(old.uid)
            if old.key in self.state.flagged:
                self.state.flagged.remove(old.key)
                self.reporter.resolve(self.name, old.uid, "The pod was deleted.")

    def on_visible(self, kinds: Collection[str]) -> None:
        tables = self.cluster.tables
        keyed = {kind for kind in TEMPLATE_KINDS if any(template.uses for template in tables[kind].values())}
        if self.context.watches.why_blind("Pod") or not ("Pod" in kinds or keyed.intersection(kinds)):
            return
        # Pods that are alike have one fault or none, and there may be 150,000 of them.
        is_sound: dict[Hashable, bool] = {}
        suspects = set(self.state.flagged)
        for key, pod in self.cluster.pods.items():
            if keyed or pod.spec.label_key_uses:
                likeness = (pod.namespaced_labels, pod.spec.label_key_uses and pod.spec, pod.owner)
                if likeness not in is_sound:
                    is_sound[likeness] = not (self._dropped_fault(pod) or _own_fault(pod))
                if not is_sound[likeness]:
                    suspects.add(key)
        for key in sorted(suspects):
            self._judge(self.cluster.pods[key])

    def _judge(self, pod: Pod) -> None:
        context = self.context
        if context.watches.why_blind("Pod"):
            return
        dropped = None if pod.uid in self.state.older_than_template else self._dropped_fault(pod)
        fault = None if pod.finished else dropped or _own_fault(pod)
        if pod.key in self.state.flagged:
            current = self.findings.get(self.name, pod.uid)
            # The field never comes back, even if the template goes.
            if current and not pod.finished and current.reason in ("dropped", fault and fault.reason):
                return
            self.state.flagged.remove(pod.key)
            self.reporter.resolve(
                self.name, pod.uid, "The pod finished." if pod.finished else "The pod's labels changed."
            )
        if fault:
            self.state.flagged.add(pod.key)
            trigger = f"{fault.reason} {context.version_of(pod)}"
            evidence = [(context.now, fault.evidence)]
            draft = Draft(
                self.name, fault.severity, trigger, context.now, fault.summary, fault.advice, evidence, pod.node or None
            )
            recap = f"The label keys of pod {pod.key} did not do what was meant ({fault.reason})."
            follow_up = "This pod needs nothing more. Pods from the same template may have the same fault."
            # The other faults are in the pod itself.
            grounds = Grounds([pod.owner.partition("/")[0]], context.now) if fault is dropped else Grounds()
            self.reporter.report(draft._replace(reason=fault.reason, recap=recap, follow_up=follow_up), pod, grounds)

    def _dropped_fault(self, pod: Pod) -> Fault | None:
        template = self._own_template(pod) if pod.owner else None
        if template:
            kept = {(use.path, use.key) for use in pod.spec.label_key_uses}
            return next((_dropped(pod, use) for use in template.uses if (use.path, use.key) not in kept), None)
        return None

    def _own_template(self, pod: Pod) -> Controller | None:
        """Return the template that the pod was made from, where that is certain and it uses label keys."""
        kind, _, name = pod.owner.partition("/")
        tables, labels = self.cluster.tables, pod.labels
        if kind not in TEMPLATE_KINDS:
            return None
        revision = labels.get("controller-revision-hash" if kind == "StatefulSet" else "pod-template-hash")
        template: Controller | None = (
            tables["ControllerRevision"].get(f"{pod.namespace}/{revision}") if kind == "StatefulSet" else None
        )
        if template is None:
            template = tables[kind].get(f"{pod.namespace}/{name}")
            if template is None or not template.uses:
                return None
            if not (template.revision == revision if revision else kind == "ReplicaSet" and template.never_edited):
                return None
        return template
