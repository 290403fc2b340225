"""Builds a Kubernetes release from its Go module, for the releases that conda-forge does not package."""

import json
import os
import subprocess
import tempfile

MODULE = "k8s.io/kubernetes"
_VERSION_PACKAGE = "k8s.io/component-base/version"


def build(version, programs, folder):
    """Takes many minutes with an empty Go cache. Go fetches the toolchain that the release needs by itself."""
    _, minor, patch = version.split(".")
    with tempfile.TemporaryDirectory(prefix="schedaudit-build-") as workspace:

        def go(*arguments):
            environment = os.environ | {"CGO_ENABLED": "0", "GOFLAGS": "-mod=mod", "GOWORK": "off"}
            done = subprocess.run(["go", *arguments], cwd=workspace, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, f"could not build Kubernetes {version}:\n{done.stdout}{done.stderr}"
            return done.stdout

        downloaded = json.loads(go("mod", "download", "-json", f"{MODULE}@v{version}"))
        release = json.loads(go("mod", "edit", "-json", downloaded["GoMod"]))
        # The release expects k8s.io/api and its like in folders that its module lacks. Each is published on its own.
        staged = [each["Old"]["Path"] for each in release["Replace"] if each["New"]["Path"].startswith(".")]
        replacements = [f"-replace={path}={path}@v0.{minor}.{patch}" for path in staged]
        go("mod", "init", "build")
        go("mod", "edit", f"-go={release['Go']}", f"-require={MODULE}@v{version}", *replacements)
        # Without these the programs do not know their release, and so not the defaults of their feature gates.
        stamps = {"gitVersion": f"v{version}", "gitMajor": "1", "gitMinor": minor}
        link_flags = ["-s", "-w", *(f"-X {_VERSION_PACKAGE}.{name}={value}" for name, value in stamps.items())]
        for program in programs:
            go("build", "-o", str(folder / program), "-ldflags", " ".join(link_flags), f"{MODULE}/cmd/{program}")
