"""One request for a page: its parameters, its cluster, and the links that keep that cluster."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

from pipeline.errors import UserError
from pipeline.replay.page import ASSETS, content_policy, inline, templates
from pipeline.store.read.history import History
from pipeline.values import moment

_FOLDER = Path(__file__).parent / "templates"
_STYLE = inline(ASSETS / "theme.css", _FOLDER / "site.css")
_SCRIPT = inline(_FOLDER / "site.js")
_TEMPLATES = templates(_FOLDER)
_NO = ("0", "false", "no", "off")


@dataclass
class PageRequest:
    history: History
    path: str  # as it was sent, still quoted
    route: Mapping[str, str]
    fields: dict[str, str]  # of the query or the form, without the empty ones
    is_signed_in: bool = False
    is_posted: bool = False

    def link(self, path: str, /, **query: object) -> str:
        """Relative, so that the pages also work under a proxy's path."""
        given = {name: value for name, value in {"cluster": self.fields.get("cluster"), **query}.items() if value}
        up = "../" * (self.path.count("/") - 1) or "./"
        return up + quote(path) + (f"?{urlencode(given)}" if given else "")

    @property
    def context(self) -> dict[str, object]:
        """What every template is given."""
        return {"link": self.link, "fields": self.fields, "is_signed_in": self.is_signed_in}

    def render(self, template: str, **values: object) -> str:
        policy = content_policy(_STYLE, _SCRIPT, forms=True)
        return _TEMPLATES.get_template(template).render(
            self.context | values, style=_STYLE, script=_SCRIPT, policy=policy
        )

    def choose_cluster(self) -> str:
        """The one that was asked for, or else the first by name. Links keep it from here on."""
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
