"""`python -m benchmarks.baselines FILE STRIDE` prints the CPU seconds that merely decoding a recording takes."""

import asyncio
import sys
import time
from collections import deque
from itertools import islice
from pathlib import Path

import msgspec


class _Kind(msgspec.Struct):
    kind: str


class _Line(msgspec.Struct):
    type: str
    object: _Kind


def msgspec_seconds(path: Path) -> float:
    """Reading every line, and decoding it into dicts and lists."""
    decode = msgspec.json.Decoder().decode
    start = time.process_time()
    with path.open("rb", buffering=1 << 20) as lines:
        for line in lines:
            decode(line)
    return time.process_time() - start


def reading_seconds(path: Path) -> float:
    """Turning the file into redacted events, as `audit` does before it folds or stores anything."""
    from pipeline.sources.files import read_files

    start = time.process_time()
    deque(read_files([str(path)]), maxlen=0)
    return time.process_time() - start


async def watch_seconds(path: Path, stride: int) -> float:
    """What `Watch` spends on one line in `stride`, scaled up. Reading the file and metric polls are free to it."""
    from kubernetes_asyncio import client
    from kubernetes_asyncio.watch import Watch

    peek = msgspec.json.Decoder(_Line).decode
    spent = 0.0
    async with Watch() as watch:
        with path.open("rb") as lines:
            for line in islice(lines, stride // 2, None, stride):
                head = peek(line)
                if head.type in ("ADDED", "MODIFIED", "DELETED"):
                    names = (f"{prefix}{head.object.kind}" for prefix in ("V1", "ResourceV1", "CoreV1"))
                    model = next((name for name in names if hasattr(client, name)), "object")
                    start = time.process_time()
                    watch.unmarshal_event(line, model)
                    spent += time.process_time() - start
    return spent * stride


if __name__ == "__main__":
    recording = Path(sys.argv[1])
    bare, reading = msgspec_seconds(recording), reading_seconds(recording)
    print(msgspec.json.encode([asyncio.run(watch_seconds(recording, int(sys.argv[2]))), bare, reading]).decode())
