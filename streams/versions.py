"""Every behaviour that differs between Kubernetes releases.

Fixes follow the release of the binary, and the defaults of feature gates the release that it emulates. Most fields
behind a gate need no entry: the API server drops them while the gate is off, so a pod that has one is on a cluster that
honours it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from streams.feature_gates import enabled_gates

Version = tuple[int, int]

OLDEST: Version = (1, 18)
OLDEST_SCORED: Version = (1, 23)  # earlier releases had other score plugins and weights
NEWEST: Version = (1, 38)

# The last patch release in whose source the bug was seen, and the first in which the fix was.
_NAMESPACE_SELECTOR_BUG: dict[Version, tuple[int, int | None]] = {(1, 34): (4, None), (1, 35): (4, 11), (1, 36): (3, 7)}


def parse_version(text: str) -> Version | None:
    """Parse "1.32", "v1.32.3" and "v1.32.3-eks-1a2b3c" alike."""
    match = re.match(r"v?(\d{1,3})\.(\d{1,3})(?!\d)", text)
    return (int(match[1]), int(match[2])) if match else None


def _parse_patch(text: str) -> int | None:
    match = re.match(r"v?\d+\.\d+\.(\d{1,3})(?!\d)", text)
    return int(match[1]) if match else None


def _has_namespace_selector_bug(version: Version, patch: int | None) -> bool | None:
    if version not in _NAMESPACE_SELECTOR_BUG:
        return False
    last_with_it, first_without = _NAMESPACE_SELECTOR_BUG[version]
    if patch is not None and patch <= last_with_it:
        return True
    return False if patch is not None and first_without is not None and patch >= first_without else None


@dataclass(frozen=True, slots=True)
class Behaviour:
    version: Version
    gates: frozenset[str]  # those of streams.feature_gates that are on
    flush_seconds: tuple[int, int]  # how long after its last attempt a forgotten pod is retried
    volumes_heed_stable_zone_labels: bool
    spread_needs_a_domain: bool  # without it, a pod that has no eligible domain is not spread at all
    storage_capacity: bool
    lost_claims_are_refused: bool  # even where the volume still exists
    spread_counts_ineligible_nodes: bool  # pods on nodes that the pod cannot use count toward their domain
    empty_spread_selector_counts_nothing: bool
    zero_requests_always_fit: bool  # also on a node that is overcommitted in that resource
    idle_filters_are_skipped: bool
    beta_zone_labels_match_stable: bool
    attachments_count_toward_limits: bool
    in_tree_volume_limits: bool
    inline_disks_count_as_csi: bool  # toward the limit of the driver to which their plugin was migrated
    sidecar_host_ports: bool
    # In the affinity terms of the pod that is being placed. None where the patch release does not tell.
    negated_namespace_selectors_match_all: bool | None
    resizes_count_by_pod: bool  # the largest of a pod's desired, allocated and actual totals, not of each container's
    migration_needs_annotation: bool  # on the CSINode, for an in-tree volume to count toward a CSI driver's limit
    missing_drivers_need_opt_in: bool  # without it, any CSIDriver object keeps pods off the nodes that lack the driver
    # Devices.
    device_claims: bool  # in the form that is modelled
    devices_as_extended_resources: bool
    device_pools_span_nodes: bool  # and one that is incomplete or invalid is skipped
    devices_are_tried_in_order: bool
    refused_devices_keep_counters: bool  # in a search, after a taint or a constraint has ruled a device out
    all_partitions_panic: bool  # the scheduler exits when a request for all devices comes to a partition
    shared_devices_take_counters: bool
    distinct_attribute_remembers_one_device: bool  # of each request
    all_devices_include_full_ones: bool  # a request for all devices fails on a shared one that is full
    fractional_capacity_steps: bool
    later_alternative_for_all_slips: bool  # after one device, the search goes on with the first alternative
    taint_rules_need_a_selector: bool  # before, and unlike the API's text, a rule without one could taint every device
    admin_access_needs_no_capacity: bool  # nor counters
    constraints_ignore_build_metadata: bool  # of a version, so that 1.0.0+a matches 1.0.0
    bad_pools_reject_their_node: bool  # for a request for all devices; before, the whole attempt failed
    # Scores.
    pod_level_requests_are_scored: bool  # before, only once the pod was placed
    spread_scores_are_rounded: bool  # and not cut off
    spread_skips_pods_without_constraints: bool  # before, every node got the top score
    init_images_are_scored: bool
    placed_sidecars_are_scored: bool  # before, they passed for init containers that end
    balance_skips_pods_without_requests: bool
    balance_scores_the_improvement: bool  # and not the balance that results
    volume_images_are_scored: bool
    volume_images_raise_the_scale: bool
    storage_capacity_is_scored: bool
    device_preferences_are_scored: bool
    # Preemption.
    preemptors_wait_only_for_victims: bool  # before, for any terminating pod of lower priority
    exclusive_claims_can_be_preempted: bool
    empty_budget_selector_covers_all: bool  # as for the eviction API; before, it covered no pod
    victims_are_sorted_again: bool  # before, one that a budget protects passed for the most important
    a_victim_spends_no_budget_after_a_broken_one: bool

    @property
    def nominates_assumed_pods(self) -> bool:
        """Whether a pod that has been given a node, and waits for a plugin, is nominated for it meanwhile."""
        return "NominatedNodeNameForExpectation" in self.gates


def behaviour_of(release: str, emulated: str = "", gates: Mapping[str, bool] | None = None) -> Behaviour:
    """Return how a release behaves. A release that cannot be read is taken for the newest."""
    version = parse_version(release) or NEWEST
    patch = _parse_patch(release)
    enabled = enabled_gates((parse_version(emulated) or version)[1], gates or {})
    return Behaviour(
        version=version,
        gates=enabled,
        flush_seconds=(300, 330) if version >= (1, 24) else (60, 90),
        volumes_heed_stable_zone_labels=version >= (1, 19),
        spread_needs_a_domain=version >= (1, 19),
        storage_capacity=version >= (1, 21),
        lost_claims_are_refused=version >= (1, 23),
        spread_counts_ineligible_nodes=(1, 19) <= version < (1, 24),
        empty_spread_selector_counts_nothing=(1, 27) <= version < (1, 38),
        zero_requests_always_fit=version >= (1, 27),
        idle_filters_are_skipped=version >= (1, 27),
        beta_zone_labels_match_stable=version >= (1, 28),
        attachments_count_toward_limits=version >= (1, 32),
        in_tree_volume_limits=version < (1, 32),
        inline_disks_count_as_csi=version >= (1, 25),
        sidecar_host_ports=version >= (1, 34),
        negated_namespace_selectors_match_all=_has_namespace_selector_bug(version, patch),
        resizes_count_by_pod=version >= (1, 37),
        migration_needs_annotation=version < (1, 36),
        missing_drivers_need_opt_in=version >= (1, 36),
        device_claims=version >= (1, 34) and "DynamicResourceAllocation" in enabled,
        devices_as_extended_resources="DRAExtendedResource" in enabled,
        device_pools_span_nodes=version >= (1, 35),
        devices_are_tried_in_order=version >= (1, 36),
        refused_devices_keep_counters=version == (1, 36) and patch in (0, 1, 2),
        all_partitions_panic=version == (1, 36) and patch in (0, 1),
        shared_devices_take_counters=version > (1, 36) or (version == (1, 36) and patch not in (0, 1)),
        distinct_attribute_remembers_one_device=version < (1, 37),
        all_devices_include_full_ones=version >= (1, 37),
        later_alternative_for_all_slips=version < (1, 36),
        fractional_capacity_steps="DRAFractionalCapacityRange" in enabled,
        taint_rules_need_a_selector=version >= (1, 38),
        admin_access_needs_no_capacity=version >= (1, 38),
        constraints_ignore_build_metadata=version >= (1, 38),
        bad_pools_reject_their_node=version >= (1, 38),
        pod_level_requests_are_scored=version >= (1, 38),
        spread_scores_are_rounded=version >= (1, 24),
        spread_skips_pods_without_constraints=version >= (1, 28),
        init_images_are_scored=version >= (1, 30),
        placed_sidecars_are_scored=version >= (1, 32),
        balance_skips_pods_without_requests=version >= (1, 33),
        balance_scores_the_improvement=version >= (1, 36),
        volume_images_are_scored=version >= (1, 36),
        volume_images_raise_the_scale=version >= (1, 37),
        storage_capacity_is_scored="StorageCapacityScoring" in enabled,
        device_preferences_are_scored=version >= (1, 35),
        preemptors_wait_only_for_victims=version >= (1, 27),
        empty_budget_selector_covers_all=version >= (1, 38),
        exclusive_claims_can_be_preempted=version >= (1, 27),
        victims_are_sorted_again=version >= (1, 31),
        a_victim_spends_no_budget_after_a_broken_one=version >= (1, 37),
    )
