"""Plays one seed with `schedaudit run` attached, and leaves in a folder all that judging it needs."""

import gzip
import json
import shutil

from pipeline.lab.control_plane import SCHEDULER
from streams.timestamps import format_time
from tests.soak.kubelet import Kubelets
from tests.soak.recording import recorded
from tests.soak.story import Story
from tests.support.control_plane import ControlPlane
from tests.support.running import Running

RECORDING, LOG, STORE, PLANTED = "watch.jsonl.gz", "scheduler.log.gz", "store", "planted.json"


def play(folder, version, seed, plan):
    folder.mkdir(parents=True)
    config = {"clientConnection": {"qps": plan.rate_limit, "burst": 2 * plan.rate_limit}}
    with ControlPlane(version, config, scheduler_flags=["-v=4"]) as plane:
        plane.start_controllers()
        kubelets = Kubelets(plane, seed)
        arguments = ("--kubeconfig", plane.kubeconfig, "--store", folder / STORE, "-o", "json")
        with recorded(plane, folder / RECORDING, kubelets.on_change), Running("run", *arguments) as run:

            def is_reported(pod):
                assert run.process.poll() is None, run.stderr
                return any((line["kind"], line["pod"]) == ("requeue-miss", pod) for line in run.lines)

            story = Story(plane, kubelets, seed, plan, is_reported)
            try:
                run.says("atching")
                story.play()
                assert run.stop() == 0, run.stderr
            finally:
                (folder / "run.log").write_text(run.stderr)
                (folder / "story.txt").write_text("".join(f"{format_time(at)} {text}\n" for at, text in story.told))
                (folder / PLANTED).write_text(json.dumps(story.planted))
                with plane.programs.log_file(SCHEDULER).open("rb") as log, gzip.open(folder / LOG, "wb", 1) as kept:
                    shutil.copyfileobj(log, kept)
