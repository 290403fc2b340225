"""Says which classes of pending pods cannot be judged, and what would cure that."""

import asyncio
from collections import defaultdict
from pathlib import Path

from pipeline.doctor.check import Check
from pipeline.errors import UserError
from pipeline.sources.cluster import ClusterSource
from pipeline.store.read.history import open_history
from streams.events import METRIC
from streams.model import Processor
from streams.settings import Config
from streams.timestamps import format_time
from streams.verdicts import Doubt, Reason
from streams.wording import abridged, counted

NAME = "pending-pods"
LISTING_SECONDS = 120.0
_SAMPLE_SECONDS = 7.0  # a metric's first poll has ended by then
_CLASSES_SHOWN = 5  # of each doubt
_EFFECT = "no miss is reported for them, and `why` says unknown"
_CURES: dict[Doubt, str] = {
    "blind": "Grant list and watch on that kind; deploy/rbac has the rules. For files, give one that holds the kind.",
    "no-metrics": "Have the custom metrics API serve that metric, and grant get on it.",
    "other-scheduler": "If that scheduler has kube-scheduler's filters, pass its name with --scheduler-name.",
    "unexplained-rejection": "Pass the scheduler's own --scheduler-config and --feature-gates. A plugin or an extender "
    "that is not Kubernetes' own cannot be modelled.",
    "unmodelled": "Pass the scheduler's --feature-gates and its whole --kubernetes-version, or upgrade schedaudit.",
    "error": "This is a bug in schedaudit: report it with the log of `run`.",
}
_NO_CURE = "Nothing makes this known. If the scheduler no longer has it, pass its current --scheduler-config."


async def check_live_pods(kubeconfig: Path | None, context: str | None, config: Config) -> list[Check]:
    """Lists the whole cluster once, as `run` does when it starts."""
    processor = Processor("doctor")
    try:
        async with asyncio.timeout(LISTING_SECONDS), ClusterSource(kubeconfig, context, config) as source:
            await _fold_lists(source, processor)
    except TimeoutError:
        return [Check(NAME, "skipped", f"the cluster could not be listed within {LISTING_SECONDS:.0f} s")]
    except UserError as error:
        return [Check(NAME, "skipped", str(error))]
    return check_pods(processor)


async def _fold_lists(source: ClusterSource, processor: Processor) -> None:
    async def fold_batch() -> None:
        for event in await source.take():
            processor.apply(event)

    while not source.ready:
        await fold_batch()
    await fold_batch()
    deadline = asyncio.get_running_loop().time() + _SAMPLE_SECONDS
    while asyncio.get_running_loop().time() < deadline and any(
        kind.startswith(METRIC) and kind not in source.gaps for kind in processor.coverage().blind
    ):
        await fold_batch()


def check_stored_pods(store: Path, cluster: str) -> list[Check]:
    """For a machine with no access to the cluster. Empty where the store has no such history to read."""
    try:
        processor = open_history(store).processor_at(cluster)
    except (UserError, OSError):
        return []
    return check_pods(processor, f" in the store, as of {format_time(processor.time)}")


def check_pods(processor: Processor, where: str = "") -> list[Check]:
    if why := processor.cluster.watches.why_blind("Pod"):
        return [Check(NAME, "skipped", f"pods cannot be seen{where}: {why}")]
    unjudged, pending = processor.unjudged_pods(), counted(len(processor.cluster.pending), "pending pod")
    if not unjudged:
        return [Check(NAME, "ok", f"{pending}{where}, and none that cannot be judged")]
    classes: dict[Doubt, dict[Reason, list[str]]] = defaultdict(lambda: defaultdict(list))
    for pod, reason in unjudged.items():
        classes[reason.doubt or "blind"][Reason(reason.plugin, reason.message)].append(pod)
    detail = f"{len(unjudged)} of {pending}{where} cannot be judged"
    checks = [Check(NAME, "warning", detail, _EFFECT, "The checks named unjudged/… give the cure for each class.")]
    for doubt, by_reason in sorted(classes.items()):
        largest = sorted(by_reason.items(), key=lambda each: (-len(each[1]), each[0].message))
        for reason, pods in largest[:_CLASSES_SHOWN]:
            detail = f"{counted(len(pods), 'pod')} ({abridged(sorted(pods))}): {reason.message}"
            checks.append(Check(f"unjudged/{doubt}", "warning", detail, _EFFECT, _cure(processor, doubt, reason)))
        if rest := sum(len(pods) for _, pods in largest[_CLASSES_SHOWN:]):
            detail = f"{counted(rest, 'more pod')}, for other such reasons"
            checks.append(Check(f"unjudged/{doubt}", "warning", detail, _EFFECT, _CURES[doubt]))
    return checks


def _cure(processor: Processor, doubt: Doubt, reason: Reason) -> str:
    profiles = processor.cluster.setup.scheduler.profiles
    foreign = {"Extender", *(name for profile in profiles for name in profile.unknown_filters)}
    return _NO_CURE if reason.plugin in foreign else _CURES[doubt]
