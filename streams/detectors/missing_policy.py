"""A pod names a policy that does not exist, so nothing holds it to one."""

from streams.detection.detector import Decision, Detector, NoMemory
from streams.detection.open_findings import Draft
from streams.kinds.pod import Pod
from streams.policy import named_policy


class MissingPolicy(Detector[NoMemory]):
    name = "missing-policy"
    memory_type = NoMemory

    def on_decision(self, decision: Decision) -> None:
        self.on_rejection(decision.pod)

    def on_rejection(self, pod: Pod) -> None:
        named = named_policy(pod)
        if named is None or named[1] in self.state.policies:
            return
        context, (engine, key) = self.context, named
        deletion = context.history.latest(key)
        if context.visibility.why_blind(engine.kind) or (
            deletion is None and engine.kind in context.visibility.partial
        ):
            return
        evidence = [(deletion.since, f"The policy {key} was deleted.")] if deletion else []
        draft = Draft(
            self.name,
            "info",
            context.version_of(pod),
            context.now,
            f"Pod {pod.key} names the policy {key}, which does not exist.",
            "Create the policy in the pod's own namespace, or take its name off the pod's template.",
            [*evidence, (context.now, f"The scheduler tried the pod, and {engine.plugin} had no policy to apply.")],
            policy=key,
        )
        context.report(draft, pod, lingers=True)
