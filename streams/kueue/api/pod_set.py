"""A Workload's pod sets, each a number of pods from one template."""

from typing import Any, Final

import msgspec
from msgspec import Struct, field

from streams.api.fields import AMOUNTS, NODE_SELECTOR, Fields, project
from streams.api.pod.fields import REQUIRED, RULE_FIELDS
from streams.api.pod.spec import PodSpec
from streams.api.shared import Shared
from streams.quantity import Quantity, parse_quantity

_RESOURCES: Fields = {"requests": AMOUNTS, "limits": AMOUNTS}
_CONTAINER: Fields = {"resources": _RESOURCES, "restartPolicy": "constant"}
# All that admission reads of a pod's spec.
SPEC_FIELDS: Final[Fields] = {
    "nodeSelector": RULE_FIELDS["nodeSelector"],
    "tolerations": RULE_FIELDS["tolerations"],
    "affinity": {"nodeAffinity": {REQUIRED: NODE_SELECTOR}},
    "containers": [_CONTAINER],
    "initContainers": [_CONTAINER],
    "resources": _RESOURCES,
    "overhead": AMOUNTS,
    "runtimeClassName": "class",
    "resourceClaims": [{}],
}


class Resources(Struct):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        for quantity in (*self.requests.values(), *self.limits.values()):
            parse_quantity(quantity)


class Container(Struct, rename="camel", omit_defaults=True):
    resources: Resources = field(default_factory=Resources)
    restart_policy: str | None = None


class ResourceSpec(Struct, rename="camel", omit_defaults=True):
    """The part of a pod's spec from which its requests follow."""

    containers: list[Container] = []
    init_containers: list[Container] = []
    resources: Resources | None = None
    overhead: dict[str, Quantity] = {}
    runtime_class_name: str = ""
    resource_claims: list[Any] = []

    def requested_names(self) -> set[str]:
        """Return the resources of which some container asks for more than nothing."""
        amounts = (container.resources.limits | container.resources.requests for container in self.containers)
        return {name for requests in amounts for name, quantity in requests.items() if parse_quantity(quantity)}


class PodSetTemplate(Shared):
    __slots__ = ("resources", "spec")

    def __init__(self, source: bytes) -> None:
        super().__init__(source)
        self.spec = PodSpec.of(source)
        self.resources = msgspec.json.decode(source, type=ResourceSpec)


def template_of(pod_spec: dict[str, Any]) -> PodSetTemplate:
    return PodSetTemplate.of(msgspec.json.encode(project(pod_spec, SPEC_FIELDS)))


class PodSet(Struct, frozen=True, array_like=True):
    name: str
    count: int  # without the pods that have finished
    min_count: int  # with which it may be admitted
    template: PodSetTemplate
    # Of all its pods, as Kueue counted them at its last attempt. Its configuration may drop or convert resources.
    counted: tuple[tuple[str, int], ...] | None = None
