"""fspipe apply: keep a run's selected columns of another file."""

from collections.abc import Sequence
from pathlib import Path

from fspipe.cli.screen import say
from fspipe.cli.stored import new_table_parser
from fspipe.config.documents import literal
from fspipe.config.source import Source
from fspipe.io.apply import write_columns
from fspipe.io.settings import is_url
from fspipe.runtime.errors import UserError, counted
from fspipe.study.inputs import readable
from fspipe.tracking.credentials import hide_password
from fspipe.tracking.lookup import load

# Settings that describe the run's own file. They carry over only when the same file is given.
_OF_ONE_FILE = ("sep", "decimal", "encoding", "header", "sheet", "skip_rows", "query")


def main(args: Sequence[str]) -> None:
    parser = new_table_parser("apply", __doc__)
    parser.add_argument("--features-only", action="store_true", help="leave out the target and the id")
    parser.add_argument("--k", type=int, help="keep the run's subset of this size, not the selected one")
    options = parser.parse_intermixed_args(args)
    result = load(options.run, uri=options.uri)
    selected = result.selected if options.k is None else result.subset(options.k)
    if not selected:
        raise UserError("That run selected no features, so there is nothing to keep.")
    data = result.config["data"]
    path = hide_password(options.table) if is_url(options.table) else str(Path(options.table).resolve())
    carried = ("id", "transpose", *(_OF_ONE_FILE if data["path"] == path else ()))
    document = {key: data.get(key) for key in carried} | {"path": path}
    if data["header"] is False:
        document["header"] = False
    source = Source({"data": literal(document)}, Source.read(None, options.overrides).overrides)
    settings = source.job(source.overrides).settings.data
    beside = (
        []
        if options.features_only
        else [str(name) for name in (data["id"], result.target) if name is not None]
    )
    with readable(settings, None) as revealed:
        rows = write_columns(Path(settings.source_name), options.output, selected, beside, revealed)
    say(f"Wrote {counted(rows, 'row')} of {counted(len(selected), 'selected feature')} to {options.output}")
