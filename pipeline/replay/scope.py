"""What a timeline is about, and the stretch of history that it covers."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from pipeline.errors import UserError
from pipeline.store.read.history import History, select_findings
from pipeline.store.read.query import evictions_where, preemptions_of, preemptions_on
from streams.events import DELETED, LISTED, OBJECT_TYPES, Event
from streams.findings import AUTOSCALER_DOWN, Finding
from streams.objects import KUEUE_WORKLOAD, UNREADABLE, Pod, named_policy, read_pod
from streams.rows import Eviction, PreemptionRow
from streams.timestamps import MINUTE, SECOND, format_time, parse_time

# A default window reaches this far to each side of its core, such as a finding's detection. Many events shrink it.
REACH = 10 * MINUTE
MAX_BYTES = 32 << 20  # of events as JSON: about 12,000 versions of pods
_LARGE_STATE_BYTES = 5 << 20  # loading such a state leaves less time for events
_LEAD_IN = 15 * SECOND
_TAIL = 10 * SECOND
_CUT = "The story may {} than is shown."
# The findings that bear on every pod, each with the subject of its lane.
OUTAGES = {"scheduler-down": "scheduler", AUTOSCALER_DOWN: "autoscaler"}


class NotInHistory(UserError):
    pass


@dataclass(frozen=True, kw_only=True)
class TimelineScope:
    cluster: str
    since: int = 0
    until: int = 0
    is_chosen: bool = False  # the user has said where the stretch begins and ends
    finding: Finding | None = None
    findings: list[Finding] = field(default_factory=list)  # all that belong in the timeline
    pod: str | None = None
    pod_uid: str | None = None
    pod_last_seen: int | None = None  # only where a later pod has taken its name
    is_pending: bool = False  # the pod, when it was last seen
    bound: int | None = None  # when the pod was seen to be bound
    binding_fault: str | None = None  # the kind of the warning about that binding
    node: str | None = None
    policy: str | None = None
    workload: str | None = None  # one that waits without pods, as Workload/namespace/name
    limits: tuple[str, ...] = ()
    preemptions: tuple[PreemptionRow, ...] = ()  # of the pod or by it, or on the node
    evictions: tuple[Eviction, ...] = ()  # of the pod and earlier ones of its name, or from the node


@dataclass(frozen=True)
class _PodLifetime:
    uid: str
    first_seen: int
    last_seen: int
    settled: int | None  # when it stopped waiting
    bound: int | None
    policy: str | None
    preemptions: tuple[PreemptionRow, ...]
    evictions: tuple[Eviction, ...]


def choose_scope(
    history: History,
    cluster: str | None,
    subject: str | None,
    namespace: str | None,
    node: str | None,
    since: int | None,
    until: int | None,
) -> TimelineScope:
    """From the command line's arguments. With a namespace, a subject that is no finding's id is a pod's name."""
    if subject is None:
        return cluster_scope(history, history.choose_cluster(cluster), node, since, until)
    if node is not None:
        raise UserError(f"replay follows either {subject} or --node {node}, not both")
    if namespace and "/" not in subject and not any(each.id.startswith(subject) for each in history.findings(cluster)):
        subject = f"{namespace}/{subject}"
    if subject.lower().startswith("workload/") and subject.count("/") == 2:
        return workload_scope(history, history.choose_cluster(cluster), subject.partition("/")[2], since, until)
    if "/" in subject:
        return pod_scope(history, history.choose_cluster(cluster), subject, since, until)
    if subject.lower().strip("0123456789abcdef"):
        raise UserError(f"{subject!r} is neither a finding's id nor NAMESPACE/POD")
    return finding_scope(history, history.finding(subject, cluster), since, until)


def finding_scope(
    history: History, finding: Finding, since: int | None, until: int | None, at: int | None = None
) -> TimelineScope:
    cluster, detected = finding.cluster, parse_time(finding.detected_at)
    start, end = history.span(cluster)
    if detected < start and since is None:
        raise NotInHistory(f"retention has dropped the history before {format_time(start)}, where this finding began")
    lifetime = _lifetime(history, cluster, finding.pod, finding.pod_uid, detected) if finding.pod else None
    first = min(parse_time(finding.since), detected, *(parse_time(evidence.time) for evidence in finding.evidence))
    last = parse_time(finding.resolved_at) if finding.resolved_at else end
    if lifetime:
        first = min(first, lifetime.first_seen)
        if lifetime.settled is not None and lifetime.settled <= detected:
            last = detected  # it is about a past decision, and only a timer is left
    workload = finding.workload if (finding.workload or "").startswith(f"{KUEUE_WORKLOAD.name}/") else None
    scope = TimelineScope(
        cluster=cluster,
        finding=finding,
        pod=finding.pod,
        pod_uid=finding.pod_uid or (lifetime.uid if lifetime else None),
        bound=lifetime.bound if lifetime else None,
        node=finding.node,
        policy=None if workload else finding.policy or (lifetime.policy if lifetime else None),
        workload=workload,
        preemptions=lifetime.preemptions if lifetime else (),
        evictions=lifetime.evictions if lifetime else (),
    )
    core = max(parse_time(finding.since), detected - MINUTE) - SECOND, detected
    return _with_window(history, scope, (first - _LEAD_IN, last + _TAIL), core, since, until, at)


def pod_scope(
    history: History,
    cluster: str,
    pod: str,
    since: int | None,
    until: int | None,
    at: int | None = None,
    uid: str | None = None,
) -> TimelineScope:
    """Return the scope of the pod with that uid, or else of the one that had the name at `at` or `until`."""
    namespace, _, short_name = pod.partition("/")
    name = "Pod", namespace, short_name
    lifetime = _lifetime(history, cluster, pod, uid, min(filter(None, (at, until)), default=None))
    if lifetime is None or (uid is None and until is not None and lifetime.first_seen > until):
        by_then = f" up to {format_time(until)}" if until is not None else ""
        raise NotInHistory(f"the history of cluster {cluster!r} has no pod {pod}{by_then}")
    start, end = history.span(cluster)
    found = [finding for finding in history.findings(cluster, pod=pod) if finding.pod_uid in (None, lifetime.uid)]
    detections = [time for finding in found if (time := parse_time(finding.detected_at)) >= start]
    removals = [row.preempted for row in lifetime.preemptions if row.victim == pod]
    removals += (eviction.began for eviction in lifetime.evictions if eviction.uid == lifetime.uid)
    last = max([end if lifetime.settled is None else lifetime.settled, start, *detections, *removals])
    core = max([*detections, *removals], default=last)
    policy = next((finding.policy for finding in found if finding.policy), lifetime.policy)
    is_replaced = any(each.uid != lifetime.uid for each in history.latest(cluster, [name], end))
    scope = TimelineScope(
        cluster=cluster,
        pod=pod,
        pod_uid=lifetime.uid,
        pod_last_seen=max(lifetime.last_seen, start) if is_replaced else None,
        is_pending=lifetime.settled is None,
        bound=lifetime.bound,
        policy=policy,
        preemptions=lifetime.preemptions,
        evictions=lifetime.evictions,
    )
    return _with_window(
        history, scope, (lifetime.first_seen - _LEAD_IN, last + _TAIL), (core - _LEAD_IN, core), since, until, at
    )


def workload_scope(history: History, cluster: str, key: str, since: int | None, until: int | None) -> TimelineScope:
    kind, (namespace, _, name), (start, end) = KUEUE_WORKLOAD.name, key.partition("/"), history.span(cluster)
    versions = list(history.events(cluster, kinds=[kind], types=OBJECT_TYPES, namespace=namespace, name=name))
    if not (versions := versions or history.latest(cluster, [(kind, namespace, name)], start)):
        raise NotInHistory(f"the history of cluster {cluster!r} has no Workload {key}")
    last = max(start, versions[-1].time)
    wanted = versions[0].time - _LEAD_IN, last + _TAIL if versions[-1].type == DELETED else end
    scope = TimelineScope(cluster=cluster, workload=f"{kind}/{key}")
    return _with_window(history, scope, wanted, (last - _LEAD_IN, last), since, until, None)


def cluster_scope(
    history: History, cluster: str, node: str | None, since: int | None, until: int | None, at: int | None = None
) -> TimelineScope:
    start, end = history.span(cluster)
    scope = TimelineScope(cluster=cluster, node=node)
    if node is not None:
        versions = history.latest(cluster, [("Node", "", node)], end)
        if not versions:
            raise NotInHistory(f"the history of cluster {cluster!r} has no node {node}")
        if versions[0].type == DELETED:
            end = min(end, versions[0].time + _TAIL)
        preemptions = (row for row in preemptions_on(history, cluster, node) if row.preempted >= start)
        evictions = evictions_where(history, cluster, "node", node)
        scope = replace(scope, preemptions=tuple(preemptions), evictions=tuple(evictions))
    return _with_window(history, scope, (start, end), (end - _LEAD_IN, end), since, until, at)


def require_window(history: History, cluster: str, since: int | None, until: int | None) -> None:
    """Raise NotInHistory for a window that lies wholly before or after the history."""
    start, end = history.span(cluster)
    if (since is not None and since > end) or (until is not None and until < start):
        raise NotInHistory(
            f"the history of cluster {cluster!r} runs from {format_time(start)} to {format_time(end)}, "
            "and has nothing in that window"
        )


def is_about_binding(finding: Finding) -> bool:
    if finding.kind == "stale-policy":
        return finding.reason not in ("kept-pending", "rejected")
    return finding.kind in ("bad-placement", "policy-bypass")


def _lifetime(history: History, cluster: str, pod: str, uid: str | None, time: int | None) -> _PodLifetime | None:
    """Return the whole life of the pod with that uid, or else of the one that had the name then or was next to."""
    namespace, _, name = pod.partition("/")
    start, end = history.span(cluster)
    carried = history.latest(cluster, [("Pod", namespace, name)], start) if history.manifest(cluster).cut else []
    later = history.events(cluster, kinds=["Pod"], types=OBJECT_TYPES, namespace=namespace, name=name, uid=uid)
    versions = [each for each in (*carried, *later) if uid in (None, each.uid)]
    if not versions:
        return None
    uid = next((each for each in reversed(versions) if time is None or each.time <= time), versions[0]).uid
    read = [(each, _read(pod, each)) for each in versions if each.uid == uid]
    first, last = read[0][0], read[-1][0]
    settled = next((each.time for each, it in read if each.type == DELETED or (it and not it.is_pending)), None)
    binding = next((each for each, record in read if record and record.node), None)
    bound = binding.time if binding and binding.type != LISTED and binding not in carried else None
    named = next((policy for _, record in read if record and (policy := named_policy(record))), None)
    preemptions: tuple[PreemptionRow, ...] = ()
    if last.type == DELETED or any(record and (record.nominated or record.terminating) for _, record in read):
        preemptions = tuple(
            row
            for row in preemptions_of(history, cluster, pod)
            if row.victim_uid == uid or (row.preemptor == pod and first.time <= row.preempted <= (settled or end))
        )
    has_left = any(record and (record.terminating or record.finished) for _, record in read)
    was_replaced = versions[0].uid != uid
    may_have_any = has_left or was_replaced or last.type == DELETED
    of_name = evictions_where(history, cluster, "pod", pod) if may_have_any else []
    evictions = tuple(each for each in of_name if each.uid == uid or each.began < first.time)
    return _PodLifetime(uid, first.time, last.time, settled, bound, named[1] if named else None, preemptions, evictions)


def _read(key: str, event: Event) -> Pod | None:
    try:
        return read_pod(key, event.uid, event.object)
    except UNREADABLE:
        return None


def _with_window(
    history: History,
    scope: TimelineScope,
    wanted: tuple[int, int],
    core: tuple[int, int],
    since: int | None,
    until: int | None,
    at: int | None,
) -> TimelineScope:
    """Return the scope with its stretch and findings. The default stretch is widened or moved until it holds `at`."""
    require_window(history, scope.cluster, since, until)
    start, end = history.span(scope.cluster)
    if at is not None and not wanted[0] <= at <= wanted[1]:
        wanted = min(wanted[0], at - _LEAD_IN), max(wanted[1], at + _TAIL)
    first, last = max(wanted[0], start), min(wanted[1], end)
    if until is not None and until < core[0]:
        core = until - _LEAD_IN, until
        first = first if first < until else start
    near = _within_size_limit(history, scope.cluster, (first, last), core)
    if at is not None and first <= at <= (last if until is None else min(last, until)) and not near[0] <= at <= near[1]:
        near = _within_size_limit(history, scope.cluster, (first, last), (at, at))
    limits = [_CUT.format("begin earlier")] if since is None and near[0] > first else []
    if since is not None:
        near = max(since, start), last if last > since else end
    if until is None and near[1] < last:
        limits.append(_CUT.format("go on longer"))
    window = near[0], max(near[0], near[1] if until is None else min(until, end))
    found = [each for each in history.findings(scope.cluster) if _belongs(each, scope)]
    return replace(
        scope,
        since=window[0],
        until=window[1],
        is_chosen=since is not None and until is not None,
        findings=select_findings(found, None, *window),
        binding_fault=_binding_fault(found) if scope.pod else None,
        limits=tuple(limits),
    )


def _binding_fault(findings: Iterable[Finding]) -> str | None:
    return next((each.kind for each in findings if each.severity != "info" and is_about_binding(each)), None)


def _within_size_limit(
    history: History, cluster: str, wanted: tuple[int, int], core: tuple[int, int]
) -> tuple[int, int]:
    """The events of a segment are taken to be evenly spread, which is near enough and reads none of them."""
    manifest, reach = history.manifest(cluster), REACH
    is_large = any(snapshot.raw_size > _LARGE_STATE_BYTES for snapshot in manifest.snapshots)
    limit = MAX_BYTES // 4 if is_large else MAX_BYTES
    while True:
        since, until = max(wanted[0], core[0] - reach), min(wanted[1], core[1] + reach)
        size = sum(
            each.raw_size
            * max(0, min(until, each.end_time) - max(since, each.start_time) + 1)
            / (each.end_time - each.start_time + 1)
            for each in manifest.segments
        )
        if size <= limit or reach < 2 * SECOND:
            return since, until
        reach = reach * 3 // 4


def _belongs(finding: Finding, scope: TimelineScope) -> bool:
    if finding.kind in OUTAGES or (scope.finding and finding.id == scope.finding.id):
        return True
    if scope.finding and scope.finding.kind == AUTOSCALER_DOWN:  # what was stuck before is not its doing
        return finding.since >= scope.finding.since
    if scope.workload:
        return finding.workload == scope.workload
    if scope.pod:
        return finding.pod == scope.pod and finding.pod_uid in (None, scope.pod_uid)
    return scope.node is None or finding.node == scope.node or finding.cause == f"Node/{scope.node}"
