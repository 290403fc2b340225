"""Detects a rollout that left its replicas past maxSkew, because the old ones were counted when they were placed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from streams.api.controllers import REPLICA_SET, Controller
from streams.api.pod import Pod
from streams.api.pod.spec import PodTerm, Spread
from streams.cache.changes import Change
from streams.cache.indexes import MultiMap
from streams.cache.workloads import workload_of
from streams.detectors.evidence import Grounds
from streams.detectors.reporter import Reporter
from streams.detectors.sustained_condition import Episode, EpisodeState, SustainedCondition
from streams.plugins.interface import CycleState
from streams.plugins.pod_topology_spread import Balance
from streams.projections.notifications import Decision
from streams.projections.open_findings import Draft
from streams.projections.registry import Projections
from streams.selectors import Selector, matches
from streams.wording import abridged

_REVISION_LABEL = "pod-template-hash"
_STARVED_KEPT = 50
_PLACEMENTS_TOLD = 5


class Misplacement(Struct):
    """A replica was given a domain that its constraint allowed only because old replicas were counted."""

    time: int
    pod: str
    node: str
    starved: list[str]  # the domains with too few new replicas for that


class Imbalance(Struct):
    """The imbalance of one spread constraint, from its first misplacement on."""

    # New replicas by domain, with those that have since gone: skew that their going made is not the rollout's.
    arrivals: dict[str, int]
    misplacements: dict[str, Misplacement] = {}  # the last in each domain


class Rollout(Struct):
    since: int
    replica: Pod
    imbalances: dict[int, Imbalance] = {}  # by the constraint's position


class State(EpisodeState):
    rollouts: dict[str, Rollout] = field(default_factory=dict)  # only those with a misplacement


class Skew(NamedTuple):
    balance: Balance
    imbalance: Imbalance
    crowded: str
    starved: str


class RolloutSkew(SustainedCondition[State]):
    """The detector of rollouts that end up skewed. Its keys are the new ReplicaSets."""

    name = finding_kind = "rollout-skew"
    state_type = State
    kinds = reads = ("Pod", "Node", "ReplicaSet")

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(projections, reporter, saved)
        self._replica_sets = self.cluster.table(REPLICA_SET)
        self._revisions: MultiMap[str, str] = MultiMap()  # ReplicaSets by their owner
        for replica_set in self._replica_sets.values():
            self._index(replica_set, 1)

    def _index(self, replica_set: object, by: int) -> None:
        if isinstance(replica_set, Controller) and replica_set.owner:
            self._revisions.count(_owner_of(replica_set), replica_set.key, by)

    def _others(self, own: Controller) -> list[Controller]:
        return [self._replica_sets[key] for key in self._revisions.get(_owner_of(own), ()) if key != own.key]

    def on_decision(self, decision: Decision) -> None:
        pod, node = decision.pod, self.cluster.nodes.get(decision.node)
        own = self._replica_sets.get(_replica_set_of(pod)) if pod.spec.spread else None
        if own is None or node is None or _REVISION_LABEL not in pod.labels or not (others := self._others(own)):
            return
        rollouts, now = self.state.rollouts, self.context.now
        for position, spread in enumerate(pod.spec.spread):
            domain = node.labels.get(spread.topology_key)
            if domain is None or spread.selector is None or _REVISION_LABEL in spread.match_label_keys:
                continue
            balance = self._balance(pod, spread, own.selector)
            if balance.skew(domain) > spread.max_skew and self._counts_old_replicas(pod, spread, others):
                imbalances = rollouts.setdefault(own.key, Rollout(now, pod)).imbalances
                imbalance = imbalances.setdefault(position, Imbalance(dict(balance.counts)))
                most = balance.counts.get(domain, 0) - spread.max_skew
                starved = sorted(member for member in balance.topology.members if balance.counts.get(member, 0) <= most)
                imbalance.misplacements[domain] = Misplacement(now, pod.key, node.key, starved[:_STARVED_KEPT])
            if own.key in rollouts and position in rollouts[own.key].imbalances:
                arrivals = rollouts[own.key].imbalances[position].arrivals
                arrivals[domain] = arrivals.get(domain, 0) + 1

    def _balance(self, pod: Pod, spread: Spread, revision: Selector = ()) -> Balance:
        narrowed = replace(spread, selector=(spread.selector or ()) + revision)
        return Balance(CycleState(pod, self.cluster), narrowed)

    def _counts_old_replicas(self, pod: Pod, spread: Spread, others: list[Controller]) -> bool:
        """Return whether the constraint counts replicas of an older revision.

        Also those that began to terminate between the scheduler's decision and its binding.
        """
        if any(self._balance(pod, spread, other.selector).counts for other in others):
            return True
        keys, earlier = {other.key for other in others}, (change.old for change in self.cluster.changes.recent)
        return any(
            isinstance(old, Pod)
            and old.node
            and not old.terminating
            and _replica_set_of(old) in keys
            and matches(spread.selector, old.labels)
            for old in earlier
        )

    def on_change(self, change: Change) -> None:
        if change.kind == "ReplicaSet":
            self._index(change.old, -1)
            self._index(change.new, 1)
        rollouts, record = self.state.rollouts, change.new or change.old
        if not rollouts:
            return
        changed = self._replica_sets.get(_replica_set_of(record)) if isinstance(record, Pod) else record
        if isinstance(changed, Controller):
            keys = rollouts.keys() & {changed.key, *self._revisions.get(_owner_of(changed), ())}
        else:
            keys = set(self.state.episodes) if change.kind == "Node" else set()
        for key in sorted(keys):
            self.review(key)
            if key in rollouts and key not in self.state.episodes:
                self.set_timer(self.context.now + self.timeout, key)

    def on_timer(self, key: str) -> None:
        super().on_timer(key)
        if key in self.state.rollouts and key not in self.state.episodes and self._is_finished(key):
            del self.state.rollouts[key]

    def ending(self, key: str) -> str | None:
        own, episode = self._replica_sets.get(key), self.state.episodes.get(key)
        if own is None or not own.wanted_pods or key not in self.state.rollouts:
            self.state.rollouts.pop(key, None)
            return "The ReplicaSet was replaced, or has no replicas any longer."
        if not (episode and episode.subject) and not self._is_finished(key):
            return "The rollout has not finished."
        return None if self._skew(key) else "The replicas are no longer skewed as the rollout left them."

    def end(self, key: str, ending: str) -> None:
        episode = self.state.episodes.get(key)
        if episode and episode.subject:
            self.state.rollouts.pop(key, None)
        super().end(key, ending)

    def _is_finished(self, key: str) -> bool:
        own = self._replica_sets[key]
        others = self._others(own)
        if any(other.wanted_pods for other in others):
            return False
        return self._placed(own) == own.wanted_pods and not any(map(self._placed, others))

    def _placed(self, replica_set: Controller) -> int:
        term = PodTerm(replica_set.selector, (replica_set.key.partition("/")[0],))
        return sum(self.cluster.pod_index.pod_counts((term,), with_terminating=False).by_node.values())

    def _skew(self, key: str) -> Skew | None:
        """Return the skew between a domain that got a misplaced replica and one that should have had it."""
        rollout = self.state.rollouts[key]
        for position, imbalance in sorted(rollout.imbalances.items()):
            spread = rollout.replica.spec.spread[position]
            balance = self._balance(rollout.replica, spread)
            own = self._balance(rollout.replica, spread, self._replica_sets[key].selector).counts
            for crowded, misplacement in sorted(imbalance.misplacements.items()):
                for starved in filter(balance.topology.members.__contains__, misplacement.starved):
                    had = max(balance.counts.get(starved, 0), imbalance.arrivals.get(starved, 0))
                    if own.get(crowded, 0) - had > spread.max_skew:
                        return Skew(balance, imbalance, crowded, starved)
        return None

    def judge(self, key: str, episode: Episode) -> None:
        rollout, skew = self.state.rollouts[key], self._skew(key)
        assert skew
        spread, counts = skew.balance.spread, skew.balance.counts
        topology, workload = spread.topology_key, workload_of(self.cluster, rollout.replica)
        amount = max(counts.values()) - min(counts.get(member, 0) for member in skew.balance.topology.members)
        shares = ", ".join(f"{counts.get(domain, 0)} in {domain}" for domain in (skew.crowded, skew.starved))
        misplacements = sorted(skew.imbalance.misplacements.values(), key=lambda misplacement: misplacement.time)
        evidence = [
            (
                misplacement.time,
                f"Pod {misplacement.pod} was given {misplacement.node}. "
                "Had only new replicas been counted, that would have broken "
                f"maxSkew, with too few in {topology}={abridged(misplacement.starved)}.",
            )
            for misplacement in misplacements[-_PLACEMENTS_TOLD:]
        ]
        if rollout.since < evidence[0][0]:
            evidence.append((rollout.since, f"Old replicas first let a new one, {rollout.replica.key}, past maxSkew."))
        evidence.append((episode.since, f"The rollout had finished. Its replicas by {topology} are {shares}."))
        kind, _, name = (workload or "").partition("/")
        step = f"matchLabelKeys: [{_REVISION_LABEL}] to the constraint"
        summary = (
            f"The rollout of {kind} {name} left a skew of {amount} over {topology} ({shares}) with maxSkew "
            f"{spread.max_skew}, because old replicas were counted when the new ones were placed."
        )
        draft = Draft(
            self.finding_kind,
            "warning",
            rollout.replica.uid,
            episode.since,
            summary,
            f"Add {step}, so that it counts only the replicas of one revision. That edit starts a rollout, which "
            f"spreads them evenly. Until then, deleting a replica in {topology}={skew.crowded} moves it.",
            evidence,
            cause=f"ReplicaSet/{key}",
            workload=workload,
            recap=summary,
            follow_up=f"Unless that has been done, add {step}, or the next rollout can do the same.",
        )
        self.report(key, draft, None, self._replica_sets[key].uid, Grounds(complete_kinds=("Pod", "Node")))


def _replica_set_of(pod: Pod) -> str:
    kind, _, name = pod.owner.partition("/")
    return f"{pod.namespace}/{name}" if kind == "ReplicaSet" else ""


def _owner_of(replica_set: Controller) -> str:
    return f"{replica_set.key.partition('/')[0]} {replica_set.owner}"
