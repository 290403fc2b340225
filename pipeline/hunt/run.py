"""Runs a hunt from start to end: the control plane, the search, and what is printed."""

import logging
import signal
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec
import yaml

from pipeline.errors import UserError
from pipeline.hunt.case_runner import CaseRunner, Unplayable
from pipeline.hunt.report import Miss, coverage_lines, disagreement_file, read_baseline, write_catch
from pipeline.hunt.search import Catch, search
from pipeline.hunt.trial import BACKOFF_SECONDS
from pipeline.lab.client import ApiError
from pipeline.lab.control_plane import SCHEDULER, ControlPlane
from pipeline.lab.manifests import Json
from pipeline.lab.programs import ProgramError
from pipeline.output.formats import Format, print_json, print_rows
from pipeline.sources.scheduler_config import configuration_in
from streams.settings import Config
from streams.versions import NEWEST, parse_version

log = logging.getLogger(__name__)

DEFAULT_OUT = "schedaudit-hunt"
_OWN_SETTINGS = {
    "leaderElection": {"leaderElect": False},
    "podInitialBackoffSeconds": BACKOFF_SECONDS,
    "podMaxBackoffSeconds": BACKOFF_SECONDS,
}


@dataclass(frozen=True)
class HuntSettings:
    binaries: Path
    config: Config  # what the model knows of the scheduler's configuration and feature gates
    scheduler_config: Path | None
    seconds: float
    seed: int
    out: Path | None
    baseline: Path | None


def hunt(settings: HuntSettings, format: Format) -> bool:
    """Returns whether it found a pattern that the baseline lacks. What it found is printed even if it is cut short."""
    baseline = read_baseline(settings.baseline) if settings.baseline else None
    out, written, catch = _out_folder(settings.out), _given_configuration(settings.scheduler_config), Catch()
    gates = settings.config.feature_gates
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    cut_short: BaseException | None = None
    with ControlPlane(
        settings.binaries, written | _OWN_SETTINGS, feature_gates=gates, scheduler_flags=["-v=3"]
    ) as plane:
        config, runner = _for_the_model(settings.config), CaseRunner(plane)
        _check_scheduler(plane, runner, config)
        out.mkdir(parents=True, exist_ok=True)
        log.info("hunting on Kubernetes %s with seed %d", plane.version, settings.seed)
        try:
            search(runner, plane.version, config, settings.seed, settings.seconds, catch)
        except (KeyboardInterrupt, ProgramError) as error:
            cut_short = error
        except (ConnectionError, ApiError) as error:
            cut_short = ProgramError(f"the API server failed: {error}")
    misses = write_catch(catch, out, _settings_remarks(written, gates))
    _print(catch, misses, out, format)
    if cut_short:
        raise cut_short
    if not catch.tried:
        raise UserError(
            f"no case could be played in {settings.seconds:g} s ({catch.void} were void), so nothing was tested"
        )
    new = [miss.pattern for miss in misses if baseline is not None and miss.pattern not in baseline]
    for pattern in new:
        log.info("not in the baseline: %s", pattern)
    return bool(new)


def _out_folder(given: Path | None) -> Path:
    if given is None:
        names = (Path(DEFAULT_OUT + f"-{number}" * (number > 1)) for number in count(1))
        return next(name for name in names if not name.exists())
    if given.exists() and (not given.is_dir() or any(given.iterdir())):
        raise UserError(f"--out needs a new or an empty folder, and {given} is neither")
    return given


def _given_configuration(path: Path | None) -> Json:
    written = (configuration_in(path.read_bytes()) if path else None) or {}
    if written.get("extenders"):
        log.warning("the extenders of %s are left out: a hunt calls no server but its own", path)
    left_out = ("extenders", "clientConnection", *_OWN_SETTINGS)
    return {name: value for name, value in written.items() if name not in left_out}


def _for_the_model(config: Config) -> Config:
    """The model takes a plugin that it does not know to pass every pod. Where one does not, that is a disagreement."""
    if config.scheduler is None:
        return config
    profiles = tuple(msgspec.structs.replace(each, unknown_filters=()) for each in config.scheduler.profiles)
    scheduler = msgspec.structs.replace(config.scheduler, profiles=profiles, extenders=())
    return msgspec.structs.replace(config, scheduler=scheduler)


def _check_scheduler(plane: ControlPlane, runner: CaseRunner, config: Config) -> None:
    version = parse_version(plane.version)
    if version is None or version < (1, 0):
        raise UserError(f"{plane.bin}/kube-apiserver gives its version as {plane.version}: build it with its release")
    if version > NEWEST:
        log.warning("the model knows Kubernetes up to %d.%d, so expect disagreements", *NEWEST)
    try:
        runner.await_attempt_of_a_new_pod(config.scheduler.profiles[0].scheduler_name if config.scheduler else None)
    except Unplayable as error:
        raise ProgramError(f"{plane.bin / SCHEDULER} runs, but {error}") from None
    runner.clear()


def _settings_remarks(written: Json, gates: dict[str, bool] | None) -> dict[str, list[str]]:
    listed = ",".join(f"{name}={str(on).lower()}" for name, on in (gates or {}).items())
    remarks = {"The feature gates of the scheduler and the API server:": [listed or "the defaults"]}
    lines = yaml.safe_dump(written, sort_keys=False).splitlines() if written else ["the default"]
    return remarks | {"The scheduler's configuration, apart from the backoff:": lines}


def _print(catch: Catch, misses: list[Miss], out: Path, format: Format) -> None:
    log.info("Tried, with a star where the scheduler missed it:\n  %s", "\n  ".join(coverage_lines(catch)) or "nothing")
    for pattern, (_, result) in catch.disagreements.items():
        log.info("Disagreement about fit, in %s: %s", disagreement_file(out, pattern), result.text)
    log.info("%s. %d more could not be played. The reproducers are in %s.", catch, catch.void, out)
    if format is Format.JSON:
        print_json(misses)
    elif format is Format.CSV:
        print_rows(Miss.__struct_fields__, map(msgspec.structs.astuple, misses), format)
    elif misses:
        rows = [
            (each.plugin, each.rule, each.change, each.known or (f"seen in {each.seen_in}" if each.seen_in else "new"))
            for each in misses
        ]
        print_rows(("plugin", "rule", "change", "known"), rows, format)
