"""StatefulSets, whose template shows what their pods were meant to be."""

from typing import Final

from streams.kinds.kind import Kind
from streams.kinds.template import LABEL_KEYS_UNJUDGED, WORKLOAD_FIELDS, Template, read_template

STATEFUL_SET: Final = Kind(
    name="StatefulSet",
    group="apps",
    plural="statefulsets",
    namespaced=True,
    record=Template,
    read=read_template,
    bears_on_fit=False,
    loss=LABEL_KEYS_UNJUDGED,
    optional=False,
    name_sort="owner",
    fields=WORKLOAD_FIELDS,
)
