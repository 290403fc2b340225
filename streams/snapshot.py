"""The fold's whole state as bytes, so that it can resume without its past.

A snapshot of another projection is normally dropped and its events folded again. Where retention has removed those, it
is all that remembers the open findings. So a new field has a default, and a record's goes last, so that an older
snapshot decodes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import chain, count, repeat
from operator import attrgetter

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from streams import projection
from streams.detection.change_log import ChangeLog
from streams.detection.context import Context, Leadership
from streams.detection.deadlines import Deadlines, Timer
from streams.detection.journal import Journal
from streams.detection.open_findings import OpenFindings
from streams.detection.refusals import Refusals
from streams.detection.scheduler_queues import SchedulerQueues
from streams.detectors import DETECTORS
from streams.kinds.shared import Shared
from streams.packing import PackedPods, PackedSample, pack_pods, pack_samples, unpack_samples
from streams.policy.history import PolicyHistory
from streams.settings import Config
from streams.state import Change, ClusterState
from streams.state.cluster import AnyRecord
from streams.state.repeats import Repeats
from streams.state.setup import Setup
from streams.state.visibility import Visibility

FORMAT = 2
_key_of = attrgetter("key")


class Progress(Struct):
    """The processor's own memory."""

    attempts: dict[str, int] = {}
    last_seen: dict[str, int] = {}
    live_epoch: str | None = None
    last_tick: int = 0


Restored = tuple[Context, Mapping[str, Struct], Progress]
Reread = Callable[[str, AnyRecord], AnyRecord]  # from a kind and an outdated record


class _Envelope(Struct):
    format: int
    shared: list[bytes] = []  # the body refers to these by position
    body: Raw = Raw()
    projection: int = 1


class _Body(Struct, kw_only=True, rename={"findings": "ledger", "visibility": "sight"}):
    """The large parts that change least come first, so that they lie where they did in the last snapshot."""

    packed: PackedPods = msgspec.field(default_factory=PackedPods)  # the pods that are not in `tables`
    tables: dict[str, list[AnyRecord]]
    versions: dict[str, list[str]]  # in the order of `tables` and then `packed`, which saves repeating every key
    memories: dict[str, Raw]
    now: int
    errors: int
    config: Config
    recent: list[Change]
    timers: list[Timer]
    findings: OpenFindings
    visibility: Visibility
    repeats: Repeats
    history: PolicyHistory
    samples: dict[str, list[PackedSample]] = {}  # in the place of the history's
    journal: Journal
    leadership: Leadership
    failed: set[str]
    progress: Progress
    change_log: ChangeLog = msgspec.field(default_factory=ChangeLog)
    refusals: Refusals = msgspec.field(default_factory=Refusals)
    queues: SchedulerQueues = msgspec.field(default_factory=SchedulerQueues)


def dump(context: Context, memories: Mapping[str, Struct], progress: Progress) -> bytes:
    positions: dict[Shared, int] = defaultdict(count().__next__)
    encode = msgspec.msgpack.Encoder(enc_hook=positions.__getitem__).encode
    tables, repeats, (packed, other_pods) = context.state.tables, context.repeats, pack_pods(context.state)
    keys: dict[str, Iterable[str]] = {**tables, "Pod": chain(map(_key_of, other_pods), packed.keys)}
    body = _Body(
        packed=packed,
        tables={kind: [*(other_pods if kind == "Pod" else table.values())] for kind, table in tables.items()},
        versions={kind: [*map(versions.get, keys[kind], repeat(""))] for kind, versions in repeats.versions.items()},
        memories={name: Raw(encode(memory)) for name, memory in memories.items()},
        now=context.now,
        errors=context.errors,
        config=context.setup.config,
        recent=list(context.state.recent),
        timers=context.deadlines.timers(),
        findings=replace(context.findings, changes=[]),
        visibility=context.visibility,
        repeats=replace(repeats, versions={}),
        history=replace(context.history, samples={}),
        samples={name: pack_samples(samples) for name, samples in context.history.samples.items()},
        journal=context.journal,
        leadership=context.leadership,
        failed=context.failed,
        progress=progress,
        change_log=context.change_log,
        refusals=context.refusals,
        queues=context.queues,
    )
    encoded = Raw(encode(body))
    return encode(_Envelope(FORMAT, [shared.source for shared in positions], encoded, projection.VERSION))


def load(data: bytes, reread: Reread | None = None) -> Restored:
    """One of another projection is refused, unless `reread` brings its records up to date."""
    envelope = msgspec.msgpack.decode(data, type=_Envelope)
    if envelope.format > FORMAT:
        raise ValueError(f"the snapshot has format {envelope.format}, which a newer release wrote")
    if envelope.projection != projection.VERSION and reread is None:
        raise ValueError(f"the snapshot has projection {envelope.projection}, not {projection.VERSION}")
    shared: Callable[..., Shared] = cache(lambda kind, position: kind.of(envelope.shared[position]))
    body = msgspec.msgpack.decode(envelope.body, type=_Body, dec_hook=shared)
    state = ClusterState()
    for kind, records in body.tables.items():
        for record in records:
            state.put(kind, record.key, record)
    body.packed.unpack_into(state)
    if reread:
        for kind, table in state.tables.items():
            for record in list(table.values()):
                state.put(kind, record.key, reread(kind, record))
    state.recent.extend(body.recent)
    body.history.samples |= {name: unpack_samples(name, samples) for name, samples in body.samples.items()}
    body.repeats.versions = {
        kind: dict(zip(state.tables[kind], each, strict=True)) for kind, each in body.versions.items()
    }
    context = Context(
        state,
        Setup(body.config, state.kubelet_versions),
        Deadlines(body.timers),
        body.findings,
        body.visibility,
        body.repeats,
        body.history,
        body.journal,
        body.leadership,
        body.failed,
        body.now,
        body.errors,
        body.change_log,
        body.refusals,
        body.queues,
    )
    memories = {
        each.name: msgspec.msgpack.decode(body.memories[each.name], type=each.memory_type, dec_hook=shared)
        for each in DETECTORS
        if each.name in body.memories
    }
    return context, memories, body.progress
