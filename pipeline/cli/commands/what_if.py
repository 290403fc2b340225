from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pipeline.cli import options
from pipeline.cli.inquiry_options import InquiryOptions
from pipeline.errors import UserError
from pipeline.explaining.question import Question
from pipeline.output.formats import Format


def command(
    *,
    drain: Annotated[list[str] | None, Option("--drain", metavar="NODE", help="Cordon it and evict its pods.")] = None,
    lose: Annotated[
        list[str] | None, Option("--lose", metavar="SELECTOR", help="The matching nodes vanish with their pods.")
    ] = None,
    add: Annotated[list[str] | None, Option("--add", metavar="NODE[:COUNT]", help="More nodes like that one.")] = None,
    apply: Annotated[list[Path] | None, Option("--apply", metavar="FILE", help="Create a manifest's objects.")] = None,
    undo: Annotated[
        list[str] | None, Option("--undo", metavar="KIND/NAME", help="Take back that object's last change.")
    ] = None,
    fail_on_stranded: Annotated[
        bool,
        Option(
            "--fail-on-stranded",
            help="Exit 1 if a pod is stranded, a drain is blocked, or a manifest's pods cannot be judged.",
        ),
    ] = False,
    namespace: Annotated[
        str | None,
        Option("--namespace", "-n", metavar="NAME", help="Of the objects that name none; by default as for kubectl."),
    ] = None,
    output: options.Output = Format.TABLE,
    source: InquiryOptions,
) -> None:
    """Say where pods would go after a change, such as a drain. Nothing is changed. Each change is repeatable.

    With --kubeconfig or --context, or where there is no store, it reads the cluster once and writes nothing.
    """
    from pipeline.cli.what_if_text import print_outcome
    from pipeline.explaining.what_if import Proposal, WhatIf

    if not (drain or lose or add or apply or undo):
        raise UserError("what-if needs a change: --drain, --lose, --add, --apply or --undo")
    if undo:
        source.need_history("--undo")
    inquiry = source.open(Question(namespace, is_cluster_wide=True, is_what_if=True))
    namespace = namespace or inquiry.namespace or "default"
    proposal = Proposal(undo or (), add or (), lose or (), drain or (), apply or (), namespace)
    fork = inquiry.processor.cluster.fork()  # never reverted: that takes long, and nothing reads the cluster afterwards
    outcome = WhatIf(inquiry, proposal).outcome(fork)
    print_outcome(outcome, output)
    if fail_on_stranded and outcome.does_harm:
        raise Exit(1)
