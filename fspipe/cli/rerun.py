"""fspipe rerun: repeat a stored run, and say whether data, versions and result matched."""

import math
from collections.abc import Sequence

from fspipe.cli.screen import heading, show_table
from fspipe.cli.stored import require_consent, stored_run_parser
from fspipe.cli.terminal import Terminal
from fspipe.config.app import Application
from fspipe.config.documents import GROUPS, Document, literal, select
from fspipe.config.overrides import parse, several_values
from fspipe.config.reach import remaining_reach
from fspipe.config.source import Source
from fspipe.evaluation.outcome import Outcome
from fspipe.runtime.errors import UserError, listing
from fspipe.runtime.ties import TIE
from fspipe.study.api import launch
from fspipe.tracking.credentials import hide_password
from fspipe.tracking.folder import runs_folder
from fspipe.tracking.lookup import load
from fspipe.tracking.store import Store
from fspipe.tracking.trust import is_own

_COMPOSITION = ("hydra", "defaults", "experiment", "pipeline")
_ONE_RUN = "rerun repeats one run. To sweep, give that run's config.yaml to fspipe with -m."
_WITHOUT = "Or override what it names, as with tracking.uri=null or 'plugins=[]'."


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("rerun", __doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value")
    parser.add_argument(
        "--trust", action="store_true", help="run the code, and use the store, that someone else's run names"
    )
    options = parser.parse_intermixed_args(args)
    before = load(options.run, uri=options.uri)
    document, called = _document(before, options.uri), ("rerun", str(before.run_id))
    overrides = Source.read(None, options.overrides).overrides
    for text in overrides:
        if parse(text).is_sweep_override():
            raise several_values(text, _ONE_RUN)
    source = Source(document, overrides, called)
    if not (options.trust or is_own(before.config)):
        require_consent(f"the run '{options.run}'", remaining_reach(source), _WITHOUT)
    if options.uri:
        document["tracking"]["uri"] = literal(hide_password(options.uri))
        source = Source(document, overrides, called)
    data = source.composer.values(overrides)["data"]
    if not (select(data, "path") or select(data, "name")):
        raise UserError(
            f"The run '{options.run}' was given a DataFrame in Python, which is not stored. Call fspipe.run "
            "again, or save the table and add data.path=<file>."
        )
    app = Application(source)
    if app.is_sweep:
        raise UserError(_ONE_RUN)
    after = launch(app, Terminal())
    assert isinstance(after, Outcome)
    heading(
        f"Against run {before.run_id}" + (f", with {' '.join(source.overrides)}" if source.overrides else "")
    )
    verdicts = {
        "Data": [] if before.data_digest == after.data_digest else ["the table's values have changed"],
        "Versions": [
            f"{name} {old} -> {after.versions.get(name)}"
            for name, old in before.versions.items()
            if old != after.versions.get(name)
        ],
        "Result": _differences(before, after),
    }
    show_table(
        None, [(what, f"differed: {'; '.join(d)}" if d else "matched") for what, d in verdicts.items()]
    )


def _document(run: Outcome, uri: str | None) -> Document:
    """A run's settings as plain values. Whatever would make Hydra read a file or call code is left out."""
    document = {key: literal(value) for key, value in run.config.items() if key not in _COMPOSITION}
    for group in GROUPS:
        if isinstance(document.get(group), str):
            document[group] = {"name": document[group]}
    if document["evaluation"]["seed"] == document["seed"]:
        document["evaluation"]["seed"] = None
    if uri or Store.at(document["tracking"]["uri"], runs_folder()) == Store.at(None, runs_folder()):
        document["tracking"]["uri"] = None  # the user has chosen the store
    return document | {"cache": False}  # a cached result would match without being repeated


def _differences(before: Outcome, after: Outcome) -> list[str]:
    changes = {
        "gained": [name for name in after.selected if name not in before.selected],
        "lost": [name for name in before.selected if name not in after.selected],
    }
    found = [f"{word} {listing(names)}" for word, names in changes.items() if names]
    for name in ("score", "holdout_score", "stability", "p_value"):
        old, new = getattr(before, name), getattr(after, name)
        if old != new and (
            old is None or new is None or not math.isclose(old, new, rel_tol=TIE, abs_tol=1e-12)
        ):
            found.append(
                f"{name} {old if old is None else f'{old:.6g}'} -> {new if new is None else f'{new:.6g}'}"
            )
    return found
