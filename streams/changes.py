"""Turns object versions into changes to the state, and tells the detectors what each one means."""

from msgspec.structs import replace

from streams.detection.context import Context
from streams.detection.detector import Decision
from streams.detector_set import DetectorSet
from streams.events import ADDED, DELETED, LISTED, Event, has_vanished
from streams.fit import Subject, filters_for
from streams.kinds.event import read_attempt, read_notice, read_refusal
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.policy import Policy
from streams.kinds.registry import LEASE_KINDS, READERS
from streams.policy import POLICY_KINDS
from streams.policy.history import Revision
from streams.settings import Config
from streams.state import Change
from streams.state.assumptions import assumption_for, pods_to_review
from streams.state.cluster import ASSUMPTION, LOOK_BACK, AnyRecord, Assumption
from streams.state.setup import Setup
from streams.timestamps import SECOND

# The condition, the Event and the log line of one attempt arrive this close together.
_SAME_ATTEMPT = SECOND // 2
_ASSUMPTION_SOURCES = frozenset({"Pod", "PersistentVolumeClaim", "PersistentVolume", "ResourceClaim"})


class Changes:
    def __init__(self, context: Context, detectors: DetectorSet, attempts: dict[str, int]) -> None:
        self._context = context
        self._state = context.state
        self._detectors = detectors
        self.attempts = attempts  # when each pending pod's last rejection was told

    def fold_object(self, event: Event, key: str) -> bool:
        """Returns whether the state changed. Raises one of UNREADABLE for a malformed object."""
        context, kind = self._context, event.kind
        old: AnyRecord | None = self._state.tables[kind].get(key)
        shown = context.visibility.listing.get(kind)
        if event.type == DELETED:
            if old is None or old.uid != event.uid:
                context.repeats.note_passing(event.uid, None, context.now)
                return self._note_unseen_deletion(event, key)
            self.remove(kind, key, listed=has_vanished(event), actor=event.actor)
            return True
        if shown is not None:
            shown.add(key)
        new = READERS[kind](key, event.uid, event.object)
        if isinstance(new, Pod):
            new = self._as_counted(new)
        if old is not None and old.uid != new.uid:  # its deletion was missed
            self.remove(kind, key, listed=True)
            old = None
        if isinstance(new, Pod) and isinstance(old, Pod) and old.node and not new.node:
            if not (event.type == LISTED and context.visibility.is_live):
                return False  # a pod is never unbound, so this version is an older one from another file
            self.remove(kind, key, listed=True)  # etcd was restored from before its binding
            old = None
        context.repeats.hold(kind, key, event.resource_version)
        if new == old:
            return False
        if context.failed and kind == "Pod":
            context.failed.discard(key)
        if old is not None and new.differs_only_in_ranking(old):
            self._state.amend(kind, new)
            return True
        if kind == "Node" and event.type == ADDED and "Pod" in context.visibility.partial:
            context.visibility.born_in_view.add(key)
        listed = event.type == LISTED or (old is None and event.type != ADDED)
        self.apply(Change(context.now, kind, key, old, new, event.resource_version, listed, event.actor))
        return True

    def remove(self, kind: str, key: str, *, listed: bool = False, actor: str = "") -> None:
        context, old = self._context, self._state.tables[kind][key]
        context.repeats.release(kind, key)
        if not listed:
            context.repeats.note_passing(old.uid, None, context.now)
        self.apply(Change(context.now, kind, key, old, None, "", listed, actor))

    def apply(self, change: Change) -> None:
        context, detectors, kind, old, new = self._context, self._detectors, change.kind, change.old, change.new
        pod = new if isinstance(new, Pod) else None
        if pod and pod.node and isinstance(old, Pod) and not old.node and not change.listed:
            if change.key not in self._state.assumptions:
                detectors.tell("on_decision", pod.key, Decision(old, pod.node, change.actor, False))
        elif kind in POLICY_KINDS:
            record = new or old
            assert record
            version = f"{record.uid} {change.version if new else 'deleted'}"
            policy = new if isinstance(new, Policy) else None
            context.history.of(kind).note(change.key, Revision(context.now, policy, version, change.actor))
        self._state.apply(change, remember=kind not in LEASE_KINDS and not context.visibility.is_rebuilding)
        context.change_log.note(change)
        detectors.tell_change(change)
        if kind in _ASSUMPTION_SOURCES and (
            pod is None or pod.claims or pod.nominated or pod.device_claims or pod.key in self._state.assumptions
        ):
            for key in pods_to_review(self._state, change):
                self._review_assumption(key, change)
        if kind == "Pod":
            self._after_pod(change, pod)
        elif kind == "Node" and _kubelet_version(old) != _kubelet_version(new):
            self.configure(Config())

    def configure(self, update: Config) -> None:
        context = self._context
        old, new = context.setup, Setup(context.setup.config.updated(update), self._state.kubelet_versions)
        if (new.config, new.version_text) != (old.config, old.version_text):
            self._detectors.tell("before_discontinuity", "")
            context.setup = new
            if new.behaviour.resizes_count_by_pod != old.behaviour.resizes_count_by_pod:
                for pod in list(self._state.pods.values()):
                    if (counted := self._as_counted(pod)) is not pod:
                        self._state.put("Pod", pod.key, counted)
            self._detectors.tell("on_setup", "")

    def _as_counted(self, pod: Pod) -> Pod:
        footprint = pod.footprint.counted(self._context.setup.behaviour.resizes_count_by_pod)
        return pod if footprint is pod.footprint else replace(pod, footprint=footprint)

    def fold_scheduler_event(self, event: Event) -> bool:
        if event.type != DELETED and (refusal := read_refusal(event.object)):
            self._context.refusals.note(refusal, self._context.now)
            self._detectors.tell("on_refusal", "", refusal)
            return True
        if event.type != DELETED and (notice := read_notice(event.object)):
            self._detectors.tell("on_notice", "", notice, event.type == LISTED)
            return True
        if event.type in (DELETED, LISTED) or not self._state.pending:
            return False
        attempt = read_attempt(event.object)
        pod = self._pending(attempt.pod.key, attempt.pod.uid) if attempt else None
        if not (attempt and pod and attempt.is_from(pod.rules.scheduler)):
            return False
        if attempt.is_bound:
            self._detectors.tell("on_report", pod.key, pod, True)
        elif attempt.time is None or abs(self._context.now - attempt.time) > LOOK_BACK:
            return False  # a series of Events is flushed up to half an hour late
        elif not self.note_attempt(pod, attempt.message, attempt.time):
            self._detectors.tell("on_report", pod.key, pod, False)
        return True

    def _pending(self, key: str, uid: str) -> Pod | None:
        pod = self._state.pending.get(key)
        return pod if pod and uid in ("", pod.uid) else None

    def note_attempt(self, pod: Pod, message: str, time: int) -> bool:
        """An attempt with a new message is told by the pod's condition. This is for those that repeat the last one."""
        is_new = min(time, self._context.now) - self.attempts.get(pod.key, 0) > _SAME_ATTEMPT
        if not is_new or pod.rejection is None or message.rstrip(". ") != pod.rejection.rstrip(". "):
            return False
        self._tell_rejection(pod)
        return True

    def _tell_rejection(self, pod: Pod) -> None:
        self.attempts[pod.key] = self._context.now
        self._detectors.tell("on_rejection", pod.key, pod)

    def _after_pod(self, change: Change, pod: Pod | None) -> None:
        old = change.old
        if pod and old is None and not change.listed and self._context.refusals.by_controller:
            self._context.refusals.note_new_pod(self._state, pod)
        if pod and pod.rejection is not None and pod.is_pending:
            if not change.listed and isinstance(old, Pod) and old.rejection != pod.rejection:
                self._tell_rejection(pod)
        elif self.attempts:
            self.attempts.pop(change.key, None)
        if pod is None:
            self._context.failed.discard(change.key)

    def _review_assumption(self, key: str, source: Change) -> None:
        old, new = self._state.assumptions.get(key), assumption_for(self._state, key)
        if source.kind == "Pod" and not (new and new.claim):
            new = self._assumption_by_nomination(source, new)
        if new == old:
            return
        is_decision = new is not None and source.kind == new.claim_kind and not source.listed and source.old is not None
        # Of several pods that share a volume claim, it cannot be told which one the node was chosen for.
        if (
            new
            and new.node
            and old is None
            and (not new.claim or (is_decision and len(self._state.claim_users.get(new.claim, ())) < 2))
        ):
            self._detectors.tell("on_decision", key, Decision(self._state.pods[key], new.node, source.actor, True))
        change = Change(source.time, ASSUMPTION, key, old, new, source.version, source.listed, source.actor)
        self._state.apply(change)
        self._detectors.tell_change(change)

    def _assumption_by_nomination(self, change: Change, current: Assumption | None) -> Assumption | None:
        """From 1.35, a pod that must wait before its binding is nominated first. A preemptor is rejected as well."""
        old, pod, setup = change.old, change.new, self._context.setup
        if not (isinstance(old, Pod) and isinstance(pod, Pod) and pod.is_pending) or old.rejection != pod.rejection:
            return None
        node = self._state.nodes.get(pod.nominated)
        if current or not node or old.nominated == pod.nominated or not setup.behaviour.nominates_assumed_pods:
            return current
        reasons = (reason for each in filters_for(Subject(pod, self._state, setup)) for reason in each.reasons(node))
        return Assumption(pod.key, pod.uid, node.key, "") if all(reason.doubt for reason in reasons) else None

    def _note_unseen_deletion(self, event: Event, key: str) -> bool:
        """In a log that starts mid-life, this is how a policy comes to be known as absent."""
        if event.kind not in POLICY_KINDS or key in self._state.tables[event.kind]:
            return False
        latest = self._context.history.of(event.kind).latest(key)
        if latest is None:
            self._context.history.of(event.kind).note(
                key, Revision(self._context.now, None, f"{event.uid} deleted", event.actor)
            )
        return latest is None


def _kubelet_version(node: object) -> str:
    return node.kubelet_version if isinstance(node, Node) else ""
