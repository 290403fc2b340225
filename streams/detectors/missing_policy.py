"""A pod names a policy that does not exist."""

from streams.detection.accounting import blame_for
from streams.detection.detector import Decision, Detector, NoMemory
from streams.detection.open_findings import Draft
from streams.fit.policy_extender import PolicyExtender
from streams.kinds.pod import Pod
from streams.policy import named_policy
from streams.policy.engine import PolicyEngine


class MissingPolicy(Detector[NoMemory]):
    name = "missing-policy"
    memory_type = NoMemory

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        named = named_policy(pod)
        if named is None or named[1] in self.state.tables[named[0].kind]:
            return
        context, (engine, key) = self.context, named
        deletion = context.history.of(engine.kind).latest(key)
        if context.visibility.why_blind(engine.kind) or (
            deletion is None and engine.kind in context.visibility.partial
        ):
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
        context.inform(draft, pod, lingers=True)

    def _still_acts(self, pod: Pod, engine: PolicyEngine, key: str) -> bool:
        """Whether the policy has rejected the pod, or has left labels that the pod heeds. Other findings say so."""
        name, heeded = key.rpartition("/")[2], pod.rules.node_label_keys()
        return PolicyExtender.name in blame_for(self.context, pod).filters or any(
            label in node.labels and engine.policy_behind(label, node.labels[label]) == name
            for label in heeded
            for node in self.state.nodes.values()
        )
