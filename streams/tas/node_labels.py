"""Node labels that a policy engine sets, and whether a live policy still accounts for them."""

from typing import Final, NamedTuple

from msgspec import Struct

from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.indexes import MultiMap
from streams.framework.registry import FILTERS
from streams.plugins.unmodelled import Unmodelled
from streams.projections.context import Context
from streams.projections.scheduler_log import Entry, made_by
from streams.tas.engine import ENGINE_BY_KIND, ENGINES, named_policy
from streams.tas.extender import readings
from streams.tas.policy import Condition, Policy


class PolicyLabel(Struct, frozen=True):
    """A policy's label on one node."""

    value: str
    policy_name: str
    kind: str  # of the engine's policies
    first_seen: int


class LeftoverLabel(NamedTuple):
    """A label that no live policy accounts for."""

    node: str
    key: str
    mark: PolicyLabel
    policy: str | None  # the key of the policy that set it, if that was ever seen
    since: int
    what: str  # what became of the policy, such as "was deleted"
    evidence: Entry
    trigger: str
    doubt: str | None = None

    @property
    def label(self) -> str:
        return f"{self.key}={self.mark.value}"


def policy_labels_on(node: Node, known: dict[str, PolicyLabel], now: int) -> dict[str, PolicyLabel]:
    return {
        key: known[key] if key in known and known[key].value == value else PolicyLabel(value, name, engine.kind, now)
        for key, value in node.labels.items()
        for engine in ENGINES
        if (name := engine.policy_behind(key, value))
    }


# Without the doubt about unknown extenders, one of which is the policy's engine.
MODELLED_FILTERS: Final = tuple(plugin for plugin in FILTERS if plugin is not Unmodelled)


def _conditions(policy: Policy, key: str, value: str) -> list[Condition]:
    return [rule.condition for rule in policy.labels if (rule.key, rule.value) == (key, value)]


class LabelAudit:
    """The comparison of policies' labels with the policies' history, at one moment."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._namesakes: MultiMap[tuple[str, str], str] = MultiMap()  # by kind and name: labels carry no namespace
        for kind, revisions in context.history.by_kind.items():
            for key in sorted(revisions.by_key):
                self._namesakes.add((kind, key.rpartition("/")[2]), key)

    def may_become_leftover(self, node: str, key: str, mark: PolicyLabel) -> bool:
        """Return whether no live policy is seen to call for the label just now. It may yet be removed in time."""
        policies = map(
            self._context.cluster.tables[mark.kind].get, self._namesakes.get((mark.kind, mark.policy_name), ())
        )
        live = (condition for policy in policies if policy for condition in _conditions(policy, key, mark.value))
        return all(condition.holds(node, self._context.cluster.metrics) is False for condition in live)

    def leftover(self, node: str, key: str, mark: PolicyLabel) -> LeftoverLabel | None:
        """Return the label as a leftover.

        None while a live policy accounts for it, or has not had the grace period to remove it.
        """
        context, history = self._context, self._context.history
        since = context.now - context.setup.grace
        if not context.watches.clear_throughout(("Node", mark.kind), since):
            return None
        revisions = history.of(mark.kind)
        latest = {
            policy: revisions.by_key[policy][-1] for policy in self._namesakes.get((mark.kind, mark.policy_name), ())
        }
        if any(revision.since > since for revision in latest.values()):
            return None
        live = [
            c for revision in latest.values() if revision.policy for c in _conditions(revision.policy, key, mark.value)
        ]
        if any(condition.holds(node, context.cluster.metrics) is not False for condition in live):
            return None  # the usual case, and much quicker than going through the samples
        if any(history.outcomes(condition, node, since, context.now) != {False} for condition in live):
            return None
        for policy, revision in sorted(latest.items(), key=lambda item: -item[1].since):
            earlier = [
                c for earlier_policy in revisions.earlier(policy) for c in _conditions(earlier_policy, key, mark.value)
            ]
            holding = next((c for c in earlier if c.holds(node, context.cluster.metrics)), None)
            if revision.policy is None and not live:
                what, detail = "was deleted", ""
            elif revision.policy and earlier and not live:
                what, detail = "was edited", f" It no longer sets {key}={mark.value}."
            elif revision.policy and holding:
                values = readings(holding, node, context.cluster.metrics)
                what, detail = (
                    "was edited",
                    f" Its earlier rule, {holding}, would label {node}, where {values}. Its current one does not.",
                )
            else:
                continue
            evidence = (revision.since, f"The policy {policy} {what}{made_by(revision.actor)}.{detail}")
            return LeftoverLabel(node, key, mark, policy, revision.since, what, evidence, revision.version)
        if mark.first_seen > since:
            return None
        if live:
            evidence = (
                context.now,
                f"No rule of the policy {mark.policy_name} has held for {node} during the grace period.",
            )
            what, doubt = "no longer calls for it", "the engine may hold older values of its metrics"
            return LeftoverLabel(node, key, mark, next(iter(latest)), mark.first_seen, what, evidence, key, doubt)
        what = "does not set it" if latest else "does not exist"
        evidence = (
            mark.first_seen,
            f"The label {key}={mark.value} was first seen on {node}, with no policy that sets it.",
        )
        doubt = f"there may be {mark.kind} objects from before the log began"
        return LeftoverLabel(
            node,
            key,
            mark,
            next(iter(latest), None),
            mark.first_seen,
            what,
            evidence,
            key,
            doubt if mark.kind in context.watches.partial else None,
        )


def is_engines_label(label: LeftoverLabel, pod: Pod | None) -> bool:
    """Return whether anything ties the label to the engine. A team may have a label of its own that looks the same."""
    engine, named = ENGINE_BY_KIND[label.mark.kind], named_policy(pod) if pod else None
    is_named_by_pod = named is not None and named[1].rpartition("/")[2] == label.mark.policy_name
    return label.policy is not None or label.key.startswith(engine.label_prefix) or is_named_by_pod
