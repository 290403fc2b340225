"""The package as users get it: built into a wheel, and run far from the checkout."""

import re
import shlex
import subprocess
import sys
import zipfile

import pytest

from tests.support.command import ROOT, environment


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Runs a command line. The wheel is built from the source archive, so that one must be whole too."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    install = ["pip", "install", "--quiet", "--no-deps", "--target", folder / "site", wheel]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    env = environment(PYTHONPATH=str(folder / "site"), PATH=str(folder / "site" / "bin"))

    def run(*line):
        done = subprocess.run(line, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run.folder, run.wheel = folder, wheel
    return run


@pytest.mark.slow
def test_the_wheel_has_only_the_two_packages(installed):
    tops = {name.partition("/")[0] for name in zipfile.ZipFile(installed.wheel).namelist()}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"pipeline", "streams"}


@pytest.mark.slow
def test_the_demo_shows_its_cases_and_the_commands_that_it_suggests_work(installed):
    shown = installed("kubectl-schedaudit", "demo")
    assert re.findall(r"\(warning: (\S+)\)", shown) == ["requeue-miss", "stale-policy"]
    assert "default/web-6 fits no node" in shown
    assert "Raise spec.limits.cpu of NodePool general" in shown
    assert "default/guard" in (installed.folder / "demo" / "replay.html").read_text()
    suggested = [shlex.split(line) for line in shown.splitlines() if line.startswith("  schedaudit ")]
    assert len(suggested) >= 4
    for line in suggested:
        assert line[1] == "serve" or re.search("default/|shop/", installed(*line))
    assert installed("schedaudit", "demo") == shown
