"""``fspipe.run``: what the command does, from Python."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fspipe.config.app import Application, Slot
from fspipe.config.arguments import hydra_parser
from fspipe.config.documents import as_document
from fspipe.config.source import Source
from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError
from fspipe.study.faults import writing_to
from fspipe.study.inputs import check_frame
from fspipe.study.result import Result
from fspipe.study.single import run_job
from fspipe.study.sweep import run_sweep
from fspipe.study.watcher import Watcher
from fspipe.tracking.folder import runs_folder

Config = str | Path | Mapping[str, Any] | None


def run(config: Config = None, overrides: Sequence[str] = (), *, data: Any = None) -> Result | list[Result]:
    """Run a study as the command does, and track it.

    Parameters
    ----------
    config : path or dict, optional
        A study file, or its content. Without it, the overrides say everything.
    overrides : list of str
        As on the command line, such as ``["model=knn", "seed=1"]``. ``-m``, ``--config-dir``,
        ``--config-path`` and ``--config-name`` may be among them.
    data : pandas or Polars DataFrame, optional
        The table, with its target. It takes the place of ``data.path``, and is not stored with the run.

    Returns
    -------
    A Result, or for a sweep, a list of them.
    """
    found = launch(application(config, overrides, data), Watcher())
    return [Result(**vars(job)) for job in found] if isinstance(found, list) else Result(**vars(found))


def application(config: Config, arguments: Sequence[str], frame: Any = None) -> Application:
    arguments = [arguments] if isinstance(arguments, str) else list(arguments)
    flags, unknown = hydra_parser("fspipe.run").parse_known_intermixed_args(arguments)
    if unknown:
        raise UserError(f"fspipe.run does not take {unknown[0]}. Write a setting as key=value.")
    study = as_document(config) if isinstance(config, Mapping) else config
    source = Source.read(study, flags.arguments, flags.multirun, flags)
    source.frame = frame
    app = Application(source, flags.multirun)
    if frame is not None:
        check_frame(frame, app.launcher if app.is_sweep else None)
    return app


def launch(app: Application, watcher: Watcher) -> Outcome | list[Outcome]:
    with writing_to(app.folder):
        app.make_folder()
    try:
        return (run_sweep if app.is_sweep else _run_one)(app, runs_folder(), watcher)
    finally:
        for folder in (app.folder, runs_folder()):  # a run that never began left them empty
            with suppress(OSError):
                folder.rmdir()


def _run_one(app: Application, runs: Path, watcher: Watcher) -> Outcome:
    app.source.job(app.source.overrides)  # a mistake is found before Hydra writes anything
    outcomes: list[Outcome | Exception] = []

    def task(slot: Slot) -> float | None:
        try:
            result = run_job(app.source.job(slot.overrides, slot.config), slot.folder, runs, watcher)
        except Exception as error:  # raised below, since Hydra would print a message of its own
            outcomes.append(error)
            return None
        outcomes.append(result)
        return result.score

    app.launch(task)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]
