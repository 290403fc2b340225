"""Gathers the pools of devices that a node can reach, and finds those that the scheduler cannot use."""

from collections import Counter
from fractions import Fraction
from functools import lru_cache

from msgspec import Struct

from streams.api.devices.common import PoolId
from streams.api.devices.resource_slice import CounterId, Device, SliceSpec
from streams.api.node import Node
from streams.cache.devices import DeviceInventory
from streams.versions import Behaviour


class Pool(Struct, frozen=True, eq=False):
    id: PoolId
    devices: tuple[Device, ...]  # those of the slices that reach the node
    slices: tuple[tuple[Device, ...], ...]  # the same, by slice
    counters: dict[CounterId, Fraction]
    partitions: tuple[Device, ...]  # every device that takes counters, on any node
    incomplete: str  # how, as a clause, if it is
    invalid: str
    unknown_field: str


def pools_of(node: Node, inventory: DeviceInventory, behaviour: Behaviour) -> list[Pool]:
    """Return the node's pools, in the order in which the scheduler tries them from 1.36. Before, it is random."""
    keys = (*inventory.node_slices.get(node.key, ()), *inventory.node_slices.get("", ()))
    reaching: dict[PoolId, list[SliceSpec]] = {}
    for key in sorted(keys):
        spec = inventory.slices[key].spec
        if spec.reaches(node):
            reaching.setdefault(spec.pool, []).append(spec)
    pools = []
    for pool_id, specs in reaching.items():
        generation = max(spec.generation for spec in specs)
        near = whole = tuple(spec for spec in specs if spec.generation == generation)
        if len(near) != near[0].slice_count and behaviour.device_pools_span_nodes:
            everywhere = [inventory.slices[key].spec for key in sorted(inventory.pool_slices[pool_id])]
            if any(spec.generation > generation for spec in everywhere):
                continue
            whole = tuple(spec for spec in everywhere if spec.generation == generation)
        pools.append(_pool(near, whole))
    return sorted(pools, key=lambda pool: (any(device.has_binding_conditions for device in pool.devices), pool.id))


@lru_cache(maxsize=16384)
def _pool(near: tuple[SliceSpec, ...], whole: tuple[SliceSpec, ...]) -> Pool:
    devices = tuple(device for spec in near for device in spec.devices)
    counters = {counter: amount for spec in whole for counter, amount in spec.counters.items()}
    partitions = tuple(device for spec in whole for device in spec.devices if device.counters)
    declared = near[0].slice_count
    slices = "1 slice" if len(whole) == 1 else f"{len(whole)} slices"
    faults = [
        *(f"lists the device {name} twice" for name in _repeated([device.id.name for device in devices])),
        *(f"lists the counter set {name} twice" for name in _repeated([n for s in whole for n in s.counter_sets])),
        *(
            f"has no counter {'/'.join(name)}"
            for partition in partitions
            for name in partition.counters
            if name not in counters
        ),
    ]
    return Pool(
        near[0].pool,
        devices,
        tuple(spec.devices for spec in near),
        counters,
        partitions,
        incomplete="" if len(whole) == declared else f"has {slices} and declares {declared}",
        invalid=faults[0] if faults else "",
        unknown_field=max(spec.unknown_field for spec in whole),
    )


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
