"""`schedaudit hunt`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pipeline.cli import options
from pipeline.errors import UserError
from pipeline.output.formats import Format

_LONGEST_MINUTES = 7 * 24 * 60


def command(
    *,
    binaries: Annotated[
        Path, Option("--binaries", metavar="DIR", help="Holds etcd, kube-apiserver and the kube-scheduler under test.")
    ],
    scheduler_config: Annotated[
        Path | None, Option("--scheduler-config", metavar="FILE", help="Run it with this KubeSchedulerConfiguration.")
    ] = None,
    feature_gates: Annotated[
        list[str] | None,
        Option("--feature-gates", metavar="LIST", help="For the scheduler and the API server, such as A=true,B=false."),
    ] = None,
    minutes: Annotated[float, Option("--minutes", metavar="N", help="How long to search.")] = 10,
    seed: Annotated[int, Option("--seed", metavar="N", help="The same seed gives the same cases.")] = 1,
    out: Annotated[
        Path | None, Option("--out", metavar="DIR", help="For the reproducers. [default: a new ./schedaudit-hunt]")
    ] = None,
    baseline: Annotated[
        Path | None, Option("--baseline", metavar="FILE", help="An earlier hunt's JSON. Exit 1 on a pattern not in it.")
    ] = None,
    output: options.Output = Format.TABLE,
) -> None:
    """Search a kube-scheduler for requeue bugs, and write a reproducer for each.

    Starts a control plane of its own on loopback, and never uses a kubeconfig.
    """
    from pipeline.hunt.run import HuntSettings, hunt
    from pipeline.sources.fold_config import config_from_flags

    if not 0 < minutes <= _LONGEST_MINUTES:
        raise UserError(f"--minutes must be more than nothing and at most a week, not {minutes:g}")
    if not binaries.is_dir():
        raise UserError(
            f"--binaries needs a folder with etcd, kube-apiserver and kube-scheduler, and {binaries} is none"
        )
    config = config_from_flags(None, None, None, scheduler_config, feature_gates)
    if hunt(HuntSettings(binaries, config, scheduler_config, 60 * minutes, seed, out, baseline), output):
        raise Exit(1)
