"""Builds each event anew from allowed parts, and has the fold confirm that the finding is still there."""

from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.errors import UserError
from pipeline.export.anonymize.aliases import Aliases
from pipeline.export.anonymize.devices import DeviceNumbering, has_unknown_field
from pipeline.export.anonymize.sorts import Rewriter
from pipeline.export.incident import Incident
from pipeline.export.judge import findings_of, substance
from streams import events
from streams.events import Event, object_key
from streams.findings import Finding
from streams.objects import (
    NODE_SELECTOR,
    READERS,
    UNREADABLE,
    WATCHED_KINDS,
    Keyed,
    Pod,
    ResourceSlice,
    Schema,
    project,
)

CLUSTER = "anonymous"

_PAYLOADS: dict[str, Schema] = {
    events.GAP: {"reason": "constant", "lost": bool},
    events.TICK: {"unhealthy": ["constant"], "behind": Keyed("constant", int)},
    events.METRICS: {"values": Keyed("node", "quantity")},
    events.LOG: {"text": "message", "node": "node", "plugin": "plugins", "trigger": "trigger", "queue": "constant"},
    events.CONFIG: {
        "kubernetes_version": "release",
        "server_version": "release",
        "emulated_version": "release",
        "feature_gates": Keyed("constant", bool),
        "grace_seconds": float,
        "scheduler_names": ["scheduler"],
        "scheduler": {
            "max_backoff_seconds": float,
            "lease": "lease-key",
            "extenders": [{"filters": bool, "managed_resources": ["resource"], "ignored_resources": ["resource"]}],
            "profiles": [
                {
                    "scheduler_name": "scheduler",
                    "disabled_filters": ["constant"],
                    "unknown_filters": ["constant"],
                    "added_affinity": "node-selector",
                    "ignored_resources": ["resource"],
                    "ignored_resource_groups": ["domain"],
                }
            ],
        },
    },
}


def _name_sort(kind: str) -> str:
    return WATCHED_KINDS[kind].name_category if kind in WATCHED_KINDS else kind.lower()


class Anonymizer:
    """Rewrites events under made-up names. It reads them all once first, to learn the names."""

    def __init__(self, originals: list[Event]) -> None:
        self._aliases = Aliases()
        self._devices = DeviceNumbering(originals)
        self._rewriter = Rewriter(self._aliases, self._devices.selector)
        for event in originals:
            self.event(event)
        self._aliases.settle()

    def event(self, event: Event) -> Event:
        is_object = event.type in events.OBJECT_TYPES
        is_named = is_object or event.type == events.LOG or event.kind == events.METRIC
        payload = self._object(event) if is_object else self._payload(event)
        return Event(
            event.time,
            event.type,
            event.kind if event.kind == events.METRIC else self._text("constant", event.kind),
            self._text("namespace", event.namespace),
            self._text(_name_sort(event.kind or "Pod"), event.name) if is_named else "",
            self._text("uid", event.uid),
            self._text("version", event.resource_version),
            msgspec.Raw(msgspec.json.encode(payload)),
            self._text("user", event.actor),
            self._text("source", event.epoch),
            event.seq,
        )

    def renamed(self, key: str | None) -> str | None:
        return key and "/".join(self._aliases.of("", part) for part in key.split("/"))

    def expected(self, finding: Finding) -> Finding:
        kind, _, cause = (finding.cause or "").partition("/")
        alias = self._text("metric", cause) if kind == events.METRIC else self.renamed(cause)
        is_kubelets = finding.kind == "kubelet-rejection"
        return replace(
            finding,
            pod=self.renamed(finding.pod),
            node=self.renamed(finding.node),
            policy=self.renamed(finding.policy),
            reason=self._text("pod-reason", finding.reason or "") if is_kubelets else finding.reason,
            cause=finding.cause and f"{kind}/{alias}",
        )

    def _text(self, sort: str, text: str) -> str:
        return self._rewriter(sort, text) or ""

    def _setting(self, sort: str, text: str) -> str | None:
        if sort == "lease-key":
            namespace, _, name = text.rpartition("/")
            return object_key(self._text("namespace", namespace), self._text("lease", name))
        if sort == "node-selector":
            return (
                text and msgspec.json.encode(project(msgspec.json.decode(text), NODE_SELECTOR, self._rewriter)).decode()
            )
        return self._rewriter(sort, text)

    def _payload(self, event: Event) -> Any:
        if event.type not in _PAYLOADS:
            return None
        payload = project(msgspec.json.decode(event.object), _PAYLOADS[event.type], self._setting)
        if event.type == events.LOG:
            payload["topic"] = msgspec.json.decode(event.object, type=events.LogNote).topic
        return payload

    def _object(self, event: Event) -> dict[str, Any]:
        schema = WATCHED_KINDS[event.kind].schema
        kept = {"kind": event.kind, **project(msgspec.json.decode(event.object), schema, self._rewriter)}
        key, read = object_key(event.namespace, event.name), READERS.get(event.kind)
        try:
            record = read(key, event.uid, event.object) if read else None
        except UNREADABLE:  # it must leave the same blind spot
            return kept | {"spec": "unreadable"}
        if isinstance(record, ResourceSlice):
            self._devices.replace_attributes(record, kept, self._rewriter)
        if has_unknown_field(record):  # the verdicts that rest on it must stay unknown
            kept["spec"]["unknownField"] = True
        if isinstance(pod := record, Pod):
            for claim in pod.ephemeral_claims:
                self._aliases.join(event.name, claim.removeprefix(f"{pod.key}-"))
            if pod.spec.unmodelled:  # its verdicts must stay unknown
                kept["spec"]["unknownResources" if pod.resources.unknown_field else "unknownField"] = True
        return kept


def anonymized(incident: Incident) -> Incident:
    anonymizer = Anonymizer(incident.events)
    rewritten = list(map(anonymizer.event, incident.events))
    expected = substance(anonymizer.expected(incident.finding))
    for finding in findings_of(CLUSTER, rewritten):
        if substance(finding) == expected:
            return Incident(finding, rewritten)
    raise UserError(f"finding {incident.finding.id} does not come out the same once anonymized, so nothing was written")
