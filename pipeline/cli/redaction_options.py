"""Flags of the commands that store objects, from a cluster or from files."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from pipeline.cli.option_groups import OptionGroup


@dataclass(frozen=True)
class RedactionOptions(OptionGroup):
    keep_annotations: Annotated[
        list[str] | None,
        Option(
            "--keep-annotation",
            metavar="PATTERN",
            help="Store the values of the annotations that match, such as 'example.com/*'. Repeatable.",
        ),
    ] = None

    def apply(self) -> None:
        from pipeline.sources.redact import keep_annotations

        keep_annotations(self.keep_annotations or ())
