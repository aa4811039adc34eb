"""fspipe compare: runs and sweeps side by side."""

from collections.abc import Sequence
from pathlib import Path

from fspipe.cli.screen import say
from fspipe.cli.stored import stored_run_parser
from fspipe.cli.terminal import show_comparison
from fspipe.evaluation.comparison.compare import compare
from fspipe.runtime.errors import UserError
from fspipe.study.sweep import write_comparison
from fspipe.tracking.folder import SWEEP
from fspipe.tracking.lookup import latest, load_all


def main(args: Sequence[str]) -> None:
    parser = stored_run_parser("compare", __doc__)
    parser.add_argument("runs", nargs="*", metavar="RUN_OR_SWEEP", help="by default, the latest sweep")
    parser.add_argument("-o", "--output", type=Path, action="append", default=[], help="a .csv or .html file")
    parser.add_argument(
        "--tolerance", type=float, help="how much of the best score a smaller subset may give up"
    )
    options = parser.parse_intermixed_args(args)
    for path in options.output:
        if path.suffix not in (".csv", ".html") or not path.parent.is_dir():
            raise UserError(
                f"-o should name a .csv or .html file in a folder that exists, but it is '{path}'."
            )
    loaded = [result for run in options.runs or [latest(SWEEP)] for result in load_all(run, uri=options.uri)]
    distinct = {result.run_id or result.folder: result for result in loaded}
    comparison = compare(list(distinct.values()), options.tolerance)
    show_comparison(comparison)
    for path in options.output:
        write_comparison(comparison, path)
        say(f"Wrote {path}")
