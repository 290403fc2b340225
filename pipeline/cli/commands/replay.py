import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from pipeline.cli import options
from pipeline.cli.options import DEFAULT_STORE
from pipeline.output.formats import Format


def command(
    *,
    context: Context,
    subject: Annotated[
        str | None,
        Argument(metavar="[ID | NS/POD]", help="A finding's id or the start of one, a pod, or a Workload."),
    ] = None,
    node: Annotated[str | None, Option("--node", metavar="NAME", help="Follow this node.")] = None,
    window: options.TimeWindow,
    html: Annotated[Path | None, Option("--html", metavar="FILE", help="Write the timeline as one page.")] = None,
    speed: Annotated[float | None, Option("--speed", metavar="N", help="Play it, N times as fast as it was.")] = None,
    recheck: Annotated[
        bool, Option("--recheck", help="Judge the history again, and show which findings would appear, change or go.")
    ] = False,
    fold: options.FoldOptions,
    namespace: options.Namespace = None,
    store: options.Store = DEFAULT_STORE,
    cluster: options.Cluster = None,
    output: options.Output = Format.TABLE,
) -> None:
    """Show the timeline of a finding, a pod, a node or a stretch of time.

    --grace, --kubernetes-version and the scheduler's flags are for --recheck.
    """
    from pipeline.cli import replay_output
    from pipeline.errors import UserError
    from pipeline.store.read.history import open_history

    start, end = window.bounds()
    if recheck:
        from pipeline.replay.recheck import recheck as fold_again

        if subject or node or html or speed is not None:
            raise UserError("--recheck covers whole clusters, and takes no finding, pod, --node, --html or --speed")
        settings = fold.config()
        history = open_history(store)
        clusters = [history.choose_cluster(cluster)] if cluster else history.clusters()
        replay_output.print_recheck(fold_again(history, clusters, settings, namespace, start, end), output)
        return

    from pipeline.replay.build import build_timeline
    from pipeline.replay.scope import choose_scope

    # A configuration file may well hold these for other commands.
    sources = map(context.get_parameter_source, vars(fold))
    if any(source and source.name == "COMMANDLINE" for source in sources):
        raise UserError("a timeline uses the settings that were recorded; to try others, add --recheck")
    if speed is not None and not 0.001 <= speed < float("inf"):
        raise UserError(f"--speed takes a number from 0.001 on, such as 10, not {speed:g}")
    if speed is not None and (html or output != Format.TABLE):
        raise UserError("--speed plays the timeline in the terminal, so it goes with neither --html nor -o")
    gc.disable()  # the state is kept to the end, and scanning it takes a tenth of the time
    history = open_history(store)
    timeline = build_timeline(history, choose_scope(history, cluster, subject, namespace, node, start, end))
    if html:
        replay_output.write_page(timeline, html)
    if not html or output != Format.TABLE:
        replay_output.print_replay(timeline, output, speed)
