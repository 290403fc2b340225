"""What projections and detectors can be notified of, and the delivery of those notifications."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Sequence
from typing import ClassVar, Concatenate, NamedTuple, ParamSpec

from streams.api.event import FailedCreate, Notice, ObjectEvent
from streams.api.pod import Pod
from streams.cache.changes import Change
from streams.events import LogNote
from streams.findings import Finding
from streams.rows import PreemptionRow

_log = logging.getLogger(__name__)
_TRACEBACKS_LOGGED = 5
Arguments = ParamSpec("Arguments")


class AttemptWindow(NamedTuple):
    """The time in which the scheduler can have made an attempt, going by its queue just before the outcome arrived."""

    ready: int  # the pod's creation, its release from a gate, or its last rejection
    earliest: int  # later than that, where the scheduler has since been seen to have no write outstanding
    latest: int  # now, unless the outcome is an Event that was held up
    last_active: int  # the scheduler's last sign of work


class Decision(NamedTuple):
    """The scheduler gave a pod a node: by binding it, or by naming the node on its claim."""

    pod: Pod  # as it was, without a node
    node: str
    actor: str
    is_assumed: bool
    window: AttemptWindow


class Listener:
    """One method for each notification. A listener gets only those that it overrides."""

    kinds: ClassVar[Collection[str]] = ()  # whose changes it is notified of

    # What the events say.

    def on_change(self, change: Change) -> None:
        """An object has changed, and the cluster has the change already."""

    def on_decision(self, decision: Decision) -> None:
        """The scheduler has chosen a node for a pod. The cluster is as it was just before."""

    def on_rejection(self, pod: Pod, window: AttemptWindow) -> None:
        """The scheduler has just tried the pod in vain. A rejection that a list shows does not count."""

    def on_report(self, pod: Pod, is_bound: bool) -> None:
        """An Event says that the scheduler has just rejected or bound a pod that the Pod watch shows unbound."""

    def on_notice(self, notice: Notice, is_listed: bool) -> None:
        """An Event tells of a preemption or an eviction. The pod may be gone, and a listed Event old."""

    def on_object_event(self, event: ObjectEvent) -> None:
        """An Event tells why a pod or a claim still waits, or what an autoscaler does about it."""

    def on_failed_create(self, refusal: FailedCreate) -> None:
        """An Event says that a controller could not create a pod."""

    def on_log(self, pod: str, note: LogNote) -> None:
        """The scheduler has logged a line."""

    def on_visible(self, kinds: Collection[str]) -> None:
        """These kinds have come into view, or into full view."""

    def on_blind(self) -> None:
        """Some kind has gone out of view, or out of full view."""

    def on_tick(self) -> None:
        """A live source has said how far its watches are current."""

    def before_discontinuity(self) -> None:
        """A gap, a list or new settings are about to come, so work that was put off must be done now."""

    def on_setup(self) -> None:
        """The settings or the cluster's version have changed."""

    # What the projections conclude.

    def on_fit(self, key: str) -> None:
        """A rejected pod has come to fit a node."""

    def on_no_fit(self, key: str) -> None:
        """A rejected pod that fitted no longer does, or no longer waits in the queue."""

    def on_rejection_checked(self, key: str) -> None:
        """A pod's last rejection has been compared with the model."""

    def on_departure(self, pod: Pod, ending: str) -> None:
        """A rejected pod has been bound or deleted, as the sentence says."""

    def on_preemption(self, row: PreemptionRow) -> None:
        """It has become known which pod preempted a victim."""

    def on_backlog(self, pod: Pod, since: int) -> None:
        """The pod has waited for its turn since then, while its scheduler was deciding others."""

    def on_scale_ups(self) -> None:
        """What the autoscaler does for each rejected pod has been worked out again."""

    def on_autoscaler_cause(self, key: str, since: int) -> None:
        """The cause that the autoscaler gives to a pod's wait has changed, from that time on."""

    def on_finding(self, finding: Finding) -> None:
        """A finding has been opened or resolved."""


class Notifier:
    """The sender of notifications, which keeps one listener's exception from the others.

    A notification that is sent during another waits for its turn. So no listener is called in the middle of another's
    work, and none can tell in what order they subscribed.
    """

    def __init__(self, on_error: Callable[[str], int]) -> None:
        """Make one with no listeners. `on_error` takes the pod concerned, and returns the count of errors so far."""
        self._on_error = on_error
        self._by_method: dict[str, list[Callable[..., None]]] = {}
        self._by_kind: dict[str, list[Callable[..., None]]] = {}
        self._waiting: deque[tuple[Sequence[Callable[..., None]], tuple[object, ...]]] = deque()
        self._is_delivering = False

    def subscribe(self, listener: Listener) -> None:
        for name, default in vars(Listener).items():
            if callable(default) and getattr(type(listener), name) is not default:
                self._by_method.setdefault(name, []).append(getattr(listener, name))
        self.subscribe_to_changes(listener.on_change, listener.kinds)

    def subscribe_to_changes(self, call: Callable[[Change], None], kinds: Collection[str]) -> None:
        for kind in kinds:
            self._by_kind.setdefault(kind, []).append(call)

    def unsubscribe_all(self) -> None:
        self._by_method, self._by_kind = {}, {}

    def notify(
        self, method: Callable[Concatenate[Listener, Arguments], None], *args: Arguments.args, **_: Arguments.kwargs
    ) -> None:
        """Call this method of `Listener` on all who override it."""
        self.deliver(self._by_method.get(method.__name__, ()), args)

    def notify_change(self, change: Change) -> None:
        self.deliver(self._by_kind.get(change.kind, ()), (change,))

    def deliver(self, calls: Sequence[Callable[..., None]], args: tuple[object, ...]) -> None:
        if self._is_delivering:
            self._waiting.append((calls, args))
            return
        self._is_delivering = True
        while True:
            for call in calls:
                try:
                    call(*args)
                except Exception:
                    self._note_failure(_pod_concerned(*args))
            if not self._waiting:
                break
            calls, args = self._waiting.popleft()
        self._is_delivering = False

    def _note_failure(self, pod: str) -> None:
        if self._on_error(pod) <= _TRACEBACKS_LOGGED:
            _log.exception("A detector failed%s. This is a bug in schedaudit.", f" on pod {pod!r}" if pod else "")


def _pod_concerned(first: object = None, *_: object) -> str:
    """Return the key of the pod that a notification's first argument is about, if any."""
    if isinstance(first, Decision):
        first = first.pod
    if isinstance(first, Pod) or (isinstance(first, Change) and first.kind == "Pod"):
        return first.key
    if isinstance(first, Finding):
        return first.pod or ""
    return first if isinstance(first, str) else ""
