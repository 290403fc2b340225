"""Controllers that cannot create their pods, as when a quota is used up. No pod shows that, only an Event."""

from msgspec import Struct
from msgspec.structs import replace

from streams.api.controllers import Controller
from streams.api.event import FailedCreate
from streams.api.pod import Pod
from streams.cache.cluster import ClusterState
from streams.timestamps import MINUTE

# A controller tries again within 17 minutes, and each failure renews the Event.
_LIFE = 20 * MINUTE


class FailedCreates(Struct):
    by_controller: dict[str, FailedCreate] = {}  # by Kind/namespace/name

    def note(self, refusal: FailedCreate, now: int) -> None:
        self.by_controller = {
            name: refusal for name, refusal in self.by_controller.items() if now - refusal.last < _LIFE
        }
        earlier = self.by_controller.get(refusal.controller)
        self.by_controller[refusal.controller] = replace(refusal, first=earlier.first) if earlier else refusal

    def note_new_pod(self, cluster: ClusterState, pod: Pod) -> None:
        """Note that a controller has made a pod.

        A controller that is watched tells by its own numbers whether more pods are missing.
        """
        controller = pod.owner.replace("/", f"/{pod.namespace}/", 1)
        if controller in self.by_controller and not lacks_pods(cluster, controller):
            del self.by_controller[controller]

    def holds_up(self, cluster: ClusterState, controller: str, now: int) -> bool:
        """Return whether the controller still cannot create a pod, by its own status or by an Event."""
        record, refusal = controller_record(cluster, controller), self.by_controller.get(controller)
        if record and record.refusal:
            return True
        if record is None and cluster.tables.get(controller.partition("/")[0]):  # its kind is watched, so it is gone
            return False
        return refusal is not None and now - refusal.last < _LIFE and lacks_pods(cluster, controller) is not False

    def current(self, cluster: ClusterState, now: int) -> list[FailedCreate]:
        return [
            refusal
            for name, refusal in sorted(self.by_controller.items())
            if now - refusal.last < _LIFE and lacks_pods(cluster, name) is not False
        ]


def controller_record(cluster: ClusterState, controller: str) -> Controller | None:
    kind, _, key = controller.partition("/")
    record = cluster.tables.get(kind, {}).get(key)
    return record if isinstance(record, Controller) else None


def lacks_pods(cluster: ClusterState, controller: str) -> bool | None:
    """Return whether the controller has fewer pods than it wants, or None where it is not known."""
    record = controller_record(cluster, controller)
    if record is None:
        return None
    kind, namespace, name = controller.split("/", 2)
    owner = f"{kind}/{name}"
    own = (pod for pod in cluster.pods.values() if pod.owner == owner and pod.namespace == namespace)
    return sum(not (pod.finished or pod.terminating) for pod in own) < record.wanted_pods
