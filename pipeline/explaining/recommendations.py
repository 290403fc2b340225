"""For each cause of waiting, the one thing that would have saved the most.

The sums say which resource, gate or workload cost the most. The state at a moment of that wait says what to do.
"""

from collections.abc import Callable, Hashable, Sequence
from math import ceil

from msgspec import Struct

from pipeline.explaining.wait_profile import WaitProfile, WaitTotal, seconds_by
from streams.model import (
    Processor,
    SchedulingCycle,
    amount_held,
    belongs_to_its_node,
    kueue_workloads_of,
    pod_signature,
)
from streams.objects import Node, Pod, format_amount
from streams.timestamps import MINUTE, SECOND, format_clock, format_duration, parse_time
from streams.verdicts import STUCK, UNKNOWN, Outlook
from streams.wording import counted

# To fold on this far is quicker than to start again from a snapshot.
_FOLD_ON = 30 * MINUTE
_MOST_POOLS = 3
_FOR_UNKNOWN = {
    "before-history": "These pods were waiting before the history began. Keep `schedaudit run` going to see such time.",
    "blind": "A watch was down, or the input is incomplete. `schedaudit sql gaps` says which, and when.",
    "other-scheduler": "These pods are another scheduler's. If it has kube-scheduler's rules, pass --scheduler-name.",
    "terminating": "These pods were being deleted, and a finalizer kept them.",
}


class Recommendation(Struct, frozen=True):
    text: str
    seconds: float  # the part of the cause's time that the text is about


class Recommendations:
    def __init__(self, profile: WaitProfile) -> None:
        self._profile = profile
        self._history, self._cluster = profile.history, profile.cluster
        self._processor: Processor | None = None
        self._time = 0

    def by_cause(self) -> dict[str, Recommendation]:
        finders: dict[str, Callable[[list[WaitTotal]], Recommendation]] = {
            "admission": self._admission,
            "gated": self._gate,
            "scheduler-fault": self._fault,
            "autoscaler-fault": self._fault,
            "node-startup": self._node_startup,
            "volume": self._volume,
            "preemption": self._victims,
            "queue": self._queue,
            "capacity": self._more_nodes,
            "unknown": self._unknown,
        }
        totals: dict[str, list[WaitTotal]] = {}
        for total in self._profile.totals:
            totals.setdefault(total.cause, []).append(total)
        # In the order of time, so that the state is folded forward once.
        causes = sorted(totals, key=lambda cause: (cause == "capacity", totals[cause][0].middle))
        return {cause: finders.get(cause, self._diagnosis)(totals[cause]) for cause in causes}

    def _diagnosis(self, totals: Sequence[WaitTotal], time: int | None = None) -> Recommendation:
        """Diagnose the workload that waited most, by default in the middle of its longest wait."""
        worst = totals[0]
        processor = self._state_at(time or worst.middle)
        if processor is None or worst.pod not in processor.cluster.pending:
            return Recommendation(f"{worst.workload} waited most, at a time that retention has dropped.", worst.seconds)
        diagnosis = processor.diagnoser().diagnose_pod(worst.pod)
        text = f"{worst.workload} waited most. At {format_clock(self._time)}, {diagnosis.text}"
        if worst.cause == "fragmentation" and len(diagnosis.remedies) > 1:  # the room is there, so it may do to move
            text += f" Or: {diagnosis.remedies[1].text}."
        return Recommendation(text, worst.seconds)

    def _diagnosis_if(self, worst: WaitTotal, *outlooks: Outlook) -> Recommendation | None:
        """Diagnose a wait if it had one of these outlooks, which may show only late in it."""
        for time in (worst.middle, max(worst.ended - SECOND, worst.middle)):
            processor = self._state_at(time)
            pod = processor.cluster.pending.get(worst.pod or "") if processor else None
            if processor and pod and processor.diagnoser().diagnose_pod(pod.key).outlook in outlooks:
                return self._diagnosis([worst], time)
        return None

    def _volume(self, totals: Sequence[WaitTotal]) -> Recommendation:
        worst = totals[0]
        processor = self._state_at(worst.middle)
        if processor is None or worst.pod not in processor.cluster.pending or worst.detail != "provisioning":
            return self._diagnosis(totals)
        claims = filter(None, map(processor.cluster.claims.get, processor.cluster.pending[worst.pod].claims))
        classes = ", ".join(sorted({claim.storage_class for claim in claims if not claim.is_bound}))
        text = (
            f"{worst.workload} waited most. A pod waited up to {_length(worst)} for its volume. "
            f"Speed up the provisioner of the storage class {classes}, or create its volumes beforehand."
        )
        return self._diagnosis_if(worst, STUCK) or Recommendation(text, worst.seconds)

    def _more_nodes(self, totals: Sequence[WaitTotal]) -> Recommendation:
        resource, seconds = _largest("detail", totals)
        peak = self._profile.query("peak", resource=resource)
        processor = self._state_at(peak[0][0]) if peak else None
        pods = list(filter(None, (processor.cluster.pending.get(key) for _, key in peak))) if processor else []
        by_node = _by_node_to_add(processor, pods, resource) if processor else {}
        if processor is None or not by_node:
            return self._diagnosis(totals)
        asked = {name: sum(amount_held(pod, resource) for pod in its_pods) for name, its_pods in by_node.items()}
        names = sorted(by_node, key=lambda name: (-asked[name], name))
        clauses = []
        for name in names[:_MOST_POOLS]:
            count = ceil(asked[name] / processor.cluster.nodes[name].allocatable[resource])
            clauses.append(
                f"{counted(len(by_node[name]), 'pod')} waited for {format_amount(resource, asked[name])} {resource}, "
                f"which takes at least {counted(count, 'node')} like {name}"
            )
        if others := sum(len(by_node[name]) for name in names[_MOST_POOLS:]):
            clauses.append(f"{counted(others, 'pod')} waited for other nodes")
        text = f"Add {resource}: at the peak, at {format_clock(self._time)}, {'; '.join(clauses)}."
        return Recommendation(text, seconds)

    def _node_startup(self, totals: Sequence[WaitTotal]) -> Recommendation:
        pool, seconds = _largest("detail", totals)
        held = [total for total in totals if total.detail == pool]
        pods, longest = _pod_count(held), max(held, key=lambda total: total.length)
        where = f"the pool {pool}" if pool else "the autoscaler's pools"
        text = (
            f"Keep spare room in {where}, as with placeholder pods of low priority, or have new nodes start sooner: "
            f"{counted(pods, 'pod')} waited for one, {format_duration(round(seconds / pods * SECOND))} on average "
            f"and up to {_length(longest)}."
        )
        return self._diagnosis_if(held[0], STUCK, UNKNOWN) or Recommendation(text, seconds)

    def _gate(self, totals: Sequence[WaitTotal]) -> Recommendation:
        gate, seconds = _largest("detail", totals)
        held = [total for total in totals if total.detail == gate]
        pods = counted(_pod_count(held), "pod")
        longest = max(held, key=lambda total: total.length)
        text = f"Have the scheduling gate {gate} removed sooner: it held {pods}, for up to {_length(longest)}."
        return Recommendation(f"{text} {held[0].workload} waited most.", seconds)

    def _admission(self, totals: Sequence[WaitTotal]) -> Recommendation:
        worst, text = totals[0], f"{totals[0].workload} waited most."
        processor = self._state_at(worst.middle)
        if processor and (workloads := kueue_workloads_of(processor.cluster, worst.workload)):
            open_then = self._history.findings(self._cluster, since=self._time, until=self._time)
            diagnosis = processor.diagnoser(open_then).diagnose_admission(workloads[0])
            text += f" At {format_clock(self._time)}, {diagnosis.text}"
        return Recommendation(text, worst.seconds)

    def _fault(self, totals: Sequence[WaitTotal]) -> Recommendation:
        kind, seconds = _largest("detail", totals)
        worst = next(total for total in totals if total.detail == kind)
        found = self._history.findings(self._cluster, kinds=[kind], since=worst.middle, until=worst.middle)
        about_it = (each for each in found if each.pod in (None, worst.pod) or each.workload == worst.workload)
        finding = next((each for each in about_it if each.severity != "info"), None)
        text = f"Alert on {kind} findings, and act on them as they come."
        if finding:
            text += f" The longest was {finding.id[:8]}: {finding.summary}"
        return Recommendation(text, seconds)

    def _victims(self, totals: Sequence[WaitTotal]) -> Recommendation:
        for victims, seconds, longest in self._profile.query("slow_victims"):
            took = format_duration(round(longest * SECOND))
            advice = "or lower their terminationGracePeriodSeconds"
            return Recommendation(
                f"Have the pods of {victims} stop sooner, {advice}: as victims they took up to {took}.", seconds
            )
        return self._diagnosis(totals)

    def _queue(self, totals: Sequence[WaitTotal]) -> Recommendation:
        profile, seconds = self._profile, sum(total.seconds for total in totals)
        longest = max(totals, key=lambda total: total.length)
        backlogs = self._history.findings(
            self._cluster, kinds=["scheduler-backlog"], since=longest.began, until=longest.ended
        )
        if not backlogs:
            return Recommendation(
                f"Nothing: no backlog was seen, and the longest wait for a turn was {_length(longest)}.", 0
            )
        began = format_clock(max(parse_time(backlogs[0].since), profile.since or 0))
        text = (
            f"Raise the scheduler's clientConnection.qps and burst, or keep pods that cannot fit out of its queue: "
            f"it had a backlog from {began}, in which {longest.pod} waited {_length(longest)} for its turn."
        )
        return Recommendation(text, seconds)

    def _unknown(self, totals: Sequence[WaitTotal]) -> Recommendation:
        detail, seconds = _largest("detail", totals)
        if detail in _FOR_UNKNOWN:
            return Recommendation(_FOR_UNKNOWN[detail], seconds)
        return self._diagnosis([total for total in totals if total.detail == detail])

    def _state_at(self, time: int) -> Processor | None:
        """None for a time before the history."""
        if time < self._history.span(self._cluster)[0]:
            return None
        if self._processor and self._time <= time <= self._time + _FOLD_ON:
            for event in self._history.events(self._cluster, since=self._time + 1, until=time, skip_inert=True):
                self._processor.apply(event)
        else:
            self._processor = self._history.processor_at(self._cluster, time, detect=False)
        self._time = time
        return self._processor


def _length(total: WaitTotal) -> str:
    length = total.length
    return format_duration(length) if length >= SECOND else f"{length / 1000:.0f} ms"


def _largest(field: str, totals: Sequence[WaitTotal]) -> tuple[str, float]:
    return next(iter(seconds_by(field, totals).items()))


def _pod_count(totals: Sequence[WaitTotal]) -> int:
    return len({pod for total in totals for pod in total.pods})


def _by_node_to_add(processor: Processor, pods: Sequence[Pod], resource: str) -> dict[str, list[Pod]]:
    """Return the pods that a new node would help, by the name of a node that it should be like."""
    alike: dict[Hashable, list[Pod]] = {}
    for pod in pods:
        if not belongs_to_its_node(pod):
            alike.setdefault(pod_signature(pod), []).append(pod)
    by_node: dict[str, list[Pod]] = {}
    for replicas in alike.values():
        if node := _commonest_node(processor, replicas[0], resource):
            by_node.setdefault(node.key, []).extend(replicas)
    return by_node


def _commonest_node(processor: Processor, pod: Pod, resource: str) -> Node | None:
    """Return a node of the commonest size among the eligible ones that the pod would fit if they were empty."""
    cycle = SchedulingCycle(pod, processor.cluster)
    by_size: dict[int, list[Node]] = {}
    for node in map(processor.cluster.nodes.__getitem__, cycle.eligible_nodes().names):
        if all(amount <= node.allocatable.get(name, 0) for name, amount in cycle.needs):
            by_size.setdefault(node.allocatable.get(resource, 0), []).append(node)
    alike = max((nodes for size, nodes in sorted(by_size.items()) if size), key=len, default=[])
    return min(alike, key=lambda node: node.key, default=None)
