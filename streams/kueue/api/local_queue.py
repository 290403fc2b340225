"""LocalQueues, through which a namespace's Workloads reach a ClusterQueue."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.kind import Kind
from streams.api.record import Metadata, Record
from streams.kueue.api import common as api


class LocalQueue(Record, frozen=True):
    cluster_queue: str
    inactive: str  # why it admits nothing
    is_unsettled: bool


class _Spec(Struct, rename="camel"):
    cluster_queue: str = ""
    stop_policy: str | None = None


class _Status(Struct):
    conditions: list[api.StatusCondition] | None = None


class _Queue(Struct):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def _read(key: str, uid: str, raw: Raw) -> LocalQueue:
    queue = msgspec.json.decode(raw, type=_Queue)
    spec, conditions = queue.spec, queue.status.conditions
    is_unsettled = api.is_unsettled(conditions, queue.metadata.generation)
    return LocalQueue(key, uid, spec.cluster_queue, api.why_inactive(spec.stop_policy, conditions), is_unsettled)


LOCAL_QUEUE: Final = Kind(
    name="LocalQueue",
    group=api.KUEUE_GROUP,
    plural="localqueues",
    namespaced=True,
    versions=api.VERSIONS,
    record=LocalQueue,
    read=_read,
    edits=lambda old, new: [new.inactive or "became active"] if old.inactive != new.inactive else [],
    affects_fit=False,
    is_admission_policy=True,
    loss=api.ADMISSION_UNJUDGED,
    name_category="queue",
    fields={
        "spec": {"clusterQueue": "queue", "stopPolicy": "constant"},
        "status": {"conditions": [api.CONDITION_FIELDS]},
    },
    refers_to=lambda queue: [("ClusterQueue", queue.cluster_queue)],
    is_needed_for=lambda queue, selection: queue.cluster_queue in selection.keys["ClusterQueue"],
)
