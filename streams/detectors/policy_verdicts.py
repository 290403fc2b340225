"""Holds an engine's verdicts against the policy in force: wrong rejections, and bindings it should have stopped."""

from streams.detection.accounting import blame_for
from streams.detection.detector import Decision, Detector, NoMemory
from streams.detection.journal import Entry, made_by, shorten
from streams.detection.open_findings import Draft
from streams.fit import Subject, filters_for, first_objector
from streams.fit.filter import name_some
from streams.fit.policy_extender import PolicyExtender, readings
from streams.kinds.pod import Pod
from streams.kinds.policy import Policy
from streams.policy import enforced_policy, named_policy
from streams.policy.engine import PolicyEngine
from streams.policy.history import Revision
from streams.state.visibility import metric_kind
from streams.timestamps import MINUTE, format_duration

_STALE = "stale-policy"
_BYPASS = "policy-bypass"
# Long after an edit, an engine that failed open is a likelier story than one that still holds the old rules.
_RECENT_EDIT = 30 * MINUTE


def _story(key: str, revision: Revision) -> Entry:
    by = made_by(revision.actor)
    if revision.policy is None:
        return revision.since, f"The policy {key} was deleted{by}."
    return revision.since, f"From here on the policy {key} {revision.policy}{by}."


class PolicyVerdicts(Detector[NoMemory]):
    name = "policy-verdicts"
    memory_type = NoMemory

    def on_rejection(self, pod: Pod) -> None:
        named = named_policy(pod)
        if named is None or PolicyExtender.name not in blame_for(self.context, pod).filters:
            return
        context, (engine, key) = self.context, named
        if not self._is_settled(engine, key):
            return
        latest = context.history.latest(key)
        if latest is None or latest.policy is None:
            self._report_ghost(pod, engine, key, latest)
            return
        for earlier in context.history.earlier(key):
            if nodes := self._only_forbidden_before(pod, earlier, latest.policy):
                self._report_old_rejection(pod, engine, latest, earlier, nodes)
                return

    def on_decision(self, decision: Decision) -> None:
        enforced = enforced_policy(decision.pod)
        if enforced is None or not self._is_settled(*enforced):
            return
        context, node, (engine, key) = self.context, decision.node, enforced
        latest = context.history.latest(key)
        if latest is None or latest.policy is None or self._outcomes(latest.policy, node) != {True}:
            return
        skip = context.journal.skipped_extender(decision.pod.key, context.now)
        earlier = context.history.earlier(key)[:1]
        is_recent = context.now - latest.since <= _RECENT_EDIT and not skip
        allowed_before = earlier[0] if earlier and is_recent and self._outcomes(earlier[0], node) == {False} else None
        context.report(self._draft_binding(decision, engine, latest, allowed_before, skip), decision.pod, lingers=True)

    def _is_settled(self, engine: PolicyEngine, key: str) -> bool:
        """Whether the policy has been in view, and unchanged, for the grace period."""
        since = self.context.now - self.context.setup.grace
        latest = self.context.history.latest(key)
        in_view = (
            self.context.visibility.clear_throughout((engine.kind,), since)
            and engine.kind not in self.context.visibility.lossy
        )
        return in_view and (latest is None or latest.since <= since)

    def _outcomes(self, policy: Policy, node: str) -> set[bool | None]:
        now = self.context.now
        since = now - self.context.setup.grace
        metrics = map(metric_kind, policy.forbids.metrics if policy.forbids else ())
        if not self.context.visibility.clear_throughout(metrics, since):
            return {None}
        return self.context.history.outcomes(policy.forbids, node, since, now)

    def _only_forbidden_before(self, pod: Pod, earlier: Policy, current: Policy) -> list[str]:
        if earlier.forbids is None:
            return []
        filters = [
            each for each in filters_for(Subject(pod, self.state, self.context.setup)) if each.name != "Unmodelled"
        ]
        allowed = (name for name, node in sorted(self.state.nodes.items()) if not first_objector(filters, node))
        if current.forbids is None:  # then it takes no metric to know that no node violates it
            return [name for name in allowed if self._outcomes(earlier, name) != {False}]
        return [
            name
            for name in allowed
            if True in self._outcomes(earlier, name) and self._outcomes(current, name) == {False}
        ]

    def _rejection(self, pod: Pod) -> Entry:
        return self.context.now, f"The scheduler rejected the pod: {shorten(pod.rejection or '')}"

    def _report_ghost(self, pod: Pod, engine: PolicyEngine, key: str, latest: Revision | None) -> None:
        context = self.context
        since = latest.since if latest else context.visibility.first_seen[engine.kind]
        story = _story(key, latest) if latest else (since, f"No policy {key} has been seen from here on.")
        mistyped = [name for policy in context.history.earlier(key)[:1] for name in policy.unknown_strategies]
        hint = f" Its unknown strategy {mistyped[0]} may be what keeps it cached." if mistyped else ""
        fate = f"was deleted {format_duration(context.now - since)} earlier" if latest else "does not exist"
        draft = Draft(
            _STALE,
            "warning" if latest or engine.kind not in context.visibility.partial else "info",
            f"{key} {latest.version if latest else ''} pending",
            since,
            f"{engine.plugin} rejected pod {pod.key} under the policy {key}, which {fate}.",
            f"Restart {engine.plugin} to clear its cache, then delete the pod or wait for the scheduler's flush.{hint}",
            [story, self._rejection(pod)],
            policy=key,
            reason="rejected",
            cause=f"{engine.kind}/{key}",
        )
        context.report(draft, pod)

    def _report_old_rejection(
        self, pod: Pod, engine: PolicyEngine, latest: Revision, earlier: Policy, nodes: list[str]
    ) -> None:
        assert earlier.forbids
        now, key = self.context.now, earlier.key
        values = readings(earlier.forbids, nodes[0], self.state.metrics)
        measured = f"On {nodes[0]} {values}, which" if values else f"Rejecting {nodes[0]} is something that"
        draft = Draft(
            _STALE,
            "warning",
            f"{key} {latest.version} pending",
            latest.since,
            f"{engine.plugin} kept pod {pod.key} off {name_some(nodes)} by a rule that the policy {key} "
            f"lost {format_duration(now - latest.since)} earlier ({earlier.forbids}).",
            f"Restart {engine.plugin} so that it loads the current policy, then delete the pod or wait for the flush.",
            [
                _story(key, latest),
                self._rejection(pod),
                (now, f"{measured} only the earlier rule, {earlier.forbids}, forbids."),
            ],
            node=nodes[0],
            policy=key,
            reason="rejected",
            cause=f"{engine.kind}/{key}",
        )
        self.context.report(draft, pod)

    def _draft_binding(
        self,
        decision: Decision,
        engine: PolicyEngine,
        latest: Revision,
        allowed_before: Policy | None,
        skip: Entry | None,
    ) -> Draft:
        assert latest.policy
        assert latest.policy.forbids
        now, pod, node, key, rule = (
            self.context.now,
            decision.pod,
            decision.node,
            latest.policy.key,
            latest.policy.forbids,
        )
        values, grace = readings(rule, node, self.state.metrics), format_duration(self.context.setup.grace)
        evidence = [
            _story(key, latest),
            (now, f"On {node} {values}, and the policy has forbidden that node for at least {grace}."),
            (now, f"The pod was given {node}{made_by(decision.actor)}."),
        ]
        if skip:
            evidence.append((skip[0], f"Scheduler log: it skipped the extender, which had failed ({skip[1]})."))
        summary = f"Pod {pod.key} was bound to {node}, which its policy {key} forbids ({rule}; {values})"
        if allowed_before:
            evidence.append((now, f"The previous revision, which {allowed_before}, allows that node."))
            advice = f"Restart {engine.plugin} so that it loads the current policy, then delete the pod."
            summary += " and only its previous revision allows."
            return Draft(
                _STALE,
                "warning",
                f"{key} {latest.version} placed",
                latest.since,
                summary,
                advice,
                evidence,
                node,
                key,
                "let-onto",
                f"{engine.kind}/{key}",
            )
        advice = (
            f"Check that {engine.plugin} is running and that its metrics are fresh: the scheduler skips an ignorable "
            "extender that fails. Then delete the pod to have it placed again."
        )
        return Draft(_BYPASS, "warning", f"{key} {node}", now, f"{summary}.", advice, evidence, node, key)
