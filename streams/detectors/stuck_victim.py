"""A preemptor waits for a victim that is long past the time by which it was to be gone."""

from collections.abc import Mapping
from typing import Any

from msgspec import field

from streams.detection.deadlines import NEVER
from streams.detection.detector import Detector
from streams.detection.journal import rejection_entry
from streams.detection.lasting_fault import Episode, EpisodeMemory, LastingFault
from streams.detection.nominees import (
    PATIENCE,
    STUCK_PREEMPTION,
    end_of_nomination,
    nominees_concerned,
    verdict_without,
    victims_of,
)
from streams.detection.open_findings import Draft
from streams.detectors.preemptions import preemptions_in
from streams.kinds.pod import Pod
from streams.state import Change
from streams.timestamps import SECOND, format_clock, format_duration, parse_time
from streams.verdicts import FITS, NO_FIT

_REASON = "victim-stuck"
_LOOK_AGAIN = 10 * SECOND
_NODE_TROUBLE = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


class Memory(EpisodeMemory):
    overdue: dict[str, set[str]] = field(default_factory=dict)  # by reported nominee: its victims' uids
    redated: dict[str, int] = field(default_factory=dict)  # by uid: when a terminating pod's deadline was moved


class StuckVictim(LastingFault[Memory]):
    """Its keys are nominees. An episode lasts for as long as one has victims."""

    name = _REASON
    finding_kind = STUCK_PREEMPTION
    memory_type = Memory
    kinds = reads = ("Pod", "Node")
    patience = PATIENCE

    def connect(self, detectors: Mapping[str, Detector[Any]]) -> None:
        self._preemptions = preemptions_in(detectors)

    def on_change(self, change: Change) -> None:
        old, new, redated = change.old, change.new, self.memory.redated
        if redated and old and not new:
            redated.pop(old.uid, None)
        if not (self.state.nominees or self.memory.episodes):
            return
        for key in nominees_concerned(self.state, change):
            if isinstance(old, Pod) and isinstance(new, Pod) and old.deadline not in ("", new.deadline):
                redated[new.uid] = change.time
            self.review(key)

    def ending(self, key: str) -> str | None:
        if ending := end_of_nomination(self.context, key):
            return ending
        victims, overdue = victims_of(self.state, self.state.pods[key]), self.memory.overdue.get(key)
        return None if any(overdue is None or pod.uid in overdue for pod in victims) else "The victim has gone."

    def end(self, key: str, ending: str) -> None:
        self.memory.overdue.pop(key, None)
        super().end(key, ending)

    def judge(self, key: str, episode: Episode) -> None:
        context, pod = self.context, self.state.pods[key]
        victims = victims_of(self.state, pod)
        due = {each.key: self._due(each) for each in victims}
        overdue = [each for each in victims if due[each.key] <= context.now]
        if overdue and self._waits_for(pod, overdue, victims):
            overdue.sort(key=lambda each: (not self._is_marked(each), due[each.key]))
            self.memory.overdue[key] = {each.uid for each in overdue}
            self.report(key, self._draft(pod, overdue, episode), pod, f"{pod.uid} {_REASON}")
        else:
            self.wake_at(min([context.now + _LOOK_AGAIN, *(time for time in due.values() if time > context.now)]), key)

    def _due(self, victim: Pod) -> int:
        """The kubelet's last request to delete a pod moves its deadline into the past, a moment before it goes."""
        try:
            return max(parse_time(victim.deadline), self.memory.redated.get(victim.uid, 0)) + PATIENCE
        except ValueError:  # it is marked, and not yet deleted
            return NEVER

    def _is_marked(self, pod: Pod) -> bool:
        return pod.preempted or self._preemptions.row_of(pod) is not None

    def _waits_for(self, pod: Pod, overdue: list[Pod], victims: list[Pod]) -> bool:
        context, node = self.context, pod.nominated
        punctual = [each for each in victims if each not in overdue]
        if verdict_without(context, pod, node, punctual).verdict != NO_FIT:
            return False
        return any(map(self._is_marked, overdue)) or verdict_without(context, pod, node, victims).verdict == FITS

    def _draft(self, pod: Pod, overdue: list[Pod], episode: Episode) -> Draft:
        victim, node, now = overdue[0], pod.nominated, self.context.now
        deadline = parse_time(victim.deadline)
        evidence = [
            (episode.since, f"The pod is nominated for {node}, where {victim.key} is terminating."),
            (deadline, f"The grace period of {victim.key} ended."),
            (now, f"It is still there {format_duration(now - deadline)} later, and the pod does not fit beside it."),
        ]
        if row := self._preemptions.row_of(victim):
            evidence.insert(0, (row.preempted, f"Pod {victim.key} was preempted {row.clause}."))
        if pod.rejection:
            evidence.append(rejection_entry(now, pod))
        is_node_down = any(taint.key in _NODE_TROUBLE for taint in self.state.nodes[node].taints)
        action = (
            f"Bring back the kubelet on {node}, which is not ready, or delete the node"
            if is_node_down
            else f"Clear what holds {victim.key}: a finalizer, a volume that will not unmount, or the kubelet on {node}"
        )
        namespace, _, name = victim.key.partition("/")
        victims = f"its victim {victim.key}" + (f" (and {len(overdue) - 1} more)" if len(overdue) > 1 else "")
        return Draft(
            self.finding_kind,
            "warning",
            f"{victim.uid} {self.context.version_of(pod)}",
            deadline,
            f"Pod {pod.key} is nominated for {node} and waits for {victims}, which is still terminating although its "
            f"grace period ended at {format_clock(deadline)}.",
            f"{action}. Once its containers have stopped, kubectl delete pod -n {namespace} {name} --force frees the "
            "room. The scheduler does not preempt on another node while it waits.",
            evidence,
            node=node,
            reason=_REASON,
            cause=f"Pod/{victim.key}",
            recap=f"Pod {pod.key} waited on {node} for {victims}, which stayed past its grace period.",
            follow_up=f"Find out what held {victim.key}, since the next victim of its kind may stay too.",
        )
