"""Puts changes, findings, waits and verdicts into a timeline's words."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pipeline.replay.faults import subject_of
from pipeline.replay.scope import TimelineScope
from pipeline.replay.timeline import Entry
from streams.findings import Finding
from streams.model import Change, cause_of
from streams.objects import Pod
from streams.timestamps import SECOND, format_clock, format_duration, format_time, parse_time
from streams.verdicts import FITS, UNKNOWN, Explanation
from streams.wording import abridged, counted


def change_phrase(change: Change) -> str:
    """Return what happened to the object, as the words that follow its name."""
    old, new = change.old, change.new
    if isinstance(old, Pod) and isinstance(new, Pod) and new.is_alike_to_filters(old):
        return "changed its status"
    what = cause_of(change).what
    if old is None:
        place = f" on {new.node}" if isinstance(new, Pod) and new.node else ""
        return ("is first seen" if change.listed else what) + place
    return f"{what}, at some time before this list" if change.listed else what


def lasting_summary(finding: Finding) -> str:
    """Return a sentence that holds for as long as the finding is open.

    A workload stays stalled while its pods come and go, so the pod that its summary names may be long bound.
    """
    if finding.kind != "stalled-workload" or finding.resolved_at:
        return finding.summary
    return f"{finding.workload} has been short of running pods since {format_clock(parse_time(finding.since))}."


def title(scope: TimelineScope) -> str:
    if scope.finding:
        return lasting_summary(scope.finding)
    subject = f"pod {scope.pod}" if scope.pod else f"node {scope.node}" if scope.node else f"cluster {scope.cluster}"
    return f"The timeline of {scope.workload or subject}"


def finding_entries(scope: TimelineScope) -> Iterator[Entry]:
    since, until = format_time(scope.since), format_time(scope.until)
    for finding in scope.findings:
        named = f"Pod/{finding.pod}" if finding.pod else finding.workload
        subject = subject_of(finding)
        if finding.detected_at <= until:
            is_earlier = finding.detected_at < since
            earlier = f" (open since {format_clock(parse_time(finding.detected_at))})" if is_earlier else ""
            text = f"{finding.kind}{earlier}: {lasting_summary(finding)}"
            if scope.finding and finding.id == scope.finding.id:  # its sentence is the title
                text = f"schedaudit reported this finding{earlier}"
            time = max(finding.detected_at, since)
            yield Entry(time, "finding", subject, text, finding=finding.id, earlier=is_earlier)
        if finding.resolved_at and finding.resolved_at <= until:
            ending = finding.evidence[-1].text if finding.evidence else ""
            whose = f" of {finding.pod or named}" if named and not scope.pod else ""
            yield Entry(
                finding.resolved_at,
                "resolved",
                subject,
                f"The {finding.kind}{whose} ended. {ending}",
                finding=finding.id,
            )


def preemption_entries(scope: TimelineScope) -> Iterator[Entry]:
    """Yield an entry for each preemption of the pod or on the node, whatever the stretch."""
    subject = f"Pod/{scope.pod}" if scope.pod else f"Node/{scope.node}"
    for row in scope.preemptions:
        yield Entry(format_time(row.preempted), "scheduler", subject, f"{row.victim} was preempted {row.clause}")


def eviction_entries(scope: TimelineScope) -> Iterator[Entry]:
    """Yield an entry for each eviction of the pod or from the node, whatever the stretch."""
    subject = f"Pod/{scope.pod}" if scope.pod else f"Node/{scope.node}"
    for eviction in scope.evictions:
        earlier = "An earlier " if scope.pod and eviction.uid != scope.pod_uid else ""
        text = f"{earlier}{eviction.pod} was evicted {eviction.clause}"
        yield Entry(format_time(eviction.began), "change", subject, text)


NOTHING_LISTED = "Nothing is listed here: all that happened in this stretch was unrelated."


def wait_text(seconds: float) -> str:
    if 0 < seconds < 1:
        return f"{max(1, round(seconds * 1000))} ms"
    return f"{round(seconds, 1):g} s" if seconds < 10 else format_duration(round(seconds * SECOND))


def causes_text(seconds: Mapping[str, float]) -> str:
    return ", ".join(f"{cause} {wait_text(length)}" for cause, length in seconds.items())


def left_out_sentence(left_out: Mapping[str, int]) -> str:
    if not left_out:
        return "Nothing was left out."
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in left_out.items())
    return f"Left out: {counted(sum(left_out.values()), 'unrelated change')} ({kinds})."


def headline(explanation: Explanation) -> str:
    """The verdict in a few words, with the nodes that fit or each node's first objection."""
    nodes = explanation.nodes
    if explanation.verdict == FITS:
        return f"Fits {abridged([each.node for each in nodes if each.verdict == FITS])}"
    if explanation.verdict == UNKNOWN:
        return f"Cannot be judged: {explanation.doubt}"
    plugins = Counter(each.reasons[0].plugin for each in nodes).most_common()
    tally = [f"{plugin} ({count:,})" if len(plugins) > 1 else plugin for plugin, count in plugins]
    return f"Fits no node: {abridged(tally) or 'there is none'}"
