"""Rows that the fold derives for SQL. They are committed with their events, and a refold makes them again.

A row either describes a version of an object, and comes from its kind's entry in DESCRIBERS, or says what a detector
has worked out, and is appended to `context.rows`.
"""

from collections.abc import Callable
from typing import Any, Final

from streams.events import Event
from streams.rows.device import AllocationRow, DeviceRow, allocation_rows, device_rows
from streams.rows.pod import PodRow, pod_rows
from streams.rows.preemption import PreemptionRow
from streams.rows.row import Row
from streams.rows.wait import ScaleUpRow, WaitRow
from streams.state import ClusterState

ROW_TYPES: Final[tuple[type[Row], ...]] = (
    PodRow,
    PreemptionRow,
    DeviceRow,
    AllocationRow,
    WaitRow,
    ScaleUpRow,
)

# By kind. Each gets the event, the object's record, and the state after the event.
DESCRIBERS: Final[dict[str, Callable[[Event, Any, ClusterState], list[Row]]]] = {
    "Pod": pod_rows,
    "ResourceSlice": device_rows,
    "ResourceClaim": allocation_rows,
}
