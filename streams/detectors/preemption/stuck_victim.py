"""Detects that a preemptor waits for a victim that is long past the time by which it was to be gone."""

from msgspec import field

from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.detectors.sustained_condition import Episode, EpisodeState, SustainedCondition
from streams.findings import STUCK_PREEMPTION
from streams.framework.nominations import affected_nominees, end_of_nomination, verdict_without, victims_of
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import rejection_entry
from streams.projections.timers import NEVER
from streams.timestamps import MINUTE, SECOND, format_clock, format_duration, parse_time
from streams.verdicts import FITS, NO_FIT

_REASON = "victim-stuck"
_LOOK_AGAIN = 10 * SECOND
_NODE_TROUBLE = ("node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready")


class State(EpisodeState):
    overdue: dict[str, set[str]] = field(default_factory=dict)  # by reported nominee: its victims' uids
    redated: dict[str, int] = field(default_factory=dict)  # by uid: when a terminating pod's deadline was moved


class StuckVictim(SustainedCondition[State]):
    """The detector of victims that do not go. Its keys are nominees, and the condition holds while one has victims."""

    name = _REASON
    finding_kind = STUCK_PREEMPTION
    state_type = State
    kinds = reads = ("Pod", "Node")
    timeout = MINUTE

    def on_change(self, change: Change) -> None:
        old, new, redated = change.old, change.new, self.state.redated
        if redated and old and not new:
            redated.pop(old.uid, None)
        if not (self.cluster.nominees or self.state.episodes):
            return
        for key in affected_nominees(self.cluster, change):
            if isinstance(old, Pod) and isinstance(new, Pod) and old.deadline not in ("", new.deadline):
                redated[new.uid] = change.time
            self.review(key)

    def ending(self, key: str) -> str | None:
        if ending := end_of_nomination(self.cluster, key):
            return ending
        victims, overdue = victims_of(self.cluster, self.cluster.pods[key]), self.state.overdue.get(key)
        return None if any(overdue is None or pod.uid in overdue for pod in victims) else "The victim has gone."

    def end(self, key: str, ending: str) -> None:
        self.state.overdue.pop(key, None)
        super().end(key, ending)

    def judge(self, key: str, episode: Episode) -> None:
        context, pod = self.context, self.cluster.pods[key]
        victims = victims_of(self.cluster, pod)
        due = {victim.key: self._due(victim) for victim in victims}
        overdue = [victim for victim in victims if due[victim.key] <= context.now]
        if overdue and self._waits_for(pod, overdue, victims):
            overdue.sort(key=lambda victim: (not self._is_marked(victim), due[victim.key]))
            self.state.overdue[key] = {victim.uid for victim in overdue}
            self.report(key, self._draft(pod, overdue, episode), pod, f"{pod.uid} {_REASON}")
        else:
            self.set_timer(
                min([context.now + _LOOK_AGAIN, *(time for time in due.values() if time > context.now)]), key
            )

    def _due(self, victim: Pod) -> int:
        """Return when the victim should be gone.

        The kubelet's last request to delete a pod moves its deadline into the past, a moment before it goes.
        """
        try:
            return max(parse_time(victim.deadline), self.state.redated.get(victim.uid, 0)) + self.timeout
        except ValueError:  # it is marked, and not yet deleted
            return NEVER

    def _is_marked(self, pod: Pod) -> bool:
        return pod.preempted or self.projections.preemptions.row_of(pod) is not None

    def _waits_for(self, pod: Pod, overdue: list[Pod], victims: list[Pod]) -> bool:
        _context, node = self.context, pod.nominated
        punctual = [victim for victim in victims if victim not in overdue]
        if verdict_without(self.cluster, pod, node, punctual).verdict != NO_FIT:
            return False
        return any(map(self._is_marked, overdue)) or verdict_without(self.cluster, pod, node, victims).verdict == FITS

    def _draft(self, pod: Pod, overdue: list[Pod], episode: Episode) -> Draft:
        victim, node, now = overdue[0], pod.nominated, self.context.now
        deadline = parse_time(victim.deadline)
        evidence = [
            (episode.since, f"The pod is nominated for {node}, where {victim.key} is terminating."),
            (deadline, f"The grace period of {victim.key} ended."),
            (now, f"It is still there {format_duration(now - deadline)} later, and the pod does not fit beside it."),
        ]
        if row := self.projections.preemptions.row_of(victim):
            evidence.insert(0, (row.preempted, f"Pod {victim.key} was preempted {row.clause}."))
        if pod.rejection:
            evidence.append(rejection_entry(now, pod))
        is_node_down = any(taint.key in _NODE_TROUBLE for taint in self.cluster.nodes[node].taints)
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
