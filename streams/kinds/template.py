"""The pod templates of ReplicaSets, StatefulSets and their revisions, as far as label keys go."""

from typing import Final

from msgspec import Raw, Struct, field
from msgspec.json import Decoder

from streams.kinds.fields import LABEL_SELECTOR, LABELS, Fields
from streams.kinds.pod_fields import PLACEMENT_FIELDS
from streams.kinds.pod_rules import LabelKeyUse, Placement
from streams.kinds.record import Metadata, Record
from streams.selectors import LabelSelector, Selector, to_selector

TEMPLATE_KINDS = ("ReplicaSet", "StatefulSet", "ControllerRevision")
LABEL_KEYS_UNJUDGED: Final = "label keys that were dropped from a pod's template go unnoticed"
TEMPLATE_FIELDS: Final[Fields] = {"template": {"metadata": {"labels": LABELS}, "spec": PLACEMENT_FIELDS}}
WORKLOAD_FIELDS: Final[Fields] = {
    "spec": TEMPLATE_FIELDS | {"selector": LABEL_SELECTOR},
    "status": {"updateRevision": "value", "observedGeneration": int},
}


class Template(Record, frozen=True):
    uses: tuple[LabelKeyUse, ...] = ()
    revision: str = ""  # the hash that pods made from exactly this template carry in a label
    never_edited: bool = False
    selector: Selector = ()


class _PodTemplate(Struct):
    metadata: Metadata = field(default_factory=Metadata)
    spec: Placement = field(default_factory=Placement)


class _Spec(Struct):
    selector: LabelSelector | None = None
    template: _PodTemplate = field(default_factory=_PodTemplate)


class _Status(Struct, rename="camel"):
    update_revision: str = ""
    observed_generation: int | None = None


class _Patch(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Workload(Struct):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)
    data: _Patch | None = None  # a ControllerRevision's


_decode = Decoder(_Workload).decode


def read_template(key: str, uid: str, raw: Raw) -> Template:
    workload = _decode(raw)
    template = (workload.data or workload).spec.template
    uses = template.spec.label_key_uses()
    selector = to_selector(workload.spec.selector) or ()
    if not uses:
        return Template(key, uid, selector=selector)
    revision = (template.metadata.labels or {}).get("pod-template-hash", "")
    if workload.status.observed_generation == workload.metadata.generation:
        revision = workload.status.update_revision or revision
    return Template(key, uid, uses, revision, workload.metadata.generation == 1, selector)
