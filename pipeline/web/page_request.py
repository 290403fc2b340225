"""One request for a page: its parameters, its cluster, and the links that keep what the user has chosen."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote, urlencode

from pipeline.errors import UserError
from pipeline.replay.page import ASSETS, content_policy, inline, templates
from pipeline.store.read.history import History
from pipeline.values import moment
from pipeline.web.clusters import STATES, age_of, is_watched
from streams.timestamps import MINUTE, format_duration, format_time
from streams.wording import abridged, counted

_FOLDER = Path(__file__).parent / "templates"
_STYLE = inline(ASSETS / "theme.css", _FOLDER / "site.css")
_SCRIPT = inline(_FOLDER / "site.js")
_NO = ("0", "false", "no", "off")
_DAY = 24 * 60 * MINUTE
OF_ONE_CLUSTER = ("pods", "waits", "replay")  # the pages of the menu that cannot show several


def _roughly(duration: int) -> str:
    return counted(duration // _DAY, "day") if duration >= 2 * _DAY else format_duration(duration)


_TEMPLATES = templates(_FOLDER)
_TEMPLATES.globals["states"] = STATES
_TEMPLATES.tests["watched"] = is_watched
_TEMPLATES.filters.update(
    abridged=abridged, timestamp=format_time, roughly=_roughly, age=lambda manifest: _roughly(age_of(manifest))
)


@dataclass
class PageRequest:
    history: History
    path: str  # as it was sent, still quoted
    route: Mapping[str, str]
    fields: dict[str, str]  # of the query or the form, without the empty ones
    is_signed_in: bool = False
    is_posted: bool = False
    is_cluster_assumed: bool = False  # the page shows the first by name, which the user did not choose

    def link(self, path: str, /, **query: object) -> str:
        """Return an address that keeps the cluster and the namespace. It is relative, to work under a proxy's path."""
        kept = {name: self.fields.get(name) for name in ("cluster", "namespace")}
        if query.get("workload") and f"/{self.lowered('namespace')}/" not in str(query["workload"]):
            del kept["namespace"]
        given = {name: value for name, value in (kept | query).items() if value}
        up = "../" * (self.path.count("/") - 1) or "./"
        return up + quote(path) + (f"?{urlencode(given)}" if given else "")

    def menu(self, path: str) -> str:
        """Return the address of a page of the menu, at the same time. It asks for a cluster rather than choose one."""
        cluster = None if self.is_cluster_assumed else self.fields.get("cluster")
        if path in OF_ONE_CLUSTER and cluster is None and self._has_several_clusters:
            return self.link("clusters", cluster=None, **{"for": path}, **self.times)
        return self.link(path, cluster=cluster, **self.times)

    @cached_property
    def _has_several_clusters(self) -> bool:
        return len(self.history.clusters()) > 1

    @property
    def times(self) -> dict[str, str | None]:
        return {name: self.fields.get(name) for name in ("since", "until", "at")}

    @property
    def context(self) -> dict[str, object]:
        """What every template is given."""
        return {"link": self.link, "menu": self.menu, "fields": self.fields, "is_signed_in": self.is_signed_in}

    def render(self, template: str, **values: object) -> str:
        policy = content_policy(_STYLE, _SCRIPT, forms=True)
        return _TEMPLATES.get_template(template).render(
            self.context | values, style=_STYLE, script=_SCRIPT, policy=policy
        )

    def choose_cluster(self) -> str:
        """Return the cluster that was asked for, or else the first by name. Links to what is in it keep it."""
        self.is_cluster_assumed |= "cluster" not in self.fields
        asked = self.fields.get("cluster") or next(iter(self.history.clusters()), None)
        self.fields["cluster"] = self.history.choose_cluster(asked)
        return self.fields["cluster"]

    @property
    def clusters(self) -> list[str]:
        """The one that was asked for, or else all."""
        return [self.choose_cluster()] if "cluster" in self.fields else self.history.clusters()

    def choice(self, name: str, choices: tuple[str, ...]) -> str | None:
        value = self.lowered(name)
        if value is not None and value not in choices:
            raise UserError(f"{name} is one of {', '.join(choices)}, not {value!r}")
        return value

    def lowered(self, name: str) -> str | None:
        return self.fields.get(name, "").lower() or None

    def is_on(self, name: str) -> bool:
        return self.lowered(name) not in (None, *_NO)

    def time(self, name: str, near: int | None = None) -> int | None:
        return moment(self.lowered(name), name, self._span(), near) if name in self.fields else None

    def window(self, near: int | None = None) -> tuple[int | None, int | None]:
        since = self.time("since", near)
        until = self.time("until", near if since is None else since)
        if since is not None and until is not None and since > until:
            raise UserError("since is later than until")
        return since, until

    def _span(self) -> tuple[int, int]:
        spans = []
        for cluster in self.clusters:
            with suppress(UserError):  # the page tells of a cluster that cannot be read
                spans.append(self.history.span(cluster))
        return min((span[0] for span in spans), default=0), max((span[1] for span in spans), default=0)

    @property
    def page(self) -> int:
        text = self.fields.get("page", "1")
        if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
            raise UserError(f"page is a number from 1 on, not {text!r}")
        return int(text)
