"""Builds input files, and reads them as `audit` does, without a store."""

import gzip
import json

from pipeline.sources.files import ReadOptions, read_files
from streams.events import OBJECT_TYPES
from streams.processor import Processor
from streams.timestamps import SECOND, format_time, parse_time
from tests.support.command import RECORDINGS

START = parse_time("2026-03-01T12:00:00Z")
CASES = sorted(case.name for case in RECORDINGS.iterdir() if (case / "watch.jsonl.gz").exists())
SMALL_CASES = [case for case in CASES if not case.startswith("busy") and (RECORDINGS / case / "dump.yaml.gz").exists()]
_API_VERSIONS = {
    "Lease": "coordination.k8s.io/v1",
    "TASPolicy": "telemetry.intel.com/v1alpha1",
    "ReplicaSet": "apps/v1",
    "StatefulSet": "apps/v1",
    "ControllerRevision": "apps/v1",
}


def at(seconds):
    return format_time(START + round(seconds * SECOND))


def obj(kind, name, version=1, *, created=-3600, namespace=None, metadata=None, **fields):
    scope = {} if kind in ("Node", "Namespace") else {"namespace": namespace or "default"}
    identity = {"name": name, **scope, "uid": f"uid-{name}", "resourceVersion": str(version)}
    stamp = {"creationTimestamp": at(created // 1)[:19] + "Z"}
    api_version = _API_VERSIONS.get(kind, "v1")
    return {"kind": kind, "apiVersion": api_version, "metadata": identity | stamp | (metadata or {}), **fields}


def stored(built, version=1, created=-3600):
    """Return an object of `builders` with the fields that the API server adds."""
    metadata, fields = built["metadata"], {name: built[name] for name in built if name not in ("kind", "metadata")}
    return obj(built["kind"], metadata["name"], version, created=created, metadata=metadata, **fields)


def recorded(case, name):
    return gzip.decompress((RECORDINGS / case / f"{name}.gz").read_bytes())


def recorded_lines(case, name):
    return [json.loads(line) for line in recorded(case, name).splitlines()]


def json_lines(values):
    return "".join(json.dumps(value, separators=(",", ":")) + "\n" for value in values)


def read(*paths, **options):
    events = list(read_files(paths, ReadOptions(**options)))
    assert [event.time for event in events] == sorted(event.time for event in events)
    return events


def body(event):
    return json.loads(bytes(event.object))


def content(events):
    """All but the epoch, which tells a file's bytes."""
    return [(e.time, e.type, e.kind, e.namespace, e.name, e.uid, e.resource_version, e.actor, body(e)) for e in events]


def story(events, *kinds):
    """A line such as "12.5 ADDED web" for each event that bears on the kinds."""
    lines = []
    for event in events:
        if event.kind in (*kinds, "*"):
            detail = event.name if event.type in OBJECT_TYPES else event.kind
            lost = " lost" if event.type == "GAP" and body(event)["lost"] else ""
            lines.append(f"{(event.time - START) / SECOND:g} {event.type} {detail}{lost}")
    return lines


def folded(events):
    processor = Processor("default")
    for event in events:
        processor.apply(event)
    return processor


def findings(events):
    return list({finding.id: finding for finding in folded(events).take_findings()}.values())


def warnings(events):
    return sorted((found.kind, found.pod or "") for found in findings(events) if found.severity != "info")


def expected_warnings(case):
    """Those that must be found, and those that may be."""
    expected = json.loads((RECORDINGS / case / "expected.json").read_text())["findings"]
    allowed = {(found["kind"], found.get("pod") or ""): found.get("optional") for found in expected}
    return {key for key, optional in allowed.items() if not optional}, set(allowed)
