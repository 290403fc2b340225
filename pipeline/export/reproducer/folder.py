"""Writes a reproducer's folder, whole or not at all."""

import os
import shlex
import tempfile
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import yaml

from pipeline.errors import UserError
from pipeline.export.incident import Incident
from pipeline.export.reproducer.procedure import Procedure
from pipeline.export.reproducer.reduction import reduced
from pipeline.export.reproducer.scenario import Json, Scenario, no_reproducer, scenario_of
from pipeline.terminal import printable
from streams.versions import parse_version

SCRIPT = "reproduce.sh"
REPORT = "REPORT.md"


class ReportText(NamedTuple):
    """What a report says beside the steps."""

    summary: str
    remarks: Mapping[str, Sequence[str]]  # lines, under the sentence that introduces them
    was_played: bool = False  # the steps gave the miss on a real scheduler, whose settings are among the remarks
    title: str = "The scheduler does not retry a pod after the change that makes it fit"  # never a cluster's text


def check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"--reproducer needs a new or an empty folder, and {folder} is neither")


def write_reproducer(folder: Path, incident: Incident) -> Procedure:
    scenario = reduced(scenario_of(incident))
    if scenario is None:
        why = "its objects and their changes do not give the miss with a stock scheduler's profile"
        raise no_reproducer(incident.finding, why)
    finding = incident.finding
    remarks = {
        "What schedaudit recorded in the original cluster:": [f"{each.time}  {each.text}" for each in finding.evidence],
        "Its advice:": [finding.advice],
    }
    return write_scenario(folder, scenario, ReportText(finding.summary, remarks))


def write_scenario(folder: Path, scenario: Scenario, report: ReportText) -> Procedure:
    procedure = Procedure(scenario)
    manifests = {name: _yaml(written) for name, written in procedure.manifests.items()}
    values = {
        "procedure": procedure,
        "scenario": scenario,
        "report": report,
        "manifests": manifests,
        "minor": ".".join(map(str, parse_version(scenario.version) or ())),
    }
    templates = _templates()
    files = manifests | {name: templates.get_template(f"{name}.jinja").render(values) for name in (SCRIPT, REPORT)}
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder if folder.is_dir() else folder.parent, prefix=".") as draft:
            for name, text in files.items():
                Path(draft, name).write_text(text, encoding="utf-8")
            Path(draft, SCRIPT).chmod(0o700)
            folder.mkdir(exist_ok=True)
            for name in files:
                os.replace(Path(draft, name), folder / name)
    except OSError as error:
        raise UserError(f"cannot write {folder}: {error.strerror}") from None
    return procedure


def _yaml(written: Json) -> str:
    return yaml.safe_dump(written, sort_keys=False)


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    # In Markdown nothing can end an indented block from within, so the cluster's text only ever stands in one.
    environment.filters["line"] = lambda text: f"    {printable(text)}"
    environment.filters["block"] = lambda text: textwrap.indent(text.rstrip("\n"), "    ")
    environment.filters["quoted"] = shlex.quote
    return environment
