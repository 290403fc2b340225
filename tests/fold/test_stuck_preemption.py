"""The record of preemptions, and the three ways in which a preemption gets stuck."""

import pytest

from streams.explain.diagnoser import Diagnoser
from streams.processor import Processor
from streams.rows import PreemptionRow
from streams.timestamps import SECOND, format_time
from tests.support.builders import node, pod, thing
from tests.support.scenario import Scenario, seconds

KIND = "stuck-preemption"
STUCK = [(KIND, "default/boss")]
BOSS = pod("boss").requests(cpu=3).spec(priority=1000).set("metadata.uid", "uid-boss")
NOMINEE = BOSS.rejected().nominated("n1")
SMALL = pod("small").requests(cpu=1)
MARK = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}


def filler(name="victim", cpu=4, **spec):
    return pod(name).requests(cpu=cpu).spec(**spec).set("metadata.uid", f"uid-{name}")


def leaving(run, victim, grace=30):
    return victim.on("n1").set("metadata.deletionTimestamp", format_time(run.now + grace * SECOND))


def event(victim, message="Preempted by a pod on node n1", name="e"):
    built = thing("Event", f"{victim['metadata']['name']}.{name}", "default", reason="Preempted", message=message)
    return built.set("involvedObject", victim["metadata"]).set("related", BOSS["metadata"])


def preempt(run, victim, grace=30, marks=True, reports=True):
    marked = victim.on("n1").append("status.conditions", MARK) if marks else victim.on("n1")
    run.put(marked, leaving(run, victim, grace).set("status", marked["status"]), NOMINEE)
    return run.put(event(victim)) if reports else run


def start(*victims, **options):
    return Scenario(node("n1"), *(each.on("n1") for each in victims or [filler()]), **options).put(BOSS)


def rows_of(run):
    processor, rows = Processor("test"), []
    for each in run.events:
        processor.apply(each)
        rows += [row for row in processor.rows(each) if isinstance(row, PreemptionRow)]
    return rows


@pytest.mark.parametrize(("marks", "reports"), [(True, True), (True, False), (False, True)])
def test_either_the_condition_or_the_event_is_enough_for_the_record(marks, reports):
    run = preempt(start(), filler(), marks=marks, reports=reports).delete(filler().on("n1")).bind(BOSS, "n1").wait(6)
    assert rows_of(run)[-1].clause == "by default/boss (priority 1000 against its 0), which needed cpu"
    assert not run.wait(130).processor.subscribers["preemptions"].state.victims


def test_an_event_that_comes_after_its_victim_has_gone_is_recorded_in_full():
    run = start().delete(filler().on("n1")).put(event(filler()))
    assert [(row.node, row.victim_priority, row.needed) for row in rows_of(run)] == [("n1", 0, "cpu")]


def test_with_no_event_and_two_nominees_no_preemptor_is_guessed():
    rival = pod("rival").requests(cpu=1).spec(priority=5).rejected().nominated("n1")
    run = preempt(start().put(rival), filler(), reports=False).wait(6)
    assert [row.preemptor for row in rows_of(run)] == [None]


def test_a_pod_that_was_only_sent_back_to_the_queue_is_no_victim():
    assert not rows_of(start().put(event(filler(), "Preempted by pod 1 on node n1 (in kube-scheduler memory).")))


def test_a_victim_is_stuck_a_minute_past_its_deadline_and_until_it_goes():
    run = preempt(start(), filler()).wait(89)
    assert run.alarms() == []
    finding = run.wait(2).only(KIND)
    assert (finding.reason, finding.cause, seconds(finding.since)) == ("victim-stuck", "Pod/default/victim", 30)
    finding = run.wait(30).delete(filler().on("n1")).only(KIND)
    assert "stayed past its grace period. That lasted 1 min 3" in finding.summary
    assert finding.resolved_at


def test_other_pods_that_leave_the_node_do_not_put_the_finding_off():
    run, passer = preempt(start(), filler()), filler("passer", cpu=0)
    for _ in range(10):
        run.put(passer.on("n1"), leaving(run, passer)).wait(10).put(leaving(run, passer, -10)).delete(passer)
    assert seconds(run.only(KIND).detected_at) == 90
    assert not run.processor.subscribers["victim-stuck"].state.redated


def test_the_advice_names_a_dead_kubelet():
    unreachable = node("n1").tainted("node.kubernetes.io/unreachable")
    assert preempt(start(), filler()).put(unreachable).wait(91).only(KIND).advice.startswith("Bring back the kubelet")


VICTIM_LOOK_ALIKES = {
    "within a long grace": lambda run: preempt(run, filler(), grace=600),
    "the preemptor went elsewhere": lambda run: preempt(run, filler()).put(node("n2")).bind(BOSS, "n2"),
    "the preemptor lost its nomination": lambda run: preempt(run, filler()).put(BOSS.rejected()),
    "finished, and held by a finalizer": lambda run: (
        preempt(run, filler()).put(leaving(run, filler()).set("status.phase", "Failed")).bind(BOSS, "n1")
    ),
    "the last deletion backdates the deadline": lambda run: (
        preempt(run, filler(), grace=600)
        .wait(100)
        .put(leaving(run, filler(), -100))
        .wait(1)
        .delete(filler().on("n1"))
        .bind(BOSS, "n1")
    ),
    "a blind watch": lambda run: preempt(run, filler()).cut("Pod"),
    "lost events": lambda run: preempt(run, filler()).cut("Pod", lost=True).resume("Pod"),
}


@pytest.mark.parametrize("story", VICTIM_LOOK_ALIKES.values(), ids=VICTIM_LOOK_ALIKES)
def test_what_is_no_stuck_victim(story):
    assert story(start()).wait(130).alarms() == []


def test_a_stuck_pod_that_is_not_in_the_way_is_no_stuck_victim():
    victim, bystander = filler(cpu=3), filler("bystander", cpu=1)
    run = start(victim, bystander)
    assert preempt(run.put(leaving(run, bystander, 0)), victim, grace=600).wait(130).alarms() == []


def test_time_out_of_view_does_not_count():
    run = preempt(start(), filler()).cut("Pod").wait(100).resume("Pod").wait(59)
    assert run.alarms() == []
    assert run.wait(2).alarms() == STUCK


def rounds(count, last_is_taken=True, **spec):
    spec = spec or {"schedulerName": "packer"}
    run = start(filler("f0", **spec))
    for each in range(count):
        victim = filler(f"f{each}", **spec)
        preempt(run, victim).wait(2).delete(victim.on("n1"))
        if each < count - 1 or last_is_taken:
            run.bind(filler(f"f{each + 1}", **spec), "n1").wait(3)
    return run


def test_a_loop_names_who_takes_the_room_and_ends_with_the_binding():
    run = rounds(3).wait(25)
    finding = run.only(KIND)
    assert finding.reason == "loop"
    assert "3 times" in finding.summary
    assert "the scheduler 'packer' keeps taking the room" in finding.summary
    assert run.put(node("n2")).bind(BOSS, "n2").only(KIND).summary.endswith("The pod was bound to n2.")


def test_two_preemptions_are_no_loop():
    assert rounds(2).wait(60).alarms() == []


def test_a_third_preemption_that_works_is_no_loop():
    assert rounds(3, last_is_taken=False).wait(3).bind(BOSS, "n1").wait(60).alarms() == []


def test_a_third_preemption_whose_victim_is_still_leaving_is_no_loop():
    assert preempt(rounds(2), filler("f2", schedulerName="packer"), grace=300).wait(60).alarms() == []


def test_one_attempt_with_three_victims_and_repeated_events_is_no_loop():
    victims = [filler(f"f{each}", cpu=1) for each in range(3)]
    run = start(*victims)
    for victim in victims:
        preempt(run, victim).wait(2).put(event(victim, name="again"))
    run.delete(*(each.on("n1") for each in victims)).put(filler("taker").on("n1"))
    assert run.wait(50).alarms() == []


def test_a_loop_is_not_reported_while_pods_are_out_of_view():
    assert rounds(3).cut("Pod").wait(60).alarms() == []


def overtaken():
    """A pod of higher priority takes part of the room that was freed."""
    run = preempt(start(), filler()).delete(filler().on("n1"))
    return run.bind(filler("chief", cpu=2, priority=2000), "n1")


def test_a_stale_nomination_is_reported_after_a_minute_and_explains_both_pods():
    run = overtaken().reject(SMALL).wait(59)
    assert run.alarms() == []
    finding = run.wait(7).only(KIND)
    assert (finding.reason, finding.node, seconds(finding.since)) == ("stale-nomination", "n1", 0)
    diagnoser = Diagnoser(run.processor.context, run.processor.open_findings())
    assert "holds room that default/small could use" in finding.summary
    assert all(diagnoser.diagnose_pod(key).text.startswith(finding.summary) for key in run.processor.unbound_pods())


@pytest.mark.parametrize(
    ("change", "ending"),
    [
        (lambda run: run.put(BOSS.rejected()), "The pod lost its nomination."),
        (lambda run: run.delete(SMALL).wait(6), "The nomination no longer keeps any pod off the node."),
        (lambda run: run.delete(filler("chief")), "The pod can fit its node again."),
    ],
)
def test_how_a_stale_nomination_ends(change, ending):
    assert change(overtaken().reject(SMALL).wait(70)).only(KIND).summary.endswith(ending)


NOMINATION_LOOK_ALIKES = {
    "it keeps nobody off": lambda: overtaken(),
    "the other pod would not fit anyway": lambda: overtaken().reject(SMALL.requests(cpu=3)),
    "the other pod is gated": lambda: overtaken().put(SMALL.spec(schedulingGates=[{"name": "quota"}])),
    "it will fit once its victim goes": lambda: preempt(start(filler(cpu=3)), filler(cpu=3), grace=600).reject(SMALL),
    "a blind watch": lambda: overtaken().reject(SMALL).cut("Node"),
}


@pytest.mark.parametrize("story", NOMINATION_LOOK_ALIKES.values(), ids=NOMINATION_LOOK_ALIKES)
def test_what_is_no_stale_nomination(story):
    assert story().wait(100).alarms() == []
