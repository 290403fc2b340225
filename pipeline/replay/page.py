"""Writes a timeline as one HTML page that needs nothing else."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from pipeline.explaining.wait_profile import seconds_by
from pipeline.replay.captions import NOTHING_LISTED, lasting_summary, left_out_sentence, wait_text
from pipeline.replay.timeline import Timeline
from pipeline.terminal import printable
from streams.timestamps import SECOND, format_duration, format_time, parse_time
from streams.wording import counted

ASSETS = Path(__file__).parent / "assets"

_STYLES = ("theme.css", "replay.css")
_SCRIPTS = ("dom.js", "scale.js", "links.js", "lanes.js", "legend.js", "verdicts.js", "entries.js", "cursor.js")


def _shown(value: object) -> object:
    """Escaping stops markup, but not a direction override that would reorder the sentence around it."""
    return printable(value) if type(value) is str else value


def templates(*folders: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, ASSETS]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = lambda time: time[11:19]
    environment.filters["day_and_clock"] = lambda time: f"{time[:10]} {time[11:19]}"
    environment.filters["counted"] = counted
    environment.filters["lasting_summary"] = lasting_summary
    environment.filters["wait"] = wait_text
    environment.filters["time_until"] = lambda since, until: format_duration(parse_time(until) - parse_time(since))
    environment.filters["rounded_up"] = lambda time: format_time(parse_time(time) + SECOND - 1)
    return environment


def inline(*paths: Path) -> Markup:
    return Markup("\n".join(path.read_text(encoding="utf-8") for path in paths))


def content_policy(style: str, script: str | None = None, *, forms: bool = False) -> str:
    """Lets the page's own style and script run, and nothing be fetched."""

    def allowed(source: str | None) -> str:
        if source is None:
            return "'none'"
        return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

    targets = "'self'" if forms else "'none'"
    return (
        f"default-src 'none'; style-src {allowed(style)}; script-src {allowed(script)}; img-src data:; "
        f"base-uri 'none'; form-action {targets}"
    )


@cache
def _parts() -> tuple[jinja2.Template, Markup, Markup]:
    style, script = (inline(*(ASSETS / name for name in names)) for names in (_STYLES, _SCRIPTS))
    return templates().get_template("replay.html"), style, script


def render_page(timeline: Timeline, site: Mapping[str, object] | None = None) -> str:
    """Where the page is served among others, `site` has what their templates are given."""
    template, style, script = _parts()
    # Inside a script element only "<" can end the data early, and JSON has another way to write it.
    data = Markup(msgspec.json.encode(timeline).decode().replace("<", "\\u003c"))
    return template.render(
        site or {"link": None, "fields": {}},
        timeline=timeline,
        by_cause=partial(seconds_by, "cause"),
        nothing_listed=NOTHING_LISTED,
        left_out=left_out_sentence(timeline.left_out),
        data=data,
        style=style,
        script=script,
        policy=content_policy(style, script, forms=site is not None),
    )
