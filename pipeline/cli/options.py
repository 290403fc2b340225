"""Flags that several commands share."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pipeline.cli.option_groups import OptionGroup
from pipeline.errors import UserError
from pipeline.output.formats import Format
from pipeline.values import moment

if TYPE_CHECKING:
    from streams.settings import Config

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
At = Annotated[str | None, Option("--at", metavar="TIME", help=f"The moment to ask about: {_TIME_FORMS}.")]
Output = Annotated[Format, Option("--output", "-o", help="The form of the output.")]
FailOn = Annotated[SeverityName | None, Option("--fail-on", help="Exit 1 if a finding is at least this severe.")]
KubernetesVersion = Annotated[
    str | None,
    Option("--kubernetes-version", metavar="VERSION", help="By default the API server's, else the newest kubelet's."),
]
SchedulerConfigFile = Annotated[
    Path | None, Option("--scheduler-config", metavar="FILE", help="The cluster's KubeSchedulerConfiguration.")
]
SchedulerNames = Annotated[
    list[str] | None,
    Option("--scheduler-name", metavar="NAME", help="Also judge this scheduler's pending pods. Repeatable."),
]
FeatureGates = Annotated[
    list[str] | None,
    Option("--feature-gates", metavar="LIST", help="The scheduler's own --feature-gates, such as A=true,B=false."),
]
Listen = Annotated[
    str | None, Option("--listen", metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics on this address.")
]
RetentionFlag = Annotated[
    list[str] | None,
    Option(
        "--retention",
        metavar="AGE|SIZE",
        help="Drop a cluster's events beyond this age or size, such as 30d or 10GB. Give it twice for both.",
    ),
]


@dataclass(frozen=True)
class TimeWindow(OptionGroup):
    since: Annotated[str | None, Option("--since", metavar="TIME", help=f"From this time: {_TIME_FORMS}.")] = None
    until: Annotated[str | None, Option("--until", metavar="TIME", help=f"Up to this time: {_TIME_FORMS}.")] = None

    def bounds(self) -> tuple[int | None, int | None]:
        start, end = moment(self.since, "--since"), moment(self.until, "--until")
        if start is not None and end is not None and start > end:
            raise UserError(f"--since {self.since} is later than --until {self.until}")
        return start, end


@dataclass(frozen=True)
class FoldOptions(OptionGroup):
    """The flags that findings depend on."""

    kubernetes_version: KubernetesVersion = None
    grace: Annotated[
        str | None,
        Option("--grace", metavar="DURATION", help="How long the scheduler has to react to a change. [default: 20s]"),
    ] = None
    scheduler_names: SchedulerNames = None
    scheduler_config: SchedulerConfigFile = None
    feature_gates: FeatureGates = None

    def config(self) -> "Config":
        from pipeline.sources.fold_config import config_from_flags

        return config_from_flags(
            self.kubernetes_version, self.grace, self.scheduler_names, self.scheduler_config, self.feature_gates
        )
