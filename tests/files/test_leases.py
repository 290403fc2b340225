"""What becomes of an outage when the scheduler's Lease is missing from a file, or has an unusual name."""

import gzip

import pytest

from tests.support.command import RECORDINGS, schedaudit_json

OUTAGE = RECORDINGS / "scheduler-down"
CONFIG = """
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection: {resourceName: placer}
"""


def lines_of(name):
    return gzip.decompress((OUTAGE / name).read_bytes()).splitlines(keepends=True)


def alarms(path, *flags):
    found = schedaudit_json("audit", path, "--store", path.parent / "store", *flags)
    return [each["kind"] for each in found if each["severity"] != "info"]


def test_an_audit_log_with_no_lease_does_not_call_an_outage_a_miss(tmp_path):
    log = tmp_path / "audit.log"
    log.write_bytes(b"".join(line for line in lines_of("audit.log.gz") if b'"leases"' not in line))
    assert alarms(log) == []


@pytest.mark.parametrize("name", ["watch.jsonl.gz", "audit.log.gz"])
def test_the_lease_that_the_configuration_names_is_read(name, tmp_path):
    renamed, config = tmp_path / "renamed", tmp_path / "scheduler.yaml"
    renamed.write_bytes(b"".join(lines_of(name)).replace(b"kube-scheduler", b"placer"))
    config.write_text(CONFIG)
    assert "scheduler-down" not in alarms(renamed)
    assert alarms(renamed, "--scheduler-config", config) == ["scheduler-down"]
