"""python -m benchmarks.commands methods|phases|sweeps [METHOD or SHAPE ...]: the command on six shapes of table.

Every command runs in this process, on one core and without the cache, so start-up is paid once. Times are CPU times.

methods  each method as the only stage, with two folds and no test: the whole command, and in brackets its fits
phases   where the time of one run goes, and how long `fspipe apply` then takes
sweeps   the same for sweeps of 10 and 100 jobs, and how long `fspipe compare` then takes
"""

import argparse
import io
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd
from sklearn.datasets import dump_svmlight_file
from threadpoolctl import threadpool_limits

from benchmarks.survey import duration, make_data, named_parts
from fspipe import make_stage
from fspipe.cli.main import USER_ERROR
from fspipe.cli.main import main as fspipe
from fspipe.core.context import Context
from fspipe.data.ingest import make_table

# phase -> the functions whose time counts towards it, under the names by which they are called
PHASES = {
    "Reading": ["study.prepare.load_dataset", "study.prepare.make_table"],
    "Selection and folds": ["study.single.run_plan"],
    "Test": ["evaluation.nested.study.significance"],
    "Report": ["study.single.render_report", "study.single.figure_images"],
    "Run folder": ["study.single.write_run"],
    "MLflow": ["study.single._start", "study.single.upload_run", "study.sweep.upload"],
    "Comparison": ["study.sweep.read_run", "study.sweep._compare"],
}
OTHER = "Other"
COLUMNS = [*PHASES, OTHER]


class Command:
    """One call of fspipe: its exit status, what it said, and its seconds by phase."""

    def __init__(self, *arguments: str) -> None:
        self.seconds: Counter[str] = Counter()
        self._phase, self._since, said = OTHER, time.process_time(), io.StringIO()
        with ExitStack() as stack, redirect_stdout(said), redirect_stderr(said):
            for phase, names in PHASES.items():
                for name in (f"fspipe.{name}" for name in names):
                    stack.enter_context(patch(name, self._counted(resolve_name(name), phase)))
            self.status = fspipe(arguments)
        self._enter(OTHER)
        self.said, self.total = said.getvalue(), self.seconds.total()

    def _enter(self, phase: str) -> str:
        before, now = self._phase, time.process_time()
        self.seconds[before] += now - self._since
        self._phase, self._since = phase, now
        return before

    def _counted(self, function: Callable[..., Any], phase: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            outer = self._enter(phase)
            try:
                result = function(*args, **kwargs)
                return list(result) if isinstance(result, Iterator) else result
            finally:
                self._enter(outer)

        return call

    def cells(self) -> list[str]:
        if self.status:
            raise SystemExit(self.said)
        return [duration(self.total), *(duration(self.seconds[phase]) for phase in COLUMNS)]


def write_data(shape: str, scale: float) -> tuple[str, list[str]]:
    """A heading for the table, and the overrides that read it."""
    X, y = make_data(shape, scale)
    path, target = (f"{shape}.svm", "target") if shape == "sparse" else (f"{shape}.csv", "y")
    if shape == "sparse":
        dump_svmlight_file(X, y, path)
    else:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False, float_format="%.6g")
    settings = [f"data.path={path}", f"data.target={target}", "n_jobs=1", "cache=false"]
    return f"{shape} {X.shape[0]:,} x {X.shape[1]:,}", settings


def methods(shapes: list[str], names: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    heads, settings = zip(*(write_data(shape, args.scale) for shape in shapes), strict=True)
    tables = [make_table(*make_data(shape, args.scale)) for shape in shapes]
    yield ["Method", *heads]
    for name in names:
        alone = [
            "pipeline=none",
            f"stages.only.method={name}",
            "evaluation.folds=2",
            "significance.test=none",
        ]
        alone.append("evaluation.baselines=[]")
        Command("data=iris", "n_jobs=1", "cache=false", *alone)  # loads the kernels
        yield [
            name,
            *(
                _method_cell([*data, *alone], make_stage(name).effort(table, Context()), args.limit)
                for data, table in zip(settings, tables, strict=True)
            ),
        ]


def _method_cell(arguments: list[str], estimate: float, limit: float) -> str:
    if estimate > limit:
        return "skipped"
    done = Command(*arguments)
    if done.status:
        print(*arguments, done.said, file=sys.stderr)
        return "refused" if done.status == USER_ERROR else "**failed**"
    return f"{duration(done.total)} ({duration(done.seconds['Selection and folds'])})"


def phases(shapes: list[str], _: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Table", "Whole run", *COLUMNS, "`fspipe apply`"]
    for shape in shapes:
        head, settings = write_data(shape, args.scale)
        run = Command(*settings, f"pipeline={args.pipeline}", *args.set)
        applied = Command("apply", "last", settings[0].removeprefix("data.path="), "-o", "kept.csv")
        yield [head, *run.cells(), applied.cells()[0]]


def sweeps(shapes: list[str], _: list[str], args: argparse.Namespace) -> Iterator[list[str]]:
    yield ["Sweep", "Whole sweep", *COLUMNS, "`fspipe compare`"]
    screen = ["pipeline=none", "stages.screen.method=anova", "significance.test=none"]
    for shape in shapes:
        head, settings = write_data(shape, args.scale)
        for jobs in args.jobs:
            sweep = Command(*settings, *screen, "-m", f"stages.screen.k=range(1,{jobs + 1})")
            yield [f"{jobs} jobs, {head}", *sweep.cells(), Command("compare").cells()[0]]


def main() -> int:
    tables = {table.__name__: table for table in (methods, phases, sweeps)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=tables)
    parser.add_argument("names", nargs="*", help="methods and shapes; by default all")
    parser.add_argument("--scale", type=float, default=1, help="times the rows, or a wide table's columns")
    parser.add_argument(
        "--limit", type=float, default=1, help="methods: skip a fit estimated at more seconds"
    )
    parser.add_argument("--pipeline", default="fast", help="phases: the preset to run")
    parser.add_argument("--set", action="append", default=[], help="phases: a further override")
    parser.add_argument("--jobs", type=int, nargs="+", default=[10, 100], help="sweeps: their sizes")
    args = parser.parse_args()
    shapes, names = named_parts(parser, args.names)
    failed = False
    with TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        # Imports the libraries, loads the kernels and creates the store.
        Command(*write_data("small", 1)[1], f"pipeline={args.pipeline}").cells()
        for at, cells in enumerate(tables[args.table](shapes, names, args)):
            failed |= "**failed**" in cells
            print(f"| {' | '.join(cells)} |" + ("" if at else "\n" + "|---" * len(cells) + "|"), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
