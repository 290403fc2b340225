"""Posts to a Slack incoming webhook, for a person to read at a glance.

Text from a cluster goes only into plain_text objects, which Slack does not parse. The one exception is the
notification's text, which holds a count, a kind and the cluster's name, escaped and with markup off.
"""

from typing import Any

import msgspec

from pipeline.alerts.grouping import Message
from pipeline.alerts.settings import SinkSettings
from pipeline.alerts.sinks.base import Sink
from pipeline.alerts.wording import some_of
from pipeline.terminal import printable
from streams.timestamps import format_duration, parse_time, to_datetime
from streams.wording import counted

# Slack's limits, in characters.
_HEADER, _SECTION, _FIELD = 150, 3000, 2000
_MARKS = {"info": "🔵", "warning": "🟠", "critical": "🔴"}
# A second guard, for whatever forwards the message: look-alikes of the characters that make mentions and links.
_DEFUSED = str.maketrans({"<": "\uff1c", "@": "\uff20"})


def _plain(text: str, limit: int) -> dict[str, Any]:
    text = printable(text).translate(_DEFUSED)
    units = text.encode("utf-16-le")  # the larger of the ways in which Slack may count
    if len(units) > 2 * limit:
        text = units[: 2 * limit - 2].decode("utf-16-le", "ignore") + "…"
    return {"type": "plain_text", "text": text, "emoji": False}


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _title(message: Message) -> str:
    alert, group = message.alert, message.alert.group
    if message.status == "firing":
        number = len(alert.open) if group.has_one_cause else len(message.findings)
        return f"{_MARKS[group.severity]} {group.kind} in {group.cluster}: {counted(number, 'finding')}"
    number = alert.total if group.has_one_cause else len(message.findings)
    return f"✅ Resolved: {group.kind} in {group.cluster}: {counted(number, 'finding')}"


def _facts(message: Message) -> dict[str, str]:
    alert, group = message.alert, message.alert.group
    whole_alert = group.has_one_cause
    findings = list(alert.open.values()) if whole_alert and alert.open else message.findings
    since = parse_time(alert.started_at if whole_alert else min(finding.since for finding in findings))
    facts = {
        "Pods": some_of(finding.pod for finding in findings),
        "Workloads": some_of(finding.workload for finding in findings if not finding.pod),
        "Nodes": some_of(finding.node for finding in findings),
        "Cause": group.cause,
        "Policy": some_of(finding.policy for finding in findings),
    }
    if message.status == "firing":
        return facts | {"Severity": group.severity, "Since": f"{to_datetime(since):%Y-%m-%d %H:%M:%S} UTC"}
    ended = max(parse_time(finding.resolved_at or "") for finding in findings)
    return facts | {"Lasted": format_duration(max(0, ended - since))}


def render(message: Message, settings: SinkSettings) -> dict[str, Any]:
    first, title = message.findings[0], _plain(_title(message), _HEADER)
    fields = [_plain(f"{name}: {value}", _FIELD) for name, value in _facts(message).items() if value]
    blocks: list[dict[str, Any]] = [{"type": "header", "text": title}]
    if message.status == "firing":
        blocks += [
            {"type": "section", "text": _plain(first.summary, _SECTION), "fields": fields},
            {"type": "section", "text": _plain(f"What to do: {first.advice}", _SECTION)},
        ]
    else:
        blocks.append({"type": "section", "fields": fields})
    footer = [_plain(f"schedaudit findings {first.id}", _FIELD)]
    if link := settings.link(first):
        footer.append({"type": "mrkdwn", "text": f"<{_escaped(link)}|Evidence and timeline>", "verbatim": True})
    blocks.append({"type": "context", "elements": footer})
    quiet = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": _escaped(title["text"]), **quiet, "blocks": blocks}


class SlackSink(Sink):
    seconds_between_messages = 1.0
    known_replies = frozenset(
        {
            "action_prohibited",
            "channel_is_archived",
            "channel_not_found",
            "invalid_blocks",
            "invalid_payload",
            "invalid_token",
            "no_active_hooks",
            "no_service",
            "no_service_id",
            "no_team",
            "posting_to_general_channel_denied",
            "team_disabled",
        }
    )

    def is_news(self, message: Message) -> bool:
        """People want to hear that a cause began, that it has grown a lot, and that it is over."""
        alert = message.alert
        if not alert.group.has_one_cause:
            return True
        if message.status == "resolved":
            return not alert.open
        return alert.total.bit_length() > (alert.total - len(message.findings)).bit_length()

    async def send(self, message: Message) -> None:
        await self.endpoint.request("POST", self.settings.url, msgspec.json.encode(render(message, self.settings)))
