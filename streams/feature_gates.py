"""The feature gates that change where kube-scheduler puts a pod, or how it shows that, and their defaults."""

from collections.abc import Mapping
from typing import Final, NamedTuple


class Gate(NamedTuple):
    """A feature gate's history, in minor releases of Kubernetes 1."""

    added: int
    on_by_default: int | None = None
    locked: int | None = None  # from then on it cannot be turned off


GATES: Final = {
    "DRAAdminAccess": Gate(32, 34, 36),
    "DRAConsumableCapacity": Gate(34, 36),
    "DRADerivedAttributes": Gate(37),
    "DRADeviceBindingConditions": Gate(34, 36),
    "DRADeviceCompatibilityGroups": Gate(37),
    "DRADeviceTaintRules": Gate(35, 37, 38),
    "DRADeviceTaints": Gate(33, 36, 37),
    "DRAExtendedResource": Gate(34, 36, 37),
    "DRAFractionalCapacityRange": Gate(37, 37),
    "DRAListTypeAttributes": Gate(36, 38),
    "DRANodeAllocatableResources": Gate(36, 38),
    "DRAOptionalNodeOperations": Gate(37, 38),
    "DRAPartitionableDevices": Gate(33, 36),
    "DRAPrioritizedList": Gate(33, 34, 37),
    "DRAWorkloadResourceClaims": Gate(36),
    "DynamicResourceAllocation": Gate(26, 34, 35),
    "NodeDeclaredFeatures": Gate(35, 36, 37),
    "NominatedNodeNameForExpectation": Gate(34, 35),
    "StorageCapacityScoring": Gate(33, 37),
    "TaintTolerationComparisonOperators": Gate(35),
    "VolumeLimitScaling": Gate(35, 37),
}


def enabled_gates(minor: int, given: Mapping[str, bool]) -> frozenset[str]:
    """Return the gates that are on.

    `given` is as kube-scheduler's --feature-gates, and may name AllAlpha, AllBeta or other gates.
    """

    def is_enabled(name: str, gate: Gate) -> bool:
        if minor < gate.added:
            return False
        if gate.locked is not None and minor >= gate.locked:
            return True
        default = gate.on_by_default is not None and minor >= gate.on_by_default
        return given.get(name, given.get("AllBeta" if default else "AllAlpha", default))

    return frozenset(name for name, gate in GATES.items() if is_enabled(name, gate))
