"""Makes the projections and the detectors, and subscribes them to a context's notifications."""

from collections.abc import Mapping
from typing import Any, Final

from streams.autoscalers.projection import ScaleUps
from streams.detectors.detector import Detector
from streams.detectors.placement.bad_placement import BadPlacement
from streams.detectors.placement.kubelet_rejection import KubeletRejection
from streams.detectors.placement.label_keys import LabelKeys
from streams.detectors.placement.rollout_skew import RolloutSkew
from streams.detectors.preemption.preemption_loop import PreemptionLoop
from streams.detectors.preemption.stale_nomination import StaleNomination
from streams.detectors.preemption.stuck_victim import StuckVictim
from streams.detectors.reporter import Reporter
from streams.detectors.scheduler.backlog import SchedulerBacklog
from streams.detectors.scheduler.log_notes import LogNotes
from streams.detectors.scheduler.never_tried import NeverTried
from streams.detectors.scheduler.requeue_miss import RequeueMiss
from streams.detectors.scheduler.scheduler_down import SchedulerDown
from streams.detectors.scheduler.stale_cache import StaleCache
from streams.detectors.scheduler.unexplained_rejection import UnexplainedRejection
from streams.detectors.stalled_workload import StalledWorkload
from streams.detectors.volumes.stuck_volume import StuckVolume
from streams.detectors.volumes.volume_overcommit import VolumeOvercommit
from streams.karpenter.autoscaler_down import AutoscalerDown
from streams.karpenter.stuck_scale_up import StuckScaleUp
from streams.kueue.admission_miss import AdmissionMiss
from streams.kueue.stale_quota import StaleQuota
from streams.kueue.waits import AdmissionWaits
from streams.projections.context import Context, Subscriber
from streams.projections.evictions import Evictions
from streams.projections.lease import SchedulerLease
from streams.projections.pending_pods.projection import PendingPods
from streams.projections.preemptions import Preemptions
from streams.projections.queue.projection import SchedulingQueue
from streams.projections.registry import Projections
from streams.projections.waits.projection import Waits
from streams.tas.detector import PolicyDetector
from streams.tas.missing_policy import MissingPolicy

DETECTORS: Final[tuple[type[Detector[Any]], ...]] = (  # in any order
    AdmissionMiss,
    AutoscalerDown,
    BadPlacement,
    KubeletRejection,
    LabelKeys,
    LogNotes,
    MissingPolicy,
    NeverTried,
    PolicyDetector,
    PreemptionLoop,
    RequeueMiss,
    RolloutSkew,
    SchedulerBacklog,
    SchedulerDown,
    StaleCache,
    StaleNomination,
    StaleQuota,
    StalledWorkload,
    StuckScaleUp,
    StuckVictim,
    StuckVolume,
    UnexplainedRejection,
    VolumeOvercommit,
)
_SAVED: Final[tuple[type[Subscriber[Any]], ...]] = (
    SchedulerLease,
    SchedulingQueue,
    PendingPods,
    Preemptions,
    Evictions,
    ScaleUps,
    Waits,
)
# By name, the type of each state that a snapshot keeps.
SAVED_TYPES: Final = {subscriber.name: subscriber.state_type for subscriber in (*_SAVED, *DETECTORS)}


def subscribe_all(context: Context, saved: Mapping[str, Any]) -> tuple[Projections, dict[str, Subscriber[Any]]]:
    """Return the projections, and every subscriber by name. Projections subscribe first, and so are notified first."""
    projections, reporter = Projections(context, saved), Reporter(context, saved)
    everyone: list[Subscriber[Any]] = [*projections.all, AdmissionWaits(context, projections.waits.recorder), reporter]
    everyone += (detector(projections, reporter, saved) for detector in DETECTORS)
    for subscriber in everyone:
        context.notifier.subscribe(subscriber)
    return projections, {subscriber.name: subscriber for subscriber in everyone}
