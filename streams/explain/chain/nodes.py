"""Why a node is not in service, or lacks a device: its own conditions, and the agent that should prepare it."""

import re

from msgspec.structs import replace

from streams.api.controllers import DAEMON_SET
from streams.api.node import Node, Taint
from streams.api.node_lifecycle import CLOUD_TAINT, is_being_removed, is_lifecycle_taint, is_startup_taint
from streams.api.pod import Pod, belongs_to_its_node, named_nodes
from streams.api.record import Condition
from streams.explain.chain import Chain, UnschedulablePod, kubectl, nearest_spelling
from streams.explain.node_edits import pods_on
from streams.explain.pools import Suitability
from streams.explain.workloads import Workloads
from streams.framework.daemon_sets import daemon_set_of, taints_against
from streams.link import Link
from streams.plugins.node_affinity import pod_accepts
from streams.plugins.taint_toleration import TaintToleration
from streams.quantity import is_extended
from streams.selectors import describe
from streams.timestamps import MINUTE, format_clock, format_duration, time_or
from streams.verdicts import RESOLVING, STUCK
from streams.wording import as_quote, listed

_NEW_NODE = 3 * MINUTE
_NODES_FOLLOWED = 5
_NO_NETWORK = re.compile(r"network ?(plugin|ready|not ready|unavailable)|\bcni\b", re.IGNORECASE)
_NETWORK_PLUGIN = re.compile(r"cni|calico|cilium|flannel|aws-node|weave|antrea|kindnet|kube-router|canal|ovn|anetd")
_CLOUD_CONTROLLER = re.compile(r"cloud-controller|cloud-provider|cloud-node-manager|\bccm\b")
_DEVICE_PLUGIN = re.compile(r"device-?plugin|gpu-plugin|dp-daemon")
# Words of a taint's or a resource's name that tell nothing about whose it is.
_COMMON_WORDS = frozenset(
    [
        "node",
        "com",
        "io",
        "org",
        "dev",
        "sh",
        "k8s",
        "kubernetes",
        "example",
        "agent",
        "not",
        "ready",
        "startup",
        "ignore",
        "taint",
        "cluster",
        "autoscaler",
        "readiness",
    ]
)
_RELIEF = {
    "DiskPressure": "Free disk space on {}, or give it a larger disk",
    "MemoryPressure": "Find the pods on {} that use more memory than they request",
    "PIDPressure": "Find the pod on {} that starts too many processes",
}


def about_node(chain: Chain, node: Node) -> Link | None:
    """Return why a node is not ready, or keeps a startup taint."""
    if is_being_removed(node):
        return None
    fault = min(node.faults, key=lambda condition: condition.type != "Ready", default=None)
    if fault and (fault.status == "Unknown" or not any(map(is_startup_taint, node.taints))):
        return _unhealthy(chain, node, fault)
    # No agent is given a pod until the cloud's controller is done.
    taint = min(filter(is_startup_taint, node.taints), key=lambda taint: taint.key != CLOUD_TAINT, default=None)
    return about_startup_taint(chain, node, taint) if taint else None


def _unhealthy(chain: Chain, node: Node, fault: Condition) -> Link:
    began = time_or(fault.since or "", 0)
    since = f" since {format_clock(began)}" if began else ""
    state = "has not been ready" if fault.type == "Ready" else f"has had {fault.type}"
    said = fault.message or fault.reason or ""
    text = f"{node.key} {state}{since}{f': {as_quote(said)}' if said else '.'}"
    if fault.status != "Unknown" and _NO_NETWORK.search(f"{fault.type} {said}"):
        link = about_agent(chain, node, _NETWORK_PLUGIN, "network plugin")
        absent = Link("No network plugin's pod can be seen.", "Install a network plugin (CNI)")
        return (link or _unless_new(chain, node, absent)).after(text)
    if fault.type in _RELIEF:
        return Link(text, _RELIEF[fault.type].format(node.key), keeps_remedies=True)
    return (
        Link(text, keeps_remedies=True)
        if fault.status == "Unknown"
        else _unless_new(chain, node, Link("", keeps_remedies=True)).after(text)
    )


def _unless_new(chain: Chain, node: Node, link: Link) -> Link:
    """Return the link, unless the node has only just joined a cluster whose other nodes did come into service."""
    others_started = any(
        not (other.faults or any(map(is_lifecycle_taint, other.taints))) for other in chain.cluster.nodes.values()
    )
    if chain.age(node.created) < _NEW_NODE and others_started:
        return Link(f"It joined only {format_duration(max(chain.age(node.created), 0))} ago.", outlook=RESOLVING)
    return link


def about_startup_taint(chain: Chain, node: Node, taint: Taint) -> Link:
    """Return why the agent or controller that should remove a taint has not."""
    if taint.key == CLOUD_TAINT:
        return _cloud_controller(chain, node).after("A cloud controller manager should remove that taint.")
    words = _own_words(taint.key)
    if link := about_agent(chain, node, re.compile("|".join(words)), "agent") if words else None:
        return link.after("An agent on the node should remove that taint.")
    advice = f"Install or mend the agent that removes {taint.key}"
    return _unless_new(
        chain, node, Link("An agent should remove that taint, and no pod of such an agent can be seen.", advice)
    )


def _own_words(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]{3,}", name.lower()) if word not in _COMMON_WORDS]


def _cloud_controller(chain: Chain, node: Node) -> Link:
    pods = [pod for key, pod in chain.cluster.pods.items() if _CLOUD_CONTROLLER.search(key) and not pod.finished]
    if not pods:
        advice = "Install your cloud's controller manager, or start the kubelets without --cloud-provider=external"
        return _unless_new(chain, node, Link("No pod of one can be seen.", advice))
    pod = min(pods, key=lambda pod: (not pod.ready, pod.key))
    running = Link(f"{pod.key} runs, and has not.", f"Read its log: {kubectl('logs', pod.key)}")
    return chain.follow(pod) or _unless_new(chain, node, running)


def about_agent(chain: Chain, node: Node, name: re.Pattern[str], role: str) -> Link | None:
    """Return why a DaemonSet of such a name has not done its work on the node, or None if there is no such one."""
    cluster = chain.cluster
    pinned = (pod for pod in cluster.pending.values() if belongs_to_its_node(pod) and node.key in named_nodes(pod))
    pods = [pod for pod in (*pods_on(cluster, node.key), *pinned) if name.search(daemon_set_of(pod) or "")]
    if link := next(filter(None, map(chain.follow, pods)), None):
        return link
    if pods:
        running = Link(
            f"The {role}'s pod {pods[0].key} is on the node.", f"Read its log: {kubectl('logs', pods[0].key)}"
        )
        return _unless_new(chain, node, running)
    daemons = (daemon for daemon in chain.daemons if name.search(daemon.key))
    daemon = min(daemons, key=lambda daemon: not pod_accepts(daemon.spec, node), default=None)
    if daemon is None:
        return None
    lead = f"The {role}'s DaemonSet {daemon.key} has no pod on {node.key}"
    if link := kept_off(daemon, node):
        return replace(link, text=f"{lead}, since it {link.text}.")
    if refusal := Workloads(chain.context).refusal_of(f"{DAEMON_SET.name}/{daemon.key}"):
        return Link(f"{lead}. {refusal}")
    return _unless_new(chain, node, Link(f"{lead}."))


def kept_off(daemon: Pod, node: Node) -> Link | None:
    """Return why a DaemonSet makes no pod for a node. The text follows "it"."""
    spec = daemon.spec
    if not pod_accepts(spec, node):
        unmet = tuple(requirement for requirement in spec.node_selector if not requirement.matches(node.labels))
        wanted = (
            spec.node_affinity.nearest_unmet(node.key, node.labels)
            if spec.node_affinity and not unmet
            else describe(unmet)
        )
        return Link(f"selects {wanted}, which {node.key} lacks", "Label the node, or correct the DaemonSet's selector")
    if taints := listed([str(taint) for taint in taints_against(daemon, node)]):
        return Link(f"does not tolerate the taint {taints}", f"Add a toleration for {taints} to the DaemonSet")
    return None


def out_of_service(blocked: UnschedulablePod) -> Link | None:
    """Return why a node that the pod would fit is not in service. One that soon will be comes first."""
    nearest = blocked.pools.nearest if blocked.suitability is Suitability.MEANT else ()
    nodes = [miss.node for miss in nearest if all(reason.plugin == TaintToleration.name for reason in miss.reasons)]
    newest = [node for node in nodes if blocked.chain.age(node.created) < _NEW_NODE]
    links = [link for node in (*nodes[:1], *newest[:_NODES_FOLLOWED]) if (link := about_node(blocked.chain, node))]
    return min(links, key=lambda link: link.outlook != RESOLVING, default=None)


def missing_device(blocked: UnschedulablePod) -> Link | None:
    """Return why the nodes that should offer an extended resource do not."""
    chain, pools = blocked.chain, blocked.pools
    nodes = [miss.node for miss in pools.candidates if miss.suitability is not Suitability.NOT_SELECTED]
    lacking = (name for name in pools.needs if is_extended(name) and not any(it.allocatable.get(name) for it in nodes))
    resource = next(lacking, None)
    if resource is None or not nodes:
        return None
    offered = {name for node in chain.cluster.nodes.values() for name, amount in node.allocatable.items() if amount}
    if resource not in offered and (meant := nearest_spelling(resource, filter(is_extended, offered))):
        return Link(f"The nearest name that a node offers is {meant}.", "Correct the name in its resources")
    words = re.compile("|".join(_own_words(resource)) or "^$")
    intended = [node for node in nodes if resource in node.allocatable or words.search(_marks(node))]
    node = min(
        intended,
        key=lambda node: (resource not in node.allocatable, bool(pools.untolerated(node)), node.key),
        default=None,
    )
    if node is None:
        return None
    vendor = "|".join(_own_words(resource.partition("/")[0])) or "^$"
    plugins = re.compile(rf"(?=.*(?:{vendor})).*(?:{_DEVICE_PLUGIN.pattern})"), _DEVICE_PLUGIN
    links = filter(None, (about_agent(chain, node, plugin, "device plugin") for plugin in plugins))
    absent = Link(
        "No device plugin's DaemonSet can be seen.", f"Install the driver and the device plugin for {resource}"
    )
    link = (next(links, None) or absent).after(f"{node.key} looks meant to have {resource}, and reports none.")
    if taints := [str(taint) for taint in pools.untolerated(node) if not is_lifecycle_taint(taint)]:
        return replace(
            link, text=f"{link.text} The pod itself does not tolerate {listed(taints)} there.", outlook=STUCK
        )
    return link


def _marks(node: Node) -> str:
    """Return the texts that tell what a node is for."""
    labels = (f"{key}={value}" for key, value in node.labels.items() if value != "false")
    return " ".join((node.key, *labels, *map(str, node.taints))).lower()
