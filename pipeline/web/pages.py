"""The pages. Each reads the store afresh, may block, and returns HTML; none knows of HTTP."""

from collections.abc import Callable
from typing import get_args

from pipeline.errors import UserError
from pipeline.replay.build import build_timeline
from pipeline.replay.page import render_page
from pipeline.replay.scope import NotInHistory, TimelineScope, cluster_scope, finding_scope, pod_scope
from pipeline.store.read.history import select_findings
from pipeline.store.read.query import describe_schema
from pipeline.web.pending import WORKLOADS_PER_PAGE, PendingFilter, read_pending
from pipeline.web.queries import answer, is_signed, signature
from pipeline.web.visit import Visit
from pipeline.web.waits import WaitsFilter, read_waits
from streams.findings import KINDS, SEVERITIES, Finding
from streams.timestamps import format_time, parse_time
from streams.waits.causes import CauseName

FINDINGS_PER_PAGE = 100

Page = Callable[[Visit], str]


def _readable_findings(
    visit: Visit, kind: str | None = None, severity: str | None = None, *, open_only: bool = False
) -> tuple[list[Finding], dict[str, str]]:
    """The findings of the clusters that can be read, and what is wrong with each of the others."""
    found, unreadable = [], {}
    for cluster in visit.clusters:
        try:
            found += visit.history.findings(
                cluster, kinds=[kind] if kind else None, severity=severity, open_only=open_only
            )
        except UserError as error:
            unreadable[cluster] = str(error)
    return found, unreadable


def findings(visit: Visit) -> str:
    kind, severity, open_only = visit.choice("kind", KINDS), visit.choice("severity", SEVERITIES), visit.is_on("open")
    found, unreadable = _readable_findings(visit, kind, severity, open_only=open_only)
    found = select_findings(found, visit.lowered("namespace"), *visit.window())
    text = visit.lowered("text") or ""
    found = [finding for finding in reversed(found) if text in _searchable(finding)]
    shown = found[(visit.page - 1) * FINDINGS_PER_PAGE :][:FINDINGS_PER_PAGE]
    return visit.render(
        "findings.html",
        findings=shown,
        ends={cluster: format_time(visit.history.span(cluster)[1]) for cluster in {each.cluster for each in shown}},
        unreadable=unreadable,
        total=len(found),
        still_open=sum(not finding.resolved_at for finding in found),
        open_only=open_only,
        page=visit.page,
        per_page=FINDINGS_PER_PAGE,
        clusters=visit.history.clusters(),
        kinds=KINDS,
        severities=SEVERITIES,
    )


def _searchable(finding: Finding) -> str:
    return " ".join(filter(None, (finding.id, finding.pod, finding.node, finding.workload, finding.summary))).lower()


def pending_pods(visit: Visit) -> str:
    cluster, page = visit.choose_cluster(), visit.page
    wanted = PendingFilter(visit.lowered("namespace"), visit.lowered("workload"), visit.lowered("text") or "")
    return visit.render(
        "pods.html",
        pending=read_pending(visit.history, cluster, visit.time("at"), wanted, page),
        page=page,
        per_page=WORKLOADS_PER_PAGE,
        clusters=visit.history.clusters(),
    )


def waits(visit: Visit) -> str:
    cluster, cause = visit.choose_cluster(), visit.choice("cause", get_args(CauseName))
    wanted = WaitsFilter(visit.lowered("namespace"), cause, visit.lowered("workload"))
    found = read_waits(visit.history, cluster, wanted, *visit.window())
    return visit.render("waits.html", waits=found, wanted=wanted, clusters=visit.history.clusters())


def sql(visit: Visit) -> str:
    """A link from another site must not run a query. So one runs only from the form, or with a signature."""
    query, cluster = visit.fields.get("query", ""), visit.fields.get("cluster")
    may_run = bool(query) and (visit.is_posted or is_signed(query, visit.fields.get("signature", "")))
    return visit.render(
        "sql.html",
        query=query,
        answer=answer(visit.history.store, cluster, query) if may_run else None,
        address=visit.link("sql", query=query, signature=signature(query)) if may_run else None,
        schema=describe_schema(),
        clusters=visit.history.clusters(),
    )


def finding_replay(visit: Visit) -> str:
    found, unreadable = _readable_findings(visit)
    prefix = visit.route["id"].lower()
    matches = [finding for finding in found if finding.id.startswith(prefix)]
    if not matches:
        damage = "".join(f". It may be in {name}, which cannot be read: {why}" for name, why in unreadable.items())
        raise NotInHistory(f"no finding has an id that starts with {prefix!r}{damage}")
    if len(matches) > 1:
        raise UserError(f"{len(matches)} findings have an id that starts with {prefix!r}")
    visit.fields["cluster"] = matches[0].cluster
    times = _times(visit, parse_time(matches[0].detected_at))
    return _replay(visit, finding_scope(visit.history, matches[0], *times))


def pod_replay(visit: Visit) -> str:
    cluster, pod = visit.choose_cluster(), f"{visit.route['namespace']}/{visit.route['name']}"
    return _replay(visit, pod_scope(visit.history, cluster, pod, *_times(visit), uid=visit.fields.get("uid")))


def cluster_replay(visit: Visit) -> str:
    return _replay(visit, cluster_scope(visit.history, visit.choose_cluster(), visit.route.get("node"), *_times(visit)))


def _times(visit: Visit, near: int | None = None) -> tuple[int | None, int | None, int | None]:
    """The stretch of a replay, and the cursor's moment."""
    at = visit.time("at", near)
    if at is not None:
        visit.fields["at"] = format_time(at)
    return *visit.window(near if at is None else at), at


def _replay(visit: Visit, scope: TimelineScope) -> str:
    if scope.pod_uid and not scope.finding:
        visit.fields["uid"] = scope.pod_uid
    return render_page(build_timeline(visit.history, scope), visit.context)
