"""Deployments, the workloads that own ReplicaSets."""

from typing import Final

from streams.kinds.kind import Kind
from streams.kinds.template import WORKLOAD_FIELDS, Template, read_template

DEPLOYMENT: Final = Kind(
    name="Deployment",
    group="apps",
    plural="deployments",
    namespaced=True,
    record=Template,
    read=read_template,
    bears_on_fit=False,
    loss="`why` and `what-if` do not know a Deployment's own edits",
    name_sort="owner",
    fields=WORKLOAD_FIELDS,
)
