"""Pods. Most events are about one, so this reader parses as little as it can."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import attrgetter
from sys import intern
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct

from streams.api.images import PodImages
from streams.api.kind import Kind, Reference
from streams.api.pod.disruption import BY_KUBELET
from streams.api.pod.fields import CONSTANTS, RULE_FIELDS, SPEC_FIELDS, STATUS_FIELDS
from streams.api.pod.kubelet_admission import is_refusal
from streams.api.pod.origins import LIMIT_RANGER_ANNOTATION, PodOrigins
from streams.api.pod.resources import ContainerOutline, PodResources, resources_of
from streams.api.pod.spec import PodSpec
from streams.api.pod.startup import ContainerWait, container_wait
from streams.api.pod.token_volume import with_common_name
from streams.api.pod.unknown_fields import may_take_room, unknown_fields
from streams.api.record import NULL, Condition, Owner, Record, controller_of, is_muted
from streams.api.shared import NamespacedLabels
from streams.api.storage.common import Disk, DiskSources
from streams.findings import MUTE_ANNOTATION
from streams.timestamps import SECOND, parse_time

_MIRROR_ANNOTATION = "kubernetes.io/config.mirror"
# As in the keys of coscheduling, Koordinator, Volcano, YuniKorn, KAI and Armada.
_GANG_KEY = re.compile(r"\bgang(?![a-z])|[pP]od-?[gG]roup|task-group|scheduling\..*/group-name")


class DeviceClaim(Struct, frozen=True, gc=False, array_like=True):
    """A pod's reference to a ResourceClaim."""

    name: str  # within the pod
    key: str  # empty until the claim is generated from its template
    is_generated: bool


class Pod(Record, frozen=True):
    namespaced_labels: NamespacedLabels
    spec: PodSpec
    resources: PodResources
    node: str = ""
    finished: bool = False
    terminating: bool = False
    owner: str = ""  # its controller, as "Kind/name"; for a static pod, its Node
    muted: bool = False
    claims: tuple[str, ...] = ()  # keys
    ephemeral_claims: tuple[str, ...] = ()  # those of them that the pod must own
    disks: tuple[Disk, ...] = ()
    # Only an unbound pod has these.
    nominated: str = ""
    rejection: str | None = None  # the scheduler's last message
    first_rejected: str = ""
    created: str = ""
    # Any pod may have these.
    images: PodImages | None = None
    started: int = 0  # in seconds since 1970, or 0 until the kubelet has taken it
    preempted: bool = False  # the scheduler has marked it as a victim
    deadline: str = ""  # by when a terminating pod is to be gone
    refused: str = ""  # the kubelet's reason for not admitting it, such as OutOfcpu

    device_claims: tuple[DeviceClaim, ...] = ()
    is_gang_member: bool = False  # by the name of a label or an annotation, and only while it is unbound
    origins: PodOrigins | None = None  # only while it is unbound
    is_starting: bool = False  # it is bound, and its phase is still Pending
    ready: bool = False
    waiting: ContainerWait | None = None
    disruption: Condition | None = None  # its DisruptionTarget, unless that is a preemption

    fields_ignored_by_filters = ("images", "started", "preempted", "is_starting", "ready", "waiting", "disruption")

    @property
    def namespace(self) -> str:
        return self.namespaced_labels.namespace

    @property
    def labels(self) -> dict[str, str]:
        return self.namespaced_labels.labels

    @property
    def is_pending(self) -> bool:
        return not (self.node or self.finished)


def belongs_to_its_node(pod: Pod) -> bool:
    """Return whether it is a DaemonSet's pod or a static pod, which is never moved to another node."""
    return pod.owner.startswith(("DaemonSet/", "Node/"))


def named_nodes(pod: Pod) -> frozenset[str]:
    """Return the only nodes that the pod's affinity allows by name, as a DaemonSet's does.

    It is empty for most pods.
    """
    return (pod.spec.node_affinity.named_nodes() if pod.spec.node_affinity else None) or frozenset()


class _Metadata(Struct, rename="camel", gc=False):
    labels: Raw = NULL
    annotations: dict[str, Raw] | None = None
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    owner_references: list[Owner] | None = None


class _Condition(Struct, rename="camel", gc=False):
    type: str = ""
    status: str = ""
    reason: str | None = None
    message: str | None = None
    last_transition_time: str | None = None


class _ClaimName(Struct, rename="camel", gc=False):
    name: str = ""
    resource_claim_name: str | None = None


class _Status(Struct, rename="camel", gc=False):
    phase: str = ""
    reason: str = ""
    message: str = ""
    nominated_node_name: str | None = None
    resize: str = ""
    start_time: str | None = None
    conditions: list[_Condition] | None = None
    resource_claim_statuses: list[_ClaimName] | None = None
    container_statuses: list[ContainerOutline] | None = None
    init_container_statuses: list[ContainerOutline] | None = None
    resources: Raw = NULL
    allocated_resources: Raw = NULL


class _ClaimSource(Struct, rename="camel"):
    claim_name: str = ""


class _Present(Struct):
    pass


class _ImageSource(Struct):
    reference: str = ""


class _RestartRule(Struct, gc=False):
    action: str = ""


class _Container(ContainerOutline, rename="camel", gc=False):
    image: str | None = None
    restart_policy_rules: list[_RestartRule] | None = None


class _Volume(DiskSources, rename="camel"):
    name: str = ""
    persistent_volume_claim: _ClaimSource | None = None
    ephemeral: _Present | None = None
    image: _ImageSource | None = None


class _Spec(Struct, rename="camel", gc=False):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: Raw = NULL
    overhead: Raw = NULL
    volumes: list[_Volume] | None = None
    runtime_class_name: Raw = NULL
    resource_claims: Raw = NULL


class _Scheduling(Struct, rename="camel", gc=False):
    """The scheduling fields of a pod's spec. They are decoded from the whole spec, so that an error names the field."""

    scheduler_name: str | None = None
    priority: int | None = None


class _Pod(Struct, gc=False):
    metadata: _Metadata
    spec: dict[str, Raw]
    status: Raw = Raw(b"{}")


class _SharedSpec(Struct, gc=False):
    """What is read of a spec that replicas have alike. The raw parts go into an outline."""

    unknown_fields: list[str]
    spec: Raw
    containers: Raw
    init_containers: Raw
    resources: Raw
    overhead: Raw
    volumes: list[_Volume]  # those that bear on fit
    images: PodImages
    restart_actions: list[str]
    resource_claims: Raw
    scheduler_name: str | None
    priority: int | None
    runtime_class: Raw


class WrittenPod(Struct, gc=False):
    """A pod's JSON, decoded as far as its record and its SQL row need."""

    raw: Raw
    metadata: _Metadata
    node: str
    spec: _SharedSpec
    status: _Status
    raw_status: Raw
    unknown_fields: list[str]


_SpecWithRules = msgspec.defstruct("Spec", [(name, Raw, NULL) for name in RULE_FIELDS], bases=(_Spec,), rename={})
_decode = msgspec.json.Decoder(_Pod).decode
_decode_spec: Callable[[bytes], Any] = msgspec.json.Decoder(_SpecWithRules).decode
_decode_status = msgspec.json.Decoder(_Status).decode
_decode_text = msgspec.json.Decoder(str | None).decode
_decode_scheduling = msgspec.json.Decoder(_Scheduling).decode
_rules_of = attrgetter(*RULE_FIELDS)
_outline_of = attrgetter(*ContainerOutline.__struct_fields__)
_encode = msgspec.json.Encoder().encode
_last_decoded: deque[WrittenPod] = deque(maxlen=1)


def _outlines(containers: list[_Container]) -> Raw:
    """Return the containers without their images, so that a workload's versions share their resources."""
    return Raw(_encode([ContainerOutline(*_outline_of(container)) for container in containers]))


@lru_cache(maxsize=1024)
def _shared_spec(text: bytes) -> _SharedSpec:
    spec, scheduling = _decode_spec(text), _decode_scheduling(text)
    volumes = spec.volumes or []
    groups: tuple[list[_Container], ...] = spec.containers or [], spec.init_containers or []
    images = [[container.image or "" for container in group] for group in groups]
    return _SharedSpec(
        unknown_fields("spec", text),
        Raw(_encode(_rules_of(spec))),
        _outlines(groups[0]),
        _outlines(groups[1]),
        spec.resources,
        spec.overhead,
        [volume for volume in volumes if volume.persistent_volume_claim or volume.ephemeral or volume.disk()],
        PodImages.of(_encode((*images, [volume.image.reference for volume in volumes if volume.image]))),
        [rule.action for group in groups for container in group for rule in container.restart_policy_rules or ()],
        spec.resource_claims,
        scheduling.scheduler_name,
        scheduling.priority,
        spec.runtime_class_name,
    )


def decode_pod(raw: Raw) -> WrittenPod:
    """Decode a pod once for its record and its row, which are made one after the other."""
    if _last_decoded and (last := _last_decoded[0]).raw is raw:
        return last
    pod = _decode(raw)
    node = _decode_text(pod.spec.pop("nodeName", NULL)) or ""
    pod.spec.pop("hostname", None)  # harmless, and each pod of a StatefulSet or an indexed Job has its own
    spec = _shared_spec(with_common_name(_encode(pod.spec))[0])
    unknown = spec.unknown_fields + unknown_fields("status", pod.status)
    written = WrittenPod(raw, pod.metadata, node, spec, _decode_status(pod.status), pod.status, unknown)
    _last_decoded.append(written)
    return written


@lru_cache(maxsize=8192)
def _shared(outline: bytes) -> tuple[NamespacedLabels, PodSpec, PodResources]:
    """Return the parts of a pod that its replicas have alike, in one look-up."""
    namespace, labels, unknown, spec, pod_resources, restart_actions = _decode_outline(outline)
    written: dict[str, object] = {name: value for name, value in zip(RULE_FIELDS, spec, strict=True) if value != NULL}
    written["namespace"] = namespace
    if unknown:
        written["unknownFields"] = unknown
    if restart_actions:
        written["restartActions"] = restart_actions
    return (
        NamespacedLabels.of(_encode((namespace, labels))),
        PodSpec.of(_encode(written)),
        resources_of(bytes(pod_resources)),
    )


_decode_outline = msgspec.json.Decoder(tuple[str, Raw, list[str], list[Raw], Raw, list[str]]).decode


@lru_cache(maxsize=4096)
def _seconds(stamp: str) -> int:
    """Return a start time in seconds. It only orders victims, so a malformed one is no reason to give up on the pod."""
    try:
        return parse_time(stamp) // SECOND
    except ValueError:
        return 0


def _volumes(
    key: str, namespace: str, volumes: list[_Volume]
) -> tuple[tuple[str, ...], tuple[str, ...], tuple[Disk, ...]]:
    claims, ephemeral, disks = [], [], []
    for volume in volumes:
        if volume.persistent_volume_claim:
            claims.append(f"{namespace}/{volume.persistent_volume_claim.claim_name}")
        elif volume.ephemeral:
            claims.append(f"{key}-{volume.name}")
            ephemeral.append(claims[-1])
        elif disk := volume.disk():
            disks.append(disk)
    return tuple(claims), tuple(ephemeral), tuple(disks)


_decode_claim_names = msgspec.json.Decoder(list[_ClaimName]).decode


def _device_claims(namespace: str, spec: _SharedSpec, status: _Status) -> tuple[DeviceClaim, ...]:
    if spec.resource_claims == NULL:
        return ()
    generated = {
        generated_claim.name: generated_claim.resource_claim_name
        for generated_claim in status.resource_claim_statuses or ()
    }
    claims = []
    for named in _decode_claim_names(spec.resource_claims):
        if name := named.resource_claim_name or generated.get(named.name):
            claims.append(DeviceClaim(named.name, f"{namespace}/{name}", not named.resource_claim_name))
        elif named.name not in generated:  # a status with no name says that no claim is needed
            claims.append(DeviceClaim(named.name, "", True))
    return tuple(claims)


@lru_cache(maxsize=4096)
def _marks_gang(key: str) -> bool:
    """Return whether a label or annotation marks a pod of a gang.

    Kueue's pod groups are left out, since it holds those with a scheduling gate.
    """
    return bool(_GANG_KEY.search(key)) and not key.startswith("kueue.")


def _origins(spec: _SharedSpec, annotations: dict[str, Raw]) -> PodOrigins:
    limit_ranger = annotations.get(LIMIT_RANGER_ANNOTATION)
    return PodOrigins.of(
        _encode((spec.containers, spec.init_containers, spec.overhead, spec.runtime_class, limit_ranger))
    )


def read_pod(key: str, uid: str, raw: Raw) -> Pod:
    pod = decode_pod(raw)
    metadata, node, spec, status, unknown = pod.metadata, pod.node, pod.spec, pod.status, pod.unknown_fields
    namespace = key.partition("/")[0]
    rejection, first_rejected, resize_is_infeasible = None, "", status.resize == "Infeasible"
    preempted = ready = False
    # A kubelet sets no condition on a pod that has exceeded its own limit of storage.
    disruption = Condition(reason=BY_KUBELET, message=status.message) if status.reason == "Evicted" else None
    for condition in status.conditions or ():
        if condition.reason == "Infeasible":
            resize_is_infeasible |= condition.type == "PodResizePending"
        elif condition.reason == "PreemptionByScheduler":
            preempted = condition.status == "True"
        elif condition.type == "Ready":
            ready = condition.status == "True"
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            disruption = Condition("", "", condition.reason, condition.message, condition.last_transition_time)
        elif not node and (condition.type, condition.status) == ("PodScheduled", "False"):
            rejection = None if condition.reason == "SchedulingGated" else condition.message or ""
            first_rejected = condition.last_transition_time or ""
    resources_outline = (
        spec.containers,
        spec.init_containers,
        status.container_statuses,
        status.init_container_statuses,
        spec.resources,
        spec.overhead,
        resize_is_infeasible,
        status.resources,
        status.allocated_resources,
        next(filter(may_take_room, unknown), "") if unknown else "",
    )
    owner = controller_of(metadata.owner_references)
    annotations = metadata.annotations or {}
    outline = _encode((namespace, metadata.labels, unknown, spec.spec, resources_outline, spec.restart_actions))
    pod_labels, pod_spec, pod_resources = _shared(outline)
    return Pod(
        key,
        uid,
        pod_labels,
        pod_spec,
        pod_resources,
        intern(node),  # thousands of pods repeat this and the owner
        status.phase in ("Succeeded", "Failed"),
        metadata.deletion_timestamp is not None,
        intern(f"{owner.kind}/{owner.name}") if owner else f"Node/{node}" if _MIRROR_ANNOTATION in annotations else "",
        MUTE_ANNOTATION in annotations and is_muted(_decode_text(annotations[MUTE_ANNOTATION])),
        *(_volumes(key, namespace, spec.volumes) if spec.volumes else ((), (), ())),
        "" if node else status.nominated_node_name or "",
        rejection,
        first_rejected,
        "" if node else metadata.creation_timestamp or "",
        spec.images,
        _seconds(status.start_time) if status.start_time else 0,
        preempted,
        metadata.deletion_timestamp or "",
        status.reason if status.phase == "Failed" and is_refusal(status.reason, status.message) else "",
        _device_claims(namespace, spec, status),
        not node and (any(map(_marks_gang, pod_labels.labels)) or any(map(_marks_gang, annotations))),
        None if node else _origins(spec, annotations),
        bool(node) and status.phase == "Pending",
        ready,
        None
        if ready or not (status.container_statuses or status.init_container_statuses)
        else container_wait(pod.raw_status),
        disruption,
    )


def _refers_to(pod: Pod) -> Iterator[Reference]:
    kind, _, name = pod.owner.partition("/")
    yield kind, f"{pod.namespace}/{name}"
    yield from (("ResourceClaim", claim.key) for claim in pod.device_claims)
    yield "ControllerRevision", f"{pod.namespace}/{pod.labels.get('controller-revision-hash')}"


POD: Final = Kind(
    name="Pod",
    plural="pods",
    namespaced=True,
    record=Pod,
    read=read_pod,
    loss="no pod can be judged",
    optional=False,
    blind_if_not_dumped=True,
    name_category="pod",
    fields={"spec": SPEC_FIELDS, "status": STATUS_FIELDS},
    annotations={MUTE_ANNOTATION: "flag", _MIRROR_ANNOTATION: "flag", LIMIT_RANGER_ANNOTATION: "text"},
    constants=CONSTANTS,
    refers_to=_refers_to,
    reproduced=True,
)
