"""Turns versions of objects into changes to the cluster, and notifies the listeners of what each means."""

from msgspec.structs import replace

from streams.api.event import read_failed_create, read_notice, read_object_event
from streams.api.node import Node
from streams.api.pod import Pod
from streams.cache.assumed_pods import assumed_pod_for, pods_to_review
from streams.cache.changes import ASSUMED_POD, AnyRecord, AssumedPod, Change
from streams.cache.setup import Setup
from streams.events import ADDED, DELETED, LISTED, Event, has_vanished
from streams.framework.cycle import SchedulingCycle
from streams.projections.attempts import Attempts
from streams.projections.context import Context
from streams.projections.notifications import Decision, Listener
from streams.projections.queue.projection import SchedulingQueue
from streams.registry import READERS
from streams.settings import Config
from streams.tas.engine import POLICY_KINDS
from streams.tas.history import Revision
from streams.tas.policy import Policy
from streams.verdicts import NO_FIT

_SHOW_ASSUMED_PODS = frozenset({"Pod", "PersistentVolumeClaim", "PersistentVolume", "ResourceClaim"})


class ObjectEvents:
    def __init__(self, context: Context, queue: SchedulingQueue, attempts: Attempts) -> None:
        self._context = context
        self._cluster = context.cluster
        self._queue = queue
        self._attempts = attempts

    def fold_object(self, event: Event, key: str) -> bool:
        """Return whether the cluster changed. Raises one of UNREADABLE for a malformed object."""
        context, kind = self._context, event.kind
        old: AnyRecord | None = self._cluster.tables[kind].get(key)
        shown = context.watches.listing.get(kind)
        if event.type == DELETED:
            if old is None or old.uid != event.uid:
                context.deduplicator.note_passing(event.uid, None, context.now)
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
            if not (event.type == LISTED and context.watches.is_live):
                return False  # a pod is never unbound, so this version is an older one from another file
            self.remove(kind, key, listed=True)  # etcd was restored from before its binding
            old = None
        context.deduplicator.hold(kind, key, event.resource_version)
        if new == old:
            return False
        if context.cluster.failed and kind == "Pod":
            context.cluster.failed.discard(key)
        if old is not None and new.is_alike_to_filters(old):
            self._cluster.amend(kind, new)
            return True
        if kind == "Node" and event.type == ADDED and "Pod" in context.watches.partial:
            context.watches.born_in_view.add(key)
        listed = event.type == LISTED or (old is None and event.type != ADDED)
        self.apply(Change(context.now, kind, key, old, new, event.resource_version, listed, event.actor))
        return True

    def remove(self, kind: str, key: str, *, listed: bool = False, actor: str = "") -> None:
        context, old = self._context, self._cluster.tables[kind][key]
        context.deduplicator.release(kind, key)
        if not listed:
            context.deduplicator.note_passing(old.uid, None, context.now)
        self.apply(Change(context.now, kind, key, old, None, "", listed, actor))

    def apply(self, change: Change) -> None:
        context, kind, old, new = self._context, change.kind, change.old, change.new
        pod = new if isinstance(new, Pod) else None
        if pod and pod.node and isinstance(old, Pod) and not old.node and not change.listed:
            if change.key not in self._cluster.assumed_pods:
                self._notify_decision(old, pod.node, change.actor, is_assumed=False)
        elif kind in POLICY_KINDS:
            record = new or old
            assert record
            version = f"{record.uid} {change.version if new else 'deleted'}"
            policy = new if isinstance(new, Policy) else None
            context.history.of(kind).note(change.key, Revision(context.now, policy, version, change.actor))
        self._cluster.apply(change)
        context.notifier.notify_change(change)
        if kind in _SHOW_ASSUMED_PODS and (
            pod is None or pod.claims or pod.nominated or pod.device_claims or pod.key in self._cluster.assumed_pods
        ):
            for key in pods_to_review(self._cluster, change):
                self._review_assumed_pod(key, change)
        if kind == "Pod":
            self._after_pod(change, pod)
        elif kind == "Node" and _kubelet_version(old) != _kubelet_version(new):
            self.configure(Config())

    def configure(self, update: Config) -> None:
        context = self._context
        old, new = context.setup, Setup(context.setup.config.updated(update), self._cluster.kubelet_versions)
        if (new.config, new.version_text) != (old.config, old.version_text):
            context.notify(Listener.before_discontinuity)
            self._cluster.setup = new
            if new.behaviour.resizes_count_by_pod != old.behaviour.resizes_count_by_pod:
                for pod in list(self._cluster.pods.values()):
                    if (counted := self._as_counted(pod)) is not pod:
                        self._cluster.put("Pod", pod.key, counted)
            context.notify(Listener.on_setup)

    def _as_counted(self, pod: Pod) -> Pod:
        pod_resources = pod.resources.counted(self._context.setup.behaviour.resizes_count_by_pod)
        return pod if pod_resources is pod.resources else replace(pod, resources=pod_resources)

    def fold_kubernetes_event(self, event: Event) -> bool:
        """Take a Kubernetes Event, and return whether it told the listeners anything."""
        context = self._context
        if event.type == DELETED:
            return False
        if refusal := read_failed_create(event.object):
            context.failed_creates.note(refusal, context.now)
            context.notify(Listener.on_failed_create, refusal)
        elif notice := read_notice(event.object):
            context.notify(Listener.on_notice, notice, event.type == LISTED)
        elif about_object := read_object_event(event.object, context.now):
            if not context.recent_events.note(about_object, self._cluster, context.now):
                return False
            context.notify(Listener.on_object_event, about_object)
        else:
            return self._attempts.note_event(event)
        return True

    def _notify_decision(self, pod: Pod, node: str, actor: str, *, is_assumed: bool) -> None:
        window = self._queue.position(pod).attempt_window()
        self._context.notify(Listener.on_decision, Decision(pod, node, actor, is_assumed, window))

    def _after_pod(self, change: Change, pod: Pod | None) -> None:
        if pod and change.old is None and not change.listed and self._context.failed_creates.by_controller:
            self._context.failed_creates.note_new_pod(self._cluster, pod)
        self._attempts.note_pod(change)
        if pod is None:
            self._cluster.failed.discard(change.key)

    def _review_assumed_pod(self, key: str, source: Change) -> None:
        old, new = self._cluster.assumed_pods.get(key), assumed_pod_for(self._cluster, key)
        if source.kind == "Pod" and not (new and new.claim):
            new = self._assumed_by_nomination(source, new)
        if new == old:
            return
        is_decision = new is not None and source.kind == new.claim_kind and not source.listed and source.old is not None
        # Of several pods that share a volume claim, it cannot be told which one the node was chosen for.
        if (
            new
            and new.node
            and old is None
            and (not new.claim or (is_decision and len(self._cluster.claim_users.get(new.claim, ())) < 2))
        ):
            self._notify_decision(self._cluster.pods[key], new.node, source.actor, is_assumed=True)
        change = Change(source.time, ASSUMED_POD, key, old, new, source.version, source.listed, source.actor)
        self._cluster.apply(change)
        self._context.notifier.notify_change(change)

    def _assumed_by_nomination(self, change: Change, current: AssumedPod | None) -> AssumedPod | None:
        """Return the pod as assumed, if its nomination shows that it is.

        From 1.35, a pod that must wait before its binding is nominated first. A preemptor is rejected as well.
        """
        old, pod, setup = change.old, change.new, self._context.setup
        if not (isinstance(old, Pod) and isinstance(pod, Pod) and pod.is_pending) or old.rejection != pod.rejection:
            return None
        node = self._cluster.nodes.get(pod.nominated)
        if current or not node or old.nominated == pod.nominated or not setup.behaviour.nominates_assumed_pods:
            return current
        cycle = SchedulingCycle(pod, self._cluster, was_bound=True)
        may_fit = cycle.filter(node).verdict != NO_FIT and not cycle.doubts.blind_kinds
        return AssumedPod(pod.key, pod.uid, node.key, "") if may_fit else None

    def _note_unseen_deletion(self, event: Event, key: str) -> bool:
        """Note the deletion of an object that was never seen.

        In a log that starts mid-life, this is how a policy comes to be known as absent.
        """
        if event.kind not in POLICY_KINDS or key in self._cluster.tables[event.kind]:
            return False
        latest = self._context.history.of(event.kind).latest(key)
        if latest is None:
            self._context.history.of(event.kind).note(
                key, Revision(self._context.now, None, f"{event.uid} deleted", event.actor)
            )
        return latest is None


def _kubelet_version(node: object) -> str:
    return node.kubelet_version if isinstance(node, Node) else ""
