"""Detects that a pod's unbound claim is pinned to a node that no longer exists, so no volume will be made for it."""

from collections.abc import Collection

from streams.api.pod import Pod
from streams.api.storage.persistent_volume_claim import SELECTED_NODE, Claim
from streams.cache.changes import Change
from streams.detectors.sustained_condition import Episode, EpisodeState, SustainedCondition
from streams.projections.causes import cause_of
from streams.projections.open_findings import Draft
from streams.projections.scheduler_log import rejection_entry
from streams.timestamps import format_clock


class StuckVolume(SustainedCondition[EpisodeState]):
    """The detector of pods that wait too long for a volume. Its keys are pods."""

    name = finding_kind = "stuck-volume"
    state_type = EpisodeState
    kinds = reads = ("Pod", "Node", "PersistentVolumeClaim")

    def on_change(self, change: Change) -> None:
        new, episodes = change.new, self.state.episodes
        keys: Collection[str] = ()
        if change.kind == "Pod":
            if change.key in episodes or (isinstance(new, Pod) and new.claims and not new.node):
                keys = (change.key,)
        elif change.kind == "PersistentVolumeClaim":
            keys = [key for key in self.cluster.claim_users.get(change.key, ()) if key in self.cluster.pending]
        elif new is None:
            keys = self.cluster.assumed_pods  # every pod whose claim has a selected node
        elif change.old is None:
            keys = episodes
        for key in sorted(keys):
            self.review(key)

    def ending(self, key: str) -> str | None:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.terminating:
            return "The pod was deleted."
        if not pod.is_pending:
            return "The pod is no longer pending."
        return None if self._pinned_claim(pod) else "The claim is no longer pinned to a missing node."

    def _pinned_claim(self, pod: Pod) -> Claim | None:
        cluster = self.cluster
        for claim in filter(None, map(cluster.claims.get, pod.claims)):
            has_volume = claim.volume or claim.key in cluster.reserved_volumes
            if (
                claim.selected_node
                and claim.selected_node not in cluster.nodes
                and not (has_volume or claim.terminating)
            ):
                return claim
        return None

    def judge(self, key: str, episode: Episode) -> None:
        context, pod = self.context, self.cluster.pods[key]
        claim = self._pinned_claim(pod)
        assert claim
        node, (namespace, _, name) = claim.selected_node, claim.key.partition("/")
        deletion = next((change for change in self.cluster.changes.since(0, ["Node"]) if change.key == node), None)
        # It may exist unseen: a log that starts mid-life lacks quiet nodes, and an audit policy may leave out all.
        if deletion is None and ("Node" in context.watches.partial or not self.cluster.nodes):
            return
        evidence = [
            (episode.since, f"The claim {claim.key} is unbound, and its selected node is {node}."),
            (context.now, f"There is no node {node}, and the claim still selects it."),
        ]
        gone = "no longer exists"
        if deletion and not deletion.listed:
            evidence.insert(0, (deletion.time, cause_of(deletion).sentence))
            gone = f"was deleted at {format_clock(deletion.time)}"
        if pod.rejection:
            evidence.append(rejection_entry(context.now, pod))
        draft = Draft(
            self.finding_kind,
            "warning",
            f"{claim.uid} {context.deduplicator.version_of('PersistentVolumeClaim', claim.key)}",
            episode.since,
            f"Pod {key} cannot be placed: its claim {claim.key} is pinned to node {node}, which {gone}.",
            f"Remove the claim's selected-node annotation: kubectl annotate pvc -n {namespace} {name} {SELECTED_NODE}-"
            ". The scheduler then chooses another node. Deleting the pod does not help, since the claim outlives it.",
            evidence,
            cause=f"Node/{node}",
            recap=f"Pod {key} could not be placed: its claim {claim.key} was pinned to node {node}, which was gone.",
            follow_up="If this recurs, upgrade the provisioner: it should remove the annotation when the node goes.",
        )
        self.report(key, draft, pod, pod.uid)
