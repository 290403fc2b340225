"""Finds devices on one node for all of a pod's claims together.

The search is depth first and in the scheduler's order, so it ends at the scheduler's own choice. A device that suits
one request may be the only one for the next, so taking the first that fits would wrongly say no.
"""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from typing import Final, NamedTuple

from msgspec.structs import replace

from streams.api.devices.resource_claim import ClaimSpec, Constraint, DeviceRequest
from streams.api.devices.resource_slice import Attribute, CounterId, Device
from streams.plugins.dynamic_resources.capacity import Amounts
from streams.plugins.dynamic_resources.errors import AttemptFails, Undecided
from streams.plugins.dynamic_resources.offers import NodeDevices, Offer, exceeds
from streams.plugins.dynamic_resources.pools import Pool
from streams.plugins.dynamic_resources.usage import lacking_counters
from streams.versions import Behaviour

MOST_DEVICES: Final = 32  # in one claim
# Counted in devices tried rather than in time, so that a replay comes to the same answer.
MOST_STEPS: Final = 20_000
_DEEPEST: Final = 256  # devices for one pod, which keeps the recursion within Python's limit
BY_CHANCE: Final = "the scheduler's answer depends on the order of the ResourceSlices, which is random before 1.36"


class Pick(NamedTuple):
    request: DeviceRequest
    offer: Offer


class _Option(NamedTuple):
    """One alternative of a request."""

    claim: int
    request: DeviceRequest
    offers: list[Offer]
    size: int  # how many devices it takes
    constraints: list["_ConstraintState"]
    slips_to: "_Option | None" = None  # where a faulty release goes on after this one's first device


class _ConstraintState:
    """The values that the devices picked so far have for a constraint's attribute."""

    def __init__(self, constraint: Constraint, behaviour: Behaviour) -> None:
        self.constraint = constraint
        self._is_distinct = constraint.match_attribute is None
        self._by_request = self._is_distinct and behaviour.distinct_attribute_remembers_one_device
        self._ignores_build = behaviour.constraints_ignore_build_metadata
        self._values: dict[Hashable, Attribute | None] = {}

    def _value(self, device: Device) -> Attribute | None:
        value = device.attributes.get(self.constraint.attribute)
        if value and value.version and self._ignores_build:
            return replace(value, version=value.version.partition("+")[0])
        return value

    def admits(self, device: Device) -> bool:
        value = self._value(device)
        if value is None or not self._values:
            return value is not None
        return (value in self._values.values()) != self._is_distinct

    def add(self, device: Device, request: DeviceRequest) -> Hashable:
        slot = request.name.partition("/")[0] if self._by_request else len(self._values)
        self._values[slot] = self._value(device)
        return slot

    def remove(self, slot: Hashable) -> None:
        self._values.pop(slot, None)


def find_devices(specs: Sequence[ClaimSpec], devices: NodeDevices) -> list[list[Pick]] | None:
    """Return the devices for each claim, or None if there is no way. Raises Undecided."""
    search = _Search(specs, devices)
    found = search.run()
    # A slip takes only the first device, and in the releases that slip any ResourceSlice may come first.
    for first_slice in search.slices_of_slips():
        if (_Search(specs, devices, first_slice).run() is None) != (found is None):
            raise Undecided(BY_CHANCE)
    return found


class _Search:
    def __init__(self, specs: Sequence[ClaimSpec], devices: NodeDevices, first_slice: Sequence[Device] = ()) -> None:
        self._usage = devices.usage
        self._behaviour = devices.behaviour
        self._requests = [options for claim, spec in enumerate(specs) for options in _options(claim, spec, devices)]
        self._picks: list[list[Pick]] = [[] for _ in specs]
        self._takers: dict[Device, list[tuple[int, Offer]]] = {}  # the claims that each device is picked for
        self._capacity: dict[Device, Amounts] = {}
        self._counters: dict[Pool, dict[CounterId, Fraction]] = {}
        self._likenesses: dict[Device, Hashable] = {}
        self._steps = 0
        self._options = [option for options in self._requests for option in options]
        if first_slice:
            for option in self._options:
                option.offers.sort(key=lambda offer: offer.device not in first_slice)
        offers = [offer for option in self._options for offer in option.offers]
        self._doubt = next((offer.doubt for offer in offers if offer.doubt), None)
        self._leaks = self._behaviour.refused_devices_keep_counters and any(offer.device.counters for offer in offers)
        # Where merely trying a device has an effect, no try may be left out.
        slips = any(option.slips_to for option in self._options)
        self._takes_shortcuts = not (self._doubt or self._leaks or slips)

    def slices_of_slips(self) -> list[tuple[Device, ...]]:
        """Return the devices of each ResourceSlice in the pools from which an option that slips may take one."""
        slipping = (each for option in self._options if option.slips_to for each in (option, option.slips_to))
        pools = dict.fromkeys(offer.pool for option in slipping for offer in option.offers)
        return [devices for pool in pools for devices in pool.slices]

    def run(self) -> list[list[Pick]] | None:
        if self._doubt and not self._behaviour.devices_are_tried_in_order:
            raise self._doubt
        if self._takes_shortcuts and not all(any(map(_has_enough, options)) for options in self._requests):
            return None
        return self._picks if self._satisfy(0) else None

    def _satisfy(self, position: int) -> bool:
        """Find devices for the requests from this one on."""
        if position == len(self._requests):
            return True
        for option in self._requests[position]:
            has_room = 0 < option.size <= MOST_DEVICES - len(self._picks[option.claim])
            if has_room and self._pick(position, option, 0, option.size):
                return True
        return False

    def _pick(self, position: int, option: _Option, start: int, needed: int) -> bool:
        """Pick so many more devices for the option, from its offers after `start`, and go on to the later requests."""
        if not needed:
            return self._satisfy(position + 1)
        end = len(option.offers)
        if self._takes_shortcuts or option.request.count is None:
            end -= needed - 1
        failed: set[Hashable] = set()
        for index in range(start, end):
            offer = option.offers[index]
            self._count_step()
            if (failed and self._likeness(offer.device) in failed) or not self._admits(option, offer):
                continue
            slots = [tracked.add(offer.device, option.request) for tracked in option.constraints]
            self._take(option, offer)
            if self._go_on(position, option, index + 1, needed - 1):
                return True
            self._give_back(option, offer)
            for tracked, slot in zip(option.constraints, slots, strict=True):
                tracked.remove(slot)
            if self._takes_shortcuts:
                failed.add(self._likeness(offer.device))
        return False

    def _go_on(self, position: int, option: _Option, start: int, needed: int) -> bool:
        first = option.slips_to
        if first is None:
            return self._pick(position, option, start, needed)
        return first.size > 0 and self._pick(position, first, 0 if first.request.count else 1, first.size - 1)

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS or sum(map(len, self._picks)) > _DEEPEST:
            raise Undecided(f"the search for devices was given up after {self._steps - 1:,} steps")

    def _admits(self, option: _Option, offer: Offer) -> bool:
        device, request = offer.device, option.request
        takers = self._takers.get(device, ())
        if not device.is_shareable and any(
            claim == option.claim or not (request.admin_access or taken.takes_nothing) for claim, taken in takers
        ):
            return False
        if offer.doubt:
            raise offer.doubt
        is_full = takers and device.is_shareable and exceeds(offer.share, self._left(device))
        if offer.hindrance == "held" or (is_full and not offer.takes_nothing):
            return False
        if self._takes_counters(offer):
            if request.count is None and self._behaviour.all_partitions_panic:
                raise AttemptFails(
                    f"the request {request.name} is for all devices, and the partition {device.id.name} among them "
                    "crashes kube-scheduler before 1.36.2"
                )
            if lacking_counters(device, self._counters_left(offer.pool)):
                return False
        unmet = next((tracked.constraint for tracked in option.constraints if not tracked.admits(device)), None)
        if not (offer.hindrance or unmet):
            return True
        if unmet and not offer.hindrance and request.count is None:
            raise AttemptFails(f"the request {request.name} is for all devices, and {unmet.attribute} rules one out")
        if self._leaks:
            self._spend_counters(offer, 1)
        return False

    def _take(self, option: _Option, offer: Offer) -> None:
        self._spend_counters(offer, 1)
        self._spend_capacity(offer, 1)
        self._takers.setdefault(offer.device, []).append((option.claim, offer))
        self._picks[option.claim].append(Pick(option.request, offer))

    def _give_back(self, option: _Option, offer: Offer) -> None:
        self._picks[option.claim].pop()
        self._takers[offer.device].pop()
        self._spend_capacity(offer, -1)
        self._spend_counters(offer, -1)

    def _takes_counters(self, offer: Offer) -> bool:
        """Return whether allocating the device uses up counters. A shared device takes its counters once."""
        device = offer.device
        is_paid_for = device.is_shareable and (self._is_picked(device) or self._usage.holds(device))
        return bool(device.counters) and not (is_paid_for or offer.takes_nothing)

    def _is_picked(self, device: Device) -> bool:
        return any(not offer.takes_nothing for _, offer in self._takers.get(device, ()))

    def _spend_counters(self, offer: Offer, sign: int) -> None:
        if self._takes_counters(offer):
            left = self._counters_left(offer.pool)
            for counter, amount in offer.device.counters.items():
                left[counter] -= sign * amount

    def _spend_capacity(self, offer: Offer, sign: int) -> None:
        if offer.device.is_shareable and not offer.takes_nothing:
            left = self._left(offer.device)
            for name, amount in offer.share.items():
                left[name] -= sign * amount

    def _left(self, device: Device) -> Amounts:
        if device not in self._capacity:
            self._capacity[device] = self._usage.capacity_left(device)
        return self._capacity[device]

    def _counters_left(self, pool: Pool) -> dict[CounterId, Fraction]:
        if pool not in self._counters:
            counts_shared = self._behaviour.shared_devices_take_counters
            self._counters[pool] = self._usage.counters_left(pool, counts_shared=counts_shared)
        return self._counters[pool]

    def _likeness(self, device: Device) -> Hashable:
        """Return a key that is equal for interchangeable devices: where one has failed, the other would."""
        if device.is_shareable or device.counters or self._takers.get(device):
            return device
        if not self._likenesses:
            traits: dict[Device, list[Hashable]] = {}
            for number, option in enumerate(self._options):
                for offer in option.offers:
                    values = [
                        offer.device.attributes.get(tracked.constraint.attribute) for tracked in option.constraints
                    ]
                    traits.setdefault(offer.device, []).append((number, offer.hindrance, *values))
            self._likenesses = {device: tuple(listed) for device, listed in traits.items()}
        return self._likenesses[device]


def _options(claim: int, spec: ClaimSpec, devices: NodeDevices) -> list[list[_Option]]:
    constraints = [_ConstraintState(constraint, devices.behaviour) for constraint in spec.constraints]

    def option(request: DeviceRequest) -> _Option:
        offers = devices.offers(request, with_taken=request.count is None or request.admin_access)
        if request.count is not None:
            offers = [offer for offer in offers if offer.hindrance != "held"]
        elif doubt := next((offer.doubt for offer in offers if offer.doubt), None):
            raise doubt
        own = [tracked for tracked in constraints if tracked.constraint.covers(request)]
        return _Option(claim, request, offers, request.count or len(offers), own)

    def options(alternatives: Sequence[DeviceRequest]) -> list[_Option]:
        if not devices.behaviour.later_alternative_for_all_slips:
            return [option(request) for request in alternatives]
        first, *later = alternatives
        if later and first.count is None and later[0].count is None:  # these two share their selectors' results
            later[0] = replace(later[0], device_class=first.device_class, selectors=first.selectors)
        best = option(first)
        return [best, *(option(request)._replace(slips_to=None if request.count else best) for request in later)]

    requests = [options(alternatives) for alternatives in spec.requests]
    least = sum(min(alternative.size for alternative in listed) for listed in requests)
    if least > MOST_DEVICES:
        raise AttemptFails(f"a claim asks for {least} devices, and may have {MOST_DEVICES}")
    return requests


def _has_enough(option: _Option) -> bool:
    return 0 < option.size <= sum(not offer.hindrance for offer in option.offers)
