"""What `what-if` prints. Its JSON fields are public."""

from msgspec import Struct


class Placed(Struct, frozen=True):
    pod: str
    node: str
    was_pending: bool  # before the changes


class Unplaced(Struct, frozen=True):
    pod: str
    diagnosis: str
    was_pending: bool
    same_as: str | None = None  # an earlier pod in the list with the same diagnosis


class Blocked(Struct, frozen=True):
    pod: str
    budget: str


class NeedsNode(Struct, frozen=True):
    pod: str
    pool: str  # the NodePool that would start a node for it


class Outcome(Struct, frozen=True):
    placed: list[Placed]
    stranded: list[Unplaced]
    blocked: list[Blocked]
    unknown: list[Unplaced]
    notes: list[str]  # what was changed, and what could not be seen
    unchecked: list[str] = []  # those of `unknown` that come from a manifest
    needs_node: list[NeedsNode] = []
    context: str | None = None  # the kubeconfig's, where the answer comes from a live cluster

    @property
    def does_harm(self) -> bool:
        return bool(self.blocked or self.unchecked) or any(not pod.was_pending for pod in self.stranded)
