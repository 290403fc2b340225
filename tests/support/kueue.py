"""Runs real Kueue beside a control plane. It has to be built, so only `make differential` does this."""

import fcntl
import os
import shutil
import sys

import yaml

from pipeline.lab.programs import Programs
from streams.kueue.api.common import KUEUE_GROUP
from tests.support.command import TOOLS, eventually, missing
from tests.support.kubernetes_build import KUEUE_PROGRAM, build_kueue

VERSION = "0.17.8"
API = f"/apis/{KUEUE_GROUP}/v1beta2"


def _built():
    folder = TOOLS / f"kueue-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.access(folder / KUEUE_PROGRAM, os.X_OK):
            if shutil.which("go") is None:
                missing(f"install Go to build Kueue {VERSION}")
            print(f"Building Kueue {VERSION}, which takes minutes the first time.", file=sys.stderr)
            build_kueue(VERSION, folder)
    return folder


class Kueue:
    """Its controllers and scheduler, without webhooks, Job integration or a Lease. Entering installs its CRDs."""

    def __init__(self, plane):
        self._plane, self._folder = plane, _built()
        self._programs = Programs(self._folder, plane.folder)

    def __enter__(self):
        paths = sorted((self._folder / "crds").glob("*.yaml"))
        for path in paths:
            self._plane.create(yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))

        def served():
            return [each for each in (self._plane.find(API) or {}).get("resources", ()) if "/" not in each["name"]]

        eventually(lambda: len(served()) == len(paths), 120, "Kueue's CRDs are served")  # or it exits
        eventually(lambda: KUEUE_GROUP in str(self._plane.get("/apis")), 120, "Kueue's group is listed")
        self.restart()
        return self

    def __exit__(self, *_):
        self._programs.stop_all()

    def restart(self):
        self._programs.stop_all()
        self._programs.start(KUEUE_PROGRAM, [f"--kubeconfig={self._plane.kubeconfig}"], lambda: True)

    def condition(self, target, type):
        self._programs.check()
        conditions = self._plane.get(target).get("status", {}).get("conditions", ())
        return next((each for each in conditions if each["type"] == type), {})

    def wait_for(self, target, type, status):
        eventually(lambda: self.condition(target, type).get("status") == status, 120, f"{type} is {status}")
        return self.condition(target, type)
