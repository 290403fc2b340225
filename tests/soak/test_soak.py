import subprocess
import sys

import pytest

from tests.support.command import ROOT
from tests.support.kubernetes_binaries import binaries


@pytest.mark.control_plane
@pytest.mark.timeout(600)
def test_a_short_soak_finds_its_planted_misses_and_nothing_false(tmp_path):
    binaries()
    command = [sys.executable, "-m", "tests.soak", "--short", "--seeds", "1", "--keep", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert " 0 false alarms" in done.stdout
    assert "sampled pending pods" in done.stdout
