"""Holds a warning against the scheduler's own log and the soak's own recording. It uses nothing of the fit model.

Each rule returns why the warning is true, or raises Refuted or Unconfirmed.
"""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from pipeline.lab.manifests import ZONE, key_of
from streams.quantity import parse_quantity
from streams.timestamps import SECOND, format_clock, parse_time
from tests.soak.scheduler_log import ATTEMPT, BOUND, MOVED, PREEMPTED, REJECTED, SEEN

SELECTED_NODE = "volume.kubernetes.io/selected-node"
GRACE, MINUTE = 20 * SECOND, 60 * SECOND
LAG = 2 * SECOND  # between two watchers' sight of one change


class Refuted(Exception):
    pass


class Unconfirmed(Exception):
    pass


class Ruling(NamedTuple):
    verdict: str  # "confirmed", "refuted" or "unconfirmed"
    why: str


def _require(holds, otherwise):
    if not holds:
        raise Refuted(otherwise)


def _is_live(pod):
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def _owner(pod):
    return next((owner["name"] for owner in pod["metadata"].get("ownerReferences", ())), None)


def _cpu(pod):
    asked = (each.get("resources", {}).get("requests", {}).get("cpu", "0") for each in pod["spec"]["containers"])
    return sum(map(parse_quantity, asked))


def _claims(pod):
    volumes = pod["spec"].get("volumes", ())
    names = (each["persistentVolumeClaim"]["claimName"] for each in volumes if "persistentVolumeClaim" in each)
    return [f"{pod['metadata']['namespace']}/{name}" for name in names]


def _are_twins(one, other):
    def needs(pod):
        spec = {name: value for name, value in pod["spec"].items() if name != "nodeName"}
        return pod["metadata"]["namespace"], pod["metadata"].get("labels"), spec

    return needs(one) == needs(other)


class Referee:
    """Rules on one finding."""

    def __init__(self, finding, recording, log):
        self._finding, self._recording, self._log = finding, recording, log
        self._since, self._detected = parse_time(finding.since), parse_time(finding.detected_at)
        self._pod = finding.pod and recording.at("Pod", finding.pod, self._detected - LAG // 4)

    def ruling(self):
        rule = getattr(self, self._finding.kind.replace("-", "_"), None)
        try:
            if rule is None:
                raise Unconfirmed("the soak plays no such fault")
            return Ruling("confirmed", rule())
        except Refuted as why:
            return Ruling("refuted", str(why))
        except Unconfirmed as why:
            return Ruling("unconfirmed", str(why))

    def requeue_miss(self):
        self._require_pending()
        _require(not self._said(ATTEMPT, after=self._since + LAG), "the scheduler tried the pod after the change")
        last = (self._said(ATTEMPT, MOVED) or [None])[-1]
        _require(last, "the scheduler had not tried the pod yet")
        _require(last.topic == MOVED, f"its attempt of {format_clock(last.time)} had not failed")
        queue = last.values["queue"]
        _require(queue == "Unschedulable", f"it was in the {queue} queue from {format_clock(last.time)}")
        later = self._log.about(f"Pod/{self._finding.pod}", MOVED, ATTEMPT, REJECTED, BOUND, after=self._detected)
        if later and later[0].topic == ATTEMPT:
            raise Unconfirmed("the log does not say when the pod was queued for its next attempt")
        resolved = parse_time(self._finding.resolved_at) if self._finding.resolved_at else self._recording.end
        for binding in self._log.bound_to(self._finding.node, self._since):
            key = binding.values["pod"]
            versions = self._recording.during("Pod", key, binding.time - LAG, binding.time + LAG)
            is_twin = any(pod and _are_twins(pod, self._pod) for pod in versions)
            if key != self._finding.pod and binding.time <= resolved + LAG and is_twin:
                return f"it was not requeued, and its twin {key} was bound to that node"
        outcome = next((said for said in later if said.topic in (REJECTED, BOUND)), None)
        if outcome and outcome.topic == BOUND:
            return f"it was not requeued until {format_clock(later[0].time)}, and was then bound"
        raise Unconfirmed("it was not requeued, but neither it nor a twin was then bound")

    def stale_cache(self):
        self._require_pending()
        _require(self._said(REJECTED), "the scheduler never rejected the pod")
        kind, _, key = (self._finding.cause or "").partition("/")
        if kind not in ("Pod", "Node"):
            raise Unconfirmed("the log does not say which changes of that kind the scheduler saw")
        rejected = self._said(REJECTED)[-1].time
        changes = [time for time in self._recording.times(kind, key) if time <= rejected]
        _require(changes, f"{self._finding.cause} did not change before the rejection")
        seen = self._log.about(self._finding.cause, SEEN, after=changes[-1] - LAG, until=rejected)
        if self._recording.at(kind, key, rejected) is None:
            seen = [said for said in seen if said.message.startswith("Delete")]
        _require(not seen, f"the scheduler saw the last change of {self._finding.cause}")
        return f"the scheduler's log lacks the change of {format_clock(changes[-1])}"

    def never_tried(self):
        versions = self._recording.during("Pod", self._finding.pod, self._detected - MINUTE + LAG, self._detected)
        _require(all(pod and not pod["spec"].get("schedulingGates") for pod in versions), "it was new or gated")
        born = parse_time(self._pod["metadata"]["creationTimestamp"])
        _require(not self._said(ATTEMPT, after=born), "the scheduler tried the pod")
        _require(not self._said(SEEN, after=born), "the scheduler had the pod, which waited in its queue")
        return "the scheduler's log never names the pod"

    def bad_placement(self):
        bound = self._log.about(f"Pod/{self._finding.pod}", BOUND)
        _require(not bound, "the scheduler's own filters passed the pod on that node")
        raise Unconfirmed("something else bound the pod, which nothing in the soak does")

    def kubelet_rejection(self):
        _require(self._said(BOUND), "the scheduler did not bind the pod")
        versions = self._recording.during("Pod", self._finding.pod, self._since - LAG, self._detected)
        failed = [pod for pod in versions if pod and pod["status"].get("phase") == "Failed"]
        _require(any(pod["status"].get("reason") == self._finding.reason for pod in failed), "it did not fail so")
        _require(not any(pod["status"].get("containerStatuses") for pod in failed), "it had been admitted")
        return f"the scheduler bound it, and the kubelet failed it with {self._finding.reason}"

    def volume_overcommit(self):
        for time in (self._detected - GRACE + LAG, self._detected - LAG):
            node = self._recording.at("CSINode", self._finding.node, time) or {}
            limits = [each.get("allocatable", {}).get("count") for each in node.get("spec", {}).get("drivers") or ()]
            claims = {claim for pod in self._pods_on(self._finding.node, time) for claim in _claims(pod)}
            _require(
                any(limit is not None and len(claims) > limit for limit in limits), "the volumes were in the limit"
            )
        return f"its pods had {len(claims)} claims for a limit of {limits[0]}"

    def rollout_skew(self):
        namespace, name = self._finding.cause.split("/")[1:]

        def replicas(time):
            pods = self._recording.every("Pod", time)
            return [pod for pod in pods if pod["metadata"]["namespace"] == namespace and pod["spec"].get("nodeName")]

        new = [pod for pod in replicas(self._detected) if _owner(pod) == name]
        _require(new, "the ReplicaSet has no bound pod")
        placed = max((said.time for pod in new for said in self._said(ATTEMPT, pod=key_of(pod))), default=0)
        app = name.rpartition("-")[0]
        first = min((said.time for pod in new for said in self._said(ATTEMPT, pod=key_of(pod))), default=0)
        old = [pod for pod in replicas(first) if (_owner(pod) or name) != name and _owner(pod).startswith(f"{app}-")]
        _require(old, "no old replica was there to be counted")
        as_placed = [pod for pod in replicas(min(placed + LAG, self._detected)) if _owner(pod) == name]
        as_placed = list({key_of(pod): pod for pod in as_placed + new}.values())
        for constraint in new[0]["spec"].get("topologySpreadConstraints", ()):
            if constraint["whenUnsatisfiable"] == "DoNotSchedule" and not constraint.get("matchLabelKeys"):
                key = constraint.get("topologyKey", ZONE)
                skew = min(self._skew(new, key, self._detected), self._skew(as_placed, key, placed))
                if skew > constraint["maxSkew"]:
                    return f"the skew was {skew} as the last replica was placed, and stayed"
        raise Refuted("the replicas were within maxSkew, now or when the last was placed")

    def stuck_preemption(self):
        self._require_pending()
        if self._finding.reason == "loop":
            attempts = {self._said(ATTEMPT, until=said.time)[-1].time for said in self._said(PREEMPTED)}
            _require(len(attempts) >= 3, f"it preempted in {len(attempts)} attempts")
            return f"it preempted in {len(attempts)} attempts"
        return self._victim_stuck() if self._finding.reason == "victim-stuck" else self._stale_nomination()

    def stuck_volume(self):
        node, start = self._finding.cause.removeprefix("Node/"), self._detected - GRACE + LAG
        _require(not any(self._recording.during("Node", node, start, self._detected - LAG)), "the node was there")
        for key in _claims(self._pod):
            claim = self._recording.at("PersistentVolumeClaim", key, self._detected - LAG)
            selected = claim and claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
            if selected == node and not claim["spec"].get("volumeName"):
                return f"the claim {key} still selected that node"
        raise Refuted("no unbound claim of the pod selected that node")

    def scheduler_down(self):
        renewals = [*self._recording.times("Lease", "kube-system/kube-scheduler"), self._recording.end]
        for last, following in pairwise(renewals):
            if last < self._detected <= following + LAG:
                lease = self._recording.at("Lease", "kube-system/kube-scheduler", last)
                if self._detected - last > lease["spec"]["leaseDurationSeconds"] * SECOND:
                    return f"the Lease was not renewed after {format_clock(last)}"
        raise Refuted("the Lease was renewed in time")

    def _victim_stuck(self):
        victim = self._recording.at("Pod", self._finding.cause.removeprefix("Pod/"), self._detected - LAG)
        _require(victim and "deletionTimestamp" in victim["metadata"], "the victim was not terminating")
        _require(key_of(victim) in [said.values["victim"] for said in self._said(PREEMPTED)], "it was not its victim")
        overdue = self._detected - parse_time(victim["metadata"]["deletionTimestamp"])
        _require(overdue >= MINUTE - LAG, "the victim was not a minute overdue")
        return f"its victim was {overdue // SECOND} s overdue"

    def _stale_nomination(self):
        name, start = self._finding.node, self._detected - MINUTE + LAG
        versions = self._recording.during("Pod", self._finding.pod, start, self._detected - LAG)
        _require(
            all(pod and pod["status"].get("nominatedNodeName") == name for pod in versions), "it was not nominated"
        )
        for time in (start, self._detected - LAG):
            node = self._recording.at("Node", name, time)
            staying = [pod for pod in self._pods_on(name, time) if "deletionTimestamp" not in pod["metadata"]]
            room = node and parse_quantity(node["status"]["allocatable"]["cpu"]) - sum(map(_cpu, staying))
            if node and not node["spec"].get("unschedulable") and room >= _cpu(self._pod):
                raise Unconfirmed("its node had cpu for it once the victims were gone")
        others = [pod for pod in self._recording.every("Pod", self._detected) if not pod["spec"].get("nodeName")]
        _require(len(others) > 1, "no other pod was waiting")
        return "its node lacked room for it even with every victim gone, while other pods waited"

    def _said(self, *topics, pod=None, after=0, until=None):
        """By default of the finding's pod, up to the finding."""
        subject = f"Pod/{pod or self._finding.pod}"
        return self._log.about(subject, *topics, after=after, until=until or self._detected)

    def _require_pending(self):
        _require(self._pod and not self._pod["spec"].get("nodeName"), "the pod was not pending")

    def _pods_on(self, node, time):
        pods = self._recording.every("Pod", time)
        return [pod for pod in pods if pod["spec"].get("nodeName") == node and _is_live(pod)]

    def _skew(self, pods, key, time):
        wanted = pods[0]["spec"].get("nodeSelector", {}).items()
        labels = [
            (node["metadata"]["name"], node["metadata"]["labels"]) for node in self._recording.every("Node", time)
        ]
        domains = {name: own[key] for name, own in labels if key in own and wanted <= own.items()}
        counts = Counter(dict.fromkeys(domains.values(), 0))
        counts.update(domains[node] for pod in pods if (node := pod["spec"]["nodeName"]) in domains)
        return max(counts.values()) - min(counts.values())
