"""The pages. Each reads the store afresh, may block, and returns HTML; none knows of HTTP."""

from collections import Counter
from collections.abc import Callable
from typing import get_args

from pipeline.errors import UserError
from pipeline.replay.build import build_timeline
from pipeline.replay.page import render_page
from pipeline.replay.scope import NotInHistory, TimelineScope, cluster_scope, finding_scope, pod_scope
from pipeline.store.read.history import select_findings
from pipeline.store.read.query import describe_schema
from pipeline.web.clusters import read_health
from pipeline.web.page_request import OF_ONE_CLUSTER, PageRequest
from pipeline.web.pending import WORKLOADS_PER_PAGE, PendingFilter, read_pending
from pipeline.web.queries import answer, is_signed, signature
from pipeline.web.waits import WaitsFilter, read_waits
from streams.findings import KINDS, SEVERITIES, Finding
from streams.model import CauseName
from streams.timestamps import format_time, parse_time

FINDINGS_PER_PAGE = 100

Page = Callable[[PageRequest], str]


def _readable_findings(
    request: PageRequest, kind: str | None = None, severity: str | None = None, *, open_only: bool = False
) -> tuple[list[Finding], dict[str, str]]:
    """The findings of the clusters that can be read, and what is wrong with each of the others."""
    found, unreadable = [], {}
    for cluster in request.clusters:
        try:
            found += request.history.findings(
                cluster, kinds=[kind] if kind else None, severity=severity, open_only=open_only
            )
        except UserError as error:
            unreadable[cluster] = str(error)
    return found, unreadable


def clusters(request: PageRequest) -> str:
    return request.render(
        "clusters.html",
        clusters=read_health(request.history, request.history.clusters()),
        target=request.choice("for", OF_ONE_CLUSTER),
        times=request.times,
        severities=SEVERITIES,
    )


def findings(request: PageRequest) -> str:
    kind, severity, open_only = (
        request.choice("kind", KINDS),
        request.choice("severity", SEVERITIES),
        request.is_on("open"),
    )
    found, unreadable = _readable_findings(request, kind, severity, open_only=open_only)
    found = select_findings(found, request.lowered("namespace"), *request.window())
    text = request.lowered("text") or ""
    found = sorted((finding for finding in reversed(found) if text in _searchable(finding)), key=_urgency)
    folded = None  # `info` is asked for by its severity, by a kind or by a search
    if not (severity or kind or text):
        folded = [finding for finding in found if finding.severity == "info"]
        found = [finding for finding in found if finding.severity != "info"]
    shown = found[(request.page - 1) * FINDINGS_PER_PAGE :][:FINDINGS_PER_PAGE]
    healths = read_health(request.history, request.clusters)
    return request.render(
        "findings.html",
        healths=healths,
        tally=Counter(health.states[0] for health in healths),
        findings=shown,
        folded=folded,
        manifests={cluster: request.history.manifest(cluster) for cluster in {each.cluster for each in shown}},
        unreadable=unreadable,
        total=len(found),
        still_open=sum(not finding.resolved_at for finding in found),
        open_only=open_only,
        page=request.page,
        per_page=FINDINGS_PER_PAGE,
        clusters=request.history.clusters(),
        kinds=KINDS,
        severities=SEVERITIES,
    )


def _urgency(finding: Finding) -> int:
    """Return a rank that puts open findings first, and of those the gravest."""
    return 1 if finding.resolved_at else -SEVERITIES.index(finding.severity)


def _searchable(finding: Finding) -> str:
    return " ".join(filter(None, (finding.id, finding.pod, finding.node, finding.workload, finding.summary))).lower()


def pending_pods(request: PageRequest) -> str:
    cluster, page = request.choose_cluster(), request.page
    wanted = PendingFilter(request.lowered("namespace"), request.lowered("workload"), request.lowered("text") or "")
    if "until" in request.fields:  # a stretch that another page was showing stands for its end
        request.fields.setdefault("at", request.fields["until"])
    return request.render(
        "pods.html",
        manifest=request.history.manifest(cluster),
        pending=read_pending(request.history, cluster, request.time("at"), wanted, page),
        page=page,
        per_page=WORKLOADS_PER_PAGE,
        clusters=request.history.clusters(),
    )


def waits(request: PageRequest) -> str:
    cluster, cause = request.choose_cluster(), request.choice("cause", get_args(CauseName))
    wanted = WaitsFilter(request.lowered("namespace"), cause, request.lowered("detail"), request.lowered("workload"))
    if at := request.fields.pop("at", None):  # and a moment stands for the time up to it
        request.fields.setdefault("until", at)
    found = read_waits(request.history, cluster, wanted, *request.window())
    return request.render("waits.html", waits=found, wanted=wanted, clusters=request.history.clusters())


def sql(request: PageRequest) -> str:
    """A link from another site must not run a query. So one runs only from the form, or with a signature."""
    query, cluster = request.fields.get("query", ""), request.fields.get("cluster")
    may_run = bool(query) and (request.is_posted or is_signed(query, request.fields.get("signature", "")))
    return request.render(
        "sql.html",
        query=query,
        answer=answer(request.history.store, cluster, query) if may_run else None,
        address=request.link("sql", query=query, signature=signature(query)) if may_run else None,
        schema=describe_schema(),
        clusters=request.history.clusters(),
    )


def finding_replay(request: PageRequest) -> str:
    found, unreadable = _readable_findings(request)
    prefix = request.route["id"].lower()
    matches = [finding for finding in found if finding.id.startswith(prefix)]
    if not matches:
        damage = "".join(f". It may be in {name}, which cannot be read: {why}" for name, why in unreadable.items())
        raise NotInHistory(f"no finding has an id that starts with {prefix!r}{damage}")
    if len(matches) > 1:
        raise UserError(f"{len(matches)} findings have an id that starts with {prefix!r}")
    request.fields["cluster"] = matches[0].cluster
    times = _times(request, parse_time(matches[0].detected_at))
    return _replay(request, finding_scope(request.history, matches[0], *times))


def pod_replay(request: PageRequest) -> str:
    cluster, pod = request.choose_cluster(), f"{request.route['namespace']}/{request.route['name']}"
    return _replay(request, pod_scope(request.history, cluster, pod, *_times(request), uid=request.fields.get("uid")))


def cluster_replay(request: PageRequest) -> str:
    return _replay(
        request, cluster_scope(request.history, request.choose_cluster(), request.route.get("node"), *_times(request))
    )


def _times(request: PageRequest, near: int | None = None) -> tuple[int | None, int | None, int | None]:
    """The stretch of a replay, and the cursor's moment."""
    at = request.time("at", near)
    if at is not None:
        request.fields["at"] = format_time(at)
    return *request.window(near if at is None else at), at


def _replay(request: PageRequest, scope: TimelineScope) -> str:
    if scope.pod_uid and not scope.finding:
        request.fields["uid"] = scope.pod_uid
    return render_page(build_timeline(request.history, scope), request.context)
