"""What the code asks of a policy engine that acts as a scheduler extender, or by labelling nodes."""

from typing import Any, Protocol

from msgspec import Raw

from streams.kinds.pod import Pod
from streams.kinds.policy import Policy


class PolicyEngine(Protocol):
    kind: str  # of its policy objects, whose record is a Policy
    plugin: str  # its name in a verdict's reasons
    rejection: str  # its words in the scheduler's message
    resource: str  # the extended resource that makes the scheduler call it, and that no node has
    # The anonymizer keeps these, since the engine knows a label by them.
    label_keys: tuple[str, ...]
    label_values: tuple[str, ...]
    label_prefix: str  # of the keys of the form PREFIX + POLICY + "/" + NAME

    def policy_named_by(self, pod: Pod) -> str | None:
        """The key of the policy that the pod asks for."""

    def policy_behind(self, key: str, value: str) -> str | None:
        """The name of the policy that would have put this label on a node."""

    def metrics_named_in(self, policy: Raw) -> frozenset[str]:
        """The node metrics to poll for a policy object, which may be malformed."""

    def spec_of(self, policy: Policy) -> dict[str, Any]:
        """A spec that reads as this policy, for an export of a revision that the log no longer holds."""
