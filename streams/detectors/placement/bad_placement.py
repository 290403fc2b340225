"""Detects a pod bound to a node that one filter rejected at every moment at which that could have been decided."""

from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from msgspec import Struct

from streams.api.pod import Pod
from streams.cache.changes import ASSUMED_POD, LOOK_BACK, Change
from streams.cache.node_info import POD_SLOTS
from streams.detectors.detector import Detector
from streams.detectors.evidence import Grounds, must_obey
from streams.detectors.reporter import Reporter
from streams.events import METRIC
from streams.framework.cycle import SchedulingCycle
from streams.framework.registry import IN_TREE_FILTERS, filters_named
from streams.plugins.node_resources_fit import NodeResourcesFit
from streams.projections.causes import Cause, cause_of
from streams.projections.notifications import AttemptWindow, Decision
from streams.projections.open_findings import Draft
from streams.projections.pending_pods.rejections import REPORTING_DELAY
from streams.projections.registry import Projections
from streams.projections.scheduler_log import Entry, made_by
from streams.quantity import is_extended
from streams.registry import IRRELEVANT_TO_FIT, WATCHED_KINDS
from streams.timestamps import SECOND, format_clock
from streams.verdicts import Reason

# The change that excuses a decision may be this late in its own watch. A dead watch is noticed within as long.
_HOLD = 10 * SECOND
_IRRELEVANT = frozenset({METRIC, *IRRELEVANT_TO_FIT})


class Suspect(Struct, rename={"is_cross_node": "looks_afar"}):
    """A decision that looks wrong. What excuses it may still be on its way, in another watch or a slower binding."""

    pod: Pod
    node: str
    time: int
    actor: str
    is_assumed: bool
    reasons: list[Reason]
    reads: list[str]
    earliest: int = 0  # when the decision could first have been made
    cause: Cause | None = None
    is_cross_node: bool = True  # pods and nodes elsewhere bear on one of them
    lacks_only_extended: bool = False  # every reason is an extended resource, which a profile may ignore
    is_earliest_assumed: bool = False  # `earliest` is only when the scheduler last caught up with its queue


class _PastRoom(NamedTuple):
    """What a node had free just before a change."""

    time: int
    free: dict[str, int]


class State(Struct):
    suspects: dict[str, Suspect] = {}


class BadPlacement(Detector[State]):
    name = "bad-placement"
    state_type = State
    kinds = frozenset({*WATCHED_KINDS, ASSUMED_POD} - _IRRELEVANT)

    def __init__(self, projections: Projections, reporter: Reporter, saved: Mapping[str, Any]) -> None:
        super().__init__(projections, reporter, saved)
        # By node. A cache: the room that excused one binding of a burst saves stepping back for each of the others.
        self._past_rooms: dict[str, _PastRoom] = {}

    def on_decision(self, decision: Decision) -> None:
        pod, name, window = decision.pod, decision.node, decision.window
        cycle, node = self._cycle(pod), self.cluster.nodes.get(name)
        if node is None or not cycle.run_filter_plugins(node):
            return
        if pod.device_claims and not self.cluster.setup.behaviour.device_claims:
            return
        reads, reasons = cycle.reads, self._reasons(pod, name)
        earliest = self._earliest(window, reads) if reasons else None
        if earliest is None:
            return
        rejecting = self._cycle(pod, {reason.plugin for reason in reasons})
        if self._had_room(rejecting, name, max(earliest, window.ready)):
            return
        lasting = self._always_rejecting(rejecting, name, earliest, window)
        if not lasting:
            return
        reasons, cycle = [reason for reason in reasons if reason.plugin in lasting], self._cycle(pod, lasting)
        self.state.suspects[pod.key] = Suspect(
            pod,
            name,
            self.context.now,
            decision.actor,
            decision.is_assumed,
            reasons,
            sorted(reads),
            earliest,
            self._missed_change(self._cycle(pod, [plugin.name for plugin in rejecting.filters]), name),
            is_cross_node=cycle.is_cross_node,
            lacks_only_extended=all(
                isinstance(plugin, NodeResourcesFit) and is_extended(obstacle)
                for plugin, obstacle in cycle.filter(node).certain_obstacles()
            ),
            is_earliest_assumed=earliest > window.ready,
        )
        self.set_timer(self.context.now + _HOLD, pod.key)

    def on_change(self, change: Change) -> None:
        if self._past_rooms and (change.kind == "Node" or change.edits_pod):
            self._past_rooms = {}
        if not self.state.suspects:
            return
        # Pods' own changes arrive in order. Only a binding can be overtaken by a later decision's.
        if change.kind == "Pod" and not change.is_binding:
            return
        for key, suspect in list(self.state.suspects.items()):
            is_own = key == change.key and change.kind in ("Pod", ASSUMED_POD)
            is_elsewhere = change.kind == "Pod" or (change.kind == "Node" and change.key != suspect.node)
            if not is_own and (suspect.is_cross_node or not is_elsewhere):
                with self.cluster.fork() as fork:
                    fork.remove("Pod", key)
                    rejecting = {reason.plugin for reason in self._reasons(suspect.pod, suspect.node)}
                suspect.reasons = [reason for reason in suspect.reasons if reason.plugin in rejecting]
                if not suspect.reasons:
                    del self.state.suspects[key]
                    if self.findings.held_draft(self.name, suspect.pod.uid):
                        self.reporter.resolve(self.name, suspect.pod.uid, "A late change excuses it.")

    def on_timer(self, key: str) -> None:
        suspect, context = self.state.suspects.get(key), self.context
        if suspect is None:
            return
        was_in_view = context.watches.clear_throughout(suspect.reads, suspect.earliest or suspect.time - LOOK_BACK)
        if was_in_view and key not in self.cluster.failed and context.now <= suspect.time + _HOLD:
            self._report(suspect)
        if self.findings.held_draft(self.name, suspect.pod.uid):  # its excuse may be in the watch that is behind
            self.set_timer(context.now + SECOND, key)
        else:
            del self.state.suspects[key]

    def _report(self, suspect: Suspect) -> None:
        pod = suspect.pod
        plugins, scheduler = sorted({reason.plugin for reason in suspect.reasons}), pod.spec.scheduler
        grounds = Grounds(suspect.reads, suspect.time, broken_plugins=plugins, doubts=list(self._doubts(suspect)))
        # A scheduler that has rules of its own applies them to every pod, so one finding stands for all.
        subject = "" if must_obey(self.cluster, pod, plugins) else f"{scheduler} {plugins[0]}"
        self.reporter.report(self._draft(suspect, is_fault=not subject), pod, grounds, subject=subject, lingers=True)

    def _earliest(self, window: AttemptWindow, reads: Collection[str]) -> int | None:
        """Return from when on the decision could have been made. None if the changes since are not all known."""
        watches, known, latest = self.cluster.watches, self.cluster.known_since(reads), self.context.now - LOOK_BACK
        if known is None:
            return None
        # A plugin may hold a decided pod for any length of time, so the queue's progress is only a last resort.
        if window.ready >= known:
            earliest = min(window.ready, latest)
        elif watches.clear_throughout(reads, max(window.ready, *(watches.first_seen[kind] for kind in reads))):
            earliest = min(window.earliest, latest)
        else:
            return None
        return earliest if earliest >= known else None

    def _always_rejecting(self, cycle: SchedulingCycle, node: str, earliest: int, window: AttemptWindow) -> set[str]:
        """Return those of the cycle's plugins that have rejected the node at every moment since `earliest`.

        Each is followed alone, since the scheduler's own view mixes states that the watches show apart.
        """
        # A working scheduler hears of other kinds a moment later than of pods.
        margin = REPORTING_DELAY if window.last_active > earliest else 0
        past = cycle.changes_since(earliest - margin, node)
        changes = [change for change in past if change.time >= earliest or change.kind != "Pod"]
        if any(change.listed for change in changes):  # it may have happened at any time
            return set()
        names = {plugin.name for plugin in cycle.filters}
        names = self._rejecting_throughout(cycle.pod, node, names, changes, is_local=not cycle.is_cross_node)
        if names and cycle.is_cross_node:
            # The pods that were bound meanwhile may all have been decided before this one.
            others = [change for change in changes if not change.is_binding]
            names = self._rejecting_throughout(cycle.pod, node, names, others, is_local=False)
        return names

    def _rejecting_throughout(
        self, pod: Pod, node: str, names: set[str], changes: list[Change], *, is_local: bool
    ) -> set[str]:
        """Return those of the plugins that still reject the node after each of the changes is undone."""
        with self.cluster.fork() as fork:
            for change, earlier in zip_longest(changes, changes[1:]):
                fork.undo(change)
                # On the node itself a binding only takes room, so the state before a run of them is the best.
                if node in self.cluster.nodes and not (is_local and earlier and earlier.is_binding):
                    then = self.cluster.pending.get(pod.key, pod)
                    names = {reason.plugin for reason in self._reasons(then, node, names)}
                if not names:
                    if is_local and node in self.cluster.nodes:
                        self._note_room(node, change.time)
                    break
        return names

    def _note_room(self, node: str, time: int) -> None:
        """Remember what the node has free, in a cluster that has been taken back to before that time."""
        # A pod that was edited since was another pod then.
        if not any(change.edits_pod for change in self.cluster.changes.since(time, ["Pod"])):
            info = self.cluster.node_info(node)
            free = {resource: info.free(resource) for resource in (*info.allocatable, *info.requested)}
            self._past_rooms[node] = _PastRoom(time, free)

    def _had_room(self, cycle: SchedulingCycle, node: str, since: int) -> bool:
        """Return whether only room is lacking, and the node is already known to have had enough since then."""
        room = self._past_rooms.get(node)
        if room is None or room.time <= since:
            return False
        return all(
            isinstance(plugin, NodeResourcesFit)
            and not plugin.excusing_kinds
            and all(amount <= room.free.get(resource, 0) for resource, amount in (*plugin.needs, (POD_SLOTS, 1)))
            for plugin in cycle.filters
        )

    def _missed_change(self, cycle: SchedulingCycle, node: str) -> Cause | None:
        """Return the latest change without which the pod would have fitted."""
        pod = cycle.pod

        def may_be_missed(change: Change) -> bool:
            # A scheduler counts the pods that it places itself, whatever its watches miss.
            old = change.old
            is_own_work = isinstance(old, Pod) and not old.node and old.spec.scheduler == pod.spec.scheduler
            return not (is_own_work or (change.kind, change.key) == ("Pod", pod.key) or change.kind == ASSUMED_POD)

        changes = list(filter(may_be_missed, cycle.changes_since(0, node)))
        missed = self.cluster.undo_each(changes, lambda _: not self._reasons(pod, node))
        return cause_of(missed) if missed else None

    def _cycle(self, pod: Pod, names: Collection[str] | None = None) -> SchedulingCycle:
        """Return a cycle with these plugins, or with all but the policy's extender, which has its own detector."""
        plugins = IN_TREE_FILTERS if names is None else filters_named(names)
        # Taking room that is held for a nominated pod breaks no constraint.
        return SchedulingCycle(pod, self.cluster, plugins, respects_nominees=False, was_bound=True)

    def _reasons(self, pod: Pod, name: str, among: Collection[str] | None = None) -> list[Reason]:
        """Return the certain reasons against the node, with and without the assumed pods, which may be given up."""
        reasons = self._certain_reasons(pod, name, among)
        if reasons and self.cluster.assumed_pods:
            with self.cluster.fork() as fork:
                fork.remove(ASSUMED_POD, *self.cluster.assumed_pods)
                return self._certain_reasons(pod, name, among) and reasons
        return reasons

    def _certain_reasons(self, pod: Pod, name: str, among: Collection[str] | None) -> list[Reason]:
        node = self.cluster.nodes.get(name)
        if node is None:
            return [Reason("NodeName", "does not exist")]
        reasons = [
            plugin.describe(obstacle, node)
            for plugin, obstacle in self._cycle(pod, among).filter(node).certain_obstacles()
            if not (isinstance(plugin, NodeResourcesFit) and self._is_unadvertised(obstacle))
        ]
        return sorted(reasons, key=lambda reason: (reason.plugin, reason.message))

    def _is_unadvertised(self, resource: str) -> bool:
        """Return whether no node has the resource that the pod lacks.

        The scheduler may have been told to ignore a resource that no node has.
        """
        return is_extended(resource) and not any(resource in node.allocatable for node in self.cluster.nodes.values())

    def _doubts(self, suspect: Suspect) -> Iterator[str]:
        context, pod, scheduler = self.context, suspect.pod, suspect.pod.spec.scheduler
        is_refused = pod.key in self.cluster.pods and self.cluster.pods[pod.key].refused
        if suspect.lacks_only_extended and not (is_refused or context.setup.knows_profile(scheduler)):
            yield "the scheduler's profile may ignore that resource, and the kubelet has not refused the pod"
        if suspect.is_earliest_assumed and (context.setup.may_hold_unseen(pod) or not context.setup.judges(scheduler)):
            yield "the node may have been chosen before the changes that are remembered"

    def _draft(self, suspect: Suspect, *, is_fault: bool) -> Draft:
        pod, node, time, cause, first = suspect.pod, suspect.node, suspect.time, suspect.cause, suspect.reasons[0]
        how = "chosen for the pod, as its claim's selected node" if suspect.is_assumed else "given the pod"
        by = made_by(suspect.actor)
        evidence: list[Entry] = [(time, f"Node {node} was {how}{by}. The pod's scheduler is {pod.spec.scheduler}.")]
        evidence += [(time, f"{reason.plugin}: {reason.message}.") for reason in suspect.reasons]
        earliest = format_clock(suspect.earliest or time - LOOK_BACK)
        evidence.append((self.context.now, f"That held from {earliest}, the earliest it could have been decided."))
        summary = f"Pod {pod.key} was placed on {node} against {first.plugin} ({first.message})."
        search = (
            "Find out what placed it: a second scheduler, a controller that binds pods, or a profile with "
            f"{first.plugin} disabled, which --scheduler-config makes known."
        )
        advice = "Delete the pod to have it placed again."
        if not is_fault:
            advice, search = "Nothing needs doing if the pod runs.", f"{pod.spec.scheduler} may do this on purpose."
        elif cause:
            evidence.append((cause.time, f"{cause.sentence} Without that change the pod would have fitted."))
            summary += f" Its scheduler seems not to have seen that {cause.clause}."
            search += " If it was the usual scheduler, its cache is out of date, which a restart mends."
        return Draft(
            self.name,
            "warning",
            node if is_fault else f"{node} {pod.uid}",
            time,
            summary,
            f"{advice} {search}",
            evidence,
            node=node,
            cause=cause.name if cause else None,
            follow_up=f"The pod is gone. {search}",
        )
