"""python -m benchmarks.survey [METHOD or SHAPE ...]: every method, with its defaults, on six shapes of table.

A cell holds the CPU time of a warm ``fit`` on one core; in brackets, that time, less the reading of the input,
over the method's own ``effort`` estimate; and the memory that the fit added, where that is over 100 MB.
"""

import argparse
import multiprocessing
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from fspipe import make_stage
from fspipe.core.context import Context
from fspipe.data.ingest import make_table
from fspipe.runtime.errors import UserError
from fspipe.stages.catalog import STAGES

# name -> rows, columns, classes, and whether --scale multiplies the columns rather than the rows
SHAPES = {
    "small": (150, 13, 3, False),
    "tall": (50_000, 50, 2, False),
    "wide": (100, 5_000, 2, True),
    "sparse": (2_000, 5_000, 2, True),
    "categorical": (5_000, 30, 2, False),
    "many-class": (2_000, 60, 10, False),
}
_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10  # in the unit of ru_maxrss


def make_data(shape: str, scale: float = 1, regression: bool = False) -> tuple[Any, np.ndarray]:
    """A table in which ten columns carry a noisy, linear signal."""
    n, p, classes, widens = SHAPES[shape]
    n, p = (n, int(p * scale)) if widens else (int(n * scale), p)
    rng = np.random.default_rng(0)
    if shape == "sparse":
        X = sparse.random(n, p, density=0.01, format="csr", random_state=rng)
        signal = 15 * X[:, :10].toarray()
    else:
        X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1))
        signal = X[:, :10]
    margins = signal @ rng.normal(size=(10, classes)) + 2 * rng.normal(size=(n, classes))
    if shape == "categorical":
        X = pd.DataFrame({f"c{j}": _levels(X[:, j], 2 + j % 10, rng) for j in range(p)})
    return X, margins[:, 0] if regression else margins.argmax(axis=1)


def _levels(values: np.ndarray, count: int, rng: np.random.Generator) -> pd.Series:
    labels = pd.Series(pd.qcut(values, count, labels=list("abcdefghijk"[:count]))).astype(str)
    return labels.mask(rng.random(len(values)) < 0.05)


def _seconds(job: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < 10 and sum(times) < (0.3 if len(times) < 2 else 0.05):
        started = time.thread_time()
        job()
        times.append(time.thread_time() - started)
    return min(times)


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _time_cell(job: Callable[[], Any], estimate: float, reading: float, patience: float, answer: Any) -> None:
    signal.setitimer(signal.ITIMER_PROF, patience)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = _seconds(job)
    added = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / _MEGABYTE
    ratio = max(seconds - reading, 0.1 * seconds) / estimate
    mark = "" if 1 / 4 <= ratio <= 4 or max(seconds - reading, estimate) < 0.005 else "**"
    memory = f" {added:,.0f} MB" if added > 100 else ""
    answer.put(f"{duration(seconds)} ({mark}{ratio:.2g}x{mark}){memory}")


class Column:
    """One table, on which each method is timed in a process of its own, so that it can be stopped."""

    def __init__(self, shape: str, scale: float, regression: bool) -> None:
        self.X, self.y = make_data(shape, scale, regression)
        self.table = make_table(self.X, self.y)
        self.reading = _seconds(partial(make_table, self.X, self.y))
        self.sample = (self.X.iloc if hasattr(self.X, "iloc") else self.X)[:100, :6], self.y[:100]

    def cell(self, method: str, limit: float) -> str:
        stage = make_stage(method, n_jobs=1)
        try:
            stage.verify(self.table, Context())
        except UserError:
            return "refused"
        estimate = stage.effort(self.table, Context())
        if estimate > limit:
            return f"skipped: about {duration(estimate)}"
        with suppress(UserError):
            stage.fit(*self.sample)  # loads the kernels
        forking = multiprocessing.get_context("fork")
        job, patience, answer = partial(stage.fit, self.X, self.y), 3 * limit, forking.SimpleQueue()
        child = forking.Process(target=_time_cell, args=(job, estimate, self.reading, patience, answer))
        child.start()
        child.join()
        if child.exitcode == -signal.SIGPROF:
            return f"**stopped** at {duration(patience)}; estimated {duration(estimate)}"
        return "**failed**" if child.exitcode else answer.get()


def named_parts(parser: argparse.ArgumentParser, names: list[str]) -> list[list[str]]:
    """The shapes and the methods among the names. Where there are none of a kind, all of that kind."""
    if unknown := set(names) - {*SHAPES, *STAGES}:
        parser.error(f"neither a method nor a shape: {', '.join(sorted(unknown))}")
    return [[name for name in known if name in names] or list(known) for known in (SHAPES, STAGES)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="methods and shapes; by default all")
    parser.add_argument("--scale", type=float, default=1, help="times the rows, or a wide table's columns")
    parser.add_argument("--limit", type=float, default=3, help="skip what is estimated at more seconds")
    parser.add_argument("--regression", action="store_true", help="predict amounts instead of classes")
    args = parser.parse_args()
    shapes, methods = named_parts(parser, args.names)
    failed = False
    with threadpool_limits(1):
        columns = [Column(shape, args.scale, args.regression) for shape in shapes]
        heads = [f"{s} {c.X.shape[0]:,} x {c.X.shape[1]:,}" for s, c in zip(shapes, columns, strict=True)]
        print(f"| Method | {' | '.join(heads)} |\n" + "|---" * (len(heads) + 1) + "|")
        for method in methods:
            cells = [column.cell(method, args.limit) for column in columns]
            failed |= "**failed**" in cells
            print(f"| {method} | {' | '.join(cells)} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
