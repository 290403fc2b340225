"""Detects that a pod preempts again and again, and never gets the room."""

from collections import Counter

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds
from streams.findings import STUCK_PREEMPTION
from streams.framework.nominations import verdict_without
from streams.projections.causes import cause_of, departure
from streams.projections.open_findings import Draft
from streams.rows import PreemptionRow
from streams.timestamps import SECOND, format_clock
from streams.verdicts import FITS
from streams.wording import name_some

_REASON = "loop"
_ROUNDS = 3
_LOOK_AGAIN = 5 * SECOND
_SHORTEST_BACKOFF = SECOND
_ENTRIES_TOLD = 6


class Preemptor(Struct):
    rounds: list[list[PreemptionRow]] = []  # each has the victims of one attempt
    freed: int | None = None  # when the victims of the third were seen to be gone
    is_reported: bool = False


class State(Struct):
    preemptors: dict[str, Preemptor] = {}


class PreemptionLoop(Detector[State]):
    name = "preemption-loop"
    state_type = State
    kinds = ("Pod",)

    def on_change(self, change: Change) -> None:
        old, preemptors = change.old, self.state.preemptors
        if change.key not in preemptors or not isinstance(old, Pod):
            return
        if ending := departure(old, self.cluster.pods.get(change.key)):
            del preemptors[change.key]
            self.reporter.resolve(STUCK_PREEMPTION, f"{old.uid} {_REASON}", ending)

    def on_preemption(self, row: PreemptionRow) -> None:
        if row.preemptor is None or row.preemptor not in self.cluster.pending:
            return
        preemptor = self.state.preemptors.setdefault(row.preemptor, Preemptor())
        rounds = preemptor.rounds
        if preemptor.is_reported:
            return
        if rounds and self._belongs_to(rounds[-1], row):
            rounds[-1].append(row)
        else:
            rounds.append([row])
            if len(rounds) == _ROUNDS:
                self.set_timer(self.context.now + _LOOK_AGAIN, row.preemptor)

    def _belongs_to(self, victims: list[PreemptionRow], row: PreemptionRow) -> bool:
        is_soon = row.preempted - victims[-1].preempted < _SHORTEST_BACKOFF
        return row.node == victims[-1].node and (is_soon or not self._are_gone(victims))

    def _are_gone(self, victims: list[PreemptionRow]) -> bool:
        pods = ((self.cluster.pods.get(row.victim), row.victim_uid) for row in victims)
        return not any(pod and pod.uid == uid and not pod.finished for pod, uid in pods)

    def on_timer(self, key: str) -> None:
        """Report a loop if the pod still waits.

        The third attempt has failed only once its victims have been gone for the grace period.
        """
        context, preemptor = self.context, self.state.preemptors.get(key)
        if preemptor is None or len(preemptor.rounds) < _ROUNDS:
            return
        pod, settled = self.cluster.pods[key], context.now - context.setup.grace
        if preemptor.freed is None and self._are_gone(preemptor.rounds[_ROUNDS - 1]):
            preemptor.freed = context.now
        if (
            preemptor.freed is None
            or preemptor.freed > settled
            or not context.watches.clear_throughout(("Pod",), settled)
            or pod.terminating
            or key in self.cluster.assumed_pods
            or verdict_without(self.cluster, pod, preemptor.rounds[-1][0].node or "").verdict == FITS
        ):
            self.set_timer(context.now + _LOOK_AGAIN, key)
            return
        preemptor.is_reported = True
        grounds = Grounds(("Pod",), assumes_stock_queue=True)
        self.reporter.report(self._draft(pod, preemptor.rounds), pod, grounds, subject=f"{pod.uid} {_REASON}")

    def _arrivals(self, rounds: list[list[PreemptionRow]]) -> list[Change]:
        """Return the bindings of other pods to the nodes where room was made, oldest first."""
        first = {victims[0].node: victims[0].preempted for victims in reversed(rounds)}
        changes = self.cluster.changes.since(rounds[0][0].preempted, ["Pod"])
        return [
            change
            for change in changes
            if isinstance(change.new, Pod)
            and change.is_arrival
            and not change.is_first_sight
            and change.new.node in first
            and change.time >= first[change.new.node]
        ][::-1]

    def _draft(self, pod: Pod, rounds: list[list[PreemptionRow]]) -> Draft:
        arrivals, began = self._arrivals(rounds), rounds[0][0].preempted
        evidence = [
            (victims[0].preempted, f"It preempted {name_some(row.victim for row in victims)} on {victims[0].node}.")
            for victims in rounds[:_ENTRIES_TOLD]
        ]
        evidence += [(change.time, cause_of(change).sentence) for change in arrivals[:_ENTRIES_TOLD]]
        evidence.append((self.context.now, "The pod is still unbound, though the victims of three attempts are gone."))
        taker, advice = _taker(pod, arrivals)
        room = f"the room that was freed for it on {name_some({victims[0].node or '' for victims in rounds})}"
        times = f"{len(rounds)} times since {format_clock(began)}"
        why = f"{taker} keeps taking {room}" if taker else f"it never gets {room}"
        return Draft(
            STUCK_PREEMPTION,
            "warning",
            rounds[_ROUNDS - 1][0].victim_uid,
            began,
            f"Pod {pod.key} has preempted {times} and is still pending: {why}.",
            f"{advice}. Until then every attempt evicts more pods for nothing.",
            evidence,
            reason=_REASON,
            recap=f"Pod {pod.key} preempted at least {len(rounds)} times, and {taker or 'something else'} took {room}.",
            follow_up=f"This pod needs nothing more. To keep it from recurring: {advice[0].lower()}{advice[1:]}.",
        )


def _taker(preemptor: Pod, arrivals: list[Change]) -> tuple[str, str]:
    """Return who most often took the room, if that was seen, and what to do about it."""
    takers: Counter[tuple[str, str]] = Counter()
    for change in arrivals:
        assert isinstance(change.new, Pod)
        spec = change.new.spec
        if change.old is None:
            advice = "Stop what creates pods with nodeName there, or keep the pod off that node"
            takers["a pod that was created with nodeName", advice] += 1
        elif spec.scheduler != preemptor.spec.scheduler:
            advice = f"Give '{spec.scheduler}' nodes of its own, or run it as a profile of the pod's scheduler"
            takers[f"the scheduler '{spec.scheduler}'", advice] += 1
        elif spec.priority >= preemptor.spec.priority:
            advice = f"Add capacity, or raise the pod's priority above {spec.priority}"
            takers[f"a pod of priority {spec.priority}", advice] += 1
    unknown = ("", "Read the pod's rejections for what eviction does not cure, or set its preemptionPolicy to Never")
    return takers.most_common(1)[0][0] if takers else unknown
