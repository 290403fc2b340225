"""Detects a workload that has been short of running pods for two minutes, and diagnoses it.

Its pods may be pending, refused at creation, or bound and not started. Time in which something under way was going to
place them does not count.
"""

from collections.abc import Collection
from itertools import chain, takewhile

from msgspec import Struct

from streams.api.controllers import Controller
from streams.api.event import FailedCreate
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.cache.workloads import chain_from, workload_of
from streams.detectors.detector import Detector
from streams.explain.diagnoser import Diagnoser, Diagnosis
from streams.explain.workloads import CONTROLLER_KINDS, Workloads
from streams.findings import CauseName
from streams.projections.open_findings import Draft
from streams.timestamps import MINUTE, SECOND, format_clock, time_or
from streams.verdicts import RESOLVING, STUCK
from streams.wording import abridged

_LIMIT = 2 * MINUTE
# A stall that a list reveals may be old, but the other kinds' lists must come in before it can be diagnosed.
_FIRST_SIGHT = 30 * SECOND
_LOOK_EVERY = 5 * SECOND
_RENEW_AFTER = 30 * SECOND
# A diagnosis judges every node several times over, so a large cluster's are spread out in time.
_PAUSE_PER_NODE = SECOND // 1000
# A first diagnosis goes before a renewal, and one whose pod or cause has changed before one that may bring no news.
_PAUSES_BEFORE_NEWS = 5
_PAUSES_BEFORE_CHECK = 30
_SHORTEST_PAUSE = SECOND // 2


class Stall(Struct):
    since: int
    due: int
    pods: dict[str, None] = {}  # the pending ones, oldest first
    refused: dict[str, None] = {}  # the controllers that could not create a pod
    starting: dict[str, None] = {}  # the bound pods that have not started after two minutes
    looked: int = 0  # when it was last seen whether the wait was resolving
    # Of the diagnosis that its finding gives.
    diagnosed: int = 0
    subject: str = ""
    wait_cause: CauseName | None = None
    gist: str = ""


class State(Struct):
    stalls: dict[str, Stall] = {}  # by workload
    workloads: dict[str, str] = {}  # by pending pod
    next_look: int | None = None
    next_diagnosis: int = 0
    bound: dict[str, int] = {}  # the pods that were bound in the last two minutes, oldest first, each with when


class StalledWorkload(Detector[State]):
    name = "stalled-workload"
    state_type = State
    kinds = ("Pod", *CONTROLLER_KINDS)

    def on_change(self, change: Change) -> None:
        new = change.new
        if change.kind == "Pod":
            pod = self.cluster.pending.get(change.key)
            if pod is None or pod.terminating:
                self._forget(change.key)
            elif pod.owner and change.key not in self.state.workloads:
                self._note_pending(
                    pod, min(time_or(pod.created, change.time), change.time) if change.listed else change.time
                )
            if isinstance(new, Pod) and new.is_starting and new.owner and change.is_arrival:
                self._note_bound(new, change)
        elif isinstance(new, Controller) and new.refusal:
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
        self._find_unstarted()
        for workload, stall in sorted(state.stalls.items(), key=lambda item: (item[1].due, item[0])):
            if not self._goes_on(workload, stall):
                continue
            self._look_at(context.now + _LOOK_EVERY)
            if context.now < (due := max(self._due(workload, stall), state.next_diagnosis)):
                self._look_at(due)
                continue
            # Set first, should the diagnosis fail.
            stall.due, state.next_diagnosis = context.now + _LIMIT, context.now + self._pause
            diagnoser = diagnoser or Diagnoser(context, context.findings.open.values(), most_remedies=1)
            self._report(workload, stall, diagnoser)

    def _due(self, workload: str, stall: Stall) -> int:
        """Return when to diagnose the workload, for the first time or again."""
        now, looked, stall.looked = self.context.now, stall.looked, self.context.now
        if self.findings.is_open(self.name, workload):
            subject = self._subject(stall)
            has_changed = (subject, self._wait_cause(subject)) != (stall.subject, stall.wait_cause)
            pauses = _PAUSES_BEFORE_NEWS if has_changed else _PAUSES_BEFORE_CHECK
            its_turn = self.state.next_diagnosis + pauses * max(self._pause, _SHORTEST_PAUSE)
            return max(stall.diagnosed + _RENEW_AFTER, its_turn)
        if not (stall.refused or stall.starting) and all(map(self._is_resolving, stall.pods)):
            stall.due += now - (looked or now)
        return stall.due

    def _is_resolving(self, key: str) -> bool:
        """Return whether the cause of a pod's wait is one that passes. That is far quicker to tell than its outlook."""
        cause, pod = self.projections.waits.cause_of(key).name, self.cluster.pods[key]
        if cause == "node-startup":
            scale_up = self.projections.scale_ups.state.by_pod.get(key)
            return scale_up is None or scale_up.link.outlook == RESOLVING
        if cause == "queue":  # one whose provisioner fails is given a node again and again
            return self.context.now - self.projections.waits.since(key) < _LIMIT and not pod.claims
        return cause == "preemption" and self.context.now - self.projections.waits.since(key) < _LIMIT

    @property
    def _pause(self) -> int:
        return len(self.cluster.nodes) * _PAUSE_PER_NODE

    def _stall_of(self, workload: str, since: int) -> Stall:
        due = max(since + _LIMIT, self.context.now + _FIRST_SIGHT)
        stall = self.state.stalls.setdefault(workload, Stall(since, due, looked=self.context.now))
        if since < stall.since:
            stall.since, stall.due = since, min(stall.due, due)
        self._look_at(min(due, self.context.now + _LOOK_EVERY))
        return stall

    def _note_pending(self, pod: Pod, since: int) -> None:
        if workload := workload_of(self.cluster, pod):
            self.state.workloads[pod.key] = workload
            self._stall_of(workload, since).pods[pod.key] = None

    def _note_refused(self, controller: str, since: int) -> None:
        self._stall_of(chain_from(self.cluster, controller)[-1], since).refused[controller] = None

    def _note_bound(self, pod: Pod, change: Change) -> None:
        if change.listed and 0 < pod.started * SECOND <= change.time - _LIMIT:
            self._note_unstarted(pod, pod.started * SECOND, change.time + _FIRST_SIGHT)
        else:
            self.state.bound.pop(pod.key, None)
            self.state.bound[pod.key] = change.time
            self._look_at(change.time + _LIMIT)

    def _find_unstarted(self) -> None:
        """Look at the pods that were bound two minutes ago. No change tells of a pod's start, which no filter reads."""
        now, bound = self.context.now, self.state.bound
        for key, time in list(takewhile(lambda item: item[1] <= now - _LIMIT, bound.items())):
            del bound[key]
            if pod := self._unstarted(key):
                self._note_unstarted(pod, time, now)
        if bound:
            self._look_at(max(next(iter(bound.values())) + _LIMIT, now + SECOND))

    def _unstarted(self, key: str) -> Pod | None:
        """Return the pod if it is seen not to start. In a log without the kubelets' writes, no pod ever does."""
        pod = self.cluster.pods.get(key)
        if pod is None or pod.terminating or not pod.is_starting:
            return None
        node = self.cluster.nodes.get(pod.node)
        has_warning = any(event.is_warning for event in self.context.recent_events.about("Pod", pod))
        return pod if pod.started or has_warning or (node and node.faults) else None

    def _note_unstarted(self, pod: Pod, since: int, due: int) -> None:
        if workload := workload_of(self.cluster, pod):
            stall = self._stall_of(workload, since)
            stall.starting[pod.key], stall.due = None, min(stall.due, due)

    def _forget(self, key: str) -> None:
        if workload := self.state.workloads.pop(key, None):
            stall = self.state.stalls[workload]
            del stall.pods[key]
            if not (stall.pods or stall.refused or stall.starting):
                self._end(workload, "It has no pending pod left.")

    def _goes_on(self, workload: str, stall: Stall) -> bool:
        """Drop the refusals that are over and the pods that have started. No change marks either."""
        refusals, now = self.context.failed_creates, self.context.now
        ending = (
            "Its pods are no longer refused, and none is pending."
            if stall.refused
            else "None of its pods is still waiting to start."
        )
        stall.refused = {name: None for name in stall.refused if refusals.holds_up(self.cluster, name, now)}
        stall.starting = dict.fromkeys(filter(self._unstarted, stall.starting))
        if not (stall.refused or stall.pods or stall.starting):
            self._end(workload, ending)
        return workload in self.state.stalls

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

    def _subject(self, stall: Stall) -> str:
        """Return the pod that the diagnosis is about. One that is rejected says more than one that waits its turn."""
        pods = map(self.cluster.pods.__getitem__, stall.pods)
        rejected = (pod.key for pod in pods if pod.rejection and not self._is_resolving(pod.key))
        return next(chain(rejected, stall.starting, stall.pods), "")

    def _wait_cause(self, key: str) -> CauseName | None:
        return self.projections.waits.cause_of(key).name if key in self.cluster.pending else None

    def _report(self, workload: str, stall: Stall, diagnoser: Diagnoser) -> None:
        context, subject, is_open = self.context, self._subject(stall), self.findings.is_open(self.name, workload)
        refusal = Workloads(context).refusal_of(workload) if stall.refused else None
        if refusal:
            advice = "Remove what refuses its pods, and the controller creates them within 17 minutes"
            diagnosis = Diagnosis(refusal, outlook=STUCK, advice=advice, gist="refused")
        elif subject:
            diagnosis = diagnoser.diagnose_pod(subject)
        else:
            return
        if diagnosis.outlook == RESOLVING and not is_open:
            stall.due = context.now + _LOOK_EVERY
            return
        said = (subject, self._wait_cause(subject), f"{diagnosis.outlook} {diagnosis.gist or diagnosis.advice}")
        is_news, stall.diagnosed = said != (stall.subject, stall.wait_cause, stall.gist), context.now
        stall.subject, stall.wait_cause, stall.gist = said
        reason = "refused" if refusal else "starting" if subject in stall.starting else "pending"
        draft = self._draft(workload, stall, diagnosis, reason)
        if not is_open:
            self.reporter.inform(draft, None, subject=workload)
        elif is_news and diagnosis.outlook == RESOLVING:  # what it was stalled by stays as it was
            self.reporter.reword(self.name, workload, draft.summary, "Nothing needs doing now.")
        elif is_news:
            self.reporter.renew(draft, workload)

    def _draft(self, workload: str, stall: Stall, diagnosis: Diagnosis, reason: str) -> Draft:
        now, cause, keys = self.context.now, diagnosis.cause, [*stall.pods, *stall.starting]
        pods = [self.cluster.pods[key] for key in keys]
        evidence = [(stall.since, f"From here on {workload} has been short of running pods without a break.")]
        evidence += [(now, f"Pods that wait: {len(pods):,} ({abridged(keys)}).")] if pods else []
        evidence += [(cause.time, cause.sentence)] if cause else []
        remedy = f"{diagnosis.advice}. " if diagnosis.advice else ""
        return Draft(
            self.name,
            "info",
            f"{pods[0].uid if pods else stall.since}{' starting' * (not stall.pods and bool(pods))}",
            stall.since,
            diagnosis.text,
            f"{remedy}`schedaudit why {workload}` says what is in the way now.",
            evidence,
            reason=reason,
            cause=cause.name if cause else None,
            workload=workload,
            recap=f"{workload} was stalled from {format_clock(stall.since)}. The last diagnosis was: {diagnosis.text}",
            follow_up="Nothing needs doing now. `schedaudit waits` shows what the stall cost.",
            muted=bool(pods) and all(pod.muted for pod in pods),
            wait_cause=stall.wait_cause if reason == "pending" else None,
        )
