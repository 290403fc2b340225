"""A pod was given a node that one filter refused at every moment at which the decision could have been made."""

from collections.abc import Collection, Iterator
from contextlib import closing
from typing import NamedTuple

from msgspec import Struct

from streams.detection.accounting import REPORTING_DELAY
from streams.detection.causes import Cause, cause_of
from streams.detection.change_log import edits_pod
from streams.detection.context import Context
from streams.detection.detector import Decision, Detector
from streams.detection.evidence import Grounds, may_be_held_by_plugin, must_obey
from streams.detection.journal import Entry, made_by
from streams.detection.open_findings import Draft
from streams.detection.past_states import bearing_on, changes_since, is_binding, known_since, looks_afar, unseen
from streams.detection.scheduler_queues import QueuePosition
from streams.events import METRIC
from streams.fit import Filters, Subject, filters_for, first_objector, kinds_read
from streams.fit.node_resources_fit import POD_SLOTS, NodeResourcesFit
from streams.fit.policy_extender import PolicyExtender
from streams.fit.unmodelled import unmodelled_in
from streams.kinds.pod import Pod
from streams.kinds.registry import NO_BEARING_ON_FIT, WATCHED_KINDS
from streams.quantity import is_extended
from streams.state import Change
from streams.state.cluster import ASSUMPTION, LOOK_BACK, NO_LOAD
from streams.timestamps import SECOND, format_clock
from streams.verdicts import Reason

# The change that excuses a decision may be this late in its own watch. A dead watch is noticed within as long.
_HOLD = 10 * SECOND
_NO_BEARING = frozenset({METRIC, *NO_BEARING_ON_FIT})


class Suspect(Struct):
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
    is_liftable: bool = False  # more objects could lift every one of the reasons
    looks_afar: bool = True  # pods and nodes elsewhere bear on one of them
    lacks_only_extended: bool = False  # every reason is an extended resource, which a profile may ignore
    is_earliest_assumed: bool = False  # `earliest` is only when the scheduler last caught up with its queue


class _PastRoom(NamedTuple):
    """What a node had free just before a change."""

    time: int
    free: dict[str, int]


class Memory(Struct):
    suspects: dict[str, Suspect] = {}


class BadPlacement(Detector[Memory]):
    name = "bad-placement"
    memory_type = Memory
    kinds = frozenset({*WATCHED_KINDS, ASSUMPTION} - _NO_BEARING)

    def __init__(self, context: Context, memory: Memory | None = None) -> None:
        super().__init__(context, memory)
        # By node. A cache: the room that excused one binding of a burst saves stepping back for each of the others.
        self._past_rooms: dict[str, _PastRoom] = {}

    def on_decision(self, decision: Decision) -> None:
        context, pod, node = self.context, decision.pod, decision.node
        filters = self._filters(pod)
        if node not in self.state.nodes or not first_objector(filters, self.state.nodes[node]):
            return
        behaviour = context.setup.behaviour
        if unmodelled_in(pod, behaviour) or (pod.device_claims and not behaviour.device_claims):
            return
        reads, reasons = kinds_read(filters), self._objections(pod, node)
        earliest = self._earliest(pod, reads) if reasons else None
        if earliest is None:
            return
        objectors = [each for each in filters if any(reason.plugin == each.name for reason in reasons)]
        if self._had_room(pod, node, objectors, earliest):
            return
        lasting = self._lasting_objectors(pod, node, objectors, earliest)
        if not lasting:
            return
        reasons = [reason for reason in reasons if reason.plugin in lasting]
        suspect = Suspect(pod, node, context.now, decision.actor, decision.is_assumed, reasons, sorted(reads), earliest)
        suspect.is_liftable = all(
            each.more_objects_may_lift(obstacle)
            for each in self._filters(pod)
            if each.name in lasting
            for obstacle in each.obstacles(self.state.nodes[node])
        )
        suspect.looks_afar = looks_afar(each for each in objectors if each.name in lasting)
        suspect.lacks_only_extended = all(
            isinstance(plugin, NodeResourcesFit) and is_extended(obstacle)
            for plugin in self._filters(pod)
            if plugin.name in lasting
            for obstacle in plugin.obstacles(self.state.nodes[node])
        )
        suspect.is_earliest_assumed = earliest > QueuePosition(context, pod).ready
        suspect.cause = self._unseen_change(pod, node, objectors)
        self.memory.suspects[pod.key] = suspect
        self.wake_at(context.now + _HOLD, pod.key)

    def on_change(self, change: Change) -> None:
        if self._past_rooms and (change.kind == "Node" or edits_pod(change)):
            self._past_rooms = {}
        if not self.memory.suspects:
            return
        # Pods' own changes arrive in order. Only a binding can be overtaken by a later decision's.
        if change.kind == "Pod" and not is_binding(change):
            return
        for key, suspect in list(self.memory.suspects.items()):
            is_own = key == change.key and change.kind in ("Pod", ASSUMPTION)
            is_elsewhere = change.kind == "Pod" or (change.kind == "Node" and change.key != suspect.node)
            if not is_own and (suspect.looks_afar or not is_elsewhere):
                with self.state.without("Pod", key):
                    objectors = {reason.plugin for reason in self._objections(suspect.pod, suspect.node)}
                suspect.reasons = [reason for reason in suspect.reasons if reason.plugin in objectors]
                if not suspect.reasons:
                    del self.memory.suspects[key]
                    if self.context.held_draft(self.name, suspect.pod.uid):
                        self.context.resolve(self.name, suspect.pod.uid, "A late change excuses it.")

    def on_deadline(self, key: str) -> None:
        suspect, context = self.memory.suspects.get(key), self.context
        if suspect is None:
            return
        was_in_view = context.visibility.clear_throughout(suspect.reads, suspect.earliest or suspect.time - LOOK_BACK)
        if was_in_view and key not in context.failed and context.now <= suspect.time + _HOLD:
            self._report(suspect)
        if context.held_draft(self.name, suspect.pod.uid):  # its excuse may be in the watch that is behind
            self.wake_at(context.now + SECOND, key)
        else:
            del self.memory.suspects[key]

    def _report(self, suspect: Suspect) -> None:
        context, pod = self.context, suspect.pod
        plugins, scheduler = sorted({reason.plugin for reason in suspect.reasons}), pod.rules.scheduler
        grounds = Grounds(suspect.reads, suspect.time, broken_plugins=plugins, doubts=list(self._doubts(suspect)))
        # A scheduler that has rules of its own applies them to every pod, so one finding stands for all.
        subject = "" if must_obey(context, pod, plugins) else f"{scheduler} {plugins[0]}"
        context.report(self._draft(suspect, is_fault=not subject), pod, grounds, subject=subject, lingers=True)

    def _earliest(self, pod: Pod, reads: Collection[str]) -> int | None:
        """From when on the decision could have been made. None if the states since then are not all known."""
        context, visibility, position = self.context, self.context.visibility, QueuePosition(self.context, pod)
        known, latest = known_since(context, reads), context.now - LOOK_BACK
        if known is None:
            return None
        # A plugin may hold a decided pod for any length of time, so the queue's progress is only a last resort.
        if position.ready >= known:
            earliest = min(position.ready, latest)
        elif visibility.clear_throughout(reads, max(position.ready, *(visibility.first_seen[kind] for kind in reads))):
            earliest = min(position.earliest_decision(), latest)
        else:
            return None
        return earliest if earliest >= known else None

    def _lasting_objectors(self, pod: Pod, node: str, objectors: Filters, earliest: int) -> set[str]:
        """Each filter is followed alone, since the scheduler's own view mixes states that the watches show apart."""
        # A working scheduler hears of other kinds a moment later than of pods.
        margin = REPORTING_DELAY if QueuePosition(self.context, pod).queue.active > earliest else 0
        past = changes_since(self.context, earliest - margin, kinds_read(objectors))
        changes = [
            each for each in bearing_on(past, pod, objectors, node) if each.time >= earliest or each.kind != "Pod"
        ]
        if any(change.listed for change in changes):  # it may have happened at any time
            return set()
        names, is_afar = {each.name for each in objectors}, looks_afar(objectors)
        names = self._objecting_throughout(pod, node, names, changes, is_local=not is_afar)
        if names and is_afar:
            # The pods that were bound meanwhile may all have been decided before this one.
            others = [change for change in changes if not is_binding(change)]
            names = self._objecting_throughout(pod, node, names, others, is_local=False)
        return names

    def _objecting_throughout(
        self, pod: Pod, node: str, names: set[str], changes: list[Change], *, is_local: bool
    ) -> set[str]:
        with closing(self.state.rewind(changes)) as undone:
            for earlier, change in zip((*changes[1:], None), undone, strict=False):
                # On the node itself a binding only takes room, so the state before a run of them is the best.
                if node in self.state.nodes and not (is_local and earlier and is_binding(earlier)):
                    then = self.state.pending.get(pod.key, pod)
                    names = {reason.plugin for reason in self._objections(then, node, names)}
                if not names:
                    if is_local and node in self.state.nodes:
                        self._note_room(node, change.time)
                    break
        return names

    def _note_room(self, node: str, time: int) -> None:
        """The state has been stepped back to before that time. A pod that was edited since was another pod then."""
        if not any(map(edits_pod, changes_since(self.context, time, ["Pod"]))):
            load, offered = self.state.loads.get(node, NO_LOAD), self.state.nodes[node].allocatable
            taken = {**load.requested, POD_SLOTS: len(load.pods)}
            free = {resource: offered.get(resource, 0) - taken.get(resource, 0) for resource in (*offered, *taken)}
            self._past_rooms[node] = _PastRoom(time, free)

    def _had_room(self, pod: Pod, node: str, objectors: Filters, earliest: int) -> bool:
        """Whether only room is lacking, and the node is already known to have had enough since `earliest`."""
        room, since = self._past_rooms.get(node), max(earliest, QueuePosition(self.context, pod).ready)
        if room is None or room.time <= since:
            return False
        return all(
            isinstance(each, NodeResourcesFit)
            and not each.excusing_kinds
            and all(amount <= room.free.get(resource, 0) for resource, amount in (*each.needs, (POD_SLOTS, 1)))
            for each in objectors
        )

    def _unseen_change(self, pod: Pod, node: str, filters: Filters) -> Cause | None:
        """The latest change without which the pod would have fitted."""
        for change in bearing_on(changes_since(self.context, 0, kinds_read(filters)), pod, filters, node):
            old = change.old
            # A scheduler counts the pods that it places itself, whatever its watches miss.
            is_own_work = isinstance(old, Pod) and not old.node and old.rules.scheduler == pod.rules.scheduler
            if is_own_work or (change.kind == "Pod" and change.key == pod.key) or change.kind == ASSUMPTION:
                continue
            with unseen(self.state, change):
                if not self._objections(pod, node):
                    return cause_of(change)
        return None

    def _filters(self, pod: Pod) -> Filters:
        """Taking room that is held for a nominated pod breaks no constraint. Policies have their own detectors."""
        subject = Subject(pod, self.state, self.context.setup, respects_nominees=False)
        return [each for each in filters_for(subject) if not isinstance(each, PolicyExtender)]

    def _objections(self, pod: Pod, name: str, among: Collection[str] | None = None) -> list[Reason]:
        """Only certain ones. The scheduler may have given up an assumed pod unseen, so those are tried both ways."""
        reasons = self._certain_reasons(pod, name, among)
        if reasons and self.state.assumptions:
            with self.state.without(ASSUMPTION, *self.state.assumptions):
                return self._certain_reasons(pod, name, among) and reasons
        return reasons

    def _certain_reasons(self, pod: Pod, name: str, among: Collection[str] | None) -> list[Reason]:
        node = self.state.nodes.get(name)
        if node is None:
            return [Reason("NodeName", "does not exist")]
        reasons = [
            each.describe(obstacle, node)
            for each in self._filters(pod)
            if among is None or each.name in among
            for obstacle in each.obstacles(node)
            if not (isinstance(each, NodeResourcesFit) and self._is_unadvertised(obstacle))
            and not (self.context.visibility.first_unseen(each.excusing_kinds) and each.is_excusable(obstacle, node))
        ]
        return sorted(
            (reason for reason in reasons if reason.doubt is None), key=lambda reason: (reason.plugin, reason.message)
        )

    def _is_unadvertised(self, resource: str) -> bool:
        """The scheduler may have been told to ignore a resource that no node has."""
        return is_extended(resource) and not any(resource in node.allocatable for node in self.state.nodes.values())

    def _doubts(self, suspect: Suspect) -> Iterator[str]:
        context, pod, scheduler = self.context, suspect.pod, suspect.pod.rules.scheduler
        if suspect.is_liftable and context.visibility.partial.intersection(suspect.reads):
            yield "objects from before the log began may excuse it"
        is_refused = pod.key in self.state.pods and self.state.pods[pod.key].refused
        if suspect.lacks_only_extended and not (is_refused or context.setup.knows_profile(scheduler)):
            yield "the scheduler's profile may ignore that resource, and the kubelet has not refused the pod"
        if suspect.is_earliest_assumed and (may_be_held_by_plugin(context, pod) or not context.setup.judges(scheduler)):
            yield "the node may have been chosen before the changes that are remembered"

    def _draft(self, suspect: Suspect, *, is_fault: bool) -> Draft:
        pod, node, time, cause, first = suspect.pod, suspect.node, suspect.time, suspect.cause, suspect.reasons[0]
        how = "chosen for the pod, as its claim's selected node" if suspect.is_assumed else "given the pod"
        by = made_by(suspect.actor)
        evidence: list[Entry] = [(time, f"Node {node} was {how}{by}. The pod's scheduler is {pod.rules.scheduler}.")]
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
            advice, search = "Nothing needs doing if the pod runs.", f"{pod.rules.scheduler} may do this on purpose."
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
