"""A small cluster that lives at random, with every filter in play and few enough names that they collide."""

from streams.framework.messages import parse_message
from tests.support import builders as b
from tests.support.scenario import Scenario

NODES, APPS, CLAIMS = ("n1", "n2", "n3", "n4"), ("x", "y"), ("c1", "c2", "c3")
WORDS = {
    "NodeUnschedulable": "node(s) were unschedulable",
    "TaintToleration": "node(s) had untolerated taint(s)",
    "NodeAffinity": "node(s) didn't match Pod's node affinity/selector",
    "NodeResourcesFit": "Insufficient cpu",
    "NodePorts": "node(s) didn't have free ports for the requested pod ports",
    "VolumeRestrictions": "node(s) had no available disk",
    "NodeVolumeLimits": "node(s) exceed max volume count",
    "VolumeBinding": "node(s) had volume node affinity conflict",
    "VolumeZone": "node(s) had no available volume zone",
    "PodTopologySpread": "node(s) didn't match pod topology spread constraints",
    "InterPodAffinity": "node(s) didn't match pod affinity rules",
    "TAS": "Node violates",
}
assert all(not parse_message(f"0/1 nodes are available: 1 {words}.").unknown for words in WORDS.values())


class RandomLife:
    def __init__(self, rng):
        self.rng = rng
        self.names = 0
        version = rng.choice(["1.23", "1.34"])
        nodes = [self.node(name) for name in NODES[:3]]
        self.play = Scenario(*nodes, b.storage_class(), b.namespace("default"), kubernetes_version=version)
        self.play.measure(**dict.fromkeys(NODES, 50))

    def maybe(self, chance):
        return self.rng.random() < chance

    def node(self, name):
        pick = self.rng.choice
        built = b.node(name, zone=pick(["a", "a", "b", "c", None]), cool=pick(["violating", None, None, None]))
        built = built.offers(cpu=pick([2, 4]), pods=pick([3, 110]))
        return built.tainted() if self.maybe(0.2) else built.spec(unschedulable=self.maybe(0.1))

    def pod(self):
        pick = self.rng.choice
        self.names += 1
        built = b.pod(f"p{self.names}", pick(["default", "default", "other"]), app=pick(APPS))
        built = built.requests(cpu=pick([0, 1, 2])).spec(priority=pick([0, 0, 1]))
        key = pick([b.HOST, "zone"])
        scope = pick([{}, {}, {"namespaceSelector": {}}, {"namespaceSelector": {"matchLabels": {"team": "t"}}}])
        spread = {"nodeTaintsPolicy": pick(["Honor", "Ignore"]), "minDomains": pick([1, 1, 3])}
        for change in self.rng.sample(
            [
                lambda pod: pod.avoids(key, scope, app=pick(APPS)),
                lambda pod: pod.joins(key, scope, app=pick(APPS)),
                lambda pod: pod.spreads(key, spread, app=pick(APPS)),
                lambda pod: (
                    pod.spreads("zone", app="x").spreads(b.HOST, app="y")
                    if "topologySpreadConstraints" not in pod["spec"]
                    else pod
                ),
                lambda pod: pod.port(80),
                lambda pod: pod.claims(pick(CLAIMS)),
                lambda pod: pod.under_policy(),
                lambda pod: pod.needs_node(b.expression("cool", "NotIn", "violating")),
                lambda pod: pod.spec(nodeSelector={"zone": "a"}),
                lambda pod: pod.spec(tolerations=[{"operator": "Exists"}]),
            ],
            pick([0, 1, 1, 2]),
        ):
            built = change(built)
        return built

    def some(self, kind, bound=None):
        found = [each for each in self.play.objects.values() if each["kind"] == kind]
        found = [each for each in found if bound in (None, bool(each.at("spec.nodeName")))]
        return self.rng.choice(found) if found else None

    def schedule(self):
        """As a scheduler would, but one that never retries by itself."""
        play, pod = self.play, self.pod()
        play.put(pod)
        nodes = play.processor.explain(f"{pod['metadata']['namespace']}/{pod['metadata']['name']}").nodes
        if fitting := [each.node for each in nodes if each.verdict == "fits"]:
            play.bind(pod, self.rng.choice(fitting))
        else:
            reasons = ", ".join(f"1 {WORDS.get(each.reasons[0].plugin, 'odd')}" for each in nodes)
            play.put(pod.rejected(reasons, len(nodes)))

    def change_pod(self):
        pick = self.rng.choice
        if pod := self.some("Pod", bound=self.maybe(0.6)):
            moves = [pod.labelled(app=pick(APPS)), pod.terminating(), pod.set("status.phase", "Succeeded")]
            if not pod.at("spec.nodeName"):
                moves = [*moves[:1], pod.nominated(pick(NODES)), pod.nominated(None), pod.on(pick(NODES))]
            self.play.put(pick(moves))

    def change_storage(self):
        pick = self.rng.choice
        modes = pick([["ReadWriteOnce"], ["ReadWriteOncePod"]])
        attachment = {
            "nodeName": pick(NODES),
            "attacher": "disks.example.com",
            "source": {"persistentVolumeName": "v1"},
        }
        choices = [
            b.claim(pick(CLAIMS), pick(["v1", "v2", None]), pick([None, None, *NODES[:2]]), modes=modes),
            b.claim(pick(CLAIMS), pick(["v1", "v2"]), modes=modes),
            b.volume(pick(["v1", "v2"]), pick([None, *NODES])),
            b.storage_class(provisioner=pick(["disks.example.com", "kubernetes.io/no-provisioner"])),
            b.csi_node(pick(NODES), pick([0, 1, 2])),
            b.thing("VolumeAttachment", "attached", spec=attachment),
        ]
        self.play.put(pick(choices))

    def step(self):
        play, pick = self.play, self.rng.choice
        rule = [b.above(pick([60, 90]))]
        steps = [
            (8, self.schedule),
            (4, self.change_pod),
            (3, lambda: (gone := self.some("Pod")) and play.delete(gone)),
            (3, lambda: play.put(self.node(pick(NODES)))),
            (
                1,
                lambda: (
                    (gone := self.some(pick(["Node", "TASPolicy", "PersistentVolumeClaim", "PersistentVolume"])))
                    and play.delete(gone)
                ),
            ),
            (4, self.change_storage),
            (1, lambda: play.put(b.namespace(pick(["default", "other"]), team=pick(["t", None])))),
            (1, lambda: play.put(b.policy(**{pick(["dontschedule", "dontschedule", "deschedule"]): rule}))),
            (1, lambda: play.measure(**{name: pick([50, 70, 95]) for name in NODES})),
            (3, lambda: play.wait(pick([1, 3, 12, 25]))),
        ]
        self.rng.choices([action for _, action in steps], [weight for weight, _ in steps])[0]()
