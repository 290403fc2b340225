"""A controller's pod template, reduced to what scheduling reads."""

from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from streams.api.pod import Pod, read_pod
from streams.api.pod.fields import RULE_FIELDS
from streams.api.pod.spec import LabelKeyUse, Placement
from streams.api.record import NULL
from streams.api.shared import Shared

_encode = msgspec.json.Encoder().encode


class _Container(Struct, rename="camel", omit_defaults=True, gc=False):
    name: str = ""
    resources: Raw = NULL
    ports: Raw = NULL
    restart_policy: Raw = NULL


class _Containers(Struct, rename="camel", omit_defaults=True, gc=False):
    containers: list[_Container] | None = None
    init_containers: list[_Container] | None = None
    resources: Raw = NULL
    resource_claims: Raw = NULL


_Spec: Any = msgspec.defstruct(
    "TemplateSpec", [(name, Raw, NULL) for name in RULE_FIELDS], bases=(_Containers,), rename={}
)


class _Labelled(Struct, gc=False):
    labels: dict[str, str] | None = None


class WrittenTemplate(Struct, gc=False):
    metadata: _Labelled = field(default_factory=_Labelled)
    spec: _Spec = field(default_factory=_Spec)

    def label_key_uses(self) -> tuple[LabelKeyUse, ...]:
        return _label_key_uses(bytes(self.spec.affinity), bytes(self.spec.topologySpreadConstraints))


@lru_cache(maxsize=1024)
def _label_key_uses(affinity: bytes, spread: bytes) -> tuple[LabelKeyUse, ...]:
    text = b'{"affinity":%b,"topologySpreadConstraints":%b}' % (affinity, spread)
    return msgspec.json.decode(text, type=Placement).label_key_uses()


class PodTemplate(Shared):
    """A template. Thousands are kept and few are asked about, so it is parsed on demand."""

    __slots__ = ()

    @classmethod
    def of_written(cls, written: WrittenTemplate) -> "PodTemplate":
        return cls.of(_encode(written))

    def pod(self, key: str) -> Pod:
        """Return a pod of that key as the template would make it, before any admission plugin has changed it."""
        return _pod_from(self.source, key)


@lru_cache(maxsize=256)
def _pod_from(source: bytes, key: str) -> Pod:
    manifest = msgspec.json.decode(source)
    apply_defaults(manifest["spec"])
    return read_pod(key, key, Raw(_encode(manifest)))


def apply_defaults(spec: dict[str, Any]) -> None:
    """Give a pod's spec the requests and host ports that the API server derives from its other fields."""
    for container in (*(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        if resources := container.get("resources"):
            resources["requests"] = (resources.get("limits") or {}) | (resources.get("requests") or {})
        for port in container.get("ports") or () if spec.get("hostNetwork") else ():
            port.setdefault("hostPort", port.get("containerPort", 0))
