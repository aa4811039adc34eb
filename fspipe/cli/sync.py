"""fspipe sync: upload the finished runs and sweeps that the tracking store lacks."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from os import W_OK, access
from pathlib import Path

from filelock import FileLock

from fspipe.cli.screen import say
from fspipe.cli.stored import require_consent, stored_run_parser
from fspipe.cli.terminal import short
from fspipe.report.page import render_report
from fspipe.runtime.errors import RunError, UserError, counted
from fspipe.study.description import describe
from fspipe.tracking.folder import SUMMARY, SWEEP, runs_folder
from fspipe.tracking.log import mark_killed
from fspipe.tracking.lookup import local_folder, marked, sweep_of
from fspipe.tracking.store import Store
from fspipe.tracking.upload import foreign_stores, store_of, upload


def main(args: Sequence[str]) -> int:
    parser = stored_run_parser("sync", __doc__)
    parser.epilog = "Without --uri, each run goes to the store that it was meant for."
    parser.add_argument("runs", nargs="*", metavar="RUN", help="by default, every run that was made here")
    parser.add_argument("--trust", action="store_true", help="use the stores that other people's runs name")
    options = parser.parse_intermixed_args(args)
    folders, runs = [_folder(run) for run in options.runs] or _everything(), runs_folder()
    # Two at once would each find a run missing.
    with FileLock(runs / ".sync.lock") if access(runs, W_OK) else nullcontext():
        uploaded, failures = _upload(folders, runs, options.uri, options.trust)
    for message in failures:
        say(f"Error: {message}", "red", stderr=True)
    if uploaded or not failures:
        say(
            f"Uploaded {counted(uploaded, 'run')}."
            if uploaded
            else "Nothing to upload: the store has it all."
        )
    return 1 if failures else 0


def _upload(folders: list[Path], runs: Path, uri: str | None, trust: bool) -> tuple[int, list[str]]:
    """One folder's failure does not stop the others, and a store that is down is waited for only once."""

    @cache
    def trouble(store: Store) -> str | None:
        try:
            store.check()
        except RunError as error:
            return str(error)
        mark_killed(store)
        return None

    uploaded, failures = 0, []
    for folder in folders:
        try:
            if not (uri or trust):
                actions = [f"upload to the store {named!r}" for named in foreign_stores(folder, runs)]
                require_consent(str(short(folder)), actions, "To use a store of your own, give --uri.")
            message = trouble(store_of(folder, runs, uri))
            if message:
                failures.append(message)
                continue
            for done, run_id in upload(folder, runs, render_report, describe, uri):
                say(f"{short(done)} -> run {run_id}")
                uploaded += 1
        except (RunError, UserError) as error:
            failures.append(str(error))
    return uploaded, list(dict.fromkeys(failures))


def _folder(run: str) -> Path:
    folder = local_folder(run)
    if folder is None or not any((folder / marker).exists() for marker in (SUMMARY, SWEEP)):
        raise UserError(f"'{run}' is no finished run or sweep here. Give last, its folder or its run id.")
    return folder.resolve()


def _everything() -> list[Path]:
    found = {path.parent for path in marked(SWEEP) + marked(SUMMARY)}
    if not found:
        raise UserError(
            f"There is no finished run under {runs_folder()}. Name a folder, or run a study here."
        )
    return sorted(folder for folder in found if sweep_of(folder) not in found)
