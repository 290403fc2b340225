"""Controllers that make pods from a template: who owns them, how many pods they want, and how they roll out."""

import math
from collections.abc import Callable
from functools import partial
from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.api.fields import LABEL_SELECTOR, LABELS, Fields
from streams.api.kind import Kind
from streams.api.pod.fields import PLACEMENT_FIELDS, SPEC_FIELDS
from streams.api.pod.spec import LabelKeyUse
from streams.api.pod.template import PodTemplate, WrittenTemplate
from streams.api.record import Condition, Metadata, Record, controller_of
from streams.api.service import SPREAD_UNSCORED, read_plain_selector
from streams.selectors import LabelSelector, Selector, to_selector

TEMPLATE_KINDS = ("ReplicaSet", "StatefulSet", "ControllerRevision")
LABEL_KEYS_UNJUDGED: Final = "label keys that were dropped from a pod's template go unnoticed"
TEMPLATE_FIELDS: Final[Fields] = {"template": {"metadata": {"labels": LABELS}, "spec": PLACEMENT_FIELDS}}
WORKLOAD_FIELDS: Final[Fields] = {
    "spec": {
        **TEMPLATE_FIELDS,
        "selector": LABEL_SELECTOR,
        "suspend": bool,
        **dict.fromkeys(("replicas", "parallelism", "completions"), int),
    },
    "status": {
        "updateRevision": "value",
        **dict.fromkeys(("observedGeneration", "desiredNumberScheduled", "succeeded"), int),
    },
}


class Controller(Record, frozen=True, tag="Template"):
    uses: tuple[LabelKeyUse, ...] = ()
    revision: str = ""  # the hash that pods made from exactly this template carry in a label
    never_edited: bool = False
    selector: Selector = ()
    owner: str = ""  # its own controller, as "Kind/name"
    wanted_pods: int = 0
    suspended: bool = False
    refusal: str = ""  # why it cannot create pods, where its status says so
    template: PodTemplate | None = None
    created: str = ""
    # How many ready pods a rolling update may take away before new ones are ready. None where there is no such update.
    max_unavailable: int | None = None
    is_paused: bool = False
    update_revision: str = ""  # of a StatefulSet: the ControllerRevision from which it makes every new pod
    is_ordered: bool = False  # a StatefulSet that makes no pod until the earlier ones are ready


class _RollingUpdate(Struct, rename="camel"):
    max_unavailable: int | str | None = None
    max_surge: int | str | None = None
    partition: int | None = None


class _Strategy(Struct, rename="camel"):
    rolling_update: _RollingUpdate | None = None


class _Spec(Struct, rename="camel"):
    template: WrittenTemplate = field(default_factory=WrittenTemplate)
    selector: LabelSelector | None = None
    replicas: int | None = None
    parallelism: int | None = None
    completions: int | None = None
    suspend: bool | None = None
    paused: bool | None = None
    strategy: _Strategy | None = None
    update_strategy: _Strategy | None = None
    pod_management_policy: str = ""


class _Status(Struct, rename="camel"):
    update_revision: str = ""
    observed_generation: int | None = None
    desired_number_scheduled: int | None = None
    succeeded: int | None = None
    conditions: list[Condition] | None = None


class _Patch(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Workload(Struct):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)
    data: _Patch | None = None  # a ControllerRevision's


_decode = Decoder(_Workload).decode


def read_controller(key: str, uid: str, raw: Raw) -> Controller:
    workload = _decode(raw)
    spec, template = workload.spec, (workload.data or workload).spec.template
    uses, rolling = template.label_key_uses(), (spec.strategy or spec.update_strategy or _Strategy()).rolling_update
    owner = controller_of(workload.metadata.owner_references)
    conditions = {
        condition.type: condition.message or ""
        for condition in workload.status.conditions or ()
        if condition.status == "True"
    }
    has_ended = "Complete" in conditions or "Failed" in conditions
    return Controller(
        key,
        uid,
        uses,
        revision=_revision(workload) if uses else "",
        never_edited=bool(uses) and workload.metadata.generation == 1,
        selector=to_selector(workload.spec.selector) or (),
        owner=f"{owner.kind}/{owner.name}" if owner else "",
        wanted_pods=0 if has_ended or workload.spec.suspend else _wanted_pods(workload.spec, workload.status),
        suspended=bool(workload.spec.suspend),
        refusal=conditions.get("ReplicaFailure", ""),
        template=PodTemplate.of_written(template) if template.spec.containers else None,
        created=workload.metadata.creation_timestamp or "",
        max_unavailable=_max_unavailable(rolling, spec.replicas) if rolling else None,
        is_paused=bool(spec.paused),
        update_revision="" if rolling and rolling.partition else workload.status.update_revision,
        is_ordered=spec.pod_management_policy == "OrderedReady",
    )


def _revision(workload: _Workload) -> str:
    labels = (workload.data or workload).spec.template.metadata.labels or {}
    is_current = workload.status.observed_generation == workload.metadata.generation
    return (is_current and workload.status.update_revision) or labels.get("pod-template-hash", "")


def _max_unavailable(rolling: _RollingUpdate, replicas: int | None) -> int:
    """Return the number as a controller works it out. A DaemonSet, which has no `replicas`, rounds a percentage up."""

    def number(written: int | str | None, rounded: Callable[[float], int]) -> int:
        if isinstance(written, str):
            return rounded(int(written.removesuffix("%")) * (replicas or 1) / 100)
        return written or 0

    unavailable = number(rolling.max_unavailable, math.ceil if replicas is None else math.floor)
    return unavailable or int(not number(rolling.max_surge, math.ceil))


def _wanted_pods(spec: _Spec, status: _Status) -> int:
    if spec.parallelism is None:
        return spec.replicas or status.desired_number_scheduled or 0
    if spec.completions is None:  # such a Job ends with its first success
        return 0 if status.succeeded else spec.parallelism
    return min(spec.parallelism, spec.completions - (status.succeeded or 0))


_controller_kind: Final = partial(
    Kind, namespaced=True, record=Controller, read=read_controller, affects_fit=False, name_category="owner"
)

REPLICA_SET: Final = _controller_kind(
    name="ReplicaSet",
    group="apps",
    other_groups=("extensions",),
    plural="replicasets",
    loss=LABEL_KEYS_UNJUDGED,
    optional=False,
    fields=WORKLOAD_FIELDS,
)

DEPLOYMENT: Final = _controller_kind(
    name="Deployment",
    group="apps",
    plural="deployments",
    loss="`why` and `what-if` do not know a Deployment's own edits",
    fields=WORKLOAD_FIELDS,
)


STATEFUL_SET: Final = _controller_kind(
    name="StatefulSet",
    group="apps",
    plural="statefulsets",
    loss=LABEL_KEYS_UNJUDGED,
    optional=False,
    fields=WORKLOAD_FIELDS,
)


DAEMON_SET: Final = _controller_kind(
    name="DaemonSet",
    group="apps",
    plural="daemonsets",
    loss="`why` cannot tell whether a DaemonSet lacks pods, nor what room it will take on a new node",
    fields=WORKLOAD_FIELDS | {"spec": {"template": {"metadata": {"labels": LABELS}, "spec": SPEC_FIELDS}}},
    is_needed_for=lambda _daemon_set, selection: selection.has_rejected_pods and bool(selection.records["NodePool"]),
)


JOB: Final = _controller_kind(
    name="Job",
    group="batch",
    plural="jobs",
    loss="a CronJob's pods count under each Job, and not under the CronJob",
    fields=WORKLOAD_FIELDS,
)


CONTROLLER_REVISION: Final = _controller_kind(
    name="ControllerRevision",
    group="apps",
    plural="controllerrevisions",
    loss=LABEL_KEYS_UNJUDGED,
    optional=False,
    fields={"data": {"spec": TEMPLATE_FIELDS}},
)


class ReplicationController(Record, frozen=True):
    selector: Selector = ()


REPLICATION_CONTROLLER: Final = Kind(
    name="ReplicationController",
    plural="replicationcontrollers",
    namespaced=True,
    record=ReplicationController,
    read=lambda key, uid, raw: ReplicationController(key, uid, read_plain_selector(raw)),
    affects_fit=False,
    loss=SPREAD_UNSCORED,
    name_category="owner",
    fields={"spec": {"selector": LABELS}},
)
