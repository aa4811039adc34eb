"""fspipe predict: score new rows with a run's final model."""

from collections.abc import Sequence

from fspipe.cli.screen import say
from fspipe.cli.stored import new_table_parser, require_consent
from fspipe.io.layout import Request
from fspipe.io.output import replaced_input, write_whole
from fspipe.io.settings import DataSettings
from fspipe.io.writers import writer_for
from fspipe.runtime.errors import UserError, counted
from fspipe.study.predict import predict
from fspipe.tracking.lookup import load
from fspipe.tracking.model import ForeignModel


def main(args: Sequence[str]) -> None:
    parser = new_table_parser("predict", __doc__)
    parser.add_argument(
        "--trust", action="store_true", help="load someone else's model, which can run any code"
    )
    options = parser.parse_intermixed_args(args)
    result, out = load(options.run, uri=options.uri), options.output
    write = writer_for(out)
    if replaced_input(out, options.table, DataSettings.model_validate(result.config["data"])):
        raise UserError(f"{out} is an input file. Choose another name for the output.")
    try:
        scores = predict(result, options.table, options.overrides, options.trust)
    except ForeignModel:
        action = "load its model, which is a pickle and can run any code"
        require_consent(f"the run '{options.run}'", [action], "Or fit a model of your own with fspipe rerun.")
        scores = predict(result, options.table, options.overrides, trust=True)
    write_whole(write, [scores], out, Request(out, DataSettings.model_validate({}), set(), set))
    say(f"Wrote predictions for {counted(len(scores), 'row')} to {out}")
