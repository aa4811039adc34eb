"""python -m benchmarks.process [CASE ...]: time and peak memory of whole commands.

By default: the default command on Wine and on five public tables, whose folder FSPIPE_TEST_DATA names.
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet

import fspipe

FSPIPE = [sys.executable, "-m", "fspipe"]
IMPORTS = [sys.executable, "-c", "import mlflow, sklearn, pandas, hydra, numba"]
# name -> the file in FSPIPE_TEST_DATA, and its settings
TABLES = {
    "telco_churn": ("telco_churn.csv", "data.target=Churn"),
    "adult": ("as-published/adult.data", "data.target=-1", "data.header=false"),
    "splice": ("splice.csv.gz", "data.target=Class"),
    "soybean": ("as-published/soybean.arff", "data.target=class"),
    "letter": ("letter.csv.gz", "data.target=class"),
}
SIZES = {
    "tall": (100_000, 200, "default"),
    "wide": (200, 20_000, "default"),
    "huge": (2_000_000, 400, "fast"),
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the command and its workers together, as is the peak
    peak_gb: float


def timed(command: list[str], folder: Path) -> Cost:
    """A command whose compiled code is kept in ``folder``. It finds no cached work of an earlier one."""
    shutil.rmtree(folder / "runs" / ".cache", ignore_errors=True)
    variables = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "NUMBA_CACHE_DIR": str(folder / "compiled")}
    started, before, peak = time.perf_counter(), sum(os.times()[2:4]), 0
    process = psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            process.wait(0.1)
        except psutil.Error:
            continue
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - started, sum(os.times()[2:4]) - before, peak / 1e9)


def warm(command: list[str], folder: Path) -> Cost:
    """The first run of a command that compiles nothing."""
    while True:
        before, cost = set(folder.glob("compiled/*/*")), timed(command, folder)
        if set(folder.glob("compiled/*/*")) == before:
            return cost


def default_command(names: list[str], folder: Path) -> Iterator[tuple[str, Cost]]:
    wine = [*FSPIPE, "data=wine"]
    if "wine" in names:
        yield "Wine, first use: compiling, creating the store", timed(wine, folder)
        yield "Wine", min(timed(wine, folder) for _ in range(3))
    for name in (name for name in TABLES if name in names):
        path, *settings = TABLES[name]
        file = Path(os.environ["FSPIPE_TEST_DATA"], path).absolute()
        yield f"`{file.name}`", warm([*FSPIPE, f"data.path={file}", *settings], folder)


def write_table(path: Path, rows: int, features: int) -> None:
    """Ten of the features carry the signal."""
    rng, writer = np.random.default_rng(0), None
    for start in range(0, rows, 100_000):
        X = rng.normal(size=(features, min(100_000, rows - start)))
        y = np.linspace(1.5, 0.5, 10) @ X[:10] + rng.logistic(size=X.shape[1]) > 0
        part = pa.table({f"x{j}": column for j, column in enumerate(X)} | {"y": y})
        writer = writer or parquet.ParquetWriter(path, part.schema, compression="none", use_dictionary=False)
        writer.write_table(part)
    writer.close()


def other_commands(names: list[str], folder: Path) -> Iterator[tuple[str, Cost]]:
    if "start" in names:
        yield "`fspipe --help`", timed([*FSPIPE, "--help"], folder)
        yield "Wine as a sweep of 6 seeds", warm([*FSPIPE, "data=wine", "-m", "seed=range(6)"], folder)
    for rows, features, pipeline in (size for name, size in SIZES.items() if name in names):
        write_table(folder / "t.parquet", rows, features)
        title = f"`pipeline={pipeline}` on {rows:,} x {features:,} ({rows * features * 8 / 1e9:.2g} GB)"
        yield title, timed([*FSPIPE, "data.path=t.parquet", "data.target=y", f"pipeline={pipeline}"], folder)


def main() -> None:
    usual = ["wine", *TABLES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", default=usual, help=", ".join([*usual, "start", *SIZES]))
    names = parser.parse_args().cases
    if unknown := set(names) - {*usual, "start", *SIZES}:
        parser.error(f"There is no case called {min(unknown)}.")
    if TABLES.keys() & set(names) and "FSPIPE_TEST_DATA" not in os.environ:
        parser.error("Set FSPIPE_TEST_DATA to the folder of public tables.")
    compileall.compile_dir(Path(fspipe.__file__).parent, quiet=1)  # as pip does when it installs
    print("| Command | Wall time | Ratio to the imports | CPU time | Peak memory |\n" + "|---" * 5 + "|")
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        imports = min(timed(IMPORTS, folder) for _ in range(3))
        rows = [("Importing MLflow, scikit-learn, pandas, Hydra and Numba", imports)]
        for title, cost in chain(rows, default_command(names, folder), other_commands(names, folder)):
            times = f"{cost.seconds:.1f} s | {cost.seconds / imports.seconds:.1f} | {cost.cpu_seconds:.1f} s"
            print(f"| {title} | {times} | {cost.peak_gb:.1f} GB |", flush=True)


if __name__ == "__main__":
    main()
