"""Brings the snapshot of an earlier release into the present form. Nothing else knows those forms."""

from typing import Any

import msgspec
from msgspec import Raw

_LARGE_PARTS = ("packed", "tables", "versions", "samples")  # their form has not changed


def upgrade_snapshot(encoded: Raw) -> bytes:
    """Return the body of a snapshot of 0.1 or 0.2 as this release would have written it."""
    parts = msgspec.msgpack.decode(encoded, type=dict[str, Raw])
    body: dict[str, Any] = {
        name: raw if name in _LARGE_PARTS else msgspec.msgpack.decode(raw) for name, raw in parts.items()
    }
    if revisions := body["history"].pop("revisions", None):  # 0.1 knew one policy engine
        body["history"]["by_kind"] = {"TASPolicy": {"by_key": revisions}}
    if "recent" in body:
        _merge_change_logs(body)
        _split_gaps(body)
        _move_projections_out_of_detectors(body)
        _drop_scale_up_flags(body)
    return msgspec.msgpack.encode(body)


def _merge_change_logs(body: dict[str, Any]) -> None:
    """Merge an older snapshot's two logs of changes. A change is an array that starts with its time."""
    recent, log = body.pop("recent"), body.setdefault("change_log", {})
    oldest = recent[0][0] if recent else body["now"] + 1
    by_kind = log.get("by_kind", {}).items()
    log["by_kind"] = {kind: [change for change in changes if change[0] < oldest] for kind, changes in by_kind}
    log["recent"] = recent


def _split_gaps(body: dict[str, Any]) -> None:
    """Turn each gap of an older snapshot, which is one text, into its fields."""
    gaps, rows = body["sight"].get("gaps", {}), {}
    for kind, text in gaps.items():
        reason, _, message = text.partition(": ")
        gaps[kind] = {"reason": reason, "message": message}
        named = "*" if kind in body["sight"].get("blanketed", ()) else kind
        rows[f"{named} {reason}"] = {"kind": named, "reason": reason, "began": body["now"], "message": message}
    body["progress"]["gaps"] = {"by_kind_and_reason": rows}


def _move_projections_out_of_detectors(body: dict[str, Any]) -> None:
    saved = body["memories"]
    rejected = saved.get("requeue-miss", {}).get("waits", {})
    for pod in rejected.values():
        pod["time"] = pod.pop("rejected", None)
    saved["pending-pods"] = {"rejected": rejected}
    saved["requeue-miss"] = {"reports": {pod["uid"]: pod["episodes"] for pod in rejected.values() if pod["episodes"]}}
    saved["scheduler-lease"] = body.pop("leadership") | saved.pop("scheduler-down", {})
    saved["scheduling-queue"] = body.pop("queues", {})
    for timer in body["timers"]:
        _, owner, key = timer
        if owner == "requeue-miss" and " " in key:  # a pod's key has no space
            timer[1:] = "pending-pods", key.partition(" ")[2] if key.startswith("unexplained-rejection ") else ""


def _drop_scale_up_flags(body: dict[str, Any]) -> None:
    """Take the flag out of each of 0.2's waits, which are arrays. It has since become a cause."""
    saved = body["memories"].get("waits", {})
    for wait in (
        *saved.get("waits", {}).values(),
        *saved.get("inherited", ()),
        *(wait for _, wait in saved.get("deleted", ())),
    ):
        del wait[7:8]
