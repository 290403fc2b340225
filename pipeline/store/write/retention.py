"""Drops a cluster's oldest events, by age and by size. Findings stay, and so does the state at the cut."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from pipeline.errors import UserError
from pipeline.store.format.columns import PROJECTION
from pipeline.store.format.folder import ClusterFolder
from pipeline.store.format.manifest import Cut, Manifest, Snapshot
from pipeline.store.format.segments import write_carried
from pipeline.values import duration_seconds, size_bytes
from streams.timestamps import SECOND

_AGE = re.compile(r"(\d+(\.\d+)?[smhdw])+")
_STEPS = 10  # the log is cut in steps of about a tenth of the limit


@dataclass(frozen=True)
class Retention:
    """The limits of `--retention`."""

    age: int | None = None  # in microseconds, counted back from the cluster's newest event
    size: int | None = None  # in bytes, for each cluster

    @property
    def time_step(self) -> int | None:
        return None if self.age is None else max(SECOND, self.age // _STEPS)

    @property
    def size_step(self) -> float | None:
        return None if self.size is None else self.size / _STEPS

    def apply(self, folder: ClusterFolder, draft: Manifest, damaged: Collection[str]) -> None:
        """Drop the draft's segments that are beyond the limits.

        The log is cut only at a snapshot, and not past a file that is known to be damaged.
        """
        while snapshot := self._cut_point(draft):
            dropped = draft.event_files(segment for segment in draft.segments if segment.stop <= snapshot.stop)
            if any(file.name in damaged for file in dropped):
                return
            draft.cut = Cut(snapshot.stop, snapshot.time, write_carried(folder, dropped), PROJECTION)
            draft.segments = [segment for segment in draft.segments if segment.stop > snapshot.stop]
            draft.snapshots = [kept for kept in draft.snapshots if kept.stop >= snapshot.stop]
            draft.start_time = snapshot.time

    def _cut_point(self, draft: Manifest) -> Snapshot | None:
        points = [snapshot for snapshot in draft.snapshots if draft.cut is None or snapshot.stop > draft.cut.stop]
        expired = [point for point in points if self.age is not None and point.time < draft.end_time - self.age]
        if expired:
            return expired[-1]
        excess = draft.size() - self.size if self.size is not None else 0
        if excess <= 0 or not points:
            return None
        for point in points:
            freed = sum(segment.size for segment in draft.segments if segment.stop <= point.stop)
            freed += sum(snapshot.size for snapshot in draft.snapshots if snapshot.stop < point.stop)
            if freed >= excess:
                return point
        return points[-1]


def parse_retention(values: list[str] | None) -> Retention | None:
    """Parse `--retention`: an age, a size or one of each, in separate values or parted by commas."""
    limits: dict[str, int] = {}
    for text in (part.strip() for value in values or () for part in value.split(",")):
        if text.endswith(("B", "i")) and (size := size_bytes(text)) is not None:  # 10M might mean minutes or months
            what, limit = "size", size
        elif _AGE.fullmatch(text):
            what, limit = "age", round(duration_seconds(text, "--retention") * SECOND)
        else:
            raise UserError(f"--retention takes an age such as 30d or a size such as 10GB, not {text!r}")
        if limit <= 0:
            raise UserError(f"--retention must be more than nothing, not {text!r}")
        if what in limits:
            raise UserError(f"--retention takes one {what}, and {text!r} is a second")
        limits[what] = limit
    return Retention(**limits) if limits else None
