"""The flags that name alert sinks."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from pipeline.cli.option_groups import OptionGroup
from pipeline.cli.options import SeverityName

if TYPE_CHECKING:
    from pipeline.alerts.settings import AlertSettings


@dataclass(frozen=True)
class AlertOptions(OptionGroup):
    ctx: Context  # its `obj` is the configuration file, which can name more sinks
    alertmanager: Annotated[
        list[str] | None,
        Option(
            "--alertmanager", metavar="URL|@FILE", help="Send alerts to this Alertmanager. Repeat for each replica."
        ),
    ] = None
    slack: Annotated[
        list[str] | None, Option("--slack", metavar="URL|@FILE", help="Send alerts to this Slack incoming webhook.")
    ] = None
    webhook: Annotated[
        list[str] | None, Option("--webhook", metavar="URL|@FILE", help="Post findings as JSON here.")
    ] = None
    webhook_header: Annotated[
        list[str] | None,
        Option("--webhook-header", metavar="'NAME: VALUE'|@FILE", help="A header for --webhook. Repeatable."),
    ] = None
    webhook_secret: Annotated[
        str | None, Option("--webhook-secret", metavar="KEY|@FILE", help="Sign --webhook's requests with HMAC-SHA256.")
    ] = None
    alert_severity: Annotated[
        SeverityName | None, Option("--alert-severity", help="The least severity that alerts. [default: warning]")
    ] = None
    external_url: Annotated[
        str | None, Option("--external-url", metavar="URL", help="Where `serve` is reached, for links in alerts.")
    ] = None

    def settings(self) -> "AlertSettings":
        """Raises UserError for bad values. With no sink in the flags or the file, `sinks` is empty."""
        from pipeline.alerts.configuration import SinkTable, build_settings

        # The parser splits a variable at every space, and a header's value may hold spaces.
        headers, variable = list(self.webhook_header or ()), os.environ.get("SCHEDAUDIT_WEBHOOK_HEADER", "")
        if headers and headers == variable.split():
            headers = variable.splitlines()
        flags = {
            "alertmanager": SinkTable("alertmanager", list(self.alertmanager or ())),
            "slack": SinkTable("slack", list(self.slack or ())),
            "webhook": SinkTable("webhook", list(self.webhook or ()), headers, self.webhook_secret),
        }
        return build_settings(
            flags, self.ctx.obj.get("alerts", {}), self.alert_severity or "warning", self.external_url
        )
