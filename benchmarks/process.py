"""python -m benchmarks.process [WORD ...]: time and peak memory of whole commands, each from an empty folder."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import parquet

FSPIPE = [sys.executable, "-m", "fspipe"]
FLOOR = """
import hydra, numba, pandas, scipy.stats, sklearn.linear_model, matplotlib.figure, mlflow
mlflow.MlflowClient("sqlite:///runs/mlflow.db").search_experiments()
"""
SIZES = {
    "tall": (100_000, 200, "default"),
    "wide": (200, 20_000, "default"),
    "huge": (2_000_000, 400, "fast"),
}


def timed(command: list[str], folder: Path, **environment: str) -> tuple[float, float]:
    """Seconds, and the peak GB of the command and its workers together."""
    variables = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"} | environment
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        try:
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            process.wait(0.1)
        except psutil.Error:
            continue
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return time.perf_counter() - started, peak / 1e9


def start_up(folder: Path) -> Iterator[tuple[str, str]]:
    yield "`fspipe --help`", f"{timed([*FSPIPE, '--help'], folder)[0]:.2f} s"
    wine, fresh = [*FSPIPE, "data=wine", "cache=false"], {"NUMBA_CACHE_DIR": str(folder / "compiled")}
    yield (
        "`fspipe data=wine`, first use: compiling, creating the store",
        f"{timed(wine, folder, **fresh)[0]:.1f} s",
    )
    floor = min(timed([sys.executable, "-c", FLOOR], folder)[0] for _ in range(3))
    seconds = min(timed(wine, folder, **fresh)[0] for _ in range(3))
    yield (
        "`fspipe data=wine`",
        f"{seconds:.1f} s: {seconds / floor:.1f}x importing its libraries and opening the store",
    )
    sweep = timed([*wine, "-m", "seed=range(6)"], folder, **fresh)[0]
    yield "The same as a sweep of 6 seeds", f"{sweep:.1f} s"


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


def large(name: str, folder: Path) -> Iterator[tuple[str, str]]:
    rows, features, pipeline = SIZES[name]
    write_table(folder / "t.parquet", rows, features)
    seconds, peak = timed([*FSPIPE, "data.path=t.parquet", "data.target=y", f"pipeline={pipeline}"], folder)
    title = f"`pipeline={pipeline}` on {rows:,} x {features:,} ({rows * features * 8 / 1e9:.2g} GB)"
    yield title, f"{seconds:.0f} s, peak {peak:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=["start", "tall", "wide"], help="start, tall, wide or huge"
    )
    print("| Command | Result |\n|---|---|")
    for name in parser.parse_args().cases:
        with TemporaryDirectory() as folder:
            for title, outcome in start_up(Path(folder)) if name == "start" else large(name, Path(folder)):
                print(f"| {title} | {outcome} |", flush=True)


if __name__ == "__main__":
    main()
