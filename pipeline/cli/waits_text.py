"""Prints the answer of `waits`."""

import sys
from collections.abc import Mapping, Sequence

from pipeline.explaining.recommendations import Recommendation
from pipeline.explaining.wait_profile import Grouping, WaitGroup, WaitProfile
from pipeline.output.formats import Format, print_rows
from pipeline.output.tables import print_paragraph, print_table
from streams.timestamps import SECOND, format_duration, to_datetime
from streams.wording import counted

_HOUR = 3600
_BAR_WIDTH = 20
_GROUPS_SHOWN = 20
_WORST_SHOWN = 5
_CAUSES_NAMED = 3


def print_waits(profile: WaitProfile, by: Grouping, savings: Mapping[str, Recommendation], output: Format) -> None:
    groups = profile.groups(by)
    if output != Format.TABLE:
        columns = [by, "seconds", "pod_hours", "share", "pods", "scale_up_seconds"]
        columns += ["workloads", "saving", "saving_seconds"] if by == "cause" else ["causes"]
        print_rows(columns, (_row(group, savings.get(group.name)) for group in groups), output)
    elif not groups:
        print_paragraph(f"No pod waited {_span(profile)}.")
    else:
        _print_table_form(profile, by, groups, savings)


def _row(group: WaitGroup, saving: Recommendation | None) -> tuple[object, ...]:
    sums = (group.seconds, round(group.seconds / _HOUR, 4), group.share, group.pods, group.scale_up_seconds)
    more = (group.workloads, saving.text, round(saving.seconds, 3)) if saving else (group.causes,)
    return group.name or None, *sums, *more


def _print_table_form(
    profile: WaitProfile, by: Grouping, groups: Sequence[WaitGroup], savings: Mapping[str, Recommendation]
) -> None:
    pods = counted(len({pod for total in profile.totals for pod in total.pods}), "pod")
    hours = sum(group.seconds for group in groups) / _HOUR
    print_paragraph(f"{pods} waited {hours:,.2f} pod-hours {_span(profile)}.", "bold")
    print()
    _print_groups(by, groups[:_GROUPS_SHOWN])
    if len(groups) > _GROUPS_SHOWN:
        print_paragraph(f"These are the first {_GROUPS_SHOWN} of {len(groups):,}; -o csv and -o json give them all.")
    if by != "workload":
        print("\nThe workloads that waited most:")
        _print_groups("workload", profile.groups("workload")[:_WORST_SHOWN])
    if savings:
        print("\nWhat would have saved the most:")
    for group in groups if savings else ():
        saving = savings[group.name]
        stake = f" ({_duration(saving.seconds)} of {_duration(group.seconds)})" if saving.seconds >= 1 else ""
        print_paragraph(group.name + stake, "bold", margin="  ")
        print_paragraph(saving.text, margin="    ")


def _print_groups(by: Grouping, groups: Sequence[WaitGroup]) -> None:
    mark = "█" if sys.stdout.encoding.lower().startswith("utf") else "#"
    most = groups[0].seconds or 1
    rows = [
        (
            group.name or "(no pool)",
            f"{group.seconds / _HOUR:>9,.2f}",
            f"{group.share:>6.1%}",
            group.pods,
            mark * round(_BAR_WIDTH * group.seconds / most),
            *([] if by == "cause" else [_main_causes(group)]),
        )
        for group in groups
    ]
    print_table((by.upper(), "POD-HOURS", " SHARE", "PODS", "", *([] if by == "cause" else ["MAINLY"])), rows)


def _main_causes(group: WaitGroup) -> str:
    shares = [(cause, seconds / (group.seconds or 1)) for cause, seconds in group.causes.items()]
    return ", ".join(f"{cause} {share:.0%}" for cause, share in shares[:_CAUSES_NAMED] if share >= 0.05)


def _duration(seconds: float) -> str:
    return format_duration(round(seconds * SECOND))


def _span(profile: WaitProfile) -> str:
    start, end = profile.history.span(profile.cluster)
    times = (start if profile.since is None else profile.since, end if profile.until is None else profile.until)
    return "from {:%Y-%m-%d %H:%M:%S} to {:%Y-%m-%d %H:%M:%S} UTC".format(*map(to_datetime, sorted(times)))
