"""Kueue's Lease, whose renewals show that it is alive. It is in whichever namespace Kueue runs in."""

from dataclasses import replace
from typing import Final

from streams.kinds.kueue.api import KUEUE_GROUP
from streams.kinds.lease import LEASE

KUEUE_LEASE: Final = replace(
    LEASE,
    name="KueueLease",
    part_of=(LEASE.name, "c1f6bfd2.kueue.x-k8s.io"),
    only_with_group=KUEUE_GROUP,
    loss="a miss of Kueue's is only info until it decides on another Workload",
    optional=True,
    bears_on=lambda _lease, selection: bool(selection.keys["Workload"]),
)
