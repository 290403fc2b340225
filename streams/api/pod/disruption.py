"""The reasons of a pod's DisruptionTarget condition, which says how the pod is being removed."""

from typing import Final

BY_EVICTION_API: Final = "EvictionByEvictionAPI"
BY_GARBAGE_COLLECTOR: Final = "DeletionByPodGC"
BY_KUBELET: Final = "TerminationByKubelet"
BY_TAINT: Final = "DeletionByTaintManager"
BY_TAINT_OF_DEVICE: Final = "DeletionByDeviceTaintManager"
