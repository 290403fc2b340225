"""Detects that a nominee can no longer fit its node, and the room that is held for it keeps another pod off."""

from collections.abc import Hashable

from msgspec import Struct, field

from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.evidence import Grounds
from streams.detectors.sustained_condition import Episode, EpisodeState, SustainedCondition
from streams.findings import STALE_NOMINATION, STUCK_PREEMPTION
from streams.framework.nominations import affected_nominees, end_of_nomination, keeps_off, verdict_without, victims_of
from streams.framework.signature import pod_signature
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import rejection_entry
from streams.timestamps import MINUTE, SECOND, format_clock
from streams.verdicts import FITS, NO_FIT, NodeVerdict

# A change to the node is seen at once. One elsewhere, which affinity and spread can mind, is seen at the next look.
_LOOK_EVERY = 5 * SECOND


class KeptOff(Struct):
    pod: str
    since: int


class State(EpisodeState):
    kept_off: dict[str, KeptOff] = field(default_factory=dict)  # by nominee


class StaleNomination(SustainedCondition[State]):
    """The detector of nominations that hold room in vain, since the nominee would not fit with its victims gone."""

    name = STALE_NOMINATION
    finding_kind = STUCK_PREEMPTION
    state_type = State
    kinds = reads = ("Pod", "Node")
    timeout = MINUTE

    def on_change(self, change: Change) -> None:
        if not (self.cluster.nominees or self.state.episodes):
            return
        old, new = change.old, change.new
        if isinstance(old, Pod) and isinstance(new, Pod) and new.nominated not in ("", old.nominated):
            self.end(change.key, f"The pod was nominated for {new.nominated}.")
        for key in affected_nominees(self.cluster, change):
            self.review(key)
            self._look_again(key)

    def on_timer(self, key: str) -> None:
        self.review(key)
        if episode := self.state.episodes.get(key):
            self._follow_others(key, episode)
        super().on_timer(key)
        self._look_again(key)

    def _look_again(self, key: str) -> None:
        if end_of_nomination(self.cluster, key) is None:
            self.set_timer((self.context.now // _LOOK_EVERY + 1) * _LOOK_EVERY, key)

    def ending(self, key: str) -> str | None:
        if ending := end_of_nomination(self.cluster, key):
            return ending
        verdict, episode = self._verdict(self.cluster.pods[key]).verdict, self.state.episodes.get(key)
        is_reported = episode is not None and episode.subject
        return None if verdict == NO_FIT or (is_reported and verdict != FITS) else "The pod can fit its node again."

    def end(self, key: str, ending: str) -> None:
        self.state.kept_off.pop(key, None)
        super().end(key, ending)

    def _verdict(self, nominee: Pod) -> NodeVerdict:
        return verdict_without(self.cluster, nominee, nominee.nominated, victims_of(self.cluster, nominee))

    def _follow_others(self, key: str, episode: Episode) -> None:
        """Note a pod that the nomination keeps off. Most episodes end too soon for that to be worth a search."""
        context, nominee, known = self.context, self.cluster.pods[key], self.state.kept_off.get(key)
        is_early = context.now < episode.since + self.timeout - context.setup.grace - _LOOK_EVERY
        if is_early or context.watches.clear_since(self.reads) is None:
            return
        if (
            known
            and known.pod in self.cluster.pending
            and keeps_off(self.cluster, nominee, self.cluster.pending[known.pod])
        ):
            return
        classes: dict[Hashable, Pod] = {}
        for _, pod in sorted(self.cluster.pending.items()):
            if pod.rejection is not None and not pod.terminating:
                classes.setdefault(pod_signature(pod), pod)
        if other := next((pod for pod in classes.values() if keeps_off(self.cluster, nominee, pod)), None):
            self.state.kept_off[key] = KeptOff(other.key, context.now)
        elif episode.subject:
            self.end(key, "The nomination no longer keeps any pod off the node.")
        else:
            self.state.kept_off.pop(key, None)

    def judge(self, key: str, episode: Episode) -> None:
        context, pod, kept_off = self.context, self.cluster.pods[key], self.state.kept_off.get(key)
        if (
            not kept_off
            or context.now < kept_off.since + context.setup.grace
            or self.findings.is_reported("scheduler-down", "")
        ):
            return
        node, other = pod.nominated, self.cluster.pods[kept_off.pod]
        obstacle = next(reason.message for reason in self._verdict(pod).reasons if reason.doubt is None)
        evidence = [
            (episode.since, f"From here on, the pod would not fit {node} even with every victim gone."),
            (kept_off.since, f"Pod {other.key} is pending, and would fit {node} but for the nomination."),
            (context.now, f"The pod is still nominated for {node}, where this is in its way: {obstacle}."),
        ]
        if pod.rejection:
            evidence.append(rejection_entry(context.now, pod))
        namespace, _, name = key.partition("/")
        draft = Draft(
            self.finding_kind,
            "warning",
            f"{other.uid} {context.version_of(pod)}",
            episode.since,
            f"The nomination of pod {key} is stale: it has not fitted {node} since {format_clock(episode.since)}, "
            f"even with every victim gone ({obstacle}), and it holds room that {other.key} could use.",
            f"Delete and recreate {key}, which releases the room. To keep the pod, clear its nomination instead: "
            f"kubectl patch pod -n {namespace} {name} --subresource=status "
            """-p '{"status":{"nominatedNodeName":null}}'.""",
            evidence,
            node=node,
            reason=STALE_NOMINATION,
            recap=f"Pod {key} stayed nominated for {node} when it could no longer fit there, and kept {other.key} off.",
        )
        grounds = Grounds(inaction=self.scheduler_inaction(pod, episode.since), assumes_stock_queue=True)
        self.report(key, draft, pod, f"{pod.uid} {STALE_NOMINATION}", grounds)
