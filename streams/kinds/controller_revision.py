"""ControllerRevisions: the past templates of StatefulSets and DaemonSets."""

from typing import Final

from streams.kinds.kind import Kind
from streams.kinds.template import LABEL_KEYS_UNJUDGED, TEMPLATE_FIELDS, Template, read_template

CONTROLLER_REVISION: Final = Kind(
    name="ControllerRevision",
    group="apps",
    plural="controllerrevisions",
    namespaced=True,
    record=Template,
    read=read_template,
    bears_on_fit=False,
    loss=LABEL_KEYS_UNJUDGED,
    optional=False,
    name_sort="owner",
    fields={"data": {"spec": TEMPLATE_FIELDS}},
)
