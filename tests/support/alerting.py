"""Findings, settings and waits for the tests of alerts."""

import asyncio
import time
import tomllib
from types import SimpleNamespace

import msgspec

from pipeline.alerts.grouping import FiringAlerts, merge
from pipeline.cli.alert_options import AlertOptions
from streams.findings import Evidence, Finding, finding_id


def finding(name="web", namespace="default", **fields):
    given = {
        "kind": "requeue-miss",
        "severity": "warning",
        "cluster": "prod",
        "pod": f"{namespace}/{name}",
        "node": "n1",
        "cause": "Node/n1",
        "since": "2026-03-01T12:00:00.000000Z",
        "detected_at": "2026-03-01T12:00:20.000000Z",
        "summary": f"{namespace}/{name} fits n1 and has not been retried.",
        "advice": "Change one of the pod's labels, so that the scheduler retries it.",
        "evidence": (Evidence("2026-03-01T12:00:00.000000Z", "n1 lost its taint."),),
    } | fields
    return Finding(**{"id": finding_id(given["cluster"], given["kind"], namespace, name)} | given)


def ended(finding):
    return msgspec.structs.replace(finding, resolved_at="2026-03-01T12:05:00.000000Z")


def messages(changes, told=None, wants=lambda _: True):
    """What a sink that takes everything is told."""
    told, sent = told or FiringAlerts(), []
    for run in merge(changes):
        for message in told.messages(run, wants):
            told.record(message)
            sent.append(message)
    return sent


def settings(toml="", **flags):
    lists = {name: [flags[name]] for name in ("alertmanager", "slack", "webhook") if isinstance(flags.get(name), str)}
    return AlertOptions(SimpleNamespace(obj=tomllib.loads(toml)), **flags | lists).settings()


def slack_texts(part):
    """Every text object of a Slack message."""
    if isinstance(part, list):
        return [text for each in part for text in slack_texts(each)]
    if not isinstance(part, dict):
        return []
    return [part] if part.get("type") in ("plain_text", "mrkdwn") else slack_texts(list(part.values()))


async def until(probe, seconds=20):
    """Returns the probe's first true result, and lets the event loop run meanwhile."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        await asyncio.sleep(0.02)
    return result
