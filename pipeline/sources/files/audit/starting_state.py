"""Lets a dump supply the objects that an audit log, begun in mid-life, does not show.

An object that the log never touched before the dump was the same from the log's start. One that it touched is known
from the log, from that write on. So the dump is moved back to the first moment at which every object is known.
"""

from pipeline.sources.files.audit.writes import AuditLog, Write
from pipeline.sources.files.dump import Dump, Version
from pipeline.sources.files.known import Key, is_newer
from streams.kinds.registry import LEASE_KINDS
from streams.timestamps import MINUTE, SECOND

_NEAR = MINUTE  # a dump's newest timestamp is earlier than the dump, and nobody starts a log in the same second
_NOT_STATE = frozenset({"Event", *LEASE_KINDS})


def align(dump: Dump, log: AuditLog) -> None:
    if log.from_birth or log.span is None:
        return
    start, end = log.span
    kinds = dump.kinds.difference(_NOT_STATE)
    known_from, latest = start, max(end, dump.time)
    settled: set[Key] = set()
    superseded: set[Key] = set()
    beating: set[Key] = set()  # nodes whose newest timestamp is a heartbeat
    for write in log:
        if write.time <= dump.time + SECOND and write.verb == "deletecollection" and write.kind in kinds:
            known_from = max(known_from, write.time)
        if write.damage and write.damage.gap.lost:
            if write.time <= dump.time:
                return
            latest = min(latest, write.time)
        if write.kind not in kinds or not write.name or write.key in settled:
            continue
        if write.is_heartbeat:
            beating.add(write.key)
            continue
        held, result = dump.versions.get(write.key), write.result
        if result:
            settled.add(write.key)
            if held and result.uid == held.uid and is_newer(result.resource_version, held.resource_version):
                continue  # the dump is from before this write
            if held:
                superseded.add(write.key)
            if write.verb != "create":
                known_from = max(known_from, write.time)
        elif held and _follows(write, held, dump.time):
            latest = min(latest, write.time - 1)  # this write needs the dump's object to apply to
        else:
            known_from = max(known_from, write.time)
    if dump.time > end + _NEAR or (dump.time < start - _NEAR and not superseded):
        return
    # An object with a later timestamp was changed by a write that the log leaves out.
    explained = superseded | beating
    kept = (held.newest for key, held in dump.versions.items() if key[0] in kinds and key not in explained)
    time = min(latest, max(known_from, *kept, start))
    dump.time = time if dump.at is None else min(time, max(start, dump.at))
    dump.left_out = superseded | {
        key for key, held in dump.versions.items() if key[0] in _NOT_STATE and held.newest > dump.time
    }


def _follows(write: Write, held: Version, dump_time: int) -> bool:
    """Whether a write with no response came after the dump, whose own time is only known to be no earlier."""
    if write.uid and write.uid != held.uid:
        return False
    if write.subresource == "binding":
        return not held.is_bound
    return write.verb == "delete" or write.subresource == "eviction" or write.time > dump_time + SECOND
