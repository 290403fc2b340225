"""What `pipeline` may use of the scheduling model: the processor, the cluster, the cycle and the explainers."""

from streams.api.pod import belongs_to_its_node
from streams.autoscalers.forecast import Forecast
from streams.autoscalers.projection import holds_up
from streams.cache.changes import ASSUMED_POD, AnyRecord, Change
from streams.cache.cluster import ClusterState, Fork
from streams.cache.watch_status import WatchStatus
from streams.cache.workloads import workload_of
from streams.detectors.scheduler.known_bugs import AFFINITY_RULES, KnownBug, Pattern, known_bug
from streams.explain.coverage import blind_kinds
from streams.explain.diagnoser import Diagnoser
from streams.explain.dumps import DUMP_COMMAND, command_for, with_dump_check
from streams.explain.node_edits import pods_on
from streams.explain.obstacles import amount_held
from streams.explain.what_if.experiment import Experiment
from streams.explain.what_if.manifests import ManifestError, affects_scheduling
from streams.explain.what_if.outcome import Outcome, Unplaced
from streams.explain.what_if.templates import WORKLOAD_KINDS, Manifest, replica_count, template_of
from streams.explain.workloads import pods_of, revisions_of
from streams.findings import CauseName
from streams.framework.cycle import SchedulingCycle
from streams.framework.hints import affects_from_any_node
from streams.framework.messages import parse_message
from streams.framework.registry import FILTERS, SCORERS, filters_named
from streams.framework.signature import pod_signature
from streams.karpenter.admission import PodNeeds
from streams.kueue.diagnosis import kueue_workloads_of
from streams.kueue.model.admission import KINDS_READ, AdmissionModel
from streams.plugins.dynamic_resources.cel import selects
from streams.plugins.dynamic_resources.errors import Undecided
from streams.plugins.inter_pod_affinity import InterPodAffinity
from streams.plugins.node_affinity import pod_accepts
from streams.processor import Effect, Processor
from streams.projections.causes import Cause, cause_of
from streams.projections.failed_creates import controller_record
from streams.projections.pending_pods.equivalence_class import EquivalenceClass
from streams.projections.pending_pods.tracker import FitTracker
from streams.snapshot import Reread
from streams.tas.history import SAMPLE_LIFE, Revision
from streams.tas.node_labels import policy_labels_on

__all__ = [
    "AFFINITY_RULES",
    "ASSUMED_POD",
    "DUMP_COMMAND",
    "FILTERS",
    "KINDS_READ",
    "SAMPLE_LIFE",
    "SCORERS",
    "WORKLOAD_KINDS",
    "AdmissionModel",
    "AnyRecord",
    "Cause",
    "CauseName",
    "Change",
    "ClusterState",
    "Diagnoser",
    "Effect",
    "EquivalenceClass",
    "Experiment",
    "FitTracker",
    "Forecast",
    "Fork",
    "InterPodAffinity",
    "KnownBug",
    "Manifest",
    "ManifestError",
    "Outcome",
    "Pattern",
    "PodNeeds",
    "Processor",
    "Reread",
    "Revision",
    "SchedulingCycle",
    "Undecided",
    "Unplaced",
    "WatchStatus",
    "affects_from_any_node",
    "affects_scheduling",
    "amount_held",
    "belongs_to_its_node",
    "blind_kinds",
    "cause_of",
    "command_for",
    "controller_record",
    "filters_named",
    "holds_up",
    "known_bug",
    "kueue_workloads_of",
    "parse_message",
    "pod_accepts",
    "pod_signature",
    "pods_of",
    "pods_on",
    "policy_labels_on",
    "replica_count",
    "revisions_of",
    "selects",
    "template_of",
    "with_dump_check",
    "workload_of",
]
