import gc
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from pipeline.cli import options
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
    at: options.At = None,
    store: options.Store = options.DEFAULT_STORE,
    cluster: options.Cluster = None,
    namespace: Annotated[
        str, Option("--namespace", "-n", metavar="NAME", help="Of the objects that name none.")
    ] = "default",
    output: options.Output = Format.TABLE,
    kubernetes_version: options.KubernetesVersion = None,
) -> None:
    """Say where pods would go after a change, such as a drain. Nothing is changed. Each change is repeatable."""
    from pipeline.cli.what_if_text import print_outcome
    from pipeline.errors import UserError
    from pipeline.explaining.stored_inquiry import StoredInquiry
    from pipeline.explaining.what_if import Proposal, WhatIf
    from pipeline.sources.fold_config import config_from_flags
    from pipeline.store.read.history import open_history
    from pipeline.values import moment

    if not (drain or lose or add or apply or undo):
        raise UserError("what-if needs a change: --drain, --lose, --add, --apply or --undo")
    proposal = Proposal(undo or (), add or (), lose or (), drain or (), apply or (), namespace)
    time, config = moment(at, "--at"), config_from_flags(kubernetes_version, None, None, None)
    gc.disable()  # the state is kept to the end, and scanning it takes a tenth of the time
    history = open_history(store)
    outcome = WhatIf(StoredInquiry(history, history.choose_cluster(cluster), time, config), proposal).outcome()
    print_outcome(outcome, output)
    if fail_on_stranded and outcome.does_harm:
        raise Exit(1)
