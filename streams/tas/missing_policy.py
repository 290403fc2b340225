"""Detects that a pod names a policy that does not exist."""

from streams.api.pod import Pod
from streams.detectors.detector import Detector
from streams.framework.messages import message_of
from streams.projections.context import NoState
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.open_findings import Draft
from streams.tas.engine import PolicyEngine, named_policy
from streams.tas.extender import PolicyExtender


class MissingPolicy(Detector[NoState]):
    name = "missing-policy"
    state_type = NoState

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod, decision.window)

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        named = named_policy(pod)
        if named is None or named[1] in self.cluster.tables[named[0].kind]:
            return
        context, (engine, key) = self.context, named
        deletion = context.history.of(engine.kind).latest(key)
        if context.watches.why_blind(engine.kind) or (deletion is None and engine.kind in context.watches.partial):
            return
        if self._still_acts(pod, engine, key):
            return
        evidence = [(deletion.since, f"The policy {key} was deleted.")] if deletion else []
        draft = Draft(
            self.name,
            "info",
            context.version_of(pod),
            context.now,
            f"Pod {pod.key} names the policy {key}, which does not exist.",
            "Create the policy in the pod's own namespace, or take its name off the pod's template.",
            [*evidence, (context.now, "The scheduler tried the pod, and the cluster had no such policy.")],
            policy=key,
        )
        self.reporter.inform(draft, pod, lingers=True)

    def _still_acts(self, pod: Pod, engine: PolicyEngine, key: str) -> bool:
        """Return whether the policy has rejected the pod, or has left labels that the pod heeds.

        Other findings say so.
        """
        name, heeded = key.rpartition("/")[2], pod.spec.node_label_keys()
        return PolicyExtender.name in message_of(pod, self.cluster).unschedulable_plugins or any(
            label in node.labels and engine.policy_behind(label, node.labels[label]) == name
            for label in heeded
            for node in self.cluster.nodes.values()
        )
