"""ResourceFlavors: the sorts of nodes in which Kueue counts quota."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import LABELS, TAINT
from streams.api.kind import Kind
from streams.api.node import Taint
from streams.api.pod.fields import RULE_FIELDS
from streams.api.pod.spec import Toleration
from streams.api.record import Record
from streams.kueue.api.common import ADMISSION_UNJUDGED, KUEUE_GROUP, VERSIONS


class ResourceFlavor(Record, frozen=True):
    node_labels: dict[str, str]
    taints: tuple[Taint, ...]  # only those that keep workloads off
    tolerations: tuple[Toleration, ...]  # which Kueue adds to the pods
    has_topology: bool


class _Spec(Struct, rename="camel"):
    node_labels: dict[str, str] | None = None
    node_taints: list[Taint] | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_name: str | None = None


class _Flavor(Struct):
    spec: _Spec = field(default_factory=_Spec)


def _read(key: str, uid: str, raw: Raw) -> ResourceFlavor:
    spec = msgspec.json.decode(raw, type=_Flavor).spec
    taints = tuple(taint for taint in spec.node_taints or () if taint.effect in ("NoSchedule", "NoExecute"))
    return ResourceFlavor(key, uid, spec.node_labels or {}, taints, spec.tolerations or (), bool(spec.topology_name))


def _edits(old: ResourceFlavor, new: ResourceFlavor) -> list[str]:
    labels = new.node_labels
    return [
        *(f"lost the taint {taint}" for taint in old.taints if taint not in new.taints),
        *(f"got the taint {taint}" for taint in new.taints if taint not in old.taints),
        *(
            f"got a toleration of {toleration.key or 'any taint'}"
            for toleration in new.tolerations
            if toleration not in old.tolerations
        ),
        *(f"got the node label {key}={labels[key]}" for key in labels if old.node_labels.get(key) != labels[key]),
        *(f"lost the node label {key}" for key in old.node_labels if key not in labels),
    ]


RESOURCE_FLAVOR: Final = Kind(
    name="ResourceFlavor",
    group=KUEUE_GROUP,
    plural="resourceflavors",
    versions=VERSIONS,
    record=ResourceFlavor,
    read=_read,
    edits=_edits,
    affects_fit=False,
    is_admission_policy=True,
    loss=ADMISSION_UNJUDGED,
    name_category="flavor",
    fields={
        "spec": {
            "nodeLabels": LABELS,
            "nodeTaints": [TAINT],
            "tolerations": RULE_FIELDS["tolerations"],
            "topologyName": "topology",
        }
    },
)
