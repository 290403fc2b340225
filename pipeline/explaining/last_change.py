"""Finds in the history an object's last change that bears on scheduling."""

from typing import Any, NamedTuple

import msgspec

from pipeline.store.read.history import History
from streams import events
from streams.model import WORKLOAD_KINDS, Change, Manifest, replica_count, template_of
from streams.objects import READERS, UNREADABLE, Pod


class LastChange(NamedTuple):
    change: Change
    earlier_manifest: Manifest | None  # for a workload that existed before it


def last_change(history: History, cluster: str, kind: str, key: str, until: int) -> LastChange | None:
    namespace, _, name = key.rpartition("/")
    found, record, manifest, gist = None, None, None, None
    versions = history.events(
        cluster, until=until, kinds=[kind], types=events.OBJECT_TYPES, namespace=namespace, name=name
    )
    for position, event in enumerate(versions):
        try:
            new_record, new_manifest = _read(kind, key, event)
            new_gist = _gist(new_record, new_manifest)
        except (*UNREADABLE, KeyError):
            continue
        is_first_sighting = position == 0 and event.type != events.ADDED
        if not is_first_sighting and not _is_alike(new_gist, gist):
            found = LastChange(Change(event.time, kind, key, record, new_record), manifest)
        record, manifest, gist = new_record, new_manifest, new_gist
    return found


def _read(kind: str, key: str, event: events.Event) -> tuple[Any, Manifest | None]:
    if event.type == events.DELETED:
        return None, None
    record = READERS[kind](key, event.uid, event.object)
    if isinstance(record, Pod) and (record.terminating or record.finished):
        return None, None
    return record, msgspec.json.decode(event.object) if kind in WORKLOAD_KINDS else None


def _gist(record: Any, manifest: Manifest | None) -> Any:
    if manifest:
        return replica_count(manifest), template_of(manifest)
    return (record.node, record.namespaced_labels, record.spec, record.resources) if isinstance(record, Pod) else record


def _is_alike(new: Any, old: Any) -> bool:
    is_record = hasattr(new, "is_alike_to_filters") and old is not None
    return bool(new == old or (is_record and new.is_alike_to_filters(old)))
