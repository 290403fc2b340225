"""The pages. Each reads the store afresh, may block, and returns HTML; none knows of HTTP."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from pipeline.errors import UserError
from pipeline.output.formats import json_text
from pipeline.replay.build import build_timeline
from pipeline.replay.page import ASSETS, content_policy, inline, render_page, templates
from pipeline.replay.scope import NotInHistory, TimelineScope, cluster_scope, finding_scope, pod_scope
from pipeline.store.history import History
from pipeline.store.query import describe_schema, run_query
from pipeline.values import moment
from pipeline.web.pending import PODS_PER_PAGE, read_pending
from pipeline.web.waits import read_waits, wait_text
from streams.findings import KINDS, SEVERITIES

FINDINGS_PER_PAGE = 100
SQL_ROWS = 1_000
SQL_SECONDS = 30
SQL_CELL_LENGTH = 4_000

_FOLDER = Path(__file__).parent / "templates"
_STYLE = inline(ASSETS / "theme.css", _FOLDER / "site.css")
_TEMPLATES = templates(_FOLDER)
_TEMPLATES.filters["wait"] = wait_text


@dataclass(frozen=True)
class Visit:
    path: str  # as it was sent, still quoted
    route: Mapping[str, str]
    fields: Mapping[str, str]  # of the query or the form, without the empty ones

    def link(self, path: str, /, **query: object) -> str:
        """Relative, so that the pages also work under a proxy's path."""
        given = {name: value for name, value in {"cluster": self.fields.get("cluster"), **query}.items() if value}
        up = "../" * (self.path.count("/") - 1) or "./"
        return up + quote(path) + (f"?{urlencode(given)}" if given else "")

    def render(self, template: str, **values: object) -> str:
        policy = content_policy(_STYLE, forms=True)
        page = _TEMPLATES.get_template(template)
        return page.render(values, link=self.link, fields=self.fields, style=_STYLE, policy=policy)

    def choice(self, name: str, choices: tuple[str, ...]) -> str | None:
        value = self.fields.get(name)
        if value is not None and value not in choices:
            raise UserError(f"{name} is one of {', '.join(choices)}, not {value!r}")
        return value

    @property
    def window(self) -> tuple[int | None, int | None]:
        since, until = (moment(self.fields.get(name), name) for name in ("since", "until"))
        if since is not None and until is not None and since > until:
            raise UserError("since is later than until")
        return since, until

    @property
    def page(self) -> int:
        text = self.fields.get("page", "1")
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise UserError(f"page is a number from 1 on, not {text!r}")
        return int(text)


Page = Callable[[History, Visit], str]


def _cluster(history: History, visit: Visit) -> str:
    return history.choose_cluster(visit.fields.get("cluster") or next(iter(history.clusters()), None))


def findings(history: History, visit: Visit) -> str:
    since, until = visit.window
    kind, text = visit.choice("kind", KINDS), visit.fields.get("text", "").lower()
    found = history.findings(
        visit.fields.get("cluster"),
        namespace=visit.fields.get("namespace"),
        since=since,
        until=until,
        kinds=[kind] if kind else None,
        severity=visit.choice("severity", SEVERITIES),
        open_only="open" in visit.fields,
    )
    found = [f for f in reversed(found) if text in f"{f.id} {f.pod or ''} {f.node or ''} {f.summary}".lower()]
    return visit.render(
        "findings.html",
        findings=found[(visit.page - 1) * FINDINGS_PER_PAGE :][:FINDINGS_PER_PAGE],
        total=len(found),
        still_open=sum(not finding.resolved_at for finding in found),
        page=visit.page,
        per_page=FINDINGS_PER_PAGE,
        clusters=history.clusters(),
        kinds=KINDS,
        severities=SEVERITIES,
    )


def pending_pods(history: History, visit: Visit) -> str:
    cluster = _cluster(history, visit)
    pending = read_pending(history, cluster, visit.fields.get("namespace"), visit.fields.get("text", ""), visit.page)
    return visit.render(
        "pods.html",
        pending=pending,
        page=visit.page,
        per_page=PODS_PER_PAGE,
        cluster=cluster,
        clusters=history.clusters(),
    )


def waits(history: History, visit: Visit) -> str:
    cluster = _cluster(history, visit)
    found = read_waits(history, cluster, visit.fields.get("namespace"), *visit.window)
    return visit.render("waits.html", waits=found, cluster=cluster, clusters=history.clusters())


def sql(history: History, visit: Visit) -> str:
    query, result, error = visit.fields.get("query", ""), None, None
    if query:
        try:
            result = run_query(history.store, query, max_rows=SQL_ROWS, timeout=SQL_SECONDS)
        except UserError as refusal:
            error = str(refusal)
    rows = [[_cell(value) for value in row] for row in result.rows] if result else []
    return visit.render("sql.html", query=query, result=result, rows=rows, error=error, schema=describe_schema())


def _cell(value: object) -> str | None:
    text = value if value is None or isinstance(value, str) else json_text(value, indent=0)
    return f"{text[:SQL_CELL_LENGTH]}…" if text and len(text) > SQL_CELL_LENGTH else text


def finding_replay(history: History, visit: Visit) -> str:
    cluster = visit.fields.get("cluster")
    try:
        finding = history.finding(visit.route["id"], cluster)
    except UserError as error:
        if any(each.id.startswith(visit.route["id"].lower()) for each in history.findings(cluster)):
            raise
        raise NotInHistory(str(error)) from None
    return _replay(history, visit, finding_scope(history, finding, *visit.window))


def pod_replay(history: History, visit: Visit) -> str:
    pod = f"{visit.route['namespace']}/{visit.route['name']}"
    scope = pod_scope(history, _cluster(history, visit), pod, *visit.window, uid=visit.fields.get("uid"))
    return _replay(history, visit, scope)


def cluster_replay(history: History, visit: Visit) -> str:
    scope = cluster_scope(history, _cluster(history, visit), visit.route.get("node"), *visit.window)
    return _replay(history, visit, scope)


def _replay(history: History, visit: Visit, scope: TimelineScope) -> str:
    return render_page(build_timeline(history, scope), visit.link)
