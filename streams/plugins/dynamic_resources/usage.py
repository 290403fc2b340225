"""What allocated claims have taken of the devices."""

from collections.abc import Iterable, Mapping
from fractions import Fraction

from streams.api.devices.common import DeviceId
from streams.api.devices.resource_claim import ResourceClaim
from streams.api.devices.resource_slice import CounterId, Device
from streams.cache.devices import DeviceHold, DeviceInventory
from streams.plugins.dynamic_resources.capacity import Amounts
from streams.plugins.dynamic_resources.pools import Pool
from streams.quantity import parse_quantity


def lacking_counters(partition: Device, left: Mapping[CounterId, Fraction]) -> set[CounterId]:
    """Return the counters that rule a partition out. One that is overdrawn does so even if the partition needs none."""
    return {counter for counter, amount in left.items() if partition.counters.get(counter, 0) > amount}


class Usage:
    def __init__(self, inventory: DeviceInventory) -> None:
        self._inventory = inventory
        self._unwritten: dict[DeviceId, list[DeviceHold]] = {}

    def add_unwritten(self, claims: Iterable[ResourceClaim]) -> None:
        """Add the allocations that the scheduler has made and has not yet written to the claims."""
        for claim in claims:
            for allocated in claim.held:
                self._unwritten.setdefault(allocated.device, []).append((claim, allocated))

    def holds(self, device: Device) -> list[DeviceHold]:
        return self._inventory.holds.get(device.id, []) + self._unwritten.get(device.id, [])

    def is_taken(self, device: Device) -> bool:
        """Return whether a claim holds the whole device, as opposed to a share of it."""
        return any(allocated.share is None for _, allocated in self.holds(device))

    def capacity_left(self, device: Device) -> Amounts:
        left = {name: parse_quantity(capacity.value) for name, capacity in device.capacity.items()}
        for _, allocated in self.holds(device):
            for name, amount in (allocated.share or {}).items():
                if name in left:
                    left[name] -= parse_quantity(amount)
        return left

    def counters_left(self, pool: Pool, *, counts_shared: bool = True) -> dict[CounterId, Fraction]:
        left = pool.counters.copy()
        for device in pool.partitions:
            if self.holds(device) if counts_shared else self.is_taken(device):
                for counter, amount in device.counters.items():
                    left[counter] = left.get(counter, Fraction()) - amount
        return left
