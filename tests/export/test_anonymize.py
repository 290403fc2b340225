"""Nothing of the user's is left, and no verdict changes."""

import json
import re

import msgspec
import pytest

from pipeline.export.anonymize import anonymized
from pipeline.export.anonymize.aliases import Aliases
from pipeline.export.anonymize.rewriting import Anonymizer
from pipeline.export.anonymize.sorts import Rewriter
from pipeline.export.incident import extract
from pipeline.sources.files import read_files
from pipeline.store.read.history import History
from streams import events
from streams.framework.messages import parse_message
from streams.processor import Processor
from streams.settings import Config, Extender, Profile, SchedulerConfig
from tests.support.command import ROOT
from tests.support.history import Story, api_object, node, pod, policy

FIT_ANSWERS = sorted(path for path in (ROOT / "tests" / "fit_answers").iterdir() if path.is_dir())
HARD = "requiredDuringSchedulingIgnoredDuringExecution"


def folded(log):
    processor = Processor("test")
    for event in log:
        processor.apply(event)
    return processor


def verdicts(processor, pod, renamed=lambda name: name):
    nodes = processor.explain(pod).nodes
    return {renamed(each.node): (each.verdict, sorted(reason.plugin for reason in each.reasons)) for each in nodes}


def same_verdicts(log):
    """Returns the verdicts from before."""
    anonymizer = Anonymizer(log)
    before, after = folded(log), folded(map(anonymizer.event, log))
    for key in before.unbound_pods():
        assert verdicts(after, anonymizer.renamed(key)) == verdicts(before, key, anonymizer.renamed), key
    return {key: {name: each[0] for name, each in verdicts(before, key).items()} for key in before.unbound_pods()}


def rewritten(sort, *texts):
    aliases = Aliases()
    rewrite = Rewriter(aliases, lambda _selector: None)
    for text in texts:
        rewrite(sort, text)
    aliases.settle()
    return [rewrite(sort, text) for text in texts]


@pytest.mark.parametrize("cluster", FIT_ANSWERS[::3], ids=lambda path: path.name)
def test_no_verdict_changes_in_a_random_cluster(cluster):
    assert len(same_verdicts(list(read_files([str(cluster / "cluster.json.gz")])))) > 200


def test_real_messages_blame_the_same_filters_and_stay_apart():
    answers = (json.loads((cluster / "expected.json").read_text())["pods"] for cluster in FIT_ANSWERS)
    messages = sorted({each["message"].rstrip(". ") for pods in answers for each in pods.values()})
    changed = rewritten("message", *messages)
    assert len(set(changed)) == len(messages) > 1000
    for old, new in zip(map(parse_message, messages), map(parse_message, changed), strict=True):
        assert (new.unschedulable_plugins, new.nodes, new.is_short) == (
            old.unschedulable_plugins,
            old.nodes,
            old.is_short,
        )
        assert len(new.unknown) == len(old.unknown)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("1 node(s) had untolerated taint {acme: secret}", "1 node(s) had untolerated taint"),
        ("1 Insufficient acme.com/gpu", "1 Insufficient anon-domain-1/anon-resource-1"),
        ("1 Insufficient cpu, 1 Too many pods", "1 Insufficient cpu, 1 Too many pods"),
        ('persistentvolumeclaim "acme" not found', 'persistentvolumeclaim "anon-resource-1" not found'),
        ("1 ask acme, 123456789 times", "1 anon-reason-1, 2 anon-reason-2"),
    ],
)
def test_a_message_keeps_only_the_schedulers_words(message, expected):
    heading = "0/2 nodes are available: "
    assert rewritten("message", f"{heading}{message}. preemption: acme") == [f"{heading}{expected}. (anon-text-1)"]


def requiring(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    return {"nodeAffinity": {HARD: {"nodeSelectorTerms": [term]}}}


def test_numbers_keep_their_order_and_not_their_values():
    nodes = [
        node(f"n{index}", labels={"account": text}) for index, text in enumerate(["9", "0700", "700", "81234", "x"])
    ]
    pods = [pod(operator.lower(), affinity=requiring("account", operator, "700")) for operator in ("Gt", "Lt", "In")]
    log = Story(*nodes, *pods).events
    fitting = {key: [name for name in on if on[name] == "fits"] for key, on in same_verdicts(log).items()}
    assert fitting == {"default/gt": ["n3"], "default/lt": ["n0"], "default/in": ["n2"]}
    assert b"81234" not in msgspec.json.encode(list(map(Anonymizer(log).event, log)))


def test_an_ephemeral_claim_and_a_list_of_zones_still_bind():
    zone = "topology.kubernetes.io/zone"
    owner = {"kind": "Pod", "name": "db", "uid": "uid-db", "controller": True}
    metadata = {"ownerReferences": [owner], "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    story = Story(
        *(node(name, labels={zone: name}) for name in "abc"),
        api_object("PersistentVolume", "disk", metadata={"labels": {zone: "a__c"}}, spec={}),
        api_object("PersistentVolumeClaim", "db-scratch", "default", metadata=metadata, spec={"volumeName": "disk"}),
        pod("db", volumes=[{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]),
        api_object("PersistentVolumeClaim", "data", "default", metadata=metadata, spec={"volumeName": "disk"}),
        pod("zonal", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]),
        pod("novel", acmeField=1),
    )
    assert same_verdicts(story.events) == {
        "default/db": dict.fromkeys("abc", "fits"),  # VolumeZone does not look at ephemeral volumes
        "default/zonal": {"a": "fits", "b": "no-fit", "c": "fits"},
        "default/novel": dict.fromkeys("abc", "unknown"),
    }


def test_no_text_of_the_users_is_left_wherever_it_stood(tmp_path):
    """Each of the user's texts holds "acme", also where only Kubernetes' own words or numbers are expected."""
    taint = {"key": "acme.com/acme-taint", "value": "acme-value", "effect": "NoSchedule"}
    labels = {"acme": "acme", "node-role.kubernetes.io/acme": "", "telemetry.aware.scheduling.acme-policy/acme": "acme"}
    extras = {
        "labels": labels | {"telemetry-policy": "acme-policy"},
        "annotations": {"acme": "acme", "schedaudit.io/mute": "acme", "volume.kubernetes.io/selected-node": "acme"},
        "ownerReferences": [{"kind": "AcmeSet", "name": "acme-owner", "uid": "acme-uid", "controller": True}],
        "finalizers": ["acme"],
        "generateName": "acme-",
        "generation": "acme",
    }
    ports = [{"name": "acme", "hostPort": 80, "hostIP": "10.99.1.2"}]
    requests = {"cpu": "1", "acme.com/gpu": "0", "acme.kubernetes.io/acme": "0", "hugepages-acme": "0"}
    container = {"name": "acme", "image": "acme/app", "ports": ports, "resources": {"requests": requests}}
    volumes = [
        {"name": "acme", "rbd": {"image": "acme", "monitors": ["10.99.1.3"]}},
        {"name": "x", "secret": {"secretName": "acme"}},
    ]
    spec = {"containers": [container], "volumes": volumes, "serviceAccountName": "acme", "schedulerName": "acme"}
    message = "0/1 nodes are available: 1 node(s) had untolerated taint {acme.com/acme-taint: acme-value}. acme"

    def web(**more):
        made = pod("acme-pod", namespace="acme-space", metadata=extras | {"generation": 1}, **spec, **more)
        made["spec"]["schedulerName"] = "acme"
        made["status"] |= {"podIP": "10.99.1.4", "message": "acme", "phase": "acme"}
        return made

    def host(**more):
        made = node("acme-node", labels=labels, providerID="acme", acme=1, **more)
        made["status"] |= {"addresses": [{"address": "10.99.1.5"}], "nodeInfo": {"kubeletVersion": "v1.34.3-acme"}}
        return made

    rule = {"metricname": "acme-metric", "operator": "acme", "labels": ["acme=acme"]}
    rules = policy("acme-policy", 1) | {"spec": {"strategies": {"acme": {}, "labeling": {"rules": [rule]}}}}
    added = json.dumps(requiring("acme", "In", "acme")["nodeAffinity"][HARD])
    profiles = (Profile("acme", ("Acme",), (), added, ("acme/a",), ("acme",)), Profile("acme-2", (), ("AcmeFit",)))
    scheduler = SchedulerConfig(profiles, (Extender(False, ("acme/b",), ("acme/c",)),), lease="acme-space/acme-lease")
    story = Story(
        host(taints=[taint]), rules, api_object("Namespace", "acme-space", metadata=extras | {"generation": 1})
    )
    story.say(events.CONFIG, Config("1.34-acme", "v1.34.3+acme", 20.0, ("acme-3",), scheduler), name="acme")
    story.say(events.GAP, events.Gap("acme", "acme"), "StatefulSet").tick_until(5, unhealthy=["acme"])
    story.add(api_object("Lease", "acme-scheduler", "acme-space", spec={"holderIdentity": "acme", "renewTime": "acme"}))
    story.add(api_object("ReplicaSet", "acme-owner", "acme-space", metadata=extras))
    story.say(events.METRICS, events.MetricSample({"acme-node": "1"}), events.METRIC, name="acme-metric")
    # An unknown protocol makes its own pod unknown, so it stands on a neighbour.
    odd = container | {"ports": [{"hostPort": 81, "protocol": "acme"}]}
    story.add(pod("acme-neighbour", namespace="acme-space", containers=[odd], nodeName="acme-node"))
    story.add(web()).modify(web(rejected=message))
    about = {"kind": "Pod", "namespace": "acme-space", "name": "acme-pod", "fieldPath": "acme"}
    story.add(api_object("Event", "acme", "acme-space", reason="FailedScheduling", regarding=about, note="acme"))
    note = events.LogNote("hint-skipped", "acme", "acme-node", "Acme", "AcmeAdd", "acme")
    story.say(events.LOG, note, namespace="acme-space", name="acme-pod")
    story.tick_until(10).modify(host()).tick_until(40)
    for event in story.events:
        event.actor, event.epoch = "acme-admin", "acme-watcher"

    history = History(story.write(tmp_path, "acme-prod"))
    incident = extract(history, history.findings(kinds=["requeue-miss"])[0])
    assert {event.type for event in incident.events} == {event.type for event in story.events}
    assert {event.kind for event in incident.events if event.uid} == {event.kind for event in story.events if event.uid}
    shared = anonymized(incident)
    text = msgspec.json.encode([shared.finding, shared.events]).decode()
    assert not re.findall(r".{30}(?:acme|10\.99\.|uid-)", text, re.IGNORECASE)
    assert shared.finding.cause == f"Node/{shared.finding.node}"
