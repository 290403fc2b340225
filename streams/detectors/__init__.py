"""The detectors, in the order in which they hear of things."""

from typing import Any, Final

from streams.detection.detector import Detector
from streams.detectors.admission_miss import AdmissionMiss
from streams.detectors.admission_waits import AdmissionWaits
from streams.detectors.bad_placement import BadPlacement
from streams.detectors.kubelet_rejection import KubeletRejection
from streams.detectors.label_keys import LabelKeys
from streams.detectors.log_notes import LogNotes
from streams.detectors.missing_labels import MissingLabels
from streams.detectors.missing_policy import MissingPolicy
from streams.detectors.never_tried import NeverTried
from streams.detectors.policy_verdicts import PolicyVerdicts
from streams.detectors.preemption_loop import PreemptionLoop
from streams.detectors.preemptions import Preemptions
from streams.detectors.requeue_miss import RequeueMiss
from streams.detectors.rollout_skew import RolloutSkew
from streams.detectors.scheduler_backlog import SchedulerBacklog
from streams.detectors.scheduler_down import SchedulerDown
from streams.detectors.stale_cache import StaleCache
from streams.detectors.stale_labels import StaleLabels
from streams.detectors.stale_nomination import StaleNomination
from streams.detectors.stale_quota import StaleQuota
from streams.detectors.stalled_workload import StalledWorkload
from streams.detectors.stuck_victim import StuckVictim
from streams.detectors.stuck_volume import StuckVolume
from streams.detectors.volume_overcommit import VolumeOvercommit
from streams.detectors.waits import Waits

DETECTORS: Final[tuple[type[Detector[Any]], ...]] = (
    SchedulerDown,
    PolicyVerdicts,
    StaleLabels,
    MissingLabels,
    MissingPolicy,
    RequeueMiss,  # after those that find a stale policy, which is no miss
    StaleCache,  # reads how RequeueMiss accounted for a rejection
    NeverTried,
    BadPlacement,
    LabelKeys,
    KubeletRejection,
    VolumeOvercommit,
    StuckVolume,
    RolloutSkew,
    Preemptions,  # before those that read its record
    StuckVictim,
    PreemptionLoop,
    StaleNomination,
    AdmissionMiss,
    AdmissionWaits,
    StaleQuota,
    LogNotes,
    StalledWorkload,
    Waits,  # reads where RequeueMiss has found that pods fit
    SchedulerBacklog,  # last, so that the others see the queues as they were before a decision
)
