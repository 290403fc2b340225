"""Exports stay small, and true, where the cluster is large or the story long."""

import msgspec
import pytest

from pipeline.errors import UserError
from pipeline.export.anonymize import anonymized
from pipeline.export.incident import extract
from pipeline.export.judge import findings_of, substance
from pipeline.export.reproducer import write_reproducer
from pipeline.store.read.history import History
from pipeline.store.write.retention import Retention
from streams import events
from streams.events import LIST_BEGIN, LIST_END, Gap, MetricSample
from streams.timestamps import MINUTE
from tests.support.history import Story, api_object, node, pod, policy, scheduler_lease, stamp

pytestmark = pytest.mark.slow

NODES = 60
HOUR = 3600
ZONE = "topology.kubernetes.io/zone"
HARD = "requiredDuringSchedulingIgnoredDuringExecution"
FULL = f"0/{NODES} nodes are available: {NODES} Insufficient cpu."
TELEMETRY = {"labels": {"telemetry-policy": "cool"}}


def cluster(cpu="4"):
    """Each node has a pod that takes so many of its 4 cores."""
    nodes = [node(f"n{number:02}", labels={ZONE: f"zone-{number % 3}"}) for number in range(NODES)]
    return [*nodes, *(pod(f"filler-{number:02}", f"n{number:02}", cpu) for number in range(NODES))]


def rejected(story, message, name="web", **spec):
    return story.add(pod(name, **spec)).modify(pod(name, rejected=message, since=story.now, **spec))


def wait(story, seconds, **options):
    return story.tick_until(story.now + seconds, **options)


def later(story, seconds):
    """The recorder is off for that long, and then ticks for two minutes."""
    return wait(story.at(story.now + seconds), 120)


def free(story, number):
    return story.delete(pod(f"filler-{number:02}", f"n{number:02}", "4"))


def exported(story, store, kind, index=0, **options):
    history = History(story.write(store, step=50, **options))
    assert bool(history.manifest("default").cut) == bool(options.get("retention"))
    finding = history.findings(kinds=[kind])[index]
    incident = extract(history, finding)
    assert incident.finding.id == finding.id
    assert anonymized(incident).finding.kind == kind
    assert {each.id for each in findings_of("default", incident.events)} <= {each.id for each in history.findings()}
    return finding, incident


def names(incident, kind):
    return {event.name for event in incident.events if event.kind == kind and event.name}


def test_a_long_past_is_one_list(tmp_path):
    story = Story(*cluster())
    for number in range(80):
        wait(story.add(pod(f"job-{number}", "n07", "0")), 10).delete(pod(f"job-{number}", "n07", "0"))
    wait(free(wait(rejected(later(story, 0), FULL), 5), 7), 30)
    finding, incident = exported(story, tmp_path, "requeue-miss")
    assert incident.finding == finding
    assert (names(incident, "Node"), names(incident, "Pod")) == ({"n07"}, {"filler-07", "web"})
    assert len(incident.events) < 200


@pytest.mark.parametrize("retention", [None, Retention(age=30 * MINUTE)], ids=["kept", "cut"])
def test_the_days_that_a_pod_waited_are_left_out(retention, tmp_path):
    story = wait(rejected(wait(Story(*cluster()), 5), FULL), 5)
    for _ in range(5):
        later(story, 24 * HOUR)
    wait(free(story, 7), 30)
    finding, incident = exported(story, tmp_path, "requeue-miss", retention=retention)
    assert (substance(incident.finding), incident.finding.summary) == (substance(finding), finding.summary)
    assert sum(event.type not in (LIST_BEGIN, LIST_END) for event in incident.events) < 130
    assert len(write_reproducer(tmp_path / "reproducer", incident).manifests) == 3


def test_refuses_a_finding_whose_events_retention_dropped(tmp_path):
    story = wait(free(wait(rejected(wait(Story(*cluster()), 5), FULL), 5), 7), 30)
    for number in range(3):
        later(story, HOUR).add(node(f"new-{number}", unschedulable=True))
    with pytest.raises(UserError, match="retention has dropped the history before 2026-03-01"):
        exported(story, tmp_path, "requeue-miss", retention=Retention(age=MINUTE))


def test_a_pods_second_miss_keeps_its_id(tmp_path):
    story = wait(free(wait(rejected(wait(Story(*cluster()), 5), FULL), 5), 7), 30)
    later(story.add(pod("taker", "n07", "4")), HOUR)
    wait(free(story, 9), 30)
    finding, incident = exported(story, tmp_path, "requeue-miss", index=1)
    assert (substance(incident.finding), finding.node) == (substance(finding), "n09")
    assert len(names(incident, "Node")) <= 3


def test_the_backlog_that_delayed_a_finding_comes_along(tmp_path):
    story = wait(rejected(wait(Story(*cluster()), 5), FULL), 5).add(pod("ahead", cpu="9"))
    wait(free(wait(story, 1), 7), 45).delete(pod("ahead", cpu="9"))
    finding, incident = exported(wait(story, 60), tmp_path, "requeue-miss")
    assert incident.finding == finding
    assert names(incident, "Pod") == {"ahead", "filler-07", "web"}


def test_spread_brings_the_pods_that_it_counts(tmp_path):
    web = {"labels": {"app": "web"}}
    spread = [{"maxSkew": 1, "topologyKey": ZONE, "labelSelector": {"matchLabels": web["labels"]}}]
    replicas = [pod(f"web-{number}", f"n{number:02}", "0", metadata=web) for number in (30, 31, 32, 33)]
    story = wait(Story(*cluster(), *replicas).delete(pod("filler-03", "n03", "4")), 5)
    message = (
        f"0/{NODES} nodes are available: 1 node(s) didn't match pod topology spread constraints, 59 Insufficient cpu."
    )
    wait(rejected(story, message, metadata=web, topologySpreadConstraints=spread), 5)
    wait(story.delete(pod("web-33", "n33", "0", metadata=web)), 30)
    finding, incident = exported(story, tmp_path, "requeue-miss")
    assert incident.finding == finding
    assert {"n03", "n30", "n31", "n32", "n33"} <= names(incident, "Node")
    assert len(names(incident, "Node")) <= 6


def test_a_neighbours_placement_is_not_judged_without_its_company(tmp_path):
    near = {"podAffinity": {HARD: [{"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": ZONE}]}}
    story = wait(Story(*cluster(), pod("db", "n10", "0", metadata={"labels": {"app": "db"}})), 10)
    wait(rejected(story, FULL), 5).add(pod("cache", cpu="0", affinity=near))
    wait(free(wait(story.modify(pod("cache", "n07", "0", affinity=near)), 15), 7), 30)
    finding, incident = exported(story, tmp_path, "requeue-miss")
    assert findings_of("default", incident.events) == [finding]
    assert names(incident, "Pod") == {"cache", "filler-07", "web"}


def blind_until_late(story):
    later(story.gap("Pod"), 0).mark(events.RESUMED, "Pod")


def all_blind_until_late(story):
    later(story.gap(events.EVERY_KIND), 0).mark(events.RESUMED, events.EVERY_KIND)


def listing_until_late(story):
    story.gap("Node").mark(events.LIST_BEGIN, "Node")
    for each in cluster()[:NODES]:
        story.see(events.LISTED, each)
    later(story, 0).mark(events.LIST_END, "Node")


def lossy(story):
    later(story.say(events.GAP, Gap("lost", lost=True), "Pod").mark(events.RESUMED, "Pod"), 0)


def partial(story):
    later(story.gap("Pod").mark(events.PARTIAL, "Pod"), 0)


def unreadable(story):
    later(story, 0).add(pod("odd", "n50", cpu="many"))


@pytest.mark.parametrize(
    ("trouble", "severity"),
    [
        (blind_until_late, "warning"),
        (all_blind_until_late, "warning"),
        (listing_until_late, "warning"),
        (lossy, "info"),
        (partial, "info"),
        (unreadable, "info"),
    ],
)
def test_a_blind_spot_that_began_earlier_is_exported_too(trouble, severity, tmp_path):
    story = Story(*cluster())
    trouble(story)
    free(wait(rejected(wait(story, 5), FULL), 5), 7)
    for _ in range(6):
        wait(story, 5).modify(scheduler_lease(stamp(story.now)))
    finding, incident = exported(story, tmp_path, "requeue-miss")
    assert (incident.finding, finding.severity) == (finding, severity)
    assert len(names(incident, "Node")) <= 2


def labelling_policy():
    rules = [{"metricname": "temperature", "operator": "GreaterThan", "target": 60, "labels": ["heat=high"]}]
    return policy("cool", 1) | {"spec": {"strategies": {"deschedule": {"rules": rules}, "labeling": {"rules": rules}}}}


def avoiding_labels(story):
    avoids = {"matchExpressions": [{"key": "cool", "operator": "NotIn", "values": ["violating"]}]}
    message = f"0/{NODES} nodes are available: {NODES} node(s) didn't match Pod's node affinity/selector."
    return wait(rejected(story, message, affinity={"nodeAffinity": {HARD: {"nodeSelectorTerms": [avoids]}}}), 5)


def labelled_nodes():
    return [node(f"n{number:02}", labels={"cool": "violating"}) for number in range(NODES)]


@pytest.mark.parametrize("retention", [None, Retention(age=30 * MINUTE)], ids=["kept", "cut"])
def test_a_policy_that_was_deleted_weeks_ago(retention, tmp_path):
    story = wait(Story(*labelled_nodes(), labelling_policy()), 100).delete(labelling_policy())
    for _ in range(3):
        later(story, 7 * 24 * HOUR)
    finding, incident = exported(avoiding_labels(story), tmp_path, "stale-policy", retention=retention)
    assert substance(incident.finding) == substance(finding)
    assert "was deleted" in incident.finding.summary
    assert len(names(incident, "Node")) <= 11


def test_says_so_where_retention_dropped_the_first_sight_of_a_label(tmp_path, caplog):
    another = policy("another", 1)  # without a sign of TAS the label would be a team's own
    story = later(later(later(Story(*labelled_nodes(), another), HOUR), HOUR), HOUR)
    finding, incident = exported(avoiding_labels(story), tmp_path, "stale-policy", retention=Retention(age=30 * MINUTE))
    assert incident.finding.since > finding.since
    assert "has a later `since`" in caplog.text


@pytest.mark.parametrize("retention", [None, Retention(age=30 * MINUTE)], ids=["kept", "cut"])
def test_a_policy_that_was_edited_long_ago(retention, tmp_path):
    story = wait(Story(*cluster("0"), policy("cool", 1, 60)), 100).modify(policy("cool", 2, 90))
    later(later(later(story, HOUR), HOUR), HOUR)
    for _ in range(20):
        sample = MetricSample({f"n{number:02}": "72" for number in range(NODES)})
        wait(story.say(events.METRICS, sample, events.METRIC, name="temperature"), 3)
    asking = [{"name": "app", "resources": {"requests": {"telemetry/scheduling": "1"}}}]
    rejected(story, f"0/{NODES} nodes are available: {NODES} Node violates.", metadata=TELEMETRY, containers=asking)
    finding, incident = exported(wait(story, 5), tmp_path, "stale-policy", retention=retention)
    assert substance(incident.finding) == substance(finding)
    samples = [msgspec.json.decode(event.object) for event in incident.events if event.type == events.METRICS]
    assert {name for sample in samples for name in sample["values"]} == names(incident, "Node") == {"n00"}


def test_a_volume_comes_with_its_claim_and_class(tmp_path):
    terms = {"storageClassName": "local", "accessModes": ["ReadWriteOnce"]}

    def volume(name, zone):
        reach = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
        spec = terms | {"capacity": {"storage": "1Gi"}, "nodeAffinity": {"required": reach}}
        return api_object("PersistentVolume", name, spec=spec, status={"phase": "Available"})

    local = api_object(
        "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", volumeBindingMode="WaitForFirstConsumer"
    )
    claim = api_object(
        "PersistentVolumeClaim", "data", "default", spec=terms | {"resources": {"requests": {"storage": "1Gi"}}}
    )
    story = wait(Story(*cluster("0"), local, claim, volume("far", "zone-9")), 5)
    message = f"0/{NODES} nodes are available: {NODES} node(s) didn't find available persistent volumes to bind."
    wait(rejected(story, message, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]), 5)
    finding, incident = exported(wait(story.add(volume("near", "zone-1")), 30), tmp_path, "requeue-miss")
    assert incident.finding == finding
    assert names(incident, "PersistentVolume") == {"near"}
    play = write_reproducer(tmp_path / "reproducer", incident)
    kinds = [each["kind"] for each in play.manifests.values()]
    assert kinds == ["StorageClass", "Node", "PersistentVolumeClaim", "Pod", "PersistentVolume"]
