"""DaemonSets, which want one pod on each of their nodes."""

from typing import Final

from streams.kinds.kind import Kind
from streams.kinds.template import WORKLOAD_FIELDS, Template, read_template

DAEMON_SET: Final = Kind(
    name="DaemonSet",
    group="apps",
    plural="daemonsets",
    namespaced=True,
    record=Template,
    read=read_template,
    bears_on_fit=False,
    loss="`why` cannot tell whether a DaemonSet lacks pods",
    name_sort="owner",
    fields=WORKLOAD_FIELDS,
)
