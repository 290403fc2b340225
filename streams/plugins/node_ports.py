"""No two pods on a node may use one host port."""

from collections.abc import Sequence

from streams.api.node import Node
from streams.api.pod import Pod
from streams.api.pod.resources import ANY_ADDRESS, HostPort
from streams.plugins.interface import CycleState, Filter
from streams.verdicts import Reason
from streams.wording import name_some


def _ports(pod: Pod, state: CycleState) -> tuple[HostPort, ...]:
    pod_resources = pod.resources
    return (
        pod_resources.ports + pod_resources.sidecar_ports if state.behaviour.sidecar_host_ports else pod_resources.ports
    )


def _entry(port: HostPort) -> tuple[str, str, int]:
    return port.address or ANY_ADDRESS, port.protocol or "TCP", port.port


class NodePorts(Filter[HostPort]):
    name = "NodePorts"
    phrases = (r"node\(s\) didn't have free ports.*",)
    reads = ("Node", "Pod")
    local = True
    yields_to_preemption = True

    @classmethod
    def applies(cls, state: CycleState) -> bool:
        return bool(_ports(state.pod, state))

    def obstacles(self, node: Node) -> list[HostPort]:
        return [port for port in _ports(self.pod, self.state) if self._holders(port, node)]

    def minds(self, other: Pod) -> bool:
        return bool(_ports(other, self.state))

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[HostPort]:
        # The scheduler keeps a node's ports as a set. So if two pods were given the same one, past any scheduler,
        # taking one off frees it, until a pod that has it is put back or is nominated.
        freed = {_entry(port) for other in gone for port in _ports(other, self.state)}
        taken = [
            port
            for other in self.state.neighbours(node.key)
            if self.minds(other) and other not in gone
            for port in _ports(other, self.state)
            if _entry(port) not in freed or other.spec.priority < self.pod.spec.priority or not other.node
        ]
        return [port for port in _ports(self.pod, self.state) if any(map(port.collides, taken))]

    def describe(self, obstacle: HostPort, node: Node) -> Reason:
        port = f"{obstacle.port}/{obstacle.protocol}"
        holders = tuple(sorted(self._holders(obstacle, node)))
        return Reason(self.name, f"host port {port} is taken", f"move {name_some(holders)}", holders=holders)

    def _holders(self, port: HostPort, node: Node) -> list[str]:
        return [
            other.key
            for other in self.state.neighbours(node.key)
            if (other.resources.ports or other.resources.sidecar_ports)
            and any(map(port.collides, _ports(other, self.state)))
        ]
