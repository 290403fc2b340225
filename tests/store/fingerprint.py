"""A digest of the projection: the types that the fold stores, and what it derives from a few real recordings."""

import hashlib
import json
from pathlib import Path

import msgspec

from pipeline.sources.files import read_files
from pipeline.store.format.columns import FROM_LINES
from streams.api.record import Record
from streams.api.shared import Shared
from streams.processor import Processor
from streams.subscribers import SAVED_TYPES
from tests.support.command import RECORDINGS

RELEASED = Path(__file__).with_name("released-projections.json")  # by version; the first was not pinned
CASES = ("miss-blocker-deleted", "miss-zone-removed", "policy-deleted-labels-remain")
_encode = msgspec.json.Encoder(enc_hook=lambda shared: shared.source, order="sorted").encode


def released():
    return {int(version): digest for version, digest in json.loads(RELEASED.read_text()).items()}


def _descendants(base):
    own = [each for each in base.__subclasses__() if each.__module__.startswith("streams.")]
    return {found for each in own for found in (each, *_descendants(each))}


def fingerprint():
    structs = {*_descendants(Record), *SAVED_TYPES.values()}
    shapes = sorted((struct.__name__, struct.__struct_encode_fields__) for struct in structs)
    shared = sorted((each.__name__, sorted(each.__slots__)) for each in _descendants(Shared))
    digest = hashlib.sha256(_encode((shapes, shared, FROM_LINES)))
    for case in CASES:
        processor = Processor("default")
        for event in read_files([RECORDINGS / case / "watch.jsonl.gz"]):
            effect = processor.apply(event)
            key = f"{event.namespace}/{event.name}".lstrip("/")
            record = processor.cluster.tables.get(event.kind, {}).get(key)
            digest.update(_encode((effect, record, processor.rows(event))))
    return digest.hexdigest()[:16]
