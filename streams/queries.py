"""Questions about the present state. Asking changes nothing that the fold does later."""

from collections import Counter
from collections.abc import Hashable, Iterable

from streams.detection.context import Context
from streams.detector_set import DetectorSet
from streams.detectors.requeue_miss import RequeueMiss
from streams.diagnosis.explanation import general_doubts
from streams.events import EVERY_KIND, METRIC
from streams.fit import Subject, filters_for, first_objector, kinds_read
from streams.fit.explain import Judge, lifted
from streams.fit.shape import Shape, present_shape_key
from streams.kinds.pod import Pod
from streams.kinds.registry import WATCHED_KINDS
from streams.state.visibility import metric_kind
from streams.verdicts import FITS, NO_FIT, UNKNOWN, Coverage, Doubt, Verdict

WAITING = "waiting"


def verdict(context: Context, key: str) -> Verdict | None:
    pod = context.state.pods.get(key)
    return None if pod is None else _standing(context, pod, None)[0]


def _standing(context: Context, pod: Pod, shape: Shape | None) -> tuple[Verdict, Doubt | None]:
    """The verdict of `explain`, without putting every reason into words where the answer is plain."""
    visibility, nodes = context.visibility, context.state.nodes
    doubts = general_doubts(context, pod)
    if doubts:
        return UNKNOWN, doubts[0].doubt
    with lifted(pod, context.state, context.setup) as subject:
        filters = filters_for(subject)
        reads = kinds_read(filters).union(*(each.excusing_kinds for each in filters))
        if visibility.clear_since(reads) is None or not visibility.partial.isdisjoint(reads):
            return _judged(subject, context, nodes)
        if shape and shape.witness is not None:
            return FITS, None
        # A followed shape is known to fit nowhere, so all that is left to ask is whether that is certain.
        if shape and not any(each.may_doubt and each.name in shape.blocked for each in shape.filters):
            return NO_FIT, None
        certain = [each for each in filters if not each.may_doubt]
        return _judged(subject, context, (name for name in nodes if not first_objector(certain, nodes[name])))


def _judged(subject: Subject, context: Context, names: Iterable[str]) -> tuple[Verdict, Doubt | None]:
    judge, doubt = Judge(subject, context.visibility), None
    for name in names:
        found = judge.verdict_for(context.state.nodes[name])
        if found.verdict == FITS:
            return FITS, None
        if found.verdict == UNKNOWN:
            doubt = doubt or found.reasons[0].doubt
            if judge.is_unsure_everywhere:
                break
    return (UNKNOWN, doubt or "blind") if doubt or judge.overall(()) == UNKNOWN else (NO_FIT, None)


def coverage(context: Context, detectors: DetectorSet, last_seen: dict[str, int]) -> Coverage:
    misses = detectors.by_name[RequeueMiss.name]
    assert isinstance(misses, RequeueMiss)
    pending = Counter(dict.fromkeys((FITS, NO_FIT, UNKNOWN, WAITING), 0))
    unknown: Counter[str] = Counter()
    by_shape: dict[Hashable, tuple[Verdict, Doubt | None]] = {}
    for key, pod in list(context.state.pending.items()):
        rejected = misses.memory.rejected.get(key)
        standing: tuple[str, Doubt | None]
        if doubts := general_doubts(context, pod):
            standing = UNKNOWN, doubts[0].doubt
        elif rejected is None or pod.terminating or pod.rules.gates or key in context.state.assumptions:
            standing = WAITING, None
        elif rejected.problem:
            standing = UNKNOWN, "unexplained-rejection"
        elif context.visibility.clear_since(("Pod", "Node")) is None or context.visibility.lossy & {"Pod", "Node"}:
            standing = UNKNOWN, "blind"
        else:
            if (alike := present_shape_key(pod, context.state)) not in by_shape:
                by_shape[alike] = _standing(context, pod, misses.follower.shape_of(key))
            standing = by_shape[alike]
        pending[standing[0]] += 1
        if standing[1]:
            unknown[standing[1]] += 1
    needed = {metric_kind(name) for policy in context.state.policies.values() for name in policy.metrics}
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
