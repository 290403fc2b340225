"""A policy's revisions from outside an export's stretches. The fold remembers them even where the log has been cut."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from pipeline.export.survey import Survey
from pipeline.store.read.history import History
from streams.events import DELETED, LISTED, Event
from streams.model import Revision
from streams.objects import ENGINE_BY_KIND, WATCHED_KINDS
from streams.versions import NEWEST


def omitted_revisions(history: History, survey: Survey, keys: Mapping[str, set[str]]) -> Iterator[Event]:
    cluster, intervals = survey.finding.cluster, [start.interval for start in survey.starts]
    for kind, key in sorted(each for each in survey.revisions if each[1] in keys[each[0]]):
        namespace, _, name = key.rpartition("/")
        for revision in survey.revisions[kind, key]:
            if any(interval.start < revision.since <= interval.end for interval in intervals):
                continue
            event = _rebuilt(kind, namespace, name, revision)
            at = revision.since
            for stored in history.events(cluster, since=at, until=at, kinds=[kind], namespace=namespace, name=name):
                if (stored.uid, stored.resource_version) == (event.uid, event.resource_version):
                    event = replace(stored, epoch="", seq=0)
            yield event


def _rebuilt(kind: str, namespace: str, name: str, revision: Revision) -> Event:
    uid, _, version = revision.version.partition(" ")
    version = version if revision.policy else ""
    written: dict[str, Any] = {
        "apiVersion": WATCHED_KINDS[kind].api_version(NEWEST),
        "kind": kind,
        "metadata": {"namespace": namespace, "name": name, "uid": uid, "resourceVersion": version},
    }
    if revision.policy:
        written["spec"] = ENGINE_BY_KIND[kind].spec_of(revision.policy)
    text = msgspec.Raw(msgspec.json.encode(written))
    type = LISTED if revision.policy else DELETED
    return Event(revision.since, type, kind, namespace, name, uid, version, text, revision.actor)
