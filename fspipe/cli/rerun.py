"""fspipe rerun: repeat a stored run, and say whether data, versions and result matched."""

import math
from collections.abc import Sequence

from fspipe.cli.screen import heading, show_table
from fspipe.cli.stored import stored_run_parser
from fspipe.cli.terminal import Terminal
from fspipe.config.app import Application
from fspipe.config.documents import literal
from fspipe.config.source import Source
from fspipe.core.errors import UserError, listing
from fspipe.core.ties import TIE
from fspipe.evaluation.result import Result
from fspipe.study.api import launch
from fspipe.tracking.credentials import hide_password
from fspipe.tracking.folder import runs_folder
from fspipe.tracking.lookup import load


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("rerun", __doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value")
    options = parser.parse_intermixed_args(args)
    before = load(options.run, uri=options.uri)
    document = literal(before.config) | {"cache": False}  # a cached result would match without being repeated
    if document["evaluation"]["seed"] == document["seed"]:
        document["evaluation"]["seed"] = None
    if options.uri:
        document["tracking"]["uri"] = hide_password(options.uri)
    source = Source(document, Source.read(None, options.overrides).overrides, ("rerun", str(before.run_id)))
    source.check(source.overrides)  # before Application, which would advise -m
    app = Application(source, runs_folder())
    if app.is_sweep:
        raise UserError("rerun repeats one run. To sweep, give that run's config.yaml to fspipe with -m.")
    after = launch(app, Terminal())
    assert isinstance(after, Result)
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


def _differences(before: Result, after: Result) -> list[str]:
    found = [
        f"{word} {listing(names)}"
        for word, ours, theirs in (("gained", after, before), ("lost", before, after))
        if (names := [name for name in ours.selected if name not in theirs.selected])
    ]
    for name in ("score", "holdout_score", "stability", "p_value"):
        old, new = getattr(before, name), getattr(after, name)
        if old != new and (
            old is None or new is None or not math.isclose(old, new, rel_tol=TIE, abs_tol=1e-12)
        ):
            found.append(
                f"{name} {old if old is None else f'{old:.6g}'} -> {new if new is None else f'{new:.6g}'}"
            )
    return found
