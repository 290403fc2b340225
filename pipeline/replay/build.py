"""Folds a stretch of history again, and notes what affects the timeline's subject."""

from collections import deque
from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.replay.admission import bears_on_workload
from pipeline.replay.blindness import BlindSpans
from pipeline.replay.captions import change_phrase, eviction_entries, finding_entries, preemption_entries, title
from pipeline.replay.entry_log import EntryLog
from pipeline.replay.faults import subject_of, with_faults
from pipeline.replay.mentions import mentioned
from pipeline.replay.overview import StuckWorkloads, pod_overview
from pipeline.replay.pod_verdicts import PodVerdicts
from pipeline.replay.policies import PolicyLanes
from pipeline.replay.queue_verdicts import QueueVerdicts
from pipeline.replay.scale_ups import ScaleUpChanges, is_step
from pipeline.replay.scheduler import SchedulerActivity
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry, Lane, Timeline
from pipeline.replay.tracks import Track
from pipeline.replay.verdict_recorder import FEW_NODES, MAX_LANES, VerdictRecorder
from pipeline.store.read.history import History
from streams.events import (
    LIST_BEGIN,
    LIST_END,
    LISTED,
    LOG,
    LONGEST_SILENCE,
    METRIC,
    METRICS,
    OBJECT_TYPES,
    TICK,
    Event,
    has_vanished,
    metric_kind,
    object_key,
)
from streams.model import Change, Effect, Processor, workload_of
from streams.objects import IRRELEVANT_TO_FIT, POLICY_KINDS, Lease, Metric, Pod
from streams.timestamps import format_time, parse_time
from streams.wording import counted

_FEW_PODS = 50  # with more, nothing is judged in the middle of a list
_OF_AUTOSCALER = ("NodePool/", "NodeClaim/")  # lanes.js has the same


def build_timeline(history: History, scope: TimelineScope) -> Timeline:
    start = history.span(scope.cluster)[0]
    if scope.since > start:
        processor = history.processor_at(scope.cluster, scope.since - 1, detect=False)
    else:
        processor = history.first_processor(scope.cluster)
    processor.stop_detecting()  # the findings come from the store
    builder = _TimelineBuilder(history, scope, processor)
    for event in history.events(scope.cluster, since=scope.since, until=scope.until):
        builder.fold(event)
    return builder.finish()


class _TimelineBuilder:
    def __init__(self, history: History, scope: TimelineScope, processor: Processor) -> None:
        self._history = history
        self._scope = scope
        self._stuck = None if scope.finding or scope.pod or scope.node else StuckWorkloads(history, scope)
        self._processor = processor
        self._state = processor.cluster
        self._log = EntryLog(scope)
        self._verdicts: VerdictRecorder = (PodVerdicts if scope.pod else QueueVerdicts)(scope, processor, self._log)
        if isinstance(self._verdicts, PodVerdicts) and scope.bound is not None and scope.bound < scope.since:
            self._verdicts.at_binding = history.processor_at(scope.cluster, scope.bound, detect=False)
        self._pods = {scope.pod: scope.pod_uid} if scope.pod else {f.pod: f.pod_uid for f in scope.findings if f.pod}
        self._extras: set[str] = set()
        self._scheduler = SchedulerActivity(self._log, self._pods)
        self._scale_ups = ScaleUpChanges(scope, processor)
        self._blindness = BlindSpans(self._log)
        policy = scope.policy or next(
            (each.policy for each in scope.findings if each.policy and each.reason != "admitted"), None
        )
        self._policy = PolicyLanes(policy) if policy else None
        self._causes = {finding.cause for finding in scope.findings if finding.cause}
        # Whatever else is skipped, the verdicts are right at these times.
        foremost = [*scope.findings[:MAX_LANES], *filter(None, [scope.finding])]
        moments = {time for each in foremost for time in (each.since, each.detected_at, each.resolved_at) if time}
        self._moments = deque(sorted(map(parse_time, moments)))
        cause = scope.finding.cause if scope.finding else None
        self._workload = scope.finding.workload if scope.finding and not scope.pod else scope.workload
        self._own_tracks = {subject: Track() for subject in (self._workload, cause) if subject}
        self._time = scope.since - 1  # what is noted now happened earlier
        self._is_listing = False
        self._names = {*self._state.pods, *self._state.nodes}
        processor.add_listener(self._note)
        self._begin()

    def _begin(self) -> None:
        scope, state, verdicts = self._scope, self._state, self._verdicts
        verdicts.add_lane(scope.node)
        for finding in scope.findings if scope.pod else ():
            verdicts.add_lane(finding.node)
            if finding.cause and finding.cause.startswith("Node/"):
                verdicts.add_lane(finding.cause.removeprefix("Node/"))
        for name in sorted(state.nodes):
            self._consider_node(name)
        for pod in list(state.pending.values())[: MAX_LANES + 1]:
            self._consider_pod(pod)
        for key in self._pods:
            if key in state.pods and self._scheduler.follows(key, state.pods[key].uid):
                self._scheduler.note_earlier_rejection(scope.since, state.pods[key])
        leases = [lease for key, lease in state.leases.items() if self._state.setup.may_be_lease(key)]
        lease = max(leases, key=lambda lease: lease.renewed, default=None)
        self._scheduler.see_lease(scope.since, None, lease)
        self._scale_ups.look()
        self._see_policy()
        self._see_blindness()
        verdicts.evaluate(self._time)

    def _note(self, change: Change) -> None:
        if change.kind in ("Pod", "Node"):
            self._names.add(change.key)
        if change.kind != "Lease" and change.kind not in IRRELEVANT_TO_FIT:
            self._verdicts.note(change)

    def _consider_node(self, name: str) -> None:
        follows_one_node = self._scope.node and not self._scope.pod
        if self._policy and not follows_one_node and self._policy.marks(self._state.nodes.get(name)):
            self._verdicts.add_lane(name)

    def _consider_pod(self, pod: Pod) -> None:
        """The whole cluster's timeline follows rejected pods while they are few, and drops them at the end if not."""
        if not (self._scope.pod or self._scope.node) and pod.rejection is not None and len(self._extras) <= MAX_LANES:
            if pod.key not in self._pods:
                self._extras.add(f"Pod/{pod.key}")
            self._scheduler.follow(pod)

    def _measured_nodes(self) -> list[str]:
        nodes = self._state.nodes
        return sorted(nodes) if len(nodes) <= FEW_NODES else self._verdicts.nodes

    def fold(self, event: Event) -> None:
        if event.time > self._time:
            self._pass_time(event.time)
        self._is_listing = event.type == LISTED or has_vanished(event)
        if event.type == LOG or (event.kind == "Event" and event.type in OBJECT_TYPES):
            self._processor.apply(event)
            is_shown = self._scheduler.see_report(event, self._processor.rows(event))
            self._log.left_out["log line" if event.type == LOG else "Event"] += not is_shown
            return
        table = self._state.tables.get(event.kind, {}) if event.type in OBJECT_TYPES or event.type == METRICS else {}
        key = object_key(event.namespace, event.name)
        old = table.get(key)
        present = self._named_objects() if event.type == LIST_END else set()
        effect = self._processor.apply(event)
        for subject in sorted(present - self._named_objects()) if present else ():
            phrase = "was deleted, at some time before this list"
            self._log.write(event.time, "change", subject, f"{subject.replace('/', ' ', 1)} {phrase}")
            self._turn_lane(subject, event.time, phrase, exists=False)
        if event.type in OBJECT_TYPES or event.type == METRICS:
            new = table.get(key)
            if old and new and old.uid != new.uid:
                old = None
            change = Change(event.time, event.kind, key, old, new, event.resource_version, self._is_listing)
            self._take(event, change, is_real=effect == Effect.CHANGED and old != new)
        if event.type not in OBJECT_TYPES:
            self._after_mark(event)

    def _named_objects(self) -> set[str]:
        """The timeline's objects that exist now. A list's end can show that one is gone, with no event of its own."""
        named = {
            *self._causes,
            *(f"Pod/{pod}" for pod in self._pods),
            *(f"Node/{node}" for node in self._verdicts.nodes),
        }
        return {each for each in named if each.partition("/")[2] in self._state.tables.get(each.partition("/")[0], ())}

    def _pass_time(self, time: int) -> None:
        is_needed = False
        while self._moments and self._moments[0] < time:
            is_needed = self._moments.popleft() >= self._time
        if self._is_listing and len(self._state.pods) > _FEW_PODS and not is_needed:
            self._verdicts.leave_unjudged(self._time)
        else:
            self._verdicts.catch_up(self._time, is_needed=is_needed)
        if self._stuck:
            self._stuck.diagnose_before(time, self._processor)
        self._see_silence(time)
        self._time = time

    def _see_silence(self, until: int) -> None:
        if self._state.watches.is_live and until - self._processor.time > LONGEST_SILENCE:
            self._blindness.fall_silent(self._time)
            self._verdicts.fall_silent(self._time)

    def _after_mark(self, event: Event) -> None:
        """Lists, gaps and settings can change any verdict, and the end of a list can show that objects are gone."""
        verdicts, visibility_changed = self._verdicts, self._see_blindness()
        if event.type == LIST_END:
            self._see_policy()
            for name in set(verdicts.nodes) - self._state.nodes.keys() if event.kind == "Node" else ():
                verdicts.see_node(event.time, name)
        if visibility_changed or event.type not in (TICK, METRICS, LIST_BEGIN):
            verdicts.start_afresh()
            self._moments.appendleft(event.time)  # marks come in bursts that share a time

    def _see_blindness(self) -> bool:
        needed = {*POLICY_KINDS, *map(metric_kind, self._policy.metrics)} if self._policy else set()
        return self._blindness.see(self._time, self._state.watches, needed)

    def _see_policy(self) -> None:
        if self._policy:
            self._policy.see(max(self._time, self._scope.since), self._state, self._measured_nodes())

    def _take(self, event: Event, change: Change, *, is_real: bool) -> None:
        subject = f"{change.kind}/{change.key}"
        if change.kind == "Lease":
            is_shown = self._take_lease(change)
        elif change.kind == METRIC:
            is_shown = is_real and self._take_metric(change)
        else:
            is_shown = is_real and self._take_object(event, change, subject)
            self._log.remember(event, matters=is_shown or subject in self._causes)
        self._log.left_out[change.kind] += not is_shown and not change.listed

    def _take_lease(self, change: Change) -> bool:
        if not self._state.setup.may_be_lease(change.key):
            return False
        old, new = (each if isinstance(each, Lease) else None for each in (change.old, change.new))
        return self._scheduler.see_lease(change.time, old, new)

    def _take_metric(self, change: Change) -> bool:
        old, new = change.old if isinstance(change.old, Metric) else None, change.new
        assert isinstance(new, Metric)
        if not self._policy or new.key not in self._policy.metrics:
            return False
        self._verdicts.see_change(change)
        self._see_policy()
        if crossings := self._policy.crossings(old, new, self._measured_nodes()):
            moves = ", ".join(f"to {each.after or 'nothing'} on {each.path}" for each in crossings)
            self._log.write(change.time, "change", change.watch, f"Metric {new.key} went {moves}", crossings)
            self._turn_lane(change.watch, change.time, f"went {moves}", exists=True)
        return bool(crossings)

    def _take_object(self, event: Event, change: Change, subject: str) -> bool:
        record, policy = change.new or change.old, self._policy
        assert record
        if isinstance(change.new, Pod):
            self._consider_pod(change.new)
        is_followed = change.kind == "Pod" and self._scheduler.follows(change.key, record.uid)
        is_policy = policy is not None and change.kind in POLICY_KINDS and change.key == policy.key
        is_marking = policy is not None and policy.marks(change.old) != policy.marks(change.new)
        if change.kind == "Node":
            self._verdicts.see_node(change.time, change.key)
            self._consider_node(change.key)
        if change.listed:
            is_relevant = change.kind == "Node" and change.old is not None and change.key in self._verdicts.nodes
        else:
            is_relevant = change.kind not in IRRELEVANT_TO_FIT and self._verdicts.see_change(change)
        if is_policy or change.kind == "Node":
            self._see_policy()
        old_pod = change.old if isinstance(change.old, Pod) else None
        if change.is_binding and isinstance(change.new, Pod):
            self._scheduler.bindings.append((change.time, change.key, change.new.node))
            if is_followed:
                self._scale_ups.note_binding(change.new.node)
        elif is_followed:
            self._scale_ups.look()
        if is_followed and isinstance(change.new, Pod) and self._scheduler.see_pod(event, old_pod, change.new):
            return True
        is_named = (subject in self._causes and is_step(change)) or (
            change.kind == "Node" and change.key == self._scope.node
        )
        if self._scope.workload:
            is_named |= bears_on_workload(self._state, self._scope.workload, change)
        is_named = self._scale_ups.takes(change) or is_named or self._is_replica(record)
        if not (
            is_relevant or is_followed or is_policy or is_named or (is_marking and change.key in self._verdicts.nodes)
        ):
            return False
        phrase = change_phrase(change)
        self._log.write_change(event, subject, f"{change.kind} {change.key} {phrase}", is_new=change.old is None)
        self._turn_lane(subject, change.time, phrase, exists=change.new is not None)
        return True

    def _is_replica(self, record: object) -> bool:
        """Whether it is a pod of the workload, in the timeline of a finding that is about no one pod."""
        workload = self._workload
        return workload is not None and isinstance(record, Pod) and workload_of(self._state, record) == workload

    def _turn_lane(self, subject: str, time: int, phrase: str, *, exists: bool) -> None:
        """Note a change to the timeline's workload or to its finding's cause, each of which may get a lane."""
        if subject in self._own_tracks:
            self._own_tracks[subject].turn(time, "present" if exists else "absent", phrase)

    def finish(self) -> Timeline:
        history, scope, log, verdicts = self._history, self._scope, self._log, self._verdicts
        verdicts.catch_up(self._time, is_needed=bool(self._moments) or not scope.finding)
        self._see_silence(scope.until)
        limits = [*scope.limits, *verdicts.limits()]
        if self._stuck:
            self._stuck.diagnose_before(scope.until + 1, self._processor)
            if more := self._stuck.left_off:
                limits.append(f"{counted(more, 'more workload')} had pods stuck.")
        dropped = self._extras - self._causes if len(self._extras) > MAX_LANES else set()
        log.leave_out(dropped | self._scale_ups.others())
        if not scope.pod:
            listed = {pod for pod in self._pods if f"Pod/{pod}" not in dropped}
            self._scheduler.write_other_work(history, scope, listed)
        verdicts.write_verdicts()
        self._scheduler.finish()
        preemptions = tuple(preemption_entries(scope))
        removals = (*preemptions, *eviction_entries(scope))
        within = (entry for entry in removals if scope.since <= parse_time(entry.time) <= scope.until)
        for entry in (*within, *finding_entries(scope)):
            log.add(entry)
        entries = log.entries(history)
        named = {entry.finding for entry in entries}
        timeline = Timeline(
            cluster=scope.cluster,
            title=title(scope),
            pod=scope.pod,
            node=scope.node,
            since=format_time(scope.since),
            until=format_time(scope.until),
            finding=scope.finding,
            findings=tuple(finding for finding in scope.findings if finding.id in named),
            entries=entries,
            judged=verdicts.judged,
            frames=tuple(verdicts.frames.published(scope.since)),
            lanes=tuple(with_faults(self._lanes(entries), scope)),
            left_out=dict((+log.left_out).most_common()),
            limits=(*limits, *log.limits),
            overview=pod_overview(history, scope) if scope.pod and not scope.finding else None,
            workloads=tuple(self._stuck or ()),
            preemptions=() if scope.pod else preemptions,
        )
        return replace(timeline, mentions=mentioned(timeline, self._names))

    def _lanes(self, entries: tuple[Entry, ...]) -> Iterator[Lane]:
        scope = self._scope
        lanes = [*self._verdicts.lanes(), *(self._policy.lanes(scope) if self._policy else ())]
        for subject, track in self._own_tracks.items():
            spans, is_workload = track.spans(scope.since, scope.until), subject == self._workload
            if (spans or is_workload) and not any(lane.subject == subject for lane in lanes):
                lanes.append(Lane("workload" if is_workload else "cause", subject.partition("/")[2], subject, spans))
        yield from lanes
        subjects = {"scheduler", "autoscaler", *(lane.subject for lane in lanes)}
        of_findings = set(map(subject_of, scope.findings))
        of_entries = {entry.subject for entry in entries if entry.topic in ("change", "omitted")}
        of_autoscaler = {subject for subject in of_entries if subject.startswith(_OF_AUTOSCALER)} - subjects
        if (of_findings | of_entries) - subjects - of_autoscaler:
            yield Lane("other", "Other objects", "other")
        if of_autoscaler or "autoscaler" in of_findings:
            yield Lane("autoscaler", "Autoscaler", "autoscaler")
        yield Lane("scheduler", "Scheduler", "scheduler", self._scheduler.track.spans(scope.since, scope.until))
        if self._blindness.ever:
            yield Lane("recorder", "Recorder", "recorder", self._blindness.track.spans(scope.since, scope.until))
