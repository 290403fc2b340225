import pytest

from streams.findings import MUTE_ANNOTATION
from streams.settings import Extender, Profile, SchedulerConfig
from tests.support.builders import (
    above,
    claim,
    csi_node,
    namespace,
    node,
    pod,
    policy,
    storage_class,
    thing,
    volume,
)
from tests.support.scenario import Scenario, seconds

N1, N2 = node("n1", zone="a"), node("n2", zone="b")
HOG = pod("hog").requests(cpu=4).on("n1")
WEB = pod("web", app="web").requests(cpu=3)
MISS = [("requeue-miss", "default/web")]
SPREAD = "1 node(s) didn't match pod topology spread constraints"
TAINT = "1 node(s) had untolerated taint {dedicated: }"


def waiting(*more, web=WEB, **options):
    """At second 10 a full node has turned `web` away."""
    return Scenario(N1, HOG, *more, **options).wait(5).reject(web).wait(5)


# name: the cluster, the pod, the scheduler's reasons, what is put or (in a list) deleted, and the cause
CAUSES = {
    "a pod is deleted": ([N1, HOG], WEB, "1 Insufficient cpu", [HOG], "Pod/default/hog"),
    "a pod finishes": ([N1, HOG], WEB, "1 Insufficient cpu", HOG.set("status.phase", "Failed"), "Pod/default/hog"),
    "a pod shrinks": ([N1, HOG], WEB, "1 Insufficient cpu", HOG.requests(cpu=1), "Pod/default/hog"),
    "a node grows": ([N1, HOG], WEB, "1 Insufficient cpu", N1.offers(cpu=8), "Node/n1"),
    "a node joins": ([N1, HOG], WEB, "1 Insufficient cpu", N2, "Node/n2"),
    "a taint goes": ([N1.tainted()], WEB, TAINT, N1, "Node/n1"),
    "a node is uncordoned": ([N1.spec(unschedulable=True)], WEB, "1 node(s) were unschedulable", N1, "Node/n1"),
    "the pod gets a toleration": (
        [N1.tainted()],
        WEB,
        TAINT,
        WEB.rejected(TAINT).spec(tolerations=[{"operator": "Exists"}]),
        "Pod/default/web",
    ),
    "a port is freed": (
        [N1, pod("old").port(80).on("n1")],
        WEB.port(80),
        "1 node(s) didn't have free ports for the requested pod ports",
        [pod("old")],
        "Pod/default/old",
    ),
    "a companion is relabelled": (
        [N1, pod("db").on("n1")],
        WEB.joins(app="db"),
        "1 node(s) didn't match pod affinity rules",
        pod("db", app="db").on("n1"),
        "Pod/default/db",
    ),
    "the last of its own group goes": (
        [N1, N2.tainted(), pod("twin", app="web").on("n2")],
        WEB.joins(app="web"),
        f"1 node(s) didn't match pod affinity rules, {TAINT}",
        [pod("twin")],
        "Pod/default/twin",
    ),
    "a namespace loses a label": (
        [
            N1,
            namespace("default", team="x"),
            pod("guard").avoids(term={"namespaceSelector": {"matchLabels": {"team": "x"}}}).on("n1"),
        ],
        WEB,
        "1 node(s) didn't satisfy existing pods anti-affinity rules",
        namespace("default"),
        "Namespace/default",
    ),
    "another zone catches up": (
        [N1, N2.tainted(), pod("one", app="web").on("n1")],
        WEB.spreads(app="web"),
        f"{SPREAD}, {TAINT}",
        pod("two", app="web").on("n2"),
        "Pod/default/two",
    ),
    "a nomination is withdrawn": (
        [N1, pod("vip").requests(cpu=3).spec(priority=9).nominated("n1")],
        WEB,
        "1 Insufficient cpu",
        pod("vip").requests(cpu=3).spec(priority=9),
        "Pod/default/vip",
    ),
    "a volume appears": (
        [N1, storage_class(provisioner="kubernetes.io/no-provisioner"), claim("data")],
        WEB.claims("data"),
        "1 node(s) didn't find available persistent volumes to bind",
        volume("disk", on="n1"),
        "PersistentVolume/disk",
    ),
    "a volume limit rises": (
        [N1, storage_class(), claim("data"), csi_node("n1", 0)],
        WEB.claims("data"),
        "1 node(s) exceed max volume count",
        csi_node("n1", 1),
        "CSINode/n1",
    ),
    "an exclusive claim is let go": (
        [
            N1,
            N2.tainted(),
            volume("disk"),
            claim("data", "disk", modes=["ReadWriteOncePod"]),
            pod("old").claims("data").on("n2"),
        ],
        WEB.claims("data"),
        f"1 node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode, {TAINT}",
        [pod("old")],
        "Pod/default/old",
    ),
    "an assumed pod is given up": (
        [
            N1,
            storage_class(),
            claim("data", selected="n1"),
            pod("slow").requests(cpu=3).claims("data").spec(priority=-1),
        ],
        WEB,
        "1 Insufficient cpu",
        claim("data"),
        "PersistentVolumeClaim/default/data",
    ),
}


@pytest.mark.parametrize(("cluster", "web", "reasons", "change", "cause"), CAUSES.values(), ids=CAUSES)
def test_a_miss_names_the_change_that_made_the_pod_fit(cluster, web, reasons, change, cause):
    nodes = sum(each["kind"] == "Node" for each in cluster)
    play = Scenario(*cluster).wait(5).reject(web, reasons, nodes=nodes).wait(35)
    assert play.findings() == []
    play.delete(*change) if isinstance(change, list) else play.put(change)
    assert play.wait(19).alarms() == []
    assert play.wait(2).alarms() == MISS
    miss = play.only("requeue-miss")
    assert (miss.cause, seconds(miss.since), seconds(miss.detected_at)) == (cause, 40, 60)


@pytest.mark.parametrize(("version", "is_named"), [("1.31", False), ("1.34", True)])
def test_a_known_bug_is_named_for_the_versions_that_have_it(version, is_named):
    cluster, web, reasons, gone, _ = CAUSES["the last of its own group goes"]
    play = Scenario(*cluster, kubernetes_version=version).wait(5).reject(web, reasons, nodes=2).wait(5).delete(*gone)
    assert ("#141354" in play.wait(21).only("requeue-miss").advice) == is_named


def lose_lease(play):
    play.leader = None
    return play


def with_extender(**extender):
    return {"scheduler": SchedulerConfig(extenders=(Extender(filters=True, **extender),))}


SLOW = pod("slow").requests(cpu=3).claims("data")
OTHER = pod("other").requests(cpu=3)
NOT_MISSES = {
    "it is bound in time": lambda: waiting().delete(HOG).wait(19).bind(WEB, "n1"),
    "it is deleted in time": lambda: waiting().delete(HOG).wait(19).delete(WEB),
    "another pod takes the room": lambda: waiting().delete(HOG).wait(3).bind(OTHER, "n1"),
    "the room is held for a nominee": lambda: waiting().put(OTHER.rejected().nominated("n1").terminating()).delete(HOG),
    "an assumed pod holds the room": lambda: (
        waiting(storage_class(), claim("data"), SLOW).delete(HOG).wait(6).put(claim("data", selected="n1"))
    ),
    "it is assumed itself": lambda: (
        waiting(storage_class(), claim("data"), web=WEB.claims("data")).delete(HOG).put(claim("data", selected="n1"))
    ),
    "its claim is bound, and it is still assumed": lambda: (
        waiting(storage_class(), claim("data"), web=WEB.claims("data"))
        .delete(HOG)
        .put(claim("data", selected="n1"), volume("disk"), claim("data", "disk", "n1"))
    ),
    "the scheduler has reserved a volume for it": lambda: (
        waiting(storage_class(), claim("data").set("metadata.uid", "c"), web=WEB.claims("data"))
        .delete(HOG)
        .put(
            volume("disk", on="n1")
            .spec(claimRef={"namespace": "default", "name": "data", "uid": "c"})
            .annotated({"pv.kubernetes.io/bound-by-controller": "yes"})
        )
    ),
    "it is terminating": lambda: waiting().put(WEB.rejected().terminating()).delete(HOG),
    "it was never tried": lambda: Scenario(N1).put(WEB),
    "it is gated": lambda: Scenario(N1).put(WEB.spec(schedulingGates=[{"name": "quota"}])),
    "it is another scheduler's": lambda: waiting(web=WEB.spec(schedulerName="volcano")).delete(HOG),
    "it has device claims": lambda: waiting(web=WEB.spec(resourceClaims=[{"name": "gpu"}])).delete(HOG),
    "it has a field that is newer than we are": lambda: waiting(web=WEB.spec(workloadRef={"name": "gang"})).delete(HOG),
    "an unknown extender is configured": lambda: waiting(**with_extender()).delete(HOG),
    "an unknown plugin is configured": lambda: waiting(
        scheduler=SchedulerConfig((Profile("default-scheduler", unknown_filters=("Gang",)),))
    ).delete(HOG),
    "an older pod has never been tried": lambda: waiting().put(pod("queued")).delete(HOG),
    "a pod of higher priority has never been tried": lambda: (
        waiting().delete(HOG).wait(2).put(pod("queued").spec(priority=1))
    ),
    "an unknown plugin rejected it": lambda: Scenario(N1, HOG).wait(5).reject(WEB, "1 quota is used up").delete(HOG),
    "the model sees room where the scheduler saw none": lambda: Scenario(N1).wait(5).reject(WEB),
    "the model blames another filter": lambda: (
        Scenario(N1, HOG).wait(5).reject(WEB, "1 node(s) didn't match Pod's node affinity/selector").delete(HOG)
    ),
    "some nodes were rejected with no reason": lambda: Scenario(N1, HOG, N2, WEB.rejected(nodes=2)),
    "it was retried, and rejected in the same words": lambda: waiting().delete(HOG).reject_again(WEB),
    "it was retried by a scheduler whose clock is behind": lambda: (
        waiting(clock_behind=4).delete(HOG).reject_again(WEB)
    ),
    "its Event is a little older than the change, which may have come late": lambda: (
        waiting().delete(HOG).reject_again(WEB, seconds_ago=1)
    ),
    "it was retried, and the new node was refused too": lambda: waiting().put(
        N2, WEB.rejected("2 Insufficient cpu", nodes=2)
    ),
    "the Pod watch is blind": lambda: waiting().cut("Pod").put(N2),
    "the Node watch is blind": lambda: waiting().delete(HOG).wait(15).cut("Node"),
    "claims are blind, and a pod that has one may be assumed": lambda: (
        waiting(storage_class(), claim("data"), SLOW.spec(priority=-1)).cut("PersistentVolumeClaim").delete(HOG)
    ),
    "its policy's metric has no sample": lambda: waiting(
        policy(dontschedule=[above(60)]), web=WEB.under_policy()
    ).delete(HOG),
    "events were lost": lambda: waiting().cut("Pod", lost=True).resume("Pod").delete(HOG),
    "the node may hold pods from before the log": lambda: waiting(mid_life=True).delete(HOG),
}


@pytest.mark.parametrize("play", NOT_MISSES.values(), ids=NOT_MISSES)
def test_look_alikes_raise_no_alarm(play):
    assert [alarm for alarm in play().wait(90).alarms() if alarm[0] != "never-tried"] == []


STILL_MISSES = {
    "a blind watch has no bearing on it": lambda: waiting().cut("PersistentVolume").cut("Event").delete(HOG),
    "the untried pod is of lower priority": lambda: waiting().put(pod("queued").spec(priority=-1)).delete(HOG),
    "the untried pod is another scheduler's": lambda: waiting().put(pod("queued").spec(schedulerName="x")).delete(HOG),
    "the untried pod is newer": lambda: waiting().delete(HOG).wait(1).put(pod("queued")),
    "the nominee is of lower priority": lambda: (
        waiting().put(OTHER.spec(priority=-1).with_message("?").nominated("n1")).delete(HOG)
    ),
    "the room moves from one node to another": lambda: waiting().put(N2).wait(9).delete(HOG).bind(OTHER, "n2"),
    "the room passes quickly from node to node": lambda: waiting().delete(HOG).wait(2).put(N2).bind(OTHER, "n1"),
    "the Event of an earlier attempt was held up": lambda: (
        waiting().delete(HOG).wait(1).reject_again(WEB, seconds_ago=4)
    ),
    "an Event from long ago is flushed": lambda: waiting().delete(HOG).wait(3).reject_again(WEB, seconds_ago=600),
    "the extender is not asked about it": lambda: waiting(
        **with_extender(managed_resources=("example.com/fpga",))
    ).delete(HOG),
    "a list comes with no gap": lambda: waiting().delete(HOG).wait(9).list("*"),
    "a node was born after the log began": lambda: waiting(mid_life=True).put(N2),
}


@pytest.mark.parametrize("play", STILL_MISSES.values(), ids=STILL_MISSES)
def test_these_do_not_excuse_or_delay_a_miss(play):
    played = play().wait(30)
    assert played.alarms() == MISS
    assert seconds(played.only("requeue-miss").detected_at) == 30


def elect(play):
    play.leader = "second"
    return play.wait(2)


RESTARTS = {
    "a gap": (lambda play: play.cut("Pod").wait(30).list("Pod"), 70),
    "a resumed watch": (lambda play: play.cut("Node").wait(3).resume("Node"), 43),
    "an election": (elect, 42),
    "a break in the fit": (lambda play: play.put(N1.tainted()).wait(1).put(N1), 41),
}


@pytest.mark.parametrize(("interrupt", "detected"), RESTARTS.values(), ids=RESTARTS)
def test_the_grace_period_restarts_after(interrupt, detected):
    play = interrupt(waiting().delete(HOG).wait(10)).wait(40)
    assert seconds(play.only("requeue-miss").detected_at) == detected


ENDINGS = {
    "bound": (lambda play: play.bind(WEB, "n1"), "bound to n1"),
    "deleted": (lambda play: play.delete(WEB), "deleted"),
    "it stops fitting": (lambda play: play.bind(OTHER, "n1"), "no longer fits"),
    "it is gone from the next list": (lambda play: play.cut("Pod").delete(WEB).list("Pod"), "deleted"),
    "it is tried in vain": (lambda play: play.put(WEB.rejected("1 quota is used up")), "tried the pod again"),
}


@pytest.mark.parametrize(("end", "words"), ENDINGS.values(), ids=ENDINGS)
def test_a_miss_resolves(end, words):
    miss = end(waiting().delete(HOG).wait(30)).only("requeue-miss")
    assert seconds(miss.resolved_at) == 40
    assert words in miss.evidence[-1].text


def test_a_gap_keeps_a_finding_open_and_does_not_repeat_it():
    play = waiting().delete(HOG).wait(30).cut("*").wait(60).list("*").wait(60)
    assert [(each.kind, each.resolved_at) for each in play.changes] == [("requeue-miss", None)]


def test_each_episode_is_a_finding():
    play = waiting().delete(HOG).wait(30).put(N1.tainted()).put(N1).wait(30)
    assert [each.cause for each in play.findings()] == ["Pod/default/hog", "Node/n1"]


def test_a_pod_that_fits_when_first_seen_has_no_cause():
    miss = Scenario(N1, WEB.rejected()).wait(21).only("requeue-miss")
    assert (miss.severity, miss.cause, seconds(miss.since)) == ("warning", None, 0)


def test_a_change_that_overtakes_the_rejection_is_still_the_cause():
    play = Scenario(N1, HOG).wait(5).put(WEB).delete(HOG).put(WEB.rejected()).wait(25)
    assert play.only("requeue-miss").cause == "Pod/default/hog"


def test_a_binding_that_is_slow_to_arrive_explains_a_rejection():
    play = Scenario(N1).wait(5).reject(WEB).wait(4).bind(OTHER, "n1").wait(30)
    assert play.findings() == []
    assert play.delete(OTHER).wait(21).alarms() == MISS


def test_a_rejection_that_stays_unexplained_is_info():
    assert Scenario(N1).wait(5).reject(WEB).wait(11).only("unexplained-rejection").severity == "info"


def test_a_scheduler_that_dies_just_after_the_change_is_down_and_misses_nothing():
    assert lose_lease(waiting().delete(HOG).wait(8)).wait(60).alarms() == [("scheduler-down", None)]


def test_a_live_source_that_falls_silent_fires_no_deadline():
    play = waiting().tick().delete(HOG)
    play.now += 600_000_000
    assert play.bind(WEB, "n1").alarms() == []


def test_a_watch_that_ticks_call_unhealthy_is_blind():
    play = waiting().delete(HOG)
    assert play.wait(60, lambda: play.tick("Pod")).alarms() == []
    assert play.wait(22, play.tick).alarms() == MISS


def test_grace_is_a_setting_and_grows_with_the_backoff():
    quick = waiting(grace_seconds=5).delete(HOG).wait(60)
    patient = waiting(scheduler=SchedulerConfig(max_backoff_seconds=40)).delete(HOG).wait(60)
    assert [seconds(play.only("requeue-miss").detected_at) for play in (quick, patient)] == [15, 60]


@pytest.mark.parametrize(
    ("version", "flush"), [("1.23", "12:01:05 UTC and 12:01:35"), ("1.34", "12:05:05 UTC and 12:05:35")]
)
def test_the_advice_says_when_the_flush_is_due(version, flush):
    assert flush in waiting(kubernetes_version=version).delete(HOG).wait(21).only("requeue-miss").advice


@pytest.mark.parametrize("muter", [WEB, thing("Namespace", "default")], ids=["pod", "namespace"])
def test_an_annotation_mutes_a_finding(muter):
    muted = muter.annotated({MUTE_ANNOTATION: "true"})
    play = waiting(web=muted) if muter is WEB else waiting(muted)
    assert play.delete(HOG).wait(21).only("requeue-miss").muted


def test_coverage_says_why_pods_are_not_judged():
    play = waiting().put(pod("new"), pod("foreign").spec(schedulerName="x")).reject(pod("odd"), "1 quota is used up")
    coverage = play.reject(pod("dra").spec(resourceClaims=[{}]), "1 cannot allocate all claims").processor.coverage()
    assert coverage.pending == {"fits": 0, "no-fit": 2, "unknown": 2, "waiting": 1}
    assert coverage.unknown == {"other-scheduler": 1, "unexplained-rejection": 1}
    coverage = play.cut("Node").processor.coverage()
    assert (coverage.unknown["blind"], coverage.blind) == (2, {"Node": "disconnected"})
