"""RuntimeClasses, whose selector and tolerations a pod is given once, when it is created."""

from typing import Final

import msgspec
from msgspec import Raw, Struct, field

from streams.api.fields import LABELS, TAINT
from streams.api.kind import Kind
from streams.api.pod.spec import Toleration
from streams.api.record import Record


class RuntimeClass(Record, frozen=True):
    node_selector: dict[str, str]
    tolerations: tuple[Toleration, ...]


class _Scheduling(Struct, rename="camel"):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] | None = None


class _RuntimeClass(Struct):
    scheduling: _Scheduling = field(default_factory=_Scheduling)


def _read(key: str, uid: str, raw: Raw) -> RuntimeClass:
    scheduling = msgspec.json.decode(raw, type=_RuntimeClass).scheduling
    return RuntimeClass(key, uid, scheduling.node_selector or {}, scheduling.tolerations or ())


RUNTIME_CLASS: Final = Kind(
    name="RuntimeClass",
    group="node.k8s.io",
    plural="runtimeclasses",
    versions={"v1": (1, 20), "v1beta1": (1, 14)},
    record=RuntimeClass,
    read=_read,
    affects_fit=False,
    loss="`why` cannot tell that a pod's selector or tolerations come from its RuntimeClass",
    name_category="class",
    fields={"scheduling": {"nodeSelector": LABELS, "tolerations": [TAINT | {"operator": "constant"}]}},
)
