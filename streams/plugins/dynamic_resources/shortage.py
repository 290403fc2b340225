"""Says in words why a node's devices do not serve a pod's claims, and who holds those that would."""

from collections.abc import Sequence
from contextlib import suppress

from streams.api.devices.resource_claim import DeviceRequest, ResourceClaim
from streams.cache.cluster import ClusterState
from streams.plugins.dynamic_resources.cel import quoted, selects
from streams.plugins.dynamic_resources.errors import Undecided
from streams.plugins.dynamic_resources.offers import NodeDevices, Offer
from streams.plugins.dynamic_resources.search import find_devices
from streams.plugins.dynamic_resources.usage import lacking_counters
from streams.verdicts import Reason
from streams.wording import name_some

PLUGIN = "DynamicResources"


class Shortage:
    """The explanation for claims that the search has found no devices for."""

    def __init__(self, claims: Sequence[ResourceClaim], devices: NodeDevices, cluster: ClusterState) -> None:
        self._claims = claims
        self._devices = devices
        self._cluster = cluster

    def reason(self) -> Reason:
        for claim in self._claims:
            for alternatives in claim.spec.requests:
                lacks = [self._lack(request) for request in alternatives]
                if all(lacks):
                    # Of a prioritized list, an alternative for which the node has devices says the most.
                    return max(filter(None, lacks), key=lambda reason: bool(reason.holders))
        return self._conflict()

    def _lack(self, request: DeviceRequest) -> Reason | None:
        """Return why the request cannot be met even by itself."""
        offers = [offer for offer in self._devices.offers(request) if not offer.doubt]
        blockers = {offer.device: self._blockers(offer) for offer in offers}
        free = [offer for offer in offers if not offer.hindrance and not blockers[offer.device]]
        needed = request.count or len(offers)
        if 0 < needed <= len(free):
            return None
        wanted = f"needs {_counted(request)} of class {request.device_class}"
        if len(offers) < max(needed, 1) and (skipped := self._skipped_pool(wanted, request)):
            return skipped
        if not offers:
            return Reason(PLUGIN, f"{wanted}, {self._why_none(request)}", summary=wanted)
        if len(offers) < needed:
            return Reason(
                PLUGIN, f"{wanted}, the node has only {len(offers)}", f"request at most {len(offers)}", summary=wanted
            )
        parts = [f"{wanted}, {len(free)} of {len(offers)} free"]
        holders, fix = self._holders([claim for claims in blockers.values() for claim in claims]), ""
        if holders:
            parts.append(f"held by {name_some(holders)}")
            fix = f"free {_devices(needed - len(free))} held by {name_some(holders)}"
        if taint := next((offer.taint for offer in offers if offer.taint), None):
            parts.append(f"{sum(offer.taint == taint for offer in offers)} tainted {taint}")
            fix = fix or f"tolerate the device taint {taint}"
        return Reason(PLUGIN, ", ".join(parts), fix, holders=_pods(holders), summary=wanted)

    def _conflict(self) -> Reason:
        """Return why the requests cannot be met together, though each could by itself."""
        requests = [
            request for claim in self._claims for alternatives in claim.spec.requests for request in alternatives
        ]
        offers = [offer for request in requests for offer in self._devices.offers(request) if not offer.doubt]
        holders = self._holders([claim for offer in offers for claim in self._blockers(offer)])
        message = "has too few free devices for all of the pod's requests together"
        for claim in self._claims:
            with suppress(Undecided):
                if claim.spec.constraints and find_devices([claim.spec], self._devices) is None:
                    spec = [
                        f"{'the same' if constraint.match_attribute else 'a different'} {constraint.attribute}"
                        for constraint in claim.spec.constraints
                    ]
                    message = f"has no set of free devices with {' and '.join(spec)} for the claim {claim.key}"
                    break
        if not holders:
            return Reason(PLUGIN, message)
        named = name_some(holders)
        return Reason(
            PLUGIN,
            f"{message}, others are held by {named}",
            f"free devices held by {named}",
            holders=_pods(holders),
            summary=message,
        )

    def _blockers(self, offer: Offer) -> list[ResourceClaim]:
        """Return the claims that hold the device, or that hold other partitions of the same hardware."""
        usage, device = self._devices.usage, offer.device
        if offer.hindrance == "held":
            return [claim for claim, _ in usage.holds(device)]
        if offer.hindrance or offer.takes_nothing or not device.counters or usage.holds(device):
            return []
        spent = lacking_counters(device, usage.counters_left(offer.pool))
        siblings = (partition for partition in offer.pool.partitions if not spent.isdisjoint(partition.counters))
        return [claim for sibling in siblings for claim, _ in usage.holds(sibling)]

    def _holders(self, claims: list[ResourceClaim]) -> dict[str, bool]:
        """Return what to call each holder, and whether that is a pod's key. A claim can outlive its pod."""
        holders: dict[str, bool] = {}
        for claim in claims:
            pods = [key for key, uid in claim.consumers if (pod := self._cluster.pods.get(key)) and pod.uid == uid]
            holders |= dict.fromkeys(pods, True) or {f"the claim {claim.key} (which no pod uses)": False}
        return holders

    def _skipped_pool(self, wanted: str, request: DeviceRequest) -> Reason | None:
        skipped = filter(self._devices.is_skipped, self._devices.pools)
        pool = next((offer.pool for offer in self._devices.offers_of(skipped, request)), None)
        if pool is None:
            return None
        message = f"{wanted}, and the scheduler skips the pool {pool.id}, which {pool.incomplete or pool.invalid}"
        return Reason(PLUGIN, message, f"correct the ResourceSlices of the pool {pool.id}", summary=wanted)

    def _why_none(self, request: DeviceRequest) -> str:
        devices = self._devices
        with suppress(Undecided):
            reached = (
                device for pool in devices.pools for device in pool.devices if device.reach.includes(devices.node)
            )
            left = [device for device in reached if devices.is_of_class(device, request)]
            if not left:
                return "the node has none"
            for selector in request.selectors:
                if not (left := [device for device in left if selects(selector, device)]):
                    return f"and none on the node matches {quoted(selector)}"
        asked = ", ".join(f"{amount} {name}" for name, amount in request.capacity)
        return f"and none on the node offers {asked}" if asked else "and none on the node matches"


def _counted(request: DeviceRequest) -> str:
    return "all devices" if request.count is None else _devices(request.count)


def _devices(count: int) -> str:
    return "1 device" if count == 1 else f"{count} devices"


def _pods(holders: dict[str, bool]) -> tuple[str, ...]:
    return tuple(sorted(name for name, is_pod in holders.items() if is_pod))
