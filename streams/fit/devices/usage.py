"""What allocated claims have taken of the devices."""

from collections.abc import Iterable
from fractions import Fraction

from streams.fit.devices.capacity import Amounts
from streams.fit.devices.pools import Pool
from streams.kinds.devices import DeviceId
from streams.kinds.resource_claim import ResourceClaim
from streams.kinds.resource_slice import CounterId, Device
from streams.quantity import parse_quantity
from streams.state.devices import DeviceHold, DeviceInventory


class Usage:
    def __init__(self, inventory: DeviceInventory) -> None:
        self._inventory = inventory
        self._unwritten: dict[DeviceId, list[DeviceHold]] = {}

    def add_unwritten(self, claims: Iterable[ResourceClaim]) -> None:
        """Allocations that the scheduler has made and has not yet written to the claims."""
        for claim in claims:
            for each in claim.held:
                self._unwritten.setdefault(each.device, []).append((claim, each))

    def holds(self, device: Device) -> list[DeviceHold]:
        return self._inventory.holds.get(device.id, []) + self._unwritten.get(device.id, [])

    def is_taken(self, device: Device) -> bool:
        """Whole, as opposed to shared."""
        return any(each.share is None for _, each in self.holds(device))

    def capacity_left(self, device: Device) -> Amounts:
        left = {name: parse_quantity(capacity.value) for name, capacity in device.capacity.items()}
        for _, each in self.holds(device):
            for name, amount in (each.share or {}).items():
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
