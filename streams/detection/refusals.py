"""Controllers that cannot create their pods, as when a quota is used up. No pod shows that, only an Event."""

from msgspec import Struct
from msgspec.structs import replace

from streams.kinds.event import Refusal
from streams.kinds.pod import Pod
from streams.kinds.template import Template
from streams.state import ClusterState
from streams.timestamps import MINUTE

# A controller tries again within 17 minutes, and each failure renews the Event.
_LIFE = 20 * MINUTE


class Refusals(Struct):
    by_controller: dict[str, Refusal] = {}  # by Kind/namespace/name

    def note(self, refusal: Refusal, now: int) -> None:
        self.by_controller = {name: each for name, each in self.by_controller.items() if now - each.last < _LIFE}
        earlier = self.by_controller.get(refusal.controller)
        self.by_controller[refusal.controller] = replace(refusal, first=earlier.first) if earlier else refusal

    def note_new_pod(self, state: ClusterState, pod: Pod) -> None:
        """A controller that is watched tells by its own numbers whether more pods are missing."""
        controller = pod.owner.replace("/", f"/{pod.namespace}/", 1)
        if controller in self.by_controller and not lacks_pods(state, controller):
            del self.by_controller[controller]

    def holds_up(self, state: ClusterState, controller: str, now: int) -> bool:
        """Whether the controller still cannot create a pod, by its own status or by an Event."""
        record, refusal = controller_record(state, controller), self.by_controller.get(controller)
        if record and record.refusal:
            return True
        if record is None and state.tables.get(controller.partition("/")[0]):  # its kind is watched, so it is gone
            return False
        return refusal is not None and now - refusal.last < _LIFE and lacks_pods(state, controller) is not False

    def current(self, state: ClusterState, now: int) -> list[Refusal]:
        return [
            each
            for name, each in sorted(self.by_controller.items())
            if now - each.last < _LIFE and lacks_pods(state, name) is not False
        ]


def controller_record(state: ClusterState, controller: str) -> Template | None:
    kind, _, key = controller.partition("/")
    record = state.tables.get(kind, {}).get(key)
    return record if isinstance(record, Template) else None


def lacks_pods(state: ClusterState, controller: str) -> bool | None:
    """None where the controller is not known."""
    record = controller_record(state, controller)
    if record is None:
        return None
    kind, namespace, name = controller.split("/", 2)
    owner = f"{kind}/{name}"
    own = (pod for pod in state.pods.values() if pod.owner == owner and pod.namespace == namespace)
    return sum(not (pod.finished or pod.terminating) for pod in own) < record.wanted_pods
