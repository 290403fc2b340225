"""Holds an engine's verdicts against the policy in force: wrong rejections, and bindings it should have stopped."""

from streams.api.pod import Pod
from streams.detectors.evidence import Grounds
from streams.detectors.reporter import Reporter
from streams.framework.cycle import SchedulingCycle
from streams.framework.messages import message_of
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import Entry, made_by, rejection_entry
from streams.tas.engine import PolicyEngine, enforced_policy, named_policy
from streams.tas.extender import PolicyExtender, readings
from streams.tas.history import Revision
from streams.tas.node_labels import MODELLED_FILTERS
from streams.tas.policy import Policy
from streams.tas.timing import outcomes, settled_since, was_in_view
from streams.timestamps import MINUTE, format_duration
from streams.wording import name_some

_STALE = "stale-policy"
_BYPASS = "policy-bypass"
# Long after an edit, an engine that failed open is likelier than one that still holds the old rules.
_RECENT_EDIT = 30 * MINUTE


def _revision_entry(key: str, revision: Revision) -> Entry:
    by = made_by(revision.actor)
    if revision.policy is None:
        return revision.since, f"The policy {key} was deleted{by}."
    return revision.since, f"From here on the policy {key} {revision.policy}{by}."


def _follow_up(engine: PolicyEngine) -> str:
    return f"This pod needs nothing more. Unless {engine.plugin} has been restarted, it may still apply the old rules."


class ExtenderVerdicts:
    def __init__(self, reporter: Reporter) -> None:
        self.reporter = reporter
        self.context = reporter.context
        self.cluster = reporter.cluster

    def check_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        named = named_policy(pod)
        if named is None or PolicyExtender.name not in message_of(pod, self.context.cluster).unschedulable_plugins:
            return
        context, (engine, key) = self.context, named
        since = settled_since(context, window)
        if not self._is_settled(engine, key, since):
            return
        latest = context.history.of(engine.kind).latest(key)
        if latest is None or latest.policy is None:
            self._report_absent_policy(pod, engine, key, latest)
            return
        for earlier in context.history.of(engine.kind).earlier(key):
            if nodes := self._only_forbidden_before(pod, earlier, latest.policy, since):
                self._report_old_rejection(pod, engine, latest, earlier, nodes)
                return

    def check_decision(self, decision: Decision) -> None:
        enforced = enforced_policy(decision.pod)
        if enforced is None:
            return
        context, node, (engine, key) = self.context, decision.node, enforced
        latest, since = context.history.of(engine.kind).latest(key), settled_since(context, decision.window)
        if latest is None or latest.policy is None or not self._is_settled(engine, key, since):
            return
        if outcomes(context, latest.policy.forbids, node, since) != {True}:
            return
        skip = context.scheduler_log.skipped_extender(decision.pod.key, context.now)
        earlier = context.history.of(engine.kind).earlier(key)[:1]
        is_recent = context.now - latest.since <= _RECENT_EDIT and not skip
        was_allowed = earlier and is_recent and outcomes(context, earlier[0].forbids, node, since) == {False}
        allowed_before = earlier[0] if was_allowed else None
        draft = self._draft_binding(decision, engine, latest, allowed_before, skip)
        grounds = Grounds(("Pod", engine.kind), context.now, broken_plugins=[PolicyExtender.name])
        self.reporter.report(draft, decision.pod, grounds, lingers=True)

    def _is_settled(self, engine: PolicyEngine, key: str, since: int) -> bool:
        """Return whether the policy has been in view, and unchanged, since then."""
        latest = self.context.history.of(engine.kind).latest(key)
        return was_in_view(self.context, engine.kind, since) and (latest is None or latest.since <= since)

    def _only_forbidden_before(self, pod: Pod, earlier: Policy, current: Policy, since: int) -> list[str]:
        context = self.context
        if earlier.forbids is None:
            return []
        allowed = (node.key for node in SchedulingCycle(pod, self.cluster, MODELLED_FILTERS).feasible_nodes())
        if current.forbids is None:  # then it takes no metric to know that no node violates it
            return [name for name in allowed if outcomes(context, earlier.forbids, name, since) != {False}]
        return [
            name
            for name in allowed
            if True in outcomes(context, earlier.forbids, name, since)
            and outcomes(context, current.forbids, name, since) == {False}
        ]

    def _report_absent_policy(self, pod: Pod, engine: PolicyEngine, key: str, latest: Revision | None) -> None:
        context = self.context
        since = latest.since if latest else context.watches.first_seen[engine.kind]
        revision = _revision_entry(key, latest) if latest else (since, f"No policy {key} has been seen from here on.")
        mistyped = [
            name for policy in context.history.of(engine.kind).earlier(key)[:1] for name in policy.unknown_strategies
        ]
        hint = f" Its unknown strategy {mistyped[0]} may be what keeps it cached." if mistyped else ""
        fate = f"was deleted {format_duration(context.now - since)} earlier" if latest else "does not exist"
        summary = f"{engine.plugin} rejected pod {pod.key} under the policy {key}, which {fate}."
        draft = Draft(
            _STALE,
            "warning",
            f"{key} {latest.version if latest else ''} pending",
            since,
            summary,
            f"Restart {engine.plugin} to clear its cache, then delete the pod or wait for the scheduler's flush.{hint}",
            [revision, rejection_entry(context.now, pod)],
            policy=key,
            reason="rejected",
            cause=f"{engine.kind}/{key}",
            recap=summary,
            follow_up=_follow_up(engine),
        )
        self.reporter.report(draft, pod, Grounds(("Pod", engine.kind), context.now, () if latest else (engine.kind,)))

    def _report_old_rejection(
        self, pod: Pod, engine: PolicyEngine, latest: Revision, earlier: Policy, nodes: list[str]
    ) -> None:
        assert earlier.forbids
        now, key = self.context.now, earlier.key
        values = readings(earlier.forbids, nodes[0], self.cluster.metrics)
        measured = f"On {nodes[0]} {values}, which" if values else f"Rejecting {nodes[0]} is something that"
        summary = (
            f"{engine.plugin} kept pod {pod.key} off {name_some(nodes)} by a rule that the policy {key} "
            f"lost {format_duration(now - latest.since)} earlier ({earlier.forbids})."
        )
        draft = Draft(
            _STALE,
            "warning",
            f"{key} {latest.version} pending",
            latest.since,
            summary,
            f"Restart {engine.plugin} so that it loads the current policy, then delete the pod or wait for the flush.",
            [
                _revision_entry(key, latest),
                rejection_entry(now, pod),
                (now, f"{measured} only the earlier rule, {earlier.forbids}, forbids."),
            ],
            node=nodes[0],
            policy=key,
            reason="rejected",
            cause=f"{engine.kind}/{key}",
            recap=summary,
            follow_up=_follow_up(engine),
        )
        self.reporter.report(draft, pod, Grounds(("Pod", "Node", engine.kind), now))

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
        values, grace = readings(rule, node, self.cluster.metrics), format_duration(self.context.setup.grace)
        evidence = [
            _revision_entry(key, latest),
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
                follow_up=_follow_up(engine),
            )
        check = (
            f"Check that {engine.plugin} is running and that its metrics are fresh: the scheduler skips an ignorable "
            "extender that fails."
        )
        advice = f"{check} Then delete the pod to have it placed again."
        return Draft(
            _BYPASS, "warning", f"{key} {node}", now, f"{summary}.", advice, evidence, node, key, follow_up=check
        )
