import json
import re
from datetime import datetime, timedelta

import pytest

from pipeline.cli.file_options import FileOptions
from pipeline.errors import UserError
from streams.settings import Config
from streams.timestamps import format_time
from tests.support.command import RECORDINGS
from tests.support.files import body, content, findings, read, recorded, recorded_lines

MISS = "miss-blocker-deleted"
LOG = recorded(MISS, "scheduler.log").decode()


def notes(events):
    return [(event.name, body(event)) for event in events if event.type == "LOG"]


def evidence(case):
    events = read(RECORDINGS / case / "watch.jsonl.gz", RECORDINGS / case / "scheduler.log.gz")
    return [" ".join(item.text for item in found.evidence) for found in findings(events) if found.severity != "info"]


def test_the_evidence_shows_the_skipped_requeue():
    (text,) = evidence(MISS)
    assert "skipped the requeue" in text
    assert "doesn't match the target pod's anti-affinity" in text


def test_the_evidence_shows_the_404s_as_a_side_effect():
    assert re.search(r"code 404.*side effect, not the cause", evidence("policy-deleted-labels-remain")[0])


def test_a_log_alone_gives_only_info():
    found = findings(read(RECORDINGS / "policy-bypassed-extender-down" / "scheduler.log.gz", log_year=2026))
    assert [(one.kind, one.severity, one.pod) for one in found] == [("policy-bypass", "info", "default/web")]


def test_structured_text(save):
    told = notes(read(save(LOG), log_year=2026))
    topics = ["queue-move", "attempt", "rejected", "queue-move", "hint-skipped", "queue-move", "attempt", "bound"]
    assert [(name, note["topic"]) for name, note in told] == [("web", topic) for topic in topics]
    assert told[2][1]["text"].startswith("0/1 nodes are available: 1 node(s) didn't satisfy existing pods")
    assert (told[4][1]["plugin"], told[4][1]["trigger"]) == ("InterPodAffinity", "AssignedPodDelete")
    assert told[5][1] == {"topic": "queue-move", "trigger": "UnschedulableTimeout", "queue": "Active"}
    assert told[7][1] == {"topic": "bound", "node": "n1"}


LOG_OF_1_37 = recorded("miss-new-node-stands-idle", "scheduler.log").decode()


def test_the_lines_of_1_37(save):
    told = [note for name, note in notes(read(save(LOG_OF_1_37), log_year=2026)) if name == "web"]
    assert told[0] == {"topic": "queue-move", "trigger": "UnscheduledPodAdd", "queue": "Active"}
    skipped = next(note for note in told if note["topic"] == "hint-skipped")
    assert (skipped["plugin"], skipped["trigger"]) == ("InterPodAffinity", "NodeAdd")
    assert told[-1] == {"topic": "bound-after-flush", "plugin": "InterPodAffinity"}
    assert "app:1" not in str(told)


def test_a_flush_that_1_37_names_needs_no_timing(save):
    """The wait is made a minute longer than any flush takes, and the queue's lines are left out, as at level 4."""
    level_4 = "\n".join(line for line in LOG_OF_1_37.splitlines() if "moved to" not in line)
    found = findings(read(save(level_4.replace(" 12:18:", " 12:19:")), log_year=2026))
    assert [(one.kind, one.pod) for one in found] == [("late-retry", "default/web")]


def test_a_queued_pod_is_only_named(save):
    queued = {"Pod": {"metadata": {"name": "web", "namespace": "shop"}, "spec": {"x": '} event="Fake" pod="a/b"'}}}
    message, start = "Event is not making entity schedulable", "I0101 00:00:01.000000 1 scheduling_queue.go:1]"
    as_text = f'{start} "{message}" type="pod" entity={json.dumps(queued, separators=",:")} event="NodeAdd"'
    of_group = f'{start} "Entity moved to an internal scheduling queue" type="podgroup" entity="shop/g" queue="Active"'
    as_json = json.dumps({"ts": 1.7e12, "msg": message, "type": "pod", "entity": queued, "event": "NodeAdd"})
    for text in (f"{as_text}\n{of_group}\n", f"{as_json}\n"):
        assert notes(read(save(text), log_year=2026)) == [("web", {"topic": "hint-skipped", "trigger": "NodeAdd"})]


def test_json(caplog):
    events = [e for e in read(RECORDINGS / "miss-nominee-deleted" / "scheduler.log.gz") if e.name == "small"]
    assert [body(event)["topic"] for event in events][:4] == ["queue-move", "attempt", "rejected", "queue-move"]
    assert format_time(events[0].time) == "2026-12-25T05:53:26.579183Z"
    assert not caplog.text


def test_printf_text(save):
    lines = [
        "I1231 23:59:59.000000       1 scheduler.go:578] Attempting to schedule pod: shop/web",
        "W1231 23:59:59.100000       1 generic_scheduler.go:356] Skipping extender &{http://tas:9001 filter} as it "
        "returned error failed filter with extender at URL http://tas:9001/filter, code 404 and has ignorable flag set",
        "I1231 23:59:59.200000       1 factory.go:445] Unable to schedule shop/web: no fit: 0/1 nodes are available: "
        "1 Insufficient cpu.; waiting",
        'I0101 00:00:01.000000       1 scheduler.go:731] pod shop/web is bound successfully on node "n1", '
        "1 nodes evaluated",
    ]
    events = read(save("\n".join(lines)), log_year=2020)
    assert notes(events) == [
        ("web", {"topic": "attempt"}),
        ("web", {"topic": "extender-skipped", "text": "failed filter with extender at URL <URL>, code 404"}),
        ("web", {"topic": "rejected", "text": "0/1 nodes are available: 1 Insufficient cpu."}),
        ("web", {"topic": "bound", "node": "n1"}),
    ]
    assert format_time(events[-1].time) == "2021-01-01T00:00:01.000000Z"


def stamped_lines():
    stamp = None
    for line in LOG.splitlines():
        stamp = f"2026-12-25T{line[6:21]}000Z" if re.match(r"[IWE]\d{4} ", line) else stamp
        yield stamp, line


WRAPPED = {
    "kubectl --timestamps": lambda time, line: f"{time} {line}",
    "kubectl --prefix --timestamps": lambda time, line: f"[pod/kube-scheduler-a/kube-scheduler] {time} {line}",
    "containerd": lambda time, line: f"{time} stderr F {line}",
    "Docker": lambda time, line: json.dumps(
        {"log": line + "\n", "stream": "stderr", "time": time}, separators=(",", ":")
    ),
    "stern": lambda time, line: f"\x1b[32mkube-scheduler-a\x1b[0m {time} {line}",
    "Azure": lambda time, line: json.dumps({"time": time, "properties": {"log": line}}),
    "Google": lambda time, line: json.dumps({"timestamp": time, "jsonPayload": {"message": line.partition("] ")[2]}}),
}


@pytest.mark.parametrize("wrap", WRAPPED)
def test_a_prefix_or_an_envelope_gives_the_time(save, caplog, wrap):
    text = "".join(WRAPPED[wrap](*stamped) + "\n" for stamped in stamped_lines())
    assert content(read(save(text))) == content(read(save(LOG), log_year=2026))
    assert not caplog.text


def test_journald(save):
    text = "".join(f"Dec 25 05:47:58 master kube-scheduler[812]: {line}\n" for line in LOG.splitlines())
    assert content(read(save(text), log_year=2026)) == content(read(save(LOG), log_year=2026))


def test_one_export_may_hold_both_logs(save):
    messages = [{"timestamp": time, "message": line} for time, line in stamped_lines()]
    messages[5:5] = [{"message": json.dumps(entry)} for entry in recorded_lines(MISS, "audit.log")]
    both = read(RECORDINGS / MISS / "audit.log.gz", save(LOG))
    assert content(read(save(json.dumps({"events": messages})))) == content(both)


def shifted(hours):
    def shift(header):
        moment = datetime.strptime("2026" + header[2], "%Y%m%d %H:%M") + timedelta(hours=hours)
        return header[1] + moment.strftime("%m%d %H:%M")

    return re.sub(r"(?m)^([IWE])(\d{4} \d\d:\d\d)", shift, LOG)


@pytest.mark.parametrize("hours", [-8, 5.5])
@pytest.mark.parametrize("other", ["watch.jsonl.gz", "audit.log.gz", "dump.yaml.gz"])
def test_year_and_zone_come_from_the_other_files(save, other, hours):
    events = [event for event in read(RECORDINGS / MISS / other, save(shifted(hours))) if event.type == "LOG"]
    assert content(events) == content(read(save(LOG), log_year=2026))


@pytest.mark.parametrize(("zone", "hours"), [("+05:30", 5.5), ("-8", -8), ("Europe/Paris", 1), ("utc", 0)])
def test_or_from_flags(save, zone, hours):
    options = FileOptions(log_year=2026, log_zone=zone).read_options(Config())
    assert content(read(save(shifted(hours)), **vars(options))) == content(read(save(LOG), log_year=2026))


def test_a_guess_is_said_and_a_wrong_zone_refused(save, caplog):
    assert read(save(LOG))
    assert "--log-year" in caplog.text
    with pytest.raises(UserError, match="--log-zone"):
        FileOptions(log_zone="../Mars").read_options(Config())
