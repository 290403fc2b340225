"""Writes the demo's made-up recording of Karpenter: `python -m tests.support.demo_recording`.

A Deployment is scaled from one replica to three. Its NodePool's limit leaves room for only one more node.
"""

import gzip
import json

from streams import events
from streams.timestamps import format_time
from tests.support.builders import controller, namespace, pod
from tests.support.command import ROOT
from tests.support.karpenter import Autoscaled, in_service, node_claim, pool, stamp

PATH = ROOT / "examples" / "autoscaler" / "watch.jsonl.gz"
_REPLICA_SET = "checkout-6d4f"
_LINE_TYPES = {events.LISTED: "ADDED", events.ADDED: "ADDED", events.MODIFIED: "MODIFIED"}


def _replica(suffix):
    named = pod(f"{_REPLICA_SET}-{suffix}", "shop", app="checkout").set("metadata.creationTimestamp", stamp(-500))
    return named.owned_by("ReplicaSet", _REPLICA_SET).requests(cpu=3)


def _controllers(replicas):
    template = _replica("")
    return (
        controller("Deployment", "checkout", template, replicas=replicas),
        controller("ReplicaSet", _REPLICA_SET, template, ("Deployment", "checkout"), replicas=replicas),
    )


def _play():
    running = _replica("a").on("node-general-1").in_phase("Running")
    play = Autoscaled(namespace("shop"), pool(cpu=8), *in_service("general-1"), *_controllers(1), running).wait(10)
    play.put(*_controllers(3))
    for waiting in (_replica("b"), _replica("c")):
        waiting = waiting.set("metadata.creationTimestamp", stamp(10))
        play.reject(waiting, "1 Insufficient cpu, 1 node(s) had untolerated taint(s)", nodes=2)
    return play.wait(2).put(node_claim("general-2", created=12, asks=3)).wait(40)


def _lines():
    for event in _play().events:
        if event.type in _LINE_TYPES:
            written = json.loads(bytes(event.object))
            written["kind"] = written["kind"].removeprefix("Karpenter")
            yield json.dumps({"time": format_time(event.time), "type": _LINE_TYPES[event.type], "object": written})


if __name__ == "__main__":
    PATH.write_bytes(gzip.compress("".join(f"{line}\n" for line in _lines()).encode(), mtime=0))
