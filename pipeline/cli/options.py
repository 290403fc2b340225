"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from pipeline.output.formats import Format

DEFAULT_STORE = Path("schedaudit-store")
DEFAULT_CLUSTER = "default"


class SeverityName(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


_TIME_FORMS = "RFC 3339, or how long ago, such as 15m"

Store = Annotated[Path, Option("--store", metavar="DIR", help="The folder that holds the history.")]
Cluster = Annotated[str | None, Option("--cluster", metavar="NAME", help="The cluster's name in the store.")]
Kubeconfig = Annotated[
    Path | None,
    Option(
        "--kubeconfig", metavar="FILE", help="By default $KUBECONFIG, ~/.kube/config, or the pod's service account."
    ),
]
Context = Annotated[str | None, Option("--context", metavar="NAME", help="The kubeconfig context.")]
Namespace = Annotated[str | None, Option("--namespace", "-n", metavar="NAME", help="Print only this namespace's pods.")]
Output = Annotated[Format, Option("--output", "-o", help="The form of the output.")]
Since = Annotated[str | None, Option("--since", metavar="TIME", help=f"From this time: {_TIME_FORMS}.")]
Until = Annotated[str | None, Option("--until", metavar="TIME", help=f"Up to this time: {_TIME_FORMS}.")]
FailOn = Annotated[SeverityName | None, Option("--fail-on", help="Exit 1 if a finding is at least this severe.")]
KubernetesVersion = Annotated[
    str | None,
    Option("--kubernetes-version", metavar="VERSION", help="By default the API server's, else the newest kubelet's."),
]
Grace = Annotated[
    str | None,
    Option("--grace", metavar="DURATION", help="How long the scheduler has to react to a change. [default: 20s]"),
]
SchedulerNames = Annotated[
    list[str] | None,
    Option("--scheduler-name", metavar="NAME", help="Also judge this scheduler's pending pods. Repeatable."),
]
SchedulerConfigFile = Annotated[
    Path | None, Option("--scheduler-config", metavar="FILE", help="The cluster's KubeSchedulerConfiguration.")
]
Listen = Annotated[
    str | None, Option("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics on this address.")
]
