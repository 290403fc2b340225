"""No two pods on a node may use one host port."""

from collections.abc import Sequence

from streams.fit.filter import Filter, Subject, name_some
from streams.kinds.node import Node
from streams.kinds.pod import Pod
from streams.kinds.pod_footprint import ANY_ADDRESS, HostPort
from streams.verdicts import Reason


def _ports(pod: Pod, subject: Subject) -> tuple[HostPort, ...]:
    footprint = pod.footprint
    return footprint.ports + footprint.sidecar_ports if subject.behaviour.sidecar_host_ports else footprint.ports


def _entry(port: HostPort) -> tuple[str, str, int]:
    return port.address or ANY_ADDRESS, port.protocol or "TCP", port.port


class NodePorts(Filter[HostPort]):
    name = "NodePorts"
    phrases = (r"node\(s\) didn't have free ports.*",)
    reads = ("Node", "Pod")
    local = True
    yields_to_preemption = True

    @classmethod
    def applies(cls, subject: Subject) -> bool:
        return bool(_ports(subject.pod, subject))

    def obstacles(self, node: Node) -> list[HostPort]:
        return [port for port in _ports(self.pod, self.subject) if self._holders(port, node)]

    def minds(self, other: Pod) -> bool:
        return bool(_ports(other, self.subject))

    def obstacles_without(self, node: Node, gone: Sequence[Pod]) -> list[HostPort]:
        # The scheduler keeps a node's ports as a set. So if two pods were given the same one, past any scheduler,
        # taking one off frees it, until a pod that has it is put back or is nominated.
        freed = {_entry(port) for other in gone for port in _ports(other, self.subject)}
        taken = [
            port
            for other in self.subject.neighbours(node.key)
            if self.minds(other) and other not in gone
            for port in _ports(other, self.subject)
            if _entry(port) not in freed or other.rules.priority < self.pod.rules.priority or not other.node
        ]
        return [port for port in _ports(self.pod, self.subject) if any(map(port.collides, taken))]

    def describe(self, obstacle: HostPort, node: Node) -> Reason:
        port = f"{obstacle.port}/{obstacle.protocol}"
        holders = tuple(sorted(self._holders(obstacle, node)))
        return Reason(self.name, f"host port {port} is taken", f"move {name_some(holders)}", holders=holders)

    def _holders(self, port: HostPort, node: Node) -> list[str]:
        return [
            other.key
            for other in self.subject.neighbours(node.key)
            if (other.footprint.ports or other.footprint.sidecar_ports)
            and any(map(port.collides, _ports(other, self.subject)))
        ]
