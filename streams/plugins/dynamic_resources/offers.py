"""What one node's devices offer to one request, before the requests are weighed against each other."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from streams.api.devices.resource_claim import DeviceRequest
from streams.api.devices.resource_slice import Device
from streams.api.node import Node, Taint
from streams.cache.devices import DeviceInventory
from streams.plugins.dynamic_resources.capacity import Amounts, share_of
from streams.plugins.dynamic_resources.cel import selects
from streams.plugins.dynamic_resources.errors import AttemptFails, NodeFails, Undecided
from streams.plugins.dynamic_resources.pools import Pool, pools_of
from streams.plugins.dynamic_resources.usage import Usage
from streams.versions import Behaviour

_BARRING_EFFECTS = ("NoSchedule", "NoExecute")


class Offer(Struct):
    """A device that matches a request, or of which that cannot be told."""

    device: Device
    pool: Pool
    share: Amounts
    hindrance: Literal["", "held", "tainted"] = ""
    taint: Taint | None = None
    doubt: Undecided | None = None
    takes_nothing: bool = False  # of the device's capacity and counters


class NodeDevices:
    """The devices that one node can reach, in one state of the cluster."""

    def __init__(self, node: Node, inventory: DeviceInventory, usage: Usage, behaviour: Behaviour) -> None:
        self.node = node
        self.inventory = inventory
        self.usage = usage
        self.behaviour = behaviour
        self.pools = pools_of(node, inventory, behaviour)

    def is_skipped(self, pool: Pool) -> bool:
        return bool(pool.invalid or pool.incomplete) and self.behaviour.device_pools_span_nodes

    def offers(self, request: DeviceRequest, *, with_taken: bool = True) -> list[Offer]:
        """Return the devices on offer, in the scheduler's order.

        Raises Undecided for a fault that no order of trying would avoid.
        """
        for pool in self.pools:
            if request.count is None and (fault := pool.incomplete or pool.invalid):
                failure = NodeFails if self.behaviour.bad_pools_reject_their_node else AttemptFails
                raise failure(f"the request {request.name} is for all devices, and the pool {pool.id} {fault}")
            if pool.invalid and not self.is_skipped(pool):
                raise AttemptFails(f"the pool {pool.id} {pool.invalid}")
        usable = (pool for pool in self.pools if not self.is_skipped(pool))
        return list(self.offers_of(usable, request, with_taken=with_taken))

    def offers_of(self, pools: Iterable[Pool], request: DeviceRequest, *, with_taken: bool = True) -> Iterator[Offer]:
        for pool in pools:
            for device in pool.devices:
                if not with_taken and self.usage.is_taken(device):
                    continue
                try:
                    if offer := self._offer(device, pool, request):
                        yield offer
                except Undecided as doubt:
                    yield Offer(device, pool, {}, doubt=doubt)

    def is_of_class(self, device: Device, request: DeviceRequest) -> bool:
        device_class = self.inventory.classes.get(request.device_class)
        return device_class is not None and all(selects(selector, device) for selector in device_class.selectors)

    def _offer(self, device: Device, pool: Pool, request: DeviceRequest) -> Offer | None:
        if not self.is_of_class(device, request):
            return None
        if pool.unknown_field:
            raise Undecided(f"the pool {pool.id} uses the field {pool.unknown_field}, which is not modelled")
        if not all(selects(selector, device) for selector in request.selectors) or not device.reach.includes(self.node):
            return None
        share = share_of(device, request, self.behaviour.fractional_capacity_steps)
        if share is None:
            return None
        takes_nothing = request.admin_access and self.behaviour.admin_access_needs_no_capacity
        holds = [] if takes_nothing else self.usage.holds(device)
        is_full = any(allocated.share is not None for _, allocated in holds) and exceeds(
            share, self.usage.capacity_left(device)
        )
        if is_full and request.count is None and not self.behaviour.all_devices_include_full_ones:
            return None
        if is_full or (holds and not request.admin_access and self.usage.is_taken(device)):
            return Offer(device, pool, share, "held")
        taint = self._barring_taint(device, request)
        return Offer(device, pool, share, "tainted" if taint else "", taint, takes_nothing=takes_nothing)

    def _barring_taint(self, device: Device, request: DeviceRequest) -> Taint | None:
        taints = list(device.taints)
        for _, rule in sorted(self.inventory.taint_rules.items()):
            if rule.selector is None and not self.behaviour.taint_rules_need_a_selector:
                raise Undecided(
                    f"the rule {rule.key} has no deviceSelector, which this release may read as all devices"
                )
            if rule.selects(device.id):
                if rule.unknown_field:
                    raise Undecided(f"the rule {rule.key} uses the field {rule.unknown_field}, which is not modelled")
                taints.append(rule.taint)
        for taint in taints:
            if taint.effect in _BARRING_EFFECTS and not any(
                toleration.tolerates(taint) for toleration in request.tolerations
            ):
                return taint
        return None


def exceeds(share: Amounts, left: Amounts) -> bool:
    return any(amount > left[name] for name, amount in share.items())
