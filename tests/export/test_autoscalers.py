"""Findings about Karpenter, and about pods that do not start, are exported whole and leak no name."""

import gzip

import pytest

from pipeline.errors import UserError
from pipeline.export.anonymize import anonymized
from pipeline.export.incident import extract
from pipeline.export.judge import findings_of, substance
from pipeline.export.reproducer.scenario import check_reproducible
from pipeline.sources.files import read_files
from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
from pipeline.store.read.history import History
from tests.support.builders import event_about, node, pod
from tests.support.command import ROOT
from tests.support.history import commit_all
from tests.support.karpenter import Autoscaled, failure, node_claim, pool, starting
from tests.support.replays import audit
from tests.support.scenario import Scenario

WEB = pod("secret-0", "secret-space").owned_by("StatefulSet", "secret").requests(cpu=1)
POOL = pool("secret")
OTHERS = [node(f"secret-{number}").tainted("secret") for number in range(15)]


def nominated_for(*objects):
    nomination = event_about(WEB, "Nominated", "Pod should schedule on: nodeclaim/secret-1", type="Normal")
    return Autoscaled(POOL, *OTHERS).pend(WEB).put(*objects, nomination).wait(620)


def outage():
    play = Autoscaled(POOL, *OTHERS).wait(10)
    play.is_up = False
    return play.pend(WEB).wait(90)


def too_large():
    said = failure(WEB, "no instance type has enough resources, requirements=karpenter.sh/nodepool In [secret]")
    return Autoscaled(POOL, *OTHERS).pend(WEB).put(said).wait(160)


def unstarted(on, *later):
    return Scenario(on, *OTHERS).put(WEB, WEB.on("secret").in_phase("Pending"), *later).wait(130)


def no_image():
    waiting = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "secret"'}
    pulling = WEB.on("secret").in_phase("Pending").set("status.startTime", "2026-03-01T12:00:00Z")
    return unstarted(
        node("secret"), pulling.set("status.containerStatuses", [{"name": "secret", "state": {"waiting": waiting}}])
    )


def no_secret():
    return unstarted(node("secret"), event_about(WEB, "FailedMount", 'secret "secret" not found'))


def no_kubelet():
    return unstarted(node("secret").set("status.conditions", [{"type": "Ready", "status": "Unknown"}]))


# Each with its finding, and words that the anonymized summary keeps.
CASES = {
    "outage": (outage, "autoscaler-down", None, "has not renewed"),
    "no node": (lambda: nominated_for(node_claim("secret-1")), "stuck-scale-up", "not-registered", "is launched"),
    "no agent": (lambda: nominated_for(*starting("secret-1")), "stuck-scale-up", "not-initialized", "startup taint"),
    "too large": (too_large, "stalled-workload", "pending", "instance type"),
    "no image": (no_image, "stalled-workload", "starting", "image"),
    "no secret": (no_secret, "stalled-workload", "starting", "FailedMount"),
    "no kubelet": (no_kubelet, "stalled-workload", "starting", "has not been ready"),
}


def shared(history, kind, path):
    """Return the finding, its incident, the finding that the anonymized file gives, and that file's text."""
    finding = next(each for each in history.findings("default") if each.kind == kind)
    incident = extract(history, finding)
    public = anonymized(incident)
    write_incident(path, IncidentHeader("anonymous", public.finding.id, public.finding.summary, True), public.events)
    (again,) = (each for each in findings_of("anonymous", read_files([str(path)])) if each.id == public.finding.id)
    return finding, incident, again, gzip.decompress(path.read_bytes()).decode()


@pytest.mark.parametrize(("play", "kind", "reason", "words"), CASES.values(), ids=CASES)
def test_a_finding_comes_out_again_without_its_names(play, kind, reason, words, tmp_path):
    commit_all(tmp_path / "store", [event for event in play().events if event.type != "PASSING"])
    finding, incident, again, text = shared(History(tmp_path / "store"), kind, tmp_path / "public.jsonl.gz")
    assert (substance(incident.finding), again.reason) == (substance(finding), reason)
    assert len({event.name for event in incident.events if event.kind == "Node"}) < len(OTHERS)
    assert words in again.summary
    assert "secret" not in text
    with pytest.raises(UserError, match="has no reproducer"):
        check_reproducible(finding)


def test_a_recorded_loop_keeps_its_claims_and_daemon_sets(tmp_path):
    recording = ROOT / "tests/diagnosis/incidents/karpenter-node-too-small-loop/watch.jsonl.gz"
    history = audit(tmp_path / "store", "default", recording)
    finding, incident, again, text = shared(history, "stuck-scale-up", tmp_path / "public.jsonl.gz")
    assert (incident.finding.summary, again.reason) == (finding.summary, "loop")
    assert "Karpenter does not count" in again.summary
    assert [name for name in ("shop", "indexer", "search", "disk-agent", "kwok") if name in text] == []
