"""Builds what conda-forge does not package from its Go module: the later releases of Kubernetes, and Kueue.

A build takes many minutes with an empty Go cache. Go fetches the toolchain that a release needs by itself, unless
GOTOOLCHAIN is `local`.
"""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

MODULE = "k8s.io/kubernetes"
KUEUE_PROGRAM = "minimalkueue"
_VERSION_PACKAGE = "k8s.io/component-base/version"
_KUEUE_MODULE = "sigs.k8s.io/kueue"
# Kueue is built on this release's libraries instead of its own, so that the two share Go's cache.
_KUEUE_BASE = "1.37.3"
_KUEUE_PINS = (
    "-require=sigs.k8s.io/controller-runtime@v0.25.0",
    "-replace=github.com/google/gnostic-models=github.com/google/gnostic-models@v0.7.0",
)


@contextmanager
def _workspace(version):
    """A module that requires a release of Kubernetes. Gives a function that runs `go` in it."""
    library_version = f"v0.{version.partition('.')[2]}"  # 1.38.0-rc.0 has the libraries v0.38.0-rc.0
    with tempfile.TemporaryDirectory(prefix="schedaudit-build-") as workspace:

        def go(*arguments):
            environment = os.environ | {"CGO_ENABLED": "0", "GOFLAGS": "-mod=mod", "GOWORK": "off"}
            done = subprocess.run(["go", *arguments], cwd=workspace, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"go {' '.join(arguments)} failed:\n{done.stdout}{done.stderr}"
            return done.stdout

        downloaded = json.loads(go("mod", "download", "-json", f"{MODULE}@v{version}"))
        release = json.loads(go("mod", "edit", "-json", downloaded["GoMod"]))
        # The release expects k8s.io/api and its like in folders that its module lacks. Each is published on its own.
        staged = [each["Old"]["Path"] for each in release["Replace"] if each["New"]["Path"].startswith(".")]
        replacements = [f"-replace={path}={path}@{library_version}" for path in staged]
        go("mod", "init", "build")
        go("mod", "edit", f"-go={release['Go']}", f"-require={MODULE}@v{version}", *replacements)
        yield go


def build(version, programs, folder):
    # Without these the programs do not know their release, and so not the defaults of their feature gates.
    stamps = {"gitVersion": f"v{version}", "gitMajor": "1", "gitMinor": version.split(".")[1]}
    link_flags = ["-s", "-w", *(f"-X {_VERSION_PACKAGE}.{name}={value}" for name, value in stamps.items())]
    with _workspace(version) as go:
        for program in programs:
            go("build", "-o", str(folder / program), "-ldflags", " ".join(link_flags), f"{MODULE}/cmd/{program}")


def build_kueue(version, folder):
    """Puts its CRDs in the folder, and then the small program that Kueue has for its own benchmarks."""
    module = f"{_KUEUE_MODULE}@v{version}"
    with _workspace(_KUEUE_BASE) as go:
        source = Path(json.loads(go("mod", "download", "-json", module))["Dir"])
        (folder / "crds").mkdir(exist_ok=True)
        for crd in (source / "config/components/crd/bases").glob("*.yaml"):
            shutil.copyfile(crd, folder / "crds" / crd.name)
        go("mod", "edit", f"-require={module}", *_KUEUE_PINS)
        package = f"{_KUEUE_MODULE}/test/performance/scheduler/{KUEUE_PROGRAM}"
        go("build", "-o", str(folder / KUEUE_PROGRAM), "-ldflags", "-s -w", package)
