"""A workload has had pods pending, or refused at creation, for two minutes. The finding carries the diagnosis."""

from collections.abc import Collection

from msgspec import Struct

from streams.detection.detector import Detector
from streams.detection.open_findings import Draft
from streams.diagnosis.diagnoser import Diagnoser
from streams.diagnosis.workloads import CONTROLLER_KINDS, refusal_of
from streams.kinds.event import Refusal
from streams.kinds.pod import Pod
from streams.kinds.template import Template
from streams.state import Change
from streams.state.workloads import chain_from, workload_of
from streams.timestamps import MINUTE, SECOND, format_clock, parse_time
from streams.verdicts import FITS
from streams.waits.causes import fault_of
from streams.wording import abridged

_LIMIT = 2 * MINUTE
# A stall that a list reveals may be old, but the other kinds' lists must come in before it can be diagnosed.
_FIRST_SIGHT = 30 * SECOND
_REFUSAL_CHECK = 15 * SECOND
# Freed room suits a stalled pod until another takes it, and a diagnosis made then would say only that it fits.
_PATIENCE_WITH_FIT = 20 * SECOND
_RETRY_AFTER = 3 * SECOND
# A diagnosis judges every node several times over, so a large cluster's are spread out in time.
_PAUSE_PER_NODE = SECOND // 1000


class Stall(Struct):
    since: int
    due: int
    pods: dict[str, None] = {}  # the pending ones, oldest first
    refused: dict[str, None] = {}  # the controllers that could not create a pod


class Memory(Struct):
    stalls: dict[str, Stall] = {}  # by workload
    workloads: dict[str, str] = {}  # by pending pod
    next_look: int | None = None
    next_diagnosis: int = 0


class StalledWorkload(Detector[Memory]):
    name = "stalled-workload"
    memory_type = Memory
    kinds = ("Pod", *CONTROLLER_KINDS)

    def on_change(self, change: Change) -> None:
        if change.kind == "Pod":
            pod = self.state.pending.get(change.key)
            if pod is None or pod.terminating:
                self._forget(change.key)
            elif pod.owner and change.key not in self.memory.workloads:
                self._note_pending(pod, _created(pod, change.time) if change.listed else change.time)
        elif isinstance(change.new, Template) and change.new.refusal:
            self._note_refused(f"{change.kind}/{change.key}", change.time)

    def on_refusal(self, refusal: Refusal) -> None:
        stall = self.memory.stalls.get(chain_from(self.state, refusal.controller)[-1])
        is_known = stall is not None and refusal.controller in stall.refused
        if not is_known and self.context.refusals.holds_up(self.state, refusal.controller, self.context.now):
            self._note_refused(refusal.controller, min(refusal.first, self.context.now))

    def on_visible(self, kinds: Collection[str]) -> None:
        # A pod that was listed before its Job shows only now that it belongs to a CronJob.
        for key, workload in sorted(self.memory.workloads.items()):
            pod = self.state.pods[key]
            if workload_of(self.state, pod) != workload and not self.context.is_open(self.name, workload):
                since = self.memory.stalls[workload].since
                self._forget(key)
                self._note_pending(pod, since)
        if self.memory.stalls:
            self._look_at(self.context.now + SECOND)

    def on_deadline(self, key: str) -> None:
        context, memory = self.context, self.memory
        memory.next_look, diagnoser = None, None
        if context.visibility.clear_since(("Pod", "Node")) is None:
            return
        for workload, stall in sorted(memory.stalls.items(), key=lambda each: (each[1].due, each[0])):
            if (stall.refused and not self._goes_on(workload, stall)) or context.is_open(self.name, workload):
                continue
            if context.now < (due := max(stall.due, memory.next_diagnosis)):
                self._look_at(due)
                continue
            self._look_at(context.now + _LIMIT)  # for the others, should this diagnosis fail
            stall.due, memory.next_diagnosis = context.now + _LIMIT, context.now + self._pause
            diagnoser = diagnoser or Diagnoser(context, context.findings.open.values(), most_remedies=1)
            self._report(workload, stall, diagnoser)

    @property
    def _pause(self) -> int:
        return len(self.state.nodes) * _PAUSE_PER_NODE

    def _stall_of(self, workload: str, since: int) -> Stall:
        due = max(since + _LIMIT, self.context.now + _FIRST_SIGHT)
        stall = self.memory.stalls.setdefault(workload, Stall(since, due))
        stall.since, stall.due = min(stall.since, since), min(stall.due, due)
        self._look_at(due)
        return stall

    def _note_pending(self, pod: Pod, since: int) -> None:
        if workload := workload_of(self.state, pod):
            self.memory.workloads[pod.key] = workload
            self._stall_of(workload, since).pods[pod.key] = None

    def _note_refused(self, controller: str, since: int) -> None:
        self._stall_of(chain_from(self.state, controller)[-1], since).refused[controller] = None
        self._look_at(self.context.now + _REFUSAL_CHECK)

    def _forget(self, key: str) -> None:
        if workload := self.memory.workloads.pop(key, None):
            stall = self.memory.stalls[workload]
            del stall.pods[key]
            if not (stall.pods or stall.refused):
                self._end(workload, "It has no pending pod left.")

    def _goes_on(self, workload: str, stall: Stall) -> bool:
        """Drops the refusals that are over. No event marks their end."""
        refusals, now = self.context.refusals, self.context.now
        stall.refused = {each: None for each in stall.refused if refusals.holds_up(self.state, each, now)}
        if stall.refused:
            self._look_at(now + _REFUSAL_CHECK)
        elif not stall.pods:
            self._end(workload, "Its pods are no longer refused, and none is pending.")
        return bool(stall.refused or stall.pods)

    def _end(self, workload: str, ending: str) -> None:
        del self.memory.stalls[workload]
        self.context.resolve(self.name, workload, ending)

    def _look_at(self, time: int) -> None:
        """One timer serves all workloads, since nearly every one has its pods placed at once."""
        if self.memory.next_look is None or time < self.memory.next_look:
            self.memory.next_look = time
            self.wake_at(time, "")

    def _report(self, workload: str, stall: Stall, diagnoser: Diagnoser) -> None:
        context, pods = self.context, [self.state.pods[key] for key in stall.pods]
        evidence = [(stall.since, f"From here on {workload} has had pods pending or refused without a break.")]
        if pods:
            evidence.append((context.now, f"Pending pods: {len(pods):,} ({abridged(list(stall.pods))})."))
        summary, cause = refusal_of(context, workload) if stall.refused else None, None
        advice = "Remove what refuses its pods. The controller then creates them by itself, within 17 minutes."
        if summary is None and pods:
            # One that the scheduler has rejected says more than one that waits for its turn.
            pod = next((pod for pod in pods if pod.rejection), pods[0])
            explanation = diagnoser.explain_pod(pod.key)
            may_pass = explanation.verdict == FITS and pod.rejection and not (pod.nominated or fault_of(context, pod))
            if may_pass and context.now < stall.since + _LIMIT + _PATIENCE_WITH_FIT:
                stall.due = context.now + _RETRY_AFTER
                self._look_at(stall.due)
                return
            diagnosis = diagnoser.diagnose(explanation)
            summary, cause = diagnosis.text, diagnosis.cause
            remedy = f"{diagnosis.remedies[0].text}. " if diagnosis.remedies else ""
            advice = f"{remedy}`schedaudit why {workload}` says what is in the way now."
        if summary is None:
            return
        if cause:
            evidence.append((cause.time, cause.sentence))
        draft = Draft(
            self.name,
            "info",
            f"{pods[0].uid if pods else stall.since}",
            stall.since,
            summary,
            advice,
            evidence,
            reason="refused" if stall.refused else "pending",
            cause=cause.name if cause else None,
            workload=workload,
            recap=f"{workload} was stalled from {format_clock(stall.since)}. The diagnosis was: {summary}",
            follow_up="Nothing needs doing now. `schedaudit waits` shows what the stall cost.",
        )
        context.inform(draft._replace(muted=bool(pods) and all(pod.muted for pod in pods)), None, subject=workload)


def _created(pod: Pod, now: int) -> int:
    try:
        return min(parse_time(pod.created), now)
    except ValueError:
        return now
