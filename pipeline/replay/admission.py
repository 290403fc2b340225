"""Which changes belong in the timeline of one of Kueue's Workloads."""

from streams.model import KINDS_READ, AdmissionModel, Change, ClusterState
from streams.objects import KUEUE_WORKLOAD, KueueWorkload


def bears_on_workload(state: ClusterState, subject: str, change: Change) -> bool:
    """Its own, and while it waits those of its queues, flavors and limits, and of who holds quota around it."""
    if f"{change.kind}/{change.key}" == subject:
        return True
    workload = state.table(KUEUE_WORKLOAD).get(subject.partition("/")[2])
    if change.kind not in KINDS_READ or workload is None or not workload.is_waiting:
        return False
    model = AdmissionModel(state)
    queue = model.queue_of(workload)
    around = model.quotas.queues_around(queue.key) if queue else []
    if change.kind == KUEUE_WORKLOAD.name:
        versions = (each for each in (change.old, change.new) if isinstance(each, KueueWorkload))
        return any(each.cluster_queue in around for each in versions)
    related = {
        "LocalQueue": [workload.local_queue],
        "ClusterQueue": around,
        "ResourceFlavor": [flavor for group in queue.groups for flavor in group.flavors] if queue else [],
        "Namespace": [workload.namespace],
    }
    if change.kind == "LimitRange":
        return change.key.partition("/")[0] == workload.namespace
    return change.key in related[change.kind] if change.kind in related else bool(queue and queue.parent)
