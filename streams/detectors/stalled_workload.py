"""Detects a workload whose pods have been pending, or refused at creation, for two minutes, and diagnoses it."""

from collections.abc import Collection

from msgspec import Struct

from streams.api.controllers import Controller
from streams.api.event import FailedCreate
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.cache.workloads import chain_from, workload_of
from streams.detectors.detector import Detector
from streams.explain.diagnoser import Diagnoser
from streams.explain.workloads import CONTROLLER_KINDS, Workloads
from streams.projections.open_findings import Draft
from streams.projections.waits.causes import fault_of
from streams.timestamps import MINUTE, SECOND, format_clock, time_or
from streams.verdicts import FITS
from streams.wording import abridged

_LIMIT = 2 * MINUTE
# A stall that a list reveals may be old, but the other kinds' lists must come in before it can be diagnosed.
_FIRST_SIGHT = 30 * SECOND
_REFUSAL_CHECK = 15 * SECOND
# Freed room suits a stalled pod until another takes it, and a diagnosis made then would say only that it fits.
_TIMEOUT_WITH_FIT = 20 * SECOND
_RETRY_AFTER = 3 * SECOND
# A diagnosis judges every node several times over, so a large cluster's are spread out in time.
_PAUSE_PER_NODE = SECOND // 1000


class Stall(Struct):
    since: int
    due: int
    pods: dict[str, None] = {}  # the pending ones, oldest first
    refused: dict[str, None] = {}  # the controllers that could not create a pod


class State(Struct):
    stalls: dict[str, Stall] = {}  # by workload
    workloads: dict[str, str] = {}  # by pending pod
    next_look: int | None = None
    next_diagnosis: int = 0


class StalledWorkload(Detector[State]):
    name = "stalled-workload"
    state_type = State
    kinds = ("Pod", *CONTROLLER_KINDS)

    def on_change(self, change: Change) -> None:
        if change.kind == "Pod":
            pod = self.cluster.pending.get(change.key)
            if pod is None or pod.terminating:
                self._forget(change.key)
            elif pod.owner and change.key not in self.state.workloads:
                self._note_pending(
                    pod, min(time_or(pod.created, change.time), change.time) if change.listed else change.time
                )
        elif isinstance(change.new, Controller) and change.new.refusal:
            self._note_refused(f"{change.kind}/{change.key}", change.time)

    def on_failed_create(self, refusal: FailedCreate) -> None:
        stall = self.state.stalls.get(chain_from(self.cluster, refusal.controller)[-1])
        is_known = stall is not None and refusal.controller in stall.refused
        if not is_known and self.context.failed_creates.holds_up(self.cluster, refusal.controller, self.context.now):
            self._note_refused(refusal.controller, min(refusal.first, self.context.now))

    def on_visible(self, kinds: Collection[str]) -> None:
        # A pod that was listed before its Job shows only now that it belongs to a CronJob.
        for key, workload in sorted(self.state.workloads.items()):
            pod = self.cluster.pods[key]
            if workload_of(self.cluster, pod) != workload and not self.findings.is_open(self.name, workload):
                since = self.state.stalls[workload].since
                self._forget(key)
                self._note_pending(pod, since)
        if self.state.stalls:
            self._look_at(self.context.now + SECOND)

    def on_timer(self, key: str) -> None:
        context, state = self.context, self.state
        state.next_look, diagnoser = None, None
        if context.watches.clear_since(("Pod", "Node")) is None:
            return
        for workload, stall in sorted(state.stalls.items(), key=lambda item: (item[1].due, item[0])):
            if (stall.refused and not self._goes_on(workload, stall)) or self.findings.is_open(self.name, workload):
                continue
            if context.now < (due := max(stall.due, state.next_diagnosis)):
                self._look_at(due)
                continue
            self._look_at(context.now + _LIMIT)  # for the others, should this diagnosis fail
            stall.due, state.next_diagnosis = context.now + _LIMIT, context.now + self._pause
            diagnoser = diagnoser or Diagnoser(context, context.findings.open.values(), most_remedies=1)
            self._report(workload, stall, diagnoser)

    @property
    def _pause(self) -> int:
        return len(self.cluster.nodes) * _PAUSE_PER_NODE

    def _stall_of(self, workload: str, since: int) -> Stall:
        due = max(since + _LIMIT, self.context.now + _FIRST_SIGHT)
        stall = self.state.stalls.setdefault(workload, Stall(since, due))
        stall.since, stall.due = min(stall.since, since), min(stall.due, due)
        self._look_at(due)
        return stall

    def _note_pending(self, pod: Pod, since: int) -> None:
        if workload := workload_of(self.cluster, pod):
            self.state.workloads[pod.key] = workload
            self._stall_of(workload, since).pods[pod.key] = None

    def _note_refused(self, controller: str, since: int) -> None:
        self._stall_of(chain_from(self.cluster, controller)[-1], since).refused[controller] = None
        self._look_at(self.context.now + _REFUSAL_CHECK)

    def _forget(self, key: str) -> None:
        if workload := self.state.workloads.pop(key, None):
            stall = self.state.stalls[workload]
            del stall.pods[key]
            if not (stall.pods or stall.refused):
                self._end(workload, "It has no pending pod left.")

    def _goes_on(self, workload: str, stall: Stall) -> bool:
        """Drop the refusals that are over. No event marks their end."""
        refusals, now = self.context.failed_creates, self.context.now
        stall.refused = {
            controller: None for controller in stall.refused if refusals.holds_up(self.cluster, controller, now)
        }
        if stall.refused:
            self._look_at(now + _REFUSAL_CHECK)
        elif not stall.pods:
            self._end(workload, "Its pods are no longer refused, and none is pending.")
        return bool(stall.refused or stall.pods)

    def _end(self, workload: str, ending: str) -> None:
        del self.state.stalls[workload]
        self.reporter.resolve(self.name, workload, ending)

    def _look_at(self, time: int) -> None:
        """Have the workload checked at that time.

        One timer serves all workloads, since nearly every one has its pods placed at once.
        """
        if self.state.next_look is None or time < self.state.next_look:
            self.state.next_look = time
            self.set_timer(time, "")

    def _report(self, workload: str, stall: Stall, diagnoser: Diagnoser) -> None:
        context, pods = self.context, [self.cluster.pods[key] for key in stall.pods]
        evidence = [(stall.since, f"From here on {workload} has had pods pending or refused without a break.")]
        if pods:
            evidence.append((context.now, f"Pending pods: {len(pods):,} ({abridged(list(stall.pods))})."))
        summary, cause = Workloads(context).refusal_of(workload) if stall.refused else None, None
        advice = "Remove what refuses its pods. The controller then creates them by itself, within 17 minutes."
        if summary is None and pods:
            # One that the scheduler has rejected says more than one that waits for its turn.
            pod = next((pod for pod in pods if pod.rejection), pods[0])
            explanation = diagnoser.explain_pod(pod.key)
            may_pass = explanation.verdict == FITS and pod.rejection and not (pod.nominated or fault_of(context, pod))
            if may_pass and context.now < stall.since + _LIMIT + _TIMEOUT_WITH_FIT:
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
        self.reporter.inform(
            draft._replace(muted=bool(pods) and all(pod.muted for pod in pods)), None, subject=workload
        )
