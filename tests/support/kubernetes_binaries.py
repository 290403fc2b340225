"""Finds, installs or builds etcd, kube-apiserver, kube-scheduler and kubectl."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.command import TOOLS, missing
from tests.support.kubernetes_build import build

DEFAULT_VERSION = "1.34.3"
SETTING = "SCHEDAUDIT_TEST_KUBERNETES"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kubectl")
_NEWEST_PACKAGED_MINOR = 34  # conda-forge has no later release of the servers


def _complete(folder):
    return all(os.access(folder / program, os.X_OK) for program in PROGRAMS)


def binaries(version=DEFAULT_VERSION):
    """The folder that holds the programs. In the setting, `{version}` stands for the version."""
    if (named := os.environ.get(SETTING)) and ("{version}" in named or version == DEFAULT_VERSION):
        folder = Path(named.replace("{version}", version)).expanduser()
        assert _complete(folder), f"{SETTING} names {folder}, which must hold {', '.join(PROGRAMS)}"
        return folder
    return _installed(version) if int(version.split(".")[1]) <= _NEWEST_PACKAGED_MINOR else _built(version)


def _built(version):
    """etcd and kubectl are the default version's. They are linked last, so a build that was cut short is done again."""
    folder, packaged = TOOLS / f"kubernetes-{version}" / "bin", binaries()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.parent / "build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _complete(folder):
            if shutil.which("go") is None:
                missing(f"install Go to build Kubernetes {version}, or set {SETTING} to a folder that has it")
            print(f"Building Kubernetes {version}, which takes many minutes the first time.", file=sys.stderr)
            build(version, ("kube-apiserver", "kube-scheduler"), folder)
            for program in ("etcd", "kubectl"):
                (folder / program).unlink(missing_ok=True)
                (folder / program).symlink_to((packaged / program).resolve())
    return folder


def _installed(version):
    prefix = TOOLS / f"kubernetes-{version}"
    unfinished = TOOLS / f"kubernetes-{version}.unfinished"
    TOOLS.mkdir(parents=True, exist_ok=True)
    # One lock for all versions, because installers that run at once also share a package cache.
    with open(TOOLS / "kubernetes.lock", "w") as lock:
        if unfinished.exists() or not _complete(prefix / "bin"):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if unfinished.exists() or not _complete(prefix / "bin"):
            installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
            if installer is None:
                missing(f"install micromamba, mamba or conda, or set {SETTING} to a folder with {', '.join(PROGRAMS)}")
            unfinished.touch()
            shutil.rmtree(prefix, ignore_errors=True)
            packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
            done = subprocess.run(
                [installer, "create", "-y", "-q", "-p", prefix, "--override-channels", "-c", "conda-forge", *packages],
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, f"could not install Kubernetes {version}:\n{done.stdout}{done.stderr}"
            unfinished.unlink()
    return prefix / "bin"
