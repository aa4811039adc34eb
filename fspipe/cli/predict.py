"""fspipe predict: score new rows with a run's final model."""

import os
from collections.abc import Sequence
from pathlib import Path

from fspipe.cli.screen import say
from fspipe.cli.stored import require_consent, stored_run_parser
from fspipe.io.layout import Request
from fspipe.io.settings import DataSettings
from fspipe.io.writers import writer_for
from fspipe.runtime.errors import UserError, counted
from fspipe.study.predict import predict
from fspipe.tracking.lookup import load
from fspipe.tracking.model import ForeignModel


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("predict", __doc__)
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("table", help="a file, a Parquet folder, or a database with data.query")
    parser.add_argument(
        "overrides", nargs="*", default=[], metavar="data.key=value", help="how to read it: data.sheet=2"
    )
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(
        "--trust", action="store_true", help="load someone else's model, which can run any code"
    )
    options = parser.parse_intermixed_args(args)
    result, out = load(options.run, uri=options.uri), options.output
    write = writer_for(out)
    for path in (options.table, result.config["data"]["path"], result.config["data"]["test_path"]):
        if isinstance(path, str) and os.path.exists(path) and out.exists() and out.samefile(path):
            raise UserError(f"{out} is an input file. Choose another name for the output.")
    try:
        scores = predict(result, options.table, options.overrides, options.trust)
    except ForeignModel:
        action = "load its model, which is a pickle and can run any code"
        require_consent(f"the run '{options.run}'", [action], "Or fit a model of your own with fspipe rerun.")
        scores = predict(result, options.table, options.overrides, trust=True)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write([scores], out, Request(out, DataSettings.model_validate({}), set(), set))
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror or error}. Choose another path.") from None
    say(f"Wrote predictions for {counted(len(scores), 'row')} to {out}")
