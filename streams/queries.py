"""Questions about the present state. Asking changes nothing that the fold does later."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from streams.detection.context import Context
from streams.detector_set import DetectorSet
from streams.detectors.requeue_miss import RequeueMiss
from streams.diagnosis.explanation import general_doubts
from streams.events import EVERY_KIND, METRIC
from streams.fit import Filters, Subject, filters_for, kinds_read
from streams.fit.explain import Judge, lifted
from streams.fit.shape import Shape, present_shape_key
from streams.fit.sieve import Sieve
from streams.kinds.pod import Pod
from streams.kinds.registry import WATCHED_KINDS
from streams.missing_input import check_dump
from streams.policy import POLICY_KINDS
from streams.state.visibility import metric_kind
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Coverage, Reason, Verdict

WAITING = "waiting"
_HALF_SEEN = Reason("BlindSpot", "pods or nodes cannot be seen in full", doubt="blind")


def verdict(context: Context, key: str) -> Verdict | None:
    pod = context.state.pods.get(key)
    return None if pod is None else standing(context, pod)[0]


def plain_verdict(context: Context, shape: Shape) -> Verdict | None:
    """What a settled shape tells of its pods with no look at the nodes. None where a doubt may come into it."""
    if general_doubts(context, shape.pod) or not _sees_all(context, shape.filters):
        return None
    if shape.witness is not None:
        return FITS
    return None if any(each.may_doubt and each.name in shape.blocked for each in shape.filters) else NO_FIT


def _sees_all(context: Context, filters: Filters) -> bool:
    reads = kinds_read(filters).union(*(each.excusing_kinds for each in filters))
    return context.visibility.clear_since(reads) is not None and context.visibility.partial.isdisjoint(reads)


def standing(context: Context, pod: Pod, shape: Shape | None = None) -> tuple[Verdict, Reason | None]:
    """The verdict of `explain`, without putting every reason into words where the answer is plain."""
    nodes = context.state.nodes
    doubts = general_doubts(context, pod)
    if doubts:
        return UNKNOWN, doubts[0]
    if (check := check_dump(context, pod)) and check.verdict:
        return check.verdict, check.reason if check.verdict == UNKNOWN else None
    if shape and (plain := plain_verdict(context, shape)):
        return plain, None
    with lifted(pod, context.state, context.setup) as subject:
        certain = [each for each in filters_for(subject) if not each.may_doubt and _sees_all(context, [each])]
        return _judged(subject, context, (node.key for node in Sieve(subject, certain).fitting(nodes)))


def _judged(subject: Subject, context: Context, names: Iterable[str]) -> tuple[Verdict, Reason | None]:
    judge, doubt = Judge(subject, context.visibility), None
    for name in names:
        found = judge.verdict_for(context.state.nodes[name])
        if found.verdict == FITS:
            return FITS, None
        if found.verdict == UNKNOWN:
            doubt = doubt or found.reasons[0]
            if judge.is_unsure_everywhere:
                break
    return (UNKNOWN, doubt or _HALF_SEEN) if doubt or judge.overall(()) == UNKNOWN else (NO_FIT, None)


def standings(context: Context, detectors: DetectorSet) -> Iterator[tuple[str, str, Reason | None]]:
    """Each pending pod, with its verdict or WAITING, and the reason for a verdict that is unknown."""
    misses = detectors.by_name[RequeueMiss.name]
    assert isinstance(misses, RequeueMiss)
    by_shape: dict[Hashable, tuple[Verdict, Reason | None]] = {}
    for key, pod in list(context.state.pending.items()):
        rejected = misses.memory.rejected.get(key)
        found: tuple[str, Reason | None]
        if doubts := general_doubts(context, pod):
            found = UNKNOWN, doubts[0]
        elif rejected is None or pod.terminating or pod.rules.gates or key in context.state.assumptions:
            found = WAITING, None
        elif rejected.problem:
            found = UNKNOWN, Reason("Scheduler", rejected.problem, doubt="unexplained-rejection")
        elif context.visibility.clear_since(("Pod", "Node")) is None or context.visibility.lossy & {"Pod", "Node"}:
            found = UNKNOWN, _HALF_SEEN
        else:
            if (alike := present_shape_key(pod, context.state)) not in by_shape:
                by_shape[alike] = standing(context, pod, misses.follower.shape_of(key))
            found = by_shape[alike]
        yield key, found[0], found[1]


def coverage(context: Context, detectors: DetectorSet, last_seen: dict[str, int]) -> Coverage:
    pending = Counter(dict.fromkeys((FITS, NO_FIT, UNKNOWN, WAITING), 0))
    unknown: Counter[str] = Counter()
    for _, found, reason in standings(context, detectors):
        pending[found] += 1
        if reason and reason.doubt:
            unknown[reason.doubt] += 1
    policies = (policy for kind in POLICY_KINDS for policy in context.state.tables[kind].values())
    needed = {metric_kind(name) for policy in policies for name in policy.metrics}
    blind = {kind: why for kind in (*WATCHED_KINDS, *sorted(needed)) if (why := context.visibility.why_blind(kind))}
    blind = dict.fromkeys(sorted(context.visibility.lossy), "some events were lost since its last list") | blind
    unwatched = {kind: blind.pop(kind) for kind in context.visibility.unwatched}
    seen = {kind: time for kind, time in last_seen.items() if kind not in ("", EVERY_KIND, METRIC)}
    return Coverage(
        dict(pending),
        dict(unknown),
        blind,
        seen,
        context.sees_lease(),
        context.errors,
        context.setup.version_text,
        unwatched,
    )
