"""Counts the pending pods that can be judged, so that silence does not pass for health. Asking changes nothing."""

from collections import Counter
from collections.abc import Hashable, Iterator

from streams.events import EVERY_KIND, METRIC, metric_kind
from streams.explain.explanation import verdict_of
from streams.framework.cycle import NOT_ALL_SEEN
from streams.framework.signature import current_signature
from streams.framework.status import doubts_about_pod
from streams.projections.context import Context
from streams.projections.registry import Projections
from streams.registry import WATCHED_KINDS
from streams.tas.engine import POLICY_KINDS
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Coverage, Reason, Verdict

WAITING = "waiting"


def pending_verdicts(context: Context, projections: Projections) -> Iterator[tuple[str, str, Reason | None]]:
    """Yield each pending pod, with its verdict or WAITING, and the reason for a verdict that is unknown."""
    by_class: dict[Hashable, tuple[Verdict, Reason | None]] = {}
    for key, pod in list(context.cluster.pending.items()):
        rejected = projections.pending_pods.rejected.get(key)
        found: tuple[str, Reason | None]
        if doubts := doubts_about_pod(pod, context.cluster):
            found = UNKNOWN, doubts[0]
        elif rejected is None or pod.terminating or pod.spec.gates or key in context.cluster.assumed_pods:
            found = WAITING, None
        elif rejected.problem:
            found = UNKNOWN, Reason("Scheduler", rejected.problem, doubt="unexplained-rejection")
        elif context.watches.clear_since(("Pod", "Node")) is None or context.watches.lossy & {"Pod", "Node"}:
            found = UNKNOWN, NOT_ALL_SEEN
        else:
            if (alike := current_signature(pod, context.cluster)) not in by_class:
                by_class[alike] = verdict_of(context, pod, projections.pending_pods.class_of(key))
            found = by_class[alike]
        yield key, found[0], found[1]


def blind_kinds(context: Context) -> dict[str, str]:
    """Return the kinds and the policies' metrics that cannot be seen in full, each with why."""
    policies = (policy for kind in POLICY_KINDS for policy in context.cluster.tables[kind].values())
    needed = {metric_kind(name) for policy in policies for name in policy.metrics}
    blind = {kind: why for kind in (*WATCHED_KINDS, *sorted(needed)) if (why := context.watches.why_blind(kind))}
    return dict.fromkeys(sorted(context.watches.lossy), "some events were lost since its last list") | blind


def coverage(context: Context, projections: Projections, last_seen: dict[str, int]) -> Coverage:
    pending = Counter(dict.fromkeys((FITS, NO_FIT, UNKNOWN, WAITING), 0))
    unknown: Counter[str] = Counter()
    for _, found, reason in pending_verdicts(context, projections):
        pending[found] += 1
        if reason and reason.doubt:
            unknown[reason.doubt] += 1
    blind = blind_kinds(context)
    unwatched = {kind: blind.pop(kind) for kind in context.watches.unwatched}
    seen = {kind: time for kind, time in last_seen.items() if kind not in ("", EVERY_KIND, METRIC)}
    return Coverage(
        dict(pending),
        dict(unknown),
        blind,
        seen,
        projections.lease.is_seen,
        context.errors,
        context.setup.version_text,
        unwatched,
    )
