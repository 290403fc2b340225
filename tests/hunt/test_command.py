import json
import subprocess
from pathlib import Path

import pytest

from tests.support.command import schedaudit
from tests.support.kubernetes_binaries import binaries

PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")


def refusal(*arguments, **options):
    (line,) = schedaudit("hunt", *arguments, status=2, **options).stderr.splitlines()
    return line


@pytest.mark.control_plane
def test_a_short_hunt_finds_a_real_miss_that_the_baseline_lacks(tmp_path):
    (tmp_path / "baseline").write_text("[]")
    (tmp_path / "tmp").mkdir()
    (tmp_path / "kubeconfig").write_text("not to be read")
    arguments = ("--binaries", binaries(), "--minutes", 1, "--baseline", "baseline", "-o", "json")
    env = {"TMPDIR": str(tmp_path / "tmp"), "KUBECONFIG": str(tmp_path / "kubeconfig")}
    done = schedaudit("hunt", *arguments, status=1, cwd=tmp_path, env=env)

    misses = json.loads(done.stdout)
    assert misses == json.loads((tmp_path / "schedaudit-hunt" / "patterns.json").read_text())
    assert any(miss["seen_in"] for miss in misses)
    for miss in misses:
        assert miss.keys() >= {"plugin", "change", "summary", "known", "proof", "reproducer"}
        assert miss["proof"] in (tmp_path / miss["reproducer"] / "REPORT.md").read_text()
        subprocess.run(["sh", "-n", tmp_path / miss["reproducer"] / "reproduce.sh"], check=True)
        assert f"{miss['change']}*" in done.stderr
    assert "not in the baseline" in done.stderr
    assert "0 disagreements" in done.stderr.splitlines()[-len(misses) - 1]
    assert not list((tmp_path / "tmp").iterdir())
    assert (
        str(tmp_path / "tmp") not in subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True).stdout
    )


@pytest.mark.parametrize(
    ("etcd", "mode", "words"),
    [
        (None, 0, "has no etcd"),
        ("#!/bin/sh\n", 0o644, "etcd is not executable"),
        ("#!/bin/sh\necho no such flag >&2; exit 3", 0o755, "etcd exited with status 3: no such flag"),
    ],
)
def test_a_missing_or_broken_program_is_named(tmp_path, etcd, mode, words):
    for program in PROGRAMS[etcd is None :]:
        Path(tmp_path, program).write_text(etcd or "")
        Path(tmp_path, program).chmod(mode if program == "etcd" else 0o755)
    assert words in refusal("--binaries", tmp_path, cwd=tmp_path)
    assert not (tmp_path / "schedaudit-hunt").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("--minutes", "0"), "--minutes must be"),
        (("--baseline", "file"), "--baseline takes the JSON of an earlier hunt"),
        (("--out", "."), "--out needs a new or an empty folder"),
    ],
)
def test_bad_flags_are_refused_before_anything_starts(tmp_path, arguments, words):
    (tmp_path / "file").write_text('{"plugin": 1}')
    assert words in refusal("--binaries", tmp_path, *arguments, cwd=tmp_path)
