import pytest

from tests.support.builders import above, expression, node, pod, policy
from tests.support.scenario import Scenario, seconds

N1, N2 = node("n1"), node("n2")
MARKED = N2.labelled(cool="violating")
HOT_KEY = "telemetry.aware.scheduling.cool/hot"
STRICT, LAX = policy(dontschedule=[above(60)]), policy(dontschedule=[above(90)])
MARKING = policy(deschedule=[above(60)])
WEB = pod("web").under_policy()
SHY = WEB.needs_node(expression("cool", "NotIn", "violating"))
UNNAMED = pod("web").needs_node(expression("cool", "NotIn", "violating"))
VIOLATES = "1 Node violates"
AFFINITY = "1 node(s) didn't match Pod's node affinity/selector"


def hot(*objects, **options):
    return Scenario(*objects, **options).measure(n1=70, n2=70).wait(30)


def one_hot(*objects):
    return Scenario(*objects).measure(n1=20, n2=70).wait(30)


def behind_backlog(play, last, change):
    """The pod is decided before the change, and its binding waits 30 s behind those of others."""
    others = [pod(f"other-{number}") for number in range(30)]
    change(play.put(*others, last))
    return play.wait(30, lambda: play.bind(others.pop(0), "n1")).bind(last, "n1")


STALE = {
    "a pod is bound inside the grace period, and the label outlives it": (
        lambda: one_hot(N1, MARKED, MARKING).delete(MARKING).wait(5).bind(SHY, "n1"),
        "kept-off",
    ),
    "a pod is bound as soon as the recording has begun": (
        lambda: Scenario(N1, MARKED).wait(3).bind(SHY, "n1"),
        "kept-off",
    ),
    "a deleted policy's label keeps a pod off a node": (
        lambda: hot(N1, MARKED, MARKING).delete(MARKING).wait(21).bind(SHY, "n1"),
        "kept-off",
    ),
    "that label leaves a new pod pending": (
        lambda: hot(MARKED, MARKING).delete(MARKING).wait(21).reject(SHY, AFFINITY),
        "kept-pending",
    ),
    "that label goes on holding an old pod": (
        lambda: hot(MARKED, MARKING).reject(SHY, AFFINITY).delete(MARKING).wait(21),
        "kept-pending",
    ),
    "the deletion was never seen": (lambda: Scenario(N1, MARKED).wait(21).bind(SHY, "n1"), "kept-off"),
    "the pod names no policy itself": (
        lambda: hot(N1, MARKED, MARKING).delete(MARKING).wait(21).bind(UNNAMED, "n1"),
        "kept-off",
    ),
    "an edit removed the strategy": (lambda: hot(N1, MARKED, MARKING).put(LAX).wait(21).bind(SHY, "n1"), "kept-off"),
    "only the old limit calls for the label": (
        lambda: hot(N1, MARKED, MARKING).put(policy(deschedule=[above(90)])).wait(21).bind(SHY, "n1"),
        "kept-off",
    ),
    "a leftover label lets a pod onto a node": (
        lambda: (
            Scenario(N2.labelled({HOT_KEY: "yes"})).wait(21).bind(pod("web").spec(nodeSelector={HOT_KEY: "yes"}), "n2")
        ),
        "let-onto",
    ),
    "a deleted policy still rejects": (
        lambda: hot(N1, STRICT).delete(STRICT).wait(21).reject(WEB, VIOLATES),
        "rejected",
    ),
    "it rejects again at the flush": (
        lambda: (
            hot(N1, STRICT).reject(WEB, VIOLATES).delete(STRICT).wait(2).reject_again(WEB).wait(19).reject_again(WEB)
        ),
        "rejected",
    ),
    "a policy that never existed rejects": (lambda: Scenario(N1).wait(21).reject(WEB, VIOLATES), "rejected"),
    "the old limit rejects": (lambda: hot(N1, STRICT).put(LAX).wait(21).reject(WEB, VIOLATES), "rejected"),
    "a removed strategy rejects, and there are no metrics": (
        lambda: Scenario(N1, STRICT).put(MARKING).wait(21).reject(WEB, VIOLATES),
        "rejected",
    ),
    "the old limit lets a pod on": (lambda: hot(N1, LAX).put(STRICT).wait(21).bind(WEB, "n1"), "let-onto"),
}


@pytest.mark.parametrize(("play", "reason"), STALE.values(), ids=STALE)
def test_a_stale_policy_is_found_once_and_is_no_miss(play, reason):
    played = play().wait(60)
    assert played.alarms() == [("stale-policy", "default/web")]
    assert (played.only("stale-policy").policy, played.only("stale-policy").reason) == ("default/cool", reason)


BOTH = policy(operator="allOf", dontschedule=[above(60), above(5, "load")])
QUIET = {
    "a live policy accounts for the label": lambda: one_hot(N1, MARKED, MARKING).bind(SHY, "n1"),
    "a live policy might, and there are no metrics": lambda: Scenario(N1, MARKED, MARKING).wait(30).bind(SHY, "n1"),
    "a namesake in another namespace accounts for it": lambda: hot(
        N1, MARKED, policy(namespace="other", deschedule=[above(60)])
    ).bind(SHY, "n1"),
    "the label goes in time, after the binding": lambda: (
        one_hot(N1, MARKED, MARKING).delete(MARKING).wait(5).bind(SHY, "n1").wait(10).put(N2)
    ),
    "the policy comes back in time": lambda: (
        one_hot(N1, MARKED, MARKING).delete(MARKING).wait(5).bind(SHY, "n1").wait(10).put(MARKING)
    ),
    "the pod was bound just before the deletion": lambda: one_hot(N1, MARKED, MARKING).bind(SHY, "n1").delete(MARKING),
    "the label has not had time to come": lambda: one_hot(N1, MARKING).measure(n1=70).wait(19).bind(SHY, "n1"),
    "the labelling policy is new": lambda: hot(N1).put(MARKING).wait(19).bind(SHY, "n1"),
    "the pod does not avoid the missing label": lambda: hot(N1, MARKING).bind(WEB, "n1"),
    "only another namespace's policy calls for the label": lambda: hot(
        N1, policy(namespace="other", deschedule=[above(60)])
    ).bind(SHY, "n1"),
    "the pod was decided before the node grew hot": lambda: behind_backlog(
        Scenario(N1, STRICT).measure(n1=50).wait(30), WEB, lambda play: play.measure(n1=70)
    ),
    "the label was cleaned up": lambda: (
        hot(N1, MARKED, MARKING).delete(MARKING).wait(9).put(N2).wait(21).bind(SHY, "n1")
    ),
    "the pod does not heed the label": lambda: Scenario(N1, MARKED).wait(21).bind(WEB, "n1"),
    "the pod would not fit that node anyway": lambda: Scenario(N1, MARKED.tainted()).wait(21).bind(SHY, "n1"),
    "the label is not of a policy's form": lambda: (
        Scenario(N1, N2.labelled(cool="no"))
        .wait(21)
        .bind(pod("web").needs_node(expression("cool", "NotIn", "no")), "n1")
    ),
    "policies cannot be seen": lambda: Scenario(N1, MARKED).cut("TASPolicy").wait(21).bind(SHY, "n1"),
    "the policy may be older than the log": lambda: (
        Scenario(N1, MARKED, mid_life=True)
        .wait(21)
        .bind(SHY, "n1")
        .reject(pod("b").under_policy(), "2 Node violates", nodes=2)
    ),
    "the current limit rejects": lambda: hot(N1, STRICT).reject(WEB, VIOLATES),
    "the old limit rejects just after the edit": lambda: (
        hot(N1, STRICT).put(LAX).wait(5).reject(WEB, VIOLATES).wait(5).bind(WEB, "n1")
    ),
    "no metrics tell the limits apart": lambda: Scenario(N1, STRICT).put(LAX).wait(21).reject(WEB, VIOLATES),
    "a pod is bound just after an edit": lambda: hot(N1, LAX).put(STRICT).wait(19).bind(WEB, "n1"),
    "a pod is bound just after the node grew hot": lambda: hot(N1, LAX).measure(n1=95).wait(19).bind(WEB, "n1"),
    "the node cooled for a moment": lambda: (
        hot(N1, STRICT).measure(n1=50).wait(1).measure(n1=70).wait(9).bind(WEB, "n1")
    ),
    "the value equals the limit": lambda: Scenario(N1, STRICT).measure(n1="60000m").wait(30).bind(WEB, "n1"),
    "the node has no value": lambda: Scenario(N1, STRICT).measure(n2=70).wait(30).bind(WEB, "n1"),
    "only one rule of allOf holds": lambda: (
        Scenario(N1, BOTH).measure(n1=70).measure("load", n1=1).wait(30).bind(WEB, "n1")
    ),
    "the policy only ranks nodes": lambda: hot(N1, policy(scheduleonmetric=[above(0)])).bind(WEB, "n1"),
    "the pod does not make the scheduler ask": lambda: hot(N1, STRICT).bind(
        pod("web").labelled({"telemetry-policy": "cool"}), "n1"
    ),
}


@pytest.mark.parametrize("play", QUIET.values(), ids=QUIET)
def test_look_alikes_raise_no_alarm(play):
    assert play().wait(60).alarms() == []


BYPASSES = {
    "one rule": lambda: hot(N1, STRICT),
    "every rule of allOf": lambda: Scenario(N1, BOTH).measure(n1=70).measure("load", n1=9).wait(30),
    "a skipped extender outweighs an edit": lambda: (
        hot(N1, LAX).put(STRICT).wait(21).log("web", "extender-skipped", text="refused")
    ),
}


@pytest.mark.parametrize("play", BYPASSES.values(), ids=BYPASSES)
def test_a_bypass_is_found_and_clears_after_five_minutes(play):
    played = play().bind(WEB, "n1").wait(301)
    assert played.alarms() == [("policy-bypass", "default/web")]
    bypass = next(each for each in played.findings() if each.severity == "warning")
    assert (bypass.node, seconds(bypass.resolved_at) - seconds(bypass.detected_at)) == ("n1", 300)


MISSING_LABELS = {
    "the label never came": lambda: hot(N1, MARKING),
    "an update took it off for a moment": lambda: hot(N1.labelled(cool="violating"), MARKING).put(N1),
    "so did an edit that keeps the rule": lambda: hot(N1.labelled(cool="violating"), MARKING).put(
        policy(deschedule=[above(60)], scheduleonmetric=[above(0)]), N1
    ),
    "an old engine left the value null": lambda: hot(N1.labelled(cool="null"), MARKING),
}


@pytest.mark.parametrize("play", MISSING_LABELS.values(), ids=MISSING_LABELS)
def test_a_pod_bound_where_a_label_should_have_kept_it_off_is_a_bypass(play):
    played = play().bind(SHY, "n1").wait(30)
    bypass = played.only("policy-bypass")
    assert played.alarms() == [("policy-bypass", "default/web")]
    assert (bypass.node, bypass.policy, bypass.reason) == ("n1", "default/cool", "label-missing")


def test_a_policy_that_still_acts_is_not_called_missing():
    rejecting = hot(N1, STRICT).delete(STRICT).wait(21).reject(WEB, VIOLATES)
    steering = one_hot(N1, MARKED, MARKING).delete(MARKING).wait(5).bind(SHY, "n1").wait(20)
    for play in (rejecting, steering):
        assert play.findings("stale-policy")
        assert not play.findings("missing-policy")


def test_samples_that_stop_are_not_trusted():
    play = hot(N1, STRICT)
    play.samples.clear()
    assert play.wait(60).bind(WEB, "n1").alarms() == []
    assert "Metric/heat" in play.processor.coverage().blind


@pytest.mark.parametrize(
    ("free", "cause"),
    [
        (lambda play: play.measure(n1=50), "Metric/heat"),
        (lambda play: play.put(LAX), "TASPolicy/default/cool"),
        (lambda play: play.delete(STRICT), "TASPolicy/default/cool"),
    ],
    ids=["the metric recovers", "the policy is relaxed", "the policy is deleted"],
)
@pytest.mark.parametrize("engine_lags", [False, True])
def test_what_the_scheduler_never_hears_of_is_a_miss(free, cause, engine_lags):
    play = hot(N1, STRICT)
    play = free(play).wait(8).reject(WEB, VIOLATES) if engine_lags else free(play.reject(WEB, VIOLATES))
    assert play.wait(21).alarms() == [("requeue-miss", "default/web")]
    assert play.only("requeue-miss").cause == cause


def test_a_pending_pods_finding_lasts_until_it_is_bound():
    play = Scenario(MARKED).wait(21).reject(SHY, AFFINITY).wait(400)
    assert play.only("stale-policy").resolved_at is None
    assert seconds(play.put(N2).bind(SHY, "n2").only("stale-policy").resolved_at) == 421


def test_an_orphaned_label_is_info_until_it_goes():
    play = Scenario(MARKED, policy("other")).wait(30)
    assert (play.only("orphaned-label").severity, play.only("orphaned-label").resolved_at) == ("info", None)
    assert play.put(N2).only("orphaned-label").resolved_at


def test_a_missing_policy_and_a_skipped_extender_are_info():
    play = Scenario(N1).log("web", "extender-skipped", text="404").bind(WEB, "n1")
    assert {(each.kind, each.severity) for each in play.findings()} == {
        ("missing-policy", "info"),
        ("policy-bypass", "info"),
    }


def test_a_deletion_seen_in_a_log_that_starts_mid_life_proves_the_policy_absent():
    play = Scenario(N1, mid_life=True).delete(STRICT).wait(21).reject(WEB, VIOLATES)
    assert play.alarms() == [("stale-policy", "default/web")]


def test_a_label_that_only_looks_like_a_policys_needs_a_sign_of_the_engine():
    def findings(*objects):
        play = Scenario(N1, MARKED, *objects).wait(21).bind(UNNAMED, "n1").wait(30)
        return {(finding.kind, finding.severity) for finding in play.findings()}

    assert findings() == set()
    assert findings(policy("other")) == {("stale-policy", "info"), ("orphaned-label", "info")}
