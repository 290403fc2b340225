from typing import Annotated

from typer import Argument, Option

from pipeline.cli import options
from pipeline.cli.inquiry_options import InquiryOptions
from pipeline.errors import UserError
from pipeline.explaining.question import Question
from pipeline.output.formats import Format


def command(
    *,
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]",
            help="A pod or a workload: NAME, NS/NAME, KIND/NAME or KIND/NS/NAME. "
            "By default each workload that is short of running pods.",
        ),
    ] = None,
    namespace: Annotated[
        str | None, Option("--namespace", "-n", metavar="NAME", help="On a live cluster, by default the context's.")
    ] = None,
    every_namespace: Annotated[bool, Option("--all-namespaces", "-A", help="In every namespace.")] = False,
    every_pod: Annotated[bool, Option("--all", help="Every unbound pod.")] = False,
    output: options.Output = Format.TABLE,
    source: InquiryOptions,
) -> None:
    """Say why a pod or a workload waits, what would help, and where it fits.

    With --kubeconfig or --context, or where there is no store, it reads the cluster once and writes nothing.
    """
    from pipeline.cli.why_text import print_answer, print_data, print_short_workloads, print_unbound_pods

    if name is not None and (every_pod or every_namespace):
        raise UserError(f"why takes either one pod or workload, or {'--all' if every_pod else '-A'}")
    is_cluster_wide = every_namespace or (every_pod and namespace is None)
    inquiry = source.open(Question(namespace, name or "", is_cluster_wide))
    namespace = None if is_cluster_wide else namespace or inquiry.namespace
    if name is not None:
        answers = inquiry.pod_or_workload(name, namespace)
    elif every_pod:
        answers = inquiry.unbound_pods(namespace, with_nodes=output != Format.TABLE)
    else:
        answers = inquiry.short_workloads(namespace)
    if output != Format.TABLE:
        print_data(answers, inquiry.context, output)
    elif name is not None:
        print_answer(answers, inquiry.context)
    elif every_pod:
        print_unbound_pods(answers, namespace, inquiry.context)
    else:
        print_short_workloads(answers, namespace, inquiry.context)
