import gzip

import pytest

from pipeline.errors import UserError
from pipeline.sources.files import read_files
from pipeline.sources.files.formats.incident import IncidentHeader, write_incident
from tests.support.command import RECORDINGS, schedaudit_json
from tests.support.files import read

CASE = RECORDINGS / "policy-deleted-labels-remain"


@pytest.fixture
def events():
    return read(CASE)


@pytest.fixture
def incident(tmp_path, events):
    write_incident(tmp_path / "incident", IncidentHeader("prod", "abc"), events)
    return tmp_path / "incident"


def test_events_come_back_as_they_were(incident, events):
    files = read_files([incident])
    assert (files.cluster, list(files)) == ("prod", events)


def test_audit_takes_the_clusters_name_and_gives_the_same_findings(incident, tmp_path):
    original = schedaudit_json("audit", CASE, "--cluster", "prod", "--store", tmp_path / "a")
    assert original
    assert schedaudit_json("audit", incident, "--store", tmp_path / "b") == original


def test_a_failed_write_keeps_the_old_file(incident, events):
    def failing():
        yield events[0]
        raise UserError("the store is gone")

    before = incident.read_bytes()
    with pytest.raises(UserError):
        write_incident(incident, IncidentHeader("prod"), failing())
    assert (incident.read_bytes(), list(incident.parent.iterdir())) == (before, [incident])
    with pytest.raises(UserError, match="cannot write"):
        write_incident(incident.parent / "absent" / "file", IncidentHeader("prod"), events)


def test_a_newer_version_is_refused(save):
    with pytest.raises(UserError, match="needs a newer schedaudit"):
        read(save([{"format": "schedaudit-incident", "version": 2}]))


def test_a_damaged_event_is_a_gap(incident, save):
    lines = gzip.decompress(incident.read_bytes()).splitlines()
    lines[-20] = b'{"time":1,"type":"METRICS","object":{"values":[]}}'
    assert [event.type for event in read(save(b"\n".join(lines))) if event.kind == "*"] == ["GAP", "RESUMED"]
