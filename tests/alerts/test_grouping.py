import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.alerts.grouping import FiringAlerts
from tests.support.alerting import ended, finding, messages


def outline(sent):
    return [(message.status, [each.pod.partition("/")[2] for each in message.findings]) for message in sent]


def test_replicas_behind_one_cause_are_one_message_across_namespaces():
    replicas = [finding(f"web-{n}", f"team-{n % 3}", node=f"n{n % 2}") for n in range(500)]
    firing, resolved = messages([*replicas, *map(ended, replicas)])
    assert (firing.status, len(firing.findings), len(firing.alert.open)) == ("firing", 500, 500)
    assert (resolved.status, len(resolved.findings), resolved.alert.open) == ("resolved", 500, {})


def test_other_causes_kinds_and_clusters_stay_apart():
    changes = [finding("a"), finding("b", cause="Node/n2"), finding("c", kind="bad-placement"), finding("d")]
    changes.append(finding("e", cluster="test"))
    assert [names for _, names in outline(messages(changes))] == [["a", "d"], ["b"], ["c"], ["e"]]


def test_with_no_cause_the_policy_or_else_the_namespace_groups():
    by_policy = [finding(name, name, cause=None, policy="tas/cool") for name in "ab"]
    by_namespace = [finding("c", "x", cause=None), finding("d", "y", cause=None), finding("e", "x", cause=None)]
    assert [names for _, names in outline(messages(by_policy + by_namespace))] == [["a", "b"], ["c", "e"], ["d"]]


def test_only_what_was_told_is_resolved():
    told, muted, from_before = finding("told"), finding("muted", muted=True), finding("from-before")
    changes = [told, muted, ended(from_before), ended(muted), ended(told)]
    sent = messages(changes, wants=lambda each: not each.muted)
    assert outline(sent) == [("firing", ["told"]), ("resolved", ["told"])]


def test_what_was_told_is_resolved_though_it_has_changed_or_been_muted_since():
    told = FiringAlerts()
    messages([finding()], told)
    changed = msgspec.structs.replace(ended(finding()), muted=True, severity="info")
    (resolved,) = messages([changed], told, wants=lambda _: False)
    assert resolved.alert.group.severity == "warning"
    assert not told.alerts


def test_a_replayed_outbox_repeats_no_firing():
    told = FiringAlerts()
    messages([finding("a")], told)
    assert outline(messages([finding("a"), finding("b")], told)) == [("firing", ["b"])]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(st.integers(0, 5), max_size=12), max_size=4))
def test_each_finding_keeps_its_order_however_changes_are_batched(batches):
    told, is_open, changed, heard = FiringAlerts(), set(), {}, {}
    for batch in batches:
        changes = []
        for number in batch:
            each = finding(str(number), cause=f"Node/n{number % 2}")
            is_open ^= {each.id}
            changes.append(each if each.id in is_open else ended(each))
            changed.setdefault(each.id, []).append("firing" if each.id in is_open else "resolved")
        for message in messages(changes, told):
            for each in message.findings:
                heard.setdefault(each.id, []).append(message.status)
    assert heard == changed
    assert {each.id for each in told.findings()} == is_open
