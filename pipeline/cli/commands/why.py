import gc
from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options
from pipeline.output.formats import Format


def command(
    pod: Annotated[
        str | None,
        Argument(metavar="[NS/POD|KIND/NS/NAME]", help="A pod or a workload. A bound pod is judged at its binding."),
    ] = None,
    every_pod: Annotated[bool, Option("--all", help="Every unbound pod.")] = False,
    at: options.At = None,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: options.Namespace = None,
    output: options.Output = Format.TABLE,
    kubernetes_version: options.KubernetesVersion = None,
) -> None:
    """Say why a pod or a workload waits, what would help, and where it fits."""
    from pipeline.cli.why_text import print_explanations
    from pipeline.errors import UserError
    from pipeline.explaining.stored_inquiry import StoredInquiry
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.store.read.history import open_history
    from pipeline.values import moment

    if every_pod == (pod is not None):
        raise UserError("why takes either one pod, as NAMESPACE/NAME, a workload, as KIND/NAMESPACE/NAME, or --all")
    time, config = moment(at, "--at"), config_from_flags(kubernetes_version, None, None, None)
    gc.disable()  # the state is kept to the end, and scanning it takes a tenth of the time
    history = open_history(store)
    inquiry = StoredInquiry(history, history.choose_cluster(cluster), time, config)
    if pod is None:
        print_explanations(inquiry.unbound_pods(namespace), output)
    else:
        print_explanations(inquiry.pod_or_workload(pod, namespace), output)
