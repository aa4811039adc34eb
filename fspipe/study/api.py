"""``fspipe.run``: what the command does, from Python."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fspipe.config.app import Application, Slot
from fspipe.config.source import Source
from fspipe.evaluation.result import Result
from fspipe.study.faults import writing_to
from fspipe.study.single import run_job
from fspipe.study.sweep import run_sweep
from fspipe.study.watcher import Watcher
from fspipe.tracking.folder import runs_folder

MULTIRUN = ("-m", "--multirun")


def run(config: str | Path | None = None, overrides: Sequence[str] = ()) -> Result | list[Result]:
    """Run a study file, with overrides as on the command line, and track it. ``-m`` gives a list of results.

    Without a file, the overrides say everything: ``run(overrides=["data=wine"])``.
    """
    return launch(application(config, overrides), Watcher())


def application(config: str | Path | None, arguments: Sequence[str]) -> Application:
    arguments = [arguments] if isinstance(arguments, str) else arguments
    multirun = any(argument in MULTIRUN for argument in arguments)
    overrides = [argument for argument in arguments if argument not in MULTIRUN]
    return Application(Source.read(config, overrides, multirun), runs_folder(), multirun)


def launch(app: Application, watcher: Watcher) -> Result | list[Result]:
    with writing_to(app.folder):
        app.make_folder()
    try:
        return (run_sweep if app.is_sweep else _run_one)(app, runs_folder(), watcher)
    finally:
        for folder in (app.folder, runs_folder()):  # a run that never began left them empty
            with suppress(OSError):
                folder.rmdir()


def _run_one(app: Application, runs: Path, watcher: Watcher) -> Result:
    job = app.source.job(app.source.overrides)
    outcomes: list[Result | Exception] = []

    def task(slot: Slot) -> float | None:
        try:
            outcomes.append(result := run_job(job, slot.folder, runs, watcher))
        except Exception as error:  # raised below, since Hydra would print a message of its own
            outcomes.append(error)
            return None
        return result.score

    app.launch(task)
    if isinstance(outcomes[0], Exception):
        raise outcomes[0]
    return outcomes[0]
