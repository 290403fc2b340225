"""Detects a pod bound to a node that it would have avoided, had the engine labelled it as the policy asks."""

from msgspec.structs import replace

from streams.api.node import Node
from streams.api.pod import Pod
from streams.detectors.evidence import Grounds
from streams.detectors.reporter import Reporter
from streams.plugins.node_affinity import pod_accepts
from streams.projections.notifications import Decision
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import made_by
from streams.tas.engine import ENGINES, PolicyEngine, named_policy
from streams.tas.extender import readings
from streams.tas.policy import LabelRule, Policy
from streams.tas.timing import outcomes, settled_since, was_in_view
from streams.timestamps import format_duration


class MissingLabels:
    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.context = reporter.context
        self.cluster = reporter.cluster

    def check_decision(self, decision: Decision) -> None:
        pod, node = decision.pod, self.cluster.nodes.get(decision.node)
        if node is None or not (pod.spec.node_affinity or pod.spec.node_selector):
            return
        for engine in ENGINES:
            for policy in self._policies_of(pod, engine):
                for rule in policy.labels:
                    if _would_keep_off(rule, policy, pod, node) and self._was_due(rule, policy, engine, decision):
                        grounds = Grounds(("Pod", "Node", engine.kind), self.context.now)
                        self.reporter.report(self._draft(decision, engine, policy, rule), pod, grounds, lingers=True)
                        return

    def _policies_of(self, pod: Pod, engine: PolicyEngine) -> list[Policy]:
        """Return the policies behind the labels that the pod asks for.

        A label carries no namespace. The pod's author is taken to have meant a policy of the pod's own.
        """
        policies, named = self.cluster.tables[engine.kind], named_policy(pod)
        own = [policies[key] for key in sorted(self.cluster.policies_in.get((engine.kind, pod.namespace), ()))]
        return sorted(own, key=lambda policy: named != (engine, policy.key))

    def _was_due(self, rule: LabelRule, policy: Policy, engine: PolicyEngine, decision: Decision) -> bool:
        """Return whether the node should have had the label.

        An edit that keeps the rule is no excuse, though TAS takes the label off for a moment at any update.
        """
        context = self.context
        since = settled_since(context, decision.window)
        if not (was_in_view(context, engine.kind, since) and was_in_view(context, "Node", since)):
            return False
        for revision in reversed(context.history.of(engine.kind).by_key.get(policy.key, ())):
            if revision.policy is None or rule not in revision.policy.labels:
                return False
            if revision.since <= since:
                return outcomes(context, rule.condition, decision.node, since) == {True}
        return False

    def _draft(self, decision: Decision, engine: PolicyEngine, policy: Policy, rule: LabelRule) -> Draft:
        now, pod, node, label = self.context.now, decision.pod, decision.node, f"{rule.key}={rule.value}"
        values, grace = readings(rule.condition, node, self.cluster.metrics), format_duration(self.context.setup.grace)
        evidence = [
            (now, f"The policy {policy.key} sets {label} where {rule.condition}."),
            (now, f"On {node} {values}, and the rule has held for at least {grace}. The node lacks the label."),
            (now, f"The pod's node affinity avoids that label, and the pod was given {node}{made_by(decision.actor)}."),
        ]
        check = (
            f"Check that {engine.plugin} is running and that its metrics are fresh, and restart it if the label does "
            "not come."
        )
        for key, revisions in sorted(self.context.history.of(engine.kind).by_key.items()):
            if key != policy.key and key.endswith(f"/{policy.name}") and revisions[-1].policy is None:
                evidence.append((revisions[-1].since, f"Its namesake {key} was deleted."))
                check += f" Deleting {key} may have stopped this policy too, so give policies distinct names."
        return Draft(
            "policy-bypass",
            "warning",
            f"{policy.key} {node}",
            now,
            f"Pod {pod.key} was bound to {node}, which lacks the label {label} that the policy {policy.key} calls "
            f"for ({rule.condition}; {values}) and that the pod avoids.",
            f"{check} Then delete the pod to have it placed again.",
            evidence,
            node=node,
            policy=policy.key,
            reason="label-missing",
            follow_up=check,
        )


def _would_keep_off(rule: LabelRule, policy: Policy, pod: Pod, node: Node) -> bool:
    # Of several values for one key the engine sets only one.
    if any(other.key == rule.key and other.value != rule.value for other in policy.labels):
        return False
    labelled = replace(node, labels=node.labels | {rule.key: rule.value})
    return pod_accepts(pod.spec, node) and not pod_accepts(pod.spec, labelled)
