"""Namespaces, whose labels pod affinity can select."""

from typing import Final

from msgspec import Raw, Struct
from msgspec.json import Decoder

from streams.api.kind import Kind
from streams.api.record import Metadata, Record, is_muted
from streams.findings import MUTE_ANNOTATION


class Namespace(Record, frozen=True):
    labels: dict[str, str]
    muted: bool


class _Namespace(Struct):
    metadata: Metadata


_decode = Decoder(_Namespace).decode


def _read(key: str, uid: str, raw: Raw) -> Namespace:
    metadata = _decode(raw).metadata
    return Namespace(key, uid, metadata.labels or {}, is_muted(metadata.annotation(MUTE_ANNOTATION)))


NAMESPACE: Final = Kind(
    name="Namespace",
    plural="namespaces",
    record=Namespace,
    read=_read,
    loss="pod affinity with a namespace selector cannot be judged",
    optional=False,
    blind_if_not_dumped=True,
    name_category="namespace",
    annotations={MUTE_ANNOTATION: "flag"},
    # The uid of kube-system identifies the cluster.
    is_needed_for=lambda namespace, selection: namespace.key == "kube-system" or namespace.key in selection.namespaces,
    reproduced=True,
)
