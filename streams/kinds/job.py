"""Jobs, which tell the CronJob behind a pod, and whether pods are still wanted."""

from typing import Final

from streams.kinds.kind import Kind
from streams.kinds.template import WORKLOAD_FIELDS, Template, read_template

JOB: Final = Kind(
    name="Job",
    group="batch",
    plural="jobs",
    namespaced=True,
    record=Template,
    read=read_template,
    bears_on_fit=False,
    loss="a CronJob's pods count under each Job, and not under the CronJob",
    name_sort="owner",
    fields=WORKLOAD_FIELDS,
)
