"""The fold's whole state as bytes, so that it can resume without its past.

A snapshot of another projection is normally dropped and its events folded again. Where retention has removed those, it
is all that remembers the open findings. So a new field has a default, and a record's goes last, so that an older
snapshot decodes.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain, repeat
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from streams import projection
from streams.api.shared import Shared
from streams.cache.changes import AnyRecord, ChangeLog
from streams.cache.deduplicator import Deduplicator
from streams.cache.setup import Setup
from streams.cache.watch_status import WatchStatus
from streams.projections.context import Context
from streams.projections.control_events import Progress
from streams.projections.failed_creates import FailedCreates
from streams.projections.open_findings import OpenFindings
from streams.projections.recent_events import RecentEvents
from streams.projections.scheduler_log import SchedulerLog
from streams.projections.timers import Timer, Timers
from streams.settings import Config
from streams.snapshot.packing import PackedPods, PackedSample, pack_pods, pack_samples, unpack_samples
from streams.snapshot.upgrade import upgrade_snapshot
from streams.subscribers import SAVED_TYPES
from streams.tas.history import PolicyHistory

FORMAT = 2
_key_of = attrgetter("key")


Restored = tuple[Context, Mapping[str, Struct], Progress]
Reread = Callable[[str, AnyRecord], AnyRecord]  # from a kind and an outdated record


class _Envelope(Struct):
    format: int
    shared: list[bytes] = []  # the body refers to these by position
    body: Raw = Raw()
    projection: int = 1


_STORED_NAMES = {
    "findings": "ledger",
    "watches": "sight",
    "deduplicator": "repeats",
    "scheduler_log": "journal",
    "failed_creates": "refusals",
    "saved_states": "memories",
}


class _Body(Struct, kw_only=True, rename=_STORED_NAMES):
    """The large parts that change least come first, so that they lie where they did in the last snapshot."""

    packed: PackedPods = msgspec.field(default_factory=PackedPods)  # the pods that are not in `tables`
    tables: dict[str, list[AnyRecord]]
    versions: dict[str, list[str]]  # in the order of `tables` and then `packed`, which saves repeating every key
    saved_states: dict[str, Raw]
    now: int
    errors: int
    config: Config
    timers: list[Timer]
    findings: OpenFindings
    watches: WatchStatus
    deduplicator: Deduplicator
    history: PolicyHistory
    samples: dict[str, list[PackedSample]] = {}  # in the place of the history's
    scheduler_log: SchedulerLog
    failed: set[str]
    progress: Progress
    change_log: ChangeLog = msgspec.field(default_factory=ChangeLog)
    failed_creates: FailedCreates = msgspec.field(default_factory=FailedCreates)
    recent_events: RecentEvents = msgspec.field(default_factory=RecentEvents)


def dump(context: Context, saved_states: Mapping[str, Struct], progress: Progress) -> bytes:
    """Encode a snapshot in one pass, since a second copy of a large state would set the peak of memory."""
    shared: list[bytes] = []

    @cache
    def position_of(part: Shared) -> int:
        shared.append(part.source)
        return len(shared) - 1

    encode = msgspec.msgpack.Encoder(enc_hook=position_of).encode
    body = _body_of(context, {name: Raw(encode(state)) for name, state in saved_states.items()}, progress)
    # An `_Envelope`. `shared` comes last, since it fills while the body is encoded.
    return encode({"format": FORMAT, "projection": projection.VERSION, "body": body, "shared": shared})


def _body_of(context: Context, saved_states: dict[str, Raw], progress: Progress) -> _Body:
    tables, deduplicator = context.cluster.tables, context.deduplicator
    packed, other_pods = pack_pods(context.cluster)
    keys: dict[str, Iterable[str]] = {**tables, "Pod": chain(map(_key_of, other_pods), packed.keys)}
    return _Body(
        packed=packed,
        tables={kind: [*(other_pods if kind == "Pod" else table.values())] for kind, table in tables.items()},
        versions={
            kind: [*map(versions.get, keys[kind], repeat(""))] for kind, versions in deduplicator.versions.items()
        },
        saved_states=saved_states,
        now=context.now,
        errors=context.errors,
        config=context.setup.config,
        timers=context.timers.all_set(),
        findings=replace(context.findings, changes=[]),
        watches=context.watches,
        deduplicator=replace(deduplicator, versions={}),
        history=replace(context.history, samples={}),
        samples={name: pack_samples(samples) for name, samples in context.history.samples.items()},
        scheduler_log=context.scheduler_log,
        failed=context.cluster.failed,
        progress=progress,
        change_log=context.cluster.changes,
        failed_creates=context.failed_creates,
        recent_events=context.recent_events,
    )


def load(data: bytes, reread: Reread | None = None) -> Restored:
    """Decode a snapshot. One of another projection is refused, unless `reread` brings its records up to date."""
    envelope = msgspec.msgpack.decode(data, type=_Envelope)
    if envelope.format > FORMAT:
        raise ValueError(f"the snapshot has format {envelope.format}, which a newer release wrote")
    if envelope.projection != projection.VERSION and reread is None:
        raise ValueError(f"the snapshot has projection {envelope.projection}, not {projection.VERSION}")
    shared: Callable[..., Shared] = cache(lambda kind, position: kind.of(envelope.shared[position]))
    encoded = envelope.body if envelope.projection == projection.VERSION else upgrade_snapshot(envelope.body)
    body = msgspec.msgpack.decode(encoded, type=_Body, dec_hook=shared)
    context = Context(body.findings.cluster)
    cluster = context.cluster
    for kind, records in body.tables.items():
        for record in records:
            cluster.put(kind, record.key, record)
    body.packed.unpack_into(cluster)
    if reread:
        for kind, table in cluster.tables.items():
            for record in list(table.values()):
                cluster.put(kind, record.key, reread(kind, record))
    body.history.samples |= {name: unpack_samples(name, samples) for name, samples in body.samples.items()}
    body.deduplicator.versions = {
        kind: dict(zip(cluster.tables[kind], versions, strict=True)) for kind, versions in body.versions.items()
    }
    cluster.setup = Setup(body.config, cluster.kubelet_versions)
    cluster.watches, cluster.changes, cluster.failed = body.watches, body.change_log, body.failed
    context.now, context.errors, context.timers = body.now, body.errors, Timers(body.timers)
    context.findings, context.deduplicator, context.history = body.findings, body.deduplicator, body.history
    context.scheduler_log, context.failed_creates = body.scheduler_log, body.failed_creates
    context.recent_events = body.recent_events
    saved = {
        name: msgspec.msgpack.decode(raw, type=SAVED_TYPES[name], dec_hook=shared)
        for name, raw in body.saved_states.items()
        if name in SAVED_TYPES
    }
    return context, saved, body.progress
