from enum import StrEnum
from typing import Annotated

from typer import Option

from pipeline.cli import options
from pipeline.cli.options import DEFAULT_STORE
from pipeline.output.formats import Format


class By(StrEnum):
    CAUSE = "cause"
    NAMESPACE = "namespace"
    WORKLOAD = "workload"
    POOL = "pool"


def command(
    *,
    by: Annotated[By, Option("--by", help="What to sum the time by.")] = By.CAUSE,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    window: options.TimeWindow,
    output: options.Output = Format.TABLE,
) -> None:
    """Say where the time went that pods waited for a node, and what would have saved the most."""
    from pipeline.cli.waits_text import print_waits
    from pipeline.explaining.recommendations import Recommendations
    from pipeline.explaining.wait_profile import WaitProfile
    from pipeline.store.read.history import open_history

    since, until = window.bounds()
    history = open_history(store)
    profile = WaitProfile(history, history.choose_cluster(cluster), namespace, since, until)
    savings = Recommendations(profile).by_cause() if by == By.CAUSE else {}
    print_waits(profile, by.value, savings, output)
